"""`bench ssh` and `bench logs`. Except for --console, they replace this process with OpenSSH's client."""

import os
import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NoReturn

from harness.cli.console import print_status
from infra.discovery import find_resources
from infra.errors import get_last_lines
from infra.remote.cluster import RemoteCluster
from infra.resources import CloudSelector
from infra.spec import MASTER
from infra.state import load_cluster
from workloads.errors import InputError, format_suggestion


def open_shell(cluster_name: str | None, node_name: str, command: Sequence[str]) -> NoReturn:
    """Run `command` on a node, or an interactive shell if it is empty."""
    with _open_cluster(cluster_name, node_name) as remote:
        arguments = remote.build_ssh_command(node_name, command)
    _replace_process(arguments)


def open_ui_tunnel(cluster_name: str | None, local_port: int) -> NoReturn:
    """Forward `local_port` to the Spark master's web UI."""
    with _open_cluster(cluster_name, MASTER) as remote:
        arguments = remote.build_ui_command(local_port)
    print_status(f"Spark's web UI is at http://127.0.0.1:{local_port} until you press Ctrl-C.")
    _replace_process(arguments)


def print_logs(cluster_name: str | None, node_name: str, line_count: int, *, follow: bool) -> NoReturn:
    """Print the end of a node's executor log and systemd journal."""
    with _open_cluster(cluster_name, node_name) as remote:
        arguments = remote.build_logs_command(node_name, line_count, follow=follow)
    _replace_process(arguments)


def print_console_log(cluster_name: str | None, node_name: str, line_count: int) -> None:
    """Print the end of a server's boot log, from the cloud's API."""
    directory, _ = load_cluster(cluster_name)
    resources = find_resources(directory, None, CloudSelector(), print_status)
    print(get_last_lines(resources.read_console(node_name), line_count))


@contextmanager
def _open_cluster(cluster_name: str | None, node_name: str) -> Iterator[RemoteCluster]:
    with RemoteCluster.from_reached_nodes(*load_cluster(cluster_name)) as remote:
        if node_name not in remote.node_names:
            raise InputError(
                f"--node: '{node_name}' is unknown. {format_suggestion(node_name, remote.node_names)}"
            )
        yield remote


def _replace_process(arguments: list[str]) -> NoReturn:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and exec would pass that on
    os.execvp(arguments[0], arguments)
