"""Uploading a sweep's code, packages, data and job to a cluster, in the same way for every provider."""

import json
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from hashlib import sha256
from pathlib import Path

from harness.planning.attachments import list_attachment_files, list_attachments
from harness.planning.cases import Case
from harness.planning.checksums import list_source_files
from harness.planning.local_packages import WHEELS_DIRECTORY, build_wheels
from harness.planning.user_code import read_judge, read_script
from harness.results import MANIFEST_FILE
from harness.results.directory import ResultDirectory
from harness.runner.job import CLUSTER_PATH_PREFIX, Job, JobCase, JobDirectory
from infra.cluster import Cluster, Host, LogFunction, MasterHost, map_parallel
from infra.errors import PreconditionError
from workloads.contract import WorkloadFile
from workloads.data.cache import compute_checksum
from workloads.data.dataset import Dataset

MB = 2**20
INSTALL_TIMEOUT_S = 3600
RESERVED_DISK_MB = 300  # for the class archive, compiled kernels and logs


def upload_code(cluster: Cluster) -> Path:
    """Upload sparksweep to every host, and return the directory to import it from.

    It is named by the checksum of the source, so editing the checkout cannot affect a running sweep.
    """
    sources = list_source_files()
    digest = sha256()
    for name, path in sources.items():
        digest.update(f"{name} {compute_checksum(path)}\n".encode())
    code_directory = cluster.master.home / "code" / digest.hexdigest()
    cluster.upload_to_all({code_directory / name: path for name, path in sources.items()})
    return code_directory


def install_packages(
    cluster: Cluster, code_directory: Path, requirements: Sequence[str], *, master_only: bool = False
) -> Path:
    """Install `requirements` and return their directory. pip runs only on the master, so all hosts match."""
    master = cluster.master
    wheels = build_wheels(requirements)
    remote_wheels = {
        text: master.home / WHEELS_DIRECTORY / wheel.parent.name / wheel.name
        for text, wheel in wheels.items()
    }
    master.upload_files({remote_wheels[text]: wheel for text, wheel in wheels.items()})
    output = master.run_module(
        "infra.system.pip_install",
        str(master.home),
        json.dumps([str(remote_wheels.get(text, text)) for text in requirements]),
        *cluster.prepare_pip_options([str(wheels.get(text, text)) for text in requirements]),
        env={"PYTHONPATH": str(code_directory)},
        timeout_s=INSTALL_TIMEOUT_S,
    )
    packages_directory = Path(output.strip())
    if not master_only and cluster.worker_hosts:
        cluster.replicate_files(master.list_files(packages_directory))
    return packages_directory


def prepare_class_archive(
    cluster: Cluster, env: Mapping[str, str], *, create: bool = True, log: LogFunction | None = None
) -> Path | None:
    """Copy the JVM class archive from the master to all hosts, and return its path, or None without one.

    If the master has none, it is built when `create` is set.
    """
    master = cluster.master
    run_archiver = partial(
        master.run_module, "harness.runner.class_archive", str(master.home / "java"), env=env
    )
    archive = run_archiver("find")
    if not archive and create:
        if log:
            log("Archiving Spark's classes, once, so that it starts faster")
        archive = run_archiver("make")
    if not archive:
        return None
    cluster.replicate_files([Path(archive)])
    return Path(archive)


def upload_job(master: MasterHost, job: Job, job_directory: JobDirectory, results: ResultDirectory) -> None:
    """Upload the job with the current result set, from which the runner determines the pending runs."""
    outputs = (path for path in results.outputs.rglob("[!.]*") if path.is_file())
    result_files = [results.path / MANIFEST_FILE, results.journal.path, *outputs]
    files = {job_directory.path / path.relative_to(results.path): path for path in result_files}
    with tempfile.NamedTemporaryFile("w", encoding="utf-8") as job_file:
        job_file.write(job.model_dump_json())
        job_file.flush()
        master.upload_files(files | {job_directory.job_file: Path(job_file.name)})


class UploadSet:
    """Collects the data blocks, attachments and users' code that every host needs."""

    def __init__(self, remote_home: Path, attachment_checksums: Mapping[Path, str]) -> None:
        self._remote_home = remote_home
        self._attachment_checksums = attachment_checksums
        self._files: dict[Path, Path] = {}  # local paths by remote path
        self._sources: dict[Path, bytes] = {}  # contents by remote path

    def add_case(self, case: Case, dataset: Dataset) -> JobCase:
        """Add the case's files, and return the case with the paths that they have on the cluster."""
        remote_dataset = dataset
        if not case.uses_shared_storage:
            remote_dataset = replace(dataset, directory=self._remote_home / "blocks")
            for checksum in dataset.checksums:
                self._files[remote_dataset.get_path(checksum)] = dataset.get_path(checksum)
        workload_file = case.workload.file
        script = read_script(case)
        judge = read_judge(case)
        attached_modules = [path.name for path in list_attachments(case.params) if path.suffix == ".py"]
        custom_files = {f"/{name}": name for name in attached_modules}
        code_paths = {}  # remote paths by local path
        for file in filter(None, [workload_file, script, judge]):
            remote_paths = self._add_sources(file)
            code_paths[file.path] = remote_paths[file.path.name]
            custom_files |= {str(path): name for name, path in remote_paths.items() if path.suffix == ".py"}
        remote_params = case.params.map_paths(lambda path: code_paths.get(path) or self._add_attachment(path))
        timed_file = workload_file or script
        return JobCase(
            workload=Path(case.workload_name).name,
            module=workload_file.module_name if workload_file else None,
            params=remote_params.model_dump(mode="json"),
            columns=case.params.to_columns(),
            data=remote_dataset,
            is_data_validated=not case.uses_shared_storage,
            spark=case.spark,
            custom_files=custom_files,
            source_directory=code_paths[timed_file.path].parent if timed_file else None,
            judge_path=code_paths[judge.path] if judge else None,
        )

    def upload_to_all(self, cluster: Cluster) -> None:
        """Upload what the hosts do not have yet."""
        with tempfile.TemporaryDirectory() as temp_directory:
            copies = {path: Path(temp_directory, str(index)) for index, path in enumerate(self._sources)}
            for remote_path, copy in copies.items():
                copy.write_bytes(self._sources[remote_path])
            cluster.upload_to_all(copies | self._files)

    def validate_disk_space(self, cluster: Cluster, scratch_mb: int) -> None:
        """Raise PreconditionError if a host has no space for its missing files and for `scratch_mb`."""

        def validate_host(host: Host) -> None:
            missing_paths = host.find_missing_paths(self._files)
            data_mb = sum(self._files[path].stat().st_size for path in missing_paths) // MB
            runs_executors = host is not cluster.master or not cluster.worker_hosts
            working_mb = RESERVED_DISK_MB + (scratch_mb if runs_executors else 0)
            free_mb = host.get_free_bytes() // MB
            if data_mb + working_mb > free_mb:
                raise PreconditionError(
                    f"The disk of {host.name} is too full: it has {free_mb:,} MB free, and the sweep needs "
                    f"{data_mb:,} MB for data and {working_mb:,} MB of working space. "
                    f"Earlier sweeps' data, in {cluster.master.home / 'blocks'}, may be deleted."
                )

        map_parallel(validate_host, cluster.hosts)

    def _add_sources(self, file: WorkloadFile) -> dict[str, Path]:
        """Return the remote path of each of `file.sources`, in a directory that is named by their checksum.

        The file itself is renamed, so that one called statistics.py does not replace that module.
        """
        directory = self._remote_home / "sources" / file.checksum
        remote_paths = {name: directory / name for name in file.sources}
        remote_paths[file.path.name] = directory / f"{file.module_name}.py"
        self._sources |= {path: file.sources[name] for name, path in remote_paths.items()}
        return remote_paths

    def _add_attachment(self, path: Path) -> Path:
        """Return the remote path of a parameter's `path`. One on shared storage is not uploaded."""
        if path not in self._attachment_checksums:
            return Path(str(path).removeprefix(CLUSTER_PATH_PREFIX))
        directory = self._remote_home / "files" / self._attachment_checksums[path]
        self._files |= {directory / name: file for name, file in list_attachment_files(path).items()}
        return directory / path.name
