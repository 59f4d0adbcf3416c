"""Installing and uninstalling Spark on a cluster's machines with the playbooks."""

import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from hashlib import sha256

from infra import spark
from infra.cluster import LogFunction, map_parallel
from infra.errors import ClusterError
from infra.remote import paths
from infra.remote.ansible import COMMON_VARIABLES, run_playbook
from infra.remote.cluster import RemoteCluster
from infra.remote.preflight import HostFacts, inspect_hosts, validate_hosts
from infra.remote.sizing import build_topology
from infra.remote.wheels import build_index_options, download_node_packages, upload_packages
from infra.ssh.pool import SshConnectionPool
from infra.state import ClusterState, ClusterStateDirectory, Node, format_owner_id
from infra.system.files import write_private

# Lists everything that the playbooks inspect, and must be kept in sync with them. A file's ctime (%C@)
# changes with every write and every change of owner or mode.
NODE_STATE_SCRIPT = f"""
uname -n
ls -d {paths.HOME_DIRECTORY}
systemctl is-active sparksweep-master sparksweep-worker sparksweep-files
find {paths.SETTINGS_DIRECTORY} {paths.SOFTWARE_DIRECTORY}/*/made-from-* /run/sparksweep-*/started-from \\
  /etc/systemd/system/sparksweep-* /etc/systemd/system/*.wants/sparksweep-* \\
  /etc/hosts /etc/passwd /etc/apt/apt.conf.d /etc/needrestart/conf.d /var/lib/dpkg/status \\
  -printf '%p %i %C@\\n' | sort
"""


def install_cluster(state: ClusterState, remote: RemoteCluster, log: LogFunction) -> int:
    """Install and start Spark on the nodes of `remote`. Return the number of changed Ansible tasks."""
    spec = state.spec
    nodes = remote.nodes
    directory = remote.directory
    facts = inspect_hosts(remote.pool, nodes, spec.python)
    validate_hosts(facts, spec.python, after_install=False)
    fingerprint_path = directory.fingerprint_path
    stored_fingerprint = fingerprint_path.read_bytes() if fingerprint_path.exists() else None
    if stored_fingerprint and stored_fingerprint == compute_install_fingerprint(state, remote, facts):
        return 0

    log("Preparing the systems")
    system_variables = {
        "system_owner": format_owner_id(spec.name, state),
        "system_python": spec.python,
        "system_apt_mirror": spec.mirror.apt or "",
        "system_secret_file": str(directory.secret_path),
    }
    change_count = run_playbook("system.yml", directory, dict.fromkeys(nodes, system_variables), log)
    facts = inspect_hosts(remote.pool, nodes, spec.python)
    validate_hosts(facts, spec.python, after_install=True)
    master_facts = facts[nodes[0].name]

    if spec.packages == "push":
        log("Pushing Spark and the Python packages")
        package_files = download_node_packages(master_facts, spec.mirror.pypi)
        pip_options = upload_packages(remote.connect_nodes(), package_files, to_all_hosts=True)
    else:
        pip_options = build_index_options(spec.mirror.pypi)

    log("Installing Spark")
    software_variables = {
        "software_python": spec.python,
        "software_python_version": master_facts.python_version,
        "software_pip_options": shlex.join(pip_options),
        "daemons_secret_file": str(directory.secret_path),
    }
    variables_by_node = {
        node: software_variables | variables for node, variables in _build_daemon_variables(nodes).items()
    }
    change_count += run_playbook("spark.yml", directory, variables_by_node, log)
    write_private(fingerprint_path, compute_install_fingerprint(state, remote, facts))
    return change_count


def compute_install_fingerprint(
    state: ClusterState, remote: RemoteCluster, facts: Mapping[str, HostFacts]
) -> bytes:
    """Return a checksum of the playbooks, their inputs and the current state of the nodes.

    While it is unchanged, the playbooks would change nothing and are skipped. It costs one command per node,
    and the playbooks cost dozens.
    """
    desired_state = [
        state.spec,
        _build_daemon_variables(remote.nodes),
        [host_facts.python_version for host_facts in facts.values()],
        remote.directory.secret_path.read_bytes(),
    ]
    command = ["sudo", "-n", "sh", "-c", NODE_STATE_SCRIPT]
    node_states = map_parallel(
        lambda connection: connection.run_command("Inspecting the installation", command),
        [remote.pool.connect_node(node) for node in remote.nodes],
    )
    playbooks = [path.read_bytes() for path in sorted(paths.PLAYBOOK_DIRECTORY.rglob("*")) if path.is_file()]
    content = repr([playbooks, COMMON_VARIABLES, desired_state, node_states])
    return sha256(content.encode()).hexdigest().encode()


def _build_daemon_variables(nodes: Sequence[Node]) -> dict[Node, dict[str, object]]:
    """Return the variables of the `daemons` role for each node."""
    topology = build_topology(nodes)
    tags_by_worker = spark.assign_worker_tags(topology.workers, topology.baseline)
    variables_by_node: dict[Node, dict[str, object]] = {}
    for node in nodes:
        tags = tags_by_worker.get(node.worker, [])  # the master has none
        tag_settings = spark.build_tag_settings(tags) if tags else {}
        variables_by_node[node] = {
            "daemons_settings": spark.DAEMON_SETTINGS | tag_settings,
            "daemons_environment": spark.DAEMON_ENVIRONMENT,
            "daemons_log4j_properties": spark.LOG4J_PROPERTIES,
            "daemons_resources": spark.build_tag_resources(node.worker, tags),
            "daemons_cores": node.cores,
            "daemons_memory_mb": node.worker.memory_mb,
        }
    return variables_by_node


def stop_worker(node: Node, pool: SshConnectionPool, owner_id: str) -> None:
    """Stop the worker on a `node` that leaves the cluster, if it still belongs to `owner_id`.

    Otherwise it could receive the tasks of the node that takes over its name.
    """
    script = f'grep -qxF "$1" {paths.OWNER_FILE} && sudo -n systemctl stop sparksweep-worker'
    with suppress(ClusterError):  # the node may be leaving because it is unreachable
        pool.connect_node(node).run_command("Stopping Spark", ["sh", "-c", script, "sh", owner_id])


def uninstall_nodes(directory: ClusterStateDirectory, nodes: Sequence[Node], log: LogFunction) -> None:
    """Remove from `nodes` everything that `install_cluster` added."""
    # Machines that left the cluster may have had the same node name, and Ansible needs unique names.
    renamed_nodes = [node.model_copy(update={"name": node.route[-1].alias}) for node in nodes]
    run_playbook("remove.yml", directory, {node: {} for node in renamed_nodes}, log)
