import shutil
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from harness.cli import app
from harness.report import write_report
from tests.harness.archive.study import write_study
from tests.harness.fake_cluster import FakeCluster


@pytest.fixture
def invoke(bench, monkeypatch):
    """Invokes any `bench` command in an empty directory. Reports are written, but without figures."""
    monkeypatch.setattr("harness.report.write_report", write_report)
    monkeypatch.setattr("harness.report.builder.Report.add_figure", lambda *_: None)
    return lambda *arguments, **options: CliRunner().invoke(
        app, list(map(str, arguments)), catch_exceptions=False, **options
    )


@pytest.fixture
def cluster(invoke, monkeypatch):
    """A fake cluster whose fit times have 2% of seeded noise."""
    rng = np.random.default_rng(0)
    return FakeCluster(get_fit_seconds=lambda cell, run: 6 / cell.nodes * rng.lognormal(0, 0.02)).install(
        monkeypatch
    )


@pytest.fixture
def study(invoke, cluster):
    """Runs the plan of `write_study` into `out`, and returns the directory of its inputs."""
    directory = write_study(Path("my study").absolute())
    result = invoke("run", directory / "plan.yaml", "--out", "out")
    assert result.exit_code == 0, result.stderr
    return directory


@pytest.fixture
def move_to_reviewer(tmp_path, monkeypatch):
    """Returns a function that deletes all but study.zip, and changes the directory and BENCH_HOME."""

    def move_archive():
        directory = tmp_path / "reviewer"
        old_directories = [path for path in tmp_path.iterdir() if path.is_dir()]
        directory.mkdir()
        shutil.move("study.zip", directory)
        monkeypatch.chdir(directory)
        monkeypatch.setenv("BENCH_HOME", str(tmp_path / "reviewer home"))
        for path in old_directories:
            shutil.rmtree(path)

    return move_archive


@pytest.fixture
def archive(study, invoke, move_to_reviewer):
    """study.zip, in the reviewer's directory."""
    result = invoke("archive", "out", "--out", "study.zip")
    assert result.exit_code == 0, result.stderr
    move_to_reviewer()
    return Path("study.zip")
