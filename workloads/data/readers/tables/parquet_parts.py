"""The files of a Parquet table. Format detection uses this module, so it must not import pyarrow."""

from collections.abc import Iterator
from pathlib import Path


def list_parquet_parts(path: Path) -> list[Path]:
    """Return a directory's part files in natural order, or `[path]` for a file."""
    from natsort import natsorted

    return natsorted(sorted(_iter_parts(path)), key=str) if path.is_dir() else [path]


def is_parquet_directory(directory: Path) -> bool:
    """Return whether the directory has the suffix .parquet or holds part files."""
    return directory.suffix.lower() == ".parquet" or any(_iter_parts(directory))


def _iter_parts(directory: Path) -> Iterator[Path]:
    for entry in directory.glob("[!.]*"):
        if "=" in entry.name and entry.is_dir():  # a partition, such as class=3
            yield from _iter_parts(entry)
        elif entry.suffix.lower() == ".parquet" and not entry.name.startswith("_") and not entry.is_dir():
            yield entry
