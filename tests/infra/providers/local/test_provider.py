"""Starting the local cluster."""

import pytest

from infra.errors import ClusterError, PreconditionError
from infra.providers.local import provider
from infra.providers.local.cores import list_pinnable_cpus, reserve_cores
from infra.providers.local.daemons import build_spark_environment
from infra.system.cpu_topology import get_core_id


def test_user_spark_variables_are_not_inherited(monkeypatch, tmp_path):
    for name in ("SPARK_HOME", "SPARK_LOCAL_IP", "SPARK_MASTER_HOST", "PYSPARK_SUBMIT_ARGS"):
        monkeypatch.setenv(name, "inherited")
    assert "inherited" not in build_spark_environment(tmp_path).values()


def test_daemon_start_failure_includes_its_output(tmp_path, monkeypatch):
    java = tmp_path / "bin" / "java"
    java.parent.mkdir()
    java.write_text("#!/bin/sh\necho 'cannot allocate the heap' >&2; exit 1\n")
    java.chmod(0o755)
    monkeypatch.setattr(provider, "find_java_home", lambda: tmp_path)
    with (
        pytest.raises(ClusterError, match="cannot allocate the heap"),
        provider.LocalProvider(tmp_path).open_cluster(nodes=1, baseline_cores=0),
    ):
        pass


def test_sweep_with_another_bench_home_is_rejected_before_spark_starts(tmp_path, monkeypatch):
    monkeypatch.setattr(provider, "start_spark_daemons", lambda *_: pytest.fail("Spark was started"))
    monkeypatch.setattr(provider, "find_java_home", lambda: tmp_path)
    core_id = get_core_id((list_pinnable_cpus() or [0])[0])
    with (
        reserve_cores([core_id]),
        pytest.raises(PreconditionError, match="Another sweep on this machine"),
        provider.LocalProvider(tmp_path / "another home").open_cluster(nodes=1, baseline_cores=0),
    ):
        pass
