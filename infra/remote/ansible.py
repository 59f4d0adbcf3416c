"""Running a playbook on a cluster's machines with ansible-runner."""

import json
import os
import re
import sys
import sysconfig
import tempfile
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from ansible_runner import Runner, RunnerConfig

from infra.cluster import LogFunction
from infra.errors import ClusterError, get_last_lines
from infra.remote import paths
from infra.spec import MASTER
from infra.ssh.config import write_ssh_config
from infra.state import ClusterStateDirectory, Node

PLAYBOOK_TIMEOUT_S = 2 * 3600
MAX_FORKS = 25

# ansible-runner stores its environment in its artifacts, so no other variable of the user's is passed on.
INHERITED_VARIABLES = ("HOME", "USER", "LOGNAME", "SSH_AUTH_SOCK", "PYTHONPATH")
RUNNER_VARIABLES = ("ANSIBLE_CALLBACK_PLUGINS", "AWX_ISOLATED_DATA_DIR")  # set by `RunnerConfig.prepare`

# The arguments of the `common` role.
COMMON_VARIABLES = {
    "common_user": paths.SERVICE_USER,
    "common_software_dir": str(paths.SOFTWARE_DIRECTORY),
    "common_settings_dir": str(paths.SETTINGS_DIRECTORY),
    "common_home_dir": str(paths.HOME_DIRECTORY),
    "common_lock_file": str(paths.LOCK_FILE),
    "common_master_port": paths.MASTER_PORT,
    "common_worker_port": paths.WORKER_PORT,
    "common_files_port": paths.FILES_PORT,
    "common_ui_port": paths.UI_PORT,
}


def run_playbook(
    playbook: str,
    directory: ClusterStateDirectory,
    variables_by_node: Mapping[Node, Mapping[str, object]],
    log: LogFunction,
) -> int:
    """Run `playbook` on the given nodes. Return the number of changed tasks, or raise `ClusterError`."""
    nodes = list(variables_by_node)
    # In /tmp rather than TMPDIR, because the paths of SSH's control sockets must be short.
    with tempfile.TemporaryDirectory(prefix="bench-", dir="/tmp") as temp_name:
        temp_directory = Path(temp_name)
        write_ssh_config(temp_directory / "ssh_config", directory, nodes, socket_directory=temp_directory)
        _write_inventory(temp_directory / "inventory", variables_by_node)
        fork_count = min(len(nodes), MAX_FORKS)
        config = _build_runner_config(paths.PLAYBOOK_DIRECTORY / playbook, temp_directory, fork_count)
        handler = _EventHandler(log)
        cancelled = threading.Event()
        runner = Runner(config, event_handler=handler.handle_event, cancel_callback=cancelled.is_set)
        # In a thread, so that the main thread receives Ctrl-C and cancels the playbook.
        with ThreadPoolExecutor(1) as pool:
            try:
                status, _ = pool.submit(runner.run).result()
            finally:
                cancelled.set()
    return handler.check_result(status, nodes)


def _write_inventory(inventory: Path, variables_by_node: Mapping[Node, Mapping[str, object]]) -> None:
    (inventory / "host_vars").mkdir(parents=True)
    names = [node.name for node in variables_by_node]
    worker_names = [name for name in names if name != MASTER]
    (inventory / "hosts").write_text("\n".join([*names, "[workers]", *worker_names]), encoding="utf-8")
    for node, node_variables in variables_by_node.items():
        variables = {**COMMON_VARIABLES, "common_address": node.address, **node_variables}
        lines = [f"{name}: {_format_yaml_value(value)}" for name, value in variables.items()]
        (inventory / "host_vars" / f"{node.name}.yml").write_text("\n".join(lines), encoding="utf-8")


def _format_yaml_value(value: object) -> str:
    """Format `value` as JSON, which is valid YAML. `!unsafe` stops Ansible from templating user input."""
    text = json.dumps(value, ensure_ascii=False)
    return f"!unsafe {text}" if isinstance(value, str) else text


def _build_runner_config(playbook: Path, temp_directory: Path, fork_count: int) -> RunnerConfig:
    config_path = temp_directory / "ansible.cfg"
    config_path.touch()  # overrides the user's configuration
    config = RunnerConfig(
        str(temp_directory),
        playbook=str(playbook),
        forks=fork_count,
        quiet=True,
        timeout=PLAYBOOK_TIMEOUT_S,
        fact_cache_type="memory",
        settings={"suppress_output_file": True, "pexpect_timeout": 0.2},
    )
    config.prepare()
    allowed_names = (*INHERITED_VARIABLES, *RUNNER_VARIABLES)
    config.env = {name: config.env[name] for name in allowed_names if name in config.env} | {
        "PATH": os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", os.defpath)]),
        "LC_ALL": "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8",
        "ANSIBLE_CONFIG": str(config_path),
        "ANSIBLE_HOME": str(temp_directory),
        "ANSIBLE_STDOUT_CALLBACK": "awx_display",
        "ANSIBLE_HOST_KEY_CHECKING": "True",  # ansible-runner disables it by default
        "ANSIBLE_SSH_ARGS": f"-F {temp_directory}/ssh_config",
        "ANSIBLE_SSH_RETRIES": "2",
        "ANSIBLE_TIMEOUT": "30",
        "ANSIBLE_PIPELINING": "True",
        "ANSIBLE_PYTHON_INTERPRETER": "/usr/bin/python3",
        "ANSIBLE_NOCOLOR": "True",
    }
    return config


class _EventHandler:
    """Logs the tasks that change something, and collects failures."""

    def __init__(self, log: LogFunction) -> None:
        self._log = log
        self._hosts_by_failure: dict[tuple[str, str], list[str]] = {}  # by task name and output
        self._output_lines: list[str] = []
        self._unlogged_task = ""
        self._stats: dict[str, dict[str, int]] = {}

    def handle_event(self, event: dict[str, Any]) -> bool:
        """Process one event. Return False, so that ansible-runner does not write it to disk."""
        data = event.get("event_data", {})
        match event["event"]:
            case "playbook_on_task_start":
                self._unlogged_task = data["name"].rpartition(" : ")[2]  # without the role prefix
            case "runner_on_ok":
                for note in re.findall(r"^note: (.*)", str(data["res"].get("stdout")), re.MULTILINE):
                    self._log(f"note: {data['host']}: {note}")
                if data["res"].get("changed") and self._unlogged_task:
                    self._log(f"  {self._unlogged_task}")
                    self._unlogged_task = ""
            case "runner_on_failed" | "runner_on_unreachable" if not data.get("ignore_errors"):
                failure = (data["task"], _extract_failure_output(data["res"]))
                self._hosts_by_failure.setdefault(failure, []).append(data["host"])
            case "playbook_on_stats":
                self._stats = data
            case "error" | "verbose":
                self._output_lines.append(event.get("stdout", ""))
        return False

    def check_result(self, status: str, nodes: Sequence[Node]) -> int:
        """Return the number of changed tasks. Raise `ClusterError` unless all `nodes` succeeded."""
        if self._hosts_by_failure:
            messages = (
                f"'{task}' failed on {', '.join(hosts)}:\n{output}"
                for (task, output), hosts in self._hosts_by_failure.items()
            )
            raise ClusterError("\n".join(messages))
        if status != "successful":
            output_tail = get_last_lines("\n".join(self._output_lines))
            raise ClusterError(f"Ansible ended with status '{status}':\n{output_tail}")
        # Ansible reports success even if it skipped a host entirely.
        if skipped_names := [node.name for node in nodes if not self._stats.get("ok", {}).get(node.name)]:
            raise ClusterError(f"Ansible ran no task on {', '.join(skipped_names)}.")
        return sum(self._stats["changed"].values())


def _extract_failure_output(task_result: dict[str, Any]) -> str:
    """Return the last output lines of a failed task or, in a loop, of its first failed item."""
    result = next((item for item in task_result.get("results", []) if item.get("failed")), task_result)
    return get_last_lines(str(result.get("stderr") or result.get("stdout") or result.get("msg") or ""))
