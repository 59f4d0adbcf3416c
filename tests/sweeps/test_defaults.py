"""Rotation, automatic warm-up and contention under default settings, beside a busy process on every core."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack

import pytest

from infra.cluster import ROOT_PID_VARIABLE
from infra.providers.local.cores import count_cores

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux" or count_cores() < 2, reason="it pins two nodes"),
]

PLAN = {
    "nodes": [1, 2],
    "runs": 2,
    "cases": [{"workload": "calibrate", "params": {"serial_s": 0.3, "parallel_s": 0}}],
}


@pytest.fixture(scope="module")
def sweep(bench, tmp_path_factory):
    with ExitStack() as stack:
        for _ in os.sched_getaffinity(0):
            # With the lowest priority, they take only the time that the sleeping workload leaves.
            busy_process = stack.enter_context(
                subprocess.Popen(["nice", "-19", sys.executable, "-c", "while 1: 0"])
            )
            stack.callback(busy_process.kill)
        unset_root = ["env", "-u", ROOT_PID_VARIABLE]
        sweep = bench.run(
            tmp_path_factory.mktemp("defaults"),
            plan=PLAN,
            command_prefix=unset_root,
            use_default_schedule=True,
        )
    assert sweep.exit_status == 0, sweep.stderr
    return sweep


def test_rounds_rotate_over_all_workers(sweep):
    results = sweep.load_results()
    timed = results.runs.query("not warmup").sort_values(["nodes", "round"])
    both_nodes = ["node-1", "node-2"]
    assert list(map(json.loads, timed["workers"])) == [["node-1"], ["node-2"], both_nodes, both_nodes]
    monitored = results.nodes.query("not warmup and nodes == 1 and node != 'master'").sort_values("round")
    assert monitored["node"].tolist() == both_nodes


def test_each_application_warms_up_repeatedly(sweep):
    warmup_counts = sweep.load_results().runs.query("warmup").groupby("application").size()
    assert len(warmup_counts) == 4
    assert warmup_counts.between(7, 30).all()


def test_contended_run_is_repeated_and_then_flagged(sweep):
    results = sweep.load_results()
    timed = results.runs.query("not warmup")
    assert timed[["status", "attempt", "contended"]].to_numpy().tolist() == [["ok", 3, True]] * 4
    assert (timed["cpu_foreign"] > 0).all()
    assert results.summary["contended"].all()
    assert "@ contended: other processes" in sweep.stdout
    assert (
        "Contended: other processes"
        in (sweep.output_directory / "report/calibrate_table_spark-tuned.tex").read_text()
    )
