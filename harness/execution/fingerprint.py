"""Running the micro-benchmarks of `harness.runner.fingerprint` on a cluster's hosts."""

import json
import secrets
from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from harness.runner.fingerprint import network
from harness.runner.spark_settings import get_thread_variables
from infra.cluster import MAX_PARALLEL_HOSTS, Cluster, Host, Worker
from infra.errors import ClusterError

SAMPLE_COUNT = 6
CFS_PERIOD_S = 0.1  # Linux's default. A sample of whole periods shows a CPU quota wherever it starts
LOCAL_BUDGET_S = 0.7  # for all CPU and memory samples on one machine, whose workers have no separate quotas
BASE_TIMEOUT_S = 60
TIMEOUT_PER_HOST_S = 10


@dataclass
class Measurements:
    """Each worker's samples by name, and the errors of the hosts that failed."""

    workers: dict[str, dict[str, Any]] = field(default_factory=dict)
    errors: list[str] = field(default_factory=list)


def measure_cluster(
    cluster: Cluster, code_directory: Path, *, nodes: int, baseline_cores: int
) -> Measurements:
    """Benchmark the first `nodes` workers, and the baseline if `baseline_cores` is not zero.

    A host that fails is recorded in `errors`, and does not affect the other hosts' samples.
    """
    topology = cluster.topology
    workers = list(topology.workers[:nodes])
    if baseline_cores and topology.baseline and topology.baseline not in workers:
        workers.append(topology.baseline)
    workers_by_host = defaultdict(list)
    for worker in workers:
        workers_by_host[worker.host].append(worker)
    hosts = [host for host in cluster.hosts if host.name in workers_by_host]
    env = {"PYTHONPATH": str(code_directory), **get_thread_variables(1)}
    timeout_s = BASE_TIMEOUT_S + TIMEOUT_PER_HOST_S * len(hosts)

    def run_agent(host: Host, duration_s: float, server: dict[str, Any] | None) -> dict[str, Any] | str:
        request = {
            "workers": [asdict(worker) for worker in workers_by_host[host.name]],
            "sample_count": SAMPLE_COUNT,
            "duration_s": duration_s,
            "directory": str(cluster.master.home),
            "server": server,
        }
        try:
            output = host.run_module(
                "harness.runner.fingerprint.agent", json.dumps(request), env=env, timeout_s=timeout_s
            )
            return dict(json.loads(output))
        except (ClusterError, OSError, ValueError) as error:
            return f"{host.name}: {error}"

    if not cluster.worker_hosts:
        outputs = [run_agent(host, _get_local_duration_s(workers), None) for host in hosts]
        return _merge_outputs(cluster, workers, outputs)

    server = {
        "address": urlsplit(topology.master_url).hostname,
        "port": network.PORT,
        "token": secrets.token_hex(8),
    }
    arguments = map(str, [*server.values(), SAMPLE_COUNT * len(hosts)])
    server_errors = []
    pool = ThreadPoolExecutor(MAX_PARALLEL_HOSTS)
    try:
        agents = [pool.submit(run_agent, host, CFS_PERIOD_S, server) for host in hosts]
        # In this thread, so that an interrupt stops the server. The agents then exit at their next sample.
        try:
            cluster.master.run_module(
                "harness.runner.fingerprint.network", *arguments, env=env, timeout_s=timeout_s
            )
        except ClusterError as error:
            server_errors.append(f"{cluster.master.name}: {error}")
        return _merge_outputs(cluster, workers, [*server_errors, *(agent.result() for agent in agents)])
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _get_local_duration_s(workers: Sequence[Worker]) -> float:
    """A memory sample takes this long, and a matrix product sample twice as long."""
    cpu_set_count = len({(worker.cores, worker.cpus) for worker in workers})
    return LOCAL_BUDGET_S / (3 * SAMPLE_COUNT * cpu_set_count)


def _merge_outputs(
    cluster: Cluster, workers: Sequence[Worker], outputs: Sequence[Mapping[str, Any] | str]
) -> Measurements:
    """Each output is either an error message or the samples of a host's workers."""
    measurements = Measurements()
    samples: dict[str, Any] = {}
    for output in outputs:
        if isinstance(output, str):
            measurements.errors.append(output)
        else:
            samples |= output
    for worker in workers:
        if worker.name in samples:
            measurements.workers[worker.name] = {
                "host": worker.host,
                "machine": cluster.origins.get(worker.host, {}).get("machine"),
                "cores": worker.cores,
                "is_dedicated_baseline": worker not in cluster.topology.workers,
                **samples[worker.name],
            }
    return measurements
