"""Coverage and false positive rates in seeded simulations, with lognormal noise per run and per round."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from harness.stats.anomalies import (
    detect_cold_start,
    detect_drift,
    detect_outliers,
    detect_trend,
    find_slow_positions,
)
from harness.stats.intervals import (
    compute_required_rounds,
    estimate_contrast,
    estimate_mean,
    estimate_paired_ratio,
    estimate_unpaired_ratio,
    estimate_worker_variance,
)
from harness.stats.sample import PILOT_ROUNDS, Sample, get_bonferroni_level
from harness.stats.scaling_laws import compute_karp_flatt, fit_amdahl
from tests.harness.simulated import (
    RUNS_PER_ROUND,
    make_cell,
    make_sample,
    simulate_rotation_times,
    simulate_times,
)

pytestmark = pytest.mark.slow

SIZES = np.array([1, 2, 3, 4])
MEANS = 2 + 8 / SIZES  # a serial fraction of 0.2
NOISES = [(0.03, 0.01), (0.1, 0.03), (0.1, 0.1)]
TRIAL_COUNT = 2000
ROTATION_TRIAL_COUNT = 1500


def list_covering_intervals(samples):
    speedup = estimate_paired_ratio(samples[0], samples[3])
    estimates = {
        "mean": (estimate_mean(samples[1]), MEANS[1]),
        "speed-up": (speedup, 2.5),
        "Karp-Flatt": (compute_karp_flatt(speedup, 4), 0.2),
        "Amdahl": (fit_amdahl(SIZES, samples).serial_fraction, 0.2),
        "ratio": (estimate_unpaired_ratio(samples[0], samples[3]), 2.5),
    }
    return [
        name
        for name, (estimate, true_value) in estimates.items()
        if estimate.low <= true_value <= estimate.high
    ]


def assert_coverage(sweeps):
    counts = Counter(name for samples in sweeps for name in list_covering_intervals(samples))
    coverage = {name: count / TRIAL_COUNT for name, count in counts.items()}
    print(coverage)
    assert len(coverage) == 5
    assert {name: rate for name, rate in coverage.items() if not 0.93 <= rate <= 0.98} == {}


@pytest.mark.parametrize("noise", NOISES)
def test_coverage_with_50_runs(noise):
    rng = np.random.default_rng(1)
    assert_coverage(
        [make_sample(simulate_times(rng, mean, *noise)) for mean in MEANS] for _ in range(TRIAL_COUNT)
    )


@pytest.mark.parametrize(("noise", "max_runs"), list(zip(NOISES, [50, 500, 2000], strict=True)))
def test_coverage_with_two_stage_sampling(noise, max_runs):
    rng = np.random.default_rng(2)
    run_counts = []

    def simulate_sweep():
        all_times = [simulate_times(rng, mean, *noise, max_runs) for mean in MEANS]
        pilots = [make_sample(times[: PILOT_ROUNDS * RUNS_PER_ROUND]) for times in all_times]
        round_count = max(PILOT_ROUNDS, *(compute_required_rounds(pilot, 0.02) for pilot in pilots))
        samples = [make_sample(times[: round_count * RUNS_PER_ROUND], two_stage=True) for times in all_times]
        run_counts.append(len(samples[0]))
        for mean, pilot in zip(map(estimate_mean, samples), pilots, strict=True):
            assert mean.high - mean.value <= 0.02 * pilot.times.mean() or run_counts[-1] == max_runs
        return samples

    assert_coverage(simulate_sweep() for _ in range(TRIAL_COUNT))
    assert len(set(run_counts)) > 1


def simulate_verdicts(rng, slowdown, same_seeds, noise):
    """Compare 24 cells in two phases; the first has `slowdown`. Return 1 for slower, -1 for faster, or 0."""
    verdicts = []
    for mean in [slowdown] + [1] * 47:
        old = make_sample(simulate_times(rng, 1, *noise))
        new = make_sample(simulate_times(rng, mean, *noise))
        ratio = estimate_contrast(old, new, same_seeds=same_seeds, comparison_count=48).ratio
        verdicts.append((ratio.low > 1) - (ratio.high < 1))
    return verdicts


@pytest.mark.parametrize(("same_seeds", "noise"), [(True, NOISES[0]), (False, NOISES[0]), (True, NOISES[2])])
def test_comparison_has_a_low_false_positive_rate(same_seeds, noise):
    rng = np.random.default_rng(3)
    false_positive_rate = np.mean([any(simulate_verdicts(rng, 1, same_seeds, noise)) for _ in range(400)])
    print(false_positive_rate)
    assert false_positive_rate <= 0.06


def test_comparison_detects_a_10_percent_slowdown_in_one_cell():
    rng = np.random.default_rng(4)
    detection_rate = np.mean([simulate_verdicts(rng, 1.1, True, NOISES[0])[0] == 1 for _ in range(100)])
    print(detection_rate)
    assert detection_rate >= 0.9


@pytest.mark.parametrize(
    ("detect", "seed"),
    [
        (detect_drift, 6),
        (detect_cold_start, 6),
        (lambda sample, _: detect_outliers(sample), 6),
        (detect_trend, 3),
    ],
)
def test_anomaly_detectors_have_a_low_false_positive_rate_over_24_cells(detect, seed):
    rng = np.random.default_rng(seed)
    level = get_bonferroni_level(48)
    false_positives = [
        any(detect(make_sample(simulate_times(rng, 1, 0.1, 0.03)), level) for _ in range(48))
        for _ in range(200)
    ]
    assert np.mean(false_positives) <= 0.08


def simulate_rotating_sweep(rng, time_factors, noise):
    """Return the samples on 1 node and on 4 nodes, for 4 workers with these relative `time_factors`."""
    runs = np.arange(50)
    rounds = runs // RUNS_PER_ROUND
    samples = []
    for node_count in (1, 4):
        times = simulate_rotation_times(make_cell(node_count, rotation=4), time_factors, rounds)
        samples.append(
            Sample(times * simulate_times(rng, 1, *noise), runs, rounds, rotation=4, node_count=node_count)
        )
    one_node, four_nodes = samples
    return one_node, replace(four_nodes, worker_variance=estimate_worker_variance(one_node, 4))


@pytest.mark.parametrize("noise", NOISES[:2])
@pytest.mark.parametrize("worker_sigma", [0, 0.01, 0.03, 0.1])
def test_coverage_over_a_population_of_unequal_workers(worker_sigma, noise):
    rng = np.random.default_rng(1)
    population = rng.lognormal(0, worker_sigma, (200_000, 4))
    true_mean = 3 * population.max(axis=1).mean()
    true_speedup = 12 * population[:, 0].mean() / true_mean
    hits = []
    for time_factors in population[:ROTATION_TRIAL_COUNT]:
        one_node, four_nodes = simulate_rotating_sweep(rng, time_factors, noise)
        speedup = estimate_paired_ratio(one_node, four_nodes)
        mean = estimate_mean(four_nodes)
        hits.append(
            {
                "speed-up": speedup.low <= true_speedup <= speedup.high,
                "mean": mean.low <= true_mean <= mean.high,
            }
        )
    coverage = pd.DataFrame(hits).mean().to_dict()
    print(coverage)
    assert min(coverage.values()) >= 0.9


def is_significant(contrast):
    return not contrast.ratio.low <= 1 <= contrast.ratio.high


@pytest.mark.parametrize("worker_sigma", [0, 0.1])
def test_two_cases_of_one_sweep_have_a_low_false_positive_rate_and_gain_from_pairing(worker_sigma):
    """The cases share each run's work, each round's conditions and its workers, on 1, 2 and 4 nodes."""
    rng = np.random.default_rng(5)
    runs = np.arange(50)
    rounds = runs // RUNS_PER_ROUND
    outcomes = []
    for _ in range(ROTATION_TRIAL_COUNT):
        time_factors = rng.lognormal(0, worker_sigma, 4)
        shared_noise = simulate_times(rng, 1, 0.2, 0.05)
        outcome = Counter()
        for node_count in (1, 2, 4):
            times = shared_noise * simulate_rotation_times(
                make_cell(node_count, rotation=4), time_factors, rounds
            )
            old, new, slower = (
                Sample(times * simulate_times(rng, mean, *NOISES[0]), runs, rounds, False, 4, node_count)
                for mean in (1, 1, 1.05)
            )
            for name, other, is_paired in (
                ("false positive", new, True),
                ("paired detection", slower, True),
                ("unpaired detection", slower, False),
            ):
                contrast = estimate_contrast(
                    old, other, same_seeds=is_paired, same_sweep=True, comparison_count=3
                )
                outcome[name] += is_significant(contrast)
        outcomes.append(outcome)
    counts = pd.DataFrame(outcomes)
    false_positive_rate = (counts["false positive"] > 0).mean()
    detection_rates = counts[["paired detection", "unpaired detection"]].mean() / 3
    print(false_positive_rate, detection_rates.to_dict())
    assert false_positive_rate <= 0.06
    assert detection_rates["paired detection"] >= 0.8 > 0.1 >= detection_rates["unpaired detection"]


@pytest.mark.parametrize("worker_sigma", [0, 0.03, 0.1])
def test_two_shapes_on_their_own_workers_need_the_unpaired_interval(worker_sigma):
    """Four workers against two others, with equal expected times on the whole of each cluster."""
    rng = np.random.default_rng(6)
    runs = np.arange(50)
    rounds = runs // RUNS_PER_ROUND
    populations = {count: rng.lognormal(0, worker_sigma, (100_000, count)) for count in (4, 2)}
    expected_maxima = {count: factors.max(axis=1).mean() for count, factors in populations.items()}

    def simulate_whole_cluster(worker_count, trial):
        factors = populations[worker_count][trial] / expected_maxima[worker_count]
        one_node, all_nodes = (
            Sample(times * simulate_times(rng, 1, *NOISES[0]), runs, rounds, False, worker_count, node_count)
            for times, node_count in ((factors[rounds % worker_count], 1), (factors.max(), worker_count))
        )
        return replace(all_nodes, worker_variance=estimate_worker_variance(one_node, worker_count))

    outcomes = []
    for trial in range(ROTATION_TRIAL_COUNT):
        samples = [simulate_whole_cluster(worker_count, trial) for worker_count in populations]
        outcomes.append(
            [is_significant(estimate_contrast(*samples, same_seeds=is_paired)) for is_paired in (False, True)]
        )
    unpaired_rate, paired_rate = np.mean(outcomes, axis=0)
    print(unpaired_rate, paired_rate)
    assert unpaired_rate <= 0.06
    assert (paired_rate > 0.2) == (worker_sigma > 0)


def test_equal_workers_barely_widen_the_interval_and_are_rarely_reported_as_slow():
    rng = np.random.default_rng(2)
    widths_by_rotation = {1: [], 4: []}
    false_positive_count = 0
    for _ in range(ROTATION_TRIAL_COUNT):
        one_node, four_nodes = simulate_rotating_sweep(rng, np.ones(4), (0.1, 0.03))
        false_positive_count += bool(find_slow_positions(one_node, get_bonferroni_level(4)))
        for rotation, widths in widths_by_rotation.items():
            speedup = estimate_paired_ratio(
                replace(one_node, rotation=rotation), replace(four_nodes, rotation=rotation)
            )
            widths.append(speedup.high - speedup.low)
    width_ratio = np.mean(widths_by_rotation[4]) / np.mean(widths_by_rotation[1])
    false_positive_rate = false_positive_count / ROTATION_TRIAL_COUNT
    print(width_ratio, false_positive_rate)
    assert width_ratio <= 1.3
    assert false_positive_rate <= 0.05
