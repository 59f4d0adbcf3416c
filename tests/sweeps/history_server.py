"""Spark's history server, started with the commands in the manual."""

import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from tests.docs.manual import ROOT, find_code_blocks
from tests.sweeps.bench import wait_until

START_TIMEOUT_S = 300


@contextmanager
def start_history_server(result_directory):
    """Yield a function that gets a path of the REST API, once the server lists every kept event log."""
    [commands] = find_code_blocks((ROOT / "docs/breakdown.md").read_text(), "sh")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    env = os.environ | {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "SPARK_DAEMON_JAVA_OPTS": f"-Dspark.history.ui.port={port}",
    }
    log_count = len(list(result_directory.glob("logs/*.events.gz")))

    def get_json(path):
        url = f"http://127.0.0.1:{port}/api/v1/{path}"
        with build_opener(ProxyHandler({})).open(url, timeout=START_TIMEOUT_S) as response:
            return json.load(response)

    def has_listed_all_logs():
        assert server.poll() is None
        with suppress(OSError, ValueError):
            return len(get_json("applications")) == log_count

    command = ["sh", "-ec", commands]
    with subprocess.Popen(command, cwd=result_directory, env=env, start_new_session=True) as server:
        try:
            wait_until(has_listed_all_logs, START_TIMEOUT_S)
            yield get_json
        finally:
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)


def list_phase_tasks(get_json, attempt, phase):
    """Return the server's records of the tasks whose job is described as `phase` of the run `attempt`."""
    name = f"sparksweep: {attempt.case}, {attempt.engine}, {attempt.nodes} node"
    description = f"{attempt.case}, run {attempt.run}, {phase}"
    return [
        task
        for application in get_json("applications")
        if application["name"].startswith(name)
        for stage in get_json(f"applications/{application['id']}/stages?details=true&status=complete")
        if stage.get("description") == description
        for task in stage["tasks"].values()
    ]


def sum_task_times(tasks):
    """Return the seconds that the server reports for `tasks`, under the names of the breakdown."""

    def sum_metric(*keys):
        total = 0
        for value in tasks:
            for key in keys:
                value = value[key]
            total += value
        return total / 1000

    shuffle_s = sum_metric("taskMetrics", "shuffleReadMetrics", "fetchWaitTime")
    shuffle_s += sum_metric("taskMetrics", "shuffleWriteMetrics", "writeTime") / 1e6
    return {
        "compute_s": sum_metric("taskMetrics", "executorRunTime") - shuffle_s,
        "shuffle_s": shuffle_s,
        "serialization_s": sum_metric("taskMetrics", "executorDeserializeTime")
        + sum_metric("taskMetrics", "resultSerializationTime")
        + sum_metric("gettingResultTime"),
        "gc_s": sum_metric("taskMetrics", "jvmGcTime"),
    }
