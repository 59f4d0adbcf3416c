"""Deciding whether a reproduced quantity is within a margin of the original, by two one-sided tests."""

from dataclasses import replace
from math import log, nan
from typing import Literal, NamedTuple

from harness.stats.intervals import select_shared_runs
from harness.stats.sample import Array, Sample, Variance

Verdict = Literal["agrees", "differs", "cannot be judged"]

EQUIVALENCE_LEVEL = 0.9  # each bound of this interval is a one-sided test at 5%
EXACT = Variance(0, 1)


class Difference(NamedTuple):
    """The reproduced value minus the original. The variance is NaN if there are too few observations."""

    value: float
    variance: Variance

    @property
    def bounds(self) -> tuple[float, float]:
        """The confidence interval at EQUIVALENCE_LEVEL."""
        half_width = self.variance.get_half_width(EQUIVALENCE_LEVEL)
        return self.value - half_width, self.value + half_width


def estimate_speedup_change(original: tuple[Sample, Sample], reproduced: tuple[Sample, Sample]) -> Difference:
    """Return ln(reproduced / original speed-up). Each pair is the base's sample, then the larger cell's."""
    original_log, original_variance = _estimate_log_speedup(*original)
    reproduced_log, reproduced_variance = _estimate_log_speedup(*reproduced)
    return Difference(reproduced_log - original_log, original_variance.add_independent(reproduced_variance))


def estimate_mean_difference(differences: Array) -> Difference:
    """Return the mean of independent paired `differences`."""
    count = len(differences)
    variance = (
        Variance(float(differences.var(ddof=1)) / count, count - 1) if count > 1 else Variance(nan, nan)
    )
    return Difference(float(differences.mean()), variance)


def decide_equivalence(difference: Difference, margin: float, comparison_count: int) -> Verdict:
    """Compare the interval of `difference` with the range from -`margin` to `margin`.

    A difference must also be significant after Bonferroni's correction for `comparison_count`, since one
    false difference fails the whole reproduction.
    """
    low, high = difference.bounds
    if -margin <= low and high <= margin:
        return "agrees"
    corrected_level = 1 - (1 - EQUIVALENCE_LEVEL) / max(1, comparison_count)
    is_significant = abs(difference.value) > difference.variance.get_half_width(corrected_level)
    if is_significant and (low > margin or high < -margin):
        return "differs"
    return "cannot be judged"


def _estimate_log_speedup(base: Sample, scaled: Sample) -> tuple[float, Variance]:
    """The variance is between rounds only.

    That between workers has one degree of freedom on two workers, so its interval would hide any change.
    """
    base, scaled = select_shared_runs([base, scaled])
    if not base:
        return nan, Variance(nan, nan)
    round_values = base.round_means / base.mean - scaled.round_means / scaled.mean
    # All rounds estimate the variance, even where a pilot determined their number.
    return log(base.mean / scaled.mean), replace(base, two_stage=False).estimate_round_variance(round_values)
