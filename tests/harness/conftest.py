from functools import cache
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

# The CLI imports these lazily. They must import `write_report` before the `bench` fixture replaces it.
import harness.archive.packing
import harness.cli.results  # noqa: F401
from harness.cli import app
from harness.planning import checksums
from infra.system.files import get_cache_directory
from tests.harness.fake_cluster import FakeCluster, FakeMasterHost, SimulatedCrash
from tests.sweeps.bench import read_journal

# Every sweep and every resume would otherwise read the whole source tree.
list_timed_files = cache(checksums._list_timed_files)
compute_source_checksum = cache(checksums.compute_checksum)


@pytest.fixture
def bench(tmp_path, monkeypatch):
    """Invokes `bench run` in an empty directory, on a two-core machine where starting Spark fails the test.

    Report rendering is disabled, since it would dominate the test's time. The source's checksums are cached.
    """
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("BENCH_HOME", str(tmp_path / "home"))
    monkeypatch.setattr("infra.providers.local.provider.count_cores", lambda: 2)
    monkeypatch.setattr(
        "infra.providers.local.provider.start_spark_daemons", lambda *_: pytest.fail("Spark was started")
    )
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setattr("harness.report.write_report", lambda *_: [])
    monkeypatch.setattr(checksums, "_list_timed_files", list_timed_files)
    monkeypatch.setattr(checksums, "compute_checksum", compute_source_checksum)
    return lambda *arguments: CliRunner().invoke(app, ["run", *arguments], catch_exceptions=False)


@pytest.fixture
def unfetched_cluster(bench, monkeypatch):
    """Crashes a sweep into `out`, and returns the attempts that exist only on its master."""
    np.save("cube.npy", np.arange(80).reshape(4, 4, 5))
    FakeCluster(get_status=lambda cell, run: None if run.number == 3 else "ok").install(monkeypatch)
    with pytest.raises(SimulatedCrash):
        bench("--workload=span", "--data=cube.npy", "--engine=spark-tuned", "--rounds=1", "--out=out")
    master = FakeMasterHost(get_cache_directory(), {}, dict)
    monkeypatch.setattr("harness.execution.recovery.ResultRecovery._lock_master", lambda *_: master)
    assert read_journal(Path("out")) == []
    return read_journal(*master.list_jobs())
