"""Amdahl's law and the Karp-Flatt metric.

A size ratio is a size divided by the smallest size, to whose time a serial fraction also refers.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf, nan

import numpy as np

from harness.stats.intervals import Estimate, select_shared_runs
from harness.stats.sample import Sample

MAX_MISFIT = 0.1
MIN_SIZE_COUNT = 3  # a curve with two parameters passes through any two points


def compute_karp_flatt(speedup: Estimate, size_ratio: float) -> Estimate:
    """Return the serial fraction at which Amdahl's law gives `speedup` at `size_ratio`."""
    if size_ratio == 1:
        return Estimate(nan)
    return speedup.apply_monotonic(
        lambda value: (size_ratio / value - 1) / (size_ratio - 1) if value else inf
    )


@dataclass(frozen=True)
class AmdahlFit:
    """The fitted curve time = serial_s + parallel_s / size_ratio."""

    serial_fraction: Estimate
    serial_s: float
    parallel_s: float
    misfit: float  # the largest relative residual of a mean

    @property
    def is_adequate(self) -> bool:
        """Whether the curve is close to every mean, with a serial fraction in or near the range 0 to 1."""
        return self.misfit <= MAX_MISFIT and -MAX_MISFIT < self.serial_fraction.value < 1 + MAX_MISFIT

    def predict_time(self, size_ratio: float) -> float:
        """Return the curve's time in seconds at `size_ratio`."""
        return self.serial_s + self.parallel_s / size_ratio


def fit_amdahl(size_ratios: Sequence[float], samples: Sequence[Sample]) -> AmdahlFit | None:
    """Fit Amdahl's law by least squares on relative errors. The fits of the single rounds give the interval.

    Return None if there are fewer than MIN_SIZE_COUNT samples, or if they share no run.
    """
    if len(samples) < MIN_SIZE_COUNT:
        return None
    samples = select_shared_runs(samples)
    if not samples[0]:
        return None
    means = np.array([sample.mean for sample in samples])
    design = np.column_stack([np.ones(len(size_ratios)), 1 / np.array(size_ratios)])
    estimator = np.linalg.pinv(design / means[:, None]) / means
    serial_s, parallel_s = map(float, estimator @ means)
    fraction = serial_s / (serial_s + parallel_s)
    round_serial_s, round_parallel_s = estimator @ np.array([sample.round_means for sample in samples])
    deviations = (round_serial_s - fraction * (round_serial_s + round_parallel_s)) / (serial_s + parallel_s)
    half_width = samples[0].estimate_variance(deviations).get_half_width()
    misfit = float(np.abs(design @ [serial_s, parallel_s] / means - 1).max())
    return AmdahlFit(
        Estimate(fraction, fraction - half_width, fraction + half_width), serial_s, parallel_s, misfit
    )
