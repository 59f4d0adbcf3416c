"""The journal's record of where the time of a run's phases went."""

from collections.abc import Mapping, Sequence

from harness.results.journal import PhaseBreakdown
from harness.runner.monitoring.usage import PhaseSamples, count_network_bytes
from harness.runner.timing import TimedRun
from harness.schedule import Cell
from harness.timeline import Timeline, TimelineRecorder


def measure_breakdown(
    cell: Cell,
    run: TimedRun,
    starts_ms: Sequence[int],
    samples: Sequence[PhaseSamples],
    recorder: TimelineRecorder,
) -> dict[str, PhaseBreakdown]:
    """Return the breakdown of `run` by phase. `starts_ms` and `samples` have one item for each timer."""
    if not cell.on_cluster:
        # Both timers run inside one task, so Spark sees only that task's run time.
        return {
            phase: PhaseBreakdown(start_ms=starts_ms[0], compute_s=seconds)
            for phase, seconds in run.seconds_by_phase.items()
        }
    breakdown = {}
    for index, (phase, seconds) in enumerate(run.seconds_by_phase.items()):
        timeline = recorder.build_timeline(starts_ms[index], seconds, cell.cores)
        breakdown[phase] = _summarize_timeline(timeline, cell.slots, count_network_bytes([samples[index]]))
    return breakdown


def is_complete(breakdown: Mapping[str, PhaseBreakdown], task_count: int) -> bool:
    """Whether `breakdown` has all `task_count` tasks. Setting the clock moves tasks out of their phase."""
    counts = [phase.tasks for phase in breakdown.values() if phase.tasks is not None]
    return not counts or sum(counts) == task_count


def _summarize_timeline(timeline: Timeline, slot_count: int, network_bytes: int) -> PhaseBreakdown:
    def to_seconds(duration_ms: float) -> float:
        return round(duration_ms / 1000, 6)

    tasks = timeline.tasks
    parts_ms = timeline.split_duration(slot_count)
    python_times_ms = [task.python_ms for task in tasks if task.python_ms is not None]
    return PhaseBreakdown(
        start_ms=int(timeline.start_ms),
        **{f"{part}_s": to_seconds(duration_ms) for part, duration_ms in parts_ms.items()},
        gc_s=to_seconds(sum(task.gc_ms for task in tasks) / slot_count),
        python_s=to_seconds(sum(python_times_ms) / slot_count) if python_times_ms else None,
        network_bytes=network_bytes,
        jobs=len(timeline.jobs),
        tasks=len(tasks),
    )
