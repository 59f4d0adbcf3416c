"""Counting a job's finished runs and estimating its remaining time, for the terminal and for Jupyter."""

import time
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from datetime import timedelta

from harness.execution.listener import ProgressListener
from harness.results.journal import Attempt
from harness.results.pending_runs import select_required_batches
from harness.schedule import Cell, RunBatch, RunKey
from harness.stats.sample import PILOT_ROUNDS


class EtaEstimator:
    """Estimates the remaining time from the durations of the most similar finished steps.

    A step is one run. A batch's first step includes starting Spark, so first steps are averaged separately.
    """

    def __init__(self, batches: Sequence[RunBatch]) -> None:
        self._pending_counts: dict[tuple[Cell, bool], int] = defaultdict(int)
        for batch in batches:
            self._pending_counts[batch.cell, True] += 1
            self._pending_counts[batch.cell, False] += len(batch.runs) - 1
        self._total_seconds: dict[Hashable, float] = defaultdict(float)
        self._step_counts: Counter[Hashable] = Counter()

    def record_step(self, cell: Cell, is_first: bool, seconds: float) -> None:
        """Count a scheduled step as finished."""
        self._pending_counts[cell, is_first] -= 1
        for group in self._list_groups(cell, is_first):
            self._total_seconds[group] += seconds
            self._step_counts[group] += 1

    def add_warmup(self, cell: Cell, seconds: float) -> None:
        """Count an automatic warm-up, which the schedule does not list, as part of its batch's first step."""
        for group in self._list_groups(cell, is_first=True):
            self._total_seconds[group] += seconds

    def estimate_remaining_seconds(self) -> float | None:
        """Return None while some pending step has no similar finished step."""
        means = {group: self._total_seconds[group] / count for group, count in self._step_counts.items()}
        total = 0.0
        for (cell, is_first), count in self._pending_counts.items():
            if not count:
                continue
            similar_means = [means[group] for group in self._list_groups(cell, is_first) if group in means]
            if not similar_means:
                return None
            total += count * similar_means[0]
        return total

    @staticmethod
    def _list_groups(cell: Cell, is_first: bool) -> list[Hashable]:
        """Return the groups that a step belongs to, from the most specific to the most general."""
        return [(cell, is_first), (cell.case, cell.engine, is_first), (cell.engine, is_first), is_first]


class ProgressTracker(ProgressListener, ABC):
    """Keeps the counts of a progress bar, and shows a line for each stage, batch and bad attempt."""

    def __init__(
        self, batches: Sequence[RunBatch], previous_attempts: Iterable[Attempt], precision: float | None
    ) -> None:
        self.set_schedule(batches, previous_attempts, precision)
        self.activity = ""

    @abstractmethod
    def show_line(self, line: str, *, color: str | None = None) -> None:
        """Show `line`. Only a problem has a `color`."""

    def set_schedule(
        self, batches: Sequence[RunBatch], previous_attempts: Iterable[Attempt], precision: float | None
    ) -> None:
        """Start counting against `batches`, of which `previous_attempts` are already finished."""
        self._schedule = batches
        self._attempts = list(previous_attempts)
        self._precision = precision
        self._batches = select_required_batches(batches, self._attempts, precision)
        self._estimator = EtaEstimator(self._batches)
        self._batch_indices = {
            _get_batch_key(batch.get_run_key(batch.runs[0])): index
            for index, batch in enumerate(self._batches)
        }
        self._pending_keys = {batch.get_run_key(run) for batch in self._batches for run in batch.runs}
        self.finished_count = 0
        self.total_count = sum(len(batch.timed_runs) for batch in self._batches)
        self._estimated_end: float | None = None
        for attempt in self._attempts:
            self._count_attempt(attempt)
        self._update_eta()

    def on_stage(self, description: str) -> None:
        self.activity = description
        self.show_line(description)

    def on_attempt(self, attempt: Attempt) -> None:
        if self._precision:
            self._attempts.append(attempt)
        index = self._batch_indices.get(_get_batch_key(attempt.key))
        if index is None:  # its round is no longer required, since a pilot run was repeated
            return
        batch = self._batches[index]
        was_pending = self._count_attempt(attempt)
        self._update_eta()
        self._print_problem(batch.cell, attempt)
        is_batch_finished = self._pending_keys.isdisjoint(map(batch.get_run_key, batch.runs))
        current_index = min(index + 1, len(self._batches) - 1) if is_batch_finished else index
        self.activity = str(self._batches[current_index].cell)
        if is_batch_finished and was_pending:
            if self._precision and batch.round == PILOT_ROUNDS - 1:
                self.set_schedule(self._schedule, self._attempts, self._precision)
            self.show_line(f"[{index + 1}/{len(self._batches)}] {batch.cell}: done, {self._format_eta()}")

    def format_status(self) -> str:
        """Return the run count and the remaining time."""
        return f"{self.finished_count}/{self.total_count} runs, {self._format_eta()}"

    def _print_problem(self, cell: Cell, attempt: Attempt) -> None:
        run_name = "warm-up" if attempt.warmup else f"run {attempt.run}"
        if attempt.status != "ok":
            self.show_line(f"{attempt.status}: {cell}, {run_name}: {attempt.cause}", color="red")
        elif attempt.contended and not attempt.warmup:
            self.show_line(f"contended: {cell}, {run_name}: {attempt.cause}", color="yellow")

    def _count_attempt(self, attempt: Attempt) -> bool:
        """Return whether `attempt` finished a pending run."""
        index = self._batch_indices.get(_get_batch_key(attempt.key))
        if index is None or not attempt.is_final:
            return False
        batch = self._batches[index]
        if batch.auto_warmup and attempt.run < -1:
            self._estimator.add_warmup(batch.cell, attempt.elapsed_s or 0)
        if attempt.key not in self._pending_keys:
            return False
        self._pending_keys.remove(attempt.key)
        if not attempt.warmup:
            self.finished_count += 1
        self._estimator.record_step(batch.cell, attempt.run == batch.runs[0].number, attempt.elapsed_s or 0)
        return True

    def _update_eta(self) -> None:
        remaining_s = self._estimator.estimate_remaining_seconds()
        self._estimated_end = None if remaining_s is None else time.monotonic() + remaining_s

    def _format_eta(self) -> str:
        if self._estimated_end is None:
            return "time left not yet known"
        return f"{timedelta(seconds=round(max(0, self._estimated_end - time.monotonic())))} left"


def _get_batch_key(run_key: RunKey) -> Hashable:
    return run_key[:-1]  # all but the run number
