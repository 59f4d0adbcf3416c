"""Removing the directories of the author's machine from what is published of a result set."""

import json
import re
import sys
import tempfile
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from urllib.parse import quote

from harness.results.inputs import Inputs, TextTransform, map_strings, read_inputs
from harness.results.manifest import Manifest
from infra.system.files import get_cache_directory, get_state_directory

PLACEHOLDER = "..."


def list_local_directories(result_directory: Path) -> list[str]:
    """Return this process's directories that can appear in a sweep's logs, settings and errors."""
    directories = [
        result_directory.absolute(),
        get_cache_directory(),
        get_state_directory(),
        Path.cwd(),
        Path(sys.prefix),
        Path(sys.base_prefix),
        Path(tempfile.gettempdir()),
        Path(__file__).parents[2],
    ]
    # A top-level directory, such as /usr or /tmp, identifies nobody unless it is the home directory.
    directories = [Path.home(), *(directory for directory in directories if len(directory.parts) > 2)]
    return sorted({str(path) for directory in directories for path in (directory, directory.resolve())})


def create_scrubber(
    manifest: Manifest, result_directory: Path, directories: Iterable[str] = ()
) -> TextTransform:
    """Return a function that replaces the author's directories, and `directories`, with PLACEHOLDER."""
    inputs = read_inputs(result_directory) or Inputs()
    prefixes = {
        *directories,
        *list_local_directories(result_directory),
        *inputs.local_directories,
        *(record.origin for record in inputs.records if record.origin),
        *_list_manifest_directories(manifest),
    } - {"/", ""}
    spellings = {
        spelling
        for prefix in prefixes
        for spelling in (prefix, quote(prefix, errors="surrogateescape"), json.dumps(prefix)[1:-1])
    }
    alternatives = "|".join(map(re.escape, sorted(spellings, key=len, reverse=True)))
    # A match is a whole directory at the start of a path, which may follow a JSON escape such as \n.
    pattern = re.compile(rf"(?=/)(?:(?<![\w.~-])|(?<=\\[nt]))(?:{alternatives})(?![\w-]|\.\w)")
    return partial(pattern.sub, PLACEHOLDER)


def make_portable_manifest(
    manifest: Manifest, result_directory: Path, scrub: TextTransform | None = None
) -> Manifest:
    """Return `manifest` with its inputs' paths relative to the result set, and `scrub` applied to all text.

    The default `scrub` is that of `create_scrubber`.
    """
    scrub = scrub or create_scrubber(manifest, result_directory)
    inputs = read_inputs(result_directory) or Inputs()
    locations = {record.location: record.portable_location for record in inputs.records}
    plan = inputs.relocate_plan(manifest.plan.to_dict())
    plan.pop("shared_cache", None)  # a directory of the author's cluster
    content = manifest.to_dict() | {
        "plan": plan,
        "plan_file": manifest.plan_file and manifest.plan_file | {"path": None, "plan": plan},
        "files": {
            case: {scrub(locations.get(path, path)): checksum for path, checksum in checksums.items()}
            for case, checksums in manifest.files.items()
        },
    }
    return Manifest.model_validate(map_strings(content, scrub))


def _list_manifest_directories(manifest: Manifest) -> list[str]:
    """Return the directories of the paths in `manifest`. Release 0.1.0 recorded them nowhere else."""
    locations = [
        (manifest.plan_file or {}).get("path"),
        *(path for paths in manifest.files.values() for path in paths),
    ]
    for case in manifest.plan.cases:
        locations += [case.workload, case.data, case.to_dict().get("labels"), case.stands_in_for]
    return [
        str(Path(location).parent)
        for location in locations
        if isinstance(location, str) and location.startswith("/")
    ]
