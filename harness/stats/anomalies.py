"""Tests for anomalies in a sample of times: drift, trends, cold starts, outliers and slow workers.

An effect is reported only if it is both significant at the confidence `level` and large enough to matter.
"""

from collections.abc import Sequence
from math import expm1, log, sqrt
from typing import NamedTuple

import numpy as np

from harness.stats.sample import Array, Sample, get_t_quantile, summarize_groups

MIN_CHANGE = 0.03  # of a drift or a trend, from its start to its end
MIN_SLOPE_DEGREES_OF_FREEDOM = 2
MIN_COLD_START_EXCESS = 0.05
MIN_COLD_START_ROUNDS = 3
MIN_WORKER_SLOWDOWN = 0.05
MIN_Z_SCORE = 2.5  # p is about 0.005
OUTLIER_MIN_DEVIATIONS = 6
OUTLIER_MIN_FACTOR = 1.25
OUTLIER_MIN_RUNS = 10
MAD_TO_STANDARD_DEVIATION = 1.4826  # for a normal distribution


class Outliers(NamedTuple):
    """The number of outliers in a sample, and the most extreme one."""

    total: int
    run: int
    time_s: float
    median_s: float
    log_distance: float  # from the median


def detect_drift(sample: Sample, level: float) -> float | None:
    """Return the relative change of the round means from the first round to the last, or None."""
    if not sample:
        return None
    rounds = sample.round_numbers
    log_means = np.log(sample.round_means)
    return _test_slope(rounds - rounds.mean(), log_means - log_means.mean(), len(rounds) - 2, level)


def detect_trend(sample: Sample, level: float) -> float | None:
    """Return the relative change of the times from a round's first run to its last, or None.

    The logarithms of the times are regressed on the run number, with one intercept for each round.
    """
    if not sample:
        return None
    round_indices = np.searchsorted(sample.round_numbers, sample.rounds)
    centered_runs = summarize_groups(round_indices, sample.runs).residuals
    centered_log_times = summarize_groups(round_indices, np.log(sample.times)).residuals
    return _test_slope(centered_runs, centered_log_times, len(sample) - len(sample.round_numbers) - 1, level)


def _test_slope(x: Array, y: Array, degrees_of_freedom: int, level: float) -> float | None:
    """Regress centred logarithms `y` on centred `x`. Return the relative change over the range of `x`."""
    if degrees_of_freedom < MIN_SLOPE_DEGREES_OF_FREEDOM:
        return None
    slope = x @ y / (x @ x)
    standard_error = sqrt(((y - slope * x) ** 2).sum() / degrees_of_freedom / (x @ x))
    change = expm1(slope * np.ptp(x))
    if abs(slope) <= get_t_quantile(level, degrees_of_freedom) * standard_error or abs(change) < MIN_CHANGE:
        return None
    return change


def detect_cold_start(sample: Sample, level: float) -> float | None:
    """Return the relative excess of each round's first run over its other runs, or None."""
    rounds = np.split(np.log(sample.times), np.flatnonzero(np.diff(sample.rounds)) + 1)
    differences = np.array(
        [log_times[0] - log_times[1:].mean() for log_times in rounds if len(log_times) > 1]
    )
    if len(differences) < MIN_COLD_START_ROUNDS:
        return None
    excess = expm1(differences.mean())
    if excess < MIN_COLD_START_EXCESS:
        return None
    threshold = get_t_quantile(level, len(differences) - 1) * differences.std(ddof=1) / sqrt(len(differences))
    return None if differences.mean() <= threshold else excess


def detect_outliers(sample: Sample) -> Outliers | None:
    """Find the runs whose logarithmic distance from the median is extreme. Return None if there are none."""
    if len(sample) < OUTLIER_MIN_RUNS:
        return None
    median_s = float(np.median(sample.times))
    distances = np.abs(np.log(sample.times / median_s))
    standard_deviation = MAD_TO_STANDARD_DEVIATION * np.median(distances)
    threshold = max(OUTLIER_MIN_DEVIATIONS * standard_deviation, log(OUTLIER_MIN_FACTOR))
    total = int((distances > threshold).sum())
    if not total:
        return None
    index = distances.argmax()
    return Outliers(total, sample.runs[index], sample.times[index], median_s, distances[index])


def find_slow_positions(sample: Sample, level: float) -> dict[int, float]:
    """Return the relative slowdown of each position of the rotation that is slower than the others.

    It is a t-test on the logarithms of the round means, with the variance pooled within positions.
    """
    positions = np.unique(sample.round_numbers % sample.rotation)
    if len(positions) < 2:
        return {}
    log_means = np.log(sample.round_means)
    groups = sample.group_by_position(log_means)
    variance, degrees_of_freedom = groups.pooled_variance
    if degrees_of_freedom < 1:
        return {}
    critical_value = get_t_quantile(level, degrees_of_freedom)
    slowdowns = {}
    for index, position in enumerate(positions):
        others = log_means[sample.position_indices != index]
        difference = groups.means[index] - others.mean()
        standard_error = sqrt(variance * (1 / groups.counts[index] + 1 / len(others)))
        if difference > critical_value * standard_error and expm1(difference) >= MIN_WORKER_SLOWDOWN:
            slowdowns[int(position)] = expm1(difference)
    return slowdowns


def is_significantly_lower(values: Sequence[float], reference: Sequence[float]) -> bool:
    """Test whether `values` tend to be below `reference` (one-sided Mann-Whitney U, normal approximation)."""
    pair_count = len(values) * len(reference)
    lower_count = sum(value < other for value in values for other in reference)
    standard_deviation = sqrt(pair_count * (len(values) + len(reference) + 1) / 12)
    return lower_count - pair_count / 2 >= MIN_Z_SCORE * standard_deviation
