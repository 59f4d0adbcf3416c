"""`bench compare` with --old and --new."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from harness.analysis.cell_matching import match_cells, parse_selector
from harness.analysis.comparison import compare_results
from harness.cli import app
from tests.harness.simulated import make_cell, simulate_times, write_results

PARTITIONS = "spark.sql.shuffle.partitions"
CELLS = [
    make_cell(size, engine, case) for case in "ab" for engine in ("spark", "tuned") for size in (1, 2, 4)
]


def run_compare(*arguments):
    return CliRunner().invoke(app, ["compare", *arguments], catch_exceptions=False)


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["kmeans-k=8"], {"case": "kmeans-k=8"}),
        (["a, b=1, 4x2"], {"case": "a, b=1", "nodes": "4", "cores": "2"}),
        (["case=4x2,engine = tuned", "cores=4"], {"case": "4x2", "engine": "tuned", "cores": "4"}),
        (["4 \N{MULTIPLICATION SIGN} 2"], {"nodes": "4", "cores": "2"}),
    ],
)
def test_selector_syntax(texts, expected):
    assert parse_selector(texts, "--old") == expected


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("a,engine=spark", "b", [(f"a spark {size}x2", f"b spark {size}x2") for size in (1, 2, 4)]),
        ("2x2", "1x4", [(f"{case} spark 2x2", f"{case} tuned 1x4") for case in "ab"]),
        ("a,nodes=2", "nodes=4", [("a spark 2x2", "a spark 4x2")]),
        ("b,engine=spark,nodes=4", "engine=tuned,cores=4", [("b spark 4x2", "b tuned 1x4")]),
    ],
)
def test_cells_are_paired_by_the_keys_that_vary(old, new, expected):
    pairs = match_cells(CELLS, CELLS, parse_selector([old], ""), parse_selector([new], "")).pairs
    assert [tuple(f"{c.case} {c.engine} {c.nodes}x{c.cores}" for c in pair) for pair in pairs] == expected


def test_different_cases_are_paired_only_if_they_are_named():
    selector = {"nodes": "2"}
    assert match_cells([make_cell(2)], [make_cell(2, case="b")], selector, selector).pairs == []


@pytest.fixture
def sweep(bench):
    """The case `many` is 10% slower than `few`, which is far less than the variation between seeds."""
    rng = np.random.default_rng(0)
    work = rng.lognormal(0, 0.5, 50)
    times = {
        make_cell(size, case=case): work * simulate_times(rng, mean / size, 0.01, 0.002)
        for case, mean in (("few", 10), ("many", 11))
        for size in (1, 2)
    }
    cases = [
        {"name": name, "workload": "span", "params": {}, "warmups": 1, "spark": {PARTITIONS: value}}
        for name, value in (("few", "8"), ("many", "200"))
    ]
    return write_results(Path("sweep"), times, plan={"cases": cases})


def test_two_cases_of_one_sweep_are_compared_at_each_size(sweep):
    result = run_compare("sweep", "--old", "few", "--new", "many")
    rows = [" ".join(line.split()) for line in result.stdout.splitlines() if " fit " in line]
    assert [row.partition(" fit ")[0] for row in rows] == [
        f"few -> many spark-tuned {nodes} 2 8 -> 200" for nodes in (1, 2)
    ]
    assert all(row.endswith("slower") for row in rows)
    assert f"few -> many: spark.{PARTITIONS} was '8', and is now '200'" in result.stdout
    assert "Only in" not in result.stdout


@pytest.mark.parametrize(("old", "new", "status"), [("few", "many", 1), ("many", "few", 0)])
def test_the_gate_applies_to_the_selected_cells(sweep, old, new, status):
    assert run_compare("sweep", "--old", old, "--new", new, "--fail-slower", "5%").exit_code == status


def test_the_interval_within_a_sweep_is_that_of_its_speedup(bench):
    rng = np.random.default_rng(1)
    times = {make_cell(size): simulate_times(rng, 10 / size, 0.05, 0.02) for size in (1, 2)}
    results = write_results(Path("sweep"), times, one_phase_engines={"a": ["spark-tuned"]})
    [change] = compare_results(results, results, {"nodes": "2"}, {"nodes": "1"}).changes
    expected = results.summary[["fit_speedup", "fit_speedup_ci_low", "fit_speedup_ci_high"]].iloc[1]
    assert list(change.ratio) == pytest.approx(expected.tolist())


@pytest.mark.parametrize(("worker_factors", "verdict"), [([1, 1], "slower"), ([1, 1.2], "no evidence")])
def test_two_shapes_differ_only_beyond_the_variation_between_their_workers(bench, worker_factors, verdict):
    rng = np.random.default_rng(2)

    def add_noise(times):
        return times * simulate_times(rng, 1, 0.01, 0.002)

    write_results(Path("narrow"), {make_cell(size, rotation=4): add_noise(40 / size) for size in (1, 4)})
    one_node, two_nodes = (replace(make_cell(size, rotation=2), cores=4) for size in (1, 2))
    one_node_times = 20 * np.take(worker_factors, np.arange(50) // 5 % 2)
    write_results(Path("wide"), {one_node: add_noise(one_node_times), two_nodes: add_noise(12)})
    result = run_compare("narrow", "wide", "--old", "4x2", "--new", "2x4")
    [row] = [" ".join(line.split()) for line in result.stdout.splitlines() if " fit " in line]
    assert row.startswith("a spark-tuned 4 -> 2 2 -> 4 fit 10.0 12.0")
    assert row.endswith(verdict)


def test_sizes_of_a_weak_scaling_sweep_are_flagged_as_different_work(bench):
    times = {make_cell(size, copies=size): [10] * 10 for size in (1, 2)}
    write_results(Path("sweep"), times, plan={"scaling": "weak"})
    assert "\na~ " in run_compare("sweep", "--old", "nodes=1", "--new", "nodes=2").stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "Name a second result set"),
        (["--new=few"], "Name a second result set"),
        (["--old=few", "--new=few"], "select the same cells"),
        (["--old=fwe", "--new=many"], "--old: no cell has case 'fwe'. Choose from: few, many"),
        (["--old=2x2", "--new=1x4"], "--new: no cell has cores '4'. Choose from: 2."),
        (["--old=2x2,nodes=1", "--new=many"], "--old: nodes is given twice"),
    ],
)
def test_an_invalid_selection_is_rejected(sweep, options, message):
    result = run_compare("sweep", *options)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
