"""The `hosts` provider: installs a cluster on existing machines, and uninstalls it."""

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from infra.cluster import LogFunction
from infra.errors import ClusterError, PreconditionError
from infra.remote import paths
from infra.remote.install import uninstall_nodes
from infra.remote.preflight import HostFacts, inspect_host, inspect_hosts, validate_hosts
from infra.remote.sizing import compute_capacity
from infra.resources import CloudReport, CloudSelector, ClusterResources, ProvisionPlan, TextTable
from infra.spec import BASELINE, DEFAULT_PYTHON, MASTER, MIN_MEMORY_GB, HostsSpec, Machine, list_node_names
from infra.ssh.config import resolve_route
from infra.ssh.known_hosts import KnownHosts
from infra.ssh.pool import SshConnectionPool
from infra.state import Account, ClusterState, ClusterStateDirectory, Node, format_owner_id

USABLE_MEMORY_FRACTION = 0.9  # of a machine's nominal memory; the kernel reserves the remainder


class HostsProvider:
    """The `MachineProvider` for `provider: hosts`."""

    def plan_changes(
        self,
        spec: HostsSpec,
        directory: ClusterStateDirectory,
        previous_state: ClusterState | None,
        known_hosts: KnownHosts,
        log: LogFunction,
        *,
        unattended_teardown: bool = False,
    ) -> ProvisionPlan:
        access = _HostAccess(directory, known_hosts, log)
        nodes = resolve_nodes(spec, known_hosts)
        try:
            with access.open_pool() as pool:
                facts = inspect_hosts(pool, nodes, spec.python)
        except ClusterError as error:
            raise PreconditionError(str(error)) from None
        validate_hosts(facts, spec.python, after_install=False)
        _validate_ownership(nodes, facts, previous_state)
        nodes = [_add_address_and_size(node, spec, facts) for node in nodes]

        addresses = {node.address for node in nodes}
        routes = {node.route for node in nodes}
        previous_nodes = previous_state.touched if previous_state else []
        unlisted_nodes = [
            node for node in previous_nodes if node.address not in addresses and node.route not in routes
        ]
        surplus_nodes = access.find_installations(unlisted_nodes, _get_machine_ids(facts)).nodes
        if previous_state and previous_state.nodes and previous_state.nodes[0].address != nodes[0].address:
            raise PreconditionError(
                f"master: cluster {spec.name} has another master, at {previous_state.nodes[0].address}. "
                f"To change it, run `bench teardown {spec.name}` first."
            )
        return HostsPlan(access, nodes, surplus_nodes, facts)

    def find_resources(
        self,
        directory: ClusterStateDirectory,
        state: ClusterState | None,
        spec: HostsSpec | None,
        selector: CloudSelector,
        log: LogFunction,
    ) -> ClusterResources:
        known_hosts = KnownHosts(directory.known_hosts_path)
        if state:
            nodes = state.touched
        else:
            assert spec is not None
            nodes = resolve_nodes(spec, known_hosts)
        return _HostAccess(directory, known_hosts, log).find_installations(nodes)

    def list_clusters(
        self, states: Sequence[ClusterState], selector: CloudSelector, log: LogFunction, errors: list[str]
    ) -> Iterator[ClusterResources]:
        if not selector.cloud:
            for state in states:
                yield self.find_resources(ClusterStateDirectory(state.spec.name), state, None, selector, log)

    def inspect_cloud(self, selector: CloudSelector) -> CloudReport | None:
        return None


@dataclass(frozen=True)
class _HostAccess:
    """SSH access to the machines of one cluster."""

    directory: ClusterStateDirectory
    known_hosts: KnownHosts
    log: LogFunction

    def open_pool(self) -> SshConnectionPool:
        return SshConnectionPool(self.directory, self.known_hosts, self.log)

    def find_installations(
        self, nodes: Sequence[Node], excluded_machine_ids: Container[str] = ()
    ) -> "HostsResources":
        """Inspect `nodes` and return this cluster's installations on them.

        `excluded_machine_ids` protects machines that stay in the cluster under a new host name or address.
        """
        resources = HostsResources(self, nodes, excluded_machine_ids)
        resources.refresh_installations()
        return resources


class HostsPlan:
    """The `ProvisionPlan` of existing machines: where to install the cluster, and where to uninstall it."""

    account: Account | None = None
    login_advice = ""

    def __init__(
        self,
        access: _HostAccess,
        nodes: list[Node],
        surplus_nodes: list[Node],
        facts: Mapping[str, HostFacts],
    ) -> None:
        self._access = access
        self._nodes = nodes
        self._surplus_nodes = surplus_nodes
        self._facts = facts
        self._new_nodes = [node for node in nodes if not facts[node.name].owner_id]
        self.capacity = compute_capacity(nodes)
        self.touched_nodes = nodes + surplus_nodes
        self.is_new = len(self._new_nodes) == len(self.touched_nodes)
        self.is_converged = not self._new_nodes and not surplus_nodes

    def describe_changes(self) -> list[TextTable]:
        rows = [["node", "machine", "system", "cores", "memory (MB)", "change"]]
        for node in self._nodes:
            system = self._facts[node.name].system
            change = "install" if node in self._new_nodes else ""
            address = node.route[-1].address
            rows.append([node.name, address, system, str(node.cores), str(node.memory_mb), change])
        rows += [["", node.route[-1].address, "", "", "", "uninstall"] for node in self._surplus_nodes]
        return [TextTable("Machines", rows)]

    def validate_quota(self) -> None:
        """Existing machines have no quota."""

    def create_missing(self, expires_at: datetime) -> list[Node]:
        return self._nodes

    def delete_surplus(self) -> None:
        self._access.find_installations(self._surplus_nodes, _get_machine_ids(self._facts)).delete()
        self.touched_nodes = self._nodes

    def roll_back(self) -> None:
        self._access.find_installations(self._new_nodes).delete()

    def list_resources(self) -> ClusterResources:
        return self._access.find_installations(self.touched_nodes)


class HostsResources:
    """The `ClusterResources` of existing machines. It is empty until `refresh_installations` is called."""

    account: Account | None = None
    location = "on your machines"

    def __init__(
        self, access: _HostAccess, candidate_nodes: Sequence[Node], excluded_machine_ids: Container[str]
    ) -> None:
        state = access.directory.load_state()
        self.name = access.directory.name
        self.expires_at = state.expires_at if state else None
        self.teardown_command = f"bench teardown {self.name if state else 'CLUSTER.yaml'}"
        self.worker_count = 0
        self.descriptions: list[str] = []
        self.nodes: list[Node] = []  # those with an installation, and those that are unreachable
        self._installed_nodes: list[Node] = []
        self._access = access
        self._candidate_nodes = candidate_nodes
        self._excluded_machine_ids = excluded_machine_ids
        self._owner_id = format_owner_id(self.name, state)

    def refresh_installations(self) -> None:
        """Log in to each candidate node, and read which cluster owns it."""
        installed_nodes = []
        unreachable: dict[Node, str] = {}
        with self._access.open_pool() as pool:
            for node in self._candidate_nodes:
                label = _format_node(node)
                try:
                    facts = inspect_host(pool.connect_node(node), DEFAULT_PYTHON)
                except ClusterError as error:
                    unreachable[node] = f"perhaps the installation on {label}: {error}"
                    continue
                if facts.owner_id == self._owner_id and facts.machine_id not in self._excluded_machine_ids:
                    installed_nodes.append(node)
                elif facts.owner_id not in ("", self._owner_id):
                    self._access.log(
                        f"note: {label} is part of cluster {facts.owner_id}, and is not modified."
                    )
        self._installed_nodes = installed_nodes
        self.nodes = [*installed_nodes, *unreachable]
        self.worker_count = sum(_is_worker(node.name) for node in installed_nodes)
        self.descriptions = [f"the installation on {_format_node(node)}" for node in installed_nodes]
        self.descriptions += unreachable.values()

    def may_hold_results(self) -> bool:
        return self.get_master() is not None

    def get_master(self) -> Node | None:
        return next((node for node in self.nodes if node.name == MASTER), None)

    def read_console(self, node_name: str) -> str:
        raise PreconditionError("--console: only a cloud's servers have one. Use `bench logs` without it.")

    def validate_unattended_teardown(self) -> None:
        """An SSH key does not expire."""

    def delete(self) -> None:
        access = self._access
        if self._installed_nodes:
            addresses = ", ".join(node.route[-1].address for node in self._installed_nodes)
            access.log(f"Uninstalling from {addresses}")
            access.known_hosts.save_keys()
            uninstall_nodes(access.directory, self._installed_nodes, access.log)
            self.refresh_installations()
        if self.descriptions:
            advice = f"If a machine no longer exists, delete the directory {access.directory.path}."
            lines = [f"Of cluster {self.name} there remain:", *self.descriptions, advice]
            raise ClusterError("\n  ".join(lines))


def resolve_nodes(spec: HostsSpec, known_hosts: KnownHosts) -> list[Node]:
    """Return the nodes of `spec` with their SSH routes. Addresses and sizes need a login, and are not set."""
    jump_route = resolve_route(spec.bastion, known_hosts, key=spec.key) if spec.bastion else ()
    nodes = []
    for name, machine in _get_machines_by_name(spec).items():
        route = resolve_route(machine.host, known_hosts, key=spec.key, user=spec.user, jump_route=jump_route)
        nodes.append(Node(name=name, route=route))
    return nodes


def _validate_ownership(
    nodes: Sequence[Node], facts_by_name: Mapping[str, HostFacts], previous_state: ClusterState | None
) -> None:
    """Raise `PreconditionError` if a machine is listed twice or has another owner's installation."""
    owner_id = format_owner_id(previous_state.spec.name, previous_state) if previous_state else None
    names_by_machine_id: dict[str, str] = {}
    for node in nodes:
        facts = facts_by_name[node.name]
        first_name = names_by_machine_id.setdefault(facts.machine_id, node.name)
        if first_name != node.name:
            raise PreconditionError(
                f"{first_name} and {node.name} are one machine, and each node needs its own."
            )
        if facts.owner_id and facts.owner_id != owner_id:
            raise PreconditionError(
                f"{_format_node(node)} is part of cluster {facts.owner_id}. Its owner must tear that down "
                "first; `bench teardown CLUSTER.yaml` works without a state file."
            )
        if facts.has_installation and not facts.owner_id:
            raise PreconditionError(
                f"{_format_node(node)} has a user {paths.SERVICE_USER}, {paths.SOFTWARE_DIRECTORY} or "
                f"{paths.HOME_DIRECTORY} that sparksweep did not create, and a teardown would remove it. "
                "Remove or rename it, or use another machine."
            )


def _add_address_and_size(node: Node, spec: HostsSpec, facts_by_name: Mapping[str, HostFacts]) -> Node:
    facts = facts_by_name[node.name]
    machine = _get_machines_by_name(spec)[node.name]
    address = str(machine.address or facts.ssh_address)
    if address not in facts.addresses or ":" in address:
        raise PreconditionError(
            f"{_format_node(node)}: the other nodes cannot reach it at {address}. Write it as "
            f"{{host: {machine.host}, address: ...}} with an IPv4 address from: {', '.join(facts.addresses)}."
        )
    if facts.memory_mb < MIN_MEMORY_GB * 1000 * USABLE_MEMORY_FRACTION:
        raise PreconditionError(
            f"{_format_node(node)} has {facts.memory_mb} MB of memory, and {MIN_MEMORY_GB} GB is needed."
        )
    if _is_worker(node.name):
        cores, memory_mb = _compute_worker_size(spec, facts_by_name)
    else:
        cores, memory_mb = facts.cores, facts.memory_mb
    return node.model_copy(update={"address": address, "cores": cores, "memory_mb": memory_mb})


def _compute_worker_size(spec: HostsSpec, facts_by_name: Mapping[str, HostFacts]) -> tuple[int, int]:
    """Return the cores and memory (MB) of every worker. Equal sizes keep node counts comparable."""
    worker_facts = [facts for name, facts in facts_by_name.items() if _is_worker(name)]
    available_cores = min(facts.cores for facts in worker_facts)
    available_mb = min(facts.memory_mb for facts in worker_facts)
    requested_gb = spec.ram_gb or 0
    if (spec.cores or 0) > available_cores or requested_gb * 1000 * USABLE_MEMORY_FRACTION > available_mb:
        raise PreconditionError(
            f"cores, ram_gb: the workers have only {available_cores} cores and {available_mb} MB."
        )
    return spec.cores or available_cores, int(requested_gb * 1024) or available_mb


def _get_machines_by_name(spec: HostsSpec) -> dict[str, Machine]:
    machines = [spec.master, *spec.workers]
    if spec.baseline:
        machines.append(spec.baseline)
    names = list_node_names(spec.worker_count, has_baseline=spec.baseline is not None)
    return dict(zip(names, machines, strict=True))


def _get_machine_ids(facts_by_name: Mapping[str, HostFacts]) -> set[str]:
    return {facts.machine_id for facts in facts_by_name.values()}


def _is_worker(node_name: str) -> bool:
    return node_name not in (MASTER, BASELINE)


def _format_node(node: Node) -> str:
    return f"{node.name} ({node.route[-1].address})"
