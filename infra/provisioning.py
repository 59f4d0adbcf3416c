"""Provisioning and teardown, with the same steps and roll-back for every provider."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

from infra.cluster import Cluster, FixedSizeProvider, LogFunction
from infra.errors import ClusterError, NameConflictError, PreconditionError
from infra.providers.base import load_provider
from infra.remote.cluster import RemoteCluster
from infra.remote.install import install_cluster, stop_worker
from infra.remote.provider import configure_pip
from infra.remote.sizing import compute_price
from infra.resources import ClusterResources, ProvisionPlan
from infra.spec import ClusterSpec
from infra.ssh.config import require_openssh
from infra.ssh.known_hosts import KnownHosts
from infra.ssh.pool import UnreachableError
from infra.state import ClusterState, ClusterStateDirectory, Node, format_owner_id

SSH_TIMEOUT_S = 180
SPARK_START_TIMEOUT_S = 180

SmokeTest = Callable[[Cluster], None]  # runs a job on every worker, and raises if that fails


def prepare_provisioning(
    spec: ClusterSpec,
    directory: ClusterStateDirectory,
    log: LogFunction,
    *,
    unattended_teardown: bool = False,
) -> "Provisioner":
    """Validate `spec` and plan the changes, without making any. Raise `PreconditionError` if it is invalid.

    With `unattended_teardown`, the credentials must also remain valid until the cluster's `ttl` ends.
    """
    require_openssh()
    previous_state = directory.load_state()
    if previous_state and previous_state.spec.provider != spec.provider:
        raise PreconditionError(
            f"provider: cluster {spec.name} is on {previous_state.spec.provider}, not {spec.provider}. "
            f"Choose another name, or remove that cluster with `bench teardown {spec.name}`."
        )
    known_hosts = KnownHosts(directory.known_hosts_path)
    plan = load_provider(spec.provider).plan_changes(
        spec, directory, previous_state, known_hosts, log, unattended_teardown=unattended_teardown
    )
    return Provisioner(spec, directory, plan, previous_state, known_hosts, log)


class Provisioner:
    """Applies a `ProvisionPlan` and installs Spark. Create one with `prepare_provisioning`."""

    def __init__(
        self,
        spec: ClusterSpec,
        directory: ClusterStateDirectory,
        plan: ProvisionPlan,
        previous_state: ClusterState | None,
        known_hosts: KnownHosts,
        log: LogFunction,
    ) -> None:
        self.spec = spec
        self.directory = directory
        self.plan = plan
        self.change_count = 0  # the number of Ansible tasks that changed something
        self.has_cluster = False  # the smoke test passed, so no roll-back will delete the cluster
        self._previous_state = previous_state
        self._known_hosts = known_hosts
        self._log = log

    def apply_plan(
        self, smoke_test: SmokeTest, *, keep_on_failure: bool = False, sweep_id: str | None = None
    ) -> ClusterState:
        """Create the missing machines, install Spark, run `smoke_test` and delete the surplus machines.

        A failure or interrupt before the smoke test passes deletes what this call created, unless
        `keep_on_failure` is set, and adds a note to the exception that lists the remaining resources.
        `sweep_id` records the sweep after which the cluster must be torn down.
        """
        previous_state = None if self.plan.is_new else self._previous_state
        state = ClusterState(
            spec=self.spec,
            account=self.plan.account,
            created_at=datetime.now(UTC).replace(microsecond=0),
            made_for=sweep_id,
        )
        if previous_state:
            state.created_at = previous_state.created_at
            state.created_by = previous_state.created_by
            self._validate_not_in_use(previous_state.nodes)
        # Until this call succeeds, the state of the last successful one describes the cluster.
        interim_state = previous_state if previous_state and previous_state.nodes else state.model_copy()
        try:
            # Saved before anything is created, so that a later command can finish or delete the cluster.
            self._save_state(interim_state)
            self.directory.create_secrets()
            state.nodes = self.plan.create_missing(state.expires_at)
            self._known_hosts.save_keys()
            self._save_state(interim_state)
            self._install_spark(state, interim_state.nodes, smoke_test)
        except NameConflictError:
            self.directory.delete_state()
            raise
        except BaseException as error:
            error.add_note(self._roll_back(keep_on_failure))
            raise
        self.has_cluster = True
        self._save_state(state)
        try:
            self.plan.delete_surplus()
        except BaseException as error:
            error.add_note(
                f"Cluster {self.spec.name} works. Provision again to remove what it no longer needs."
            )
            raise
        self._save_state(state)
        return state

    def _save_state(self, state: ClusterState) -> None:
        state.touched = self.plan.touched_nodes
        self.directory.save_state(state)

    def _validate_not_in_use(self, nodes: list[Node]) -> None:
        if not nodes:
            return
        # An unreachable master may be what this call will repair. `_install_spark` then takes the lock.
        with (
            suppress(ClusterError),
            RemoteCluster(self.directory, nodes, known_hosts=self._known_hosts) as remote,
            remote.acquire_lock("provision"),
        ):
            pass

    def _install_spark(self, state: ClusterState, previous_nodes: list[Node], smoke_test: SmokeTest) -> None:
        with RemoteCluster(self.directory, state.nodes, self._log, known_hosts=self._known_hosts) as remote:
            self._log("Logging in")
            try:
                remote.connect_nodes(SSH_TIMEOUT_S)
            except UnreachableError as error:
                raise ClusterError(f"{error} {self.plan.login_advice}") from None
            self._known_hosts.save_keys()
            with remote.acquire_lock("provision"):
                current_routes = {node.route for node in state.nodes}
                for node in previous_nodes[1:]:
                    if node.route not in current_routes:
                        stop_worker(node, remote.pool, format_owner_id(self.spec.name, state))
                self.change_count = install_cluster(state, remote, self._log)
                self._log("Running a job on every worker")
                # A surplus worker that could not be stopped is removed by `delete_surplus`.
                smoke_test(remote.wait_for_workers(SPARK_START_TIMEOUT_S, allow_unexpected=True))

    def _roll_back(self, keep_resources: bool) -> str:
        """Delete what this call created. Return a note on the remaining resources and how to delete them."""
        name = self.spec.name
        advice = f"`bench provision` completes the cluster, and `bench teardown {name}` removes everything."
        try:
            if not keep_resources:
                self._log("Rolling back the resources that this command created")
                self.plan.roll_back()
        except NameConflictError as error:
            self.directory.delete_state()
            return str(error)
        except (ClusterError, PreconditionError, KeyboardInterrupt) as error:
            self._log(f"The roll-back did not complete. {error}")
        try:
            resources = self.plan.list_resources()
        except (ClusterError, PreconditionError) as error:
            return f"The remaining resources of cluster {name} could not be listed: {error}\n{advice}"
        if resources.descriptions:
            listing = "\n  ".join([f"Cluster {name} still has these resources:", *resources.descriptions])
            return f"{listing}\n{advice}"
        self.directory.delete_state()
        return f"Nothing of cluster {name} is left."


def tear_down_cluster(resources: ClusterResources, directory: ClusterStateDirectory) -> None:
    """Delete `resources`, and then the state directory. If the deletion fails, the state is kept."""
    try:
        resources.delete()
    except BaseException as error:
        error.add_note(f"The teardown is not complete. Run it again: {resources.teardown_command}")
        raise
    state = directory.load_state()
    # A state file with another account belongs to a different cluster of the same name.
    if state is None or state.account == resources.account:
        directory.delete_state()


class EphemeralClusterProvider(FixedSizeProvider):
    """Provisions a new cluster when a sweep opens it. The caller must tear the cluster down.

    The constructor raises `PreconditionError` if the cluster exists already.
    """

    def __init__(self, provisioner: Provisioner, smoke_test: SmokeTest, sweep_id: str) -> None:
        spec = provisioner.spec
        if not provisioner.plan.is_new:
            raise PreconditionError(
                f"--provision: cluster {spec.name} exists already, and would be torn down after the sweep. "
                f"Run on it with --cluster {spec.name}, or remove it first with `bench teardown {spec.name}`."
            )
        super().__init__(
            spec.provider,
            spec.name,
            provisioner.plan.capacity,
            is_persistent=False,
            price=compute_price(spec),
        )
        self._provisioner = provisioner
        self._smoke_test = smoke_test
        self._sweep_id = sweep_id

    @contextmanager
    def open_cluster(self, *, nodes: int, baseline_cores: int) -> Iterator[Cluster]:
        state = self._provisioner.apply_plan(self._smoke_test, sweep_id=self._sweep_id)
        with (
            RemoteCluster(self._provisioner.directory, state.nodes) as remote,
            remote.acquire_lock("run --provision"),
        ):
            yield configure_pip(remote.connect_nodes(), remote, state.spec)
