"""Read-only access to the jobs on a master: listing them, and following one across disconnections."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from harness.execution.listener import ProgressListener
from harness.results.journal import Attempt, parse_attempts
from harness.runner.job import Job, JobDirectory
from infra.cluster import MasterHost
from infra.errors import DisconnectedError

if TYPE_CHECKING:
    from infra.remote.hosts import SshMasterHost

T = TypeVar("T")

POLL_INTERVAL_S = 1
RETRY_INTERVAL_S = 5
RECONNECT_TIMEOUT_S = 2 * 3600  # on the monotonic clock, which stops while this machine sleeps


@dataclass(frozen=True)
class RemoteJob:
    """A job on a master: running, or ended and not yet fetched."""

    directory: JobDirectory
    job: Job
    is_running: bool


def list_remote_jobs(master: "SshMasterHost") -> list[RemoteJob]:
    """Return the master's jobs, except those whose upload did not finish."""
    remote_jobs = []
    for directory in map(JobDirectory, master.list_jobs()):
        if content := master.read_file(directory.job_file):
            job = Job.model_validate_json(content)
            remote_jobs.append(RemoteJob(directory, job, master.is_job_running(directory.path)))
    return remote_jobs


class JournalTailer:
    """Reads a job's journal and notices from the master as they grow."""

    def __init__(self, master: MasterHost, job_directory: JobDirectory, listener: ProgressListener) -> None:
        self._master = master
        self._job_directory = job_directory
        self._listener = listener
        self._offsets = {job_directory.journal: 0, job_directory.notices: 0}

    def read_new_attempts(self) -> list[Attempt]:
        """Return the attempts that were appended since the last call."""
        journal_path = self._job_directory.journal
        return parse_attempts(self._read_new_lines(journal_path), journal_path)

    def follow_job(self, on_poll: Callable[[], object]) -> None:
        """Call `on_poll` and relay notices at each poll. The last poll is after the job has ended."""

        def poll_job() -> bool:
            is_running = self._master.is_job_running(self._job_directory.path)
            on_poll()
            for notice in self._read_new_lines(self._job_directory.notices).decode().splitlines():
                self._listener.on_stage(notice)
            return is_running

        while self.retry_on_disconnect(poll_job):
            time.sleep(POLL_INTERVAL_S)

    def retry_on_disconnect(self, action: Callable[[], T]) -> T:
        """Return the result of the idempotent `action`. Raise DisconnectedError after RECONNECT_TIMEOUT_S."""
        deadline = None
        while True:
            try:
                result = action()
            except DisconnectedError as error:
                if deadline is None:
                    deadline = time.monotonic() + RECONNECT_TIMEOUT_S
                    self._listener.on_stage(f"{error} The sweep continues without it. Reconnecting")
                elif time.monotonic() > deadline:
                    raise DisconnectedError(
                        f"{error} Reconnecting timed out after {RECONNECT_TIMEOUT_S / 3600:g} hours."
                    ) from None
                time.sleep(RETRY_INTERVAL_S)
                continue
            if deadline is not None:
                self._listener.on_stage("Reconnected")
            return result

    def _read_new_lines(self, path: Path) -> bytes:
        new_bytes = self._master.read_file(path, self._offsets[path])
        complete_lines = new_bytes[: new_bytes.rfind(b"\n") + 1]
        self._offsets[path] += len(complete_lines)
        return complete_lines
