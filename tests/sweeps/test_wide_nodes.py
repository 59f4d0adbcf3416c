"""Nodes with two cores, as in a cloud, where a shard's tasks alternate between two Python processes."""

from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest

from harness import load_results
from harness.execution.cluster_lease import ClusterLease
from harness.execution.sweeps import start_sweep
from harness.planning.request import RunOptions
from infra.cluster import Cluster, Worker
from infra.prerequisites import find_java_home
from infra.providers.local.daemons import build_spark_environment, start_spark_daemons
from infra.providers.local.host import LocalHost
from infra.providers.local.provider import LocalProvider

pytestmark = pytest.mark.slow


class TwoCoreProvider(LocalProvider):
    def __init__(self, home):
        super().__init__(home)
        self.capacity = replace(self.capacity, nodes=2, cores_per_node=2, baseline_cores=1)

    @contextmanager
    def open_cluster(self, *, nodes, baseline_cores):
        *workers, baseline = (Worker(name, LocalHost.name, 2, 1024) for name in ("a", "b", "c"))
        environment = build_spark_environment(find_java_home())
        with (
            start_spark_daemons(workers, baseline, environment) as daemons,
            LocalHost(self._home, environment, daemons.read_logs) as host,
        ):
            yield Cluster(daemons.topology, host)


def test_answer_on_four_slots_equals_that_of_one_thread(bench, tmp_path, monkeypatch):
    monkeypatch.setenv("BENCH_HOME", str(bench.home))
    monkeypatch.setattr("harness.report.write_report", lambda *_: [])
    options = RunOptions(
        workload="kmeans",
        data="indian-pines",
        params=["restarts=2", "max_iter=8"],
        engines=["spark-tuned", "tuned"],
        nodes="2",
        runs=1,
        warmups="1",
    )
    output_directory = tmp_path / "results"
    lease = ClusterLease(provider=TwoCoreProvider(bench.home))
    assert start_sweep(options, lease, output_directory=output_directory).is_successful
    runs = load_results(output_directory).runs.query("engine == 'spark-tuned'")
    assert runs[["status", "nodes_used", "cores"]].to_numpy().tolist() == [["ok", 2, 2]] * 2
    spark_centers, thread_centers = (
        np.load(output_directory / "outputs/kmeans" / engine / "centers.npy") for engine in options.engines
    )
    assert spark_centers.tobytes() == thread_centers.tobytes()
