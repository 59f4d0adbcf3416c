"""Validating runs against Spark's event log. Unlike Spark's status store, the log evicts no tasks."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from harness.runner.failures import InvalidAttemptError
from harness.timeline import TimelineRecorder, get_worker_name
from infra.cluster import Worker
from workloads.contract import Wrong


class EventLogValidator:
    """Checks that exactly `workers` have executors, and that each phase runs tasks in all their slots."""

    def __init__(self, workers: Sequence[Worker], slots_per_worker: int) -> None:
        self._expected_executors = sorted((worker.name, worker.cores) for worker in workers)
        self._slots_per_worker = slots_per_worker
        self._executors: dict[str, tuple[str, int]] = {}  # worker name and core count, by executor id
        self._phase_task_counts: Counter[str] = Counter()  # by worker name
        self._task_metrics: Counter[str] = Counter()
        self._running_job_ids: set[int] = set()
        self._faults: list[str] = []
        self.recorder = TimelineRecorder()  # holds the jobs and tasks since `reset_task_counts`
        self.first_failed_worker: str | None = None  # the worker of the first task that failed
        self._last_executor_ms: int | None = None
        # From the registration of the application's last executor to its end, once it has ended.
        self.work_interval_ms: tuple[int, int] | None = None

    @property
    def task_totals(self) -> dict[str, Any]:
        """The task fields of `Usage`, summed since `reset_task_counts`."""
        return {
            "tasks": self._task_metrics["tasks"],
            "task_s": self._task_metrics["task_ms"] / 1000,
            "gc_s": self._task_metrics["gc_ms"] / 1000,
            "shuffle_read_bytes": self._task_metrics["shuffle_read_bytes"],
            "shuffle_write_bytes": self._task_metrics["shuffle_write_bytes"],
        }

    @property
    def workers_by_executor(self) -> dict[str, str]:
        """Worker names by executor id."""
        return {executor_id: name for executor_id, (name, _) in self._executors.items()}

    def process_events(self, lines: Iterable[bytes]) -> None:
        """Update the state from complete lines of an event log."""
        for event in map(json.loads, lines):
            self.recorder.process_event(event)
            match event["Event"].removeprefix("SparkListener"):
                case "LogStart":  # not ApplicationStart, which a fast executor's event can precede
                    self._executors.clear()
                    self._last_executor_ms = self.work_interval_ms = None
                case "ApplicationEnd":  # it is stamped when `stop` is called, before anything is stopped
                    if self._last_executor_ms is not None:
                        self.work_interval_ms = (self._last_executor_ms, event["Timestamp"])
                    return  # the executors' removal follows, and is not a fault
                case "ExecutorAdded":
                    self._last_executor_ms = event.get("Timestamp")
                    core_count = event["Executor Info"]["Total Cores"]
                    self._executors[event["Executor ID"]] = (get_worker_name(event), core_count)
                case "ExecutorRemoved":
                    name = self._get_worker_name(event)
                    self._faults.append(f"{name} lost its executor: {event['Removed Reason']}")
                case "JobStart":
                    self._running_job_ids.add(event["Job ID"])
                case "JobEnd":
                    self._running_job_ids.discard(event["Job ID"])
                case "TaskEnd":
                    self._process_task_end(event)

    def has_all_executors(self) -> bool:
        """Return whether all expected executors have started.

        Raises InvalidAttemptError after a fault, or if the executors are not the expected ones.
        """
        if self._faults:
            raise InvalidAttemptError(self._faults[0])
        actual = sorted(self._executors.values())
        expected = self._expected_executors
        if len(actual) >= len(expected) and actual != expected:
            raise InvalidAttemptError(f"the executors and their cores are {actual}, not {expected}")
        return actual == expected

    def get_missing_worker(self) -> str:
        """Return the name of a worker that has no executor yet."""
        return next(
            name for name, _ in self._expected_executors if name not in self.workers_by_executor.values()
        )

    def reset_task_counts(self) -> None:
        """Discard the tasks seen so far. Call it before each run."""
        self._phase_task_counts.clear()
        self._task_metrics.clear()
        self.recorder.clear()

    def validate_phase(self, phase: str) -> int:
        """Validate the phase that has just ended, and return the number of workers that ran its tasks.

        Raises Wrong if the phase was lazy, and InvalidAttemptError after a fault or if a slot ran no task.
        """
        task_counts = self._phase_task_counts
        self._phase_task_counts = Counter()
        self.has_all_executors()
        if not task_counts:
            raise Wrong(f"{phase} is lazy: Spark ran no task before its timer stopped")
        if self._running_job_ids:
            raise Wrong(f"{phase} is lazy: a Spark job was still running when its timer stopped")
        idle_workers = [
            name for name, _ in self._expected_executors if task_counts[name] < self._slots_per_worker
        ]
        if idle_workers:
            raise InvalidAttemptError(
                f"{phase} left cores idle on {', '.join(idle_workers)}: it needs a partition for each core"
            )
        return len(task_counts)

    def _process_task_end(self, event: dict[str, Any]) -> None:
        task = event["Task Info"]
        name = self._get_worker_name(task)
        self._phase_task_counts[name] += 1
        if metrics := event.get("Task Metrics"):  # a lost task has none
            shuffle_read = metrics["Shuffle Read Metrics"]
            self._task_metrics.update(
                tasks=1,
                task_ms=metrics["Executor Run Time"],
                gc_ms=metrics["JVM GC Time"],
                shuffle_read_bytes=shuffle_read["Remote Bytes Read"] + shuffle_read["Local Bytes Read"],
                shuffle_write_bytes=metrics["Shuffle Write Metrics"]["Shuffle Bytes Written"],
            )
        if task["Failed"] and not self.first_failed_worker:
            self.first_failed_worker = name
        if task["Attempt"] or event["Stage Attempt ID"] or task["Failed"] or task["Killed"]:
            self._faults.append(f"a task on {name} failed or was retried")

    def _get_worker_name(self, event: dict[str, Any]) -> str:
        return self.workers_by_executor.get(event["Executor ID"], "a worker")
