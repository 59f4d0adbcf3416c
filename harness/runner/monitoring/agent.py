"""The monitor: a small process beside each executor and the driver, which sends heartbeats and metrics.

Spark takes two minutes to detect a lost worker, so a shorter outage would be measured as a slow run.

Usage: `agent HOST PORT EXECUTOR_ID ROOT_PID [PROTECTED_PID...]`.
"""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from harness.runner.metrics import MetricsCollector

HEARTBEAT_INTERVAL_S = 0.25
STALL_TIMEOUT_S = 2
CONNECT_TIMEOUT_S = 60
SHUTDOWN_TIMEOUT_S = 5
DRIVER_ID = "driver"  # the driver's executor id
TOKEN_VARIABLE = "BENCH_MONITOR_TOKEN"


@dataclass(frozen=True)
class MonitorEndpoint:
    """The address at which an application accepts its monitors, and the token that they must send."""

    address: tuple[str, int]
    token: str
    monitor_worker_daemon: bool  # instead of the executor; for scripts, whose executors start later

    def start_monitor(self, executor_id: str, root_pid: int, *protected_pids: int) -> None:
        """Start a monitor of the process tree of `root_pid`. It never kills `protected_pids`."""
        arguments = [*self.address, executor_id, root_pid, *protected_pids]
        subprocess.Popen(
            [sys.executable, "-m", __name__, *map(str, arguments)],
            env=os.environ | {TOKEN_VARIABLE: self.token},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            process_group=0,  # it must outlive a killed executor, to report the final metrics
        )

    def start_executor_monitor(self, _: object) -> None:
        """A Spark task. The first one on each executor starts that executor's monitor."""
        jvm = next(parent for parent in psutil.Process().parents() if "--executor-id" in parent.cmdline())
        command = jvm.cmdline()
        executor_id = command[command.index("--executor-id") + 1]
        try:
            Path("monitored").touch(exist_ok=False)
        except FileExistsError:
            return
        if self.monitor_worker_daemon:
            daemon_pid = jvm.ppid()
            self.start_monitor(executor_id, daemon_pid, daemon_pid)
        else:
            self.start_monitor(executor_id, jvm.pid)


def send_heartbeats(connection: socket.socket, collector: MetricsCollector) -> None:
    """Send a JSON line per interval until the server disconnects. A received byte requests a sample."""
    connection.settimeout(HEARTBEAT_INTERVAL_S)
    previous_time = time.time()  # the monotonic clock stops while the machine is suspended
    while True:
        heartbeat: dict[str, object] = {}
        with suppress(TimeoutError):
            if not connection.recv(1):
                return
            heartbeat["sample"] = collector.collect_sample()
        if collector.has_stopped_process():
            heartbeat["stopped"] = True
        now = time.time()
        if now - previous_time > STALL_TIMEOUT_S:
            heartbeat["stalled_s"] = now - previous_time
        previous_time = now
        connection.sendall(json.dumps(heartbeat).encode() + b"\n")


def main(host: str, port: str, executor_id: str, root_pid: str, *protected_pids: str) -> None:
    """Send heartbeats and the metrics of the process tree of `root_pid` to the driver at `host`."""
    with socket.create_connection((host, int(port)), timeout=CONNECT_TIMEOUT_S) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        collector = MetricsCollector(psutil.Process(int(root_pid)), connection.getsockname()[0])
        with suppress(OSError):
            connection.sendall(f"{os.environ[TOKEN_VARIABLE]} {executor_id}\n".encode())
            send_heartbeats(connection, collector)
    # The application has ended. Its remaining processes would take memory and CPU time from the next one.
    processes = [process for process in collector.processes if str(process.pid) not in protected_pids]
    _, running_processes = psutil.wait_procs(processes, SHUTDOWN_TIMEOUT_S)
    for process in running_processes:
        with suppress(psutil.Error):
            process.kill()


if __name__ == "__main__":
    main(*sys.argv[1:])
