"""Arrays that all Python workers of an executor share, in memory that no file on disk backs.

The kernel writes the dirty pages of a mapped disk file back, and the next write to each page then faults,
inside a timer. A memfd has no write-back and no size limit such as that of /dev/shm, and the kernel frees it
when the last process that holds it ends, however that happens.
"""

import json
import mmap
import os
from functools import cache
from math import ceil, prod
from pathlib import Path
from zlib import crc32

import numpy as np
import psutil

from workloads.data.dataset import Array

HEADER_BYTES = mmap.ALLOCATIONGRANULARITY


def get_shared_array(link: Path, name: str, shape: tuple[int, ...], dtype: str) -> Array:
    """Return the array with this name, shape and dtype in the segment at `link`. A new array is zeroed."""
    if not hasattr(os, "memfd_create"):
        return _get_private_array(link, name, shape, dtype)
    return _get_segment(link).get_array(name, shape, dtype)


@cache
def _get_private_array(link: Path, name: str, shape: tuple[int, ...], dtype: str) -> Array:
    """The fallback without memfd, as on macOS. A local executor has one core, so one Python worker."""
    return np.zeros(shape, dtype)


class _Segment:
    """A memfd that holds a sequence of arrays, each after a header page with its key and size.

    A shard's arrays are all in one segment, so that they are kept or lost together with their stamp.
    """

    def __init__(self, descriptor: int) -> None:
        self.file = os.fdopen(descriptor, "r+b", buffering=0)
        self._arrays: dict[str, Array] = {}

    def get_array(self, name: str, shape: tuple[int, ...], dtype: str) -> Array:
        key = f"{name} {[int(length) for length in shape]} {dtype}"
        if key not in self._arrays:
            page_count = max(1, ceil(prod(shape) * np.dtype(dtype).itemsize / HEADER_BYTES))
            size = page_count * HEADER_BYTES
            offset = self._find_offset(key) or self._append(key, size)
            self._arrays[key] = np.ndarray(shape, dtype, mmap.mmap(self.file.fileno(), size, offset=offset))
        return self._arrays[key]

    def _find_offset(self, key: str) -> int | None:
        offset = 0
        while header := os.pread(self.file.fileno(), HEADER_BYTES, offset):
            stored_key, size = json.loads(header.rstrip(b"\0"))
            offset += HEADER_BYTES
            if stored_key == key:
                return offset
            offset += size
        return None

    def _append(self, key: str, size: int) -> int:
        # Allocating a memfd's pages never fails with an error: the kernel would invoke the OOM killer.
        if size > (available := psutil.virtual_memory().available):
            raise MemoryError(
                f"the working array '{key}' needs {size / 2**20:,.1f} MB, "
                f"but only {available / 2**20:,.1f} MB of memory is available"
            )
        descriptor = self.file.fileno()
        offset = os.fstat(descriptor).st_size
        os.posix_fallocate(descriptor, offset, HEADER_BYTES + size)  # so that the next check counts it
        os.pwrite(descriptor, json.dumps([key, size]).encode(), offset)
        return offset + HEADER_BYTES


_segments: dict[Path, _Segment] = {}


def _get_segment(link: Path) -> _Segment:
    """`link` is a symlink to /proc/<pid>/fd/<descriptor> of a worker that holds the segment open."""
    memfd_name = f"sparksweep-{crc32(bytes(link)):08x}"
    segment = _segments.get(link)
    try:
        if segment and os.path.samestat(link.stat(), os.fstat(segment.file.fileno())):
            return segment
        # The name differs if that worker has exited and its pid has been reused.
        if link.readlink().readlink() == Path(f"/memfd:{memfd_name} (deleted)"):
            _segments[link] = _Segment(os.open(link, os.O_RDWR))
            return _segments[link]
    except (FileNotFoundError, ProcessLookupError, PermissionError):
        pass  # there is no link yet, or its worker has exited
    _segments[link] = segment = segment or _Segment(os.memfd_create(memfd_name))
    link.unlink(missing_ok=True)
    link.symlink_to(f"/proc/{os.getpid()}/fd/{segment.file.fileno()}")
    return segment
