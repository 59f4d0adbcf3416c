"""Executing a job's schedule: the retry policy, and the records that go into the journal."""

import json
import shutil
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple

from harness.results.journal import Attempt, Journal
from harness.results.pending_runs import drop_finished_runs, select_required_batches
from harness.runner.application_process import run_application
from harness.runner.job import ApplicationSpec, AttemptResult, Job, JobDirectory
from harness.runner.logs import create_redactor, save_logs
from harness.runner.spark_settings import select_workers
from harness.runner.worker_availability import WorkerAvailability
from harness.schedule import Cell, Run, RunBatch, RunKey
from harness.stats.sample import PILOT_ROUNDS

MAX_ATTEMPTS = 3  # per run
MAX_CONSECUTIVE_FAILURES = 2 * MAX_ATTEMPTS  # per cell, so that a broken cell cannot use up the allocation


class DeferredBatch(NamedTuple):
    """The runs of a batch that could not start, and the workers that they were waiting for."""

    batch: RunBatch
    absent_workers: list[str]


class Supervisor:
    """Executes the runs that the job's journal does not hold yet, so it can be restarted at any point."""

    def __init__(self, directory: JobDirectory) -> None:
        self._directory = directory
        self._job = Job.model_validate_json(directory.job_file.read_bytes())
        self._topology = self._job.deployment.topology
        self._journal = Journal(directory.journal)
        self._attempts = self._journal.read_and_repair()
        self._sweep_id = json.loads(directory.manifest.read_bytes())["id"]
        self._attempt_counts: Counter[RunKey] = Counter()
        for attempt in self._attempts:
            self._attempt_counts[attempt.key] = max(self._attempt_counts[attempt.key], attempt.attempt)
        self._consecutive_failures: dict[Cell, list[AttemptResult]] = defaultdict(list)
        self._availability = WorkerAvailability(
            self._topology.ui_port, self._job.worker_timeout_s, self._write_notice
        )
        self._redactor = create_redactor(self._topology)

    def run(self) -> None:
        """Execute the schedule. A batch whose workers are absent is deferred, and retried once at the end."""
        job = self._job
        deferred = self._execute_batches(batch for batch in job.batches if batch.round < PILOT_ROUNDS)
        required_batches = select_required_batches(job.batches, self._attempts, job.precision)
        deferred += self._execute_batches(batch for batch in required_batches if batch.round >= PILOT_ROUNDS)
        for batch, _ in deferred:
            if remainder := self._execute_batch(batch):
                cause = f"{', '.join(remainder.absent_workers)} did not re-register"
                self._fail_batch(remainder.batch, AttemptResult(status="failed", cause=cause))
        self._directory.done_file.write_text("done\n")

    def _execute_batches(self, batches: Iterable[RunBatch]) -> list[DeferredBatch]:
        deferred = []
        for batch in drop_finished_runs(batches, self._attempts):
            if remainder := self._execute_batch(batch):
                deferred.append(remainder)
        return deferred

    def _execute_batch(self, batch: RunBatch) -> DeferredBatch | None:
        """Execute `batch`, and return its remaining runs if workers are absent.

        After a failure, the remaining runs get a new application, which warms up like the first.
        """
        failure_counts: Counter[Run] = Counter()
        warmup_failure_count = 0
        cell_failures = self._consecutive_failures[batch.cell]
        while batch.timed_runs:
            if len(cell_failures) >= MAX_CONSECUTIVE_FAILURES:
                last_failure = cell_failures[-1]
                cause = f"given up after {len(cell_failures)} consecutive failures: {last_failure.cause}"
                self._fail_batch(batch, AttemptResult(status=last_failure.status, cause=cause))
                break
            workers = select_workers(batch.cell, batch.round, self._topology)
            if absent_workers := self._availability.wait_for_workers(workers):
                return DeferredBatch(batch, absent_workers)
            for run, result in self._run_application(batch):
                if result.status in ("failed", "timeout"):
                    failure_counts[run] += 1
                    cell_failures.append(result)
                    is_finished = failure_counts[run] == MAX_ATTEMPTS
                else:
                    if not run.warmup:
                        cell_failures.clear()
                    is_finished = not result.will_repeat
                if is_finished and not run.warmup:
                    batch = replace(batch, runs=tuple(other for other in batch.runs if other != run))
            # `run` and `result` are now the application's last.
            if result.unresponsive_node:
                self._availability.mark_unresponsive(result.unresponsive_node)
            warmup_failure_count = warmup_failure_count + 1 if run.warmup else 0
            if warmup_failure_count == MAX_ATTEMPTS:
                cause = f"no warm-up succeeded: {result.cause}"
                self._fail_batch(batch, AttemptResult(status=result.status, cause=cause))
                break
        return None

    def _run_application(self, batch: RunBatch) -> Iterator[tuple[Run, AttemptResult]]:
        """Start an application for `batch`, and record each result before yielding it."""
        directory = self._directory
        application = f"{datetime.now(UTC):%Y%m%d-%H%M%S-%f}"[:-3]
        shutil.rmtree(directory.events, ignore_errors=True)
        save_log = partial(save_logs, directory, application, redactor=self._redactor)
        results = run_application(self._build_application_spec(batch), self._job.run_timeout_s, save_log)
        with closing(results):
            for run, result in results:
                self._record_attempt(batch, run, result, application)
                yield run, result

    def _build_application_spec(self, batch: RunBatch) -> ApplicationSpec:
        cell = batch.cell
        case = self._job.cases[cell.case]
        output_directory = self._directory.outputs / cell.case / cell.engine
        return ApplicationSpec(
            deployment=self._job.deployment,
            case=case.model_copy(update={"data": case.data.with_copies(cell.copies)}),
            batch=batch,
            oracle_path=self._directory.path / f"oracle-{cell.case}-{cell.copies}.npz",
            event_log_directory=self._directory.events,
            output_directory=output_directory if self._job.is_smallest_cell(cell) else None,
        )

    def _fail_batch(self, batch: RunBatch, result: AttemptResult) -> None:
        """Record `result` for every timed run of `batch`, without attempting any."""
        for run in batch.timed_runs:
            self._record_attempt(batch, run, result)

    def _record_attempt(
        self, batch: RunBatch, run: Run, result: AttemptResult, application: str | None = None
    ) -> None:
        cell = batch.cell
        case = self._job.cases[cell.case]
        run_key = batch.get_run_key(run)
        self._attempt_counts[run_key] += 1
        details = {
            name: self._redactor.redact(value) if isinstance(value, str) else value
            for name, value in result.details.items()
        }
        attempt = Attempt(
            case=cell.case,
            workload=case.workload,
            engine=cell.engine,
            dataset=case.data.name,
            nodes=cell.nodes,
            cores=cell.cores,
            round=batch.round,
            run=run.number,
            warmup=run.warmup,
            seed=run.seed,
            workers=[worker.name for worker in select_workers(cell, batch.round, self._topology)],
            sweep_id=self._sweep_id,
            params=case.columns | result.settings,
            details=details,
            shared_cores=cell.shared_cores,
            unchecked=cell.unchecked,
            synthetic=case.data.synthetic,
            cluster_build=self._job.cluster_build,
            attempt=self._attempt_counts[run_key],
            finished_at=datetime.now(UTC).isoformat(timespec="milliseconds"),
            application=application,
            cause=result.cause and self._redactor.redact(result.cause),
            spilled=result.spilled or cell.streamed,
            **result.model_dump(exclude={"settings", "unresponsive_node", "details", "cause", "spilled"}),
        )
        self._attempts.append(attempt)
        self._journal.append(attempt)

    def _write_notice(self, notice: str) -> None:
        with self._directory.notices.open("a", encoding="utf-8") as file:
            print(notice, file=file)
