"""The built-in plans that reproduce a paper."""

from pathlib import Path

import numpy as np
import pytest

from harness import load_results
from harness.report.model import group_cases, label_results
from harness.report.tables import build_published_tables
from tests.harness.fake_cluster import FakeCluster

SPARK_SWEEP = ("haut2016", "--engine", "spark-reference", "--runs", "1", "--out", "out")


@pytest.mark.parametrize(
    ("plan", "message"),
    [
        ("haut2016", "bench data fetch indian-pines-large\n"),
        ("aliguliyev", "bench data fetch poker-hand\n"),
        ("myasnikov", "bench data fetch salinas\n"),
        ("csci6900", "must be downloaded manually"),
    ],
)
def test_missing_data_is_rejected_with_fetch_instructions(bench, plan, message):
    result = bench(plan, "--dry-run")
    assert result.exit_code == 2
    assert message in result.stderr


@pytest.mark.parametrize("plan", ["bejarano2011", "aliguliyev", "myasnikov", "csci6900"])
def test_every_case_has_a_stand_in(bench, plan):
    result = bench(plan, "--stand-in", "--dry-run")
    cells = [line for line in result.stdout.splitlines() if "tuned" in line or "reference" in line]
    assert (result.exit_code, {line.split()[0][-1] for line in cells}) == (0, {"^"})


def test_builtin_plan_cores_are_capped_but_explicit_cores_are_not(bench):
    result = bench("haut2016", "--stand-in", "--dry-run")
    assert "Cores stop at 2" in result.stderr
    assert "8 cells x 50 runs" in result.stdout
    assert "more than this machine has" in bench("haut2016", "--stand-in", "--cores", "1-4").stderr


@pytest.mark.parametrize(("options", "cores"), [((), "2"), (("--cores=1",), "1")])
def test_case_cores_are_capped_and_overridden_by_the_option(bench, options, cores):
    rows = map(str.split, bench("aliguliyev", "--stand-in", "--dry-run", *options).stdout.splitlines())
    cores_by_case = {row[0]: row[3] for row in rows if "k=3" in row[0]}
    assert (cores_by_case["parallel-k=3*^"], cores_by_case["kmeans-k=3*^"]) == (cores, "1")


def test_published_values_are_shown_and_a_stand_in_has_no_ratio(bench, monkeypatch):
    FakeCluster(get_fit_seconds=lambda cell, run: 16.9402 / cell.nodes).install(monkeypatch)
    assert "\nlarge*^ " in bench(*SPARK_SWEEP, "--stand-in").stdout
    assert bench("--resume", "out", "--stand-in", "--runs", "2").exit_code == 0
    results = load_results("out")
    assert results.summary["stand_in"].tolist() == [False, False, True, True]
    [small], [large] = map(build_published_tables, group_cases(label_results([results])))
    assert [row[:6] for row in small.rows] == [
        ("1", "indian-pines", "21025", "16.940 ± 0.000", "8.4701", "2.00"),
        ("2", "indian-pines", "21025", "8.470 ± 0.000", "5.7111", "1.48"),
    ]
    assert large.headings == ["Nodes", "data", "items", *["Ours", "Paper"] * 3, "Paper", "Paper"]
    assert all(
        message in " ".join(large.notes) for message in ("A stand-in", "lazy call", "neither accuracy")
    )


@pytest.mark.parametrize(
    "options", [("--data", "cube.npy"), ("--stand-in", "--every=2"), ("--stand-in", "-pk=3")]
)
def test_changed_data_or_params_drop_the_published_values(bench, monkeypatch, options):
    FakeCluster().install(monkeypatch)
    np.save("cube.npy", np.arange(400).reshape(10, 10, 4))
    assert bench(*SPARK_SWEEP, *options).exit_code == 0
    assert ["published" in case for case in load_results("out").manifest["plan"]["cases"]] == [False] * 2


@pytest.mark.parametrize(
    ("stand_in", "message"),
    [
        ("", "no case of this plan has"),
        ("{dta: a}", "stand_in.dta is unknown"),
        ("{every: 2}", "data is missing"),
    ],
)
def test_invalid_stand_in_is_rejected(bench, stand_in, message):
    Path("plan.yaml").write_text(f"cases:\n- workload: span\n  data: far.mrcs\n  stand_in: {stand_in}")
    assert message in bench("plan.yaml", "--stand-in").stderr


def test_stand_in_param_replaces_the_grid_values(bench):
    case = (
        "{workload: kmeans, data: far.mat, grid: {k: [2, 3]}, stand_in: {data: indian-pines, params: {k: 5}}}"
    )
    Path("plan.yaml").write_text(f"cases: [{case}]")
    assert "1 cell x" in bench("plan.yaml", "--stand-in", "--engine=tuned", "--dry-run").stdout


@pytest.mark.parametrize(
    ("options", "engine", "message"),
    [("", "tunde", "published: 'tunde' is unknown"), ("grid: {k: [2, 3]},", "tuned", "every case of a grid")],
)
def test_published_values_without_a_matching_cell_are_rejected(bench, options, engine, message):
    paper = f"{{source: P, figures: {{{engine}: {{fit: [1]}}}}}}"
    Path("plan.yaml").write_text(
        f"cases: [{{workload: kmeans, data: indian-pines, {options} published: {paper}}}]"
    )
    assert message in bench("plan.yaml").stderr


def test_resume_with_an_unchanged_param_keeps_the_published_values(bench, monkeypatch):
    FakeCluster().install(monkeypatch)
    assert bench(*SPARK_SWEEP, "--stand-in").exit_code == 0
    assert bench("--resume", "out", "--runs=2", "-prestarts=10").exit_code == 0
    assert ["published" in case for case in load_results("out").manifest["plan"]["cases"]] == [True] * 2
