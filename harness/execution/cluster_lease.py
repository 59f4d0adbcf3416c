"""Choosing a sweep's cluster, and deciding whether it is torn down. No other harness module deletes servers.

A cluster is torn down in four cases:

1. `ClusterLease.acquire_cluster`: it was provisioned for one sweep (an ephemeral cluster), that sweep has
   ended in any way, and no results exist only on the master.
2. `ClusterLease.finish_pending_teardown`: the command of case 1 ended early, and its sweep is resumed.
3. `fetch_and_tear_down`: the user runs `bench teardown`.
4. `lease_cluster`: the `with` block of `harness.provision_cluster` has ended in any way.

A failed provisioning is rolled back by `infra.provisioning`. That module and SSH are slow to import and a
local sweep needs neither, so they are imported where they are used, and always before a teardown is due.
"""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from harness.execution.interrupts import defer_interrupts
from harness.execution.listener import SweepListener
from infra.cluster import LOCAL_CLUSTER_NAME, Capacity, ClusterProvider, LogFunction, ReconnectableProvider
from infra.errors import ClusterError, PreconditionError, format_teardown_reminder
from infra.lookup import find_ephemeral_clusters, find_provider, is_known_cluster
from infra.system.files import LOCK_POLL_INTERVAL_S
from workloads.errors import InputError

if TYPE_CHECKING:
    from harness.config.cluster_file import ClusterSource
    from infra.provisioning import Provisioner
    from infra.resources import ClusterResources
    from infra.state import ClusterState, ClusterStateDirectory

LOCK_TIMEOUT_S = 3600  # a sweep in another thread or process holds the lock until its uploads have ended

FetchCheck = Callable[[], bool]  # returns False while results may exist only on the master


@dataclass
class ClusterLease:
    """The cluster that one `bench run` uses. With no arguments: the local one, or a resumed sweep's last."""

    cluster_name: str | None = None  # an existing cluster, which stays up
    cluster_file: "ClusterSource | None" = None  # provision this cluster, and tear it down afterwards
    detach: bool = False  # leave the job running; the cluster must outlive the command
    provider: ClusterProvider | None = None  # use this provider as it is, instead of looking one up
    _used_clusters: set[str] = field(default_factory=set, init=False)
    _pending_teardown: str | None = field(default=None, init=False)  # see `finish_pending_teardown`

    @contextmanager
    def acquire_cluster(
        self,
        sweep_id: str,
        is_fetched: FetchCheck,
        listener: SweepListener,
        default_cluster: str = LOCAL_CLUSTER_NAME,
    ) -> Iterator[ClusterProvider]:
        """Yield the sweep's provider. On any exit, tear down an ephemeral cluster if `is_fetched()`.

        Raise PreconditionError if the cluster is unknown, and InputError if it cannot run a detached job.
        """
        if self.provider:
            self._register_provider(self.provider)
            yield self.provider
        elif self._pending_teardown and not self.cluster_name:
            yield self.get_existing_cluster(self._pending_teardown)
        elif self.cluster_file:
            with _lease_ephemeral_cluster(self.cluster_file, sweep_id, is_fetched, listener) as provider:
                self._register_provider(provider)
                yield provider
        elif self.cluster_name or is_known_cluster(default_cluster):
            yield self.get_existing_cluster(self.cluster_name or default_cluster)
        else:
            raise PreconditionError(
                f"The sweep ran on cluster {default_cluster}, which this machine does not have. "
                "Name one of the same shape with --cluster NAME or --provision CLUSTER.yaml."
            )

    def get_existing_cluster(self, cluster_name: str) -> ReconnectableProvider:
        """Return the provider of a cluster that this machine knows."""
        provider = find_provider(cluster_name)
        if cluster_name == self._pending_teardown:
            provider.is_persistent = False
        self._register_provider(provider)
        return provider

    @contextmanager
    def finish_pending_teardown(
        self, sweep_id: str, is_fetched: FetchCheck, listener: SweepListener | None = None
    ) -> Iterator[None]:
        """Tear down the ephemeral clusters that earlier commands of the sweep `sweep_id` left up.

        A partly provisioned one is deleted on entry. A working one is deleted on any exit, if `is_fetched()`.
        """
        log = (listener or SweepListener()).on_message
        with ExitStack() as stack:
            for cluster_name, is_provisioned in find_ephemeral_clusters(sweep_id).items():
                self.track_cluster(cluster_name)
                if is_provisioned:
                    self._pending_teardown = cluster_name
                    tear_down = _prepare_pending_teardown(cluster_name, log, is_unattended=True)
                    stack.callback(_tear_down_if_fetched, tear_down, is_fetched)
                else:
                    tear_down = _prepare_pending_teardown(cluster_name, log, is_unattended=False)
                    tear_down()
            yield

    def track_cluster(self, cluster_name: str) -> None:
        """Include a cluster in `list_running_clusters`."""
        self._used_clusters.add(cluster_name)

    def list_running_clusters(self) -> list[str]:
        """Return the tracked remote clusters that have not been torn down, and so may still be billed."""
        return [name for name in sorted(self._used_clusters - {LOCAL_CLUSTER_NAME}) if is_known_cluster(name)]

    def _register_provider(self, provider: ClusterProvider) -> None:
        self.track_cluster(provider.cluster_name)
        if self.detach and not provider.is_persistent:
            raise InputError(
                f"--detach: cluster {provider.cluster_name} lasts only as long as the command. "
                "Use one that `bench provision` has created, or run the command under nohup."
            )


def fetch_and_tear_down(
    resources: "ClusterResources", directory: "ClusterStateDirectory", log: LogFunction, *, force: bool
) -> None:
    """Fetch the results on the master, then delete the cluster. The caller holds the lock of `directory`.

    Raise ClusterError and delete nothing if a sweep is running or results cannot be fetched, unless `force`.
    """
    from harness.execution.recovery import ResultRecovery
    from infra.provisioning import tear_down_cluster

    with ExitStack() as stack:
        if resources.descriptions:
            stack.enter_context(ResultRecovery(resources, directory, log, force).fetch_and_lock())
        tear_down_cluster(resources, directory)


@contextmanager
def lease_cluster(
    cluster_file: "ClusterSource", is_fetched: Callable[[str], bool], listener: SweepListener
) -> Iterator[tuple["ClusterState", Capacity]]:
    """Provision a new cluster for any number of sweeps, and tear it down on any exit.

    It is kept only if results cannot be fetched from it and `is_fetched(cluster_name)` is False, which raises
    ClusterError. Raise PreconditionError if the cluster exists already.
    """
    from harness.config.cluster_file import read_cluster_file
    from harness.execution import recovery  # noqa: F401  (see the module's docstring)
    from harness.execution.provisioning import review_provision_plan, run_smoke_test
    from infra.provisioning import prepare_provisioning
    from infra.state import ClusterStateDirectory

    spec = read_cluster_file(cluster_file)
    directory = ClusterStateDirectory(spec.name)
    with ExitStack() as stack:
        with directory.acquire_lock("provision"):  # only until the block starts: each sweep takes it too
            provisioner = prepare_provisioning(spec, directory, listener.on_message, unattended_teardown=True)
            if not provisioner.plan.is_new:
                raise PreconditionError(
                    f"Cluster {spec.name} exists already, and would be torn down after the block. Run on it "
                    f"with cluster={spec.name!r}, or remove it first with `bench teardown {spec.name}`."
                )
            review_provision_plan(provisioner.plan, listener.on_table)
            directory.create_secrets()
            stack.callback(_end_lease, provisioner, directory.read_public_key(), is_fetched, listener)
            state = provisioner.apply_plan(run_smoke_test)
        yield state, provisioner.plan.capacity


def _end_lease(
    provisioner: "Provisioner",
    public_key: str | None,
    is_fetched: Callable[[str], bool],
    listener: SweepListener,
) -> None:
    """Tear down the cluster of `lease_cluster`, which `public_key` tells from a later one of its name."""
    directory = provisioner.directory
    with defer_interrupts():
        current_key = directory.read_public_key()
        is_replaced = current_key not in (None, public_key)
        is_rolled_back = current_key is None and not provisioner.has_cluster
        if is_replaced or is_rolled_back:
            return
        try:
            with _wait_for_lock(directory, listener.on_message):
                if not provisioner.has_cluster:  # its roll-back failed or was interrupted
                    provisioner.plan.roll_back()
                force = is_fetched(directory.name)
                if not force:
                    _stop_jobs(directory)
                resources = provisioner.plan.list_resources()
                fetch_and_tear_down(resources, directory, listener.on_message, force=force)
        except BaseException as error:
            error.add_note(format_teardown_reminder(directory.name))
            raise
        _log_teardown(directory.name, listener.on_message)
        if not provisioner.has_cluster and (provisioning_error := sys.exception()):
            _log_teardown(directory.name, provisioning_error.add_note)  # its last note lists resources


def _wait_for_lock(directory: "ClusterStateDirectory", log: LogFunction) -> ExitStack:
    """Return a context that holds the cluster's lock. Raise PreconditionError after LOCK_TIMEOUT_S."""
    stack = ExitStack()
    deadline = None
    while True:
        try:
            stack.enter_context(directory.acquire_lock("teardown"))
            return stack
        except PreconditionError:
            if deadline is None:
                deadline = time.monotonic() + LOCK_TIMEOUT_S
                log(f"The teardown is waiting for another command that uses cluster {directory.name}")
            elif time.monotonic() > deadline:
                raise
        time.sleep(LOCK_POLL_INTERVAL_S)


def _stop_jobs(directory: "ClusterStateDirectory") -> None:
    """A running sweep would prevent the fetch. If the master is unreachable, the fetch reports that."""
    from infra.remote.cluster import RemoteCluster

    state = directory.load_state()
    if state and state.nodes:
        with suppress(ClusterError), RemoteCluster(directory, state.nodes) as remote:
            for job_directory in remote.master.list_jobs():
                remote.master.stop_job(job_directory)


@contextmanager
def _lease_ephemeral_cluster(
    cluster_file: "ClusterSource", sweep_id: str, is_fetched: FetchCheck, listener: SweepListener
) -> Iterator[ClusterProvider]:
    """Yield a provider that creates the cluster when it is opened."""
    from harness.config.cluster_file import read_cluster_file
    from harness.execution.provisioning import review_provision_plan, run_smoke_test
    from infra.provisioning import EphemeralClusterProvider, prepare_provisioning, tear_down_cluster
    from infra.state import ClusterStateDirectory

    spec = read_cluster_file(cluster_file)
    directory = ClusterStateDirectory(spec.name)
    with directory.acquire_lock("run --provision"):
        provisioner = prepare_provisioning(spec, directory, listener.on_message, unattended_teardown=True)
        provider = EphemeralClusterProvider(provisioner, run_smoke_test, sweep_id)
        review_provision_plan(provisioner.plan, listener.on_table)
        try:
            yield provider
        finally:
            # Without `has_cluster`, provisioning never began, or it failed and rolled itself back.
            if provisioner.has_cluster and is_fetched():
                with defer_interrupts():
                    tear_down_cluster(provisioner.plan.list_resources(), directory)
                    _log_teardown(spec.name, listener.on_message)


def _prepare_pending_teardown(
    cluster_name: str, log: LogFunction, *, is_unattended: bool
) -> Callable[[], None]:
    """Sign in now, while the user is present to type a password. Return the function that tears down."""
    from harness.execution.recovery import ResultRecovery
    from infra.discovery import find_resources
    from infra.provisioning import tear_down_cluster
    from infra.resources import CloudSelector
    from infra.state import ClusterStateDirectory

    directory = ClusterStateDirectory(cluster_name)
    resources = find_resources(directory, None, CloudSelector(), log)
    if is_unattended and resources.descriptions:
        resources.validate_unattended_teardown()

    def tear_down() -> None:
        # Other sweeps may have run on the cluster meanwhile, so their results are fetched first.
        recovery = ResultRecovery(resources, directory, log, force=False)
        with directory.acquire_lock("run --resume"), recovery.fetch_and_lock():
            tear_down_cluster(resources, directory)
            _log_teardown(cluster_name, log)

    return tear_down


def _tear_down_if_fetched(tear_down: Callable[[], None], is_fetched: FetchCheck) -> None:
    if is_fetched():
        with defer_interrupts():
            tear_down()


def _log_teardown(cluster_name: str, log: LogFunction) -> None:
    log(f"Cluster {cluster_name} is torn down, and nothing of it is left.")
