"""Finding an input's files by their checksums, in given directories or among the paths that a user names."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from pathlib import Path

from harness.results.inputs import FileRecord, InputRecord
from workloads.data.cache import compute_checksum
from workloads.errors import InputError


class FileSearch:
    """Searches the directories among `paths` recursively, and each file's directory for its sidecar files.

    The constructor raises InputError if one of `paths` does not exist.
    """

    def __init__(self, paths: Sequence[Path]) -> None:
        for path in paths:
            if not path.exists():
                raise InputError(f"--data: '{path}' does not exist.")
        self._paths = [path.absolute() for path in paths]
        self._get_checksum = cache(compute_checksum)
        self._paths_by_content: dict[int, dict[str, Path]] = {}  # by size and checksum

    def find_files(self, record: InputRecord) -> dict[str, Path]:
        """Return those of the record's files that are found, by path relative to the result set."""
        paths = {name: self._find_file(Path(name).name, file) for name, file in record.files_by_path.items()}
        return {name: path for name, path in paths.items() if path}

    def _find_file(self, name: str, file: FileRecord) -> Path | None:
        """Read only files of the right size, and those with another name only if necessary."""
        paths_by_name = self._paths_by_size.get(file.size, {})
        for path in paths_by_name.get(name, []):
            if self._get_checksum(path) == file.sha256:
                return path
        if file.size not in self._paths_by_content:
            self._paths_by_content[file.size] = {
                self._get_checksum(path): path for paths in paths_by_name.values() for path in paths
            }
        return self._paths_by_content[file.size].get(file.sha256)

    @cached_property
    def _paths_by_size(self) -> dict[int, dict[str, list[Path]]]:
        index: dict[int, dict[str, list[Path]]] = defaultdict(lambda: defaultdict(list))
        for root in self._paths:
            for path in _walk_directory(root) if root.is_dir() else root.parent.iterdir():
                if os.access(path, os.R_OK) and path.is_file():
                    index[path.stat().st_size][path.name].append(path)
        return index


def _walk_directory(root: Path) -> Iterator[Path]:
    """Follow symbolic links, but enter each directory once."""
    visited = set()
    for directory, subdirectories, names in os.walk(root, followlinks=True):
        real_path = Path(directory).resolve()
        if real_path in visited:
            subdirectories.clear()
            continue
        visited.add(real_path)
        yield from (Path(directory, name) for name in names)
