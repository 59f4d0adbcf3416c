"""Planning, applying and rolling back the changes that make a project match a cluster file."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from ipaddress import ip_address
from typing import Any

from infra.cluster import Capacity, LogFunction
from infra.errors import ClusterError, NameConflictError, PreconditionError
from infra.providers.openstack import quota
from infra.providers.openstack.api import poll_with_backoff, translate_api_errors
from infra.providers.openstack.boot import describe_server_fault, wait_for_host_keys
from infra.providers.openstack.client import CloudClient, connect
from infra.providers.openstack.creation import ResourceCreator, deduplicate_resources
from infra.providers.openstack.deletion import DELETE_TIMEOUTS_S, delete_resources
from infra.providers.openstack.inventory import (
    CloudResource,
    ResourceType,
    list_all_owned,
    list_owned,
    wait_for_complete_listing,
)
from infra.providers.openstack.resources import (
    OpenStackResources,
    fetch_cluster_resources,
    format_teardown_command,
)
from infra.providers.openstack.selection import IMAGE_KEY, ResolvedSpec, resolve_spec
from infra.resources import TextTable
from infra.spec import MASTER, OpenStackSpec, parse_duration
from infra.ssh.config import resolve_route
from infra.ssh.known_hosts import KnownHosts
from infra.ssh.pool import SshConnectionPool
from infra.state import Account, ClusterState, ClusterStateDirectory, Hop, Node

# Servers and networks are created with these settings, which cannot change while they exist.
IMMUTABLE_SETTINGS = (
    "image",
    "flavor",
    "availability_zone",
    "anti_affinity",
    "config_drive",
    "boot_volume_gb",
    "network",
    "external_network",
    "cidr",
    "dns",
    "floating_ip",
)
USABLE_SERVER_STATUSES = ("ACTIVE", "BUILD", "REBOOT", "HARD_REBOOT", "SHUTOFF", "MIGRATING")


@dataclass
class OpenStackPlan:
    """Implements `ProvisionPlan`. `build_plan` creates one."""

    client: CloudClient
    resolved: ResolvedSpec
    creator: ResourceCreator
    initial_resources: list[CloudResource]
    free_quota: dict[str, float]
    bastion_route: tuple[Hop, ...]
    directory: ClusterStateDirectory
    known_hosts: KnownHosts
    log: LogFunction
    touched_nodes: list[Node]

    account: Account | None = field(init=False)
    capacity: Capacity = field(init=False)
    is_new: bool = field(init=False)
    is_converged: bool = field(init=False)
    login_advice: str = field(init=False)

    def __post_init__(self) -> None:
        self._spec = self.resolved.spec
        self.account = self.client.account
        self.capacity = self.resolved.capacity
        self.is_new = not self.initial_resources
        self.is_converged = not self.creator.missing and not self.creator.surplus
        self.login_advice = (
            f"Check that `ssh_from` ({', '.join(map(str, self._spec.ssh_from))}) includes the address that "
            "you connect from, and whether the cloud requires a VPN or a `bastion`."
        )

    def describe_changes(self) -> list[TextTable]:
        """Return tables of the settings, the required quota and the resources to create or delete."""
        tables = [self.resolved.describe_settings(self.client.name)]
        if required_quota := self.creator.compute_required_quota():
            tables.append(quota.describe_quota(required_quota, self.free_quota))
        roles_by_change: dict[tuple[str, ResourceType], list[str]] = {}
        for action, resources in (("create", self.creator.missing), ("delete", self.creator.surplus)):
            for resource in resources:
                roles_by_change.setdefault((action, resource.type), []).append(resource.role)
        if roles_by_change:
            rows = [[*change, ", ".join(roles)] for change, roles in roles_by_change.items()]
            tables.append(TextTable("Changes", [["change", "resource", "for"], *rows]))
        return tables

    def validate_quota(self) -> None:
        """Raise `PreconditionError` if the missing resources exceed the free quota."""
        quota.validate_quota(self.creator.compute_required_quota(), self.free_quota)

    def create_missing(self, expires_at: datetime) -> list[Node]:
        """Create the missing resources, pin new host keys, and return the nodes, the master first."""
        self.creator.create_missing(str(self.directory.read_public_key()), expires_at)
        servers = self.creator.get_servers()
        unpinned_servers = [server for server in servers.values() if not self.known_hosts.get_keys(server.id)]
        if unpinned_servers:
            self.log("Waiting for the servers to boot and show their host keys")
            for server_id, keys in wait_for_host_keys(self.client, unpinned_servers).items():
                self.known_hosts.pin_keys(server_id, keys)
        floating_ip = self.creator.floating_ip
        public_address = floating_ip.floating_ip_address if floating_ip else None
        master = self._build_node(MASTER, servers.pop(MASTER), self.bastion_route, public_address)
        workers = [self._build_node(name, server, master.route) for name, server in servers.items()]
        self.touched_nodes = [master, *workers]
        return self.touched_nodes

    def delete_surplus(self) -> None:
        """Record a changed `ttl`, and delete duplicates and the resources that the spec no longer has."""
        self.creator.update_expiry()
        if surplus_ids := {resource.id for resource in self.creator.surplus}:
            delete_resources(
                self.client, self._spec.name, lambda resource: resource.id in surplus_ids, self.log
            )

    def roll_back(self) -> None:
        """Delete what `create_missing` created, and nothing that existed before.

        Raise `NameConflictError`, deleting nothing, if another machine has created the cluster meanwhile.
        """
        key_pairs = list_owned(self.client, ResourceType.KEY_PAIR, self._spec.name)
        if not all(_has_local_key(key_pair, self.directory) for key_pair in key_pairs):
            raise NameConflictError(self._spec.name)
        initial_ids = {resource.id for resource in self.initial_resources}

        def is_created_by_plan(resource: CloudResource) -> bool:
            return resource.id not in initial_ids and resource.key in self.creator.attempted

        delete_resources(self.client, self._spec.name, is_created_by_plan, self.log)

    def list_resources(self) -> OpenStackResources:
        """List what exists of the cluster now, waiting for a down cell to recover."""
        return wait_for_complete_listing(
            lambda: fetch_cluster_resources(self.client, self._spec.name, self.log)
        )

    def _build_node(
        self, name: str, server: Any, jump_route: tuple[Hop, ...], public_address: str | None = None
    ) -> Node:
        fixed_addresses = (
            ip["ip_address"] for ip in self.creator.existing[ResourceType.PORT, name].fixed_ips
        )
        address = next((ip for ip in fixed_addresses if ip_address(ip).version == 4), None)
        if not address:
            raise ClusterError(
                f"network: {server.name} has no IPv4 address. Choose a network with an IPv4 subnet."
            )
        flavor = self.resolved.server_configs[name].flavor
        origin = {
            "flavor": flavor.name,
            "image": server.metadata.get(IMAGE_KEY),
            "hypervisor": server.host_id,
            "zone": server.availability_zone,
        }
        return Node(
            name=name,
            route=(
                *jump_route,
                Hop(alias=server.id, address=public_address or address, user=self._spec.user),
            ),
            address=address,
            cores=flavor.vcpus,
            memory_mb=flavor.ram,
            origin=tuple((key, value) for key, value in origin.items() if value),
        )


def build_plan(
    spec: OpenStackSpec,
    directory: ClusterStateDirectory,
    previous_state: ClusterState | None,
    known_hosts: KnownHosts,
    log: LogFunction,
    *,
    unattended_teardown: bool,
) -> OpenStackPlan:
    """Validate `spec` against the cloud and the cluster's existing resources, changing nothing.

    Raise `PreconditionError` if the spec cannot be applied, and `ClusterError` if the cloud fails.
    """
    client = connect(spec.cloud, spec.region)
    if unattended_teardown:
        client.validate_login_until(datetime.now(UTC) + parse_duration(spec.ttl))
    if previous_state:
        client.validate_account(previous_state)
    with translate_api_errors(f"Querying {client.name}"):
        resources, volume_listing_error = _wait_for_stable_listing(client, spec.name)
        if resources:
            _validate_local_key(client, spec.name, resources, directory)
        if resources and previous_state:
            _validate_immutable_settings(previous_state, spec)
        resolved = resolve_spec(client, spec, resources)
        if resolved.uses_volumes and volume_listing_error:
            raise ClusterError(volume_listing_error)
        creator = ResourceCreator(client, resolved, resources, deduplicate_resources(client, resources), log)
        _validate_server_statuses(client, spec.name, creator.get_servers().values())
        free_quota = quota.fetch_free_quota(client, include_volumes=resolved.uses_volumes)
    if client.renewal_problem:
        log(f"note: {client.renewal_problem}. Once that has expired, a teardown needs a new login.")
    return OpenStackPlan(
        client=client,
        resolved=resolved,
        creator=creator,
        initial_resources=resources,
        free_quota=free_quota,
        bastion_route=_resolve_bastion_route(spec, directory, known_hosts, log),
        directory=directory,
        known_hosts=known_hosts,
        log=log,
        touched_nodes=previous_state.touched if previous_state else [],
    )


def _wait_for_stable_listing(
    client: CloudClient, cluster_name: str
) -> tuple[list[CloudResource], str | None]:
    """List the cluster's resources once no server is being deleted, as one can be after a killed command.

    A failed volume listing matters only to a cluster with volumes, so its error is returned, not raised.
    """
    for _ in poll_with_backoff(DELETE_TIMEOUTS_S[ResourceType.SERVER]):
        resources, listing_errors = wait_for_complete_listing(lambda: list_all_owned(client, cluster_name))
        volume_listing_error = listing_errors.pop(ResourceType.VOLUME, None)
        if listing_errors:
            raise ClusterError(next(iter(listing_errors.values())))
        servers = [resource.sdk_object for resource in resources if resource.type == ResourceType.SERVER]
        if not any(server.task_state == "deleting" for server in servers):
            return resources, volume_listing_error
    raise ClusterError(f"Servers of cluster {cluster_name} are still being deleted. Try again later.")


def _has_local_key(key_pair: CloudResource, directory: ClusterStateDirectory) -> bool:
    public_key = directory.read_public_key()
    return bool(public_key and key_pair.sdk_object.public_key.startswith(public_key))


def _validate_local_key(
    client: CloudClient,
    cluster_name: str,
    resources: Sequence[CloudResource],
    directory: ClusterStateDirectory,
) -> None:
    key_pairs = [resource for resource in resources if resource.type == ResourceType.KEY_PAIR]
    if directory.key_path.exists() and all(_has_local_key(key_pair, directory) for key_pair in key_pairs):
        return
    raise PreconditionError(
        f"Cluster {cluster_name} exists in {client.name}, but its SSH key is not in {directory.path}: "
        "it was provisioned from another machine, or that directory was deleted. Copy the directory to this "
        "machine, choose another name, or remove the cluster with "
        f"`{format_teardown_command(client, cluster_name)}`."
    )


def _validate_immutable_settings(previous_state: ClusterState, spec: OpenStackSpec) -> None:
    previous_values = previous_state.spec.model_dump()
    values = spec.model_dump()
    settings = list(IMMUTABLE_SETTINGS)
    if previous_values["baseline"] and values["baseline"]:  # a baseline node can be added or removed
        settings.append("baseline")
    if changed := [setting for setting in settings if previous_values[setting] != values[setting]]:
        raise PreconditionError(
            f"{', '.join(changed)}: cluster {spec.name} was created with another value. "
            f"Restore that value, or run `bench teardown {spec.name}` and provision again."
        )


def _validate_server_statuses(client: CloudClient, cluster_name: str, servers: Iterable[Any]) -> None:
    for server in servers:
        if server.status in USABLE_SERVER_STATUSES:
            continue
        if server.status == "ERROR":
            problem = describe_server_fault(client, server)
        else:
            problem = f"Server {server.name} is {server.status}."
        raise ClusterError(
            f"{problem}\nRestore or delete that server ({server.id}) and provision again, "
            f"or run `bench teardown {cluster_name}`."
        )


def _resolve_bastion_route(
    spec: OpenStackSpec, directory: ClusterStateDirectory, known_hosts: KnownHosts, log: LogFunction
) -> tuple[Hop, ...]:
    """Return the route to the bastion, if there is one, after testing the login."""
    if not spec.bastion:
        return ()
    route = resolve_route(spec.bastion, known_hosts, key=spec.key)
    try:
        with SshConnectionPool(directory, known_hosts, log) as pool:
            pool.connect_node(Node(name="the bastion", route=route))
    except ClusterError as error:
        raise PreconditionError(f"bastion: {error}") from None
    return route
