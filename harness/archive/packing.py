"""Packing a result set, with its code and data, into an archive that can be published."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from harness.analysis.tables import Results, read_results
from harness.archive.contents import open_archive
from harness.archive.documents import write_documents
from harness.archive.file_search import FileSearch
from harness.archive.missing_records import rebuild_inputs
from harness.archive.publication_notes import list_publication_notes
from harness.archive.sanitizing import copy_result_set, create_sanitizer
from harness.archive.zip_file import ArchiveError, is_safe_name, write_zip
from harness.execution.input_recording import describe_files
from harness.report import write_report, write_tables
from harness.results.directory import ResultDirectory
from harness.results.inputs import (
    InputRecord,
    Inputs,
    read_inputs,
    write_inputs,
)
from workloads.errors import InputError

DEFAULT_MAX_DATA_BYTES = 10**9


@dataclass(frozen=True)
class ArchiveSummary:
    """What `create_archive` has written."""

    path: Path
    packed: list[InputRecord]
    omitted: list[InputRecord]  # data of which only the checksums are packed
    notes: list[str]  # what the author should check before publishing


def create_archive(
    directory: Path,
    archive_path: Path,
    *,
    max_data_bytes: int = DEFAULT_MAX_DATA_BYTES,
    data_paths: Sequence[Path] = (),
) -> ArchiveSummary:
    """Pack the result set in `directory` into the new zip file `archive_path`.

    Data is packed up to a total of `max_data_bytes`, smallest first. `data_paths` are searched for files that
    have moved. Raise InputError, and write nothing, if an input has changed since the sweep.
    """
    _require_new_file(archive_path)
    search = FileSearch(data_paths)
    with ExitStack() as stack:
        results = stack.enter_context(_open_result_set(directory))
        try:
            archive_path.parent.mkdir(parents=True, exist_ok=True)
            temp_directory = stack.enter_context(TemporaryDirectory(prefix=".", dir=archive_path.parent))
        except OSError as error:
            raise InputError(f"--out: '{archive_path}' cannot be written: {error.strerror}.") from None
        staging_directory = Path(temp_directory, "staging", directory.resolve().name).absolute()
        staging_directory.mkdir(parents=True)
        temp_path = Path(temp_directory, "archive.zip")
        summary = _write_archive(results, staging_directory, temp_path, max_data_bytes, search)
        _require_new_file(archive_path)
        archive_path.touch(exist_ok=False)  # fails, unlike a rename, if another command has just created it
        temp_path.replace(archive_path)
    return replace(summary, path=archive_path)


def _require_new_file(path: Path) -> None:
    if os.path.lexists(path):
        raise InputError(f"--out: '{path}' exists, and is never overwritten.")


@contextmanager
def _open_result_set(directory: Path) -> Iterator[Results]:
    result_directory = ResultDirectory(directory)
    try:
        result_directory.read_manifest()
    except FileNotFoundError as error:
        raise InputError(str(error)) from None
    # Nothing can be writing to a read-only result set.
    with result_directory.acquire_lock("archive") if os.access(directory, os.W_OK) else nullcontext():
        if not result_directory.is_fetched():
            raise InputError(
                f"Some results are still on a cluster. Fetch them: bench run --resume {directory}"
            )
        results = read_results(directory)
        if not results.summary["runs"].any():
            raise InputError(f"'{directory}' has no successful run, so there is nothing to reproduce.")
        yield results


def _write_archive(
    results: Results, staging_directory: Path, path: Path, max_data_bytes: int, search: FileSearch
) -> ArchiveSummary:
    manifest = results.parsed_manifest
    inputs = read_inputs(results.path) or rebuild_inputs(manifest, results.path, path.parent)
    write_inputs(staging_directory, inputs)  # with the author's directories, which the sanitizer needs
    sanitize = create_sanitizer(manifest, results.path, staging_directory)
    records = inputs.select_records(manifest.plan.to_dict())
    _validate_names(name for record in records for name in record.files_by_path)
    packed = _select_packed_records(records, max_data_bytes)
    input_paths: dict[str, Path] = {}
    for record in records:
        paths = _locate_files(record, [results.path, path.parent], search, is_required=record in packed)
        if record in packed:
            input_paths |= paths

    for name, input_path in input_paths.items():
        (staging_directory / name).parent.mkdir(parents=True, exist_ok=True)
        (staging_directory / name).symlink_to(input_path.absolute())
    copy_result_set(manifest, results.path, staging_directory, sanitize)
    portable_records = [
        record.model_copy(update={"location": record.portable_location, "origin": None}) for record in records
    ]
    portable_inputs = Inputs(records=portable_records, packages=inputs.packages)
    write_inputs(staging_directory, portable_inputs)
    portable_results = write_tables(staging_directory)
    notes = write_report([portable_results], staging_directory)
    write_documents(portable_results, portable_inputs)

    data_files = {
        name: file for record in records if not record.is_code for name, file in record.files_by_path.items()
    }
    files = _list_staged_files(staging_directory)
    _validate_names(files)
    # Compressed, regular data could exceed the ratio at which an archive is refused as a decompression bomb.
    checksums = write_zip(path, files, stored_names=data_files)
    for record in packed:
        for name, file in record.files_by_path.items():
            if checksums[name] != file.sha256:
                raise InputError(f"'{input_paths[name]}' changed while it was packed.")

    try:
        archive = open_archive(staging_directory, checksums)
    except ArchiveError as error:
        raise InputError(
            f"'{results.path}' cannot be archived, since `bench reproduce` would refuse it: {error}."
        ) from None
    notes += list_publication_notes(results, inputs, archive, sanitize)
    return ArchiveSummary(path, packed, [record for record in records if record not in packed], notes)


def _validate_names(names: Iterable[str]) -> None:
    for name in names:
        if not is_safe_name(name):
            raise InputError(
                f"{name!r} cannot be archived: its path is too long, or has "
                "`..`, a backslash or a control character."
            )


def _select_packed_records(records: Sequence[InputRecord], max_data_bytes: int) -> list[InputRecord]:
    """Return all code, and the data that fits. A file that several records name counts once."""
    packed = [record for record in records if record.is_code]
    sizes: dict[str, int] = {}
    for record in sorted(records, key=lambda record: record.size):
        new_sizes = sizes | {name: file.size for name, file in record.files_by_path.items()}
        if not record.is_code and sum(new_sizes.values()) <= max_data_bytes:
            packed.append(record)
            sizes = new_sizes
    return packed


def _locate_files(
    record: InputRecord, result_directories: Sequence[Path], search: FileSearch, *, is_required: bool
) -> dict[str, Path]:
    """Return the record's unchanged files by member name, or none if they are absent and not required."""
    directories = [directory / record.directory for directory in result_directories]
    directories += [Path(record.origin)] if record.origin else []
    changed_paths = []
    for directory in directories:
        paths = {name: directory / name for name in record.files if (directory / name).is_file()}
        files = describe_files(paths) if paths else {}
        if files == record.files:
            return {f"{record.directory}/{name}": path for name, path in paths.items()}
        changed_paths += [paths[name] for name in files if files[name] != record.files[name]]
    found_paths = search.find_files(record)
    if len(found_paths) == len(record.files):
        return found_paths
    if changed_paths:
        raise InputError(
            f"'{changed_paths[0]}' has changed since the sweep. "
            "Restore it, or name an unchanged copy with --data."
        )
    if not is_required:
        return {}
    alternative = "" if record.is_code else ", or pack only checksums with --max-data 0"
    raise InputError(
        f"A file of '{record.location}' no longer exists. Name its new location with --data{alternative}."
    )


def _list_staged_files(staging_directory: Path) -> dict[str, Path]:
    files = {path.relative_to(staging_directory).as_posix(): path for path in staging_directory.rglob("*")}
    return {name: path for name, path in files.items() if path.is_file()}
