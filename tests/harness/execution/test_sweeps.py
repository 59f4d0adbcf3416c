"""The Python API for sweeps, without the CLI."""

from pathlib import Path

import pytest

from harness import load_results
from harness.execution.listener import SweepListener
from harness.execution.sweeps import estimate_sweep, resume_sweep, start_sweep
from harness.planning.request import RunOptions
from infra.errors import PreconditionError
from tests.harness.fake_cluster import FakeCluster

OPTIONS = RunOptions(workload="calibrate", nodes="1-2", runs=2, warmups="1")
OUT = Path("out")


@pytest.fixture(autouse=True)
def cluster(bench, monkeypatch):
    return FakeCluster().install(monkeypatch)


def test_starting_resuming_and_estimating_print_nothing(capfd):
    assert start_sweep(OPTIONS, output_directory=OUT).is_successful
    resumed = resume_sweep(OUT, RunOptions(runs=3))
    assert resumed.is_successful
    assert load_results(resumed.directory).summary["runs"].tolist() == [3, 3]
    estimate = estimate_sweep(OPTIONS).estimate
    assert 0 < estimate.min_s < estimate.max_s
    assert tuple(capfd.readouterr()) == ("", "")


def test_output_directory_in_the_home_directory_is_expanded(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    assert start_sweep(OPTIONS, output_directory=Path("~/x")).directory == tmp_path / "user/x"
    assert resume_sweep(Path("~/x"), RunOptions(runs=3)).is_successful
    assert load_results(tmp_path / "user/x").summary["runs"].tolist() == [3, 3]
    assert not Path("~").exists()


def test_a_directory_of_an_unknown_user_is_rejected():
    directory = Path("~no-such-user/x")
    with pytest.raises(PreconditionError, match=f"^output_directory: '{directory}' names an unknown user"):
        start_sweep(OPTIONS, output_directory=directory)
    with pytest.raises(PreconditionError, match=f"^directory: '{directory}' names an unknown user"):
        resume_sweep(directory)


def test_a_dry_run_returns_the_sweep_and_writes_nothing(cluster):
    result = start_sweep(OPTIONS, output_directory=OUT, dry_run=True)
    assert [cell.nodes for cell in result.sweep.cells] == [1, 2]
    assert cluster.timed_runs == []
    assert not OUT.exists()


def test_the_listener_receives_every_attempt_of_an_unsuccessful_sweep(cluster):
    statuses = []

    class StatusRecorder(SweepListener):
        def on_attempt(self, attempt):
            if not attempt.warmup:
                statuses.append(attempt.status)

    cluster.get_status = lambda cell, run: "wrong" if (cell.nodes, run.number) == (2, 1) else "ok"
    assert not start_sweep(OPTIONS, output_directory=OUT, listener=StatusRecorder()).is_successful
    assert sorted(statuses) == ["ok", "ok", "ok", "wrong"]
