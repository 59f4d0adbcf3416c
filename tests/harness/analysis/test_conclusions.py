"""The summary, conclusions and warnings of result sets with chosen times."""

from collections import defaultdict

import numpy as np
import pytest

from harness.analysis.conclusions import describe_scaling
from harness.analysis.diagnostics import collect_warnings
from harness.results.journal import Usage
from tests.harness.simulated import make_cell, simulate_times, write_results


@pytest.fixture
def simulate_results(tmp_path):
    def simulate_results(means, noise=(0.01, 0.005), runs=50, **options):
        rng = np.random.default_rng(0)
        fit_times = {cell: simulate_times(rng, 1, *noise, runs) * mean for cell, mean in means.items()}
        return write_results(tmp_path, fit_times, **options)

    return simulate_results


def get_texts_by_kind(results):
    texts = defaultdict(str)
    for remark in [*describe_scaling(results.series), *collect_warnings(results)]:
        texts[remark.kind] += remark.text
    return dict(texts)


def make_node_series(*means):
    return {make_cell(nodes): mean for nodes, mean in enumerate(means, 1)}


def test_speedups_match_table_2_of_haut_et_al(simulate_results):
    results = simulate_results(make_node_series(336.0076, 191.1449, 122.8018, 95.9846), noise=(0, 0))
    assert results.summary["fit_speedup"].round(2).tolist() == [1, 1.76, 2.74, 3.5]
    assert results.summary["fit_karp_flatt"].round(3).tolist()[1:] == [0.138, 0.048, 0.048]
    assert "the fit on 4 nodes is 3.50 times as fast as on 1 node" in get_texts_by_kind(results)["scaling"]


def test_amdahl_fit_refers_to_the_base_size(simulate_results):
    """On two nodes, 2 of 6 seconds are serial."""
    results = simulate_results({make_cell(nodes): 2 + 8 / nodes for nodes in (2, 4, 8)}, noise=(0, 0))
    fit = results.scaling.iloc[0]
    assert fit[["serial_fraction", "serial_s", "parallel_s", "misfit"]].tolist() == pytest.approx(
        [1 / 3, 2, 4, 0]
    )
    assert results.summary["fit_karp_flatt"].tolist()[1:] == pytest.approx([1 / 3] * 2)
    assert results.summary["fit_efficiency"].tolist() == pytest.approx([1, 0.75, 0.5])
    assert set(results.summary["base"]) == {"2 nodes"}


def test_percentiles_and_speedup_interval_match_hand_calculation(tmp_path):
    """The normalised round means are 0.9, 1.1 and 1, 1. Their differences have a standard error of 0.1."""
    summary = write_results(
        tmp_path, {make_cell(1): [8, 10, 10, 12], make_cell(2): [5] * 4}, runs_per_round=2
    ).summary
    assert summary.loc[0, ["fit_p5", "fit_p25", "fit_median", "fit_p75"]].tolist() == pytest.approx(
        [8.3, 9.5, 10, 10.5]
    )
    bounds = summary.loc[1, ["fit_speedup_ci_low", "fit_speedup_ci_high"]].tolist()
    assert bounds == pytest.approx([2 / np.exp(1.27062), 2 * np.exp(1.27062)], rel=1e-5)


def test_clean_sweep_has_conclusions_and_no_warning(simulate_results):
    assert set(get_texts_by_kind(simulate_results(make_node_series(10, 6, 4.67, 4)))) == {"scaling", "amdahl"}


@pytest.mark.parametrize(
    ("last_mean", "noise", "runs", "kind", "expected"),
    [
        (4, (0.01, 0.005), 50, "no-difference", "3 to 4 nodes made no measurable difference"),
        (5, (0.01, 0.005), 50, "slower", "3 to 4 nodes made the fit slower"),
        (
            3.8,
            (0.1, 0.1),
            10,
            "too-few-runs",
            "too few runs to say whether going from 3 to 4 nodes gives a speed-up",
        ),
        (4, (0.01, 0.005), 5, "too-few-runs", "No confidence interval for 4 cells"),
    ],
)
def test_step_without_significant_speedup_is_classified(
    simulate_results, last_mean, noise, runs, kind, expected
):
    texts = get_texts_by_kind(simulate_results(make_node_series(12, 6, 4, last_mean), noise, runs))
    assert expected in texts[kind]
    assert {"no-difference", "slower", "too-few-runs"} & set(texts) == {kind}


@pytest.mark.parametrize(
    ("baseline_mean", "expected"),
    [
        (5, "significantly faster than the best single-worker result (tuned on 2 cores)"),
        (5, "4.00 s against 5.00 s"),
        (5, "is 3 nodes of spark-tuned"),
        (1, "No cluster of up to 4 nodes is faster"),
        (3, "Too few runs to say whether any cluster is faster"),
    ],
)
def test_break_even_size_is_reported(simulate_results, baseline_mean, expected):
    baselines = {
        make_cell(1, "reference"): 20,
        make_cell(1, "tuned"): 9,
        make_cell(2, "tuned"): baseline_mean,
    }
    assert (
        expected
        in get_texts_by_kind(simulate_results(make_node_series(12, 6, 4, 3) | baselines, (0.001, 0.0005)))[
            "break-even"
        ]
    )


def make_alternating_rounds(mean, deviation):
    """Return ten rounds, so that the interval's relative half-width is 2.262 / 3 of `deviation`."""
    return mean * np.repeat([1 - deviation, 1 + deviation] * 5, 5)


def test_break_even_shows_the_95_percent_interval_and_counts_excluded_cells(tmp_path):
    cells = {make_cell(1): [9] * 50, make_cell(2, shared_cores=True): [4] * 50, make_cell(3): [3] * 50}
    texts = get_texts_by_kind(
        write_results(
            tmp_path,
            cells | {make_cell(1, "reference"): make_alternating_rounds(8, 0.1), make_cell(1, "tuned"): []},
        )
    )
    assert texts["break-even"].endswith(
        "2.00 times as fast (95% interval 1.85 to 2.16), 4.00 s against 8.00 s. Those nodes share cores. "
        "This excludes 1 cell without a counted run."
    )
    assert texts["amdahl"].endswith("At sizes of 2 and above, nodes share cores.")


def test_partial_sweep_is_compared_on_shared_runs(tmp_path):
    """The first ten runs have a tenth of the others' work."""
    work = np.repeat([1, 10], 10)
    cells = {make_cell(1): 8 * work, make_cell(2): 4 * work[:10], make_cell(1, "tuned"): 2 * work}
    texts = get_texts_by_kind(write_results(tmp_path, cells | {make_cell(1, "reference"): 6 * work[:10]}))
    assert "4.00 s against 8.00 s in the 10 runs that both have, an efficiency of 100%" in texts["scaling"]
    assert texts["break-even"] == (
        "No cluster of up to 2 nodes is faster than the best single-worker result (tuned on 1 core). "
        "The fastest is 2 nodes of spark-tuned: 4.00 s against 2.00 s in the 10 runs that both have."
    )


def test_interval_below_1_is_not_reported_as_no_difference(tmp_path):
    cells = {
        make_cell(1): [12] * 50,
        make_cell(2): [6] * 50,
        make_cell(3): [4] * 50,
        make_cell(4): make_alternating_rounds(4.35, 0.1),
    }
    texts = get_texts_by_kind(write_results(tmp_path, cells))
    assert "no-difference" not in texts
    assert "may have made the fit slower (0.92 times as fast, 95% interval 0.85 to 0.99)" in texts["no-gain"]


def test_weak_scaling_step_is_reported_in_throughput(tmp_path):
    cells = {make_cell(1): [4] * 50, make_cell(2, copies=2): make_alternating_rounds(8, 0.01)}
    text = get_texts_by_kind(write_results(tmp_path, cells, plan={"scaling": "weak"}))["no-difference"]
    assert "no measurable difference to the throughput (1.00 times the throughput" in text


def test_time_bound_is_not_negative_and_missing_base_is_reported(tmp_path):
    text = get_texts_by_kind(
        write_results(tmp_path, {make_cell(1): [], make_cell(2): [1, 1.5]}, runs_per_round=1)
    )["scaling"]
    assert text.endswith("0 s to 4.43 s). No speed-up is available: none of these runs succeeded on 1 node.")


@pytest.mark.parametrize(
    ("time_factors", "kind", "expected"),
    [
        (1 + np.arange(50) // 5 / 45, "drift", "They rose by 20%"),
        (1 + 0.3 * (np.arange(50) % 5 == 0), "cold-start", "first run is 30% slower"),
        (1 + 2 * (np.arange(50) == 17), "outlier", "run 17 took 30.0 s against a median of 10.0 s"),
    ],
)
def test_anomaly_is_reported_and_no_run_is_dropped(simulate_results, time_factors, kind, expected):
    results = simulate_results({make_cell(1): 10 * time_factors}, noise=(0, 0))
    assert expected in get_texts_by_kind(results)[kind]
    assert results.summary["fit_mean"][0] == pytest.approx(10 * time_factors.mean())


def test_steal_shared_cores_and_missing_runs_are_reported(simulate_results):
    def get_fields(cell, run):
        usage = dict.fromkeys(Usage.model_fields, 0) | {"by_node": {}, "cpu_steal": 0.3 * (run < 2)}
        return {"usage": usage, "status": "failed" if run == 9 else "ok"}

    texts = get_texts_by_kind(
        simulate_results(
            {make_cell(1): 10, make_cell(2, shared_cores=True): 6},
            runs=10,
            override_fields=get_fields,
            plan={"runs": 12},
        )
    )
    assert "CPU steal on a node exceeded 5% in 2 of 9 runs, with a maximum of 30%" in texts["steal"]
    assert texts["shared-cores"].startswith("spark-tuned, 2 nodes: nodes share cores")
    assert texts["incomplete"] == "18 of 24 planned runs completed; 2 failed, 4 not started."


def test_weak_scaling_has_no_serial_fraction(simulate_results):
    times = {make_cell(nodes, copies=nodes): 7 + nodes for nodes in (1, 2, 3)}
    results = simulate_results(times, noise=(0, 0), plan={"scaling": "weak"})
    assert results.summary.loc[2, ["fit_efficiency", "fit_speedup"]].tolist() == pytest.approx([0.8, 2.4])
    assert results.summary["fit_karp_flatt"].isna().all()
    assert results.scaling.empty
    assert (
        "with 3 times the data, the fit on 3 nodes takes 10.0 s against 8.00 s"
        in get_texts_by_kind(results)["scaling"]
    )


def test_node_hours_and_cost_match_hand_calculation(simulate_results):
    """A run takes 1.1 times its fit, and its attempt twice its fit."""
    price = {"worker": 2, "baseline": 7, "cluster": 17, "currency": "EUR"}
    results = simulate_results(
        {make_cell(3): 3600, make_cell(4, "tuned"): 1800}, (0, 0), runs=2, cluster={"price": price, "held": 5}
    )
    assert results.summary["node_hours"].tolist() == pytest.approx([3.3, 0.55])
    assert results.summary["cost"].tolist() == pytest.approx([6.6, 3.85])
    assert (results.spent.node_hours, results.spent.money) == pytest.approx((30, 102))


def test_achieved_precision_covers_only_cells_with_an_interval(tmp_path):
    cells = {make_cell(1): [98, 99, 100, 101, 102], make_cell(2): [50], make_cell(3): []}
    assert get_texts_by_kind(write_results(tmp_path, cells, runs_per_round=1, plan={"precision": 0.0025}))[
        "precision"
    ] == (
        "The mean fit times are known to within 1.96%, except in 2 cells with too few runs; "
        "the requested precision is 0.25%. spark-tuned, 1 node would need about 309 runs."
    )


def test_advised_run_count_does_not_exceed_that_of_a_resumed_sweep(tmp_path):
    """The pilot requires 20 rounds. The mean then falls, so that the same width is a larger fraction."""
    cells = {make_cell(1): [98, 99, 100, 101, 102] + [80] * 15}
    text = get_texts_by_kind(write_results(tmp_path, cells, runs_per_round=1, plan={"precision": 0.01}))[
        "precision"
    ]
    assert text.endswith("within 1.2%; the requested precision is 1%.")
