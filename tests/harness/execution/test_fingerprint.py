"""Fingerprints: the real benchmarks on loopback, and when a sweep takes them."""

import os
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest

from harness import load_results
from harness.analysis.hardware import METRICS
from harness.analysis.manifest_diff import diff_manifests
from harness.execution.fingerprint import SAMPLE_COUNT, Measurements, measure_cluster
from harness.execution.launcher import JobLauncher
from harness.results.directory import ResultDirectory
from harness.runner.fingerprint import agent, network
from infra.cluster import Cluster, SparkTopology, Worker
from infra.errors import ClusterError, DisconnectedError, PreconditionError
from infra.providers.local.host import LocalHost
from infra.system.files import get_cache_directory
from tests.harness.fake_cluster import FakeCluster, SimulatedCrash

ROOT = Path(__file__).parents[3]
LOOPBACK = "127.0.0.1"
OUTPUT_DIRECTORY = Path("out")
SWEEP = ("--workload=span", "--data=cube.npy", "--engine=spark-tuned", "--runs=2", "--warmups=1")


@pytest.fixture
def listener():
    with socket.create_server((LOOPBACK, 0)) as listener:
        yield listener


def make_host(name, directory):
    host = LocalHost(directory, dict(os.environ), dict)
    host.name = name
    return host


def make_cluster(directory, hosts):
    workers = tuple(Worker(host.name, host.name, 2, 1024) for host in hosts)
    topology = SparkTopology(f"spark://{LOOPBACK}:7077", 0, directory, workers, workers[0])
    origins = {host.name: {"machine": f"{host.name}-id"} for host in hosts}
    return Cluster(topology, make_host("master", directory), hosts, origins)


@pytest.mark.slow
def test_every_worker_of_a_cluster_gets_all_metrics(tmp_path, listener, monkeypatch):
    monkeypatch.setattr(network, "PORT", listener.getsockname()[1])
    listener.close()
    cluster = make_cluster(tmp_path, [make_host(name, tmp_path) for name in ("node-1", "node-2")])
    measurements = measure_cluster(cluster, ROOT, nodes=2, baseline_cores=1)
    assert measurements.errors == []
    assert [worker["machine"] for worker in measurements.workers.values()] == ["node-1-id", "node-2-id"]
    for worker in measurements.workers.values():
        assert not worker["is_dedicated_baseline"]
        assert [len(worker[metric.key]) for metric in METRICS] == [SAMPLE_COUNT] * len(METRICS)
        assert min(min(worker[metric.key]) for metric in METRICS) > 0
    assert list(tmp_path.iterdir()) == []


def test_a_lost_worker_is_an_error_that_keeps_the_other_workers_samples(tmp_path):
    hosts = [
        SimpleNamespace(name="node-1", run_module=Mock(side_effect=DisconnectedError("connection lost"))),
        SimpleNamespace(name="node-2", run_module=Mock(return_value='{"node-2": {"matmul_gflops": [1]}}')),
    ]
    cluster = make_cluster(tmp_path, hosts)
    cluster.master.run_module = Mock(return_value="")
    measurements = measure_cluster(cluster, ROOT, nodes=2, baseline_cores=0)
    assert measurements.errors == ["node-1: connection lost"]
    assert list(measurements.workers) == ["node-2"]


def test_a_disk_that_cannot_be_written_omits_only_the_disk_metric(tmp_path):
    workers = [{"name": name, "cores": 1, "cpus": []} for name in ("a", "b")]
    samples = agent.measure_workers(workers, 2, 0.001, str(tmp_path / "missing"), None)
    assert set(samples["a"]) == {"matmul_gflops", "memory_gb_per_s"}
    assert samples["a"] == samples["b"]  # they share their CPUs


def test_the_server_serves_one_worker_at_a_time(listener):
    events = []

    def take_samples(name):
        for _ in range(3):
            with network.acquire_connection(*listener.getsockname(), "token", is_first=False) as connection:
                events.append(name)
                connection.sendall(bytes(2**22))
                events.append(name)
                network.measure_network_mb_per_s(connection)

    with ThreadPoolExecutor(4) as pool, pytest.MonkeyPatch.context() as patch:
        patch.setattr(network, "SAMPLE_DURATION_S", 0)
        server = pool.submit(network.serve_workers, listener, "token", 9)
        list(pool.map(take_samples, "abc"))
        server.result()
    assert events[::2] == events[1::2]
    assert sorted(events[::2]) == list("aaabbbccc")


def test_the_server_ignores_a_wrong_token_and_survives_a_lost_worker(listener):
    address = listener.getsockname()
    with ThreadPoolExecutor(1) as pool:
        server = pool.submit(network.serve_workers, listener, "token", 2)
        with pytest.raises(ConnectionError), network.acquire_connection(*address, "other", is_first=False):
            pass
        with network.acquire_connection(*address, "token", is_first=False):
            pass
        with network.acquire_connection(*address, "token", is_first=False) as connection:
            assert network.measure_network_mb_per_s(connection) > 0
        server.result()


def test_the_server_exits_if_a_worker_never_connects(listener, monkeypatch):
    monkeypatch.setattr(network, "START_TIMEOUT_S", 0.01)
    assert network.serve_workers(listener, "token", 1) is None


@pytest.fixture
def mock_measure(bench, monkeypatch):
    """Replaces the benchmarks, in sweeps on a fake cluster."""
    np.save("cube.npy", np.arange(80).reshape(4, 4, 5))
    FakeCluster().install(monkeypatch)
    worker = {"host": "localhost", "machine": "one", "cores": 1, "is_dedicated_baseline": False}
    mock = Mock(return_value=Measurements({"node-1": worker | {"matmul_gflops": [1.0]}}))
    monkeypatch.setattr("harness.execution.launcher.measure_cluster", mock)
    return mock


def get_fingerprints():
    return load_results(OUTPUT_DIRECTORY).manifest["fingerprints"]


def test_a_resumed_sweep_appends_fingerprints_without_a_hardware_change(bench, mock_measure):
    assert bench(*SWEEP, "--out", "out").exit_code == 0
    first = load_results(OUTPUT_DIRECTORY)
    mock_measure.return_value.workers["node-1"]["matmul_gflops"] = [2.0]
    assert bench("--resume", "out", "--runs", "3").exit_code == 0
    fingerprints = get_fingerprints()
    assert [fingerprint["phase"] for fingerprint in fingerprints] == ["before", "after"] * 2
    assert fingerprints[:2] == first.manifest["fingerprints"]
    assert fingerprints[0]["job"] == fingerprints[1]["job"] != fingerprints[2]["job"]
    assert load_results(OUTPUT_DIRECTORY).manifest["rebuilds"] == []
    assert "hardware" not in diff_manifests(
        first.parsed_manifest, load_results(OUTPUT_DIRECTORY).parsed_manifest
    )


def test_a_failed_fingerprint_does_not_fail_the_sweep(bench, mock_measure):
    mock_measure.side_effect = ClusterError("node-2 is lost")
    result = bench(*SWEEP, "--out", "out")
    assert result.exit_code == 0
    assert "The fingerprint after the sweep is incomplete. node-2 is lost" in result.stderr
    assert [fingerprint["errors"] for fingerprint in get_fingerprints()] == [["node-2 is lost"]] * 2


def test_an_interrupt_during_the_last_fingerprint_keeps_the_results(bench, mock_measure):
    mock_measure.side_effect = [Measurements(), KeyboardInterrupt]
    assert bench(*SWEEP, "--out", "out").exit_code == 130
    assert load_results(OUTPUT_DIRECTORY).summary["runs"].tolist() == [2, 2]
    assert ResultDirectory(OUTPUT_DIRECTORY).read_remote_job() is None


def test_an_estimate_takes_no_fingerprint(bench, mock_measure):
    assert bench(*SWEEP, "--estimate").exit_code == 0
    mock_measure.assert_not_called()


@pytest.mark.parametrize(
    ("is_done", "is_busy", "expected_errors"),
    [(True, False, [[], []]), (True, True, [[], ["another sweep is running"]]), (False, False, [[]])],
    ids=["finished", "cluster in use", "unfinished"],
)
def test_a_detached_sweep_is_fingerprinted_if_it_finished_and_its_cluster_is_free(
    bench, mock_measure, monkeypatch, is_done, is_busy, expected_errors
):
    monkeypatch.setattr(
        "harness.execution.launcher.JobLauncher._wait_for_job", Mock(side_effect=SimulatedCrash)
    )
    with pytest.raises(SimulatedCrash):
        bench(*SWEEP, "--out", "out")
    if not is_done:
        next(get_cache_directory().glob("jobs/*/done")).unlink()
    master = LocalHost(get_cache_directory(), {}, dict)

    @contextmanager
    def open_cluster(*, nodes, baseline_cores):
        if is_busy:
            raise PreconditionError("another sweep is running")
        yield Cluster(Mock(), master)

    provider = SimpleNamespace(
        is_persistent=True, open_cluster=open_cluster, capacity=SimpleNamespace(one_machine=False)
    )
    results = ResultDirectory(OUTPUT_DIRECTORY)
    JobLauncher(results, Mock()).reattach_job(master, results.read_remote_job(), provider)
    assert [fingerprint["errors"] for fingerprint in get_fingerprints()] == expected_errors
    assert mock_measure.call_count == expected_errors.count([])
    assert load_results(OUTPUT_DIRECTORY).summary["runs"].tolist() == [2, 2]
