"""Forecasting the mean time at a size that was not measured. docs/forecast.md gives the method and its error.

The curve is Amdahl's law through the largest size n: time(x) = time(n) (1 - p + p n / x), where p is the
parallel fraction of time(n). A least-squares fit to all sizes follows the small ones, and forecasts worse.
"""

from bisect import bisect
from collections.abc import Mapping, Sequence
from math import exp, hypot, log, log2, sqrt
from statistics import median
from typing import NamedTuple

from harness.stats.intervals import Estimate

MAX_SIZE_RATIO = 2  # of a forecast's size to the largest measured size
MAX_SUPPORT_RATIO = 0.75  # of a supporting size to the largest: the slope between closer sizes is noise
# Scales of the error in log(time), calibrated for 90% coverage on the Scout run times.
LOWER_ERROR_SCALE = 0.41
UPPER_ERROR_SCALE = 0.29
INTERPOLATION_ERROR_SCALE = 0.55


class Holdout(NamedTuple):
    """The forecast of the largest measured size from the smaller ones."""

    size: int
    training_size: int  # the largest size that the forecast had
    measured_s: float
    forecast: Estimate

    @property
    def error(self) -> float:
        """The signed relative error. It is negative if the forecast was too fast."""
        return self.forecast.value / self.measured_s - 1


class _Prediction(NamedTuple):
    """A time, and the model's error below and above it in log(time)."""

    time_s: float
    lower_error: float
    upper_error: float


def forecast_time(means: Mapping[int, Estimate], size: int) -> Estimate:
    """Return the mean time at `size` with its 90% range, or the measured mean if `means` has that size.

    `means` must have positive times at two or more sizes, and its smallest size must not exceed `size`.
    """
    if size in means:
        return means[size]
    times = {support: means[support].value for support in _select_supporting_sizes(sorted(means), size)}
    prediction = _predict_time(times, size)
    lower_errors = [prediction.lower_error]
    upper_errors = [prediction.upper_error]
    for support, time_s in times.items():
        if means[support].has_interval:
            # The curve is not linear in the means, so each is moved to both ends of its interval.
            factor = means[support].high / time_s
            shifts = [
                log(_predict_time(times | {support: bound}, size).time_s / prediction.time_s)
                for bound in (time_s / factor, time_s * factor)
            ]
            lower_errors.append(min(0, *shifts))
            upper_errors.append(max(0, *shifts))
    return Estimate(
        prediction.time_s,
        prediction.time_s / exp(hypot(*lower_errors)),
        prediction.time_s * exp(hypot(*upper_errors)),
    )


def hold_out_largest_size(means: Mapping[int, Estimate]) -> Holdout:
    """Forecast the largest of three or more sizes from the others."""
    largest = max(means)
    training_means = {size: mean for size, mean in means.items() if size != largest}
    return Holdout(largest, max(training_means), means[largest].value, forecast_time(training_means, largest))


def _select_supporting_sizes(sizes: Sequence[int], size: int) -> list[int]:
    """Return the two neighbours of `size`, or else the largest of `sizes` and up to two smaller ones."""
    index = bisect(sizes, size)
    if index < len(sizes):
        return [sizes[index - 1], sizes[index]]
    end = max(2, bisect(sizes, MAX_SUPPORT_RATIO * sizes[-1]))
    return [*sizes[:-1][end - 2 : end], sizes[-1]]


def _predict_time(times: Mapping[int, float], size: int) -> _Prediction:
    *smaller_sizes, largest = times
    fractions = [(times[smaller] / times[largest] - 1) / (largest / smaller - 1) for smaller in smaller_sizes]
    if size < largest:
        [fraction] = fractions
        # The error is 0 at both neighbours and largest midway, like that of a Brownian bridge.
        distance = 1 / (1 / log2(size / smaller_sizes[0]) + 1 / log2(largest / size))
        lower_scale = upper_scale = INTERPOLATION_ERROR_SCALE
    else:
        # The fraction nearest to 0, or 0 if their signs differ: a trend continues only as far as both show.
        fraction = max(-1, min(1, median([0, fractions[0], fractions[-1]])))
        distance = log2(size / largest)
        # A job that scales well may become superlinear, and one that scales poorly may become slower.
        lower_scale = LOWER_ERROR_SCALE * (1 + 2 * max(0, fraction))
        upper_scale = UPPER_ERROR_SCALE * (2 - fraction)
    time_s = times[largest] * (1 - fraction + fraction * largest / size)
    return _Prediction(time_s, lower_scale * sqrt(distance), upper_scale * sqrt(distance))
