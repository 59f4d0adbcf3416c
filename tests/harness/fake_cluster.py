"""A cluster without Spark. The real CLI, execution layer and supervisor run, and attempts are simulated."""

from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import SimpleNamespace

from harness.results.manifest import read_manifest
from harness.runner.job import AttemptResult, JobDirectory
from harness.runner.supervisor import Supervisor
from infra.cluster import Cluster, SparkTopology, Worker
from infra.providers.local.host import LocalHost
from infra.system.files import get_cache_directory


class SimulatedCrash(BaseException):
    """Ends the command without its error handling, as a power failure would."""


class FakeHost(LocalHost):
    """Runs the supervisor synchronously, in the test's process."""

    def run_module(self, module, *arguments, **_):
        return '{"cpu": "scripted"}' if module == "infra.system.host_facts" else ""

    def start_job(self, job, module, env):
        Supervisor(JobDirectory(job)).run()


class FakeMasterHost(LocalHost):
    """Adds the methods of `SshMasterHost` that result recovery needs."""

    is_sftp_open = False

    def list_jobs(self):
        FakeMasterHost.is_sftp_open = True
        return sorted(self.home.glob("jobs/*"))

    def close_sftp(self):
        FakeMasterHost.is_sftp_open = False


@dataclass
class FakeCluster:
    """`get_status(cell, run)` gives each attempt's status, or None to raise SimulatedCrash."""

    get_status: Callable = lambda cell, run: "ok"
    get_fit_seconds: Callable = lambda cell, run: 6 / cell.nodes
    datasets: list = field(default_factory=list)  # the node count and data set of each attempt
    absent_workers: set = field(default_factory=set)
    machine: str = "one"
    timed_runs: list = field(default_factory=list)  # the node count and run number of each timed attempt

    def run_application(self, spec, run_timeout_s, save_log):
        cell = spec.batch.cell
        has_predict = read_manifest(spec.oracle_path.parent).has_predict(cell.case, cell.engine)
        is_script = spec.case.workload == "spark-submit"
        for run in spec.batch.runs:
            status = self.get_status(cell, run)
            if status is None:
                raise SimulatedCrash
            if not run.warmup:
                self.timed_runs.append((cell.nodes, run.number))
            self.datasets.append((cell.nodes, spec.case.data))
            fit_s = self.get_fit_seconds(cell, run)
            result = AttemptResult(
                status=status,
                cause=None if status == "ok" else "injected fault",
                load_s=None if is_script else 1,
                fit_s=fit_s,
                predict_s=2 / cell.nodes if has_predict else None,
                work_s=fit_s / 2 if is_script else None,
                elapsed_s=10,
                nodes_used=cell.nodes,
            )
            yield run, result
            if status in ("failed", "timeout"):
                return

    def install(self, monkeypatch):
        """Replace the local provider's cluster, and return this object."""

        @contextmanager
        def open_cluster(provider, *, nodes, baseline_cores):
            home = provider._home
            home.mkdir(exist_ok=True)
            (home / "spark-defaults.conf").touch()
            # No host has the workers' address, so fingerprinting measures nothing.
            workers = tuple(Worker(f"node-{index + 1}", "fake-host", 1, 1024) for index in range(nodes))
            topology = SparkTopology("spark://localhost", 0, home, workers, None)
            origins = {FakeHost.name: {"machine": self.machine}}
            yield Cluster(topology, FakeHost(home, {}, dict), origins=origins)

        monkeypatch.setattr("infra.providers.local.provider.LocalProvider.open_cluster", open_cluster)
        # The supervisor runs in this process, so only users' workload files need to be uploaded.
        monkeypatch.setattr("harness.execution.upload.list_source_files", dict)
        monkeypatch.setattr("harness.runner.supervisor.run_application", self.run_application)
        monkeypatch.setattr(
            "harness.runner.worker_availability.WorkerAvailability._list_alive_workers",
            lambda _: {"node-1", "node-2"} - self.absent_workers,
        )
        return self


def recover_results(force=False):
    """Fetch the job of the `unfetched_cluster` fixture, as a teardown does."""
    from harness.execution.recovery import ResultRecovery  # imports paramiko, which few tests need

    resources = SimpleNamespace(name="paper", teardown_command="bench teardown paper")
    with ResultRecovery(resources, None, print, force).fetch_and_lock():
        assert not list(get_cache_directory().glob("jobs/*"))
        assert not FakeMasterHost.is_sftp_open  # its process would prevent deleting the service user
