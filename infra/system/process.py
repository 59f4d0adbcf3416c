"""Child processes that cannot outlive their parent.

A watchdog process runs between the parent and the command, in a new session, and reads a pipe that only the
parent holds. When the parent exits, even by SIGKILL, the pipe closes. The watchdog then kills the command and
its descendants, and deletes their temporary directory.

The watchdog is this file, run by path, so it must not import from `infra`.
"""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from typing import Self

import psutil

SHUTDOWN_TIMEOUT_S = 20
MIN_UPTIME_S = 5  # a command that exits sooner has failed to start, and is not restarted
LOG_TAIL_LINES = 8


def create_private_directory() -> Path:
    """Create a temporary directory that only this user can read."""
    return Path(tempfile.mkdtemp(prefix="bench-"))


class SupervisedProcess:
    """Starts `command` under a watchdog. Leaving the context kills it and deletes its `directory`.

    `directory` is the working directory, by default a new private one. With `capture`, the command's output
    goes to the pipe `stdout` instead of the log. `cpus` sets its CPU affinity. With `restart`, it is started
    again when it exits. `poll` and `wait` are those of `subprocess.Popen`.
    """

    def __init__(
        self,
        command: Sequence[str],
        *,
        env: Mapping[str, str],
        directory: Path | None = None,
        capture: bool = False,
        cpus: Sequence[int] = (),
        restart: bool = False,
    ) -> None:
        self._directory = directory or create_private_directory()
        # A killed process leaves its temporary files behind, so they go to the directory that is deleted.
        temp_variables = {
            "TMPDIR": str(self._directory),
            "JAVA_TOOL_OPTIONS": f'-Djava.io.tmpdir="{self._directory}" -XX:-UsePerfData',
        }
        self._log_file = (self._directory / "log").open("ab+")
        options = [f"--cpu={cpu}" for cpu in cpus]
        if restart:
            options.append("--restart")
        self._watchdog = subprocess.Popen(
            [sys.executable, "-P", __file__, *options, str(self._directory), "--", *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE if capture else self._log_file,
            stderr=self._log_file,
            env={**env, **temp_variables},
            cwd=self._directory,
            start_new_session=True,
            bufsize=0,
        )
        self.stdout = self._watchdog.stdout
        self.poll = self._watchdog.poll
        self.wait = self._watchdog.wait

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._log_file, self._watchdog as watchdog:
            assert watchdog.stdin is not None
            watchdog.stdin.close()
            with suppress(subprocess.TimeoutExpired):
                watchdog.wait(SHUTDOWN_TIMEOUT_S)
            _clean_up(watchdog.pid, self._directory)  # needed if the watchdog itself was killed

    def read_log(self) -> str:
        """Return the command's output so far. It stays readable after the directory is deleted."""
        self._log_file.seek(0)
        return self._log_file.read().decode(errors="replace")

    def read_log_tail(self) -> str:
        """Return the last lines of the command's output."""
        return "\n".join(self.read_log().splitlines()[-LOG_TAIL_LINES:])


def _clean_up(session_id: int, directory: Path) -> None:
    _kill_session(session_id)
    shutil.rmtree(directory, ignore_errors=True)


def _kill_session(session_id: int) -> None:
    # Killing the process group is not enough: PySpark's worker daemon creates its own.
    deadline = time.monotonic() + SHUTDOWN_TIMEOUT_S
    while (processes := _list_session_processes(session_id)) and time.monotonic() < deadline:
        for process in processes:
            with suppress(psutil.Error):
                process.kill()
        time.sleep(0.02)


def _list_session_processes(session_id: int) -> list[psutil.Process]:
    processes = []
    for pid in set(psutil.pids()) - {0, os.getpid()}:
        with suppress(OSError, psutil.Error):
            if os.getsid(pid) == session_id:
                process = psutil.Process(pid)
                if process.status() != psutil.STATUS_ZOMBIE:
                    processes.append(process)
    return processes


def _run_watchdog() -> int:
    parser = argparse.ArgumentParser()
    parser.add_argument("--cpu", type=int, action="append")
    parser.add_argument("--restart", action="store_true")
    parser.add_argument("directory", type=Path)
    parser.add_argument("command", nargs="+")
    options = parser.parse_args()
    if options.cpu:
        psutil.Process().cpu_affinity(options.cpu)

    events: SimpleQueue[str] = SimpleQueue()

    def emit_after(event: str, blocking_call: Callable[[], object]) -> None:
        def wait_and_emit() -> None:
            blocking_call()
            events.put(event)

        threading.Thread(target=wait_and_emit, daemon=True).start()

    for signal_number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(signal_number, lambda *_: events.put("shutdown"))
    emit_after("shutdown", lambda: os.read(0, 1))
    while True:
        child = subprocess.Popen(options.command, stdin=subprocess.DEVNULL)
        started_at = time.monotonic()
        emit_after("child exited", child.wait)
        if events.get() == "shutdown" or not options.restart:
            break
        if child.returncode >= 0 and time.monotonic() < started_at + MIN_UPTIME_S:
            break
        _kill_session(os.getpid())

    # SIGTERM comes first, so that a command with supervised processes of its own can stop them.
    child.terminate()
    with suppress(subprocess.TimeoutExpired):
        child.wait(SHUTDOWN_TIMEOUT_S / 2)
    _clean_up(os.getpid(), options.directory)
    return child.wait()


if __name__ == "__main__":
    sys.exit(_run_watchdog())
