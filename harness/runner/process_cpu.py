"""The CPU time of the sweep's processes and of all other processes, from Linux's /proc."""

import os
import sys
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from infra.cluster import ROOT_PID_VARIABLE

KERNEL_THREAD_FLAG = 0x00200000
INIT_PID = 1


class ProcessStat(NamedTuple):
    """Fields of /proc/PID/stat."""

    pid: int
    parent_pid: int
    session_id: int
    uid: int
    cpu_s: float
    children_s: float  # CPU time of the children that it has waited for


class CpuTotals(NamedTuple):
    """Cumulative CPU seconds of four groups of processes."""

    sweep_s: float  # the sweep's processes that may run on the given CPUs
    foreign_s: float  # all processes that are not the sweep's
    pinned_foreign_s: float  # the foreign processes that may run only on the given CPUs
    orphans_s: float  # the processes that exited as children of init, whoever started them


def read_cpu_totals(cpus: Collection[int]) -> CpuTotals:
    """Return cumulative CPU times. They are zero on systems other than Linux."""
    if sys.platform != "linux":
        return CpuTotals(0, 0, 0, 0)
    processes = list(_read_processes())
    sweep_pids = _find_sweep_pids(processes)
    sweep_s = 0.0
    foreign_s = 0.0
    pinned_foreign_s = 0.0
    orphans_s = 0.0
    for process in processes:
        try:
            affinity = os.sched_getaffinity(process.pid)
        except OSError:  # the process has exited
            continue
        total_s = process.cpu_s + process.children_s
        if process.pid in sweep_pids:
            if not affinity.isdisjoint(cpus):
                sweep_s += total_s
        elif process.pid == INIT_PID:
            foreign_s += process.cpu_s
            orphans_s = process.children_s
        else:
            foreign_s += total_s
            if affinity.issubset(cpus):
                pinned_foreign_s += total_s
    return CpuTotals(sweep_s, foreign_s, pinned_foreign_s, orphans_s)


def _read_processes() -> Iterator[ProcessStat]:
    """Kernel threads are excluded, since they also do the sweep's I/O."""
    ticks_per_second = os.sysconf("SC_CLK_TCK")
    for name in filter(str.isdigit, os.listdir("/proc")):  # noqa: PTH208
        with suppress(OSError, IndexError), Path("/proc", name, "stat").open("rb", buffering=0) as file:
            # The fields that follow the command name; see proc_pid_stat(5).
            fields = file.read(4096).rpartition(b")")[2].split()
            if int(fields[6]) & KERNEL_THREAD_FLAG:
                continue
            cpu_s = (int(fields[11]) + int(fields[12])) / ticks_per_second
            children_s = (int(fields[13]) + int(fields[14])) / ticks_per_second
            uid = os.fstat(file.fileno()).st_uid
            yield ProcessStat(int(name), int(fields[1]), int(fields[3]), uid, cpu_s, children_s)


def _find_sweep_pids(processes: Sequence[ProcessStat]) -> set[int]:
    """On the local cluster, the command's process tree. On a provisioned node, Spark's user's processes."""
    if ROOT_PID_VARIABLE not in os.environ:
        return {process.pid for process in processes if process.uid == os.getuid()}
    children = defaultdict(list)
    for process in processes:
        children[process.parent_pid].append(process.pid)
        children[process.session_id].append(process.pid)  # an orphan keeps its session
    sweep_pids: set[int] = set()
    pending = [int(os.environ[ROOT_PID_VARIABLE])]
    while pending:
        pid = pending.pop()
        if pid not in sweep_pids:
            sweep_pids.add(pid)
            pending += children[pid]
    return sweep_pids
