"""Running one job: upload its inputs, start the runner on the master, and wait for its results."""

import json
import secrets
import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from harness.execution.cluster_record import store_cluster_file
from harness.execution.data_preparation import prepare_sweep_data
from harness.execution.fingerprint import Measurements, measure_cluster
from harness.execution.listener import ProgressListener
from harness.execution.result_sync import ResultSynchronizer
from harness.execution.upload import (
    UploadSet,
    install_packages,
    prepare_class_archive,
    upload_code,
    upload_job,
)
from harness.planning.capacity import estimate_scratch_mb
from harness.planning.manifest_builder import with_cluster, with_fingerprint, with_plan, with_rebuild
from harness.planning.resume import validate_code_unchanged
from harness.planning.sweep import Sweep
from harness.results.directory import RemoteJobRef, ResultDirectory
from harness.results.manifest import FactsByHost
from harness.runner.failures import MIN_FREE_BYTES
from harness.runner.job import Deployment, Job
from harness.schedule import RunBatch, get_cluster_size
from infra.cluster import Cluster, ClusterProvider, MasterHost, map_parallel
from infra.errors import ClusterError, HangupInterrupt, PreconditionError
from infra.system.redaction import Redactor
from workloads.data.dataset import Dataset

MIN_BATCHES_FOR_CLASS_ARCHIVE = 10  # with fewer applications, building it costs more than it saves


@dataclass(frozen=True)
class JobLauncher:
    """Runs jobs for one result set. With `detach`, it returns while the job is still running.

    However a call ends, every finished attempt is in `results`, or `results` records the remote job.
    """

    results: ResultDirectory
    listener: ProgressListener
    detach: bool = False

    def run_job(
        self, sweep: Sweep, provider: ClusterProvider, pilot_batches: list[RunBatch] | None = None
    ) -> None:
        """Make the runs that the result set is missing, or only `pilot_batches` for an estimate."""
        is_pilot = bool(pilot_batches)
        datasets = prepare_sweep_data(sweep, provider, self.results, self.listener)
        self.listener.on_stage(f"Starting Spark ({provider.provider_name})")
        with provider.open_cluster(**sweep.cluster_size) as cluster:
            store_cluster_file(self.results, provider.cluster_name)
            self.listener.on_stage("Checking the machines, and sending the code")
            job = self._upload_inputs(sweep, datasets, provider, cluster, pilot_batches)
            job_name = f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{secrets.token_hex(2)}"
            code_directory = job.deployment.code_directory
            if not is_pilot:
                self._record_fingerprint("before", job_name, nullcontext(cluster), code_directory)

            master = cluster.master
            remote_job = RemoteJobRef(cluster=provider.cluster_name, job=job_name, since=time.time())
            survives_hangup = provider.is_persistent and not is_pilot  # a pilot cannot be resumed
            synchronizer = ResultSynchronizer(master, remote_job, self.results, self.listener)
            with self._stop_job_on_error(
                (ClusterError, KeyboardInterrupt), master, remote_job, survives_hangup
            ):
                self.results.record_remote_job(remote_job)
                upload_job(master, job, synchronizer.job_directory, self.results)
                master.start_job(
                    synchronizer.job_directory.path, "harness.runner", job.deployment.environment
                )
            cluster.release_locks()
            self.listener.on_stage("Running")
            self._wait_for_job(synchronizer, master, remote_job, survives_hangup)

            if not is_pilot and not self.detach:
                context: AbstractContextManager[Cluster] = nullcontext(cluster)
                if provider.is_persistent:  # lock it again: another sweep may have started meanwhile
                    context = provider.open_cluster(**sweep.cluster_size)
                self._record_fingerprint("after", job_name, context, code_directory)

    def reattach_job(self, master: MasterHost, remote_job: RemoteJobRef, provider: ClusterProvider) -> None:
        """Follow and fetch a job that an earlier command started, whether or not it is still running."""
        synchronizer = ResultSynchronizer(master, remote_job, self.results, self.listener)
        if master.is_job_running(synchronizer.job_directory.path):
            self.listener.on_stage(f"The sweep is running on cluster {remote_job.cluster}")
            self._wait_for_job(synchronizer, master, remote_job, provider.is_persistent)
            is_complete = not self.detach
        else:
            self.listener.on_stage(f"Fetching the sweep's results from cluster {remote_job.cluster}")
            is_complete = synchronizer.is_job_complete()
            synchronizer.collect_job()
        # A local cluster ended with the command that started it.
        if is_complete and not provider.capacity.one_machine:
            self._record_fingerprint(
                "after", remote_job.job, provider.open_cluster(**self._get_cluster_size())
            )

    def _upload_inputs(
        self,
        sweep: Sweep,
        datasets: Mapping[str, Dataset],
        provider: ClusterProvider,
        cluster: Cluster,
        pilot_batches: list[RunBatch] | None,
    ) -> Job:
        """Upload the code, packages and data, record the cluster in the manifest, and return the job."""
        manifest = self.results.read_manifest()
        attachment_checksums = {
            Path(path): checksum for files in manifest.files.values() for path, checksum in files.items()
        }
        uploads = UploadSet(cluster.master.home, attachment_checksums)
        job_cases = {case.name: uploads.add_case(case, datasets[case.name]) for case in sweep.cases}
        uploads.validate_disk_space(cluster, estimate_scratch_mb(sweep.cases, sweep.cells, provider.capacity))

        code_directory = upload_code(cluster)
        validate_code_unchanged(manifest, sweep)  # it may have been edited during provisioning
        packages_directory = None
        if requirements := sweep.plan.requirements:
            self.listener.on_stage(f"Installing {', '.join(requirements)}")
            packages_directory = install_packages(cluster, code_directory, requirements)

        env = {"PYTHONPATH": str(code_directory)}
        hosts = _collect_host_facts(cluster, env, packages_directory)
        if self.results.journal.get_size():
            manifest = with_rebuild(manifest, provider.cluster_name, hosts, code_directory.name)
        else:
            manifest = with_cluster(
                manifest, provider.cluster_name, cluster.topology, hosts, code_directory.name
            )
        # An extended plan is stored only now, when every check has passed.
        self.results.write_manifest(with_plan(manifest, sweep))

        self.listener.on_stage("Sending the data")
        uploads.upload_to_all(cluster)
        batches = sweep.build_schedule()
        class_archive = prepare_class_archive(
            cluster, env, create=len(batches) >= MIN_BATCHES_FOR_CLASS_ARCHIVE, log=self.listener.on_stage
        )
        return Job(
            deployment=Deployment(
                topology=cluster.topology,
                code_directory=code_directory,
                class_archive=class_archive,
                packages_directory=packages_directory,
            ),
            cases=job_cases,
            batches=pilot_batches or batches,
            precision=sweep.plan.precision,
            run_timeout_s=sweep.plan.timeout,
            worker_timeout_s=sweep.plan.worker_timeout_s,
            cluster_build=manifest.build_count,
            result_directory=self.results.path.absolute(),
        )

    def _wait_for_job(
        self,
        synchronizer: ResultSynchronizer,
        master: MasterHost,
        remote_job: RemoteJobRef,
        survives_hangup: bool,
    ) -> None:
        if self.detach:
            synchronizer.fetch_new_attempts()
            return
        with self._stop_job_on_error((KeyboardInterrupt,), master, remote_job, survives_hangup):
            is_complete = synchronizer.follow_and_collect()
        if not is_complete:
            message = "The runner stopped before the end of the sweep."
            if master.get_free_bytes() < MIN_FREE_BYTES:
                message += " The master's disk is full."
            raise ClusterError(f"{message}\n{master.read_log_tail()}")

    @contextmanager
    def _stop_job_on_error(
        self,
        error_types: tuple[type[BaseException], ...],
        master: MasterHost,
        remote_job: RemoteJobRef,
        survives_hangup: bool,
    ) -> Iterator[None]:
        """Stop and fetch the job if the block raises one of `error_types`, then re-raise."""
        try:
            yield
        except error_types as error:
            if isinstance(error, HangupInterrupt) and survives_hangup:
                raise  # closing the terminal is not a request to stop the sweep
            try:
                # The interrupted synchronizer may be in an inconsistent state.
                synchronizer = ResultSynchronizer(master, remote_job, self.results, self.listener)
                master.stop_job(synchronizer.job_directory.path)
                synchronizer.collect_job()
            except (ClusterError, OSError) as stop_error:
                error.add_note(f"The sweep could not be stopped and fetched. {stop_error}")
            raise

    def _record_fingerprint(
        self,
        phase: str,
        job_name: str,
        cluster_context: AbstractContextManager[Cluster],
        code_directory: Path | None = None,
    ) -> None:
        """Benchmark the workers and store the result. A failure is reported and stored, but not raised."""
        self.listener.on_stage(f"Fingerprinting the workers {phase} the sweep")
        try:
            with cluster_context as cluster:
                cluster_size = self._get_cluster_size()
                measurements = measure_cluster(
                    cluster, code_directory or upload_code(cluster), **cluster_size
                )
        except (ClusterError, PreconditionError, OSError) as error:
            measurements = Measurements(errors=[str(error)])
        errors = list(map(Redactor([]).redact, measurements.errors))
        try:
            manifest = self.results.read_manifest()
            self.results.write_manifest(
                with_fingerprint(manifest, phase, job_name, measurements.workers, errors)
            )
        except OSError as error:
            errors.append(str(error))
        if errors:
            self.listener.on_stage(f"note: The fingerprint {phase} the sweep is incomplete. {errors[0]}")

    def _get_cluster_size(self) -> dict[str, int]:
        return get_cluster_size(self.results.read_manifest().get_cells())


def _collect_host_facts(
    cluster: Cluster, env: Mapping[str, str], packages_directory: Path | None
) -> FactsByHost:
    arguments = [str(packages_directory)] if packages_directory else []
    outputs = map_parallel(
        lambda host: host.run_module("infra.system.host_facts", *arguments, env=env), cluster.hosts
    )
    return {
        host.name: {**json.loads(output), **cluster.origins.get(host.name, {})}
        for host, output in zip(cluster.hosts, outputs, strict=True)
    }
