"""`bench archive`."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import ByteSize, TypeAdapter, ValidationError

from harness.archive.documents import format_size
from harness.archive.packing import DEFAULT_MAX_DATA_BYTES, create_archive
from harness.cli.console import print_status
from harness.formatting import format_count
from workloads.errors import InputError


def run_archive(
    directory: Path, archive_path: Path | None, max_data: str | None, data_paths: Sequence[Path]
) -> None:
    """Pack a result set, and print what the archive has and lacks."""
    summary = create_archive(
        directory,
        archive_path or Path(f"{directory.resolve().name}.zip"),
        max_data_bytes=DEFAULT_MAX_DATA_BYTES if max_data is None else _parse_size(max_data),
        data_paths=data_paths,
    )
    for record in [*summary.packed, *summary.omitted]:
        label = (
            "Only checksums (over --max-data)"
            if record in summary.omitted
            else "Code"
            if record.is_code
            else "Data"
        )
        print(
            f"{label}: {record.name} ({format_count(len(record.files), 'file')}, {format_size(record.size)})"
        )
    for note in summary.notes:
        print_status(f"note: {note}")
    print(f"Archive: {summary.path} ({format_size(summary.path.stat().st_size)})")


def _parse_size(text: str) -> int:
    try:
        size = TypeAdapter(ByteSize).validate_python(text)
    except ValidationError:
        size = None
    if size is None or "," in text:  # pydantic would read 1,5GB as one byte
        raise InputError(
            f"--max-data: '{text}' is not valid: write a size with its unit, as in 500MB or 1.5GB, or 0."
        )
    return int(size)
