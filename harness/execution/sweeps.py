"""What `bench run` and `harness.run_sweep` do: start a sweep, resume one, or estimate its duration.

Each function acquires a cluster from a `ClusterLease`, plans the sweep for it, and runs a job with a
`JobLauncher`. They report through a `SweepListener` and print nothing. They raise InputError,
PreconditionError or CorruptResultsError if the request is rejected, and ClusterError if the cluster fails.
"""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path
from uuid import uuid4

from harness.execution.cluster_lease import ClusterLease
from harness.execution.launcher import JobLauncher
from harness.execution.listener import SweepListener
from harness.execution.shared_storage import describe_remote_data
from harness.planning.display_names import with_display_names
from harness.planning.estimate import SweepEstimate, project_durations, select_pilot_batches
from harness.planning.manifest_builder import create_manifest
from harness.planning.request import Request, RunOptions, build_request
from harness.planning.resume import build_resume_request, plan_resumed_sweep
from harness.planning.sweep import Sweep, plan_sweep
from harness.report import try_write_report, write_tables
from harness.results import MANIFEST_FILE, CorruptResultsError
from harness.results.directory import RemoteJobRef, ResultDirectory, validate_output_directory
from harness.results.journal import get_last_attempts, validate_attempts
from harness.results.pending_runs import drop_finished_runs, find_pending_batches, select_required_batches
from harness.schedule import RunBatch
from infra.cluster import ClusterProvider
from infra.errors import DisconnectedError, PreconditionError
from infra.lookup import is_known_cluster
from infra.system.files import expand_user
from workloads.errors import InputError

CONFLICTING_FLAGS = {
    ("--cluster", "--provision"): "--provision creates the cluster to run on",
    ("--detach", "--provision"): "no process would remain to tear the cluster down",
    ("--detach", "--estimate"): "an estimate is printed when its pilot runs end",
    ("--resume", "--estimate"): "an estimate covers a whole sweep",
    ("--resume", "--out"): "a sweep resumes in its own directory",
    ("--estimate", "--out"): "an estimate keeps no results",
}


@dataclass(frozen=True)
class SweepResult:
    """The outcome of `start_sweep`, `resume_sweep` or `estimate_sweep`."""

    is_successful: bool  # every run is `ok`, or the job is detached, or this was a dry run
    sweep: Sweep | None = None  # None if a resume had nothing to plan
    directory: Path | None = None  # the result set; None after a dry run or an estimate
    estimate: SweepEstimate | None = None


def execute_sweep(
    options: RunOptions,
    lease: ClusterLease,
    *,
    output_directory: Path | None,
    resume_directory: Path | None,
    estimate: bool,
    dry_run: bool,
    listener: SweepListener,
) -> SweepResult:
    """Start, resume or estimate a sweep. This is all that `bench run` and `harness.run_sweep` execute."""
    flags = {
        "--cluster": lease.cluster_name,
        "--provision": lease.cluster_file,
        "--detach": lease.detach,
        "--resume": resume_directory,
        "--estimate": estimate,
        "--out": None if output_directory == resume_directory else output_directory,
    }
    for (flag, other_flag), reason in CONFLICTING_FLAGS.items():
        if flags[flag] and flags[other_flag]:
            raise InputError(f"Omit {flag} or {other_flag}: {reason}.")
    if resume_directory:
        return resume_sweep(resume_directory, options, lease, dry_run=dry_run, listener=listener)
    if estimate:
        return estimate_sweep(options, lease, dry_run=dry_run, listener=listener)
    return start_sweep(options, lease, output_directory=output_directory, dry_run=dry_run, listener=listener)


def start_sweep(
    options: RunOptions,
    lease: ClusterLease | None = None,
    *,
    output_directory: Path | None = None,
    dry_run: bool = False,
    listener: SweepListener | None = None,
) -> SweepResult:
    """Run a new sweep, and write its result set, tables and report to `output_directory`.

    The default `lease` is the local cluster, and the default `output_directory` is results/PLAN-TIME.
    With `dry_run`, only plan the sweep.
    """
    lease = lease or ClusterLease()
    listener = listener or SweepListener()
    request = build_request(options)
    default_directory = Path("results", f"{request.name}-{datetime.now():%Y%m%d-%H%M%S}")
    results = ResultDirectory(expand_user(output_directory or default_directory, "output_directory"))
    if (results.path / MANIFEST_FILE).exists():
        with results.acquire_lock("run"):  # if a command is writing there, the lock's error names it
            validate_output_directory(results.path)
    sweep_id = uuid4().hex
    with lease.acquire_cluster(sweep_id, results.is_fetched, listener) as provider:
        sweep = _plan_new_sweep(request, provider)
        validate_output_directory(results.path)
        _report_notes(sweep, listener)
        if dry_run:
            return SweepResult(is_successful=True, sweep=sweep)
        with (
            results.create_result_set(create_manifest(sweep, provider, sweep_id)),
            _write_report_on_exit(results, listener),
        ):
            _run_job(sweep, provider, results, lease, listener)
    return SweepResult(_is_successful(results), sweep, results.path)


def estimate_sweep(
    options: RunOptions,
    lease: ClusterLease | None = None,
    *,
    dry_run: bool = False,
    listener: SweepListener | None = None,
) -> SweepResult:
    """Make one pilot run of each case and engine, and project the sweep's duration. No results are kept."""
    lease = lease or ClusterLease()
    listener = listener or SweepListener()
    request = build_request(options)
    sweep_id = uuid4().hex
    with (
        lease.acquire_cluster(sweep_id, is_fetched=lambda: True, listener=listener) as provider,
        tempfile.TemporaryDirectory() as directory,
    ):
        sweep = _plan_new_sweep(request, provider)
        _report_notes(sweep, listener)
        if dry_run:
            return SweepResult(is_successful=True, sweep=sweep)
        batches = sweep.build_schedule()
        pilot_batches = select_pilot_batches(batches)
        manifest = create_manifest(sweep, provider, sweep_id)
        results = ResultDirectory(Path(directory))
        with results.create_result_set(manifest):
            _run_job(sweep, provider, results, lease, listener, pilot_batches)
        projections = project_durations(batches, results.journal.read())
        if len(projections) < len(pilot_batches):
            listener.on_message("error: There is no estimate, since a pilot run did not succeed.")
            return SweepResult(is_successful=False, sweep=sweep)
        estimate = SweepEstimate(sweep, projections, manifest)
        listener.on_estimate(estimate)
        return SweepResult(is_successful=True, sweep=sweep, estimate=estimate)


def resume_sweep(
    directory: Path,
    options: RunOptions | None = None,
    lease: ClusterLease | None = None,
    *,
    dry_run: bool = False,
    listener: SweepListener | None = None,
) -> SweepResult:
    """Continue the result set in `directory`: fetch its remote job, then make the missing and failed runs.

    A larger `options.runs` extends the sweep. The default `lease` is the cluster that it last ran on.
    """
    lease = lease or ClusterLease()
    listener = listener or SweepListener()
    directory = expand_user(directory, "directory")
    results = ResultDirectory(directory)
    if not (directory / MANIFEST_FILE).is_file():
        raise InputError(f"--resume: '{directory}' is not a result set: it has no {MANIFEST_FILE}.")
    with results.acquire_lock("run --resume"), ExitStack() as stack:
        manifest = results.read_manifest()
        remote_job = results.read_remote_job()
        validate_attempts(results.journal.read(), manifest, results.journal.path)
        request = build_resume_request(manifest, options or RunOptions())
        is_extended = request.plan.runs > manifest.plan.runs
        lease.track_cluster(manifest.cluster.name)

        if not dry_run:
            if renamed_manifest := with_display_names(manifest, request.plan, request.plan_file):
                results.write_manifest(renamed_manifest)
            stack.enter_context(_write_report_on_exit(results, listener))
            stack.enter_context(lease.finish_pending_teardown(manifest.id, results.is_fetched, listener))
            if remote_job and is_known_cluster(remote_job.cluster):
                _reattach_job(remote_job, results, lease, listener)
                if results.read_remote_job():  # it was detached again
                    if is_extended:
                        raise PreconditionError(
                            "--runs: the sweep is still running. Extend it once it has ended."
                        )
                    return SweepResult(is_successful=True, directory=directory)

        sweep = None
        if is_extended or dry_run or find_pending_batches(manifest, results.journal.read()):
            provider = stack.enter_context(
                lease.acquire_cluster(manifest.id, results.is_fetched, listener, manifest.cluster.name)
            )
            sweep = plan_resumed_sweep(manifest, request, provider, partial(describe_remote_data, provider))
            _report_pending_runs(sweep, results, listener)
            _report_notes(sweep, listener)
            if dry_run:
                return SweepResult(is_successful=True, sweep=sweep)
            results.mark_fetched()  # a job that is still recorded was on a cluster that no longer exists
            _run_job(sweep, provider, results, lease, listener)
        else:
            results.mark_fetched()
    return SweepResult(_is_successful(results), sweep, directory)


def _plan_new_sweep(request: Request, provider: ClusterProvider) -> Sweep:
    return plan_sweep(request, provider, describe_remote_data=partial(describe_remote_data, provider))


def _run_job(
    sweep: Sweep,
    provider: ClusterProvider,
    results: ResultDirectory,
    lease: ClusterLease,
    listener: SweepListener,
    pilot_batches: list[RunBatch] | None = None,
) -> None:
    batches = pilot_batches or sweep.build_schedule()
    with listener.track_progress(
        batches, results.journal.read_and_repair(), sweep.plan.precision
    ) as progress:
        JobLauncher(results, progress, lease.detach).run_job(sweep, provider, pilot_batches)


def _reattach_job(
    remote_job: RemoteJobRef, results: ResultDirectory, lease: ClusterLease, listener: SweepListener
) -> None:
    provider = lease.get_existing_cluster(remote_job.cluster)
    manifest = results.read_manifest()
    attempts = results.journal.read_and_repair()
    try:
        with (
            provider.connect_master() as master,
            listener.track_progress(manifest.build_schedule(), attempts, manifest.plan.precision) as progress,
        ):
            JobLauncher(results, progress, lease.detach).reattach_job(master, remote_job, provider)
    except DisconnectedError as error:
        error.add_note(
            f"If the master is permanently lost, run `bench teardown {remote_job.cluster} --force`, "
            "and resume on a new cluster of the same shape."
        )
        raise


def _report_notes(sweep: Sweep, listener: SweepListener) -> None:
    for note in sweep.notes + sweep.caveats:
        listener.on_message(f"note: {note}")


def _report_pending_runs(sweep: Sweep, results: ResultDirectory, listener: SweepListener) -> None:
    attempts = results.journal.read()
    batches = select_required_batches(sweep.build_schedule(), attempts, sweep.plan.precision)
    planned_count = sum(len(batch.timed_runs) for batch in batches)
    pending_count = sum(len(batch.timed_runs) for batch in drop_finished_runs(batches, attempts))
    listener.on_message(f"Pending runs: {pending_count} of {planned_count}.")


def _is_successful(results: ResultDirectory) -> bool:
    attempts = results.journal.read()
    if results.read_remote_job():
        return True
    are_all_ok = all(attempt.status == "ok" for attempt in get_last_attempts(attempts).values())
    return are_all_ok and not find_pending_batches(results.read_manifest(), attempts)


@contextmanager
def _write_report_on_exit(results: ResultDirectory, listener: SweepListener) -> Iterator[None]:
    """Write the tables and the report however the block ends, so that an unfinished sweep has them too."""
    is_rejected = False
    try:
        try:
            yield
        except (InputError, PreconditionError, CorruptResultsError):
            is_rejected = True
            raise
        finally:
            if is_rejected:  # the user should see only that error
                with suppress(CorruptResultsError):
                    _write_report(results, listener, announce=False)
            else:
                _write_report(results, listener, announce=True)
    except BaseException as error:
        if not is_rejected:
            listener.on_exit(results, error)
        raise
    listener.on_exit(results, None)


def _write_report(results: ResultDirectory, listener: SweepListener, *, announce: bool) -> None:
    if not results.journal.get_size() or results.read_remote_job():
        return
    tables = write_tables(results.path)
    try:
        if announce:
            listener.on_results(tables, results.path)
    finally:  # the listener fails if its terminal has closed
        page = try_write_report(tables, listener.on_message)
    if page and announce:
        listener.on_report(page)
