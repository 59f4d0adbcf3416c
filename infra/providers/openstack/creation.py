"""Creating a cluster's missing resources in dependency order."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Any

from openstack.exceptions import ForbiddenException

from infra.cluster import LogFunction
from infra.errors import ClusterError
from infra.providers.openstack import quota
from infra.providers.openstack.api import run_concurrently, translate_api_errors
from infra.providers.openstack.boot import wait_for_servers, wait_for_volumes
from infra.providers.openstack.client import CloudClient
from infra.providers.openstack.inventory import (
    CLUSTER_ROLE,
    OWNER_TAG_KEY,
    CloudResource,
    ResourceKey,
    ResourceType,
    format_counts,
    format_owner_tag,
)
from infra.providers.openstack.networking import is_router_interface
from infra.providers.openstack.resource_factory import INTERNAL_RULE_ROLE, ResourceFactory, ResourceSpec
from infra.providers.openstack.selection import ResolvedSpec
from infra.spec import MASTER


class ResourceCreator:
    """Compares a cluster's resources with its resolved spec, and creates the missing ones.

    `resources` is all that exists of the cluster, and `unique_resources` is `deduplicate_resources` of it.
    """

    def __init__(
        self,
        client: CloudClient,
        resolved: ResolvedSpec,
        resources: Sequence[CloudResource],
        unique_resources: Mapping[ResourceKey, CloudResource],
        log: LogFunction,
    ) -> None:
        self._client = client
        self._resolved = resolved
        self._spec = resolved.spec
        self._log = log
        self.existing: dict[ResourceKey, Any] = {}  # SDK objects, to which each created resource is added
        self._factory = ResourceFactory(client, resolved, self.existing)

        required = {
            resource_spec.key: resource_spec for resource_spec in self._factory.iter_required_resources()
        }
        self.existing.update(
            {key: resource.sdk_object for key, resource in unique_resources.items() if key in required}
        )
        self.missing = [
            resource_spec for key, resource_spec in required.items() if key not in unique_resources
        ]
        self.surplus = [
            resource
            for resource in resources
            if resource.key not in required or unique_resources[resource.key] != resource
        ]
        # Recorded before each request, because a request that fails can still create its resource.
        self.attempted: set[ResourceKey] = set()

    @property
    def floating_ip(self) -> Any:
        """The master's floating IP, or None."""
        user_ip = self._resolved.network.existing_floating_ip
        return user_ip or self.existing.get((ResourceType.FLOATING_IP, MASTER))

    def get_servers(self) -> dict[str, Any]:
        """Return the servers that exist so far, by node name, the master first."""
        return {
            node_name: self.existing[ResourceType.SERVER, node_name]
            for node_name in self._resolved.server_configs
            if (ResourceType.SERVER, node_name) in self.existing
        }

    def compute_required_quota(self) -> dict[str, int]:
        """Return the amount of each quota that the missing resources require."""
        required: Counter[str] = Counter()
        for resource_spec in self.missing:
            required.update(resource_spec.quota_usage)
        if self._spec.anti_affinity and required["servers"]:
            required[quota.GROUP_MEMBERS] = len(self._resolved.server_configs)
        return {name: count for name, count in required.items() if count > 0}

    def create_missing(self, public_key: str, expires_at: datetime) -> None:
        """Create the missing resources and wait until every server is active, or raise `ClusterError`.

        The steps that attach resources to each other always run, since a killed command may have skipped
        them.
        """
        self._factory.public_key = public_key
        self._expires_at = expires_at
        self._create_types(ResourceType.KEY_PAIR)
        self._create_types(
            ResourceType.NETWORK,
            ResourceType.ROUTER,
            ResourceType.SECURITY_GROUP,
            ResourceType.SERVER_GROUP,
            ResourceType.VOLUME,
        )
        self._delete_default_ingress_rules()
        self._create_types(ResourceType.SUBNET, ResourceType.RULE)
        self._attach_router()
        self._create_types(ResourceType.PORT)
        self._create_types(ResourceType.FLOATING_IP)  # can be denied, so it precedes the billed servers
        self._attach_floating_ip()
        self._wait_for_boot_volumes()
        self._create_types(ResourceType.SERVER)
        self._start_stopped_servers()
        self._wait_for_all_servers()
        self._refresh_port_addresses()

    def update_expiry(self) -> None:
        """After `create_missing`, write a changed `ttl` to the master's tag, which holds the expiry."""
        master = self.existing[ResourceType.SERVER, MASTER]
        tag = self._format_tag(MASTER)
        if master.metadata[OWNER_TAG_KEY] != tag:
            with translate_api_errors("Recording the new ttl"):
                self._client.compute.set_server_metadata(master.id, **{OWNER_TAG_KEY: tag})

    def _format_tag(self, role: str) -> str:
        return format_owner_tag(self._client.account, self._spec.name, role, self._expires_at)

    def _create_types(self, *resource_types: ResourceType) -> None:
        """Create the missing resources of these types concurrently."""
        batch = [resource_spec for resource_spec in self.missing if resource_spec.type in resource_types]
        if not batch:
            return
        self._log(f"Creating {format_counts(resource_spec.type for resource_spec in batch)}")
        if ResourceType.SERVER in resource_types and not self._spec.availability_zone:
            self._select_zone(batch[0])
        run_concurrently(
            partial(self._create_resource, resource_spec)
            for resource_spec in batch
            if resource_spec.key not in self.existing  # `_select_zone` may have created the first server
        )

    def _create_resource(self, resource_spec: ResourceSpec) -> None:
        self.attempted.add(resource_spec.key)
        operation = f"Creating the {resource_spec.type}"
        if resource_spec.role in self._resolved.server_configs:
            operation += f" of {resource_spec.role}"
        with translate_api_errors(operation):
            self.existing[resource_spec.key] = resource_spec.create(self._format_tag(resource_spec.role))

    def _delete_default_ingress_rules(self) -> None:
        """Delete the ingress rules that a cloud's operators can have added to every new security group."""
        if (ResourceType.RULE, INTERNAL_RULE_ROLE) in self.existing:
            return  # the group is already set up, so its untagged rules are the user's
        group = self.existing[ResourceType.SECURITY_GROUP, CLUSTER_ROLE]
        with translate_api_errors("Deleting the security group's default ingress rules"):
            for rule in group.security_group_rules or []:
                if rule["direction"] == "ingress" and OWNER_TAG_KEY not in (rule.get("description") or ""):
                    self._client.network.delete_security_group_rule(rule["id"])

    def _attach_router(self) -> None:
        router = self.existing.get((ResourceType.ROUTER, CLUSTER_ROLE))
        if not router:
            return
        with translate_api_errors("Attaching the router to the subnet"):
            neutron = self._client.network
            if not any(is_router_interface(port, router) for port in neutron.ports(device_id=router.id)):
                subnet_id = self.existing[ResourceType.SUBNET, CLUSTER_ROLE].id
                # In a worker thread, so that Ctrl-C waits for the request before the rollback starts.
                run_concurrently([partial(neutron.add_interface_to_router, router, subnet=subnet_id)])

    def _attach_floating_ip(self) -> None:
        floating_ip = self.floating_ip
        master_port = self.existing[ResourceType.PORT, MASTER]
        if not floating_ip or floating_ip.port_id == master_port.id:
            return
        address = floating_ip.floating_ip_address
        if floating_ip.port_id:
            raise ClusterError(
                f"The floating IP {address} was moved to another port. Detach it, and provision again."
            )
        with translate_api_errors(f"Attaching {address} to the master"):
            self._client.network.update_ip(floating_ip.id, port_id=master_port.id)

    def _wait_for_boot_volumes(self) -> None:
        keys = [
            (ResourceType.VOLUME, resource_spec.role)
            for resource_spec in self.missing
            if resource_spec.type == ResourceType.SERVER
        ]
        wait_for_volumes(self._client, [self.existing[key] for key in keys if key in self.existing])

    def _select_zone(self, first_missing_server: ResourceSpec) -> None:
        """Select the zone that has most of the cluster. Nova chooses it for a new cluster's first server."""
        with translate_api_errors("Listing the availability zones"), suppress(ForbiddenException):
            if len(list(self._client.compute.availability_zones())) == 1:
                return
        if not self.get_servers():
            # In a worker thread, so that Ctrl-C waits for the request and the rollback finds the server.
            run_concurrently([partial(self._create_resource, first_missing_server)])
        # Until a server is active, Nova can still reschedule it to a host in another zone.
        self._wait_until_active(
            {name: server for name, server in self.get_servers().items() if server.status in (None, "BUILD")}
        )
        zones = [server.availability_zone for server in self.get_servers().values()]
        self._factory.cluster_zone = max(filter(None, zones), key=zones.count, default=None)

    def _start_stopped_servers(self) -> None:
        for server in self.get_servers().values():
            if server.status == "SHUTOFF" and not server.task_state:
                with translate_api_errors(f"Starting {server.name}"):
                    self._client.compute.start_server(server.id)

    def _wait_for_all_servers(self) -> None:
        try:
            self._wait_until_active(self.get_servers())
            self._check_zones()
        except ClusterError as error:
            if self._factory.cluster_zone:
                error.add_note(
                    f"New servers were requested in availability zone {self._factory.cluster_zone}, with the "
                    "rest of the cluster. For a new cluster, `availability_zone` selects another."
                )
            raise

    def _wait_until_active(self, servers: Mapping[str, Any]) -> None:
        for node_name, server in wait_for_servers(self._client, self._spec.name, servers).items():
            self.existing[ResourceType.SERVER, node_name] = server

    def _check_zones(self) -> None:
        """Nova does not enforce a request for its default zone, which has no host aggregate."""
        if not self._factory.cluster_zone:
            return
        for node_name, server in self.get_servers().items():
            is_new = (ResourceType.SERVER, node_name) in self.attempted
            if is_new and server.availability_zone != self._factory.cluster_zone:
                raise ClusterError(
                    f"Nova placed {server.name} in availability zone {server.availability_zone}, "
                    f"not in {self._factory.cluster_zone}. Latency between zones would distort the timings."
                )

    def _refresh_port_addresses(self) -> None:
        """On a routed network, a port has no address until its server is scheduled."""
        for node_name in self._resolved.server_configs:
            key = ResourceType.PORT, node_name
            if not self.existing[key].fixed_ips:
                with translate_api_errors("Reading a server's address"):
                    self.existing[key] = self._client.network.get_port(self.existing[key].id)


def deduplicate_resources(
    client: CloudClient, resources: Sequence[CloudResource]
) -> dict[ResourceKey, CloudResource]:
    """Return one resource for each key, preferring one that is in use.

    Duplicates arise when a killed command's last request completes after the next command has repeated it.
    """
    has_duplicates = len({resource.key for resource in resources}) < len(resources)
    ports = list(client.network.ports(project_id=client.account.project_id)) if has_duplicates else []
    unused_first = sorted(resources, key=lambda resource: _is_in_use(resource, ports))
    return {resource.key: resource for resource in unused_first}


def _is_in_use(resource: CloudResource, ports: Sequence[Any]) -> bool:
    if resource.type == ResourceType.SECURITY_GROUP:
        return any(resource.id in port.security_group_ids for port in ports)
    if resource.type == ResourceType.ROUTER:
        return any(port.device_id == resource.id for port in ports)
    usage_fields = ("device_id", "attachments", "subnet_ids", "port_id", "member_ids", "launched_at")
    return any(getattr(resource.sdk_object, field, None) for field in usage_fields)
