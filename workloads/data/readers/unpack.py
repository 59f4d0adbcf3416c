"""Decompression into the cache, which gives random access to data that is only readable sequentially."""

import gzip
import shutil
from pathlib import Path
from typing import IO

from workloads.data.cache import get_cache_path, get_file_signature, open_atomic, require_free_space
from workloads.data.limits import RATIO_EXEMPT_BYTES, validate_unpacked_size

CHUNK_BYTES = 2**20
RESERVED_DISK_BYTES = 2**28  # left free for other programs


def get_unpacked_path(archive: Path, cache: Path, member_offset: int = 0) -> Path:
    """Return the path of an unpacked file or member.

    It is outside `cache`, which depends on the options, so that changing them does not unpack it again.
    """
    return get_cache_path(cache.parent, "unpacked", [get_file_signature(archive), member_offset])


def unpack_member(archive: Path, stream: IO[bytes], size_bytes: int, destination: Path) -> None:
    """Copy the open member of `archive` to `destination`. Raises `InputError` if the disk is too full."""
    with open_atomic(destination) as output:
        require_free_space(destination.parent, size_bytes, f"Unpacking {archive}", RESERVED_DISK_BYTES)
        shutil.copyfileobj(stream, output)


def unpack_gzip(path: Path, cache: Path) -> Path:
    """Return the decompressed copy of a gzip file, whose checksum is thus verified before any value is used.

    Raises `InputError` as soon as the projected size exceeds a limit or the free disk space.
    """
    destination = get_unpacked_path(path, cache)
    if destination.exists():
        return destination
    packed_bytes = path.stat().st_size
    with path.open("rb") as source, gzip.open(source) as stream, open_atomic(destination) as output:
        while chunk := stream.read(CHUNK_BYTES):
            output.write(chunk)
            if output.tell() > RATIO_EXEMPT_BYTES:
                # gzip stores the size only modulo 2^32, so it is extrapolated from the part read so far.
                projected_bytes = output.tell() * packed_bytes / source.tell()
                validate_unpacked_size(path, projected_bytes, packed_bytes)
                remaining_bytes = projected_bytes - output.tell()
                require_free_space(
                    destination.parent, remaining_bytes, f"Unpacking {path}", RESERVED_DISK_BYTES
                )
    return destination
