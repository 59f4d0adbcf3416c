"""A run's resource usage and CPU contention, computed from the nodes' metrics."""

from collections.abc import Sequence
from functools import partial
from statistics import fmean
from typing import Any

from harness.runner.metrics import SamplesByNode
from harness.runner.monitoring.server import MASTER_NODE

MB = 2**20
MAX_FOREIGN_LOAD = 0.1  # as a fraction of one core
MIN_FOREIGN_S = 0.03  # the kernel counts in ticks of 0.01 s

PhaseSamples = Sequence[SamplesByNode]  # from before and after one timed phase


def compute_usage(phases: Sequence[PhaseSamples], *, is_script: bool = False) -> dict[str, Any]:
    """Return the node fields of `Usage` over `phases`.

    A script's peak memory is unknown, because its processes have exited before the last sample.
    """
    by_node = {name: _compute_node_usage(name, phases, is_script) for name in phases[0][0]}
    nodes = by_node.values()
    workers = [usage for name, usage in by_node.items() if name != MASTER_NODE]
    cpu_uses = [usage["cpu_use"] for usage in workers if usage["cpu_use"] is not None]
    return {
        "cpu_use": round(fmean(cpu_uses), 4) if cpu_uses else None,
        "cpu_steal": max(usage["cpu_steal"] or 0 for usage in nodes),
        "cpu_iowait": max(usage["cpu_iowait"] or 0 for usage in nodes),
        "cpu_foreign": max(usage["cpu_foreign"] or 0 for usage in nodes),
        "peak_memory_mb": None if is_script else max(usage["peak_memory_mb"] for usage in workers),
        "network_bytes": count_network_bytes(phases),
        "by_node": by_node,
    }


def count_network_bytes(phases: Sequence[PhaseSamples]) -> int:
    """Return the bytes that the busiest node sent and received during `phases`."""
    totals: list[int] = [
        _sum_deltas(name, phases, "sent_bytes") + _sum_deltas(name, phases, "received_bytes")
        for name in phases[0][0]
    ]
    return max(totals)


def describe_contention(phases: Sequence[PhaseSamples], *, is_script: bool = False) -> str | None:
    """Name the nodes on whose cores other processes ran during a phase, or return None."""
    loads: dict[str, float] = {}
    for phase in phases:
        for name, sample in phase[0].items():
            get_delta = partial(_sum_deltas, name, [phase])
            elapsed_s = get_delta("core_s") / sample["core_count"]
            if name == MASTER_NODE and get_delta("core_s") - get_delta("busy_s") >= elapsed_s:
                continue  # the driver is not pinned, and a full core was idle
            foreign_s = _estimate_foreign_s(name, [phase], is_script)
            if foreign_s > max(MIN_FOREIGN_S, MAX_FOREIGN_LOAD * elapsed_s):
                loads[name] = max(loads.get(name, 0), foreign_s / elapsed_s)
    if not loads:
        return None
    return "other processes used " + ", ".join(f"{load:.2f} cores on {name}" for name, load in loads.items())


def _sum_deltas(name: str, phases: Sequence[Sequence[Any]], counter: str) -> Any:
    return sum(after[name][counter] - before[name][counter] for before, after in phases)


def _estimate_foreign_s(name: str, phases: Sequence[PhaseSamples], is_script: bool) -> float:
    """Estimate the CPU time of other processes on a node's cores.

    The cores' busy time includes interrupts and other containers, and the other processes' time includes
    other cores, so the smaller of the two estimates is used. Orphans count as foreign except for a script,
    whose own processes also exit as orphans.
    """
    get_delta = partial(_sum_deltas, name, phases)
    other_processes_s = get_delta("foreign_s")
    if not is_script:
        other_processes_s += get_delta("orphans_s")
    busy_s = get_delta("busy_s") + get_delta("sibling_busy_s")
    estimate_s = min(busy_s - get_delta("sweep_s"), other_processes_s)
    # `sweep_s` includes a local driver's time on other cores, which would hide a process pinned to these.
    estimate_s = max(estimate_s, get_delta("pinned_foreign_s"))
    return float(max(0, min(estimate_s, busy_s)))


def _compute_node_usage(name: str, phases: Sequence[PhaseSamples], is_script: bool) -> dict[str, Any]:
    get_delta = partial(_sum_deltas, name, phases)
    core_s = get_delta("core_s")  # zero if the phases were shorter than one clock tick

    def to_fraction(cpu_s: float) -> float | None:
        return round(cpu_s / core_s, 4) if core_s > 0 else None

    return {
        "cpu_use": to_fraction(get_delta("busy_s")),
        "cpu_steal": to_fraction(get_delta("steal_s")),
        "cpu_iowait": to_fraction(max(0, get_delta("iowait_s"))),
        "cpu_foreign": to_fraction(_estimate_foreign_s(name, phases, is_script)),
        "peak_memory_mb": None if is_script else max(after[name]["peak_bytes"] for _, after in phases) // MB,
        "sent_bytes": get_delta("sent_bytes"),
        "received_bytes": get_delta("received_bytes"),
    }
