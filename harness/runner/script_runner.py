"""Timing a `spark-submit` script, which starts its own Spark application, on exactly a cell's workers."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from threading import Event
from time import perf_counter
from typing import Any

from harness.runner.event_log import EventLogValidator
from harness.runner.failures import InvalidAttemptError, ScriptFailedError
from harness.runner.logs import get_app_id, is_cluster_event_log, list_event_logs
from harness.runner.script_hook import sitecustomize
from harness.runner.script_output import STDOUT_KEY, parse_recorded_numbers, read_output_tail
from harness.runner.timing import PhaseContext, TimedRun
from workloads.contract import Wrong

# Without these, a script's first job would run on whichever executor starts first.
WAIT_FOR_EXECUTORS_SETTINGS = {
    "spark.scheduler.minRegisteredResourcesRatio": "1",
    "spark.scheduler.maxRegisteredResourcesWaitingTime": "120s",
}
EXECUTOR_TIMEOUT_S = 120
LOG_TAIL_LINES = 500


class ScriptRunner:
    """An `EngineRunner` that also replaces the `CellSession` as the source of Spark's events.

    `build_arguments` maps a run's seed to the arguments of `spark-submit` that follow `settings`.
    """

    def __init__(
        self,
        build_arguments: Callable[[int], Sequence[str]],
        settings: dict[str, str],
        event_log_directory: Path,
        validator: EventLogValidator,
        *,
        has_judge: bool = False,
    ) -> None:
        self._has_judge = has_judge
        self._build_arguments = build_arguments
        self._event_log_directory = event_log_directory
        self._validator = validator
        self._settings = settings | WAIT_FOR_EXECUTORS_SETTINGS
        self._processed_logs = set(list_event_logs(event_log_directory))

    def load(self) -> tuple[None, dict[str, Any]]:
        """A script has no load phase."""
        return None, {}

    def run(self, seed: int, phase_context: PhaseContext) -> TimedRun:
        """Time the script from its start to its exit.

        Raises ScriptFailedError if it fails, InvalidAttemptError if it gets no executor, and Wrong if it
        does not use the cluster or records an invalid number.
        """
        spark_submit = Path(os.environ["SPARK_HOME"], "bin", "spark-submit")
        exit_event = Event()
        with (
            tempfile.TemporaryDirectory() as working_directory,
            # Separate files, so that Spark's log cannot split a line that the script prints.
            tempfile.TemporaryFile() as stdout,
            tempfile.TemporaryFile() as stderr,
            tempfile.NamedTemporaryFile("r") as session_log,
            ThreadPoolExecutor(1) as pool,
            phase_context("the script"),
        ):
            # Entering `phase_context` has set this run's tags.
            options = [f"--conf={key}={value}" for key, value in self._settings.items()]
            command = [str(spark_submit), *options, *self._build_arguments(seed)]
            env = _build_environment(session_log.name)
            start = perf_counter()
            process = subprocess.Popen(command, cwd=working_directory, env=env, stdout=stdout, stderr=stderr)
            watchdog = pool.submit(self._enforce_executor_timeout, process, exit_event)
            try:
                exit_status = process.wait()
                elapsed_s = perf_counter() - start
            finally:
                exit_event.set()
            output = read_output_tail(stdout)
            log_tail = "".join(map(_get_last_lines, [read_output_tail(stderr), output]))
            app_ids = [get_app_id(path) for path in self._list_new_logs()]
            # This goes to the driver's log, which thus also names the event logs of a failed run.
            print(log_tail, file=sys.stderr)
            print(f"Spark applications of the run with seed {seed}: {', '.join(app_ids)}", file=sys.stderr)
            if watchdog.result():
                raise InvalidAttemptError(
                    f"the script had no executor after {EXECUTOR_TIMEOUT_S} s. It must not request more "
                    "memory or cores than a worker has: leave spark.executor.memory and "
                    "spark.executor.cores unset"
                )
            if exit_status:
                raise ScriptFailedError(exit_status, log_tail)
            work_s = compute_work_time(self._process_new_logs(), session_log)
            stdout.seek(0)
            recorded = parse_recorded_numbers(stdout)
        if work_s is not None and not 0 < work_s < elapsed_s:  # the clock was set during the run
            work_s = None
        answer = {**recorded, STDOUT_KEY: output} if self._has_judge else {}
        return TimedRun(elapsed_s, None, answer, {"spark_app_ids": app_ids}, work_s, recorded)

    def run_on_all_workers(self, task: Callable[[Any], object]) -> None:
        """Do nothing: no Python worker outlives a run."""

    def update_validator(self) -> EventLogValidator:
        """Return the validator, which `run` has already updated."""
        return self._validator

    def set_job_tags(self, tags: Mapping[str, str]) -> None:
        """Add `tags` to the settings of the next run's application, all of whose jobs are one phase."""
        self._settings.update(tags)

    def has_spilled(self) -> bool:
        """Return False: a script's caches cannot be inspected once it has exited."""
        return False

    def _enforce_executor_timeout(self, process: "subprocess.Popen[bytes]", exit_event: Event) -> bool:
        """Kill the script if its application gets no executor in time, and return whether it was killed.

        Spark waits indefinitely for an executor that is larger than every worker.
        """
        deadline = None
        while not exit_event.wait(EXECUTOR_TIMEOUT_S / 20):
            event_logs = list(filter(is_cluster_event_log, self._list_new_logs()))
            if not event_logs:
                continue
            with suppress(FileNotFoundError):  # Spark renames a log when its application ends
                if any(b"SparkListenerExecutorAdded" in path.read_bytes() for path in event_logs):
                    return False
            if deadline is None:
                deadline = perf_counter() + EXECUTOR_TIMEOUT_S
            if perf_counter() > deadline:
                process.kill()
                return True
        return False

    def _list_new_logs(self) -> list[Path]:
        event_logs = list_event_logs(self._event_log_directory)
        return [path for path in event_logs if path not in self._processed_logs]

    def _process_new_logs(self) -> list[tuple[int, int] | None]:
        """Validate the run's applications, and return the `work_interval_ms` of each."""
        event_logs = self._list_new_logs()
        self._processed_logs.update(event_logs)
        cluster_logs = list(filter(is_cluster_event_log, event_logs))
        if not cluster_logs:
            raise Wrong("the script ran nothing on the cluster. It must not set Spark's master or event log")
        intervals = []
        for path in cluster_logs:
            with path.open("rb") as lines:
                self._validator.process_events(line for line in lines if line.endswith(b"\n"))
            intervals.append(self._validator.work_interval_ms)
        return intervals


def compute_work_time(
    intervals_ms: Sequence[tuple[int, int] | None], session_log: Iterable[str]
) -> float | None:
    """Return the seconds in `intervals_ms` in which no session was being created, or None if one is None."""
    creations_ms = [tuple(map(float, line.split())) for line in session_log]
    work_ms = 0.0
    for interval in intervals_ms:
        if interval is None:
            return None
        start_ms, end_ms = interval
        work_ms += end_ms - start_ms
        for creation_start_ms, creation_end_ms in creations_ms:
            work_ms -= max(0, min(end_ms, creation_end_ms) - max(start_ms, creation_start_ms))
    return work_ms / 1000


def _build_environment(session_log_path: str) -> dict[str, str]:
    directories = [str(Path(sitecustomize.__file__).parent), os.environ.get("PYTHONPATH")]
    python_path = os.pathsep.join(filter(None, directories))
    return {**os.environ, "PYTHONPATH": python_path, sitecustomize.LOG_VARIABLE: session_log_path}


def _get_last_lines(text: str) -> str:
    return "".join(f"{line}\n" for line in text.splitlines()[-LOG_TAIL_LINES:])
