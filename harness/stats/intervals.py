"""Confidence intervals for mean times and for their ratios: Student's t on one value per round."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from math import ceil, exp, inf, isnan, nan
from typing import NamedTuple

import numpy as np

from harness.stats.sample import CONFIDENCE_LEVEL, Array, Sample, Variance, get_bonferroni_level

MAX_EXPONENT = 700  # `exp` overflows soon after
MIN_REPEATED_ROUNDS = 3  # rounds on the same workers as an earlier one; fewer give too wide an interval


class Estimate(NamedTuple):
    """A point estimate and its confidence interval. With fewer than two rounds, the bounds are NaN."""

    value: float
    low: float = nan
    high: float = nan

    @property
    def has_interval(self) -> bool:
        return not isnan(self.low)

    def to_columns(self, name: str) -> dict[str, float]:
        """Return the three values by column name."""
        return {name: self.value, f"{name}_ci_low": self.low, f"{name}_ci_high": self.high}

    def apply_monotonic(self, function: Callable[[float], float]) -> "Estimate":
        """Return the estimate of `function` of this quantity. `function` may be increasing or decreasing."""
        return Estimate(function(self.value), *sorted([function(self.low), function(self.high)]))


class Contrast(NamedTuple):
    """The ratio of a new mean time to an old one. The means are over the runs that the ratio uses."""

    old_s: float
    new_s: float
    ratio: Estimate


def estimate_mean(sample: Sample) -> Estimate:
    """Return the mean time with its 95% interval, or NaN for an empty `sample`."""
    if not sample:
        return Estimate(nan)
    half_width = sample.mean * _estimate_relative_variance(sample).get_half_width()
    low = sample.mean - half_width
    if sample.rotation > 1 and low < 0:  # two unequal workers give an interval wider than the time itself
        low = 0.0
    return Estimate(sample.mean, low, sample.mean + half_width)


def estimate_worker_variance(sample: Sample, target_node_count: int) -> Variance | None:
    """Return what the choice of workers adds to the relative variance of a mean on `target_node_count` nodes.

    A large cell uses nearly the same workers in every round, so this is estimated from `sample`, the
    smallest cell. Return None if that too uses all workers in every round.
    """
    worker_count = sample.rotation
    node_count = sample.node_count
    if node_count >= worker_count or len(sample.round_means) < 2:
        return None
    between, _ = sample.split_variance(_normalize_round_means(sample))
    # Overlapping sets of n of k workers vary by (k - n) / (n (k - 1)) of the variance of single workers.
    single_worker_variance = between.value * node_count * (worker_count - 1) / (worker_count - node_count)
    # A cell waits for its slowest worker. The largest of n normal values varies about sqrt(n) times as much
    # as their mean; the exponent is above 0.5 because that gave 90% coverage in simulations with 4 workers.
    scale = min(target_node_count, worker_count) ** 0.75
    return Variance(single_worker_variance * scale, between.degrees_of_freedom)


def compute_required_rounds(pilot: Sample, precision: float) -> int:
    """Return the round count at which the mean's relative half-width is `precision`, by Stein's rule.

    Return 0 if `pilot` has too few rounds for an interval.
    """
    # The variance between workers is excluded, since more rounds do not reduce it.
    mean = estimate_mean(replace(pilot, rotation=1, worker_variance=None))
    if not mean.has_interval:
        return 0
    return ceil(len(pilot.round_means) * ((mean.high / mean.value - 1) / precision) ** 2)


def select_shared_runs(samples: Sequence[Sample]) -> list[Sample]:
    """Restrict `samples` to the runs that all have. A run's seed determines its amount of work."""
    if all(np.array_equal(sample.runs, samples[0].runs) for sample in samples[1:]):
        return list(samples)
    shared_runs = reduce(np.intersect1d, (sample.runs for sample in samples))
    return [sample.select_runs(np.isin(sample.runs, shared_runs)) for sample in samples]


def estimate_paired_ratio(
    numerator: Sample, denominator: Sample, level: float = CONFIDENCE_LEVEL
) -> Estimate:
    """Return the ratio of the means over the shared runs. A round's effects, such as seeds, cancel."""
    numerator, denominator = select_shared_runs([numerator, denominator])
    if not numerator:
        return Estimate(nan)
    rotating_sample = max(numerator, denominator, key=lambda sample: sample.rotation - sample.node_count)
    differences = _normalize_round_means(numerator) - _normalize_round_means(denominator)
    log_half_width = rotating_sample.estimate_variance(differences).get_half_width(level)
    return _build_ratio(numerator, denominator, log_half_width)


def estimate_paired_share(minuend: Sample, subtrahend: Sample, total: Sample) -> Estimate:
    """Return (`minuend` - `subtrahend`) / `total` over the shared runs, with the delta method's interval.

    `subtrahend` is from the smaller cell. The interval is for these workers: a slow worker is a cause of
    the difference, and not noise.
    """
    minuend, subtrahend, total = select_shared_runs([minuend, subtrahend, total])
    if not total:
        return Estimate(nan)
    share = (minuend.mean - subtrahend.mean) / total.mean
    own_deviations = (minuend.round_means - share * total.round_means) / total.mean
    deviations = own_deviations - subtrahend.round_means / total.mean
    variance = subtrahend.estimate_round_variance(deviations)
    if subtrahend.node_count < subtrahend.rotation:
        _, within_workers = subtrahend.split_variance(deviations)
        if within_workers.degrees_of_freedom >= MIN_REPEATED_ROUNDS:
            variance = within_workers
        else:
            # The smaller cell's noise cannot be told from its workers' speeds, so the larger's stands in.
            own = minuend.estimate_round_variance(own_deviations)
            variance = min(variance, Variance(2 * own.value, own.degrees_of_freedom))
    half_width = variance.get_half_width()
    return Estimate(share, share - half_width, share + half_width)


def estimate_unpaired_ratio(
    numerator: Sample, denominator: Sample, level: float = CONFIDENCE_LEVEL
) -> Estimate:
    """Return the ratio of the means of two independent samples, with Welch's interval."""
    if not (numerator and denominator):
        return Estimate(nan)
    # All rounds of each sample estimate its variance, even where a pilot determined their number.
    numerator_variance = _estimate_relative_variance(replace(numerator, two_stage=False))
    denominator_variance = _estimate_relative_variance(replace(denominator, two_stage=False))
    log_half_width = numerator_variance.add_independent(denominator_variance).get_half_width(level)
    return _build_ratio(numerator, denominator, log_half_width)


def estimate_contrast(
    old: Sample, new: Sample, *, same_seeds: bool, same_sweep: bool = False, comparison_count: int = 1
) -> Contrast:
    """Compare two cells. The interval is Bonferroni-corrected for `comparison_count`."""
    old_s = estimate_mean(old).value
    new_s = estimate_mean(new).value
    old_shared, new_shared = select_shared_runs([old, new])
    can_pair = (
        same_seeds
        and len(old_shared.round_means) > 1
        and np.array_equal(old_shared.rounds, new_shared.rounds)
    )
    if not can_pair:
        return Contrast(
            old_s, new_s, estimate_unpaired_ratio(new, old, get_bonferroni_level(comparison_count))
        )
    if same_sweep:  # a round is then a block: its cells also share the workers and the time of day
        ratio = estimate_paired_ratio(new_shared, old_shared, get_bonferroni_level(comparison_count))
        return Contrast(old_shared.mean, new_shared.mean, ratio)
    # Pairing removes the variance due to the seeds, but halves the degrees of freedom. With half the error
    # rate for each, both intervals hold jointly, so the narrower one may be chosen.
    level = get_bonferroni_level(2 * comparison_count)
    unpaired = Contrast(old_s, new_s, estimate_unpaired_ratio(new, old, level))
    paired = Contrast(old_shared.mean, new_shared.mean, estimate_paired_ratio(new_shared, old_shared, level))
    return min(unpaired, paired, key=lambda contrast: contrast.ratio.high / contrast.ratio.value)


def _estimate_relative_variance(sample: Sample) -> Variance:
    round_values = sample.round_means / (sample.mean or 1)  # a part of a breakdown can be 0 in every run
    if sample.worker_variance is None:
        return sample.estimate_variance(round_values)
    return sample.estimate_round_variance(round_values).add_independent(sample.worker_variance)


def _normalize_round_means(sample: Sample) -> Array:
    normalized: Array = sample.round_means / sample.round_means.mean()
    return normalized


def _build_ratio(numerator: Sample, denominator: Sample, log_half_width: float) -> Estimate:
    """The delta method on the logarithm of the ratio, so that inverting the ratio inverts its interval."""
    ratio = numerator.mean / denominator.mean
    factor = inf if log_half_width > MAX_EXPONENT else exp(log_half_width)
    return Estimate(ratio, ratio / factor, ratio * factor)
