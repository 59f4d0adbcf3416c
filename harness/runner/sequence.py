"""The sequence of runs in one application: warm up until the times level, and repeat contended runs."""

import time
from collections.abc import Callable, Iterator, Sequence
from math import log, sqrt
from statistics import fmean, median_high, variance

from harness.runner.job import AttemptResult
from harness.schedule import Run, RunBatch

MAX_WARMUP_COUNT = 30
# Both are seconds of fit and predict, after the first warm-up.
USUAL_WARMUP_LIMIT_S = 60  # beyond it, warm-up continues only while the times are falling
MAX_WARMUP_S = 300
LONG_RUN_S = 60  # runs that take this long need only one warm-up
MIN_WINDOW_SIZE = 3
MAX_DECLINE = 0.02  # between two windows of warm-ups

MAX_CONTENDED_ATTEMPTS = 3
CONTENTION_DELAY_S = 1


def execute_batch(
    batch: RunBatch, attempt_run: Callable[[Run], AttemptResult]
) -> Iterator[tuple[Run, AttemptResult]]:
    """Call `attempt_run` for the batch's warm-ups and timed runs, and yield each run with its result."""
    warmups: list[AttemptResult] = []

    def attempt_warmup(run: Run) -> tuple[Run, AttemptResult]:
        warmups.append(attempt_run(run))
        return run, warmups[-1]

    def extend_warmup() -> Iterator[tuple[Run, AttemptResult]]:
        # One seed for all, so that their times differ by the application's state and not by their work.
        while batch.auto_warmup and needs_warmup(warmups):
            yield attempt_warmup(Run(-len(warmups) - 1, batch.runs[0].seed))

    for run in batch.runs:
        if run.warmup:
            yield attempt_warmup(run)
    yield from extend_warmup()

    contended_count = 0  # consecutive attempts
    for index, run in enumerate(batch.timed_runs):
        result = attempt_run(run)
        if batch.auto_warmup and index == 0 and len(warmups) == 1 and needs_warmup([*warmups, result]):
            # The only warm-up was long because of one-time work, such as compiling kernels.
            warmups.append(result)
            yield Run(-2, run.seed), result
            yield from extend_warmup()
            result = attempt_run(run)
        while result.contended and result.status == "ok":
            contended_count += 1
            if contended_count >= MAX_CONTENDED_ATTEMPTS:
                break
            yield run, result.model_copy(update={"will_repeat": True})
            time.sleep(CONTENTION_DELAY_S)
            result = attempt_run(run)
        if not result.contended:
            contended_count = 0
        yield run, result


def needs_warmup(warmups: Sequence[AttemptResult]) -> bool:
    """Return whether another warm-up fits in the limits, and fit or predict may still be getting faster."""
    if len(warmups) >= MAX_WARMUP_COUNT or any(result.status != "ok" for result in warmups):
        return False
    fit_times = [result.fit_s or 0 for result in warmups]
    predict_times = [result.predict_s or 0 for result in warmups]
    run_times = [fit_s + predict_s for fit_s, predict_s in zip(fit_times, predict_times, strict=True)]
    if min(run_times) >= LONG_RUN_S:
        return False
    # The first warm-up includes imports and compilation, so it is excluded from the trend.
    total_after_next_s = sum(run_times[1:]) + run_times[-1]
    if total_after_next_s >= USUAL_WARMUP_LIMIT_S:
        return total_after_next_s < MAX_WARMUP_S and may_be_falling(run_times[1:])
    timed_phases = [fit_times] if warmups[0].predict_s is None else [fit_times, predict_times]
    return not all(has_levelled(times[1:]) for times in timed_phases)


def may_be_falling(times: Sequence[float]) -> bool:
    """Return whether `times` is too short to tell, or its last window is faster than the one before it.

    The decline is the median over all pairs (Hodges-Lehmann), so that one outlier cannot hide it.
    """
    window_size = min(_get_window_size(times), len(times) // 2)
    if window_size < 2:
        return True
    earlier, later = _split_windows(times, window_size)
    return median_high(before - after for before in earlier for after in later) > MAX_DECLINE


def has_levelled(times: Sequence[float]) -> bool:
    """Return whether the last third of `times` is at most MAX_DECLINE faster than the third before it.

    Two standard errors are added to the decline, so that noise or one fast outlier cannot end the warm-up.
    """
    window_size = _get_window_size(times)
    if len(times) < 2 * window_size:
        return False
    earlier, later = _split_windows(times, window_size)
    standard_error = sqrt((variance(earlier) + variance(later)) / window_size)
    return fmean(earlier) - fmean(later) + 2 * standard_error <= MAX_DECLINE


def _get_window_size(times: Sequence[float]) -> int:
    return max(MIN_WINDOW_SIZE, len(times) // 3)


def _split_windows(times: Sequence[float], window_size: int) -> tuple[list[float], list[float]]:
    """The logarithms of the last two windows of `times`, the earlier first."""
    logarithms = [log(seconds) for seconds in times[-2 * window_size :]]
    return logarithms[:window_size], logarithms[window_size:]
