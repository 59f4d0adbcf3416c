"""The breakdown table and its sentences, on result sets with chosen parts."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from harness.analysis.bottlenecks import CAVEATS, PART_DESCRIPTIONS, SHORT_JOBS_ADVICE, describe_bottlenecks
from harness.report import write_tables
from harness.stats.intervals import estimate_paired_share
from harness.timeline import PARTS
from tests.harness.simulated import make_cell, make_sample, simulate_times, write_breakdown_results

TIMES = [f"{part}_s" for part in PARTS]
LOSSES = [f"{part}_loss" for part in PARTS]
ROUND_FACTORS = np.repeat([0.99, 1, 1.01], 5)


def write_planted_results(directory, part, planted_s=1.0, factors=ROUND_FACTORS, **options):
    """8 s of perfectly parallel work, and `planted_s` of `part` at every size."""
    parts = {}
    for size in (1, 3, 4):
        parts[make_cell(size)] = {"compute": np.full(len(factors), 8 / size)}
        parts[make_cell(size)][part] = parts[make_cell(size)].get(part, 0) + planted_s * factors
    return write_breakdown_results(directory, parts, **options)


def get_fit_rows(results):
    return results.breakdown.query("phase == 'fit'").set_index("nodes")


def get_sentence(results):
    [remark] = describe_bottlenecks(results)
    return remark.text


@pytest.mark.parametrize("part", PARTS)
def test_planted_part_is_the_bottleneck(tmp_path, part):
    results = write_planted_results(tmp_path, part)
    rows = get_fit_rows(results)
    assert list(rows["bottleneck"]) == [None, part, part]
    # The efficiency is 9 / (4 * 3), and the part loses (4 * 1 - 1) / (4 * 3).
    assert list(rows.loc[4, ["loss", f"{part}_loss"]]) == pytest.approx([0.25, 0.25])
    name, advice = PART_DESCRIPTIONS[part]
    assert get_sentence(results) == (
        f"spark-tuned: Of the 25% lost on 4 nodes, 25 points (25 to 25) are {name}. {advice}"
    )


def test_intervals_of_a_hand_solved_case(tmp_path):
    """The rounds' driver times are 0.99, 1 and 1.01 s, and t(0.975, 2) = 4.3027."""
    row = get_fit_rows(write_planted_results(tmp_path, "driver")).loc[4]
    half_width = 4.3027 * 0.01 / 3**0.5
    assert row["driver_s_ci_high"] - 1 == pytest.approx(half_width, rel=1e-4)
    assert 1 - row["driver_s_ci_low"] == pytest.approx(half_width, rel=1e-4)
    assert row["driver_loss_ci_high"] - 0.25 == pytest.approx((0.75 - 0.25) * half_width / 3, rel=1e-4)
    assert list(row[["shuffle_s", "shuffle_s_ci_low", "shuffle_s_ci_high"]]) == [0, 0, 0]


@pytest.mark.parametrize("is_weak", [False, True])
def test_parts_and_losses_sum_to_the_summary(tmp_path, is_weak):
    """The base has two nodes, the rounds rotate, and the sizes have different runs."""
    rng = np.random.default_rng(0)
    parts = {
        make_cell(size, rotation=6, copies=size // 2 if is_weak else 1): {
            part: simulate_times(rng, rng.uniform(0.1, 2), 0.1, 0.1, run_count) for part in PARTS
        }
        for size, run_count in ((2, 38), (4, 40), (6, 23))
    }
    results = write_breakdown_results(tmp_path, parts, plan={"scaling": "weak" if is_weak else "strong"})
    summary = results.summary
    for phase, rows in results.breakdown.groupby("phase"):
        np.testing.assert_allclose(rows[TIMES].sum(axis=1), summary[f"{phase}_mean"])
        np.testing.assert_allclose(rows[LOSSES].sum(axis=1), 1 - summary[f"{phase}_efficiency"], atol=1e-12)
        np.testing.assert_allclose(rows["loss_ci_low"][1:], 1 - summary[f"{phase}_efficiency_ci_high"][1:])


@pytest.mark.parametrize("speed_spread", [0, 0.5])
@pytest.mark.parametrize("round_count", [4, 5, 10])
def test_loss_interval_covers_the_true_loss(round_count, speed_spread):
    """The base rotates over four workers. The part takes 2 s of 3, and would ideally take 1.5 s."""
    rng = np.random.default_rng(1)
    run_count = 5 * round_count
    worker_factors = np.array([1 + speed_spread, 1, 1, 1 - speed_spread])[np.arange(run_count) // 5 % 4]
    covered_count = 0
    for _ in range(300):
        ideal, part, rest = (simulate_times(rng, mean, 0.1, 0.1, run_count) for mean in (1.5, 2, 1))
        loss = estimate_paired_share(
            replace(make_sample(part), rotation=4, node_count=4),
            replace(make_sample(ideal * worker_factors), rotation=4),
            replace(make_sample(part + rest), rotation=4, node_count=4),
        )
        covered_count += loss.low <= (2 - 1.5) / 3 <= loss.high
    assert 0.9 <= covered_count / 300 <= 0.98


def test_two_equal_losses_name_no_bottleneck(tmp_path):
    parts = {
        make_cell(size): {
            "compute": np.full(15, 8 / size),
            "driver": 1.01 * ROUND_FACTORS,
            "scheduling": ROUND_FACTORS[::-1],
        }
        for size in (1, 4)
    }
    results = write_breakdown_results(tmp_path, parts)
    assert results.breakdown["bottleneck"].isna().all()
    assert get_sentence(results) == (
        "spark-tuned: Of the 38% lost on 4 nodes, 19 points (18 to 19) are driver time, and 19 points "
        "(18 to 19) are scheduling time. These runs do not decide which part is the bottleneck."
    )


def write_overhead_results(directory, job_count, factors=ROUND_FACTORS):
    """1 s of parallel work, and 0.25 s of each part of Spark's fixed cost."""
    overhead = dict.fromkeys(("driver", "serialization", "scheduling"), 0.25 * factors)
    parts = {make_cell(size): {"compute": np.full(len(factors), 1 / size)} | overhead for size in (1, 4)}
    return write_breakdown_results(directory, parts, job_count=job_count)


def test_fixed_cost_of_short_jobs_is_explained_without_a_bottleneck(tmp_path):
    """The efficiency is 1.75 / 4, and each part loses 0.75 / 4."""
    results = write_overhead_results(tmp_path, job_count=10)
    assert get_fit_rows(results)["bottleneck"].isna().all()
    assert get_sentence(results) == (
        "spark-tuned: Of the 56% lost on 4 nodes, 19 points (19 to 19) are driver time, 19 points (19 to 19) "
        "are serialization time, and 19 points (19 to 19) are scheduling time. These are Spark's fixed cost, "
        f"which is 0.0750 s of a job's 0.100 s. {SHORT_JOBS_ADVICE}"
    )


@pytest.mark.parametrize("options", [{"job_count": 2}, {"job_count": 10, "factors": np.ones(5)}])
def test_long_jobs_or_one_round_are_not_called_fixed_cost(tmp_path, options):
    assert "fixed cost" not in get_sentence(write_overhead_results(tmp_path, **options))


@pytest.mark.parametrize(
    ("options", "sentence"),
    [
        (
            {"planted_s": 0.1},
            "The efficiency on 4 nodes is 96% (95% interval 96% to 97%), too high to name a bottleneck.",
        ),
        (
            {"planted_s": 0, "factors": np.ones(5)},
            "The efficiency on 4 nodes is 100% (one round, so no interval), too high to name a bottleneck.",
        ),
        (
            {"factors": np.ones(5)},
            "Of the 25% lost on 4 nodes, 25 points are driver time. "
            "One round gives no interval, so no bottleneck is named.",
        ),
    ],
)
def test_small_or_unreplicated_loss_names_no_bottleneck(tmp_path, options, sentence):
    results = write_planted_results(tmp_path, "driver", **options)
    assert results.breakdown["bottleneck"].isna().all()
    assert get_sentence(results) == f"spark-tuned: {sentence}"


def test_flags_are_in_the_table_and_the_sentence(tmp_path):
    parts = {make_cell(size, shared_cores=size > 1): {"compute": ROUND_FACTORS} for size in (1, 2)}
    results = write_breakdown_results(tmp_path, parts)
    assert list(get_fit_rows(results)["shared_cores"]) == [False, True]
    assert get_sentence(results).endswith(f"additional compute time. {CAVEATS['shared_cores']}")


@pytest.mark.parametrize("flag", ["spilled", "contended"])
@pytest.mark.parametrize("flagged_size", [1, 4])
def test_flag_of_either_size_replaces_the_advice(tmp_path, flag, flagged_size):
    def set_flag(cell, run):
        return {flag: cell.nodes == flagged_size}

    results = write_planted_results(tmp_path, "compute", override_fields=set_flag)
    assert get_sentence(results).endswith(f"additional compute time. {CAVEATS[flag]}")


@pytest.mark.parametrize(("worker_count", "round_count"), [(2, 2), (2, 10), (3, 3), (4, 4), (4, 5), (4, 10)])
def test_one_slow_worker_is_load_imbalance(tmp_path, worker_count, round_count):
    rng = np.random.default_rng(0)
    time_factors = np.array([2] + [1] * (worker_count - 1))
    parts = {}
    for size in (1, worker_count):
        cell = make_cell(size, rotation=worker_count)
        factors = np.array(
            [time_factors[cell.get_worker_indices(run // 5)] for run in range(5 * round_count)]
        )
        task_s = simulate_times(rng, 8 / size, 0.01, 0.005, len(factors))
        parts[cell] = {
            "driver": simulate_times(rng, 0.05, 0.01, 0.005, len(factors)),
            "compute": task_s * factors.mean(axis=1),
            "imbalance": task_s * (factors.max(axis=1) - factors.mean(axis=1)),
        }
    row = get_fit_rows(write_breakdown_results(tmp_path, parts)).loc[worker_count]
    assert row["bottleneck"] == "imbalance"
    assert 0.04 < row["driver_s_ci_low"] < row["driver_s_ci_high"] < 0.06


def test_single_worker_engine_has_no_bottleneck(tmp_path):
    parts = {make_cell(size, "tuned"): {"compute": ROUND_FACTORS} for size in (1, 2)}
    results = write_breakdown_results(tmp_path, parts)
    assert len(results.breakdown) == 4
    assert results.breakdown[["loss", "bottleneck"]].isna().all(axis=None)
    assert describe_bottlenecks(results) == []


def test_runs_without_a_breakdown_are_omitted(tmp_path):
    def remove_breakdown(cell, run):
        return {"breakdown": {}} if run < 5 or cell.nodes == 3 else {}

    rows = get_fit_rows(write_planted_results(tmp_path, "driver", override_fields=remove_breakdown))
    assert rows["runs"].to_dict() == {1: 10, 4: 10}
    assert list(rows["total_s"]) == pytest.approx([9.005, 3.005])


def test_failed_base_leaves_the_parts_without_losses(tmp_path):
    def fail_base(cell, run):
        return {"status": "wrong"} if cell.nodes == 1 else {}

    results = write_planted_results(tmp_path, "driver", override_fields=fail_base)
    assert list(get_fit_rows(results).index) == [3, 4]
    assert results.breakdown["loss"].isna().all()
    assert describe_bottlenecks(results) == []


def test_csv_file_equals_the_table(tmp_path):
    write_planted_results(tmp_path, "driver")
    expected = write_tables(tmp_path).breakdown
    actual = pd.read_csv(tmp_path / "breakdown.csv", dtype={"items": "Int64"})
    assert list(actual.columns[:5]) == ["case", "engine", "nodes", "cores", "phase"]
    assert list(actual["bottleneck"].dropna()) == ["driver"] * 4
    pd.testing.assert_frame_equal(actual.drop(columns="bottleneck"), expected.drop(columns="bottleneck"))
