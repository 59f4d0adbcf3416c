"""The `MasterHost` protocol on this machine."""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from infra.cluster import MODULE_TIMEOUT_S
from infra.errors import ClusterError
from infra.system.files import open_atomic
from infra.system.process import SupervisedProcess


class LocalHost:
    """This machine as a `MasterHost`. Leaving the context stops its job."""

    name = "localhost"

    def __init__(
        self, home: Path, environment: Mapping[str, str], read_logs: Callable[[], dict[str, str]]
    ) -> None:
        self.home = home
        self._environment = environment
        self._read_logs = read_logs
        self._job_process: SupervisedProcess | None = None
        self._exit_stack = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._exit_stack.close()

    def run_module(
        self, module: str, *arguments: str, env: Mapping[str, str], timeout_s: int = MODULE_TIMEOUT_S
    ) -> str:
        with (
            ThreadPoolExecutor(1) as pool,
            self._start_module(module, *arguments, env=env, capture=True) as process,
        ):
            assert process.stdout is not None
            stdout = pool.submit(process.stdout.read)  # read concurrently, or long output fills the pipe
            try:
                exit_status = process.wait(timeout_s)
            except subprocess.TimeoutExpired:
                raise ClusterError(f"{module} timed out after {timeout_s} s.") from None
            if exit_status:
                raise ClusterError(f"{module} failed on {self.name}:\n{process.read_log_tail()}")
            return stdout.result().decode()

    def find_missing_paths(self, paths: Iterable[Path]) -> list[Path]:
        return [path for path in paths if not path.exists()]

    def get_free_bytes(self) -> int:
        return min(shutil.disk_usage(directory).free for directory in (self.home, tempfile.gettempdir()))

    def upload_files(self, files: Mapping[Path, Path]) -> None:
        for target in self.find_missing_paths(files):
            with files[target].open("rb") as source_file, open_atomic(target) as target_file:
                shutil.copyfileobj(source_file, target_file)

    def read_file(self, path: Path, offset: int = 0) -> bytes:
        if not path.exists():
            return b""
        with path.open("rb") as file:
            file.seek(offset)
            return file.read()

    def list_files(self, directory: Path) -> list[Path]:
        return [path for path in directory.rglob("*") if path.is_file()]

    def start_job(self, job: Path, module: str, env: Mapping[str, str]) -> None:
        self._job_process = self._exit_stack.enter_context(self._start_module(module, str(job), env=env))

    def is_job_running(self, job: Path) -> bool:
        return self._job_process is not None and self._job_process.poll() is None

    def stop_job(self, job: Path) -> None:
        self._exit_stack.close()

    def read_log_tail(self) -> str:
        return self._job_process.read_log_tail() if self._job_process else ""

    def remove_job(self, job: Path) -> None:
        shutil.rmtree(job, ignore_errors=True)

    def read_spark_logs(self, since: float) -> dict[str, str]:
        return self._read_logs()

    def _start_module(
        self, module: str, *arguments: str, env: Mapping[str, str], capture: bool = False
    ) -> SupervisedProcess:
        command = [sys.executable, "-m", module, *arguments]
        return SupervisedProcess(command, env={**self._environment, **env}, capture=capture)
