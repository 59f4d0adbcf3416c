"""`harness.run_sweep` on the fake cluster."""

import asyncio
import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import harness
from harness import InputError, PreconditionError, RunsFailedError, load_results, run_sweep
from tests.harness.signals import send_signal, use_default_handlers
from tests.sweeps.bench import ROOT

WORKLOAD = """\
import settings
from workloads.contract import Engine, Params

class Settings(Params):
    size: int = settings.SIZE

class Job(Engine):
    def fit(self, seed):
        return {}
"""


def test_importing_the_package_imports_nothing_else():
    code = "import sys; known = set(sys.modules); import harness; print(*set(sys.modules) - known)"
    imported = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).split()
    assert [name for name in imported if name.partition(".")[0] not in sys.stdlib_module_names] == ["harness"]


def test_every_exported_name_resolves():
    assert all(getattr(harness, name).__name__ == name for name in harness.__all__)
    assert not hasattr(harness, "run_sweeps")


def test_a_dict_a_path_and_the_command_give_the_same_results(bench, cluster, plan):
    Path("plan.yaml").write_text(json.dumps(plan))
    assert bench("plan.yaml", "--runs=3", "--out=command").exit_code == 0
    expected = load_results("command")
    assert list(expected.summary["fit_speedup"]) == [1, 2]
    for source in (plan, Path("plan.yaml")):
        results = run_sweep(source, runs=np.int64(3), out=type(source).__name__)
        assert type(results) is type(expected)
        pd.testing.assert_frame_equal(results.summary, expected.summary)
        assert results.manifest["plan"] == expected.manifest["plan"]


def test_a_dry_run_of_a_builtin_plan_returns_its_cells_and_their_flags(cluster):
    cells = run_sweep("quick", nodes=[1, 3], engines="spark-tuned", runs=4, dry_run=True)
    assert set(zip(cells["nodes"], cells["runs"], cells["shared_cores"], strict=True)) == {
        (1, 4, False),
        (3, 4, True),
    }
    assert set(cells["synthetic"]) == {True, False}
    assert not Path("results").exists()


def test_an_estimate_returns_the_projected_seconds_or_the_failure(cluster, plan):
    [row] = run_sweep(plan, estimate=True).to_dict("records")
    assert (row["case"], row["fit_s"], row["max_s"]) == ("span", 6, 60)  # 2 cells x 3 attempts x 10 s
    cluster.get_status = lambda cell, run: "wrong"
    with pytest.raises(RunsFailedError, match=r"(?s)injected fault.*There is no estimate") as error:
        run_sweep(plan, estimate=True)
    assert error.value.results is None


def test_a_call_prints_nothing_and_leaves_the_process_unchanged(cluster, plan, capfd, monkeypatch):
    def get_process_state():
        return Path.cwd(), dict(os.environ), list(sys.path), sys.stdout, sys.stderr

    expected = get_process_state()
    with use_default_handlers(monkeypatch):
        results = run_sweep(plan)
    assert get_process_state() == expected
    assert tuple(capfd.readouterr()) == ("", "")
    assert results.path.parent == Path.cwd() / "results"


def test_progress_is_printed_on_request(cluster, plan, capsys):
    run_sweep(plan, progress=True)
    output = capsys.readouterr()
    assert output.out == ""
    assert "[2/2] span, spark-tuned" in output.err


def test_a_call_works_in_a_thread_and_in_an_event_loop(cluster, plan, monkeypatch):
    async def run_in_loop():
        return run_sweep(plan, out="loop")

    with use_default_handlers(monkeypatch), ThreadPoolExecutor(1) as pool:
        result_sets = [pool.submit(run_sweep, plan, out="thread").result(), asyncio.run(run_in_loop())]
    assert [results.summary["runs"].sum() for results in result_sets] == [4, 4]


def test_failed_runs_raise_with_the_results_and_a_resume_repeats_them(cluster, plan):
    cluster.get_status = lambda cell, run: "failed" if (cell.nodes, run.number) == (2, 1) else "ok"
    with pytest.raises(RunsFailedError, match="3 of 4 count") as error:
        run_sweep(plan, out="out")
    assert "failed: span, spark-tuned: injected fault" in str(error.value)
    assert f"run_sweep(resume={str(Path.cwd() / 'out')!r})" in error.value.__notes__[0]
    assert list(error.value.results.summary["runs"]) == [2, 1]

    cluster.get_status = lambda cell, run: "ok"
    cluster.timed_runs.clear()
    assert list(run_sweep(plan, out="out", resume=True).summary["runs"]) == [2, 2]
    assert cluster.timed_runs == [(2, 1)]
    assert list(run_sweep(resume="out", runs=3).summary["runs"]) == [3, 3]


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_keeps_the_finished_runs(cluster, plan, monkeypatch, signal_number):
    def get_status(cell, run):
        if len(cluster.timed_runs) == 3:
            send_signal(signal_number)
        return "ok"

    cluster.get_status = get_status
    with use_default_handlers(monkeypatch), pytest.raises(KeyboardInterrupt) as interrupt:
        run_sweep(plan, out="out")
    assert "run_sweep(resume=" in interrupt.value.__notes__[0]
    assert load_results("out").summary["runs"].sum() == 3


def test_rejections_name_keywords_instead_of_flags(cluster, plan):
    run_sweep(plan, out="out")
    with pytest.raises(InputError, match=r"^out: .* holds results.* `resume` continues them"):
        run_sweep(plan, out="out")
    with pytest.raises(PreconditionError, match=r"^cluster: there is no cluster named 'paper'"):
        run_sweep(plan, cluster="paper")


def test_a_second_call_reads_the_edited_plan_data_and_helper_module(cluster):
    Path("job.py").write_text(WORKLOAD)
    observed = []
    for version in (1, 2):
        Path("settings.py").write_text(f"SIZE = {version}\n")
        np.save("cube.npy", np.arange(80).reshape(4, 4, 5) * version)
        case = {"workload": "job.py", "data": "cube.npy", "warmups": 1}
        Path("plan.yaml").write_text(json.dumps({"nodes": 1, "runs": version, "cases": [case]}))
        results = run_sweep("plan.yaml", out=f"out-{version}")
        _, dataset = cluster.datasets[-1]
        observed.append((results.summary["runs"].item(), dataset.maximum, results.runs["size"].iloc[0]))
    assert observed == [(1, 79, 1), (2, 158, 2)]


def test_a_workload_that_exits_does_not_exit_the_caller(cluster):
    Path("job.py").write_text("import sys\nclass Job: ...\nsys.exit(3)\n")
    with pytest.raises(InputError, match="line 3: SystemExit"):
        run_sweep(workload="job.py", data="cube.npy")
