"""The interface between a sweep and a cluster: topology, capacity, hosts and cluster providers."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol, TypeVar

from infra.errors import PreconditionError

ItemT = TypeVar("ItemT")
ResultT = TypeVar("ResultT")
LogFunction = Callable[[str], None]

LOCAL_CLUSTER_NAME = "local"
MAX_PARALLEL_HOSTS = 16
MODULE_TIMEOUT_S = 900
ROOT_PID_VARIABLE = "BENCH_ROOT_PID"  # the pid of the common ancestor of a sweep's processes, if any

# Spark cannot assign specific workers to an application. Each worker therefore advertises tags as custom
# resources, and an application gets only the workers that have every tag that it requests.
BASELINE_TAG = "baseline"


def get_member_tag(worker_count: int) -> str:
    """Return the tag of every worker. It includes `worker_count`, so a pre-resize worker never matches."""
    return f"of{worker_count}"


def get_exclusion_tag(index: int, worker_count: int) -> str:
    """Return the tag of every worker except the one at `index`."""
    return f"not{index + 1}of{worker_count}"


@dataclass(frozen=True)
class Worker:
    """A Spark worker. The field names are stored in manifest.json and job.json."""

    name: str
    host: str
    cores: int
    memory_mb: int  # the executor's heap size
    cpus: tuple[int, ...] = ()  # CPU affinity; empty if the worker is not pinned


@dataclass(frozen=True)
class SparkTopology:
    """What a Spark application needs to know about its cluster. The field names are stored in job.json."""

    master_url: str
    ui_port: int  # the master's web UI, on its loopback interface
    spark_conf_dir: Path  # on the master; the only location of Spark's authentication secret
    workers: tuple[Worker, ...]
    baseline: Worker | None  # runs the single-worker engines
    pooled_memory_mb: int | None = None  # an application's total heap, if the workers share one machine

    def get_selection_tags(self, selected: Sequence[Worker]) -> list[str]:
        """Return the tags that an application requests to get exactly the `selected` workers."""
        if selected[0] not in self.workers:
            return [BASELINE_TAG]
        count = len(self.workers)
        excluded = [index for index, worker in enumerate(self.workers) if worker not in selected]
        return [get_member_tag(count), *(get_exclusion_tag(index, count) for index in excluded)]


@dataclass(frozen=True)
class MachineResources:
    """The memory and disk size of one machine."""

    memory_mb: int
    disk_mb: int | None = None  # total size, if it is known without connecting to the machine


@dataclass(frozen=True)
class Capacity:
    """The largest sweep that a cluster can run."""

    nodes: int  # the number of nodes that have dedicated cores
    cores_per_node: int
    baseline_cores: int
    master: MachineResources
    worker: MachineResources
    baseline: MachineResources
    one_machine: bool = False  # the master, the workers and the baseline share one machine
    extra_baseline: bool = False  # the baseline is an additional worker

    @property
    def worker_count(self) -> int:
        """The number of Spark workers, including a separate baseline."""
        return self.nodes + 1 if self.extra_baseline else self.nodes


@dataclass(frozen=True)
class Price:
    """Hourly prices. The field names are stored in manifest.json."""

    worker: float
    baseline: float
    cluster: float  # the total of all machines
    currency: str


class Host(Protocol):
    """A machine of a running cluster. Its methods raise `ClusterError` on failure."""

    name: str

    def run_module(
        self, module: str, *arguments: str, env: Mapping[str, str], timeout_s: int = MODULE_TIMEOUT_S
    ) -> str:
        """Run a Python module to completion and return its stdout."""

    def find_missing_paths(self, paths: Iterable[Path]) -> list[Path]:
        """Return the `paths` that do not exist on this host."""

    def get_free_bytes(self) -> int:
        """Return the free space on the disk that holds the data and Spark's scratch files."""


class MasterHost(Host, Protocol):
    """The machine that runs the Spark master and the sweep's job."""

    home: Path  # holds code, data blocks and jobs; the same path on every host of a cluster

    def upload_files(self, files: Mapping[Path, Path]) -> None:
        """Copy `files`, a mapping from target path to local source, atomically. Existing targets are kept."""

    def read_file(self, path: Path, offset: int = 0) -> bytes:
        """Return the bytes of `path` from `offset`, or no bytes if the file does not exist."""

    def list_files(self, directory: Path) -> list[Path]:
        """List the files under `directory` recursively. A missing directory has none."""

    def start_job(self, job: Path, module: str, env: Mapping[str, str]) -> None:
        """Start `module` in the background on `job`, a directory in `home`/jobs. One job runs at a time."""

    def is_job_running(self, job: Path) -> bool:
        """Return whether `job` is running."""

    def stop_job(self, job: Path) -> None:
        """Terminate `job` and its descendant processes, if it is running."""

    def read_log_tail(self) -> str:
        """Return the last lines of the most recent job's output."""

    def remove_job(self, job: Path) -> None:
        """Delete the directory `job`."""

    def read_spark_logs(self, since: float) -> dict[str, str]:
        """Return the redacted daemon and executor logs since a Unix time, by node name. Best effort."""


class WorkerHost(Host, Protocol):
    """A machine other than the master."""

    def pull_files(self, paths: Iterable[Path]) -> None:
        """Copy from the master the `paths` that this host does not have."""


@dataclass(frozen=True)
class Cluster:
    """A running Spark cluster and its hosts."""

    topology: SparkTopology
    master: MasterHost
    worker_hosts: Sequence[WorkerHost] = ()  # empty if the workers run on the master's machine
    origins: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # by host: flavor, image, ...
    # Releases this command's locks on the cluster. Call it once a running job keeps other commands out.
    release_locks: Callable[[], object] = lambda: None
    # Makes the given requirements available to pip on the master, and returns the options that find them.
    prepare_pip_options: Callable[[Sequence[str]], list[str]] = lambda requirements: []

    @property
    def hosts(self) -> list[Host]:
        """All hosts, starting with the master."""
        return [self.master, *self.worker_hosts]

    def upload_to_all(self, files: Mapping[Path, Path]) -> None:
        """Upload `files` (target path to local source) to the master once, and replicate them from it."""
        self.master.upload_files(files)
        self.replicate_files(list(files))

    def replicate_files(self, paths: Sequence[Path]) -> None:
        """Copy `paths` from the master to the other hosts."""
        map_parallel(lambda host: host.pull_files(paths), self.worker_hosts)


def map_parallel(function: Callable[[ItemT], ResultT], items: Iterable[ItemT]) -> list[ResultT]:
    """Apply `function` to `items` in a thread pool, and return the results in order."""
    # An interrupt does not wait for the threads: they exit when their connections are closed.
    pool = ThreadPoolExecutor(MAX_PARALLEL_HOSTS)
    try:
        return list(pool.map(function, items))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


class ClusterProvider(Protocol):
    """Supplies one cluster to a sweep. Creating machines is the job of `providers.base.MachineProvider`."""

    provider_name: str  # "local", "openstack", ...
    cluster_name: str  # the argument of --cluster
    capacity: Capacity
    price: Price | None
    is_persistent: bool  # the cluster outlives the command

    def get_caveats(self) -> list[str]:
        """Return the limitations that affect measurements on this cluster."""

    def validate_size(self, *, nodes: int, baseline_cores: int) -> None:
        """Raise `PreconditionError` if the cluster cannot supply that many nodes or baseline cores."""

    def open_cluster(self, *, nodes: int, baseline_cores: int) -> AbstractContextManager[Cluster]:
        """Yield the running cluster for exclusive use. A size of zero means that no such worker is needed."""


class ReconnectableProvider(ClusterProvider, Protocol):
    """A cluster provider whose jobs a later command can read."""

    def connect_master(self) -> AbstractContextManager[MasterHost]:
        """Yield the master, even if a job is running or workers are unavailable."""


@dataclass
class FixedSizeProvider:
    """Base class of the cluster providers whose set of machines is fixed."""

    provider_name: str
    cluster_name: str
    capacity: Capacity
    is_persistent: bool
    price: Price | None = None

    def get_caveats(self) -> list[str]:
        return []

    def validate_size(self, *, nodes: int, baseline_cores: int) -> None:
        if nodes > self.capacity.nodes:
            raise PreconditionError(
                f"nodes: {nodes} is more than the {self.capacity.nodes} of cluster {self.cluster_name}. "
                "Request fewer, or provision it with more `workers`."
            )
        if baseline_cores > self.capacity.baseline_cores:
            raise PreconditionError(
                f"cores: {baseline_cores} is more than the {self.capacity.baseline_cores} of the largest "
                f"worker of cluster {self.cluster_name}. Request fewer, or provision it with a larger "
                "`baseline`."
            )
