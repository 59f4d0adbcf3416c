"""A sample of run times, and the variance of its mean.

Runs in one round share a Spark application and are not independent, so the unit of observation is the round.
Rounds at the same position of the worker rotation are not independent either, so the variance between
positions is estimated separately.
"""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from math import nan, sqrt
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
CONFIDENCE_LEVEL = 0.95
PILOT_ROUNDS = 5


@lru_cache
def get_t_quantile(level: float, degrees_of_freedom: float) -> float:
    """Return the two-sided critical value of Student's t distribution at the confidence `level`."""
    from scipy.special import stdtrit  # slow to import, and not needed to plan a sweep

    return float(stdtrit(degrees_of_freedom, (1 + level) / 2))


def get_bonferroni_level(interval_count: int) -> float:
    """Return the confidence level at which `interval_count` intervals hold jointly at CONFIDENCE_LEVEL."""
    return 1 - (1 - CONFIDENCE_LEVEL) / max(1, interval_count)


class Variance(NamedTuple):
    """An estimated variance with its degrees of freedom."""

    value: float
    degrees_of_freedom: float

    def add_independent(self, other: "Variance") -> "Variance":
        """Return the variance of a sum of independent terms, with Satterthwaite's degrees of freedom."""
        terms = [term for term in (self, other) if term.value]
        if not terms:
            return self
        total = self.value + other.value
        return Variance(total, 1 / sum((term.value / total) ** 2 / term.degrees_of_freedom for term in terms))

    def get_half_width(self, level: float = CONFIDENCE_LEVEL) -> float:
        """Return the half-width of the t interval of an estimate that has this variance."""
        return get_t_quantile(level, self.degrees_of_freedom) * sqrt(self.value)


class GroupStatistics(NamedTuple):
    """Values summarised by group, as in a one-way ANOVA."""

    counts: Array  # by group
    means: Array  # by group
    residuals: Array  # each value minus its group's mean

    @property
    def pooled_variance(self) -> Variance:
        """The variance within the groups. It is 0, with no degrees of freedom, if each has one value."""
        degrees_of_freedom = len(self.residuals) - len(self.counts)
        sum_of_squares = float(self.residuals @ self.residuals)
        return Variance(sum_of_squares / max(1, degrees_of_freedom), degrees_of_freedom)


def summarize_groups(group_indices: Array, values: Array) -> GroupStatistics:
    """Summarise `values` by their `group_indices`, which must run from 0 without gaps."""
    counts = np.bincount(group_indices)
    means = np.bincount(group_indices, values) / counts
    return GroupStatistics(counts, means, values - means[group_indices])


@dataclass(frozen=True)
class Sample:
    """The counted times of one cell and phase, in run order."""

    times: Array
    runs: Array  # the run number of each time
    rounds: Array  # the round number of each time
    two_stage: bool = False  # whether the pilot's variance determined the number of rounds
    rotation: int = 1  # the number of rounds after which the same workers are used again
    node_count: int = 1  # the number of workers in each round
    worker_variance: Variance | None = None  # relative to the squared mean; see `estimate_worker_variance`

    def __len__(self) -> int:
        return len(self.times)

    def select_runs(self, mask: Array) -> "Sample":
        """Return the sample of the runs at which the boolean `mask` is true."""
        return replace(self, times=self.times[mask], runs=self.runs[mask], rounds=self.rounds[mask])

    @cached_property
    def round_numbers(self) -> Array:
        """The rounds that have runs, in ascending order."""
        return np.flatnonzero(np.bincount(self.rounds.astype(int)))

    @cached_property
    def round_means(self) -> Array:
        """The mean time of each round in `round_numbers`."""
        rounds = self.rounds.astype(int)
        sums = np.bincount(rounds, self.times)
        means: Array = sums[self.round_numbers] / np.bincount(rounds)[self.round_numbers]
        return means

    @cached_property
    def position_indices(self) -> Array:
        """For each round in `round_numbers`, an index that is equal for rounds on the same workers."""
        return np.unique(self.round_numbers % self.rotation, return_inverse=True)[1]

    @cached_property
    def mean(self) -> float:
        """The mean time, with equal weight for every position of the rotation."""
        positions = self.rounds % self.rotation
        return float(np.mean([self.times[positions == position].mean() for position in np.unique(positions)]))

    def group_by_position(self, round_values: Array) -> GroupStatistics:
        """Summarise `round_values`, one for each round in `round_numbers`, by position of the rotation."""
        return summarize_groups(self.position_indices, round_values)

    def estimate_variance(self, round_values: Array) -> Variance:
        """Estimate the variance of the weighted mean of `round_values`, over both rounds and workers."""
        over_rounds = self.estimate_round_variance(round_values)
        between, within = self.split_variance(round_values)
        if not between.value:
            return over_rounds
        # `within` gets the rounds' degrees of freedom, so that the interval is continuous at `between` = 0.
        over_workers = between.add_independent(Variance(within.value, len(round_values) - 1))
        return max(over_rounds, over_workers, key=Variance.get_half_width)

    def estimate_round_variance(self, round_values: Array) -> Variance:
        """Estimate the variance of the weighted mean of `round_values`, assuming independent rounds.

        Under Stein's two-stage rule only the pilot rounds are used, which keeps the confidence level exact.
        """
        pilot_values = round_values[self.round_numbers < PILOT_ROUNDS]
        values = pilot_values if self.two_stage and len(pilot_values) > 1 else round_values
        if len(values) < 2:
            return Variance(nan, nan)
        return Variance(float(values.var(ddof=1)) * self._squared_weight_sum, len(values) - 1)

    def split_variance(self, round_values: Array) -> tuple[Variance, Variance]:
        """Return the components of the mean's variance between workers and within them (one-way ANOVA).

        If no position of the rotation has two rounds, all of the variance is attributed to the workers.
        """
        groups = self.group_by_position(round_values)
        position_count = len(groups.counts)
        pooled = groups.pooled_variance
        within = Variance(pooled.value * self._squared_weight_sum, pooled.degrees_of_freedom)
        # The slowest of n workers out of k is one of only k - n + 1 workers.
        degrees_of_freedom = min(position_count - 1, self.rotation - self.node_count)
        if degrees_of_freedom <= 0:
            return Variance(0, degrees_of_freedom), within
        between = max(0, float(groups.means.var(ddof=1)) / position_count - within.value)
        return Variance(between, degrees_of_freedom), within

    @cached_property
    def _squared_weight_sum(self) -> float:
        counts = np.bincount(self.position_indices)
        return float((1 / counts).sum()) / len(counts) ** 2
