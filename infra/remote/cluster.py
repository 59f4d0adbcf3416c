"""`RemoteCluster`: the facade for everything that is done to a cluster over SSH."""

import shlex
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Self

from infra.cluster import Cluster, LogFunction
from infra.errors import ClusterError, PreconditionError
from infra.remote import paths
from infra.remote.hosts import SshMasterHost, SshWorkerHost
from infra.remote.lock import acquire_cluster_lock
from infra.remote.sizing import build_topology
from infra.remote.workers import WorkerStates, parse_worker_states
from infra.spark import STATUS_PATH, STATUS_TIMEOUT_S
from infra.spec import MASTER
from infra.ssh.config import require_openssh, write_ssh_config
from infra.ssh.known_hosts import KnownHosts
from infra.ssh.pool import SshConnectionPool
from infra.state import ClusterState, ClusterStateDirectory, Node

# The equivalent of `spark.fetch_master_status` for a master to which no code has been uploaded yet.
FETCH_STATUS_SCRIPT = f"""
import contextlib, http.client
with contextlib.suppress(OSError):
    connection = http.client.HTTPConnection("127.0.0.1", {paths.UI_PORT}, timeout={STATUS_TIMEOUT_S})
    connection.request("GET", "{STATUS_PATH}")
    print(connection.getresponse().read().decode())
"""
# Prints the latest executor's stderr, with control characters replaced, and then the journal.
SHOW_LOGS_SCRIPT = f"""
last=$(ls -t {paths.HOME_DIRECTORY}/work/*/*/stderr 2>/dev/null | head -n 1)
if [ -n "$last" ]; then
  tail --verbose --lines="$1" "$last" | LC_ALL=C.UTF-8 sed 's/[^[:print:][:blank:]]/?/g'
  echo; echo '==> journal <=='
fi
exec journalctl --no-pager --quiet --unit='sparksweep-*' --lines="$1" $2
"""


class RemoteCluster:
    """SSH access to `nodes`, which start with the master. Leaving the context closes all connections.

    Connections open on first use and reopen after a loss; a failure raises `ClusterError`. With `log`, an
    unknown host key is trusted on first use. `known_hosts` defaults to the file in `directory`.
    """

    def __init__(
        self,
        directory: ClusterStateDirectory,
        nodes: Sequence[Node],
        log: LogFunction | None = None,
        *,
        known_hosts: KnownHosts | None = None,
    ) -> None:
        self.directory = directory
        self.nodes = list(nodes)
        self.pool = SshConnectionPool(directory, known_hosts or KnownHosts(directory.known_hosts_path), log)
        master_node, *worker_nodes = nodes
        self._worker_hosts = [
            SshWorkerHost(node.name, partial(self.pool.connect_node, node), master_node.address)
            for node in worker_nodes
        ]
        self._connect_master_node = partial(self.pool.connect_node, master_node)
        self.master = SshMasterHost(master_node.name, self._connect_master_node, self._worker_hosts)

    @classmethod
    def from_reached_nodes(cls, directory: ClusterStateDirectory, state: ClusterState) -> Self:
        """Also include the nodes that a failed provisioning kept. Raise `PreconditionError` without any."""
        # Of the nodes with one name, the first in `touched` is the most recent.
        nodes_by_name = {node.name: node for node in [*state.nodes, *reversed(state.touched)]}
        if not nodes_by_name:
            raise PreconditionError(
                f"No machine of cluster {directory.name} has been reached yet. Try `bench logs --console`."
            )
        return cls(directory, sorted(nodes_by_name.values(), key=lambda node: node.name != MASTER))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.pool.close()

    @property
    def node_names(self) -> list[str]:
        """The names of all nodes."""
        return [node.name for node in self.nodes]

    def connect_master(self) -> SshMasterHost:
        """Log in to the master now, and return `master`."""
        self._connect_master_node()
        return self.master

    def connect_nodes(self, timeout_s: float = 0) -> Cluster:
        """Log in to every node, retrying each for `timeout_s`, and return the cluster."""
        for node in self.nodes:
            self.pool.connect_node(node, timeout_s)
        origins = {node.name: {"machine": node.route[-1].alias, **dict(node.origin)} for node in self.nodes}
        return Cluster(build_topology(self.nodes), self.master, self._worker_hosts, origins)

    def acquire_lock(self, command: str) -> AbstractContextManager[None]:
        """Lock the master for `bench COMMAND`. Raise `PreconditionError` if a command or sweep holds it."""
        return acquire_cluster_lock(self._connect_master_node(), self.directory.name, command)

    def get_worker_states(self) -> WorkerStates:
        """Query the Spark master, and compare its workers to `nodes`."""
        command = [paths.PYTHON, "-IS", "-c", FETCH_STATUS_SCRIPT]
        status_json = self._connect_master_node().run_command("Querying the Spark master", command)
        return parse_worker_states(status_json, self.nodes)

    def wait_for_workers(self, timeout_s: float, *, allow_unexpected: bool = False) -> Cluster:
        """Return the cluster once all workers are registered, and no others unless `allow_unexpected`."""
        cluster = self.connect_nodes()
        deadline = time.monotonic() + timeout_s
        while True:
            states = self.get_worker_states()
            problem = states.describe_problem() or states.get_upgrade_advice()
            if not problem or (allow_unexpected and not states.absent and not states.outdated):
                return cluster
            if time.monotonic() > deadline:
                absent_host = next((host for host in self._worker_hosts if host.name in states.absent), None)
                if absent_host:
                    log_tail = absent_host.read_unit_log("sparksweep-worker")
                    problem += f"\nThe log of {absent_host.name} ends:\n{log_tail}"
                raise ClusterError(problem)
            time.sleep(1)

    def build_ssh_command(
        self, node_name: str, command: Sequence[str] = (), *, options: Sequence[str] = ()
    ) -> list[str]:
        """Return the `ssh` argument list that runs `command`, or a shell, on one of `node_names`.

        This writes the cluster's ssh_config. It also logs in once, because the errors for an unreachable node
        or a changed host key are more specific than those of `ssh`.
        """
        require_openssh()
        nodes_by_name = {node.name: node for node in self.nodes}
        self.pool.connect_node(nodes_by_name[node_name])
        config_path = self.directory.path / "ssh_config"
        write_ssh_config(config_path, self.directory, self.nodes)
        return ["ssh", "-F", str(config_path), *options, "--", node_name, *command]

    def build_logs_command(self, node_name: str, line_count: int, *, follow: bool) -> list[str]:
        """Return the `ssh` argument list that prints the last `line_count` lines of a node's logs."""
        follow_option = "--follow" if follow else ""
        command = ["sudo", "-n", "sh", "-c", SHOW_LOGS_SCRIPT, "sh", str(line_count), follow_option]
        return self.build_ssh_command(node_name, [shlex.join(command)])

    def build_ui_command(self, local_port: int) -> list[str]:
        """Return the `ssh` argument list that forwards `local_port` to the Spark master's web UI."""
        forwarding = f"127.0.0.1:{local_port}:127.0.0.1:{paths.UI_PORT}"
        options = ["-N", "-o", "ExitOnForwardFailure=yes", "-L", forwarding]
        return self.build_ssh_command(MASTER, options=options)
