"""Projecting a sweep's wall time from one pilot run of each case and engine."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from harness.planning.sweep import Sweep
from harness.results.journal import Attempt, get_last_attempts
from harness.results.manifest import Manifest
from harness.schedule import RunBatch


@dataclass(frozen=True)
class Projection:
    """The wall time of one case and engine, over all its sizes and rounds."""

    pilot: Attempt
    min_s: float  # with linear speed-up
    max_s: float  # with no speed-up


@dataclass(frozen=True)
class SweepEstimate:
    """The projections of a whole sweep. `manifest` gives the cluster's size and price."""

    sweep: Sweep
    projections: list[Projection]
    manifest: Manifest

    @property
    def min_s(self) -> float:
        return sum(projection.min_s for projection in self.projections)

    @property
    def max_s(self) -> float:
        return sum(projection.max_s for projection in self.projections)


def select_pilot_batches(batches: Sequence[RunBatch]) -> list[RunBatch]:
    """Return one batch of one timed run for each case and engine, at its smallest and so slowest size."""
    pilots: dict[tuple[str, str], RunBatch] = {}
    for batch in sorted(batches, key=lambda batch: (batch.round, batch.cell.slots)):
        runs = tuple(run for run in batch.runs if run.number <= 0)
        pilots.setdefault((batch.cell.case, batch.cell.engine), replace(batch, runs=runs))
    return list(pilots.values())


def project_durations(batches: Sequence[RunBatch], attempts: Sequence[Attempt]) -> list[Projection]:
    """Return a projection over the schedule `batches` for each pilot run in `attempts` that was `ok`."""
    return [
        _project_duration(batches, attempts, attempt)
        for attempt in get_last_attempts(attempts).values()
        if attempt.status == "ok" and not attempt.warmup
    ]


def _project_duration(batches: Sequence[RunBatch], attempts: Sequence[Attempt], pilot: Attempt) -> Projection:
    warmups = [attempt for attempt in attempts if attempt.warmup and attempt.application == pilot.application]
    oracle_s = warmups[0].details.get("oracle_s", 0)
    # Starting Spark, loading and warming up.
    startup_s = sum(warmup.elapsed_s or 0 for warmup in warmups) - oracle_s
    min_s = max_s = oracle_s
    is_weak_scaling = any(batch.cell.copies > 1 for batch in batches)
    for batch in batches:
        if (batch.cell.case, batch.cell.engine) != (pilot.case, pilot.engine):
            continue
        run_count = len(batch.timed_runs)
        batch_s = startup_s + run_count * (pilot.elapsed_s or 0)
        # Automatic warm-ups become more numerous as they get shorter, so only the first gains from size.
        scaled_warmups = warmups[:1] if batch.auto_warmup else warmups
        parallel_s = (
            (pilot.load_s or 0)
            + sum(map(_sum_timed_seconds, scaled_warmups))
            + run_count * _sum_timed_seconds(pilot)
        )
        slot_ratio = batch.cell.slots / (pilot.nodes * pilot.cores)
        work_ratio = slot_ratio if is_weak_scaling else 1
        max_s += batch_s + parallel_s * (work_ratio - 1)
        min_s += batch_s + parallel_s * (work_ratio / slot_ratio - 1)
    return Projection(pilot, min_s, max_s)


def _sum_timed_seconds(attempt: Attempt) -> float:
    return (attempt.fit_s or 0) + (attempt.predict_s or 0)
