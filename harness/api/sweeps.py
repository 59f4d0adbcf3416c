"""`run_sweep`: `bench run` as a Python function."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from harness.analysis.flags import FLAGS
from harness.analysis.series import CELL_KEY_COLUMNS
from harness.api.arguments import build_run_options, parse_cluster_spec, parse_path
from harness.api.clusters import ProvisionedCluster, result_directories
from harness.api.listener import CallListener
from harness.api.messages import reword_errors
from harness.api.results import Results, load_results
from harness.execution.cluster_lease import ClusterLease
from harness.execution.interrupts import handle_interrupts
from harness.execution.sweeps import SweepResult, execute_sweep
from harness.formatting import truncate_list
from harness.results.directory import ResultDirectory
from infra.errors import format_teardown_reminder
from workloads.errors import InputError

MAX_LISTED_FAILURES = 5
FAILURE_PREFIXES = ("failed:", "timeout:", "wrong:", "error:")  # of the listener's messages


class RunsFailedError(Exception):
    """The sweep has ended, but some of its runs are not `ok`. `results` has all that was recorded."""

    results: Results | None = None  # None after an estimate, which keeps no results


def run_sweep(
    plan: str | PathLike[str] | Mapping[str, Any] | None = None,
    *,
    cluster: str | ProvisionedCluster | None = None,
    out: str | PathLike[str] | None = None,
    resume: str | PathLike[str] | bool = False,
    provision: str | PathLike[str] | Mapping[str, Any] | None = None,
    detach: bool = False,
    estimate: bool = False,
    dry_run: bool = False,
    progress: bool | None = None,
    **overrides: Any,
) -> Results | pd.DataFrame:
    """Run a sweep as `bench run` does, and return its results as `load_results` does.

    `plan` is a plan file's path, a built-in plan's name, or a plan as a dict. `cluster` is the value of
    `provision_cluster` or a cluster's name, and by default this machine. `out` is a new directory, by default
    results/PLAN-TIME. `resume` is a result set to continue, or True to continue `out`. `progress` shows the
    progress; by default, that is done only in Jupyter.

    All other arguments are the options of `bench run`, as in `workload="forest.py", data="salinas-a",
    nodes=[1, 2], runs=10, params={"k": 8}, engines=["spark-tuned"]`. With `dry_run` or `estimate`, return
    a DataFrame of the planned cells or of the projected seconds instead.

    Raise InputError or PreconditionError if the request is rejected, ClusterError if the cluster fails, and
    RunsFailedError, whose `results` is the result set, if the sweep ends with a run that is not `ok`.
    """
    options = build_run_options(plan, overrides)
    output_directory = None if out is None else parse_path(out, "out")
    cluster_file = None if provision is None else parse_cluster_spec(provision, "provision")
    lease = ClusterLease(_get_cluster_name(cluster), cluster_file, detach)
    listener = CallListener(progress)
    with handle_interrupts(), reword_errors(), _track_unfinished_work(lease, listener):
        outcome = execute_sweep(
            options,
            lease,
            output_directory=output_directory,
            resume_directory=_get_resume_directory(resume, output_directory),
            estimate=estimate,
            dry_run=dry_run,
            listener=listener,
        )
        if outcome.directory is None:
            return _build_plan_table(outcome, listener)
        results = load_results(outcome.directory.absolute())
        if not outcome.is_successful:
            raise _build_failure(results)
        return results


def _get_cluster_name(cluster: object) -> str | None:
    if isinstance(cluster, ProvisionedCluster):
        return cluster.name
    if cluster is None or (isinstance(cluster, str) and cluster):
        return cluster
    raise InputError(
        "cluster: expected a cluster's name, or the value of `with provision_cluster(...) as cluster`. "
        "To create a cluster for this sweep only, pass its file or dict as `provision`."
    )


def _get_resume_directory(resume: object, output_directory: Path | None) -> Path | None:
    if resume is not True:
        return None if resume in (False, None) else parse_path(resume, "resume")
    if output_directory is None:
        raise InputError("resume=True needs `out`, the directory of the result set to continue.")
    return output_directory


@contextmanager
def _track_unfinished_work(lease: ClusterLease, listener: CallListener) -> Iterator[None]:
    """Register the result set for `provision_cluster`, and add to an exception what remains to be done."""
    try:
        yield
    except BaseException as error:
        if directory := listener.directory:
            results = ResultDirectory(directory)
            if results.journal.get_size() or not results.is_fetched():
                arguments = f"resume={str(directory)!r}" + (", provision=..." if lease.cluster_file else "")
                error.add_note(f"run_sweep({arguments}) makes the runs that are missing or have failed.")
        if not lease.cluster_name:  # the caller knows that a cluster which it has named stays up
            for name in lease.list_running_clusters():
                error.add_note(format_teardown_reminder(name))
        raise
    finally:
        if listener.directory:
            result_directories.add(listener.directory)


def _build_plan_table(outcome: SweepResult, listener: CallListener) -> pd.DataFrame:
    """Return the cells of a dry run, or the projections of an estimate, with the flags that qualify them."""
    assert outcome.sweep is not None
    if not outcome.is_successful:
        failures = [message for message in listener.messages if message.startswith(FAILURE_PREFIXES)]
        raise RunsFailedError("\n".join(failures))
    rows: list[dict[str, Any]]
    if outcome.estimate:
        rows = [
            vars(projection.pilot) | {"min_s": projection.min_s, "max_s": projection.max_s}
            for projection in outcome.estimate.projections
        ]
    else:
        rows = [asdict(cell) | {"runs": outcome.sweep.plan.runs} for cell in outcome.sweep.cells]
    cases = {case.name: case for case in outcome.sweep.cases}
    for row in rows:
        case = cases[row["case"]]
        row.update(synthetic=case.data_info.synthetic, stand_in=case.stands_in_for is not None)
    columns = [*CELL_KEY_COLUMNS, "runs", "fit_s", "min_s", "max_s", *FLAGS]
    return pd.DataFrame(rows).filter(items=columns)


def _build_failure(results: Results) -> RunsFailedError:
    summary = results.summary
    causes = dict.fromkeys(
        f"{attempt.status}: {attempt.case}, {attempt.engine}: {attempt.cause}"
        for attempt in results.attempts
        if attempt.status != "ok"
    )
    lines = [
        f"The sweep has runs that are not ok; {summary['runs'].sum()} of {summary['planned'].sum()} count.",
        *(f"  {cause}" for cause in truncate_list(list(causes), MAX_LISTED_FAILURES)),
        f"All results are in this exception's `results`, and in '{results.path}'.",
    ]
    error = RunsFailedError("\n".join(lines))
    error.results = results
    return error
