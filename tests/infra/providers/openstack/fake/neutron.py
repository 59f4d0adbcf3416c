"""Networking v2.0, with Neutron's checks for resources that are in use."""

from ipaddress import ip_network
from itertools import count
from uuid import uuid4

from tests.infra.providers.openstack.fake.common import (
    OTHER_PROJECT,
    PROJECT,
    build_version_body,
    generate_timestamp,
    store_resource,
)
from tests.infra.providers.openstack.fake.http_server import HttpError, get_page

RESOURCE_TYPES = (
    "network",
    "subnet",
    "port",
    "router",
    "floatingip",
    "security_group",
    "security_group_rule",
)
ROUTING_TYPES = ("router", "floatingip")
INTERFACE_OWNER = "network:router_interface"


def raise_http_error(status, name, message):
    raise HttpError(status, {"NeutronError": {"type": name, "message": message, "detail": ""}})


class Neutron:
    def __init__(self, cloud):
        self._cloud = cloud
        self._host_numbers = count(10)
        self.tables = {resource_type: {} for resource_type in RESOURCE_TYPES}
        self.has_routing = True
        self.defers_addresses = False  # until a port is bound to a host, as on a routed network
        self.default_rules = []  # that each new security group gets
        self.public = self.add_shared_network("public", "198.51.100.0/24", external=True)
        root = "/network/v2.0"
        resource_types = f"({'|'.join(RESOURCE_TYPES).replace('_', '-')})s"
        cloud.routes |= {
            "GET /network": lambda _: (
                200,
                {"versions": [build_version_body("v2.0", f"{cloud.origin}{root}/")]},
            ),
            f"GET {root}/extensions": lambda _: (200, {"extensions": list(self._get_extensions().values())}),
            f"GET {root}/extensions/(.+)": self._show_extension,
            f"GET {root}/quotas/{PROJECT}/details(?:.json)?": self._get_quota,
            f"PUT {root}/routers/(.+)/add_router_interface": self._add_interface,
            f"PUT {root}/routers/(.+)/remove_router_interface": self._remove_interface,
            f"GET {root}/{resource_types}": self._list_resources,
            f"GET {root}/ports/(.+)": lambda _, id_: (200, {"port": self.get_resource("port", id_)}),
            f"POST {root}/{resource_types}": self._create_resource,
            f"DELETE {root}/{resource_types}/(.+)": self._delete_resource,
        }

    def add_resource(self, resource_type, project=PROJECT, **fields):
        defaults = {
            "project_id": project,
            "tenant_id": project,
            "description": "",
            "created_at": generate_timestamp(),
        }
        initialize = getattr(self, f"_initialize_{resource_type}", lambda _: {})
        return store_resource(self.tables[resource_type], defaults | initialize(fields) | fields)

    def add_shared_network(self, name, cidr, *, external):
        network = self.add_resource(
            "network", OTHER_PROJECT, name=name, shared=True, **{"router:external": external}
        )
        self.add_resource(
            "subnet", OTHER_PROJECT, name=name, network_id=network["id"], cidr=cidr, ip_version=4
        )
        return network

    def find_resources(self, resource_type, **filters):
        return [entry for entry in self.tables[resource_type].values() if filters.items() <= entry.items()]

    def get_resource(self, resource_type, id_):
        name = resource_type.title().replace("_", "")
        return self.tables[resource_type].get(id_) or raise_http_error(
            404, f"{name}NotFound", f"{name} {id_} was not found."
        )

    def _get_extensions(self):
        aliases = ["security-group", "external-net", "quotas", "quota_details"]
        if self.has_routing:
            aliases.append("router")
        return {alias: {"alias": alias, "name": alias, "links": []} for alias in aliases}

    def _show_extension(self, _, alias):
        if alias not in self._get_extensions():
            raise_http_error(404, "HTTPNotFound", f"Extension with alias {alias} does not exist")
        return 200, {"extension": self._get_extensions()[alias]}

    def _get_quota(self, _):
        resource_types = (
            resource_type
            for resource_type in RESOURCE_TYPES
            if self.has_routing or resource_type not in ROUTING_TYPES
        )
        used = {
            resource_type: len(self.find_resources(resource_type, project_id=PROJECT))
            for resource_type in resource_types
        }
        return 200, {
            "quota": {
                resource_type: {"limit": 100, "used": used_count, "reserved": 0}
                for resource_type, used_count in used.items()
            }
        }

    def _parse_resource_type(self, path):
        if path in ROUTING_TYPES and not self.has_routing:
            raise_http_error(404, "HTTPNotFound", "The resource could not be found.")
        return path.replace("-", "_")

    def _list_resources(self, request, path):
        resource_type = self._parse_resource_type(path)
        filters = {key: value for key, value in request.query.items() if key != "marker"}
        page, marker = get_page(request, self.find_resources(resource_type, **filters), self._cloud.page_size)
        page = [self._serialize_resource(resource_type, entry) for entry in page]
        return 200, {f"{resource_type}s": page} | (
            {f"{resource_type}s_links": [request.build_next_link(marker)]} if marker else {}
        )

    def _create_resource(self, request, path):
        resource_type = self._parse_resource_type(path)
        if len(request.body[resource_type].get("description", "")) > 255:
            raise_http_error(
                400, "HTTPBadRequest", "Invalid input for description: exceeds maximum length of 255."
            )
        return 201, {
            resource_type: self._serialize_resource(
                resource_type, self.add_resource(resource_type, **request.body[resource_type])
            )
        }

    def _serialize_resource(self, resource_type, resource):
        if resource_type != "security_group":
            return resource
        rules = self.find_resources("security_group_rule", security_group_id=resource["id"])
        return resource | {"security_group_rules": rules}

    def _initialize_security_group(self, _):
        id_ = str(uuid4())
        for rule in self.default_rules:
            self.add_resource("security_group_rule", security_group_id=id_, **rule)
        return {"id": id_}

    def _initialize_network(self, _):
        return {"router:external": False, "shared": False, "port_security_enabled": True, "subnets": []}

    def _initialize_subnet(self, fields):
        id_ = str(uuid4())
        self.get_resource("network", fields["network_id"])["subnets"].append(id_)
        return {"id": id_}

    def _initialize_port(self, fields):
        for group in fields.get("security_groups", []):
            self.get_resource("security_group", group)
        network = self.get_resource("network", fields["network_id"])["id"]
        ips = [] if self.defers_addresses else self.allocate_fixed_ips(network)
        return {"name": "", "device_id": "", "device_owner": "", "security_groups": [], "fixed_ips": ips}

    def _initialize_floatingip(self, fields):
        external = fields["floating_network_id"]
        if port := fields.get("port_id"):
            network = self.get_resource("port", port)["network_id"]
            interfaces = self.find_resources("port", network_id=network, device_owner=INTERFACE_OWNER)
            gateways = [
                self.get_resource("router", entry["device_id"])["external_gateway_info"]
                for entry in interfaces
            ]
            if external not in [gateway["network_id"] for gateway in gateways]:
                message = f"External network {external} is not reachable from the subnet of port {port}."
                raise_http_error(404, "ExternalGatewayForFloatingIPNotFound", message)
        address = self._allocate_address(self.find_resources("subnet", network_id=external)[0])
        return {"floating_ip_address": address, "port_id": None}

    def allocate_fixed_ips(self, network):
        subnets = self.find_resources("subnet", network_id=network)[:1]
        return [{"subnet_id": entry["id"], "ip_address": self._allocate_address(entry)} for entry in subnets]

    def _allocate_address(self, subnet):
        return str(ip_network(subnet["cidr"])[next(self._host_numbers)])

    def _add_interface(self, request, router):
        subnet = self.get_resource("subnet", request.body["subnet_id"])
        for port in self.find_resources(
            "port", network_id=subnet["network_id"], device_owner=INTERFACE_OWNER
        ):
            if port["device_id"] == router:
                raise_http_error(
                    400, "BadRequest", f"Bad router request: Router already has a port on {subnet['id']}."
                )
            raise_http_error(
                409, "IpAddressAlreadyAllocated", f"IP address already allocated in {subnet['id']}"
            )
        port = self.add_resource(
            "port", network_id=subnet["network_id"], device_id=router, device_owner=INTERFACE_OWNER
        )
        return 200, {"id": router, "subnet_id": subnet["id"], "port_id": port["id"]}

    def _remove_interface(self, request, router):
        id_ = request.body["port_id"]
        if not (interfaces := self.find_resources("port", id=id_, device_id=router)):
            raise_http_error(
                404, "RouterInterfaceNotFound", f"Router {router} does not have an interface with id {id_}"
            )
        for port in self.find_resources("port", network_id=interfaces[0]["network_id"]):
            if self.find_resources("floatingip", port_id=port["id"]):
                raise_http_error(
                    409, "RouterInterfaceInUseByFloatingIP", "It is required by one or more floating IPs."
                )
        del self.tables["port"][id_]
        return 200, {"id": router, "port_id": id_}

    def _delete_resource(self, _, path, id_):
        resource_type = self._parse_resource_type(path)
        resource = self.get_resource(resource_type, id_)
        for port in self.tables["port"].values():
            subnets = [ip["subnet_id"] for ip in port["fixed_ips"]]
            if id_ in (port["network_id"], port["device_id"], *subnets, *port["security_groups"]):
                raise_http_error(409, "InUse", f"The {resource_type} {id_} is in use.")
        if resource.get("device_owner") == INTERFACE_OWNER:
            raise_http_error(
                409, "ServicePortInUse", f"Port {id_} cannot be deleted directly via the port API."
            )
        del self.tables[resource_type][id_]
        for child_type, key in (("subnet", "network_id"), ("security_group_rule", "security_group_id")):
            for entry in self.find_resources(child_type, **{key: id_}):
                del self.tables[child_type][entry["id"]]
        for ip in self.find_resources("floatingip", port_id=id_):
            ip["port_id"] = None
        if resource_type == "subnet":
            self.get_resource("network", resource["network_id"])["subnets"].remove(id_)
        return (204,)
