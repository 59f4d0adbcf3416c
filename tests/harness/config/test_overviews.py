"""Several cases in one table and figure."""

import json
from pathlib import Path

import numpy as np
import pytest

from harness import load_results
from harness.report.builder import build_report
from harness.report.model import group_cases, label_results
from harness.report.overviews import create_overview_renderers
from tests.harness.fake_cluster import FakeCluster
from tests.harness.report.result_sets import SPECIAL_CHARACTERS
from tests.harness.simulated import make_cell, write_results

SCORES = [0.5, 0.7, 0.9, 0.7]  # mean 0.7, and a standard error of sqrt(0.08 / 3) / 2


def write_study(directory, params, *, engines=("tuned",), sizes=(1,), runs=None, **overview):
    """Write a result set with `params` by case. A fit takes k / size seconds, and scores k times SCORES."""
    cells = [make_cell(size, engine, case) for case in params for engine in engines for size in sizes]
    cases = [
        {"name": case, "workload": "span", "params": case_params, "warmups": 1}
        for case, case_params in params.items()
    ]
    defaults = {"name": "o", "cases": list(params), "across": "k", "show": "fit"}
    return write_results(
        directory,
        {cell: np.full((runs or {}).get(cell.case, 4), params[cell.case]["k"] / cell.size) for cell in cells},
        runs_per_round=2,
        override_fields=lambda cell, run: {"recorded": {"score": params[cell.case]["k"] * SCORES[run]}},
        plan={"cases": cases, "overviews": [defaults | overview]},
    )


def create_renderer(results):
    [renderer] = create_overview_renderers(
        [curve for case in group_cases(label_results([results])) for curve in case.curves]
    )
    return renderer


def test_statistics_are_shown_with_the_published_value_at_the_same_x(tmp_path):
    show = {"Best": "max of score", "Mean": "score", "Error": "sem of score", "All": "sum of fit"}
    paper = {"source": "P", "at": [10, 1], "figures": {"": {"Mean": [6.5, 0.65]}}}
    table = create_renderer(
        write_study(tmp_path, {"b": {"k": 10}, "a": {"k": 1}}, show=show, published=paper)
    ).build_table()
    assert table.headings == ["k", "Runs", "Max", "Ours", "Paper", "Sem", "Sum"]
    assert table.rows == [
        ("1", "4", "0.9000", "0.7000 ± 0.1633", "0.65", "0.08165", "4.000"),
        ("10", "4", "9.0000", "7.0000 ± 1.6330", "6.50", "0.81650", "40.000"),
    ]


def test_lines_are_named_by_their_distinguishing_params(tmp_path):
    params = {
        f"{method}{steps}{k}": {"k": k, "twice_k": 2 * k, "method": method, "steps": steps, "same": 1}
        for method, steps in [("x", 1), ("y", 1), ("y", 2)]
        for k in (2, 3)
        if (method, k) != ("x", 3)
    }
    table = create_renderer(write_study(tmp_path, params, decimals=2)).build_table()
    assert [heading for heading, _ in table.groups] == ["", "x, steps=1", "y, steps=1", "y, steps=2"]
    assert table.rows == [("2", *["2.00 ± 0.00"] * 3), ("3", "\N{EN DASH}", *["3.00 ± 0.00"] * 2)]


def test_identical_cases_get_separate_lines(tmp_path):
    table = create_renderer(write_study(tmp_path, {"a": {"k": 2}, "b": {"k": 2}})).build_table()
    assert [heading for heading, _ in table.groups] == ["", "a", "b"]


def test_sum_is_missing_if_a_run_is_missing(tmp_path):
    results = write_study(tmp_path, {"a": {"k": 1}, "b": {"k": 2}}, runs={"b": 2}, show="sum of fit")
    assert create_renderer(results).build_table().rows == [("1", "4", "4.000"), ("2", "2", "\N{EN DASH}")]


def test_other_varying_params_and_unmatched_published_values_are_reported(tmp_path):
    paper = {"source": "P", "figures": {"mien": {"fit": [1]}}}
    renderer = create_renderer(
        write_study(tmp_path, {"a": {"k": 1, "m": "x"}, "b": {"k": 2, "m": "y"}}, published=paper)
    )
    assert "These also vary along a line: m." in renderer.build_table().notes
    assert renderer.build_table().caption == "o."
    assert renderer.list_problems() == ["o: the published figures of 'mien' match no line and x value."]


def test_wide_time_range_gets_a_log_axis_with_plain_numbers(tmp_path):
    [figure_spec] = create_renderer(
        write_study(tmp_path, {"a": {"k": 1}, "b": {"k": 100}}, show={"T (s)": "fit"})
    ).list_figures()
    [axes] = figure_spec.draw().figure.axes
    assert (axes.get_ylabel(), axes.yaxis.get_major_formatter()(10)) == ("T (s, log scale)", "10")


def test_each_engine_has_its_own_line_at_its_largest_size(tmp_path):
    results = write_study(
        tmp_path, {"a": {"k": 4}, "b": {"k": 8}}, engines=["tuned", "spark-tuned"], sizes=[1, 4]
    )
    [figure_spec] = create_renderer(results).list_figures()
    figure = figure_spec.draw().figure
    labels = [text.get_text() for text in figure.legends[0].get_texts()]
    assert labels == ["tuned on 4 cores", "spark-tuned on 4 nodes"]
    assert [bars.lines[0].get_xydata().tolist() for bars in figure.axes[0].containers] == [
        [[4, 1], [8, 2]]
    ] * 2


def test_score_interval_is_the_t_interval_over_runs(tmp_path):
    [figure_spec] = create_renderer(
        write_study(tmp_path, {"a": {"k": 1}, "b": {"k": 2}}, show="score")
    ).list_figures()
    [bars] = figure_spec.draw().figure.axes[0].containers
    half_width = 3.182446 * (0.08 / 3) ** 0.5 / 2
    np.testing.assert_allclose(
        bars.lines[2][0].get_segments()[0][:, 1], [0.7 - half_width, 0.7 + half_width], 1e-6
    )


@pytest.mark.filterwarnings("error")
def test_page_escapes_names_and_reports_missing_values(tmp_path):
    params = {"a": {"k": 1, "init": SPECIAL_CHARACTERS}, "b": {"k": 2, "init": "random"}}
    results = write_study(
        tmp_path,
        params,
        title=SPECIAL_CHARACTERS,
        across="init",
        show={SPECIAL_CHARACTERS: "score", "b": "scor"},
    )
    report = build_report([results], plotted_cases=["a"])
    assert [problem for problem in report.problems if "lacks the outputs" not in problem] == [
        f"{SPECIAL_CHARACTERS}: no counted run has a value for scor."
    ]
    assert {"o_overview_table.tex", "o_overview_score.pdf"} <= set(report.files)
    assert b"<img src=x" not in report.page


def write_plan(**overview):
    np.save("table.npy", np.arange(60).reshape(20, 3))
    grid = {"workload": "kmeans", "data": "table.npy", "engines": "spark-tuned", "grid": {"k": [2, 3]}}
    cases = [grid, {"workload": "calibrate"}, grid | {"name": "alone", "engines": "tuned"}]
    defaults = {"name": "o", "cases": "kmeans", "across": "k", "show": "fit"}
    Path("plan.yaml").write_text(json.dumps({"runs": 1, "cases": cases, "overviews": [defaults | overview]}))
    return "plan.yaml"


@pytest.mark.parametrize(
    ("overview", "message"),
    [
        ({"cases": "kmean"}, "there is no case 'kmean'. Did you mean 'kmeans'?"),
        ({"across": "kk"}, "case 'kmeans-k=2' has no 'kk'"),
        ({"cases": "calibrate", "across": "items"}, "case 'calibrate' has no 'items'"),
        ({"show": "best of sse"}, "'best' is unknown. Use one of mean, min"),
        ({"show": "max of "}, "show: name fit, predict or"),
        ({"show": {"A": "sse", "B": "mean of sse"}}, "the mean of sse is listed twice"),
        ({"shw": "sse"}, "shw is unknown"),
        ({"published": {"source": "P", "figures": {"": {"sse": [1]}}}}, "'sse' is not a heading"),
        ({"published": {"source": "P", "at": [2, 3], "figures": {"a": {"fit": [1]}}}}, "but `at` has 2"),
    ],
)
def test_invalid_overview_is_rejected_before_the_sweep(bench, overview, message):
    result = bench(write_plan(**overview))
    assert result.exit_code == 2
    assert message in result.stderr


def test_overview_reflects_options_and_resumed_runs(bench, monkeypatch):
    FakeCluster().install(monkeypatch)
    paper = {"source": "P", "figures": {"": {"fit": [1]}}}
    assert bench(write_plan(published=paper), "--engine=spark-tuned", "-pk=5", "--out=out").exit_code == 0
    assert bench("--resume", "out", "--runs=2").exit_code == 0
    table = create_renderer(load_results("out")).build_table()
    assert (table.headings, table.rows) == (["k", "Runs", "Mean"], [("5", "2", "3.000 ± 0.000")])
