"""Creating ten times the workers, up to an SSH login on each. The test cloud cannot run Spark on so many."""

import time
from datetime import UTC, datetime, timedelta
from functools import partial

from harness.config.cluster_file import read_cluster_file
from infra.providers.openstack.provider import OpenStackProvider
from infra.ssh.known_hosts import KnownHosts
from infra.ssh.pool import SshConnectionPool
from infra.state import ClusterStateDirectory
from tests.cloud.project import Project
from tests.speed.cloud_helpers import create_cluster_file, print_rows, run_in_cloud
from tests.speed.timing_helpers import make_growth_row, time_call, trace_peak_memory

BASE_WORKER_COUNT = 4
SCALE_FACTOR = 10
LOGIN_TIMEOUT_S = 180
METRIC_UNITS = {
    "creating the servers and logging in": "s",
    "our CPU time for that": "s",
    "our peak allocated memory": "MB",
    "`bench teardown`": "s",
}


def run_benchmarks():
    return run_in_cloud(__name__)


def _measure_growth():
    project = Project("demo")
    admin = Project("admin")
    admin.compute.update_quota_set(project.id, instances=-1, cores=-1, ram=-1, server_group_members=-1)
    initial_resources = project.list_resources()
    _measure_cluster(1)  # a warm-up, because the services' first requests are slow
    base_metrics = _measure_cluster(BASE_WORKER_COUNT)
    large_metrics = _measure_cluster(SCALE_FACTOR * BASE_WORKER_COUNT)
    assert project.list_resources() == initial_resources
    note = f"{SCALE_FACTOR * BASE_WORKER_COUNT} workers against {BASE_WORKER_COUNT}"
    for (metric, unit), base, large in zip(METRIC_UNITS.items(), base_metrics, large_metrics, strict=True):
        yield make_growth_row(metric, base, large, unit, SCALE_FACTOR, note)


def _measure_cluster(worker_count):
    """Create and tear down a cluster, and return the metrics in the order of `METRIC_UNITS`."""
    with create_cluster_file(workers=worker_count, flavor="unthrottled") as cluster_path:
        cpu_start = time.process_time()
        create_servers = partial(_create_servers, read_cluster_file(cluster_path))
        (_, creation_s), peak_mb = trace_peak_memory(partial(time_call, create_servers))
        cpu_s = time.process_time() - cpu_start
        teardown_start = time.perf_counter()
    return creation_s, cpu_s, peak_mb, time.perf_counter() - teardown_start


def _create_servers(spec):
    directory = ClusterStateDirectory(spec.name)
    directory.create_secrets()
    known_hosts = KnownHosts(directory.known_hosts_path)
    plan = OpenStackProvider().plan_changes(spec, directory, None, known_hosts, lambda _: None)
    nodes = plan.create_missing(datetime.now(UTC) + timedelta(hours=1))
    with SshConnectionPool(directory, known_hosts) as pool:
        for node in nodes:
            pool.connect_node(node, LOGIN_TIMEOUT_S)


if __name__ == "__main__":
    print_rows(_measure_growth())
