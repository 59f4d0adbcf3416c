"""The typed model of inputs.json: the user's files that a plan names, and their paths in the result set."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field

from harness.results import INPUTS_DIRECTORY, INPUTS_FILE, CorruptResultsError
from infra.system.files import write_atomic

CASE_LOCATION_KEYS = ("workload", "data", "labels", "params")
DIRECTORY_PATTERN = rf"{INPUTS_DIRECTORY}/(?:code|data)-[0-9]+"
SYSTEM_METADATA_NAMES = ("__macosx", ".ds_store", "thumbs.db", "desktop.ini")

TextTransform = Callable[[str], str]


class FileRecord(BaseModel, frozen=True):
    """A file's content when the sweep ran."""

    sha256: str = Field(pattern="^[0-9a-f]{64}$")
    size: int = Field(ge=0)  # in bytes


class InputRecord(BaseModel, frozen=True):
    """The files behind one location in the plan: a workload file, a package, a parameter, data or labels.

    `directory` mirrors `origin`, so modules, sidecar files and glob patterns keep their relative paths.
    """

    location: str  # as in the manifest's plan
    is_code: bool
    origin: str | None  # a directory on the author's machine; None in an archive
    directory: str = Field(pattern=f"^{DIRECTORY_PATTERN}$")  # relative to the result set
    name: str  # the location relative to `directory`, with any reader options
    files: dict[str, FileRecord]  # by path relative to `directory`
    is_named: bool = False  # `location` is the name of a downloaded data set
    labels_name: str | None = None  # like `name`, for the labels that come with a named data set

    @property
    def portable_location(self) -> str:
        """The location relative to the result set. A data set's name is valid on every machine."""
        return self.location if self.is_named else f"{self.directory}/{self.name}"

    @property
    def files_by_path(self) -> dict[str, FileRecord]:
        """`files`, by path relative to the result set."""
        return {f"{self.directory}/{name}": file for name, file in self.files.items()}

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files.values())

    def is_inside(self, result_directory: Path) -> bool:
        """Whether the result set in `result_directory` has all of the files."""
        return all((result_directory / path).is_file() for path in self.files_by_path)


class Inputs(BaseModel, frozen=True):
    """The content of inputs.json."""

    format: Literal[1] = 1
    records: list[InputRecord] = []
    packages: dict[str, str] = {}  # the versions of sparksweep's dependencies on the author's machine
    local_directories: list[str] = []  # others on that machine, which logs and settings may name

    def select_records(self, plan: Mapping[str, Any]) -> list[InputRecord]:
        """Return the records that `plan` names. A resume with relocated files leaves others behind."""
        texts = set(list_locations(plan))
        return [record for record in self.records if record.location in texts]

    def relocate_plan(self, plan: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
        """Return `plan` with the location of each file in the result set, preceded by `prefix`."""
        locations = {
            record.location: prefix + record.portable_location
            for record in self.records
            if not record.is_named
        }
        return map_locations(plan, lambda text: locations.get(text, text))


def read_inputs(directory: Path) -> Inputs | None:
    """Read a result set's inputs.json. Return None without one, as in release 0.1.0."""
    path = directory / INPUTS_FILE
    if not path.is_file():
        return None
    try:
        return Inputs.model_validate(json.loads(path.read_bytes()))
    except ValueError:
        raise CorruptResultsError(f"'{path}' is damaged, or was written by a later sparksweep.") from None


def write_inputs(directory: Path, inputs: Inputs) -> None:
    """Replace a result set's inputs.json atomically."""
    write_atomic(directory / INPUTS_FILE, json.dumps(inputs.model_dump(), indent=2).encode() + b"\n")


def is_system_metadata(path: str) -> bool:
    """Whether a relative `path` is a file that macOS or Windows adds to directories and zip files."""
    return any(part.lower() in SYSTEM_METADATA_NAMES or part.startswith("._") for part in path.split("/"))


def map_strings(value: Any, transform: TextTransform) -> Any:
    """Return JSON-like `value` with `transform` applied to every string, except dictionary keys."""
    if isinstance(value, dict):
        return {key: map_strings(item, transform) for key, item in value.items()}
    if isinstance(value, list):
        return [map_strings(item, transform) for item in value]
    return transform(value) if isinstance(value, str) else value


def map_locations(plan: Mapping[str, Any], transform: TextTransform) -> dict[str, Any]:
    """Return a dumped `plan` with `transform` applied to every string that may be a path."""

    def map_keys(section: Mapping[str, Any], *keys: str) -> dict[str, Any]:
        return {
            key: map_strings(value, transform) if key in keys else value for key, value in section.items()
        }

    return map_keys(plan, "requirements") | {
        "cases": [map_keys(case, *CASE_LOCATION_KEYS) for case in plan["cases"]]
    }


def list_locations(plan: Mapping[str, Any]) -> list[str]:
    """Return the strings of a dumped `plan` that may be paths."""
    texts: list[str] = []

    def record_text(text: str) -> str:
        texts.append(text)
        return text

    map_locations(plan, record_text)
    return texts
