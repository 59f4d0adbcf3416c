"""Copying a job's results from the master to the local result set."""

from functools import cached_property
from pathlib import Path

from harness.execution.effective_settings import read_effective_settings
from harness.execution.listener import ProgressListener
from harness.execution.remote_jobs import JournalTailer
from harness.planning.manifest_builder import with_effective_settings
from harness.results import CorruptResultsError
from harness.results.directory import RemoteJobRef, ResultDirectory
from harness.results.journal import Attempt
from harness.runner.job import JobDirectory
from harness.schedule import RunKey
from infra.cluster import MasterHost
from infra.errors import ClusterError
from infra.system.files import write_atomic

AttemptId = tuple[RunKey, str, int]

MAX_CLOCK_SKEW_S = 300  # between this machine and the cluster


class ResultSynchronizer:
    """Copies a job's attempts, outputs and logs into its result set. Every step is idempotent."""

    def __init__(
        self,
        master: MasterHost,
        remote_job: RemoteJobRef,
        results: ResultDirectory,
        listener: ProgressListener,
    ) -> None:
        self._master = master
        self._remote_job = remote_job
        self._results = results
        self._listener = listener
        self.job_directory = JobDirectory(master.home / "jobs" / remote_job.job)
        self._tailer = JournalTailer(master, self.job_directory, listener)
        self._stored_ids = self._read_stored_ids()

    def is_job_complete(self) -> bool:
        """Return whether the runner reached the end of its schedule. Valid only before `collect_job`."""
        return bool(self._master.read_file(self.job_directory.done_file))

    def follow_and_collect(self) -> bool:
        """Follow the job until it ends, and collect it. Return whether it was complete."""
        self._tailer.follow_job(self.fetch_new_attempts)
        is_complete = self._tailer.retry_on_disconnect(self.is_job_complete)
        self._tailer.retry_on_disconnect(self.collect_job)
        return is_complete

    def fetch_new_attempts(self) -> None:
        """Append the job's new attempts to the local journal, and fetch outputs between applications."""
        attempts = self._store_attempts(self._tailer.read_new_attempts())
        if any(attempt.key in self._output_sync_keys and not attempt.will_repeat for attempt in attempts):
            self._fetch_files(self.job_directory.outputs, self._results.outputs)

    def collect_job(self) -> None:
        """Fetch everything of a job that has ended, and only then delete it from the master."""
        # Read both journals from the start: an editor or a sync tool may have replaced the local one.
        self._stored_ids = self._read_stored_ids()
        self._store_attempts(
            JournalTailer(self._master, self.job_directory, self._listener).read_new_attempts()
        )
        self._fetch_files(self.job_directory.outputs, self._results.outputs)
        if self._fetch_files(self.job_directory.logs, self._results.logs):
            spark_logs = self._master.read_spark_logs(self._remote_job.since - MAX_CLOCK_SKEW_S)
            for node_name, text in spark_logs.items():
                write_atomic(self._results.logs / f"{self._remote_job.job}.{node_name}.log", text.encode())
        self._record_effective_settings()
        self._master.remove_job(self.job_directory.path)
        self._results.mark_fetched()

    @cached_property
    def _output_sync_keys(self) -> set[RunKey]:
        """The last run of each first-round batch. Nothing is timed while the next application starts."""
        batches = self._results.read_manifest().build_schedule()
        return {batch.get_run_key(batch.runs[-1]) for batch in batches if batch.round == 0}

    def _read_stored_ids(self) -> set[AttemptId]:
        return set(map(_get_attempt_id, self._results.journal.read_and_repair()))

    def _store_attempts(self, attempts: list[Attempt]) -> list[Attempt]:
        """Append and return those of `attempts` that the local journal did not have."""
        new_attempts = [attempt for attempt in attempts if _get_attempt_id(attempt) not in self._stored_ids]
        if new_attempts:
            self._results.journal.append(*new_attempts)
        for attempt in new_attempts:
            self._listener.on_attempt(attempt)
        return new_attempts

    def _fetch_files(self, remote_directory: Path, local_directory: Path) -> list[Path]:
        """Download the files that are missing locally. Return all remote files, except temporary ones."""
        paths = [path for path in self._master.list_files(remote_directory) if not path.name.startswith(".")]
        for remote_path in paths:
            local_path = local_directory / remote_path.relative_to(remote_directory)
            if local_path.exists():
                continue
            content = self._master.read_file(remote_path)
            if not content and self._master.find_missing_paths([remote_path]):
                raise ClusterError(f"Another command removed {remote_path} from the master during the fetch.")
            write_atomic(local_path, content)
        return paths

    def _record_effective_settings(self) -> None:
        results = self._results
        try:
            if settings := read_effective_settings(results.logs, results.journal.read()):
                results.write_manifest(with_effective_settings(results.read_manifest(), settings))
        except (OSError, CorruptResultsError) as error:  # the runs are stored, and the logs have the settings
            self._listener.on_stage(f"note: The effective Spark settings were not recorded. {error}")


def _get_attempt_id(attempt: Attempt) -> AttemptId:
    return attempt.key, attempt.finished_at, attempt.attempt
