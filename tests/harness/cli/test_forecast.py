"""`bench forecast`, on simulated result sets whose times follow Amdahl's law."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from harness import load_results
from harness.analysis.flags import FLAGS
from harness.cli import app
from tests.harness.report.result_sets import make_times
from tests.harness.simulated import DATASET, make_cell, write_results


def make_fit_times(sizes=(1, 2, 3, 4), speed=1, **cell_fields):
    """At speed 1, the means on 1 to 4 nodes are 350, 190, 136.7 and 110 s, and that on 8 nodes is 70 s."""
    return {make_cell(size, **cell_fields): make_times((30 + 320 / size) / speed) for size in sizes}


def write_flavor(directory, speed=1, price=None, currency="EUR", **options):
    prices = {"worker": price, "baseline": price, "cluster": 99, "currency": currency}
    cluster = {"name": f"m1.{directory.name}", "price": None if price is None else prices}
    write_results(directory, make_fit_times(speed=speed), cluster=cluster, **options)


def parse_document(result):
    return json.loads(result.stdout, parse_constant=lambda name: pytest.fail(f"{name} is not JSON"))


@pytest.fixture(scope="module")
def flavors_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("flavors")
    write_flavor(directory / "small", price=3.6)
    write_flavor(directory / "large", speed=2, price=10.8)
    write_flavor(directory / "unpriced-small")
    write_flavor(directory / "unpriced-large", speed=2)
    write_flavor(directory / "dollars", price=1, currency="USD")
    write_flavor(directory / "other-data", price=1, currency="USD", data={"a": DATASET | {"checksum": "1"}})
    return directory


@pytest.fixture
def run_forecast(flavors_directory, tmp_path, monkeypatch):
    """Return a function that runs the command beside copies of the flavors' result sets, without figures."""
    shutil.copytree(flavors_directory, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setattr("harness.cli.forecast._write_figures", lambda *_: [])
    return lambda arguments: CliRunner().invoke(app, ["forecast", *arguments.split()], catch_exceptions=False)


def test_json_has_the_time_range_cost_and_holdout_error(run_forecast):
    result = run_forecast("small --nodes 8 --json")
    [row] = parse_document(result)["forecasts"]
    expected = {"case": "a", "engine": "spark-tuned", "nodes": 8, "basis": "extrapolated", "fit_s": 70}
    expected |= {"node_hours": 560 / 3600, "cost": 0.56, "cluster_cost": 0.63, "currency": "EUR"}
    expected |= {"holdout_nodes": 4, "holdout_measured_s": 110, "holdout_fit_s": 110, "holdout_error": 0}
    assert {key: row[key] for key in expected} == pytest.approx(expected)
    assert row["fit_low_s"] < 70 < row["fit_high_s"]
    assert (result.exit_code, result.stderr) == (0, "")


def test_default_size_is_twice_the_largest_and_a_missing_price_is_null(run_forecast):
    [row] = parse_document(run_forecast("unpriced-small ./unpriced-small --json"))["forecasts"]
    assert (row["nodes"], row["cost"], row["cluster_cost"], row["currency"]) == (8, None, None, None)
    assert "cost" not in run_forecast("unpriced-small").stdout


def test_measured_size_repeats_the_summary_and_others_are_labelled(run_forecast):
    write_results(Path("out"), make_fit_times((1, 2, 4)))
    rows = parse_document(run_forecast("out --nodes 2-3,5 --json"))["forecasts"]
    assert [row["basis"] for row in rows] == ["measured", "interpolated", "extrapolated"]
    expected = load_results("out").summary.loc[1, ["fit_mean", "fit_ci_low", "fit_ci_high"]]
    assert [rows[0][key] for key in ("fit_s", "fit_low_s", "fit_high_s")] == list(expected)


@pytest.mark.parametrize(
    ("fit_times", "options", "node_count", "expected"),
    [
        (make_fit_times(), {}, 9, "more than twice the largest measured size (4 nodes)"),
        (make_fit_times() | {make_cell(4): []}, {}, 8, "twice the largest measured size (3 nodes)"),
        (make_fit_times((2, 3, 4)), {}, 1, "below the smallest measured size (2 nodes)"),
        (make_fit_times((1, 4)), {}, 8, "fewer than three sizes"),
        (make_fit_times((1, 4)) | {make_cell(5): []}, {}, 8, "have counted runs (2 of 3 planned)"),
        ({make_cell(1): []}, {"plan": {"runs": 5}}, 2, "have counted runs (0 of 1 planned)"),
        (make_fit_times(engine="tuned"), {}, 8, "a single-worker engine"),
        (make_fit_times(), {"plan": {"scaling": "weak"}}, 8, "weak scaling"),
        (
            make_fit_times(),
            {"override_fields": lambda cell, run: {"spilled": cell.nodes < 3}},
            8,
            "spilled to disk on 1, 2 nodes",
        ),
    ],
)
def test_rejection_gives_the_reason_and_exits_2(run_forecast, fit_times, options, node_count, expected):
    write_results(Path("out"), fit_times, **options)
    result = run_forecast(f"out --nodes {node_count} --json")
    document = parse_document(result)
    assert (result.exit_code, document["forecasts"]) == (2, [])
    assert expected in document["rejected"][0]["reason"]
    assert expected in result.stderr


def test_rejections_do_not_affect_other_series_or_sizes(run_forecast):
    write_results(Path("out"), make_fit_times() | make_fit_times((1, 2), case="b"))
    result = run_forecast("out --nodes 8-11")
    assert (result.exit_code, " 70.0 " in result.stdout) == (0, True)
    assert "rejected: a, spark-tuned, --nodes 9-11: more than twice" in result.stderr
    assert "rejected: b, spark-tuned: fewer than three" in result.stderr


def test_flags_and_notes_accompany_the_numbers(run_forecast):
    fit_times = make_fit_times((1, 2)) | make_fit_times([3], shared_cores=True) | {make_cell(4): []}
    write_results(
        Path("out"), fit_times, data={"a": DATASET | {"synthetic": True}}, plan={"note": "Throttled."}
    )
    measured, extrapolated = parse_document(run_forecast("out --nodes 2,6 --json"))["forecasts"]
    assert [name for name in FLAGS if measured[name]] == ["synthetic"]
    assert [name for name in FLAGS if extrapolated[name]] == ["synthetic", "shared_cores"]
    notes = [
        "Throttled.",
        "30 of 40 planned runs completed; 10 not started.",
        "No run was counted on 4 nodes.",
    ]
    assert extrapolated["notes"] == notes
    output = run_forecast("out --nodes 6 --deadline 1h").stdout
    for text in (
        "a* ",
        " 6+ ",
        "+ nodes share cores",
        "a*, spark-tuned: the cheapest",
        "6 nodes+ of",
        *notes,
    ):
        assert text in output


def test_one_round_gives_a_range_with_a_note(run_forecast):
    write_results(Path("out"), make_fit_times(), runs_per_round=10)
    measured, extrapolated = parse_document(run_forecast("out --nodes 4,8 --json"))["forecasts"]
    assert (measured["fit_low_s"], measured["fit_high_s"]) == pytest.approx((108.9, 111.1))
    assert extrapolated["notes"][0].startswith("Only one round ran on 1, 2, 3, 4 nodes")


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("--deadline 1h", ("small", 3)),  # without the master's price, 1 node would be the cheapest
        ("--deadline 140s", ("small", 4)),  # the mean on 3 nodes is 137 s, but its interval ends at 154 s
        ("--deadline 95s", ("large", 3)),
        ("--deadline 1h --nodes 7-8", ("small", 7)),
    ],
)
def test_deadline_selects_the_cheapest_cluster_whose_range_meets_it(run_forecast, arguments, expected):
    result = run_forecast(f"large small {arguments} --json")
    [choice] = parse_document(result)["choices"]
    assert (result.exit_code, choice["cheapest"]["result_set"], choice["cheapest"]["nodes"]) == (0, *expected)


def test_deadline_must_hold_for_single_runs_and_not_only_for_their_mean(run_forecast, tmp_path):
    times = {make_cell(size): np.tile([70, 80, 85, 90, 100], 2) * 4 / size for size in (1, 2, 4)}
    write_results(tmp_path / "noisy", times)
    result = run_forecast("noisy --nodes 4 --deadline 90s --json")
    [forecast] = parse_document(result)["forecasts"]
    assert (result.exit_code, forecast["fit_high_s"], forecast["fit_p95_s"]) == (1, 85, 100)


def test_deadline_is_not_met_by_a_case_without_a_forecast(run_forecast, tmp_path):
    sizes_by_case = {"a": (1, 2, 4), "b": (1, 2)}
    times = {
        make_cell(size, case=case): [8 / size] * 10 for case, sizes in sizes_by_case.items() for size in sizes
    }
    write_results(tmp_path / "mixed", times)
    result = run_forecast("mixed --deadline 90s")
    assert (result.exit_code, "a, spark-tuned: the cheapest" in result.stdout) == (1, True)


def test_unreachable_deadline_exits_1_and_names_the_closest_cluster(run_forecast):
    result = run_forecast("small --deadline 1m")
    assert result.exit_code == 1
    assert "no cluster meets 60.0 s. The closest is 4 nodes of m1.small" in result.stdout
    assert parse_document(run_forecast("small --deadline 1m --json"))["choices"][0]["cheapest"] is None


def test_set_without_a_price_competes_only_if_no_set_has_one(run_forecast):
    output = run_forecast("small unpriced-large --deadline 1h").stdout
    assert "3 nodes of m1.small" in output
    assert "Not compared, since the cluster has no price: unpriced-large." in output
    output = run_forecast("unpriced-small unpriced-large --deadline 1h").stdout
    assert "3 nodes of m1.unpriced-large" in output
    assert "ranked by machine-hours" in output


def test_sets_with_different_data_do_not_compete(run_forecast):
    choices = parse_document(run_forecast("small other-data --deadline 1h --json"))["choices"]
    assert [choice["compared"] for choice in choices] == [["small"], ["other-data"]]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("small --nodes 0", "--nodes: '0' is not valid: write whole numbers"),
        ("small --deadline 90", "--deadline: '90' is not valid: write a duration with its unit"),
        ("small --deadline 0s", "greater than zero"),
        ("small --out figures", "--out names the directory for the figures of --deadline"),
        ("missing", "'missing' is not a result set"),
        (
            "small dollars --deadline 90s",
            "different currencies cannot be ranked: 'small' has 'EUR', 'dollars' has",
        ),
    ],
)
def test_invalid_input_exits_2(run_forecast, arguments, expected):
    result = run_forecast(arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    assert expected in result.stderr
