"""The `ClusterProvider` of a cluster that `bench provision` has created."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from infra.cluster import Cluster, FixedSizeProvider
from infra.errors import PreconditionError
from infra.remote.cluster import RemoteCluster
from infra.remote.hosts import SshMasterHost
from infra.remote.preflight import inspect_host
from infra.remote.sizing import compute_capacity, compute_price
from infra.remote.wheels import build_index_options, download_requirements, upload_packages
from infra.spec import ClusterSpec
from infra.state import ClusterState, ClusterStateDirectory

REGISTRATION_TIMEOUT_S = 30  # Spark's workers retry their registration within this time


class ProvisionedClusterProvider(FixedSizeProvider):
    """Supplies an existing cluster. The constructor raises `PreconditionError` if it is unfinished."""

    def __init__(self, directory: ClusterStateDirectory, state: ClusterState) -> None:
        self._directory = directory
        self._spec = state.spec
        self._nodes = state.get_provisioned_nodes()
        super().__init__(
            state.spec.provider,
            directory.name,
            compute_capacity(self._nodes),
            is_persistent=True,
            price=compute_price(state.spec),
        )

    @contextmanager
    def open_cluster(self, *, nodes: int, baseline_cores: int) -> Iterator[Cluster]:
        with RemoteCluster(self._directory, self._nodes) as remote, ExitStack() as locks:
            locks.enter_context(self._directory.acquire_lock("run"))
            locks.enter_context(remote.acquire_lock("run"))
            if advice := remote.get_worker_states().get_upgrade_advice():
                raise PreconditionError(advice)
            cluster = replace(remote.wait_for_workers(REGISTRATION_TIMEOUT_S), release_locks=locks.close)
            yield configure_pip(cluster, remote, self._spec)

    @contextmanager
    def connect_master(self) -> Iterator[SshMasterHost]:
        with RemoteCluster(self._directory, self._nodes) as remote:
            yield remote.master


def configure_pip(cluster: Cluster, remote: RemoteCluster, spec: ClusterSpec) -> Cluster:
    """Return `cluster` set up to get a plan's requirements from the same source as its other packages."""

    def prepare_pip_options(requirements: Sequence[str]) -> list[str]:
        if spec.packages != "push":
            return build_index_options(spec.mirror.pypi)
        master_facts = inspect_host(remote.pool.connect_node(remote.nodes[0]), spec.python)
        files = download_requirements(master_facts, spec.mirror.pypi, requirements)
        return upload_packages(cluster, files, to_all_hosts=False)

    return replace(cluster, prepare_pip_options=prepare_pip_options)
