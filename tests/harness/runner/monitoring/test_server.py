"""Heartbeat failures, usage from metrics, and the diagnosis of a failed attempt."""

import json
import socket
import sys
from queue import SimpleQueue
from subprocess import PIPE

import psutil
import pytest

from harness.runner.failures import InvalidAttemptError, diagnose_failure
from harness.runner.metrics import MetricsCollector
from harness.runner.monitoring.server import HeartbeatServer
from harness.runner.monitoring.usage import compute_usage

MB = 2**20
IDLE_SAMPLE = {
    "core_s": 0,
    "busy_s": 0,
    "sibling_busy_s": 0,
    "steal_s": 0,
    "sent_bytes": 0,
    "received_bytes": 0,
    "oom_kills": 0,
    "iowait_s": 0,
    "sweep_s": 0,
    "foreign_s": 0,
    "pinned_foreign_s": 0,
    "orphans_s": 0,
    "peak_bytes": 0,
    "free_bytes": 2**40,
    "process_exited": False,
}


def encode_heartbeat(**fields):
    return json.dumps(fields).encode() + b"\n"


@pytest.mark.parametrize(
    ("inject_fault", "cause"),
    [
        (lambda monitor: monitor.close(), "a died"),
        (
            lambda monitor: monitor.sendall(encode_heartbeat(stopped=True)),
            "a hung: one of its processes was stopped",
        ),
        (
            lambda monitor: monitor.sendall(encode_heartbeat(stalled_s=600)),
            "a hung or was suspended: it stalled for 600 s",
        ),
        (lambda monitor: None, "a hung or is unreachable"),
    ],
)
def test_unresponsive_node_inside_a_timer_is_reported(monkeypatch, inject_fault, cause):
    monkeypatch.setattr("harness.runner.monitoring.server.STALL_TIMEOUT_S", 1)
    connection, monitor = socket.socketpair()
    failures = SimpleQueue()
    monitor.sendall(
        encode_heartbeat(stalled_s=99) + encode_heartbeat(sample=IDLE_SAMPLE)
    )  # ignored outside the timers
    with connection, monitor:
        timer = HeartbeatServer({"a": connection}, failures.put).monitor_phase()
        assert timer.__enter__() == [{"a": IDLE_SAMPLE}]
        inject_fault(monitor)
        failure = failures.get(timeout=20)
        assert str(failure).startswith(cause)
        assert failure.unresponsive_node == "a"


def test_usage_matches_hand_computed_values():
    def make_phase(start, **deltas):
        before = IDLE_SAMPLE | dict.fromkeys(["core_s", "busy_s", "steal_s", "sent_bytes"], start)
        nodes = {
            name: before | {key: before[key] + delta for key, delta in node_deltas.items()}
            for name, node_deltas in deltas.items()
        }
        return [dict.fromkeys(deltas, before), nodes]

    busy = {
        "core_s": 4,
        "busy_s": 3,
        "steal_s": 1,
        "sent_bytes": 10,
        "received_bytes": 5,
        "peak_bytes": 7 * MB,
    }
    idle = {"core_s": 4, "peak_bytes": 2 * MB}
    driver = {"core_s": 4, "busy_s": 4, "peak_bytes": 90 * MB}
    usage = compute_usage(
        [make_phase(0, a=busy, b=idle, master=driver), make_phase(1000, a=idle, b=idle, master=driver)]
    )
    assert list(usage.pop("by_node")["a"].values()) == [3 / 8, 1 / 8, 0, 0, 7, 10, 5]
    assert usage == {
        "cpu_use": 3 / 16,
        "cpu_steal": 1 / 8,
        "cpu_iowait": 0,
        "cpu_foreign": 0,
        "peak_memory_mb": 7,
        "network_bytes": 15,
    }


@pytest.mark.skipif(not psutil.LINUX, reason="only Linux keeps a peak")
def test_peak_memory_between_samples_is_reported_once():
    code = "import sys\nfor _ in sys.stdin: print(len(b'x' * 200 * 2**20), flush=True)"
    with psutil.Popen([sys.executable, "-c", code], stdin=PIPE, stdout=PIPE, bufsize=0) as process:
        collector = MetricsCollector(process, "127.0.0.1")
        process.stdin.write(b"\n")
        process.stdout.readline()
        first, second = (collector.collect_sample()["peak_bytes"] // MB for _ in range(2))
    assert second < 50 < 200 < first < 250


@pytest.mark.parametrize(
    ("error", "changes", "cause"),
    [
        ("lost executor 1: Command exited with code 52", {}, "out of memory on b: "),
        ("executor 0: java.lang.OutOfMemoryError: Java heap space", {}, "out of memory on a: "),
        (
            "executor 0: Python worker exited",
            {"oom_kills": 1, "process_exited": True},
            "out of memory on a: ",
        ),
        (
            "executor 0: Python worker exited",
            {"oom_kills": 1},
            "a: ",
        ),  # the kernel killed an unrelated process
        ("executor 0: Python worker exited", {"free_bytes": 0}, "disk full on a: "),
        ("executor 1: No space left on device", {}, "disk full on b: "),
        ("division by zero", {}, "division"),
    ],
)
def test_diagnosis_names_the_shortage_and_its_node(error, changes, cause):
    before = {"a": IDLE_SAMPLE, "b": IDLE_SAMPLE}
    after = before | {"a": IDLE_SAMPLE | changes}
    assert diagnose_failure(InvalidAttemptError(error), {"0": "a", "1": "b"}, before, after).startswith(cause)
