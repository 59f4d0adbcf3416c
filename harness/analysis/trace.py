"""One run's jobs and tasks from the kept event logs, and their export in Chrome's trace event format."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from harness.analysis.flags import FLAGS
from harness.analysis.series import CELL_KEY_COLUMNS, list_measured_points
from harness.analysis.tables import Results
from harness.results import LOGS_DIRECTORY
from harness.results.event_logs import find_run_event_logs, read_events
from harness.results.journal import Attempt
from harness.timeline import TIMELINE_EVENTS, Job, Task, Timeline, TimelineRecorder


class TraceError(ValueError):
    """The result set has no such run, or its event logs lack tasks of that run."""


def select_run(
    results: Results,
    case: str | None = None,
    engine: str | None = None,
    nodes: int | None = None,
    run: int | None = None,
) -> Attempt:
    """Return a counted run of a cluster engine. Raise TraceError if none matches.

    The defaults are the first case, its first engine, the largest size, and the run with the median fit time.
    """
    points = [point for point in list_measured_points(results.series) if point.cell.on_cluster]
    attempts = [results.attempts[index] for point in points for index in point.runs.index]
    if not attempts:
        raise TraceError("it has no counted run of a Spark engine; a single-worker engine is only one task")
    attempts = [attempt for attempt in attempts if attempt.breakdown]
    if not attempts:
        raise TraceError("its runs were made by release 0.1.0, which did not record when their timers ran")
    attempts = _filter_attempts(attempts, "case", attempts[0].case if case is None else case)
    attempts = _filter_attempts(attempts, "engine", attempts[0].engine if engine is None else engine)
    attempts = _filter_attempts(attempts, "nodes", attempts[-1].nodes if nodes is None else nodes)
    if run is not None:
        return _filter_attempts(attempts, "run", run)[0]
    return sorted(attempts, key=lambda attempt: attempt.fit_s or 0)[(len(attempts) - 1) // 2]


def read_timelines(results: Results, attempt: Attempt) -> dict[str, Timeline]:
    """Return the timeline of each phase of `attempt`. Raise TraceError unless it is complete."""
    recorder = TimelineRecorder()
    for path in find_run_event_logs(results.path / LOGS_DIRECTORY, attempt):
        for event in read_events(path, *TIMELINE_EVENTS):
            recorder.process_event(event)
    timelines = {}
    for phase, breakdown in attempt.breakdown.items():
        timeline = recorder.build_timeline(breakdown.start_ms, getattr(attempt, f"{phase}_s"), attempt.cores)
        if len(timeline.tasks) != breakdown.tasks:
            raise TraceError(
                f"the event log of application {attempt.application} is missing from {LOGS_DIRECTORY}/ or "
                f"damaged: it has {len(timeline.tasks)} of the {breakdown.tasks} tasks of the {phase} of "
                f"run {attempt.run}"
            )
        timelines[phase] = timeline
    return timelines


def build_chrome_trace(results: Results, attempt: Attempt) -> dict[str, Any]:
    """Return the trace of `attempt`, with a process for each node and a thread for each slot.

    Raise TraceError if the kept event logs lack any of its tasks.
    """
    timelines = read_timelines(results, attempt)
    cell = {name: getattr(attempt, name) for name in CELL_KEY_COLUMNS}
    summary_row = results.summary.set_index(CELL_KEY_COLUMNS).loc[tuple(cell.values())].to_dict()
    run_fields = cell | {"run": attempt.run, "flags": [name for name in FLAGS if summary_row[name]]}
    writer = _TraceWriter(timelines["fit"].start_ms)
    for phase, timeline in timelines.items():
        parts = attempt.breakdown[phase].model_dump(exclude={"start_ms"}, exclude_none=True)
        writer.add_slice("driver", "phases", phase, timeline.start_ms, timeline.end_ms, run_fields | parts)
        for lane, job in _assign_lanes(timeline.jobs):
            writer.add_slice("driver", f"jobs {lane + 1}", f"job {job.job_id}", job.start_ms, job.end_ms, {})
        for (worker, slot), tasks in timeline.tasks_by_slot.items():
            for task in tasks:
                arguments = _describe_task(task)
                name = f"stage {task.stage_id}"
                writer.add_slice(worker, f"slot {slot + 1}", name, task.start_ms, task.end_ms, arguments)
    return {"traceEvents": writer.events, "displayTimeUnit": "ms", "otherData": run_fields}


def _filter_attempts(attempts: list[Attempt], field: str, value: object) -> list[Attempt]:
    selected = [attempt for attempt in attempts if getattr(attempt, field) == value]
    if not selected:
        choices = dict.fromkeys(str(getattr(attempt, field)) for attempt in attempts)
        raise TraceError(f"no counted Spark run has {field}={value}. Choose from: {', '.join(choices)}")
    return selected


def _describe_task(task: Task) -> dict[str, float]:
    fields = defaultdict(float, partition=task.partition, gc_ms=task.gc_ms)
    for part, duration_ms in task.list_segments():
        fields[f"{part}_ms"] += round(duration_ms, 3)
    return fields


def _assign_lanes(jobs: list[Job]) -> Iterator[tuple[int, Job]]:
    """Jobs can run concurrently, but the slices of one thread must not overlap."""
    lane_ends_ms: dict[int, float] = {}
    for job in sorted(jobs, key=lambda job: job.start_ms):
        free_lanes = (lane for lane, end_ms in lane_ends_ms.items() if end_ms <= job.start_ms)
        lane = next(free_lanes, len(lane_ends_ms))
        lane_ends_ms[lane] = job.end_ms
        yield lane, job


class _TraceWriter:
    """Collects trace events, and numbers the processes and threads in order of first use."""

    def __init__(self, origin_ms: float) -> None:
        self.events: list[dict[str, Any]] = []
        self._origin_ms = origin_ms
        self._ids: dict[tuple[str, ...], int] = {}

    def add_slice(
        self, process: str, thread: str, name: str, start_ms: float, end_ms: float, args: Mapping[str, Any]
    ) -> None:
        start_us, end_us = (round(1000 * (time_ms - self._origin_ms)) for time_ms in (start_ms, end_ms))
        pid = self._register_track("process_name", process)
        tid = self._register_track("thread_name", process, thread)
        timing = {"ts": start_us, "dur": end_us - start_us}
        self.events.append({"ph": "X", "name": name, "pid": pid, "tid": tid, **timing, "args": args})

    def _register_track(self, metadata_name: str, *path: str) -> int:
        if path not in self._ids:
            self._ids[path] = len(self._ids) + 1
            ids = {"pid": self._ids[path[:1]], "tid": self._ids[path]}
            self.events.append({"ph": "M", "name": metadata_name, **ids, "args": {"name": path[-1]}})
        return self._ids[path]
