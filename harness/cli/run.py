"""`bench run`: calls `execute_sweep`, and prints what it reports."""

import shlex
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from harness.cli.console import (
    format_titled_table,
    print_closing_lines,
    print_on_exit,
    print_status,
)
from harness.cli.run_output import print_cells, print_estimate, print_results
from harness.execution.cluster_lease import ClusterLease
from harness.execution.listener import ProgressListener, SweepListener
from harness.execution.sweeps import execute_sweep
from harness.planning.estimate import SweepEstimate
from harness.planning.request import RunOptions
from harness.results import MANIFEST_FILE
from harness.results.directory import ResultDirectory
from harness.results.journal import Attempt
from harness.results.pending_runs import find_pending_batches
from harness.schedule import RunBatch
from infra.cluster import LOCAL_CLUSTER_NAME
from infra.errors import format_teardown_reminder

if TYPE_CHECKING:
    from harness.analysis.tables import Results
    from harness.config.cluster_file import ClusterSource
    from infra.resources import TextTable


def run_sweep(
    options: RunOptions,
    lease: ClusterLease,
    *,
    output_directory: Path | None,
    resume_directory: Path | None,
    estimate: bool,
    dry_run: bool,
) -> bool:
    """Start, resume or estimate a sweep, and return whether it succeeded."""
    listener = ConsoleListener(options.runs, lease.cluster_file)
    with print_on_exit(lambda: map(format_teardown_reminder, lease.list_running_clusters())):
        result = execute_sweep(
            options,
            lease,
            output_directory=output_directory,
            resume_directory=resume_directory,
            estimate=estimate,
            dry_run=dry_run,
            listener=listener,
        )
        if dry_run and result.sweep:
            print_cells(result.sweep)
    return result.is_successful


@dataclass
class ConsoleListener(SweepListener):
    """Prints progress to stderr and results to stdout. Its fields are the flags that a resume must repeat."""

    requested_runs: int | None
    cluster_file: "ClusterSource | None"

    def track_progress(
        self, batches: Sequence[RunBatch], previous_attempts: Sequence[Attempt], precision: float | None
    ) -> AbstractContextManager[ProgressListener]:
        from harness.cli.progress import ProgressDisplay  # rich is slow to import

        return ProgressDisplay(batches, previous_attempts, precision)

    def on_message(self, message: str) -> None:
        print_status(message)

    def on_table(self, table: "TextTable") -> None:
        print_status(format_titled_table(table.title, table.rows))

    def on_estimate(self, estimate: SweepEstimate) -> None:
        print_estimate(estimate)

    def on_results(self, results: "Results", directory: Path) -> None:
        print_results(results, directory)

    def on_report(self, page: Path) -> None:
        print(f"Report: {page}")

    def on_exit(self, results: ResultDirectory, error: BaseException | None) -> None:
        print_closing_lines(self._format_resume_hint(results), error)

    def _format_resume_hint(self, results: ResultDirectory) -> list[str]:
        """Return the lines that say how to continue the sweep, or none if nothing is pending."""
        if not (results.path / MANIFEST_FILE).exists():
            return [
                f"The directory '{results.path}' no longer exists. If it was moved, --resume its new path."
            ]
        manifest = results.read_manifest()
        remote_job = results.read_remote_job()
        command = ["bench", "run", "--resume", str(results.path)]
        if self.requested_runs and self.requested_runs > manifest.plan.runs:
            command += ["--runs", str(self.requested_runs)]  # the extension was not stored
        elif not remote_job:
            has_started = results.journal.get_size() > 0
            if not has_started or not find_pending_batches(manifest, results.journal.read()):
                return []
        if remote_job and remote_job.cluster != LOCAL_CLUSTER_NAME:
            return [
                f"The sweep and its results remain on cluster {remote_job.cluster}.",
                f"Watch it with: bench status {remote_job.cluster} --follow",
                f"Reattach and fetch with: {shlex.join(command)}",
            ]
        if self.cluster_file:
            command += ["--provision", str(self.cluster_file)]
        return [f"Make the runs that are missing or have failed with: {shlex.join(command)}"]
