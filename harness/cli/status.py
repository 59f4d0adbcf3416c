"""`bench status`. It changes nothing, also with --follow."""

import shlex

from harness.cli.console import (
    format_table,
    format_titled_table,
    print_on_exit,
    print_status,
)
from harness.cli.progress import ProgressDisplay
from harness.execution.remote_jobs import JournalTailer, RemoteJob, list_remote_jobs
from harness.formatting import format_expiry
from infra.cluster import MasterHost
from infra.discovery import ClusterDiscovery, find_resources
from infra.errors import ClusterError, PreconditionError, format_teardown_reminder
from infra.remote.cluster import RemoteCluster
from infra.resources import CloudSelector, ClusterResources
from infra.state import ClusterStateDirectory, Node, describe_known_clusters, load_cluster

CLUSTER_HEADERS = ["cluster", "where", "state", "workers", "expires"]
NODE_HEADERS = ["node", "address", "cores", "memory (MB)", "state"]


def print_clusters(selector: CloudSelector) -> None:
    """List the user's clusters. Then raise ClusterError if the list may be incomplete."""
    discovery = ClusterDiscovery(selector, print_status)
    clusters = list(discovery.list_clusters())
    if clusters:
        print(format_table(CLUSTER_HEADERS, map(_format_cluster_row, clusters)))
    elif not discovery.errors:
        print("No cluster was found.")
    if discovery.errors:
        raise ClusterError("\n".join(discovery.errors))


def print_cluster(name: str, selector: CloudSelector) -> None:
    """Print a cluster's resources, nodes and jobs. Then raise ClusterError if a worker is not registered."""
    directory = ClusterStateDirectory(name)
    resources = find_resources(directory, None, selector, print_status)
    state = directory.load_state()
    if not resources.descriptions and not state:
        raise PreconditionError(
            f"There is no cluster {name} {resources.location}. {describe_known_clusters()}"
        )
    print(format_table(CLUSTER_HEADERS, [_format_cluster_row(resources)]), end="\n\n")
    print("\n  ".join(["Resources", *(resources.descriptions or ["(none)"])]), end="\n\n")
    with print_on_exit(lambda: [f"Remove it with: {resources.teardown_command}"]):
        if state and state.nodes and resources.descriptions:
            _print_nodes(directory, state.nodes)


def follow_sweep(name: str | None) -> None:
    """Show the progress of the cluster's running sweep until it ends, then list the unfetched jobs."""
    directory, state = load_cluster(name)
    nodes = state.get_provisioned_nodes()
    with (
        print_on_exit(lambda: [format_teardown_reminder(directory.name)]),
        RemoteCluster(directory, nodes) as remote,
    ):
        for remote_job in list_remote_jobs(remote.master):
            if not remote_job.is_running:
                continue
            print(_describe_job(remote_job), flush=True)
            try:
                _follow_job(remote.master, remote_job)
            except KeyboardInterrupt as interrupt:
                interrupt.add_note("The sweep is still running.")
                raise
        descriptions = [_describe_job(remote_job) for remote_job in list_remote_jobs(remote.master)]
        print("\n".join(descriptions) or "No sweep is running, and none has results to fetch.")


def _follow_job(master: MasterHost, remote_job: RemoteJob) -> None:
    with ProgressDisplay() as progress:
        tailer = JournalTailer(master, remote_job.directory, progress)
        previous_attempts = tailer.retry_on_disconnect(tailer.read_new_attempts)
        progress.set_schedule(remote_job.job.batches, previous_attempts, remote_job.job.precision)
        progress.on_stage(progress.format_status())

        def show_new_attempts() -> None:
            for attempt in tailer.read_new_attempts():
                progress.on_attempt(attempt)

        tailer.follow_job(show_new_attempts)


def _print_nodes(directory: ClusterStateDirectory, nodes: list[Node]) -> None:
    with RemoteCluster(directory, nodes) as remote:
        workers = remote.get_worker_states()
        remote_jobs = list_remote_jobs(remote.master)

    def describe_node(node: Node) -> str:
        if node is nodes[0]:
            return "running a sweep" if any(job.is_running for job in remote_jobs) else "idle"
        if node.name in workers.outdated:
            return "alive, needs an upgrade"
        return "not registered" if node.name in workers.absent else "alive"

    rows = [
        [node.name, node.address, str(node.cores), str(node.memory_mb), describe_node(node)] for node in nodes
    ]
    print(format_titled_table("Nodes", [NODE_HEADERS, *rows]))
    for remote_job in remote_jobs:
        print(_describe_job(remote_job))
    if advice := workers.get_upgrade_advice():
        print_status(f"note: {advice}")
    if problem := workers.describe_problem():
        raise ClusterError(problem)


def _describe_job(remote_job: RemoteJob) -> str:
    command = f"bench run --resume {shlex.quote(str(remote_job.job.result_directory))}"
    if remote_job.is_running:
        return f"A sweep is running. This reattaches to it, and Ctrl-C there stops it: {command}"
    return f"A sweep has ended, and its results are still on the master. Fetch them with: {command}"


def _format_cluster_row(resources: ClusterResources) -> list[str]:
    return [
        resources.name,
        resources.location,
        _describe_cluster_state(resources),
        str(resources.worker_count),
        format_expiry(resources.expires_at),
    ]


def _describe_cluster_state(resources: ClusterResources) -> str:
    if not resources.descriptions:
        return "gone; a teardown deletes its record"
    try:
        state = ClusterStateDirectory(resources.name).load_state()
    except PreconditionError:  # discovery reports a damaged state file
        state = None
    if not state or state.account != resources.account:
        return "no key on this machine"
    return "provisioned" if state.nodes else "unfinished"
