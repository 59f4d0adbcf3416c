"""The driver process of one batch: it loads the data, times and checks each run, and reports the results.

Usage: `application SPEC_FILE`. It prints one `ApplicationMessage` per line.
"""

import os
import sys
import threading
import traceback
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from time import perf_counter, time
from typing import Any, TextIO

from harness.results.journal import Usage
from harness.runner.breakdown import is_complete, measure_breakdown
from harness.runner.checking import AnswerChecker, save_outputs, to_json_values
from harness.runner.engine_runners import EngineRunner
from harness.runner.failures import (
    MAX_CAUSE_LENGTH,
    InvalidAttemptError,
    describe_error,
    diagnose_failure,
    find_source_location,
)
from harness.runner.job import ApplicationMessage, ApplicationSpec, AttemptResult
from harness.runner.monitoring.server import HeartbeatServer, start_monitors
from harness.runner.monitoring.usage import PhaseSamples, compute_usage, describe_contention
from harness.runner.script_runner import ScriptRunner
from harness.runner.sequence import execute_batch
from harness.runner.spark_session import CellSession, has_driver_jvm_exited
from harness.runner.spark_settings import build_job_tags
from harness.runner.timing import TimedRun, freeze_gc, get_timed_stage, hash_answer
from harness.schedule import Run
from workloads.contract import Findings, Values, Wrong

KEEPALIVE_INTERVAL_S = 20  # Spark terminates Python workers that have been idle for a minute
MAX_TRACEBACK_LENGTH = 8000


class Application:
    """Executes the batch in `spec`, and writes its messages for the supervisor to `channel`."""

    _stage: str
    _timed_stage: str
    _checker: AnswerChecker
    _session: CellSession | ScriptRunner  # the source of Spark's events
    _engine_runner: EngineRunner
    _load_s: float | None
    _engine_settings: dict[str, Any]

    def __init__(self, spec: ApplicationSpec, channel: TextIO) -> None:
        self._spec = spec
        self._channel = channel
        self._channel_lock = threading.Lock()  # the heartbeat thread also reports failures
        self._heartbeats: HeartbeatServer | None = None
        self._workers_by_executor: dict[str, str] = {}
        self._startup_details: dict[str, object] = {}  # reported with the first result only
        self._warmup_findings: dict[bytes, Findings] = {}

    def run(self) -> None:
        """Execute the batch. An exception is reported as a failed attempt, and is not raised."""
        try:
            self._execute_stages()
        except Exception as error:
            self._report_exception(error)

    def _execute_stages(self) -> None:
        self._enter_stage("the oracle")
        start = perf_counter()
        self._checker = AnswerChecker(self._spec.case, self._spec.oracle_path)
        self._startup_details["oracle_s"] = round(perf_counter() - start, 3)

        self._enter_stage("start-up")
        heartbeats = self._start_spark()

        self._enter_stage("load")
        self._tag_jobs(None, "load")
        with heartbeats.monitor_phase():
            self._load_s, settings = self._engine_runner.load()
        self._engine_settings = to_json_values(settings)

        for run, result in execute_batch(self._spec.batch, partial(self._attempt_run, heartbeats=heartbeats)):
            result.details = result.details | self._startup_details
            self._startup_details = {}
            if run.warmup:
                freeze_gc()
                self._engine_runner.run_on_all_workers(freeze_gc)
            self._send_message(ApplicationMessage(run=run, result=result))

    def _start_spark(self) -> HeartbeatServer:
        """Start the Spark application, the monitors and the engine runner."""
        spec = self._spec
        cell = spec.batch.cell
        engine = spec.case.load_workload().engines[cell.engine]
        self._timed_stage = get_timed_stage(engine)
        session = CellSession(
            cell,
            spec.batch.round,
            spec.deployment,
            spec.event_log_directory,
            spec.case.spark,
            engine,
            spec.case.source_directory,
        )
        self._session = session
        # These imports overlap with the executors' start.
        resolve_name(engine.target)
        self._checker.load_judge()
        session.wait_for_executors()
        self._workers_by_executor = session.update_validator().workers_by_executor
        connections = start_monitors(
            session.run_on_all_cores, self._workers_by_executor, monitor_worker_daemon=engine.is_script
        )
        self._heartbeats = HeartbeatServer(connections, self._report_failure)
        self._startup_details["spark_start_s"] = session.startup_s
        if engine.is_script:
            self._session = self._engine_runner = session.create_script_runner(spec.case)
            self._workers_by_executor = {}  # each run of a script has new executors
        else:
            self._engine_runner = session.create_engine_runner(spec.case)
        return self._heartbeats

    def _attempt_run(self, run: Run, heartbeats: HeartbeatServer) -> AttemptResult:
        result = AttemptResult(status="ok", load_s=self._load_s, settings=self._engine_settings)
        try:
            timed_run = self._measure_run(run, result, heartbeats)
            self._enter_stage("the check")
            start = perf_counter()
            if run.warmup and self._spec.batch.auto_warmup:
                findings = self._check_warmup(timed_run.answer)
            else:
                findings = self._check_answer(timed_run.answer)
            result.check_s = perf_counter() - start
        except Wrong as error:
            result.status = "wrong"
            result.cause = str(error)
            return result
        result.recorded = to_json_values({**timed_run.recorded, **findings.recorded})
        result.details = to_json_values(findings.details) | result.details
        if run.number == 0 and self._spec.output_directory:
            save_outputs(findings, self._spec.output_directory)
        return result

    def _measure_run(self, run: Run, result: AttemptResult, heartbeats: HeartbeatServer) -> TimedRun:
        """Time `run`, validate each phase against the event log, and store the measurements in `result`."""
        is_script = isinstance(self._session, ScriptRunner)
        phases: list[PhaseSamples] = []
        starts_ms: list[int] = []
        task_totals: dict[str, Any] = {}  # as of the last timer, since `get_evidence` may run untimed jobs

        @contextmanager
        def validate_phase(phase: str) -> Iterator[None]:
            self._tag_jobs(run, "fit" if is_script else phase)
            with heartbeats.monitor_phase() as samples:
                starts_ms.append(int(time() * 1000))
                yield
            self._tag_jobs(run, "untimed")
            phases.append(samples)
            result.nodes_used = self._session.update_validator().validate_phase(phase)
            task_totals.update(self._session.update_validator().task_totals)
            result.spilled |= self._session.has_spilled()

        self._session.update_validator().reset_task_counts()
        self._enter_stage(self._timed_stage, run)
        timed_run = self._engine_runner.run(run.seed, validate_phase)
        result.fit_s = timed_run.fit_s
        result.predict_s = timed_run.predict_s
        result.work_s = timed_run.work_s
        result.details = dict(timed_run.details)
        result.cause = describe_contention(phases, is_script=is_script)
        result.contended = result.cause is not None
        result.usage = Usage(**compute_usage(phases, is_script=is_script), **task_totals)
        recorder = self._session.update_validator().recorder
        breakdown = measure_breakdown(self._spec.batch.cell, timed_run, starts_ms, phases, recorder)
        is_consistent = all(breakdown[phase].sums_to(s) for phase, s in timed_run.seconds_by_phase.items())
        if is_consistent and is_complete(breakdown, result.usage.tasks):  # else the clock was set
            result.breakdown = breakdown
        return timed_run

    def _tag_jobs(self, run: Run | None, phase: str) -> None:
        self._session.set_job_tags(build_job_tags(self._spec.batch.cell, run, phase))

    def _check_warmup(self, answer: Values) -> Findings:
        """Automatic warm-ups share a seed, so an answer identical to the last one needs no new check."""
        digest = hash_answer(answer)
        if digest not in self._warmup_findings:
            self._warmup_findings = {digest: self._check_answer(answer)}
        return self._warmup_findings[digest]

    def _check_answer(self, answer: Values) -> Findings:
        """Run the judge, and meanwhile send no-op tasks so that the Python workers stay alive."""
        with ThreadPoolExecutor(1) as pool:
            future = pool.submit(self._checker.check, answer)
            while not wait([future], KEEPALIVE_INTERVAL_S).done:
                self._engine_runner.run_on_all_workers(lambda _: None)
        try:
            return future.result()
        except AssertionError as error:
            message = " ".join(f"an assertion failed. {error}".split())[:MAX_CAUSE_LENGTH]
            raise Wrong(self._locate_error(error) + message) from error
        except (LookupError, TypeError, ValueError) as error:
            message = f"the answer could not be checked: {describe_error(error)}"
            raise Wrong(self._locate_error(error) + message) from error

    def _report_exception(self, error: Exception) -> None:
        """Diagnose and report the exception that is being handled."""
        if has_driver_jvm_exited():
            error = InvalidAttemptError(f"the driver died in {self._stage}: {describe_error(error)}")
        before, after = self._heartbeats.read_final_metrics() if self._heartbeats else ({}, {})
        failed_worker = self._find_failed_worker(error)
        diagnosis = diagnose_failure(error, self._workers_by_executor, before, after, failed_worker)
        traceback_text = traceback.format_exc()[-MAX_TRACEBACK_LENGTH:]
        self._report_failure(error, self._locate_error(error) + diagnosis, traceback=traceback_text)

    def _locate_error(self, error: Exception) -> str:
        return find_source_location(error, self._spec.case.custom_files)

    def _find_failed_worker(self, error: Exception) -> str | None:
        if isinstance(error, InvalidAttemptError):
            return None
        with suppress(Exception):  # the session may not exist, or its JVM may have exited
            return self._session.update_validator().first_failed_worker
        return None

    def _report_failure(self, error: Exception, cause: str | None = None, **details: str) -> None:
        """The supervisor kills this process when it receives the message."""
        node = error.unresponsive_node if isinstance(error, InvalidAttemptError) else None
        result = AttemptResult(
            status="failed", cause=cause or str(error), details=details, unresponsive_node=node
        )
        self._send_message(ApplicationMessage(result=result))

    def _enter_stage(self, stage: str, run: Run | None = None) -> None:
        self._stage = stage
        self._send_message(ApplicationMessage(stage=stage, run=run))

    def _send_message(self, message: ApplicationMessage) -> None:
        with self._channel_lock:
            print(message.model_dump_json(), file=self._channel, flush=True)


if __name__ == "__main__":
    # Spark and engines may print, so their stdout is redirected to stderr, and messages use a duplicate.
    with os.fdopen(os.dup(1), "w", encoding="utf-8") as supervisor_channel:
        os.dup2(2, 1)
        application_spec = ApplicationSpec.model_validate_json(Path(sys.argv[1]).read_bytes())
        Application(application_spec, supervisor_channel).run()
