"""Fetching the results that exist only on a master, before its cluster is torn down."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

from harness.execution.listener import ProgressListener
from harness.execution.result_sync import ResultSynchronizer
from harness.report import try_write_report, write_tables
from harness.results import MANIFEST_FILE, CorruptResultsError
from harness.results.directory import RemoteJobRef, ResultDirectory
from harness.runner.job import JobDirectory
from infra.cluster import LogFunction
from infra.errors import ClusterError, PreconditionError
from infra.remote.cluster import RemoteCluster
from infra.remote.hosts import SshMasterHost
from infra.resources import ClusterResources
from infra.state import ClusterStateDirectory
from infra.system.files import write_atomic

# A `bench run` whose job was stopped by --force fetches it, and then releases its result directory.
RESULT_LOCK_TIMEOUT_S = 60


@dataclass
class ResultRecovery:
    """Fetches the results that exist only on a master. With `force`, failures are logged and not raised."""

    resources: ClusterResources
    state_directory: ClusterStateDirectory
    log: LogFunction
    force: bool

    @contextmanager
    def fetch_and_lock(self) -> Iterator[None]:
        """Fetch every job, and hold the cluster's lock during the block so that no sweep can start.

        Raise ClusterError if a sweep is running or a job cannot be fetched, unless `force`.
        """
        with ExitStack() as stack:
            with self._handle_fetch_errors():
                if master := self._lock_master(stack):
                    self._fetch_jobs(master)
            yield

    @contextmanager
    def _handle_fetch_errors(self) -> Iterator[None]:
        try:
            yield
        except (ClusterError, PreconditionError, CorruptResultsError, OSError) as error:
            if not self.force:
                raise ClusterError(
                    f"{error}\nNothing was deleted, and cluster {self.resources.name} is still up. To stop "
                    f"any sweep and discard what cannot be fetched: {self.resources.teardown_command} --force"
                ) from None
            self.log(f"note: Results may be lost. {error}")

    def _lock_master(self, stack: ExitStack) -> SshMasterHost | None:
        """Connect to the master and lock it until `stack` closes. Return None if it cannot hold results."""
        state = self.state_directory.load_state()
        master_node = self.resources.get_master()
        if state and state.account == self.resources.account and not state.nodes:
            return None  # provisioning never finished
        try:
            if not master_node:
                raise ClusterError(f"its key is not in {self.state_directory.path}.")
            nodes = [master_node, *(state.nodes[1:] if state else [])]
            remote = stack.enter_context(RemoteCluster(self.state_directory, nodes, self.log))
            master = remote.connect_master()
        except ClusterError as error:
            if self.resources.may_hold_results():
                raise ClusterError(
                    f"The master may hold results or be running a sweep, and cannot be reached: {error}"
                ) from None
            return None
        try:
            stack.enter_context(remote.acquire_lock("teardown"))
        except PreconditionError:
            if not self.force:
                raise
        return master

    def _fetch_jobs(self, master: SshMasterHost) -> None:
        try:
            for path in master.list_jobs():
                # With `force`, one failed fetch must not prevent the remaining ones.
                with self._handle_fetch_errors() if self.force else nullcontext():
                    master.stop_job(path)  # without `force`, the lock has shown that none is running
                    self._fetch_job(master, JobDirectory(path))
        finally:
            master.close_sftp()  # its server process would prevent deleting the service user

    def _fetch_job(self, master: SshMasterHost, job_directory: JobDirectory) -> None:
        job_content = master.read_file(job_directory.job_file)
        if not job_content:
            return  # its upload did not finish
        job_name = job_directory.path.name
        original = ResultDirectory(Path(json.loads(job_content)["results"]))
        if self._fetch_into_original(master, job_name, original):
            return
        # The original was moved or damaged, or is on another machine. The job has a full copy of it.
        if manifest_content := master.read_file(job_directory.manifest):
            sweep_name = json.loads(manifest_content)["name"]
            fallback = ResultDirectory(Path("results", f"{sweep_name}-{job_name}").absolute())
            with fallback.acquire_lock("teardown"):
                fallback.journal.path.touch()
                # Not parsed, so that the job of another version of sparksweep can be fetched too.
                write_atomic(fallback.path / MANIFEST_FILE, manifest_content)
                remote_job = RemoteJobRef(cluster=self.resources.name, job=job_name, since=0)
                self._collect_job(master, remote_job, fallback)

    def _fetch_into_original(self, master: SshMasterHost, job_name: str, results: ResultDirectory) -> bool:
        """Return whether `results` was waiting for the job, and now has it."""
        ignored_errors: list[type[Exception]] = [CorruptResultsError]
        if self.force:
            ignored_errors += [OSError, PreconditionError]
        with suppress(*ignored_errors):
            remote_job = results.read_remote_job()
            if remote_job and remote_job.job == job_name:
                with results.acquire_lock("teardown", RESULT_LOCK_TIMEOUT_S if self.force else 0):
                    self._collect_job(master, remote_job, results)
                return True
        return False

    def _collect_job(self, master: SshMasterHost, remote_job: RemoteJobRef, results: ResultDirectory) -> None:
        ResultSynchronizer(master, remote_job, results, _StageLogger(self.log)).collect_job()
        if results.journal.get_size():
            self.log(f"Fetched the results that were on the master into {results.path}")
            if page := try_write_report(write_tables(results.path), self.log):
                self.log(f"Report: {page}")


@dataclass
class _StageLogger(ProgressListener):
    log: LogFunction

    def on_stage(self, description: str) -> None:
        self.log(description)
