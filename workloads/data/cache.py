"""The on-disk cache of derived data: keys, atomic writes, checksummed arrays and the free-space check.

Several commands may use the cache at once, so a file gets its final name only when it is complete.
"""

import errno
import hashlib
import json
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any, NamedTuple, TypeVar
from uuid import uuid4

import numpy as np
from numpy.lib.format import write_array_header_1_0

from workloads.data.dataset import Array
from workloads.errors import InputError

T = TypeVar("T")

DISK_SPACE_HINT = "Free up disk space, or set BENCH_HOME to a directory on another disk."
UNWRITABLE_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EACCES, errno.ENOTDIR)


class FileSignature(NamedTuple):
    """The metadata that changes whenever a file is modified or replaced."""

    path: str
    size: int
    mtime_ns: int
    ctime_ns: int
    inode: int


def get_file_signature(path: Path) -> FileSignature:
    """Return the current signature of `path`, for use in a cache key."""
    status = path.stat()
    return FileSignature(
        str(path.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino
    )


def get_cache_path(home: Path | None, namespace: str, identity: object) -> Path:
    """Return `home/namespace/<SHA-256 of identity>`, without creating it.

    `identity` is JSON-serializable and holds all the inputs of the entry. If `home` is None, the
    path is under `get_temporary_home()`.
    """
    key = hashlib.sha256(json.dumps(identity).encode()).hexdigest()
    return (home or get_temporary_home()).absolute() / namespace / key


def get_temporary_home() -> Path:
    """Return a cache directory that is deleted when the process exits."""
    return Path(_get_temporary_directory().name)


@cache
def _get_temporary_directory() -> TemporaryDirectory[str]:
    return TemporaryDirectory(prefix="sparksweep-")


def load_cache_entry(path: Path, parse: Callable[[Any], T | None]) -> T | None:
    """Return `parse` of the JSON in `path`, or None if the entry is missing or corrupt."""
    try:
        return parse(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError, KeyError):
        return None


def save_cache_entry(path: Path, content: object) -> None:
    """Write `content` to `path` as JSON, atomically."""
    with open_atomic(path) as file:
        file.write(json.dumps(content).encode())


@contextmanager
def open_atomic(path: Path) -> Iterator[IO[bytes]]:
    """Open a temporary binary file that replaces `path` if the block succeeds.

    Creates the parent directory. Raises InputError if the disk is full or not writable.
    """
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with _reserve_temp_path(path.parent) as temp_path:
            with temp_path.open("wb") as file:
                yield file
            temp_path.replace(path)
    except OSError as error:
        if error.errno not in UNWRITABLE_ERRNOS:
            raise
        raise InputError(
            f"{path.parent} cannot be written to: {error.strerror}. {DISK_SPACE_HINT}"
        ) from error


def store_array(directory: Path, shape: tuple[int, ...], dtype: str, chunks: Iterable[Array]) -> str:
    """Write consecutive `chunks` to `directory/<checksum>.npy` in C order, and return the checksum."""
    header = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": shape}
    with _reserve_temp_path(directory) as temp_path:
        with temp_path.open("wb") as file:
            write_array_header_1_0(file, header)
            for chunk in chunks:
                file.write(np.ascontiguousarray(chunk, dtype).data)
        checksum = compute_checksum(temp_path)
        path = directory / f"{checksum}.npy"
        if not is_intact(path):
            temp_path.replace(path)
    return checksum


@contextmanager
def _reserve_temp_path(directory: Path) -> Iterator[Path]:
    # `tempfile` would create the file with mode 0600, which other users of a shared cache cannot read.
    path = directory / f".{uuid4().hex}.partial"
    try:
        yield path
    finally:
        path.unlink(missing_ok=True)


def compute_checksum(path: Path) -> str:
    """Return the SHA-256 of a file, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def is_intact(path: Path) -> bool:
    """Return whether a file that is named by its checksum exists and matches that checksum."""
    return path.is_file() and compute_checksum(path) == path.stem


def require_free_space(directory: Path, required_bytes: float, subject: str, reserve_bytes: int = 0) -> None:
    """Raise InputError, naming `subject`, unless `required_bytes + reserve_bytes` are free in `directory`."""
    free_bytes = shutil.disk_usage(directory).free
    if required_bytes > free_bytes - reserve_bytes:
        raise InputError(
            f"{subject} needs about {required_bytes / 1e6:,.0f} MB in {directory}, but only "
            f"{free_bytes / 1e6:,.0f} MB are free. {DISK_SPACE_HINT}"
        )
