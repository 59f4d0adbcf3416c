"""Counting this machine's cores, and reserving them for one sweep.

Only cores that scale equally are counted: the hardware threads of one core count once, and the efficiency
cores of a hybrid processor are excluded.
"""

import fcntl
import os
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import joblib

from infra.errors import PreconditionError
from infra.system.cpu_topology import select_one_cpu_per_core
from infra.system.files import get_environment_path

DEFAULT_LOCK_DIRECTORY = Path("/tmp")  # not TMPDIR, which differs between users and batch jobs


def count_cores() -> int:
    """Return the number of physical performance cores that this process may use."""
    if cpus := list_pinnable_cpus():
        return int(min(len(cpus), joblib.cpu_count()))  # joblib applies a container's CPU quota
    if sys.platform == "darwin":
        command = ["/usr/sbin/sysctl", "-n", "hw.perflevel0.physicalcpu"]
        if performance_cores := subprocess.run(command, capture_output=True).stdout:
            return int(performance_cores)
    return int(joblib.cpu_count(only_physical_cores=True))


def list_pinnable_cpus() -> list[int]:
    """Return one logical CPU per usable core, or none if the system does not support CPU affinity."""
    return select_one_cpu_per_core(os.sched_getaffinity(0)) if sys.platform == "linux" else []


@contextmanager
def reserve_cores(core_ids: Iterable[int]) -> Iterator[None]:
    """Lock each core against the sweeps of every user and BENCH_HOME, or raise `PreconditionError`."""
    directory = get_environment_path("BENCH_CORE_LOCKS", DEFAULT_LOCK_DIRECTORY)
    with ExitStack() as stack:
        for core_id in sorted(core_ids):
            descriptor = _open_lock(directory / f"sparksweep-core-{core_id}")
            stack.callback(os.close, descriptor)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise PreconditionError(
                    f"Another sweep on this machine has reserved core {core_id}, and each would distort the "
                    "other's times. Wait for it, or give the two sweeps different cores with `taskset`."
                ) from None
        yield


def _open_lock(path: Path) -> int:
    """Open the directory that serves as a lock. Unlike a file in /tmp, any user can open it."""
    try:
        with suppress(FileExistsError):
            path.mkdir(parents=True)
            path.chmod(0o755)
        return os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    except OSError as error:
        raise PreconditionError(
            f"Cannot open the core lock '{path}': {error.strerror}. "
            "Set BENCH_CORE_LOCKS to a writable directory that all sweeps on this machine share."
        ) from None
