import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")

# A test's JVMs run for seconds, so bytecode verification and the C2 compiler would dominate their time.
# Set JDK_JAVA_OPTIONS to an empty string to test with the JVM's defaults.
FAST_STARTUP_JVM_OPTIONS = [
    "-XX:TieredStopAtLevel=1",
    "-XX:ReservedCodeCacheSize=240m",  # the option above would shrink it
    "-XX:+UnlockDiagnosticVMOptions",
    "-XX:-BytecodeVerificationRemote",
]
os.environ.setdefault("JDK_JAVA_OPTIONS", " ".join(FAST_STARTUP_JVM_OPTIONS))
# Tests share the machine. Every process descends from pid 0, so none of them makes a run contended.
os.environ["BENCH_ROOT_PID"] = "0"
# Idle OpenMP and OpenBLAS threads would busy-wait on the cores that other test processes need.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")  # 2**4 cycles, the minimum


@pytest.fixture(scope="session", autouse=True)
def isolate_core_locks(tmp_path_factory):
    """Parallel test processes run sweeps at the same time, which the machine-wide locks would refuse."""
    os.environ["BENCH_CORE_LOCKS"] = str(tmp_path_factory.mktemp("core-locks"))


@pytest.fixture(scope="session", autouse=True)
def disable_fsync():
    """The tests write thousands of small files, and none has to survive a power failure."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("os.fsync", lambda _: None)
        yield


@pytest.fixture(scope="session")
def real_data():
    """The directory of real files that cannot be redistributed."""
    directory = os.environ.get("BENCH_TEST_DATA")
    if not directory:
        pytest.skip("BENCH_TEST_DATA is not set")
    return Path(directory).absolute()
