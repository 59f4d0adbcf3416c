"""The equivalence test, on hand-solved cases and on simulated pairs of sweeps."""

from collections import Counter
from math import log, log1p, nan

import numpy as np
import pytest

from harness.stats.equivalence import EXACT, Difference, decide_equivalence, estimate_speedup_change
from harness.stats.sample import Sample, Variance
from tests.harness.simulated import make_cell, make_sample

MARGIN = log1p(0.1)
RUNS_PER_ROUND = 5
RUN_NOISE = 0.03


@pytest.mark.parametrize(
    ("value", "variance", "comparison_count", "expected"),
    [
        # With 4 degrees of freedom, t is 2.13 at 90%, and 4.60 at 99%.
        (0.05, Variance(0.02**2, 4), 1, "agrees"),
        (0.06, Variance(0.02**2, 4), 1, "cannot be judged"),
        (-0.14, Variance(0.02**2, 4), 1, "cannot be judged"),
        (-0.15, Variance(0.02**2, 4), 1, "differs"),
        (0.22, Variance(0.05**2, 4), 1, "differs"),
        (0.22, Variance(0.05**2, 4), 10, "cannot be judged"),
        (0.24, Variance(0.05**2, 4), 10, "differs"),
        (0.1, EXACT, 10, "agrees"),
        (0.11, EXACT, 10, "differs"),
        (5, Variance(nan, nan), 1, "cannot be judged"),
    ],
)
def test_verdict(value, variance, comparison_count, expected):
    assert decide_equivalence(Difference(value, variance), 0.1, comparison_count) == expected


def test_variance_is_the_sum_of_both_sweeps():
    scaled = make_sample([1, 1, 1], runs_per_round=1)
    original = (make_sample([1.8, 2, 2.2], runs_per_round=1), scaled)
    reproduced = (make_sample([2.7, 3, 3.3], runs_per_round=1), scaled)
    difference = estimate_speedup_change(original, reproduced)
    assert (difference.value, *difference.variance) == pytest.approx((log(1.5), 2 * 0.1**2 / 3, 4))


def simulate_sweep(rng, round_count, max_nodes, round_noise, worker_spread):
    """Return a sample for each node count, on new workers in rotation."""
    runs = np.arange(round_count * RUNS_PER_ROUND)
    rounds = runs // RUNS_PER_ROUND
    worker_factors = rng.lognormal(0, worker_spread, max_nodes)
    samples = []
    for node_count in range(1, max_nodes + 1):
        cell = make_cell(node_count, rotation=max_nodes)
        slowest = np.array(
            [worker_factors[cell.get_worker_indices(index)].max() for index in range(round_count)]
        )
        round_times = slowest / node_count * rng.lognormal(0, round_noise, round_count)
        times = round_times[rounds] * rng.lognormal(0, RUN_NOISE, len(runs))
        samples.append(Sample(times, runs, rounds, rotation=max_nodes, node_count=node_count))
    return samples


def scale_times(sample, factor):
    return Sample(
        sample.times * factor, sample.runs, sample.rounds, False, sample.rotation, sample.node_count
    )


def simulate_rates(pair_count, round_count, max_nodes, series_count, round_noise, worker_spread=0):
    """Return the rates of verdicts. The reproduction's machines are always half as fast as the original's."""
    rng = np.random.default_rng(0)
    comparison_count = series_count * (max_nodes - 1)
    counts = Counter()
    for _ in range(pair_count):
        verdicts = []
        for _ in range(series_count):
            old, new = (
                simulate_sweep(rng, round_count, max_nodes, round_noise, worker_spread) for _ in range(2)
            )
            new = [scale_times(sample, 2) for sample in new]
            differences = [
                estimate_speedup_change((old[0], old[index]), (new[0], new[index]))
                for index in range(1, max_nodes)
            ]
            verdicts += [
                decide_equivalence(difference, MARGIN, comparison_count) for difference in differences
            ]
        planted = estimate_speedup_change((old[0], old[1]), (new[0], scale_times(new[1], 1.3)))
        planted_verdict = decide_equivalence(planted, MARGIN, comparison_count)
        counts["planted differs"] += planted_verdict == "differs"
        counts["planted agrees"] += planted_verdict == "agrees"
        counts["any false difference"] += "differs" in verdicts
        counts["agrees"] += verdicts.count("agrees") / comparison_count
    return {name: count / pair_count for name, count in counts.items()}


def test_planted_slowdown_differs_and_a_slower_machine_does_not():
    rates = simulate_rates(100, round_count=3, max_nodes=2, series_count=2, round_noise=0.02)
    assert rates["planted differs"] >= 0.95
    assert rates["any false difference"] <= 0.01


@pytest.mark.slow
@pytest.mark.parametrize(
    (
        "round_count",
        "max_nodes",
        "series_count",
        "round_noise",
        "worker_spread",
        "min_power",
        "max_false_rate",
    ),
    [
        (3, 2, 2, 0.02, 0, 0.95, 0.01),
        (5, 2, 2, 0.02, 0, 0.99, 0.01),
        (3, 4, 8, 0.02, 0, 0.6, 0.01),
        (5, 4, 8, 0.02, 0, 0.99, 0.01),
        (3, 2, 2, 0.05, 0, 0.5, 0.02),
        (5, 2, 2, 0.05, 0, 0.85, 0.02),
        (5, 4, 8, 0.02, 0.03, 0.95, 0.02),
        (5, 4, 8, 0.2, 0, 0, 0.1),
    ],
)
def test_documented_rates(
    round_count, max_nodes, series_count, round_noise, worker_spread, min_power, max_false_rate
):
    rates = simulate_rates(400, round_count, max_nodes, series_count, round_noise, worker_spread)
    print(rates)
    assert rates["planted differs"] >= min_power
    assert rates["planted agrees"] <= 0.01
    assert rates["any false difference"] <= max_false_rate
