"""Identity v3: a token and the catalog, for a password, passcode, application credential or token."""

from tests.infra.providers.openstack.fake.common import PROJECT, USER, build_version_body

PASSWORD = "correct-horse"
TOKEN = "gAAAAA-token"
PASSCODE = "123456"
CREDENTIAL_ID = "e5" * 16


class Keystone:
    def __init__(self, cloud):
        self.regions = {"RegionOne": cloud.origin}
        self.catalog = {
            "compute": "/compute/v2.1",
            "network": "/network",
            "image": "/image",
            "block-storage": "/volume/v3",
        }
        self.credential_expires_at = None
        v3 = build_version_body("v3.14", f"{cloud.origin}/identity/v3/") | {"status": "stable"}
        cloud.routes |= {
            "GET /identity": lambda _: (300, {"versions": {"values": [v3]}}),
            "GET /identity/v3": lambda _: (200, {"version": v3}),
            "POST /identity/v3/auth/tokens": self._issue_token,
            f"GET /identity/v3/users/{USER}/application_credentials/{CREDENTIAL_ID}": self._get_credential,
        }

    def _get_credential(self, _):
        credential = {"id": CREDENTIAL_ID, "expires_at": self.credential_expires_at}
        return 200, {"application_credential": credential}

    def _issue_token(self, request):
        identity = request.body["auth"]["identity"]
        if identity["methods"] == ["token"]:
            is_valid = identity["token"]["id"] == TOKEN
        elif identity["methods"] == ["totp"]:
            is_valid = identity["totp"]["user"]["passcode"] == PASSCODE
        elif identity["methods"] == ["application_credential"]:
            is_valid = identity["application_credential"] == {"id": CREDENTIAL_ID, "secret": PASSWORD}
        elif (user := identity["password"]["user"]).get("name"):
            is_valid = (user["name"], user["password"]) == ("ada", PASSWORD)
        else:
            message = "Invalid input for field identity/password/user: id or name must be present."
            return 400, {"error": {"code": 400, "title": "Bad Request", "message": message}}
        if not is_valid:
            message = "The request you have made requires authentication."
            return 401, {"error": {"code": 401, "title": "Unauthorized", "message": message}}
        domain = {"id": "default", "name": "Default"}
        token = {
            "methods": identity["methods"],
            "expires_at": "2999-01-01T00:00:00.000000Z",
            "user": {"id": USER, "name": "ada", "domain": domain},
            "project": {"id": PROJECT, "name": "lab", "domain": domain},
            "roles": [{"id": "1", "name": "member"}],
            "catalog": [
                {"type": service_type, "name": service_type, "endpoints": self._list_endpoints(path)}
                for service_type, path in self.catalog.items()
            ],
        }
        if "application_credential" in identity:
            token["application_credential"] = {"id": CREDENTIAL_ID, "restricted": True}
        return 201, {"token": token}, {"X-Subject-Token": TOKEN}

    def _list_endpoints(self, path):
        return [
            {"interface": "public", "region": region, "region_id": region, "url": origin + path}
            for region, origin in self.regions.items()
        ]
