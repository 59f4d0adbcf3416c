"""The cache and state directories, atomic writes and file locks."""

import fcntl
import getpass
import os
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import BinaryIO

from infra.errors import PreconditionError

LOCK_POLL_INTERVAL_S = 0.5


def get_cache_directory() -> Path:
    """Return the directory for reproducible files: data blocks, uploaded code and downloads."""
    from platformdirs import user_cache_path  # not installed on the nodes, which import this module

    return get_environment_path("BENCH_HOME", user_cache_path("sparksweep"))


def get_state_directory() -> Path:
    """Return the directory for cluster keys and state files, which must survive clearing the cache."""
    from platformdirs import user_state_path  # not installed on the nodes, which import this module

    return get_environment_path("BENCH_HOME", user_state_path("sparksweep"))


def get_environment_path(variable: str, default: Path) -> Path:
    """Return the absolute path in the environment `variable`, or `default` if it is unset or empty."""
    return expand_user(Path(os.environ.get(variable) or default), variable).absolute()


def expand_user(path: Path, parameter: str) -> Path:
    """Expand `~` and `~user`. Raise a `PreconditionError` that names `parameter` if the user is unknown."""
    try:
        return path.expanduser()
    except RuntimeError:
        raise PreconditionError(
            f"{parameter}: '{path}' names an unknown user. Use an absolute path."
        ) from None


@contextmanager
def open_atomic(path: Path, mode: int = 0o666) -> Iterator[BinaryIO]:
    """Yield a temporary file that is synced and renamed to `path` if the block succeeds.

    A path must have one writer at a time: the temporary name is fixed, so killed writers leave only one file.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    temp_path = path.with_name(f".{path.name}.partial")
    try:
        temp_path.touch(mode)
        with temp_path.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        temp_path.replace(path)
    except OSError as error:
        error.filename = error.filename or str(path)  # errors from write() have no file name
        raise
    finally:
        temp_path.unlink(missing_ok=True)


def write_atomic(path: Path, content: bytes, mode: int = 0o666) -> None:
    """Replace `path` with `content` atomically."""
    with open_atomic(path, mode) as file:
        file.write(content)


def write_private(path: Path, content: bytes) -> None:
    """Replace `path` atomically with a file that only its owner can read."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    write_atomic(path, content, 0o600)


def describe_lock_holder(command: str) -> str:
    """Describe this process, which runs `bench COMMAND`, to commands that find its lock held."""
    login = f"{getpass.getuser()}@{socket.gethostname()}"
    now = datetime.now().astimezone()
    return f"`bench {command}` (process {os.getpid()}) of {login}, since {now:%Y-%m-%d %H:%M %Z}"


@contextmanager
def acquire_file_lock(
    path: Path, command: str, format_error: Callable[[str], str], timeout_s: float = 0
) -> Iterator[None]:
    """Hold an exclusive lock on `path` for `bench COMMAND`. The kernel releases it if the process dies.

    The file exists only while it is locked. If another process still holds it after `timeout_s`, raise
    `PreconditionError` with the message `format_error(holder_description)`.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    deadline = time.monotonic() + timeout_s
    while True:
        with path.open("a+b", buffering=0) as lock_file:
            try:
                fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                if time.monotonic() < deadline:
                    time.sleep(LOCK_POLL_INTERVAL_S)
                    continue
                lock_file.seek(0)
                holder = lock_file.read().decode() or "another command"
                raise PreconditionError(format_error(holder)) from None
            if not os.fstat(lock_file.fileno()).st_nlink:
                continue  # the previous holder unlinked the file after it was opened
            try:
                with suppress(OSError):  # a full disk must not prevent a teardown
                    lock_file.truncate(0)
                    lock_file.write(describe_lock_holder(command).encode())
                yield
            finally:
                path.unlink(missing_ok=True)
            return
