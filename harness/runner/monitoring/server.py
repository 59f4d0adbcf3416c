"""The driver's side of the monitors: detecting unresponsive nodes, and requesting metrics."""

import json
import os
import secrets
import selectors
import socket
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue
from typing import Any

from harness.runner.failures import InvalidAttemptError
from harness.runner.line_buffer import LineBuffer
from harness.runner.metrics import MetricsSample, SamplesByNode
from harness.runner.monitoring.agent import DRIVER_ID, HEARTBEAT_INTERVAL_S, STALL_TIMEOUT_S, MonitorEndpoint

MASTER_NODE = "master"
UNTIMED_HEARTBEAT_TIMEOUT_S = 30  # outside the timers, a pause affects no measurement
RESPONSE_TIMEOUT_S = 2 * UNTIMED_HEARTBEAT_TIMEOUT_S
FINAL_METRICS_TIMEOUT_S = 2


@dataclass(eq=False)
class _MonitoredNode:
    name: str
    connection: socket.socket
    silent_s: float = 0  # since its last heartbeat
    buffer: LineBuffer = field(default_factory=LineBuffer)
    samples: SimpleQueue[MetricsSample] = field(default_factory=SimpleQueue)


def start_monitors(
    run_on_all_cores: Callable[[Callable[[Any], object]], object],
    workers_by_executor: Mapping[str, str],
    *,
    monitor_worker_daemon: bool = False,
) -> dict[str, socket.socket]:
    """Start a monitor for the driver and for each executor, and return their connections by node name.

    Raises InvalidAttemptError if one does not connect within RESPONSE_TIMEOUT_S.
    """
    pending_nodes = {DRIVER_ID: MASTER_NODE, **workers_by_executor}
    connections = {}
    with socket.create_server((os.environ["SPARK_LOCAL_IP"], 0)) as server:
        endpoint = MonitorEndpoint(server.getsockname(), secrets.token_hex(16), monitor_worker_daemon)
        endpoint.start_monitor(DRIVER_ID, os.getpid())
        run_on_all_cores(endpoint.start_executor_monitor)
        deadline = time.monotonic() + RESPONSE_TIMEOUT_S
        while pending_nodes and (remaining_s := deadline - time.monotonic()) > 0:
            with suppress(OSError):
                server.settimeout(remaining_s)
                connection, _ = server.accept()
                connection.settimeout(STALL_TIMEOUT_S)
                handshake = connection.makefile("rb", buffering=0).readline(100).decode(errors="replace")
                token, _, executor_id = handshake.strip().partition(" ")
                if token == endpoint.token:
                    connections[pending_nodes.pop(executor_id)] = connection
    if pending_nodes:
        name = next(iter(pending_nodes.values()))
        cause = f"{name} did not respond: its monitor did not connect within {RESPONSE_TIMEOUT_S} s"
        raise InvalidAttemptError(cause, unresponsive_node=name)
    return connections


class HeartbeatServer:
    """Receives the monitors' heartbeats in a background thread.

    That thread calls `on_failure` for an unresponsive node, since the main thread may be blocked on it.
    """

    def __init__(
        self, connections: Mapping[str, socket.socket], on_failure: Callable[[InvalidAttemptError], object]
    ) -> None:
        self._nodes = [_MonitoredNode(name, connection) for name, connection in sorted(connections.items())]
        self._on_failure = on_failure
        self._is_timing = False
        self._latest_samples: SamplesByNode = {}
        threading.Thread(target=self._receive_heartbeats, daemon=True).start()

    @contextmanager
    def monitor_phase(self) -> Iterator[list[SamplesByNode]]:
        """Treat any stall inside the block as a failure.

        Yields a list that holds the samples from before the block, and on exit also those from after it.
        """
        samples = [self._require_samples()]
        self._is_timing = True
        try:
            yield samples
            samples.append(self._require_samples())
        finally:
            self._is_timing = False

    def read_final_metrics(self) -> tuple[SamplesByNode, SamplesByNode]:
        """Return the last samples from before a failure, and new ones from the nodes that still respond."""
        return self._latest_samples, self._request_samples(FINAL_METRICS_TIMEOUT_S)

    def _require_samples(self) -> SamplesByNode:
        self._latest_samples = self._request_samples(RESPONSE_TIMEOUT_S)
        for node in self._nodes:
            if node.name not in self._latest_samples:
                cause = f"{node.name} did not respond within {RESPONSE_TIMEOUT_S} s"
                raise InvalidAttemptError(cause, unresponsive_node=node.name)
        return self._latest_samples

    def _request_samples(self, timeout_s: float) -> SamplesByNode:
        deadline = time.monotonic() + timeout_s
        for node in self._nodes:
            with suppress(OSError):
                node.connection.sendall(b"?")
        samples = {}
        for node in self._nodes:
            with suppress(Empty):
                samples[node.name] = node.samples.get(timeout=max(0, deadline - time.monotonic()))
        return samples

    def _receive_heartbeats(self) -> None:
        with selectors.DefaultSelector() as selector:
            for node in self._nodes:
                selector.register(node.connection, selectors.EVENT_READ, node)
            last_check_time = time.monotonic()
            while selector.get_map():
                ready_nodes = [key.data for key, _ in selector.select(HEARTBEAT_INTERVAL_S)]
                problems = {node: self._read_heartbeats(node) for node in ready_nodes}
                now = time.monotonic()
                if now - last_check_time >= HEARTBEAT_INTERVAL_S:
                    # Time in which the driver's own work blocked this thread does not count as silence.
                    listened_s = min(now - last_check_time, 2 * HEARTBEAT_INTERVAL_S)
                    last_check_time = now
                    for key in selector.get_map().values():
                        if key.data not in problems:
                            problems[key.data] = self._record_silence(key.data, listened_s)
                for node, problem in problems.items():
                    if problem:
                        selector.unregister(node.connection)
                        self._on_failure(InvalidAttemptError(f"{node.name} {problem}", node.name))

    def _record_silence(self, node: _MonitoredNode, duration_s: float) -> str | None:
        """Return a description of the problem if `node` has exceeded its heartbeat timeout."""
        node.silent_s += duration_s
        timeout_s = STALL_TIMEOUT_S if self._is_timing else UNTIMED_HEARTBEAT_TIMEOUT_S
        if node.silent_s > timeout_s:
            return f"hung or is unreachable: it sent no heartbeat for {timeout_s} s"
        return None

    def _read_heartbeats(self, node: _MonitoredNode) -> str | None:
        """Process the data that `node` has sent, and return a description of any problem."""
        node.silent_s = 0
        chunk = b""
        with suppress(OSError):
            chunk = node.connection.recv(2**16)
        if not chunk:
            return "died: its monitor closed the connection"
        for heartbeat in map(json.loads, node.buffer.split_lines(chunk)):
            if "stopped" in heartbeat:
                return "hung: one of its processes was stopped"
            if "stalled_s" in heartbeat and self._is_timing:
                return f"hung or was suspended: it stalled for {heartbeat['stalled_s']:.0f} s"
            if "sample" in heartbeat:
                node.samples.put(heartbeat["sample"])
        return None
