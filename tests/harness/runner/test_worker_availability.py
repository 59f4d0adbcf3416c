import json

import pytest

from harness.runner import worker_availability
from harness.runner.worker_availability import WorkerAvailability
from infra.cluster import Worker

WORKERS = [Worker("a", "host", 1, 1024)]
HEARTBEAT_S = 15  # a quarter of Spark's `spark.worker.timeout`


class FakeMaster:
    """A fake `time` module, and the status page of one worker that sends heartbeats until `silent_from`."""

    def __init__(self):
        self.now = 1.0
        self.silent_from = float("inf")

    def time(self):
        return self.now

    monotonic = time

    def sleep(self, seconds):
        self.now += seconds

    def fetch_status(self, port):
        heartbeat_ms = min(self.now, self.silent_from) // HEARTBEAT_S * HEARTBEAT_S * 1000 + 1
        worker = {"state": "ALIVE", "lastheartbeat": heartbeat_ms, "resources": {"tag": {"addresses": ["a"]}}}
        return json.dumps({"workers": [worker]})


@pytest.fixture
def master(monkeypatch):
    master = FakeMaster()
    monkeypatch.setattr(worker_availability, "time", master)
    monkeypatch.setattr(worker_availability, "fetch_master_status", master.fetch_status)
    return master


@pytest.mark.parametrize("timeout_s", [0, 10, 300])
def test_unresponsive_mark_is_cleared_by_the_next_heartbeat(master, timeout_s):
    messages = []
    availability = WorkerAvailability(0, timeout_s, messages.append)
    availability.mark_unresponsive("a")
    assert availability.wait_for_workers(WORKERS) == []
    assert (master.now, messages[-1]) == (HEARTBEAT_S, "a is back")


@pytest.mark.parametrize(("timeout_s", "expected_wait_s"), [(0, 20), (300, 300)])
def test_silent_worker_is_waited_for_once(master, timeout_s, expected_wait_s):
    master.silent_from = master.now
    messages = []
    availability = WorkerAvailability(0, timeout_s, messages.append)
    availability.mark_unresponsive("a")
    assert [availability.wait_for_workers(WORKERS), availability.wait_for_workers(WORKERS)] == [["a"], ["a"]]
    assert (master.now, messages) == (1 + expected_wait_s, [f"Waiting up to {expected_wait_s} s for a"])


def test_only_workers_that_timed_out_are_returned(master):
    availability = WorkerAvailability(0, 0, [].append)
    availability.mark_unresponsive("a")
    assert (availability.wait_for_workers([*WORKERS, Worker("gone", "host", 1, 1024)]), master.now) == (
        ["gone"],
        1,
    )


def test_recovered_worker_gets_the_normal_timeout(master, monkeypatch):
    availability = WorkerAvailability(0, 3, [].append)
    availability.mark_unresponsive("a")
    assert availability.wait_for_workers(WORKERS) == []
    monkeypatch.setattr(worker_availability, "fetch_master_status", lambda port: json.dumps({"workers": []}))
    assert (availability.wait_for_workers(WORKERS), master.now) == (["a"], HEARTBEAT_S + 3)
