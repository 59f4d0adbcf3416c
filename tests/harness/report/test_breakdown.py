"""The breakdown's figures and tables, and `bench trace`, on a result set with a hand-written event log."""

import gzip
import json
import shutil

import pytest
from typer.testing import CliRunner

from harness.cli import app
from harness.report import write_report
from harness.report.breakdown_charts import draw_breakdown, draw_timeline
from harness.report.breakdown_tables import build_breakdown_tables
from tests.harness.report.result_sets import get_single_case, write_planted_results
from tests.harness.spark_events import make_executor_event, make_job_events, make_task_event

MEDIAN_RUN = 4
LOG_NAME = "logs/app.events.gz"


@pytest.fixture
def results(tmp_path):
    """Each 2-node fit has 1 s of driver time, then two overlapping jobs with a task of 4 s on every slot."""

    def get_fields(cell, run):
        fit = {"start_ms": 10_000 * run, "tasks": 4, "driver_s": 1, "compute_s": 4}
        predict = {"start_ms": 10_000 * run + 6000, "tasks": 0, "driver_s": 0.5}
        fields = {"application": "app", "workers": ["a", "b"], "breakdown": {"fit": fit, "predict": predict}}
        return fields if cell.nodes == 2 else {}

    events = [make_executor_event("0", "a"), make_executor_event("1", "b")]
    for run in range(10):
        start_ms = 10_000 * run + 1000
        events += make_job_events(2 * run, start_ms, start_ms + 4000)
        events += make_job_events(2 * run + 1, start_ms + 1, start_ms + 4000)
        events += [make_task_event(executor, start_ms, start_ms + 4000, run_ms=4000) for executor in "0011"]
    results = write_planted_results(tmp_path / "results", sizes=(1, 2), override_fields=get_fields)
    (results.path / "logs").mkdir()
    lines = "".join(json.dumps(event) + "\n" for event in events)
    (results.path / LOG_NAME).write_bytes(gzip.compress(lines.encode()))
    return results


@pytest.fixture
def run_trace(results, monkeypatch):
    monkeypatch.setattr("signal.signal", lambda *_: None)
    return lambda *arguments: CliRunner().invoke(
        app, ["trace", str(results.path), *map(str, arguments)], catch_exceptions=False
    )


def test_bars_are_stacked_beside_the_load_time(tmp_path):
    [curve] = get_single_case(write_planted_results(tmp_path)).curves
    load, fit, _ = draw_breakdown(curve).figure.axes
    bars = {(bar.get_gid(), round(bar.get_center()[1])): bar for bar in fit.patches}
    assert [bar.get_width() for bar in load.patches] == [1, 1, 1]
    assert [bars["compute", row].get_x() for row in range(3)] == pytest.approx([1, 1, 1])
    assert [bars["compute", row].get_width() for row in range(3)] == pytest.approx([8, 4, 2])


def test_timeline_shows_the_median_run_by_slot(results):
    plot = draw_timeline(get_single_case(results).curves[0])
    fit = plot.figure.axes[0]
    extents = {
        collection.get_gid(): [path.get_extents() for path in collection.get_paths()]
        for collection in fit.collections
    }
    assert plot.title == f"run {MEDIAN_RUN} on 2 nodes"
    assert [label.get_text() for label in fit.get_yticklabels()] == ["driver", "a", "b"]
    assert [(box.x0, box.x1) for box in extents["driver"]] == [(0, 1)]
    assert [box.x0 for box in extents["compute"]] == [1] * 4
    assert len({box.y0 for box in extents["compute"]}) == 4


def test_tables_have_the_times_and_the_losses(tmp_path):
    times, losses = build_breakdown_tables(get_single_case(write_planted_results(tmp_path)))
    assert times.headings[:6] == ["Phase", "Nodes", "Load", "Total", "Driver", "Compute"]
    assert "Python" not in times.headings
    assert times.rows[2][:6] == ("fit", "4", "1.000", "3.000", "1.000", "2.000")
    # The driver times of the two rounds are 0.99 and 1.01 s: 12.706 * 0.01 * (0.75 - 0.25) / 3 = 0.021.
    assert losses.rows[1][:4] == ("fit", "4", "25%", "25.0±2.1")
    assert losses.rows[1][-1] == "driver"


@pytest.mark.usefixtures("skip_figure_export")
def test_case_opens_with_its_bottleneck_and_needs_no_logs(tmp_path):
    [problem] = write_report([write_planted_results(tmp_path)], tmp_path)
    assert "span-map" in problem  # a simulated result set has no outputs
    page = (tmp_path / "report.html").read_text()
    assert page.partition("<li>")[2].startswith(
        "spark-tuned: Of the 25% lost on 4 nodes, 25 points (23 to 27)"
    )
    assert "report/a_breakdown_spark-tuned.pdf" in page
    assert "a_timeline" not in page


def test_trace_has_a_track_for_each_slot_and_concurrent_job(results, run_trace):
    result = run_trace()
    path = results.path / f"traces/a_spark-tuned_2-nodes_run-{MEDIAN_RUN}.json"
    assert (result.exit_code, result.stdout) == (0, f"Trace: {path}\n")
    events = json.loads(path.read_text())["traceEvents"]
    names = {event["tid"]: event["args"]["name"] for event in events if event["ph"] == "M"}
    slices = [
        (names[event["pid"]], names[event["tid"]], event["name"], event["ts"])
        for event in events
        if event["ph"] == "X"
    ]
    assert slices == [
        ("driver", "phases", "fit", 0),
        ("driver", "jobs 1", "job 8", 1_000_000),
        ("driver", "jobs 2", "job 9", 1_001_000),
        *((worker, f"slot {slot}", "stage 0", 1_000_000) for worker in "ab" for slot in (1, 2)),
        ("driver", "phases", "predict", 6_000_000),
    ]


def test_trace_replaces_only_a_trace(results, run_trace, tmp_path):
    path = tmp_path / "run.json"
    assert [run_trace("--run", run, "--out", path).exit_code for run in (0, 9)] == [0, 0]
    assert json.loads(path.read_text())["otherData"]["run"] == 9
    manifest = results.path / "manifest.json"
    content = manifest.read_bytes()
    result = run_trace("--out", manifest)
    assert (result.exit_code, manifest.read_bytes()) == (2, content)
    assert "is not a trace" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--case", "b"], "case=b. Choose from: a."),
        (["--engine", "tuned"], "engine=tuned. Choose from: spark-tuned."),
        (["--nodes", 3], "nodes=3. Choose from: 1, 2."),
        (["--run", 10], "run=10. Choose from: 0, 1, 2,"),
    ],
)
def test_trace_of_an_unknown_run_lists_the_choices(run_trace, arguments, message):
    result = run_trace(*arguments)
    assert result.exit_code == 2
    assert message in result.stderr


def test_trace_is_refused_without_all_of_its_tasks(results, run_trace):
    log = results.path / LOG_NAME
    log.write_bytes(log.read_bytes()[:200])
    assert "it has 0 of the 4 tasks of the fit" in run_trace().stderr
    shutil.rmtree(log.parent)
    assert run_trace().exit_code == 2
    assert not (results.path / "traces").exists()
