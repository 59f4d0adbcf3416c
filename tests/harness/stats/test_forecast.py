"""The forecast's curve and range, on cases solved by hand and on random times."""

from itertools import pairwise
from math import exp, hypot, log

import numpy as np
import pytest

from harness.stats.forecast import LOWER_ERROR_SCALE, UPPER_ERROR_SCALE, forecast_time, hold_out_largest_size
from harness.stats.intervals import Estimate


def make_means(times_by_size, relative_half_width=0):
    return {
        size: Estimate(time_s, time_s * (1 - relative_half_width), time_s * (1 + relative_half_width))
        for size, time_s in times_by_size.items()
    }


@pytest.mark.parametrize("sizes", [(1, 2, 3), (1, 2, 3, 4), (1, 2, 4), (2, 8, 32), (8, 9, 10), range(1, 17)])
@pytest.mark.parametrize("serial_s", [0, 10, 1000])
def test_amdahls_law_is_reproduced_at_every_size(sizes, serial_s):
    means = make_means({size: serial_s + 120 / size for size in sizes})
    for size in range(sizes[0], 2 * sizes[-1] + 1):
        assert forecast_time(means, size).value == pytest.approx(serial_s + 120 / size)
    assert hold_out_largest_size(means).error == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize(
    ("times", "expected_s"),
    [
        pytest.param((34, 14, 10), 8, id="parallel fractions 0.8 and 0.4 give 0.4"),
        pytest.param((16, 19, 10), 9, id="0.2 and 0.9 give 0.2"),
        pytest.param((100, 30, 10), 5, id="superlinear scaling continues as linear"),
        pytest.param((25, 9, 10), 10, id="opposite signs give a constant"),
        pytest.param((4, 6, 10), 11, id="-0.2 and -0.4 give -0.2"),
    ],
)
def test_forecast_from_1_2_and_4_nodes_to_8(times, expected_s):
    means = make_means(dict(zip((1, 2, 4), times, strict=True)))
    assert forecast_time(means, 8).value == pytest.approx(expected_s)


def test_sizes_close_to_the_largest_do_not_set_the_slope():
    times = {size: 160 / size for size in range(1, 17)} | {15: 9.9}
    assert forecast_time(make_means(times), 32).value == pytest.approx(5)


def test_measured_size_keeps_its_mean_and_interval():
    means = make_means({1: 30, 2: 9, 4: 10}, 0.1)
    assert forecast_time(means, 2) == means[2]


def test_interpolation_uses_only_the_two_neighbours():
    assert forecast_time(make_means({1: 500, 2: 16, 4: 10, 8: 1}), 3).value == pytest.approx(12)


def test_range_adds_the_model_error_and_the_measurement_error_in_quadrature():
    # With slopes of opposite signs the forecast is the last mean, and inherits its relative error.
    means = make_means({1: 25, 2: 5}) | make_means({4: 10}, 0.2)
    lower_error = hypot(LOWER_ERROR_SCALE, log(1.2))
    upper_error = hypot(2 * UPPER_ERROR_SCALE, log(1.2))
    assert forecast_time(means, 8) == pytest.approx((10, 10 / exp(lower_error), 10 * exp(upper_error)))


def test_range_narrows_towards_the_measured_sizes():
    means = make_means({size: 10 + 120 / size for size in (2, 8, 16)}, 0.02)

    def list_widths(sizes):
        return [fit.high / fit.low for fit in (forecast_time(means, size) for size in sizes)]

    for sizes in (range(16, 33), (8, 9, 10, 11), (16, 15, 14, 13)):
        assert all(near < far for near, far in pairwise(list_widths(sizes)))


def test_holdout_of_three_sizes_extends_the_curve_through_two():
    holdout = hold_out_largest_size(make_means({1: 30, 2: 20, 4: 20}))
    assert (holdout.size, holdout.forecast.value, holdout.error) == pytest.approx((4, 15, -0.25))


def test_random_times_give_a_positive_range_that_has_no_unit_and_grows_with_noise():
    rng = np.random.default_rng(0)
    for _ in range(300):
        sizes = sorted(rng.choice(np.arange(1, 25), rng.integers(3, 7), replace=False).tolist())
        times = dict(zip(sizes, rng.lognormal(0, 2, len(sizes)), strict=True))
        size = int(rng.choice([size for size in range(sizes[0], 2 * sizes[-1] + 1) if size not in sizes]))
        exact = forecast_time(make_means(times), size)
        noisy = forecast_time(make_means(times, 0.3), size)
        assert 0 < noisy.low < exact.low < exact.value == noisy.value < exact.high < noisy.high < np.inf
        scaled_means = make_means({support: 1000 * time_s for support, time_s in times.items()}, 0.3)
        assert forecast_time(scaled_means, size) == pytest.approx(1000 * np.array(noisy))
