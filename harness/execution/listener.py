"""The callbacks through which the execution layer reports. Every method does nothing unless overridden."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from harness.results.journal import Attempt
from harness.schedule import RunBatch

if TYPE_CHECKING:
    from harness.analysis.tables import Results
    from harness.planning.estimate import SweepEstimate
    from harness.results.directory import ResultDirectory
    from infra.resources import ClusterResources, TextTable


class ProgressListener:
    """Receives the progress of one job."""

    def on_stage(self, description: str) -> None:
        """The job has entered a new stage, or has a notice such as a lost connection."""

    def on_attempt(self, attempt: Attempt) -> None:
        """An attempt has finished."""


class SweepListener(ProgressListener):
    """Receives everything that a sweep reports."""

    def track_progress(
        self, batches: Sequence[RunBatch], previous_attempts: Sequence[Attempt], precision: float | None
    ) -> AbstractContextManager[ProgressListener]:
        """Return a context that lasts as long as a job, and yields its listener: by default this object."""
        return nullcontext(self)

    def on_message(self, message: str) -> None:
        """A log line, such as a note on the plan or a step of provisioning."""

    def on_table(self, table: "TextTable") -> None:
        """A part of the provisioning plan of a cluster that is about to be created."""

    def on_estimate(self, estimate: "SweepEstimate") -> None:
        """The estimate is ready. This precedes a teardown, so a failed teardown cannot lose it."""

    def on_results(self, results: "Results", directory: Path) -> None:
        """The tables have been written, whether or not the sweep is complete."""

    def on_report(self, page: Path) -> None:
        """The report has been written."""

    def on_exit(self, results: "ResultDirectory", error: BaseException | None) -> None:
        """The work on `results` has ended, normally or by `error`. Not called if the input was rejected."""


class TeardownListener:
    """Receives everything that a teardown reports."""

    def on_message(self, message: str) -> None:
        """A log line, such as a step of fetching or deletion."""

    def on_selected(self, resources: "ClusterResources") -> None:
        """The cluster is about to be deleted, unless this is a dry run. Raising an exception prevents it."""

    def on_unexpired(self, resources: "ClusterResources") -> None:
        """The named cluster is kept, because its ttl has not ended."""

    def on_deleted(self, resources: "ClusterResources") -> None:
        """The cluster has been deleted, and the deletion verified."""
