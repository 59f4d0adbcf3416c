"""Result sets with one-phase jobs and with scripts."""

import re

import pytest
from typer.testing import CliRunner

from harness.analysis.conclusions import describe_scaling
from harness.analysis.summary_text import format_summary
from harness.cli import app
from tests.harness.simulated import make_cell, write_results

START_UP_S = 12


def write_jobs(directory, *cases, run_count=10, work_s=12, **fields):
    """The case `model` has both phases, `query` has only a fit, and `script` also has a start-up time."""

    def get_fields(cell, run):
        return ({"work_s": work_s / cell.nodes} if cell.case == "script" else {}) | fields

    times = {
        make_cell(size, case=case): [work_s / size + START_UP_S * (case == "script")] * run_count
        for case in cases
        for size in (1, 2, 3)
    }
    one_phase_engines = {case: ["spark-tuned"] for case in cases if case != "model"}
    return write_results(directory, times, override_fields=get_fields, one_phase_engines=one_phase_engines)


@pytest.mark.parametrize("fields", [{}, {"status": "failed"}])
def test_a_one_phase_job_has_no_predict_or_work_anywhere(tmp_path, fields):
    results = write_jobs(tmp_path, "query", **fields)
    for table in (results.runs, results.summary, results.scaling):
        assert re.findall(r"predict|\bwork_", table.to_csv()) == []
    assert results.series[0].base.phases == ("fit",)
    assert "predict" not in str(format_summary(results))


def test_a_script_of_the_first_release_has_no_predict_columns(tmp_path):
    fields = {"predict_s": None, "unchecked": True}
    results = write_results(tmp_path, {make_cell(1): [1, 1]}, override_fields=lambda *_: fields)
    assert (results.timers, "predict_mean" in results.summary) == (("fit",), False)


def test_work_has_the_statistics_of_fit_but_is_not_billed_again(tmp_path):
    results = write_jobs(tmp_path, "script")
    summary = results.summary
    assert [name.replace("fit", "work") for name in summary.filter(regex="^fit_")] == list(
        summary.filter(regex="^work_")
    )
    largest = summary.iloc[-1]
    assert largest[["fit_speedup", "work_speedup", "work_mean", "work_efficiency"]].tolist() == [1.5, 3, 4, 1]
    assert largest["node_hours"] == pytest.approx(3 * 16 / 3600)
    assert results.scaling["phase"].tolist() == ["fit", "work"]
    assert results.scaling["serial_fraction"].tolist() == pytest.approx([0.5, 0], abs=1e-9)
    assert describe_scaling(results.series)[0].text.endswith(
        "the script is 3.00 times as fast on 3 nodes (95% interval 3.00 to 3.00): 4.00 s against 12.0 s."
    )


def test_a_mixed_result_set_shows_each_cases_own_timers(tmp_path):
    results = write_jobs(tmp_path, "model", "query", "script")
    summary = format_summary(results)
    assert summary.headers[5::2] == ["fit (s)", "predict (s)", "work (s)"]
    assert [row[6::2] for row in summary.rows[2::3]] == [
        ["3.00", "3.00", "-"],
        ["3.00", "-", "-"],
        ["1.50", "-", "3.00"],
    ]
    assert results.summary["node_hours"].notna().all()


def test_recorded_work_is_renamed_only_beside_a_script(tmp_path):
    recorded = {"work": 7, "work_s": 8}
    summary = write_jobs(tmp_path / "a", "query", recorded=recorded).summary
    assert summary[["work_mean", "work_s_mean"]].iloc[0].tolist() == [7, 8]
    summary = write_jobs(tmp_path / "b", "script", recorded=recorded).summary
    assert summary[["work_mean", "recorded_work_mean", "recorded_work_s_mean"]].iloc[0].tolist() == [12, 7, 8]


def test_the_gate_sees_a_slowdown_that_the_start_up_hides(bench, tmp_path):
    write_jobs(tmp_path / "old", "script")
    write_jobs(tmp_path / "new", "script", work_s=12.96)
    result = CliRunner().invoke(app, ["compare", "old", "new", "--fail-slower", "5%"])
    assert (result.exit_code, result.stderr.count("work is 8.0% slower")) == (1, 3)
    assert ("fit is" in result.stderr, "predict" in result.stdout) == (False, False)
