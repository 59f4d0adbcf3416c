"""Block Storage v3. Each listing advances every volume by one status."""

from tests.infra.providers.openstack.fake.common import (
    PROJECT,
    USER,
    build_error_body,
    build_version_body,
    build_zones_body,
    generate_timestamp,
    raise_http_error,
    store_resource,
)
from tests.infra.providers.openstack.fake.http_server import HttpError, get_page

DELETABLE_STATUSES = ("available", "error", "error_restoring", "error_extending", "error_managing")
REMOVED = "removed"


class Cinder:
    def __init__(self, cloud):
        self._cloud = cloud
        self.volumes = {}
        self._pending_states = {}
        self.creation_states = ["downloading", "available"]
        self.deletion_states = ["deleting", REMOVED]
        self.zones = ["nova"]
        self.max_volumes = 10
        self.max_gigabytes = 1000
        self.max_type_gigabytes = 1000  # a volume type's own quota, which the limits omit
        versions = {"versions": [build_version_body("v3.0", f"{cloud.origin}/volume/v3/", "3.0", "3.71")]}
        root = f"/volume/v3(?:/{PROJECT})?"
        cloud.routes |= {
            "GET /volume": lambda _: (300, versions),
            "GET /volume/v3": lambda _: (200, versions),
            f"GET /volume/v3/{PROJECT}": lambda _: raise_http_error(404, "The resource could not be found."),
            f"GET {root}/limits": self._get_limits,
            f"GET {root}/os-availability-zone": lambda _: (200, build_zones_body(*self.zones)),
            f"GET {root}/volumes/detail": self._list_volumes,
            f"POST {root}/volumes": self._create_volume,
            f"DELETE {root}/volumes/(.+)": self._delete_volume,
        }

    def add_volume(self, name, **fields):
        defaults = {"size": 40, "status": "available", "user_id": USER, "metadata": {}, "attachments": []}
        return store_resource(
            self.volumes, defaults | {"name": name, "created_at": generate_timestamp()} | fields
        )

    def attach_volume(self, id_, server_id):
        self.volumes[id_] |= {"status": "in-use", "attachments": [{"server_id": server_id, "volume_id": id_}]}

    def detach_volume(self, id_, *, delete):
        self.volumes[id_] |= {"status": "available", "attachments": []}
        if delete:
            self._delete_volume(None, id_)

    def _sum_gigabytes(self):
        return sum(volume["size"] for volume in self.volumes.values())

    def _get_limits(self, _):
        absolute = {
            "maxTotalVolumes": self.max_volumes,
            "totalVolumesUsed": len(self.volumes),
            "maxTotalVolumeGigabytes": self.max_gigabytes,
            "totalGigabytesUsed": self._sum_gigabytes(),
        }
        return 200, {"limits": {"rate": [], "absolute": absolute}}

    def _list_volumes(self, request):
        if "marker" not in request.query:
            self._advance_states()
        page, marker = get_page(request, list(self.volumes.values()), self._cloud.page_size)
        return 200, {"volumes": page} | (
            {"volumes_links": [request.build_next_link(marker)]} if marker else {}
        )

    def _advance_states(self):
        for id_, states in self._pending_states.items():
            if states:
                self.volumes[id_]["status"] = status = states.pop(0)
                if status == REMOVED:
                    del self.volumes[id_]

    def _create_volume(self, request):
        requested = request.body["volume"]
        if requested["imageRef"] not in self._cloud.glance.images:
            raise_http_error(400, "Invalid image identifier or unable to access requested image.")
        if (zone := requested.get("availability_zone")) and zone not in self.zones:
            raise_http_error(400, f"Availability zone '{zone}' is invalid.")
        if self._sum_gigabytes() + requested["size"] > self.max_type_gigabytes:
            message = (
                "VolumeSizeExceedsAvailableQuota: Requested volume or snapshot exceeds allowed gigabytes_ssd "
                f"quota. Requested {requested['size']}G, quota is {self.max_type_gigabytes}G and "
                f"{self._sum_gigabytes()}G has been consumed."
            )
            raise HttpError(413, build_error_body(413, message), {"Retry-After": "0"})
        volume = self.add_volume(
            requested["name"], size=requested["size"], metadata=requested["metadata"], status="creating"
        )
        self._pending_states[volume["id"]] = list(self.creation_states)
        return 202, {"volume": volume}

    def _delete_volume(self, _, id_):
        volume = self.volumes.get(id_) or raise_http_error(404, f"Volume {id_} could not be found.")
        if volume["status"] not in DELETABLE_STATUSES:
            raise_http_error(
                400,
                f"Invalid volume: Volume status must be {' or '.join(DELETABLE_STATUSES)} "
                "and must not be migrating, "
                "attached, belong to a group or have snapshots.",
            )
        volume["status"] = "deleting"
        self._pending_states[id_] = list(self.deletion_states)
        return (202,)
