"""The breakdown of planted causes on real Spark, and its agreement with Spark's history server."""

import os
from pathlib import Path

import pytest

from harness.analysis.trace import select_run
from tests.sweeps.history_server import list_phase_tasks, start_history_server, sum_task_times

CASE = {
    "workload": str(Path(__file__).with_name("bottlenecks.py")),
    "data": "synthetic-particles:count=8,height=8,width=8",
    # Compression and checksums would be compute time, and `sync` makes a shuffle write wait for the disk.
    "spark": {
        "spark.shuffle.compress": False,
        "spark.shuffle.checksum.enabled": False,
        "spark.shuffle.sync": True,
    },
}
PHASES = ("fit", "predict")


@pytest.fixture(scope="module")
def results(bench, tmp_path_factory):
    case = CASE | {"engines": ["driver-imbalance", "shuffle-serialization"]}
    sweep = bench.run(tmp_path_factory.mktemp("breakdown"), plan={"nodes": [2], "runs": 1, "cases": [case]})
    assert sweep.exit_status == 0, sweep.stderr
    return sweep.load_results()


@pytest.mark.slow
def test_sleeps_are_attributed_to_their_parts(results):
    """A busy machine can lengthen any part, but cannot shorten a sleep."""
    rows = results.breakdown.query("engine == 'driver-imbalance'").set_index("phase")
    assert rows.loc["fit", "driver_s"] >= 1
    assert rows.loc["fit", "compute_s"] >= 0.5
    assert rows.loc["predict", "compute_s"] >= 0.75
    assert rows.loc["predict", "imbalance_s"] > rows.loc["fit", "imbalance_s"]
    assert rows[["jobs", "tasks", "shuffle_s"]].to_numpy().tolist() == [[1, 2, 0]] * 2
    assert rows["python_s"].isna().all()


@pytest.mark.slow
def test_totals_equal_those_of_the_history_server(results):
    attempt = select_run(results, engine="shuffle-serialization")
    with start_history_server(results.path) as get_json:
        tasks_by_phase = {phase: list_phase_tasks(get_json, attempt, phase) for phase in PHASES}
    for phase, tasks in tasks_by_phase.items():
        breakdown = attempt.breakdown[phase]
        expected = sum_task_times(tasks)
        assert breakdown.tasks == len(tasks)
        assert {name: 2 * getattr(breakdown, name) for name in expected} == pytest.approx(expected, abs=0.005)
    assert attempt.breakdown["fit"].shuffle_s > 0
    assert all(task["gettingResultTime"] > 0 for task in tasks_by_phase["predict"])


@pytest.mark.soak
def test_each_planted_cause_is_named(bench, tmp_path):
    """This needs an otherwise idle machine."""
    plan = {"nodes": [1, 2], "runs": 12, "rounds": 4, "cases": [CASE | {"warmups": 3}]}
    breakdown = bench.run(tmp_path, plan=plan).load_results().breakdown.query("nodes == 2")
    names = breakdown.groupby("engine")["bottleneck"].agg("-".join)
    assert (
        list(names)
        == list(names.index)
        == ["compute-scheduling", "driver-imbalance", "shuffle-serialization"]
    )


@pytest.mark.soak
def test_slow_worker_is_load_imbalance_and_parallel_sleep_has_no_bottleneck(bench, tmp_path):
    """This needs an otherwise idle machine."""
    slow_worker = str(Path(__file__).with_name("slow_worker.py"))
    cases = [
        {"workload": "calibrate", "params": {"serial_s": 0}, "warmups": 2},
        {"workload": slow_worker, "params": {"slow_core": min(os.sched_getaffinity(0))}, "warmups": 2},
    ]
    plan = {"nodes": [1, 2], "runs": 8, "rounds": 4, "cases": cases}
    breakdown = bench.run(tmp_path, plan=plan).load_results().breakdown
    assert list(breakdown.query("nodes == 2 and phase == 'fit'")["bottleneck"]) == [None, "imbalance"]
