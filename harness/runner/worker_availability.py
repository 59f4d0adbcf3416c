"""Waiting until the workers that a batch needs are registered with the Spark master."""

import time
from collections.abc import Callable, Sequence

from infra.cluster import Worker
from infra.spark import fetch_master_status, parse_alive_workers

POLL_INTERVAL_S = 0.5
MIN_UNRESPONSIVE_TIMEOUT_S = 20  # a healthy worker sends the master a heartbeat only every 15 s


class WorkerAvailability:
    """Polls the master's status page, and gives each absent worker `timeout_s` to register again."""

    def __init__(self, ui_port: int, timeout_s: float, log: Callable[[str], object]) -> None:
        self._ui_port = ui_port
        self._timeout_s = timeout_s
        self._log = log
        self._unresponsive_since: dict[str, float] = {}  # wall-clock time, which the master also uses
        self._deadlines: dict[str, float] = {}  # monotonic time, for each absent worker

    def mark_unresponsive(self, name: str) -> None:
        """Count a worker as absent until its next heartbeat; the master lists it as alive for a minute."""
        self._unresponsive_since[name] = time.time()

    def wait_for_workers(self, workers: Sequence[Worker]) -> list[str]:
        """Block until all `workers` are alive or one has timed out, and return those that have timed out.

        A deadline persists between calls, so one outage is waited for once, however many batches it affects.
        """
        while True:
            alive_names = self._list_alive_workers()
            now = time.monotonic()
            for name in alive_names:
                self._unresponsive_since.pop(name, None)
                if self._deadlines.pop(name, None) is not None:
                    self._log(f"{name} is back")
            absent_names = [worker.name for worker in workers if worker.name not in alive_names]
            for name in absent_names:
                if name not in self._deadlines:
                    timeout_s = self._get_timeout_s(name)
                    self._deadlines[name] = now + timeout_s
                    self._log(f"Waiting up to {timeout_s:g} s for {name}")
            timed_out_names = [name for name in absent_names if now >= self._deadlines[name]]
            if timed_out_names or not absent_names:
                return timed_out_names
            time.sleep(POLL_INTERVAL_S)

    def _get_timeout_s(self, name: str) -> float:
        if name in self._unresponsive_since:
            return max(self._timeout_s, MIN_UNRESPONSIVE_TIMEOUT_S)
        return self._timeout_s

    def _list_alive_workers(self) -> set[str]:
        # The address of each of a worker's resource tags is the worker's name.
        return {
            name
            for worker in parse_alive_workers(fetch_master_status(self._ui_port)) or []
            for tag in worker["resources"].values()
            for name in tag["addresses"]
            if worker["lastheartbeat"] / 1000 > self._unresponsive_since.get(name, 0)
        }
