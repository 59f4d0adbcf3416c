"""Compute v2.1. Each listing advances every server by one state."""

from itertools import count

from tests.infra.providers.openstack.consoles import format_boot_log, generate_host_key
from tests.infra.providers.openstack.fake.common import (
    PROJECT,
    USER,
    build_version_body,
    build_zones_body,
    generate_timestamp,
    raise_http_error,
    store_resource,
)
from tests.infra.providers.openstack.fake.http_server import get_page

DELETING = "deleting"
REMOVED = "removed"
ZONE_KEY = "OS-EXT-AZ:availability_zone"


class Nova:
    def __init__(self, cloud):
        self._cloud = cloud
        self._pending_states = {}
        self._disks = {}
        self.servers = {}
        self.flavors = {}
        self.groups = {}
        self.key_pairs = {}
        self.down_cell_ids = set()  # the ids of the servers in a cell that does not respond
        self.has_partial_records = True  # since microversion 2.69; before it, such servers are omitted
        self.zones = ["nova", "east"]
        self.enforces_zone = True
        self._scheduled_count = count()
        self.deletion_states = [DELETING, REMOVED]
        self.deletes_volumes = True  # Nova only logs a failed volume deletion
        self.get_console_log = lambda id_: format_boot_log(generate_host_key(id_))
        self.add_flavor("m1.medium", 2, 4096, 40)
        self.add_flavor("v.large", 4, 8192, 0)
        root = "/compute/v2.1"
        current = build_version_body("v2.1", f"{cloud.origin}{root}/", "2.1", "2.96")
        cloud.routes |= {
            "GET /compute": lambda _: (200, {"versions": [current]}),
            f"GET {root}": lambda _: (200, {"version": current}),
            f"GET {root}/limits": self._get_limits,
            f"GET {root}/os-availability-zone": lambda _: (200, build_zones_body(*self.zones)),
            f"GET {root}/flavors/detail": lambda request: self._get_page_response(
                request, "flavors", self.flavors
            ),
            f"GET {root}/os-keypairs": self._list_key_pairs,
            f"POST {root}/os-keypairs": self._create_key_pair,
            f"GET {root}/os-keypairs/(.+)": lambda _, name: (
                200,
                {"keypair": _get_resource(self.key_pairs, name)},
            ),
            f"DELETE {root}/os-keypairs/(.+)": lambda _, name: _delete_resource(self.key_pairs, name),
            f"GET {root}/os-server-groups": lambda _: (200, {"server_groups": [*self.groups.values()]}),
            f"POST {root}/os-server-groups": self._create_group,
            f"DELETE {root}/os-server-groups/(.+)": lambda _, id_: _delete_resource(self.groups, id_),
            f"GET {root}/servers/detail": self._list_servers,
            f"POST {root}/servers": self._create_server,
            f"GET {root}/servers/([^/]+)": self._show_server,
            f"DELETE {root}/servers/([^/]+)": self._delete_server,
            f"POST {root}/servers/(.+)/metadata": self._set_metadata,
            f"POST {root}/servers/(.+)/action": self._run_action,
        }

    def add_flavor(self, name, vcpus, ram, disk):
        sizes = {"vcpus": vcpus, "ram": ram, "disk": disk}
        return store_resource(
            self.flavors, {"name": name, "OS-FLV-DISABLED:disabled": False, "extra_specs": {}} | sizes
        )

    def add_server(self, name, **fields):
        defaults = {
            "tenant_id": PROJECT,
            "user_id": USER,
            "status": "ACTIVE",
            "metadata": {},
            "locked": False,
        }
        return store_resource(
            self.servers, defaults | {"name": name, "created": generate_timestamp()} | fields
        )

    def _get_page_response(self, request, key, table):
        page, marker = get_page(request, list(table.values()), self._cloud.page_size)
        return 200, {key: page} | ({f"{key}_links": [request.build_next_link(marker)]} if marker else {})

    def _get_limits(self, _):
        flavors = [server.get("flavor", {}) for server in self.servers.values()]
        absolute = {
            "maxTotalInstances": 20,
            "totalInstancesUsed": len(self.servers),
            "maxTotalCores": 40,
            "totalCoresUsed": sum(flavor.get("vcpus", 0) for flavor in flavors),
            "maxTotalRAMSize": -1,
            "totalRAMUsed": sum(flavor.get("ram", 0) for flavor in flavors),
            "maxTotalKeypairs": 100,
            "maxServerGroups": 10,
            "totalServerGroupsUsed": len(self.groups),
            "maxServerGroupMembers": 10,
        }
        return 200, {"limits": {"rate": [], "absolute": absolute}}

    def _list_key_pairs(self, _):
        return 200, {"keypairs": [{"keypair": pair} for pair in self.key_pairs.values()]}

    def _create_key_pair(self, request):
        pair = request.body["keypair"] | {"type": "ssh"}
        if self.key_pairs.setdefault(pair["name"], pair) is not pair:
            raise_http_error(409, f"Key pair '{pair['name']}' already exists.")
        return 201, {"keypair": pair | {"user_id": USER}}

    def _create_group(self, request):
        defaults = {"members": [], "rules": {}, "project_id": PROJECT, "user_id": USER}
        return 200, {"server_group": store_resource(self.groups, defaults | request.body["server_group"])}

    def _list_servers(self, request):
        if "marker" not in request.query:
            self._advance_states()
        records = {id_: server for id_, server in self.servers.items() if id_ not in self.down_cell_ids}
        status, body = self._get_page_response(request, "servers", records)
        if self.has_partial_records and "marker" not in request.query:
            body["servers"][:0] = map(self._get_partial_record, sorted(self.down_cell_ids))
        return status, body

    def _show_server(self, _, id_):
        server = _get_resource(self.servers, id_)
        if id_ not in self.down_cell_ids:
            return 200, {"server": server}
        if not self.has_partial_records:
            raise_http_error(500, "Unexpected API Error. <class 'nova.exception.NovaException'>")
        return 200, {"server": self._get_partial_record(id_) | {"user_id": server["user_id"]}}

    def _get_partial_record(self, id_):
        return {
            "id": id_,
            "status": "UNKNOWN",
            "tenant_id": PROJECT,
            "created": generate_timestamp(),
            "links": [],
        }

    def _advance_states(self):
        for id_, states in self._pending_states.items():
            state = states.pop(0) if states else None
            if state == "ACTIVE":
                self.servers[id_] |= {
                    "status": state,
                    "OS-SRV-USG:launched_at": generate_timestamp(),
                    "OS-EXT-STS:task_state": None,
                    ZONE_KEY: self.servers[id_].get(ZONE_KEY) or self._select_zone(),
                }
            elif state == REMOVED:
                self._remove_server(id_)

    def _select_zone(self):
        """Without a requested zone, the servers are spread over all zones."""
        return self.zones[next(self._scheduled_count) % len(self.zones)]

    def _remove_server(self, id_):
        del self.servers[id_]
        for port in self._cloud.neutron.find_resources(
            "port", device_id=id_
        ):  # Nova keeps a port that it did not create
            port |= {"device_id": "", "device_owner": ""}
        for disk in self._disks.pop(id_, []):
            delete = disk.get("delete_on_termination", False) and self.deletes_volumes
            self._cloud.cinder.detach_volume(disk["uuid"], delete=delete)

    def _create_server(self, request):
        requested = request.body["server"]
        flavor = _get_resource(self.flavors, requested["flavorRef"])
        disks = requested.get("block_device_mapping_v2", [])
        ports = [
            self._cloud.neutron.get_resource("port", network["port"]) for network in requested["networks"]
        ]
        self._validate_request(requested, flavor, disks, ports)
        sizes = {key: flavor[key] for key in ("vcpus", "ram", "disk")} | {"original_name": flavor["name"]}
        id_ = self.add_server(
            requested["name"], status="BUILD", metadata=requested["metadata"], flavor=sizes
        )["id"]
        self.servers[id_][ZONE_KEY] = requested.get("availability_zone", "") if self.enforces_zone else ""
        self._pending_states[id_] = ["ACTIVE"]
        self._disks[id_] = disks
        for port in ports:
            port |= {"device_id": id_, "device_owner": "compute:nova"}
            port["fixed_ips"] = port["fixed_ips"] or self._cloud.neutron.allocate_fixed_ips(
                port["network_id"]
            )
        for disk in disks:
            self._cloud.cinder.attach_volume(disk["uuid"], id_)
        if group := request.body.get("OS-SCH-HNT:scheduler_hints", {}).get("group"):
            self.groups[group]["members"].append(id_)
        return 202, {"server": {"id": id_, "links": [], "adminPass": "made-up"}}

    def _validate_request(self, requested, flavor, disks, ports):
        on_volume = any(str(disk["boot_index"]) == "0" for disk in disks)
        if not on_volume and requested.get("imageRef") not in self._cloud.glance.images:
            raise_http_error(400, "Missing imageRef attribute")
        if not on_volume and not flavor["disk"]:
            raise_http_error(403, "Only volume-backed servers are allowed for flavors with zero disk.")
        if any(self._cloud.cinder.volumes[disk["uuid"]]["status"] != "available" for disk in disks):
            raise_http_error(400, "Invalid volume: its status must be available to reserve it.")
        if any(port["device_id"] for port in ports):
            raise_http_error(409, "Port is still in use.")
        if requested["key_name"] not in self.key_pairs:
            raise_http_error(400, "Invalid key_name provided.")

    def _delete_server(self, _, id_):
        server = _get_resource(self.servers, id_)
        if server.get("OS-EXT-STS:task_state") != DELETING or not self._pending_states[id_]:
            server["OS-EXT-STS:task_state"] = DELETING
            self._pending_states[id_] = list(self.deletion_states)
        return (204,)

    def _set_metadata(self, request, id_):
        metadata = _get_resource(self.servers, id_)["metadata"]
        metadata |= request.body["metadata"]
        return 200, {"metadata": metadata}

    def _run_action(self, request, id_):
        return (
            self._start_server(id_) if "os-start" in request.body else self._get_console_output(request, id_)
        )

    def _start_server(self, id_):
        server = _get_resource(self.servers, id_)
        if server["status"] != "SHUTOFF" or server.get("OS-EXT-STS:task_state"):
            raise_http_error(409, f"Cannot 'start' instance {id_} in its present state.")
        server["OS-EXT-STS:task_state"] = "powering-on"
        self._pending_states[id_] = [None, "ACTIVE"]
        return (202,)

    def _get_console_output(self, request, id_):
        assert list(request.body) == ["os-getConsoleOutput"]
        return 200, {"output": self.get_console_log(_get_resource(self.servers, id_)["id"])}


def _get_resource(table, key):
    return table.get(key) or raise_http_error(404, f"{key} could not be found.")


def _delete_resource(table, key):
    _get_resource(table, key)
    del table[key]
    return (204,)
