"""Read-only checks that a machine can be a node."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from infra.cluster import map_parallel
from infra.errors import PreconditionError
from infra.remote import paths
from infra.ssh.connection import SshConnection
from infra.ssh.pool import SshConnectionPool
from infra.state import Node

MIN_PYTHON_VERSION = (3, 11)  # required by pyspark

INSPECT_SCRIPT = f"""
. /etc/os-release
echo "system=$PRETTY_NAME"
echo "apt=$([ -d /run/systemd/system ] && command -v apt-get)"
echo "sudo=$(sudo -n true && echo yes)"
echo "machine=$(uname -m)"
echo "glibc=$(getconf GNU_LIBC_VERSION | cut -d' ' -f2)"
echo "python=$("$1" -c 'import platform; print(platform.python_version())')"
echo "cores=$(nproc)"
echo "memory_kb=$(awk '/^MemTotal/ {{print $2}}' /proc/meminfo)"
echo "address=$(echo $SSH_CONNECTION | cut -d' ' -f3)"
echo "addresses=$(hostname -I)"
echo "identity=$(cat /etc/machine-id /proc/sys/kernel/random/boot_id | tr -d '\\n')"
echo "owner=$(cat {paths.OWNER_FILE})"
echo "installed=$(id -un {paths.SERVICE_USER}; ls -d {paths.SOFTWARE_DIRECTORY} {paths.HOME_DIRECTORY})"
"""


@dataclass(frozen=True)
class HostFacts:
    """The output of `INSPECT_SCRIPT` on one machine."""

    system: str
    has_apt_and_systemd: bool
    has_sudo: bool  # without a password
    architecture: str
    glibc_version: str
    python_version: str  # empty if the requested interpreter does not exist
    cores: int
    memory_mb: int
    ssh_address: str  # the local address of the SSH connection
    addresses: list[str]
    machine_id: str
    owner_id: str  # the cluster that the machine belongs to, or empty; see `format_owner_id`
    has_installation: bool  # the service user or one of its directories exists


def inspect_host(connection: SshConnection, python: str) -> HostFacts:
    """Return the facts of one machine and of its interpreter at the path `python`."""
    output = connection.run_command("Inspecting the host", ["sh", "-c", INSPECT_SCRIPT, "sh", python])
    values: dict[str, str] = defaultdict(str)
    for line in output.splitlines():
        key, _, value = line.partition("=")
        values[key] = value
    return HostFacts(
        system=values["system"],
        has_apt_and_systemd=bool(values["apt"]),
        has_sudo=bool(values["sudo"]),
        architecture=values["machine"],
        glibc_version=values["glibc"],
        python_version=values["python"],
        cores=int(values["cores"] or 0),
        memory_mb=int(values["memory_kb"] or 0) // 1024,
        ssh_address=values["address"],
        addresses=values["addresses"].split(),
        machine_id=values["identity"],
        owner_id=values["owner"],
        has_installation=bool(values["installed"]),
    )


def inspect_hosts(pool: SshConnectionPool, nodes: Sequence[Node], python: str) -> dict[str, HostFacts]:
    """Inspect `nodes` in parallel, and return their facts by node name."""
    connections = [pool.connect_node(node) for node in nodes]
    results = map_parallel(lambda connection: inspect_host(connection, python), connections)
    return {node.name: facts for node, facts in zip(nodes, results, strict=True)}


def validate_hosts(facts_by_name: Mapping[str, HostFacts], python: str, *, after_install: bool) -> None:
    """Raise `PreconditionError` unless every machine can run Spark with the same interpreter `python`.

    Unless `after_install` is set, an interpreter that apt can install may be missing.
    """
    may_be_missing = not after_install and python.startswith("/usr/bin/python3")
    names_by_interpreter = {}
    for name, facts in facts_by_name.items():
        if not facts.has_apt_and_systemd:
            raise PreconditionError(
                f"{name} runs {facts.system}, but Ubuntu or Debian with systemd is needed."
            )
        if not facts.has_sudo:
            raise PreconditionError(
                f"The login on {name} cannot use sudo without a password. Grant it NOPASSWD in sudoers."
            )
        if not facts.python_version:
            if may_be_missing:
                continue
            raise PreconditionError(
                f"python: {name} ({facts.system}) has no {python}. Install it, or set `python`."
            )
        if tuple(map(int, facts.python_version.split(".")[:2])) < MIN_PYTHON_VERSION:
            raise PreconditionError(
                f"{name} runs {facts.system}, whose {python} is Python {facts.python_version}: too old for "
                "pyspark, which needs 3.11. Use Ubuntu 24.04 or later, or set `python` to a newer one."
            )
        names_by_interpreter[f"Python {facts.python_version} on {facts.architecture}"] = name
    if len(names_by_interpreter) > 1:
        details = "; ".join(f"{name} has {interpreter}" for interpreter, name in names_by_interpreter.items())
        raise PreconditionError(f"Every node must run the same interpreter, but {details}.")
