"""Counting and reserving this machine's cores."""

import pytest

from infra.errors import PreconditionError
from infra.providers.local.cores import reserve_cores
from infra.system.cpu_topology import list_core_threads, select_one_cpu_per_core


def test_hardware_threads_count_once_and_efficiency_cores_are_excluded(tmp_path):
    for cpu, siblings in enumerate(["0-1", "0-1", "2,3", "2,3", "4"]):
        topology = tmp_path / f"system/cpu/cpu{cpu}/topology"
        topology.mkdir(parents=True)
        (topology / "thread_siblings_list").write_text(siblings + "\n")
    assert select_one_cpu_per_core({0, 1, 2, 3, 4}, tmp_path) == [0, 2, 4]
    assert list_core_threads([1, 4, 9], tmp_path) == {0, 1, 4, 9}
    (tmp_path / "cpu_core").mkdir()
    (tmp_path / "cpu_core/cpus").write_text("0-3\n")
    assert select_one_cpu_per_core({1, 2, 3, 4}, tmp_path) == [1, 2]
    assert select_one_cpu_per_core({4}, tmp_path) == [4]


def test_core_is_reserved_until_the_context_exits():
    with reserve_cores([0, 1]):
        with pytest.raises(PreconditionError, match="reserved core 1"), reserve_cores([2, 1]):
            pass
        with reserve_cores([2, 3]):
            pass
    with reserve_cores([1]):
        pass


def test_unusable_lock_directory_is_reported(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("BENCH_CORE_LOCKS", str(tmp_path / "file"))
    with pytest.raises(PreconditionError, match="Set BENCH_CORE_LOCKS"), reserve_cores([0]):
        pass


def test_lock_directory_of_an_unknown_user_is_rejected(monkeypatch):
    monkeypatch.setenv("BENCH_CORE_LOCKS", "~no-such-user/locks")
    message = "BENCH_CORE_LOCKS: '~no-such-user/locks' names an unknown user"
    with pytest.raises(PreconditionError, match=message), reserve_cores([0]):
        pass
