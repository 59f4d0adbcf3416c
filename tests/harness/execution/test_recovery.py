"""Fetching a job from its master before a teardown."""

import shutil
from pathlib import Path

import pytest

from harness import load_results
from harness.results.directory import RemoteJobRef, ResultDirectory
from infra.errors import ClusterError
from tests.harness.fake_cluster import recover_results
from tests.sweeps.bench import read_journal

OUT = Path("out")


def test_results_are_fetched_into_their_original_directory(unfetched_cluster):
    recover_results()
    assert read_journal(OUT) == unfetched_cluster
    assert {"summary.csv", "unfetched.json"} & {path.name for path in OUT.iterdir()} == {"summary.csv"}


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda: shutil.rmtree(OUT),
        (OUT / "runs.jsonl").unlink,
        lambda: (OUT / "runs.jsonl").write_text("{}\n{}\n"),
        lambda: (OUT / "unfetched.json").write_text("{"),
    ],
)
def test_a_missing_or_corrupt_directory_is_replaced_by_a_new_one(unfetched_cluster, corrupt):
    corrupt()
    recover_results()
    [fallback] = Path("results").iterdir()
    assert read_journal(fallback) == unfetched_cluster
    assert len(load_results(fallback).runs) == 4


def test_a_locked_directory_blocks_the_teardown_unless_forced(unfetched_cluster, monkeypatch):
    monkeypatch.setattr("harness.execution.recovery.RESULT_LOCK_TIMEOUT_S", 0)
    with ResultDirectory(OUT).acquire_lock("run"):
        with pytest.raises(ClusterError, match=r"(?s)written by `bench run`.*teardown paper --force"):
            recover_results()
        recover_results(force=True)
    assert [read_journal(fallback) for fallback in Path("results").iterdir()] == [unfetched_cluster]


def test_a_deleted_directory_does_not_count_as_fetched(tmp_path):
    results = ResultDirectory(tmp_path / "out")
    results.record_remote_job(RemoteJobRef(cluster="paper", job="job", since=0))
    shutil.rmtree(results.path)
    assert not results.is_fetched()
