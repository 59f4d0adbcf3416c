"""Writing and removing a report's files. Files that a user has put among them are never touched."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from infra.system.files import acquire_file_lock, write_atomic

REPORT_PAGE = "report.html"
REPORT_DIRECTORY = "report"
INDEX_FILE = f"{REPORT_DIRECTORY}/.written"  # lists the generated files in REPORT_DIRECTORY
LOCK_FILE = ".report.lock"
LOCK_TIMEOUT_S = 300


def acquire_report_lock(output_directory: Path) -> AbstractContextManager[None]:
    """Lock the report in `output_directory`, waiting up to LOCK_TIMEOUT_S for another writer."""

    def format_error(holder: str) -> str:
        return f"The report in '{output_directory}' is being written by {holder}."

    return acquire_file_lock(output_directory / LOCK_FILE, "report", format_error, LOCK_TIMEOUT_S)


def has_foreign_report(output_directory: Path) -> bool:
    """Whether a report would overwrite a page or a directory that sparksweep did not generate."""
    if (output_directory / INDEX_FILE).exists():
        return False
    return any((output_directory / name).exists() for name in (REPORT_PAGE, REPORT_DIRECTORY))


def write_report_files(output_directory: Path, page: bytes, files: Mapping[str, bytes]) -> None:
    """Replace the report. The page is deleted first and written last, so it never links to stale files."""
    _delete_generated_files(output_directory)
    write_atomic(output_directory / INDEX_FILE, "\n".join(files).encode())
    for name, content in files.items():
        write_atomic(output_directory / REPORT_DIRECTORY / name, content)
    write_atomic(output_directory / REPORT_PAGE, page)


def remove_report(output_directory: Path) -> None:
    """Delete the page and the generated files, and their directory if it is then empty."""
    _delete_generated_files(output_directory)
    with suppress(OSError):
        (output_directory / INDEX_FILE).unlink()
        (output_directory / REPORT_DIRECTORY).rmdir()


def _delete_generated_files(output_directory: Path) -> None:
    for path in [output_directory / REPORT_PAGE, *_list_generated_files(output_directory)]:
        path.unlink(missing_ok=True)


def _list_generated_files(output_directory: Path) -> list[Path]:
    index_path = output_directory / INDEX_FILE
    if not index_path.is_file():
        return []
    names = set(index_path.read_text(errors="replace").splitlines())
    return [path for path in (output_directory / REPORT_DIRECTORY).iterdir() if path.name in names]
