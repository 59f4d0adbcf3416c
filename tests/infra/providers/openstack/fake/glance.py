"""Image v2."""

from tests.infra.providers.openstack.fake.common import build_version_body, store_resource
from tests.infra.providers.openstack.fake.http_server import get_page


class Glance:
    def __init__(self, cloud):
        self._cloud = cloud
        self.images = {}
        self.add_image("Ubuntu 24.04 LTS (Noble Numbat)")
        cloud.routes |= {
            "GET /image": lambda _: (
                300,
                {"versions": [build_version_body("v2.16", f"{cloud.origin}/image/v2/")]},
            ),
            "GET /image/v2/images": self._list_images,
            "GET /image/v2/images/(.+)": self._show_image,
        }

    def add_image(self, name, **fields):
        defaults = {
            "status": "active",
            "visibility": "public",
            "os_hidden": False,
            "min_disk": 0,
            "min_ram": 0,
        }
        return store_resource(self.images, defaults | {"name": name, "virtual_size": 3758096384} | fields)

    def _list_images(self, request):
        """Omit hidden images, and community images unless the query requests them."""
        visibilities = request.query.get("visibility", "public private shared").split()
        images = [
            image
            for image in self.images.values()
            if image["visibility"] in visibilities
            and not image["os_hidden"]
            and request.query.get("name") in (None, image["name"])
        ]
        page, marker = get_page(request, images, self._cloud.page_size)
        next_link = {"next": f"/v2/images?{request.build_next_query(marker)}"} if marker else {}
        return 200, {"images": page, "first": "/v2/images", "schema": "/v2/schemas/images"} | next_link

    def _show_image(self, _, id_):
        return (200, self.images[id_]) if id_ in self.images else (404, f"No image found with ID {id_}")
