"""A node's kernel counters. They are only read between the timers, so collecting them affects no time."""

import os
import re
import shutil
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TypedDict

import psutil

from harness.runner.process_cpu import read_cpu_totals
from infra.system.cpu_topology import list_core_threads

BUSY_STATES = ("user", "nice", "system", "irq", "softirq")
RESET_PEAK_RSS = "5"  # see clear_refs in proc(5)


class MetricsSample(TypedDict):
    """One node's metrics at one time."""

    # Cumulative counters. The CPU times are summed over the node's cores.
    core_s: float  # in any state, including idle
    busy_s: float
    sibling_busy_s: float  # of the cores' other hardware threads, which the node does not run on
    steal_s: float
    iowait_s: float
    sweep_s: float  # see `CpuTotals` for this and the next three
    foreign_s: float
    pinned_foreign_s: float
    orphans_s: float
    sent_bytes: int
    received_bytes: int
    oom_kills: int
    # Current values.
    core_count: int
    free_bytes: int
    # Since the previous sample.
    peak_bytes: int
    process_exited: bool


SamplesByNode = dict[str, MetricsSample]


class MetricsCollector:
    """Measures the process tree of `root`, its allowed cores, and the network interface with `address`."""

    def __init__(self, root: psutil.Process, address: str) -> None:
        self._root = root
        self.processes = [root]  # as of the last sample
        self._cpus = os.sched_getaffinity(0) if sys.platform == "linux" else range(psutil.cpu_count() or 1)
        self._sibling_cpus = list_core_threads(self._cpus).difference(self._cpus)
        self._interfaces = [
            name
            for name, entries in psutil.net_if_addrs().items()
            if any(entry.address == address for entry in entries)
        ]
        scratch_directory = Path(os.environ.get("SPARK_LOCAL_DIRS", ".").split(",")[0])
        self._disk_paths = [Path.cwd().parent, scratch_directory.parent]

    def collect_sample(self) -> MetricsSample:
        """Read the counters, refresh `processes`, and reset their peak memory."""
        times_by_cpu = {cpu: times._asdict() for cpu, times in enumerate(psutil.cpu_times(True))}
        cores = [times for cpu, times in times_by_cpu.items() if cpu in self._cpus]
        siblings = [times for cpu, times in times_by_cpu.items() if cpu in self._sibling_cpus]
        totals = read_cpu_totals({*self._cpus, *self._sibling_cpus})
        traffic = [
            counts for name, counts in psutil.net_io_counters(True).items() if name in self._interfaces
        ]
        process_exited = not all(map(_is_alive, self.processes))
        with suppress(psutil.Error):
            tree = [self._root, *self._root.children(recursive=True)]
            self.processes = [process for process in tree if process.pid != os.getpid()]
        busy_s = _sum_cpu_time(cores, *BUSY_STATES)
        return MetricsSample(
            core_s=busy_s + _sum_cpu_time(cores, "idle", "iowait", "steal"),
            busy_s=busy_s,
            sibling_busy_s=_sum_cpu_time(siblings, *BUSY_STATES),
            steal_s=_sum_cpu_time(cores, "steal"),
            iowait_s=_sum_cpu_time(cores, "iowait"),
            sweep_s=totals.sweep_s,
            foreign_s=totals.foreign_s,
            pinned_foreign_s=totals.pinned_foreign_s,
            orphans_s=totals.orphans_s,
            sent_bytes=sum(counts.bytes_sent for counts in traffic),
            received_bytes=sum(counts.bytes_recv for counts in traffic),
            oom_kills=count_oom_kills(),
            core_count=len(cores),
            free_bytes=get_free_bytes(self._disk_paths),
            peak_bytes=sum(map(_read_and_reset_peak_rss, self.processes)),
            process_exited=process_exited,
        )

    def has_stopped_process(self) -> bool:
        """Return whether a signal such as SIGSTOP has stopped one of `processes`."""
        return any(_get_status(process) == psutil.STATUS_STOPPED for process in self.processes)


def count_oom_kills() -> int:
    """Return how many processes the OOM killer has killed since boot, or 0 on systems other than Linux."""
    return _read_proc_value(Path("/proc/vmstat"), "oom_kill ") if sys.platform == "linux" else 0


def get_free_bytes(directories: Iterable[Path]) -> int:
    """Return the minimum free space on the disks of `directories`, which Spark may have removed."""
    existing_paths = (next(filter(Path.exists, [path, *path.parents])) for path in directories)
    return min(shutil.disk_usage(path).free for path in existing_paths)


def _sum_cpu_time(cpu_times: Iterable[dict[str, float]], *states: str) -> float:
    return float(sum(times.get(state, 0) for times in cpu_times for state in states))


def _read_and_reset_peak_rss(process: psutil.Process) -> int:
    with suppress(OSError, psutil.Error):
        if sys.platform != "linux":  # only Linux tracks the peak
            return process.memory_info().rss
        peak_bytes = _read_proc_value(Path(f"/proc/{process.pid}/status"), "VmHWM:") * 1024
        Path(f"/proc/{process.pid}/clear_refs").write_text(RESET_PEAK_RSS)
        return peak_bytes
    return 0


def _read_proc_value(path: Path, label: str) -> int:
    match = re.search(rf"^{label}\s*(\d+)", path.read_text(), re.MULTILINE)
    return int(match[1]) if match else 0


def _get_status(process: psutil.Process) -> str:
    with suppress(psutil.Error):
        return process.status()
    return psutil.STATUS_DEAD


def _is_alive(process: psutil.Process) -> bool:
    return _get_status(process) not in (psutil.STATUS_DEAD, psutil.STATUS_ZOMBIE)
