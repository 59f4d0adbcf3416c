"""Copying a result set without the author's directories and secrets."""

import gzip
import json
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from harness.config.validators import SECRET_NAME
from harness.results import (
    CLUSTER_FILE,
    INPUTS_DIRECTORY,
    JOURNAL_FILE,
    LOGS_DIRECTORY,
    MANIFEST_FILE,
    OUTPUTS_DIRECTORY,
)
from harness.results.event_logs import EVENT_LOG_SUFFIX, read_events
from harness.results.inputs import TextTransform, is_system_metadata, list_locations, map_strings
from harness.results.journal import Journal
from harness.results.manifest import Manifest
from harness.results.portable import create_scrubber, make_portable_manifest
from infra.system.redaction import URL_PASSWORD, URL_SIGNATURE, Redactor

SECRET_KEY = re.compile(SECRET_NAME, re.IGNORECASE)
ASSIGNMENT = re.compile(r"([\w.-]{1,100})=(?=([^\s&;]+))")  # the lookahead finds nested ones too


def create_sanitizer(manifest: Manifest, source: Path, target: Path) -> TextTransform:
    """Return the function that cleans the text of the result set in `source`, whose inputs `target` lists."""
    scrub = create_scrubber(manifest, target, [str(source.resolve()), *_list_logged_directories(source)])
    redactor = Redactor(list_plan_secrets(manifest))
    return lambda text: redactor.redact_values(scrub(text))


def copy_result_set(manifest: Manifest, source: Path, target: Path, sanitize: TextTransform) -> None:
    """Copy the manifest, journal, cluster file and logs through `sanitize`, and link the outputs."""
    (target / MANIFEST_FILE).write_bytes(make_portable_manifest(manifest, target, sanitize).to_json())
    with (target / JOURNAL_FILE).open("w", encoding="utf-8") as journal:
        for attempt in Journal(source / JOURNAL_FILE).read():
            content = json.loads(attempt.model_dump_json(exclude_unset=True))
            print(json.dumps(map_strings(content, sanitize), separators=(",", ":")), file=journal)
    for name in _list_files(source, OUTPUTS_DIRECTORY):
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        (target / name).symlink_to((source / name).absolute())
    for name in _list_files(source, LOGS_DIRECTORY):
        if name.endswith((".log", EVENT_LOG_SUFFIX)):
            _copy_text(source / name, target / name, sanitize)
    if (source / CLUSTER_FILE).is_file():
        _copy_text(source / CLUSTER_FILE, target / CLUSTER_FILE, sanitize)


def _list_files(root: Path, directory_name: str) -> Iterator[str]:
    """Skip hidden files, and links, which may lead to anything on the author's machine."""
    for path in sorted((root / directory_name).rglob("*")):
        name = path.relative_to(root).as_posix()
        is_skipped = "/." in name or "/__pycache__/" in name or is_system_metadata(name)
        if path.is_file() and not path.is_symlink() and not is_skipped:
            yield name


def _copy_text(source_path: Path, target_path: Path, sanitize: TextTransform) -> None:
    """Of a compressed log that was cut off, copy the readable part."""
    target_path.parent.mkdir(parents=True, exist_ok=True)
    open_file = gzip.open if source_path.suffix == ".gz" else open
    with (
        open_file(source_path, "rb") as source,
        open_file(target_path, "wb") as target,
        suppress(EOFError, gzip.BadGzipFile, zlib.error),
    ):
        for line in source:
            target.write(sanitize(line.decode(errors="surrogateescape")).encode(errors="surrogateescape"))


def _list_logged_directories(source: Path) -> Iterator[str]:
    """Yield the home directory, BENCH_HOME and the Python environment that Spark's first event log names.

    Release 0.1.0 did not record them, and they may not be those of this process.
    """
    for path in sorted((source / LOGS_DIRECTORY).glob(f"*{EVENT_LOG_SUFFIX}"))[:1]:
        event = next(read_events(path, "EnvironmentUpdate"), {})
        directories = [
            event.get("System Properties", {}).get("user.home", ""),
            event.get("Spark Properties", {}).get("spark.eventLog.dir", "").rpartition("/jobs/")[0],
            *(entry.rpartition("/lib/python")[0] for entry in event.get("Classpath Entries", {})),
        ]
        yield from (directory for directory in directories if directory.startswith("/"))


def list_plan_secrets(manifest: Manifest) -> Iterator[str]:
    """Yield the values in the parameters that are named like a secret, and URLs' passwords and signatures.

    The names are those of `SECRET_NAME`, since removing the value of `tokenizer` would break the plan.
    """
    texts = list_locations(manifest.plan.to_dict())
    pairs = list(_iter_named_values([case.params for case in manifest.plan.cases]))
    pairs += [(key, value) for key, value in pairwise(texts) if key.startswith("--")]
    pairs += [pair for text in texts for pair in ASSIGNMENT.findall(text)]
    for key, value in pairs:
        if value and SECRET_KEY.search(key) and not value.startswith(("/", "--", f"{INPUTS_DIRECTORY}/")):
            yield value
    for text in texts:
        for pattern in (URL_PASSWORD, URL_SIGNATURE):
            yield from (match[0].removeprefix(match[1]) for match in pattern.finditer(text))


def _iter_named_values(value: object, key: str = "") -> Iterator[tuple[str, str]]:
    """Yield each string in the nested `value` with its innermost key."""
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _iter_named_values(item, name)
    elif isinstance(value, list):
        for item in value:
            yield from _iter_named_values(item, key)
    elif isinstance(value, str):
        yield key, value
