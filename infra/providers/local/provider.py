"""The `ClusterProvider` of the local cluster, in which a node is one core."""

import platform
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from pathlib import Path

import psutil

from infra.cluster import LOCAL_CLUSTER_NAME, Capacity, Cluster, MachineResources, Price, Worker
from infra.errors import PreconditionError
from infra.prerequisites import (
    build_install_command,
    find_java_home,
    format_java_advice,
    is_native_blas_missing,
)
from infra.providers.local.cores import count_cores, list_pinnable_cpus, reserve_cores
from infra.providers.local.daemons import build_spark_environment, start_spark_daemons
from infra.providers.local.host import LocalHost
from infra.spark import compute_heap_mb, compute_local_heap_mb
from infra.system.cpu_topology import get_core_id
from infra.system.files import acquire_file_lock

MIN_NODE_MEMORY_MB = 1024  # for a worker daemon, an executor and a Python process


class LocalProvider:
    """Starts a Spark standalone cluster on this machine. `home` holds its code, data blocks and jobs."""

    provider_name = LOCAL_CLUSTER_NAME
    cluster_name = LOCAL_CLUSTER_NAME
    is_persistent = False
    price: Price | None = None

    def __init__(self, home: Path) -> None:
        self._home = home
        self._memory_mb = psutil.virtual_memory().total // 2**20
        core_count = count_cores()
        machine = MachineResources(self._memory_mb)
        self.capacity = Capacity(
            nodes=core_count,
            cores_per_node=1,
            baseline_cores=core_count,
            master=machine,
            worker=machine,
            baseline=machine,
            one_machine=True,
        )

    def get_caveats(self) -> list[str]:
        caveats = []
        if not list_pinnable_cpus():
            caveats.append("This system cannot pin a node to a core, so a node's JVM may use more than one.")
        if is_native_blas_missing():
            command = build_install_command(blas=True) or "your package manager"
            caveats.append(f"MLlib will use its slower Java BLAS. Install a native one with: {command}")
        return caveats

    def validate_size(self, *, nodes: int, baseline_cores: int) -> None:
        if baseline_cores > self.capacity.baseline_cores:
            raise PreconditionError(
                f"cores: {baseline_cores} is more than this machine has. "
                f"Request at most {self.capacity.baseline_cores}."
            )
        max_nodes = self._memory_mb // MIN_NODE_MEMORY_MB
        if nodes > max_nodes:
            raise PreconditionError(
                f"nodes: {nodes} do not fit this machine's {self._memory_mb} MB of memory at "
                f"{MIN_NODE_MEMORY_MB} MB each. Request at most {max_nodes}."
            )

    @contextmanager
    def open_cluster(self, *, nodes: int, baseline_cores: int) -> Iterator[Cluster]:
        java_home = find_java_home()
        if java_home is None:
            raise PreconditionError(format_java_advice())
        environment = build_spark_environment(java_home)
        pooled_memory_mb = compute_heap_mb(self._memory_mb)
        heap_mb = compute_local_heap_mb(pooled_memory_mb, node_count=1)
        workers, baseline = self._build_workers(nodes, baseline_cores, heap_mb)
        with (
            self._acquire_lock(),
            # All usable cores are reserved, because the driver is not pinned.
            reserve_cores(map(get_core_id, list_pinnable_cpus() or [0])),
            start_spark_daemons(workers, baseline, environment) as daemons,
            LocalHost(self._home, environment, daemons.read_logs) as host,
        ):
            topology = replace(daemons.topology, pooled_memory_mb=pooled_memory_mb)
            yield Cluster(topology, host, origins={host.name: {"machine": platform.node()}})

    @contextmanager
    def connect_master(self) -> Iterator[LocalHost]:
        """Yield a host for reading the job files of a killed sweep, whose daemons have exited."""
        with self._acquire_lock():
            yield LocalHost(self._home, {}, dict)

    def _build_workers(
        self, node_count: int, baseline_cores: int, heap_mb: int
    ) -> tuple[list[Worker], Worker | None]:
        """Return the single-core workers and the baseline worker."""
        # Start from the last core, because the kernel prefers the first for interrupts.
        cpus = list_pinnable_cpus()[::-1][: self.capacity.nodes]
        workers = []
        for index in range(node_count):
            affinity = (cpus[index % len(cpus)],) if cpus else ()
            workers.append(Worker(f"node-{index + 1}", LocalHost.name, 1, heap_mb, affinity))
        if not baseline_cores:
            return workers, None
        if workers and baseline_cores == 1:
            return workers, workers[0]  # single-worker engines then rotate over the nodes
        baseline = Worker("baseline", LocalHost.name, baseline_cores, heap_mb, tuple(cpus[:baseline_cores]))
        return workers, baseline

    def _acquire_lock(self) -> AbstractContextManager[None]:
        """Lock the jobs in BENCH_HOME against other commands."""
        message = (
            "Another sweep is running on this machine, and each would distort the other's times: {}. "
            "Wait for it, or stop it."
        )
        return acquire_file_lock(self._home / "local.lock", "run", message.format)
