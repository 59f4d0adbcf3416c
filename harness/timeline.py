"""Spark's jobs and tasks on a time axis, and the split of that time into parts.

Times are in milliseconds. All timestamps come from the driver's clock, and count from the Unix epoch.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

Event = dict[str, Any]

PARTS = ("driver", "compute", "shuffle", "serialization", "scheduling", "imbalance")
TIMELINE_EVENTS = ("ExecutorAdded", "JobStart", "JobEnd", "TaskEnd")  # after the prefix "SparkListener"
PYTHON_TIME_METRIC = "time to execute Python code"  # only Spark SQL's Python operators report it
NANOSECONDS_PER_MS = 1e6


@dataclass(frozen=True)
class Job:
    """The interval from a Spark job's submission to its completion."""

    job_id: int
    start_ms: float
    end_ms: float


@dataclass(frozen=True)
class Task:
    """The interval in which a task holds a slot, and the durations that its executor measured."""

    worker: str
    stage_id: int
    partition: int
    start_ms: float
    end_ms: float
    run_ms: float  # includes `shuffle_ms`
    shuffle_ms: float  # waiting for shuffle blocks, and writing them
    serialization_ms: float  # deserialising the task, and serialising its result
    fetch_start_ms: float | None  # None if the result was small enough to be sent with the task's status
    gc_ms: float
    python_ms: float | None

    @property
    def earliest_release_ms(self) -> float:
        """The earliest time at which the task can have left its slot."""
        return self.start_ms + self.serialization_ms + self.run_ms

    def list_segments(self) -> list[tuple[str, float]]:
        """Split the interval as Spark's web UI does, into pairs of a part and its milliseconds.

        Spark logs only the durations, so the order is the typical one.
        """
        duration_ms = self.end_ms - self.start_ms
        executor_ms = self.serialization_ms + self.run_ms
        # The executor has another clock, and rounding can make its durations exceed the interval.
        scale = duration_ms / executor_ms if executor_ms > duration_ms else 1
        remaining_ms = max(0, duration_ms - executor_ms)
        fetch_ms = min(max(0, self.end_ms - (self.fetch_start_ms or self.end_ms)), remaining_ms)
        shuffle_ms = min(self.shuffle_ms, self.run_ms)
        return [
            ("scheduling", remaining_ms - fetch_ms),
            ("serialization", scale * self.serialization_ms),
            ("compute", scale * (self.run_ms - shuffle_ms)),
            ("shuffle", scale * shuffle_ms),
            ("serialization", fetch_ms),
        ]


@dataclass(frozen=True)
class Timeline:
    """The jobs and tasks of one timed phase. The tasks of one slot do not overlap."""

    start_ms: float
    end_ms: float
    jobs: list[Job]
    tasks_by_slot: dict[tuple[str, int], list[Task]]  # by worker name and slot index

    @property
    def tasks(self) -> list[Task]:
        return [task for tasks in self.tasks_by_slot.values() for task in tasks]

    def split_duration(self, slot_count: int) -> dict[str, float]:
        """Return the milliseconds of each of PARTS, as averages over the slots. They sum to the duration."""
        tasks = self.tasks
        parts = dict.fromkeys(PARTS, 0.0)
        for task in tasks:
            for part, duration_ms in task.list_segments():
                parts[part] += duration_ms / slot_count
        no_task_ms = sum(end_ms - start_ms for start_ms, end_ms in self._list_gaps(tasks))
        no_job_ms = sum(end_ms - start_ms for start_ms, end_ms in self.list_driver_intervals())
        parts["imbalance"] = max(0, self.end_ms - self.start_ms - no_task_ms - sum(parts.values()))
        parts["scheduling"] += no_task_ms - no_job_ms
        parts["driver"] = no_job_ms
        return parts

    def list_driver_intervals(self) -> list[tuple[float, float]]:
        """Return the start and the end of each interval in which no job and no task is running."""
        return self._list_gaps([*self.jobs, *self.tasks])

    def _list_gaps(self, intervals: Iterable[Job | Task]) -> list[tuple[float, float]]:
        gaps = []
        covered_until_ms = self.start_ms
        for interval in sorted(intervals, key=lambda interval: interval.start_ms):
            gaps.append((covered_until_ms, interval.start_ms))
            covered_until_ms = max(covered_until_ms, interval.end_ms)
        gaps.append((covered_until_ms, self.end_ms))
        return [(start_ms, end_ms) for start_ms, end_ms in gaps if start_ms < end_ms]


class TimelineRecorder:
    """Collects the finished jobs and tasks of an event log."""

    def __init__(self) -> None:
        self._workers_by_executor: dict[str, str] = {}
        self._job_starts_ms: dict[int, float] = {}
        self._jobs: list[Job] = []
        self._tasks: list[Task] = []

    def process_event(self, event: Event) -> None:
        """Record `event` if it is one of TIMELINE_EVENTS."""
        match event["Event"].removeprefix("SparkListener"):
            case "ExecutorAdded":
                self._workers_by_executor[event["Executor ID"]] = get_worker_name(event)
            case "JobStart":
                self._job_starts_ms[event["Job ID"]] = event["Submission Time"]
            case "JobEnd" if event["Job ID"] in self._job_starts_ms:
                job_id = event["Job ID"]
                self._jobs.append(Job(job_id, self._job_starts_ms.pop(job_id), event["Completion Time"]))
            case "TaskEnd" if "Task Metrics" in event:  # a lost task has none
                executor_id = event["Task Info"]["Executor ID"]
                worker = self._workers_by_executor.get(executor_id, executor_id)
                self._tasks.append(_parse_task(event, worker))

    def clear(self) -> None:
        """Discard the jobs and tasks recorded so far."""
        self._jobs.clear()
        self._tasks.clear()

    def build_timeline(self, start_ms: float, duration_s: float, slots_per_worker: int) -> Timeline:
        """Return the jobs and tasks that started within `duration_s` of `start_ms`, cut at the end of it."""
        end_ms = start_ms + 1000 * duration_s
        jobs = [
            replace(job, end_ms=min(job.end_ms, end_ms))
            for job in self._jobs
            if start_ms <= job.start_ms < end_ms
        ]
        tasks = [
            replace(task, end_ms=min(task.end_ms, end_ms))
            for task in self._tasks
            if start_ms <= task.start_ms < end_ms
        ]
        return Timeline(start_ms, end_ms, jobs, _assign_slots(tasks, slots_per_worker))


def get_worker_name(executor_added: Event) -> str:
    """Return the worker of a new executor. The worker's name is the address of each of its resources."""
    resource = next(iter(executor_added["Executor Info"]["Resources"].values()))
    return str(resource["addresses"][0])


def _parse_task(event: Event, worker: str) -> Task:
    info = event["Task Info"]
    metrics = event["Task Metrics"]
    shuffle_write_ms = metrics["Shuffle Write Metrics"]["Shuffle Write Time"] / NANOSECONDS_PER_MS
    python_times_ms = [
        int(entry["Update"]) for entry in info["Accumulables"] if entry.get("Name") == PYTHON_TIME_METRIC
    ]
    return Task(
        worker=worker,
        stage_id=event["Stage ID"],
        partition=info["Partition ID"],
        start_ms=info["Launch Time"],
        end_ms=info["Finish Time"],
        run_ms=metrics["Executor Run Time"],
        shuffle_ms=metrics["Shuffle Read Metrics"]["Fetch Wait Time"] + shuffle_write_ms,
        serialization_ms=metrics["Executor Deserialize Time"] + metrics["Result Serialization Time"],
        fetch_start_ms=info["Getting Result Time"] or None,  # a timestamp, despite its name
        gc_ms=metrics["JVM GC Time"],
        # The Python operators of one task stream into each other, so their times overlap.
        python_ms=max(python_times_ms, default=None),
    )


def _assign_slots(tasks: Iterable[Task], slots_per_worker: int) -> dict[tuple[str, int], list[Task]]:
    """Spark does not log a task's slot, so each task gets one that can have been free at its launch.

    Spark reuses a slot as soon as a task reports its end, but sets the task's finish time only after
    processing the result. So a task is cut where the next one in its slot starts.
    """
    slots_by_worker: dict[str, list[list[Task]]] = defaultdict(lambda: [[] for _ in range(slots_per_worker)])
    for task in sorted(tasks, key=lambda task: task.start_ms):
        slots = slots_by_worker[task.worker]
        free_slots = [slot for slot in slots if not slot or slot[-1].end_ms <= task.start_ms]
        if free_slots:
            slot = free_slots[0]
        else:
            slot = min(slots, key=lambda slot: slot[-1].earliest_release_ms)
            slot[-1] = replace(slot[-1], end_ms=task.start_ms)
        slot.append(task)
    return {
        (worker, index): slot
        for worker, slots in sorted(slots_by_worker.items())
        for index, slot in enumerate(slots)
    }
