"""The working arrays of a Spark task. Child processes simulate an executor's Python workers."""

import os
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from workloads.parallel.spark import ExecutorShard

requires_memfd = pytest.mark.skipif(not hasattr(os, "memfd_create"), reason="this platform has no memfd")

WORKER_SOURCE = """
import sys
from workloads.parallel.spark import ExecutorShard

shard = ExecutorShard(None, 0, 1)
with shard.begin_step(7, int(sys.argv[1])) as is_state_valid:
    values = shard.get_array("values", (3,), "int32")
    values += 1
print(is_state_valid, values.tolist(), flush=True)
sys.stdin.read()
"""


@pytest.fixture
def shard(tmp_path, monkeypatch):
    monkeypatch.setenv("SPARK_LOCAL_DIRS", str(tmp_path))
    return ExecutorShard(None, 0, 1)


@contextmanager
def run_step_in_worker(step_number):
    """Yields the output of a worker that stays alive until the block ends, and then gets SIGKILL."""
    command = [sys.executable, "-c", WORKER_SOURCE, str(step_number)]
    root = Path(__file__).parents[3]
    with subprocess.Popen(command, cwd=root, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as worker:
        try:
            yield worker.stdout.readline().decode().strip()
        finally:
            worker.kill()


def get_mapped_path(array):
    for line in Path("/proc/self/maps").read_text().splitlines():
        addresses, *_, path = line.split(maxsplit=5)
        start, stop = (int(address, 16) for address in addresses.split("-"))
        if start <= array.ctypes.data < stop:
            return path
    return None


def count_bytes_dirtied():
    """The kernel adds a page to `write_bytes` when this process dirties it and it needs write-back."""
    return int(re.search(r"^write_bytes: (\d+)", Path("/proc/self/io").read_text(), re.MULTILINE)[1])


@requires_memfd
def test_an_array_is_not_backed_by_a_disk_file(shard, tmp_path):
    array = shard.get_array("bounds", (2**22,), np.float64)
    assert get_mapped_path(array).startswith("/memfd:sparksweep-")
    assert [path.is_symlink() for path in tmp_path.iterdir()] == [True]


@requires_memfd
@pytest.mark.skipif(not Path("/proc/self/io").exists(), reason="this kernel has no I/O accounting")
def test_writing_an_array_dirties_no_file_pages(shard):
    array = shard.get_array("bounds", (2**22,), np.float64)
    before = count_bytes_dirtied()
    array[:] = 1
    assert count_bytes_dirtied() == before


@pytest.mark.parametrize("memfd", ["as on this platform", "absent"])
def test_arrays_start_as_zeros_and_do_not_overlap(shard, monkeypatch, memfd):
    if memfd == "absent":
        monkeypatch.delattr(os, "memfd_create", raising=False)
    requests = [
        (shard, "a", (3, 100_001), np.float64),
        (shard, "b", (3, 100_001), np.float64),
        (shard, "a", (3, 100_001), np.int64),
        (shard, "a", (5,), np.float64),
        (shard, "empty", (2, 0), np.float64),
        (ExecutorShard(None, 1, 2), "a", (5,), np.float64),
    ]
    for value, (owner, name, shape, dtype) in enumerate(requests, 1):
        array = owner.get_array(name, shape, dtype)
        assert (array.shape, array.dtype, array.any()) == (shape, dtype, False)
        array[:] = value
    for value, (owner, *key) in enumerate(requests, 1):
        assert (owner.get_array(*key) == value).all()


@requires_memfd
def test_workers_continue_from_each_others_steps(shard):
    with run_step_in_worker(1) as output:
        assert output == "False [1, 1, 1]"
        with shard.begin_step(7, 2) as is_state_valid:
            shard.get_array("values", (3,), np.int32)[0] = 10
        assert is_state_valid
    # The worker that created the segment is dead, but this process still holds it.
    assert shard.get_array("values", (3,), np.int32).tolist() == [10, 1, 1]
    with run_step_in_worker(3) as output:
        assert output == "True [11, 2, 2]"


@requires_memfd
def test_sigkill_of_the_last_worker_leaves_no_data(shard, tmp_path):
    with run_step_in_worker(1):
        [link] = tmp_path.iterdir()
        assert link.stat().st_nlink == 0  # no name keeps the memory once its descriptors are closed
    assert not link.exists()
    with shard.begin_step(7, 2) as is_state_valid:
        assert not is_state_valid
        assert not shard.get_array("values", (3,), np.int32).any()


@requires_memfd
def test_a_link_to_a_reused_pid_is_not_followed(shard, tmp_path):
    with (tmp_path / "unrelated").open("w+") as unrelated:
        (tmp_path / "shard-0-1").symlink_to(f"/proc/{os.getpid()}/fd/{unrelated.fileno()}")
        shard.get_array("values", (3,), np.int32)[:] = 1
        assert unrelated.read() == ""


@requires_memfd
def test_an_array_larger_than_the_available_memory_is_an_error(shard, monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=2**20))
    with pytest.raises(MemoryError, match=r"'bounds .* needs 2\.0 MB, but only 1\.0 MB"):
        shard.get_array("bounds", (2**18,), np.float64)
    assert not shard.get_array("small", (4,), np.float64).any()
