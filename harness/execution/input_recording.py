"""Recording the checksums of a sweep's input files, and copying its code and small parameter files."""

import os
import shutil
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from zipfile import ZipFile, is_zipfile

from harness.planning.attachments import list_attachment_files, list_attachments
from harness.planning.cases import Case
from harness.planning.local_packages import list_package_files
from harness.planning.requirements import list_local_packages
from harness.planning.user_code import list_code_files
from harness.results import INPUTS_DIRECTORY
from harness.results.inputs import (
    FileRecord,
    InputRecord,
    Inputs,
    is_system_metadata,
    read_inputs,
    write_inputs,
)
from harness.results.portable import list_local_directories
from infra.system.files import get_cache_directory, open_atomic, write_atomic
from workloads.contract import WorkloadFile
from workloads.custom.sources import get_dependency_versions
from workloads.data.cache import (
    compute_checksum,
    get_cache_path,
    get_file_signature,
    load_cache_entry,
    save_cache_entry,
)
from workloads.data.files import DataFile
from workloads.data.locations import format_location, path_exists
from workloads.data.sources import Source

MAX_COPIED_PARAMETER_BYTES = 50 * 10**6  # of one parameter's files, unless they are code
CODE_SUFFIXES = (".py", ".jar", ".whl", ".egg", ".sql")


def record_inputs(cases: Sequence[Case], requirements: Sequence[str], result_directory: Path) -> Inputs:
    """Write and return the result set's inputs.json, and fill its inputs/ directory.

    Raise InputError if a data file changes while it is read.
    """
    previous = read_inputs(result_directory) or Inputs()
    recorder = _InputRecorder(result_directory, previous.records)
    code_files = {file.path: file for case in cases for file in list_code_files(case)}
    for file in code_files.values():
        recorder.add_code_file(file)
    for package in list_local_packages(requirements):
        recorder.add_path(package, list_package_files(package).values(), is_code=True)
    for path in dict.fromkeys(path for case in cases for path in list_attachments(case.params)):
        if path not in code_files:
            recorder.add_path(path, list_attachment_files(path).values(), is_code=_is_code(path))
    for case in cases:
        if isinstance(case.source, Source):
            recorder.add_source(case.source)
    versions = {name: version for name, version in get_dependency_versions().items() if name != "sparksweep"}
    inputs = Inputs(
        records=list(recorder.records.values()),
        packages=previous.packages or versions,
        local_directories=sorted({*previous.local_directories, *list_local_directories(result_directory)}),
    )
    write_inputs(result_directory, inputs)
    return inputs


def describe_files(paths: Mapping[str, Path]) -> dict[str, FileRecord]:
    """Return the checksums and sizes of `paths`, by the same keys. Unchanged files are read only once."""
    signatures = [get_file_signature(path) for path in paths.values()]
    cache_path = get_cache_path(get_cache_directory(), "checksums", signatures)
    files = load_cache_entry(cache_path, lambda entries: [FileRecord(**entry) for entry in entries])
    if files is None:
        files = list(map(_describe_file, paths.values()))
        save_cache_entry(cache_path, [file.model_dump() for file in files])
    return dict(zip(paths, files, strict=True))


class _InputRecorder:
    """Gives each of the author's directories a numbered directory in inputs/."""

    def __init__(self, result_directory: Path, previous_records: Sequence[InputRecord]) -> None:
        self._result_directory = result_directory
        self.records = {record.location: record for record in previous_records}
        self._directories = {(record.is_code, record.origin): record.directory for record in previous_records}
        self._added_locations: set[str] = set()

    def add_code_file(self, file: WorkloadFile) -> None:
        directory = self._assign_directory(file.path.parent, is_code=True)
        files = {}
        for name, content in file.sources.items():
            if not is_system_metadata(name):
                write_atomic(directory / name, content)
                files[name] = _describe_file(directory / name)
        self._add_record(str(file.path), file.path.parent, file.path.name, files, is_code=True)

    def add_path(self, path: Path, file_paths: Iterable[Path], *, is_code: bool) -> None:
        paths = _index_paths(file_paths, path.parent)
        if is_code or sum(path.stat().st_size for path in paths.values()) <= MAX_COPIED_PARAMETER_BYTES:
            directory = self._assign_directory(path.parent, is_code=is_code)
            files = {name: _copy_file(source, directory / name) for name, source in paths.items()}
        else:
            files = describe_files(paths)
        self._add_record(str(path), path.parent, path.name, files, is_code=is_code)

    def add_source(self, source: Source) -> None:
        files = list(source.files)
        if source.labels_location:
            self._add_data(source.labels_location, files.pop())
        if files:  # a built-in data set has none
            self._add_data(source.location, *files)
        source.require_unchanged()

    def _add_data(self, location: str, data: DataFile, labels: DataFile | None = None) -> None:
        """`labels` are those that come with a named data set."""
        origin = next(filter(path_exists, data.path.parents))  # a glob pattern may span directories

        def get_name(file: DataFile) -> str:
            return format_location(os.path.relpath(file.path, origin), file.options)

        paths = [path for file in (data, labels) if file for path in file.format.list_files(file.path)]
        self._add_record(
            location,
            origin,
            get_name(data),
            describe_files(_index_paths(paths, origin)),
            is_code=False,
            is_named=location != data.location,
            labels_name=get_name(labels) if labels else None,
        )

    def _add_record(
        self,
        location: str,
        origin: Path,
        name: str,
        files: dict[str, FileRecord],
        *,
        is_code: bool,
        is_named: bool = False,
        labels_name: str | None = None,
    ) -> None:
        if location in self._added_locations:  # as data, it may have sidecar files that a parameter has not
            files = self.records[location].files | files
            is_code = self.records[location].is_code
        self._added_locations.add(location)
        directory = self._assign_directory(origin, is_code=is_code)
        self.records[location] = InputRecord(
            location=location,
            is_code=is_code,
            origin=str(origin),
            directory=directory.relative_to(self._result_directory).as_posix(),
            name=name,
            files=files,
            is_named=is_named,
            labels_name=labels_name,
        )

    def _assign_directory(self, origin: Path, *, is_code: bool) -> Path:
        number = 1 + sum(key[0] == is_code for key in self._directories)
        new_directory = f"{INPUTS_DIRECTORY}/{'code' if is_code else 'data'}-{number}"
        return self._result_directory / self._directories.setdefault((is_code, str(origin)), new_directory)


def _index_paths(paths: Iterable[Path], origin: Path) -> dict[str, Path]:
    paths_by_name = {os.path.relpath(path, origin): path for path in paths}
    return {name: path for name, path in paths_by_name.items() if not is_system_metadata(name)}


def _is_code(path: Path) -> bool:
    if path.suffix == ".zip" and is_zipfile(path):
        with ZipFile(path) as zip_file:
            return any(name.endswith(".py") for name in zip_file.namelist())
    return path.suffix in CODE_SUFFIXES


def _copy_file(source_path: Path, target_path: Path) -> FileRecord:
    with source_path.open("rb") as source, open_atomic(target_path) as target:
        shutil.copyfileobj(source, target)
    return _describe_file(target_path)


def _describe_file(path: Path) -> FileRecord:
    return FileRecord(sha256=compute_checksum(path), size=path.stat().st_size)
