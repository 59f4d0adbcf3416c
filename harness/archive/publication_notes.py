"""What an author should check before publishing an archive."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from harness.analysis.tables import Results
from harness.archive.contents import Archive
from harness.archive.sanitizing import list_plan_secrets
from harness.formatting import truncate_list
from harness.paths import strip_directories
from harness.results import OUTPUTS_DIRECTORY
from harness.results.inputs import Inputs, TextTransform, list_locations
from harness.results.pending_runs import find_pending_batches
from harness.runner.job import CLUSTER_PATH_PREFIX
from infra.system.redaction import MIN_SECRET_LENGTH, REDACTED, Redactor

MAX_SCANNED_BYTES = 2**20  # of one file
MAX_LISTED_FILES = 5


def list_publication_notes(
    results: Results, inputs: Inputs, archive: Archive, sanitize: TextTransform
) -> Iterator[str]:
    """Yield the notes on `archive`, which was made from `results` and its `inputs` with `sanitize`."""
    if find_pending_batches(results.parsed_manifest, results.attempts):
        yield "The sweep has missing or failed runs. A reproduction makes all runs of the plan."
    if not all(record.is_inside(archive.directory) for record in archive.records):
        yield (
            f"{OUTPUTS_DIRECTORY}/ and the report's figures are packed, although they are derived from the "
            f"omitted data. {OUTPUTS_DIRECTORY}/CASE/truth.npy, if it exists, has all of its labels."
        )
    yield from _list_plan_notes(inputs.relocate_plan(results.parsed_manifest.plan.to_dict()), archive)
    if names := list(_find_sensitive_files(archive, sanitize)):
        yield (
            "These files are packed unchanged, but are hidden or may contain a secret or a local path: "
            f"{', '.join(truncate_list(names, MAX_LISTED_FILES))}."
        )


def _list_plan_notes(original_plan: Mapping[str, Any], archive: Archive) -> Iterator[str]:
    pairs = zip(_list_texts(original_plan), _list_texts(archive.manifest.plan.to_dict()), strict=True)
    for original, text in dict.fromkeys(pairs):
        if text.startswith(CLUSTER_PATH_PREFIX):
            yield f"'{text}' is on shared storage, so it is not packed, and its files have no checksums."
        elif text != original:
            yield f"A local path or a secret was removed from the plan's '{text}', so its case may fail."
        elif strip_directories(text) != text:
            yield f"The plan keeps the path in '{text}', whose files are not packed."
    if set(list_plan_secrets(archive.manifest)) - {REDACTED}:
        yield f"A parameter is named like a secret, but is kept: it has under {MIN_SECRET_LENGTH} characters."


def _list_texts(plan: Mapping[str, Any]) -> list[str]:
    settings = [f"{key}={value}" for case in plan["cases"] for key, value in case.get("spark", {}).items()]
    return [*list_locations(plan), *settings]


def _find_sensitive_files(archive: Archive, sanitize: TextTransform) -> Iterator[str]:
    """Scan the code and the files that parameters name."""
    redactor = Redactor([])
    parameter_paths = {path for paths in archive.manifest.files.values() for path in paths}
    records = [record for record in archive.records if record.is_code or record.location in parameter_paths]
    for name in dict.fromkeys(name for record in records for name in record.files_by_path):
        path = archive.directory / name
        if path.is_file():
            text = _read_small_text(path)
            is_hidden = "/." in name and not name.endswith(".crc")  # Hadoop writes one for each part file
            if is_hidden or redactor.redact(sanitize(text)) != text:
                yield name


def _read_small_text(path: Path) -> str:
    """Return "" for a large or a binary file."""
    content = path.read_bytes() if path.stat().st_size <= MAX_SCANNED_BYTES else b""
    return "" if b"\0" in content else content.decode(errors="replace")
