"""Means, ratios and trends of small samples with known results."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from harness.stats.anomalies import detect_trend
from harness.stats.intervals import (
    compute_required_rounds,
    estimate_contrast,
    estimate_paired_ratio,
    estimate_unpaired_ratio,
)
from harness.stats.sample import Sample
from tests.harness.simulated import RUNS_PER_ROUND, make_sample, simulate_times

TIMES = st.lists(st.floats(1, 2), min_size=15, max_size=15)


def test_required_rounds_follow_steins_rule():
    """(2.776 x 1.581 / (2% of 100))^2 is 4.8, and four times that for half the width."""
    pilot = make_sample([98, 99, 100, 101, 102], runs_per_round=1)
    assert [compute_required_rounds(pilot, precision) for precision in (0.02, 0.01)] == [5, 20]


@given(TIMES, TIMES, st.floats(1e-6, 1e6))
def test_ratio_is_invertible_and_scale_invariant(numerator, denominator, scale):
    for estimate_ratio in (estimate_paired_ratio, estimate_unpaired_ratio):
        value, low, high = estimate_ratio(make_sample(numerator), make_sample(denominator))
        inverse = estimate_ratio(
            make_sample(np.multiply(denominator, scale)), make_sample(np.multiply(numerator, scale))
        )
        assert tuple(inverse) == pytest.approx((1 / value, 1 / high, 1 / low))


def test_unpaired_interval_matches_welchs_test():
    numerator = np.array([9, 10, 11, 14])
    denominator = np.array([4, 5, 5, 5.5, 7])
    welch = stats.ttest_ind(numerator / numerator.mean(), denominator / denominator.mean(), equal_var=False)
    ratio = estimate_unpaired_ratio(make_sample(numerator, 1), make_sample(denominator, 1))
    assert np.log(ratio.high / ratio.value) == pytest.approx(welch.confidence_interval().high)


def test_pairing_removes_the_variance_due_to_seeds():
    rng = np.random.default_rng(5)
    work = rng.lognormal(0, 0.5, 50)
    old, new = (make_sample(work * simulate_times(rng, mean, 0.03, 0.01)) for mean in (1, 1.1))
    assert estimate_contrast(old, new, same_seeds=True).ratio.low > 1
    assert estimate_contrast(old, new, same_seeds=False).ratio.low < 1


def test_workers_have_equal_weight_regardless_of_round_count():
    runs = np.arange(3)
    assert Sample(np.array([1.0, 4, 1]), runs, runs, rotation=2).mean == 2.5
    assert Sample(np.array([1.0, 4, 1]), runs, runs).mean == 2


def test_trend_is_the_change_from_first_to_last_run_of_a_round():
    times = np.tile(0.98 ** np.arange(RUNS_PER_ROUND), 4) * np.repeat([1, 2, 1.5, 3], RUNS_PER_ROUND)
    assert detect_trend(make_sample(times), 0.95) == pytest.approx(0.98**4 - 1)
