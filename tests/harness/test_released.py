"""Result sets of the first release load without loss. See tests/released/result_sets/README.md."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

from harness import load_results
from harness.cli import app

FIXTURES = Path(__file__).parents[1] / "released" / "result_sets"
RUN_KEY = ["case", "engine", "nodes", "cores", "round", "run"]


@pytest.fixture(autouse=True)
def _copy_fixtures(bench, tmp_path):
    shutil.copytree(FIXTURES, tmp_path, dirs_exist_ok=True)


def invoke_cli(*arguments):
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


def read_journal(directory):
    return [json.loads(line) for line in Path(directory, "runs.jsonl").read_text().splitlines()]


def read_files(directory):
    files = (path for path in Path(directory).rglob("*") if path.is_file())
    return {path.relative_to(directory): path.read_bytes() for path in files}


def assert_has_released_columns(frame, released_csv):
    """Later versions may add columns."""
    expected = pd.read_csv(released_csv)
    frame[list(expected.columns)].to_csv("actual.csv", index=False)
    pd.testing.assert_frame_equal(pd.read_csv("actual.csv"), expected, rtol=1e-12, atol=0)


def assert_has_every_run(directory, journal):
    runs = load_results(directory).runs
    columns = [*RUN_KEY, "status", "seed", "fit_s", "predict_s"]
    assert runs[columns].to_dict("records") == [{name: row[name] for name in columns} for row in journal]


@pytest.mark.parametrize(("name", "row_count"), [("finished", 12), ("interrupted", 7), ("unfetched", 3)])
def test_every_journal_row_is_loaded(name, row_count):
    journal = read_journal(name)
    assert len(journal) == row_count
    assert_has_every_run(name, journal)


@pytest.mark.parametrize("table", ["summary", "runs", "nodes"])
@pytest.mark.parametrize("name", ["finished", "interrupted"])
def test_tables_equal_those_that_the_release_wrote(name, table):
    assert_has_released_columns(getattr(load_results(name), table), FIXTURES / name / f"{table}.csv")


def test_released_set_has_no_breakdown_and_no_trace():
    assert load_results("finished").breakdown.empty
    result = invoke_cli("trace", "finished")
    assert result.exit_code == 2
    assert "release 0.1.0" in result.stderr


@pytest.mark.slow
@pytest.mark.parametrize(("arguments", "note_count"), [(["finished"], 0), (["interrupted", "unfetched"], 1)])
def test_report_is_written(arguments, note_count):
    """The note says that the outputs of `unfetched` are missing."""
    result = invoke_cli("report", *arguments, "--out", "new-report")
    assert (result.exit_code, len(result.stderr.splitlines())) == (0, note_count)
    assert "spark-tuned" in Path("new-report/report.html").read_text()
    assert list(Path("new-report/report").glob("*fit_time_nodes.png"))


def test_compare_shows_every_cell_and_phase():
    result = invoke_cli("compare", "finished", "interrupted")
    rows = [line.split() for line in result.stdout.splitlines() if line.startswith("kmeans")]
    assert result.exit_code == 0
    assert [(row[2][0], row[4]) for row in rows] == [(n, phase) for n in "12" for phase in ("fit", "predict")]


def test_a_result_set_passes_the_gate_against_itself():
    assert invoke_cli("compare", "finished", "finished", "--fail-slower", "5%").exit_code == 0


def test_resume_rewrites_the_tables_of_a_finished_sweep(bench):
    Path("finished/summary.csv").unlink()
    assert bench("--resume", "finished").exit_code == 0
    assert_has_released_columns(pd.read_csv("finished/summary.csv"), FIXTURES / "finished/summary.csv")
    assert read_journal("finished") == read_journal(FIXTURES / "finished")


@pytest.mark.parametrize("has_plan_file", [False, True])
def test_resume_fetches_everything_from_the_job_directory(bench, has_plan_file):
    if has_plan_file:
        manifest = Path("unfetched/manifest.json")
        manifest.write_text(manifest.read_text().replace("/home/user/study", str(Path.cwd())))
    [job] = (FIXTURES / "home/jobs").iterdir()
    journal = read_journal(job)
    assert len(journal) > len(read_journal("unfetched"))

    result = bench("--resume", "unfetched")

    # The remaining runs are rejected, since different code would time them than timed the fetched ones.
    assert (result.exit_code, "code has changed" in result.stderr) == (2, True)
    assert [{name: row[name] for name in journal[0]} for row in read_journal("unfetched")] == journal
    assert_has_every_run("unfetched", journal)
    assert len(pd.read_csv("unfetched/runs.csv")) == len(journal)
    for directory in ("logs", "outputs"):
        assert read_files(Path("unfetched", directory)) == read_files(job / directory) != {}
    assert not Path("unfetched/unfetched.json").exists()
    assert not Path("home/jobs", job.name).exists()
