"""The `MasterHost` and `WorkerHost` protocols over SSH. Modules run as systemd units of the service user."""

import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from stat import S_ISDIR

from paramiko import SFTPClient

from infra.cluster import MODULE_TIMEOUT_S, map_parallel
from infra.errors import ClusterError
from infra.remote.console import WRITE_MARKER_COMMAND
from infra.remote.paths import (
    FILES_PORT,
    HOME_DIRECTORY,
    JOBS_DIRECTORY,
    PYTHON,
    RUNNING_DIRECTORY,
    SECRET_FILE,
    SERVICE_USER,
    SETTINGS_DIRECTORY,
    SWEEP_UNIT,
)
from infra.remote.upload import EXTRACT_SCRIPT, split_batches, stream_archive
from infra.ssh.connection import COMMAND_TIMEOUT_S, SshConnection
from infra.system.redaction import Redactor

AS_ROOT = ("sudo", "-n")
AS_SERVICE_USER = (*AS_ROOT, "-u", SERVICE_USER, "env", "--chdir", HOME_DIRECTORY)
TRANSFER_TIMEOUT_S = 6 * 3600
SFTP_TIMEOUT_S = 30

# `sort` buffers the output until all input has been read, which prevents a deadlock on full pipes.
LIST_MISSING_SCRIPT = 'while IFS= read -r path; do [ -e "$path" ] || echo "$path"; done | sort'
READ_LOGS_SCRIPT = f"""
journalctl --no-pager --quiet --unit='sparksweep-*' --since="@$1" --lines=20000 --output=short-iso
cd {HOME_DIRECTORY}
find work -name stderr -newermt "@$1" 2>/dev/null | sort | xargs -r tail --verbose --bytes=1M
"""
# However a unit exits, systemd kills its descendant processes and deletes its temporary files.
UNIT_PROPERTIES = (
    f"EnvironmentFile={SETTINGS_DIRECTORY}/environment",
    "PrivateTmp=yes",
    "WorkingDirectory=/var/tmp",
    "KillMode=mixed",
    "TimeoutStopSec=30",
    "OOMPolicy=continue",
)
# systemd restarts a killed runner, which then resumes from its journal.
JOB_PROPERTIES = (
    "Type=exec",
    "Restart=on-abnormal",
    "StartLimitBurst=5",
    "StartLimitIntervalSec=1h",
    "RuntimeDirectoryPreserve=restart",
)


class SshHost:
    """A `Host` over SSH. `connect` is called for every operation, so a lost connection is reopened."""

    def __init__(self, name: str, connect: Callable[[], SshConnection]) -> None:
        self.name = name
        self._connect = connect

    def run_module(
        self, module: str, *arguments: str, env: Mapping[str, str], timeout_s: int = MODULE_TIMEOUT_S
    ) -> str:
        unit = f"sparksweep-task-{uuid.uuid4().hex}"
        properties = [f"RuntimeMaxSec={timeout_s}"]
        command = _build_unit_command(unit, ["--wait", "--pipe"], properties, [module, *arguments], env)
        try:
            return self._run_command(module, command, timeout_s=timeout_s + 60)
        except KeyboardInterrupt:
            with suppress(ClusterError):  # the unit has already exited, or the machine is unreachable
                self._run_command("Stopping", [*AS_ROOT, "systemctl", "stop", unit])
            raise

    def find_missing_paths(self, paths: Iterable[Path]) -> list[Path]:
        stdin = "".join(f"{path}\n" for path in paths).encode()
        command = [*AS_SERVICE_USER, "sh", "-c", LIST_MISSING_SCRIPT]
        return [Path(line) for line in self._run_command("Listing files", command, [stdin]).splitlines()]

    def get_free_bytes(self) -> int:
        output = self._run_command("Reading the free space", ["df", "-B1", "--output=avail", HOME_DIRECTORY])
        return int(output.split()[-1])

    def read_logs(self, since: float) -> str:
        """Return the unredacted journal and executor logs since a Unix time, or the reason for a failure."""
        command = [*AS_ROOT, "sh", "-c", READ_LOGS_SCRIPT, "sh", int(since)]
        try:
            return self._run_command("Reading the logs", command)
        except ClusterError as error:
            return f"These logs could not be fetched. {error}\n"

    def read_unit_log(self, unit: str) -> str:
        """Return the last journal lines of a systemd `unit`."""
        command = [*AS_ROOT, "journalctl", "--unit", unit, "--lines=8", "--output=cat"]
        return self._run_command("Reading the log", command).strip()

    def _run_command(
        self,
        description: str,
        command: Sequence[object],
        stdin_chunks: Iterable[bytes] = (),
        timeout_s: float = COMMAND_TIMEOUT_S,
    ) -> str:
        return self._connect().run_command(description, command, stdin_chunks, timeout_s)


class SshMasterHost(SshHost):
    """A `MasterHost` over SSH. Its jobs continue after the connection closes."""

    home = HOME_DIRECTORY

    def __init__(
        self, name: str, connect: Callable[[], SshConnection], workers: Sequence[SshHost] = ()
    ) -> None:
        super().__init__(name, connect)
        self._workers = workers
        self._sftp_session: tuple[SshConnection, SFTPClient] | None = None

    def upload_files(self, files: Mapping[Path, Path]) -> None:
        missing_files = {target: files[target] for target in self.find_missing_paths(files)}
        command = [*AS_SERVICE_USER, "sh", "-ec", EXTRACT_SCRIPT]
        for batch in split_batches(missing_files):
            self._run_command("Uploading", command, stream_archive(batch))

    def read_file(self, path: Path, offset: int = 0) -> bytes:
        with self._open_sftp() as sftp, suppress(FileNotFoundError), sftp.open(str(path), "rb") as file:
            file.seek(offset)
            if not offset:
                file.prefetch()
            return file.read()
        return b""

    def list_files(self, directory: Path) -> list[Path]:
        files = []
        for name, is_directory in self._list_entries(directory).items():
            if is_directory:
                files += self.list_files(directory / name)
            else:
                files.append(directory / name)
        return files

    def list_jobs(self) -> list[Path]:
        """Return the directories of the jobs that are running or have unfetched results."""
        return [JOBS_DIRECTORY / name for name in sorted(self._list_entries(JOBS_DIRECTORY))]

    def start_job(self, job: Path, module: str, env: Mapping[str, str]) -> None:
        self._write_console_marker()
        properties = [*JOB_PROPERTIES, f"RuntimeDirectory={RUNNING_DIRECTORY.name}/{job.name}"]
        # All jobs have the same unit name, so systemd rejects a second one.
        command = _build_unit_command(SWEEP_UNIT, [], properties, [module, str(job)], env)
        self._run_command("Starting the sweep", command)

    def is_job_running(self, job: Path) -> bool:
        return job.name in self._list_entries(RUNNING_DIRECTORY)

    def stop_job(self, job: Path) -> None:
        script = f'[ ! -e "$1" ] || systemctl stop {SWEEP_UNIT} || [ ! -e "$1" ]'
        command = [*AS_ROOT, "sh", "-c", script, "sh", RUNNING_DIRECTORY / job.name]
        self._run_command("Stopping the sweep", command)

    def read_log_tail(self) -> str:
        return self.read_unit_log(SWEEP_UNIT)

    def remove_job(self, job: Path) -> None:
        self._run_command("Removing the job", [*AS_SERVICE_USER, "rm", "-rf", job])
        self._write_console_marker()

    def read_spark_logs(self, since: float) -> dict[str, str]:
        redactor = Redactor([self.read_file(SECRET_FILE).decode()])
        hosts = [self, *self._workers]
        return dict(map_parallel(lambda host: (host.name, redactor.redact(host.read_logs(since))), hosts))

    def close_sftp(self) -> None:
        """Stop the SFTP server that reads start. While it runs, the service user cannot be deleted."""
        if self._sftp_session:
            _, sftp = self._sftp_session
            self._sftp_session = None
            with suppress(OSError, EOFError):
                sftp.close()

    def _write_console_marker(self) -> None:
        # A failure is ignored: if the machine has no console, no teardown can read one.
        command = [*AS_ROOT, "timeout", 10, "sh", "-c", f"{WRITE_MARKER_COMMAND} || true"]
        self._run_command("Writing to the console", command)

    def _list_entries(self, directory: Path) -> dict[str, bool]:
        """Map the name of each entry in `directory` to whether it is a directory."""
        with self._open_sftp() as sftp, suppress(FileNotFoundError):
            entries = sftp.listdir_attr(str(directory))
            return {entry.filename: S_ISDIR(entry.st_mode or 0) for entry in entries}
        return {}

    @contextmanager
    def _open_sftp(self) -> Iterator[SFTPClient]:
        """Yield a cached SFTP client, so that polling the journal starts no process next to the driver."""
        connection = self._connect()
        session = self._sftp_session
        self._sftp_session = None  # restored only on success: an error can leave a partial packet
        with connection.translate_errors():
            if session and session[0] is connection:
                sftp = session[1]
            else:
                channel = connection.start_command([*AS_SERVICE_USER, "/usr/lib/openssh/sftp-server"])
                channel.settimeout(SFTP_TIMEOUT_S)
                sftp = SFTPClient(channel)
            yield sftp
        self._sftp_session = (connection, sftp)


class SshWorkerHost(SshHost):
    """A `WorkerHost` over SSH, which pulls files from the rsync daemon at `master_address`."""

    def __init__(self, name: str, connect: Callable[[], SshConnection], master_address: str) -> None:
        super().__init__(name, connect)
        self._rsync_url = f"rsync://{SERVICE_USER}@{master_address}:{FILES_PORT}/home/"

    def pull_files(self, paths: Iterable[Path]) -> None:
        missing_paths = self.find_missing_paths(paths)
        if not missing_paths:
            return
        stdin = "".join(f"{path.relative_to(HOME_DIRECTORY)}\n" for path in missing_paths).encode()
        options = ["--files-from=-", "--timeout=120", "--contimeout=30", "--password-file", str(SECRET_FILE)]
        command = [*AS_SERVICE_USER, "rsync", *options, self._rsync_url, "."]
        self._run_command("Copying from the master", command, [stdin], TRANSFER_TIMEOUT_S)


def _build_unit_command(
    unit: str,
    options: Sequence[str],
    properties: Sequence[str],
    module_arguments: Sequence[str],
    env: Mapping[str, str],
) -> list[object]:
    """Return the command that runs `python -m MODULE_ARGUMENTS` as a transient systemd unit."""
    return [
        *AS_ROOT,
        "systemd-run",
        "--collect",
        "--quiet",
        f"--unit={unit}",
        f"--uid={SERVICE_USER}",
        *(f"--property={setting}" for setting in [*UNIT_PROPERTIES, *properties]),
        *(f"--setenv={name}={value}" for name, value in env.items()),
        *options,
        PYTHON,
        "-m",
        *(argument.replace("$", "$$") for argument in module_arguments),  # systemd expands $NAME
    ]
