"""These tests run `bench run` as a user would, on a real local Spark cluster."""

from unittest.mock import Mock

import pytest

from harness.execution.upload import prepare_class_archive, upload_code
from infra.cluster import Cluster
from infra.prerequisites import find_java_home
from infra.providers.local.daemons import build_spark_environment
from infra.providers.local.host import LocalHost
from infra.system.files import acquire_file_lock
from tests.sweeps.bench import ROOT, Bench


@pytest.fixture(scope="session")
def bench(tmp_path_factory, pytestconfig):
    """A `Bench` with a new home, which reuses the class archive and the compiled kernels of earlier tests."""
    home = tmp_path_factory.mktemp("bench") / "my cache"  # with a space, as in many home directories
    home.mkdir()
    cluster = Cluster(Mock(), LocalHost(home, build_spark_environment(find_java_home()), dict))
    link_class_archive(cluster, pytestconfig.cache.mkdir("java"))
    link_kernel_caches(upload_code(cluster))
    return Bench(home)


def link_class_archive(cluster, cache_directory):
    """Share one class archive between all test processes, since starting Spark dominates their time.

    It is created here under a lock, because two sweeps that created it concurrently would corrupt it.
    """
    (cluster.master.home / "java").symlink_to(cache_directory)
    with acquire_file_lock(cache_directory / "lock", "run", str, timeout_s=600):
        prepare_class_archive(cluster, {"PYTHONPATH": str(ROOT)}, create=True)


def link_kernel_caches(code_directory):
    """Make the uploaded code share numba's caches with the checkout. numba validates them by source hash."""
    kernel_files = [path for path in ROOT.glob("workloads/**/*.py") if "@compile_kernel" in path.read_text()]
    for cache_directory in {path.with_name("__pycache__") for path in kernel_files}:
        cache_directory.mkdir(exist_ok=True)
        (code_directory / cache_directory.relative_to(ROOT)).symlink_to(cache_directory)
