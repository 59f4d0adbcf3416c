"""Which runs of a schedule remain to be executed, given the journal."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from math import inf

import numpy as np

from harness.results.journal import Attempt, get_last_attempts
from harness.results.manifest import Manifest
from harness.schedule import Cell, RunBatch
from harness.stats.intervals import compute_required_rounds
from harness.stats.sample import PILOT_ROUNDS, Sample


def find_pending_batches(manifest: Manifest, attempts: Sequence[Attempt]) -> list[RunBatch]:
    """Return the batches that a resumed sweep would execute. The list is empty if the sweep is complete."""
    required_batches = select_required_batches(manifest.build_schedule(), attempts, manifest.plan.precision)
    return drop_finished_runs(required_batches, attempts)


def drop_finished_runs(batches: Iterable[RunBatch], attempts: Iterable[Attempt]) -> list[RunBatch]:
    """Return the batches that have a missing or failed timed run, with only those runs and the warm-ups."""
    finished_keys = {key for key, attempt in get_last_attempts(attempts).items() if attempt.is_final}
    pending_batches = []
    for batch in batches:
        runs = tuple(run for run in batch.runs if run.warmup or batch.get_run_key(run) not in finished_keys)
        pending_batch = replace(batch, runs=runs)
        if pending_batch.timed_runs:
            pending_batches.append(pending_batch)
    return pending_batches


def select_required_batches(
    batches: Sequence[RunBatch], attempts: Iterable[Attempt], precision: float | None
) -> list[RunBatch]:
    """Return `batches` without the rounds that a case does not need to reach `precision`.

    The pilot rounds fix the round count once, by Stein's two-stage rule. Stopping as soon as an interval
    happens to be narrow would bias its width. A case whose pilot is incomplete keeps all of its rounds.
    """
    if precision is None:
        return list(batches)
    last_attempts = get_last_attempts(attempts)
    pilots: dict[Cell, list[Attempt | None]] = defaultdict(list)
    for batch in batches:
        if batch.round < PILOT_ROUNDS:
            pilots[batch.cell] += [last_attempts.get(batch.get_run_key(run)) for run in batch.timed_runs]
    round_counts: dict[str, float] = defaultdict(lambda: PILOT_ROUNDS)
    for cell, pilot in pilots.items():
        required_rounds = _count_required_rounds(pilot, precision)
        round_counts[cell.case] = max(round_counts[cell.case], required_rounds, cell.rotation)
    return [batch for batch in batches if batch.round < round_counts[batch.cell.case]]


def _count_required_rounds(pilot: Sequence[Attempt | None], precision: float) -> float:
    if not all(pilot):
        return inf
    rows = [
        (attempt.fit_s, attempt.run, attempt.round) for attempt in pilot if attempt and attempt.status == "ok"
    ]
    times, runs, rounds = np.array(rows).reshape(-1, 3).T
    return compute_required_rounds(Sample(times, runs, rounds), precision)
