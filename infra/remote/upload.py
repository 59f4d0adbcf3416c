"""Uploading many files as a few tar streams, with one round trip per stream."""

import tarfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from infra.remote import paths
from infra.ssh.connection import CHUNK_BYTES

BATCH_BYTES = 2**26  # an interrupted upload loses at most one batch

# The files are linked to their targets only after the complete archive has been extracted.
EXTRACT_SCRIPT = """
staging=$(mktemp -d .staging.XXXXXX)
trap 'rm -rf "$staging"' EXIT
tar -x -m -C "$staging"
cp -rlf "$staging"/* .
"""


def split_batches(files: Mapping[Path, Path]) -> Iterator[dict[Path, Path]]:
    """Split `files` (target path to local source) into batches of about `BATCH_BYTES`."""
    batch = {}
    batch_bytes = 0
    for target, source in files.items():
        batch[target] = source
        batch_bytes += source.stat().st_size
        if batch_bytes >= BATCH_BYTES:
            yield batch
            batch = {}
            batch_bytes = 0
    if batch:
        yield batch


def stream_archive(files: Mapping[Path, Path]) -> Iterator[bytes]:
    """Yield the chunks of a tar archive of `files`, with names relative to the nodes' home directory."""
    for target, source in files.items():
        header = tarfile.TarInfo(str(target.relative_to(paths.HOME_DIRECTORY)))
        header.size = source.stat().st_size
        yield header.tobuf()
        with source.open("rb") as file:
            while chunk := file.read(CHUNK_BYTES):
                yield chunk
        yield bytes(-header.size % tarfile.BLOCKSIZE)  # pads the file to a block boundary
    yield bytes(2 * tarfile.BLOCKSIZE)  # the end-of-archive marker
