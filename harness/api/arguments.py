"""Converting a Python caller's arguments to the options of `bench run`."""

import json
import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import AliasChoices, BeforeValidator, Field

from harness.config.plan import Sizes
from harness.config.validators import wrap_string
from harness.config.yaml_loader import translate_validation_errors
from harness.planning.request import RunOptions
from infra.system.files import expand_user
from workloads.data.selection import Selection
from workloads.errors import InputError
from workloads.validation import format_ranges

MAX_COLLECTION_SIZE = 100_000
MAX_DEPTH = 20  # also ends the recursion into a collection that contains itself

Names = Annotated[list[str], BeforeValidator(wrap_string)]


class Overrides(Selection):
    """The keyword arguments that define a sweep. The request validates their ranges, as it does for flags."""

    workload: str | None = None
    data: str | None = None
    labels: str | None = None
    kind: str | None = None
    # Each has the name of its plan key, and also that of its flag.
    params: dict[str, Any] = Field({}, validation_alias=AliasChoices("params", "param"))
    engines: Names = Field([], min_length=1, validation_alias=AliasChoices("engines", "engine"))
    requirements: Names = Field([], validation_alias=AliasChoices("requirements", "require"))
    nodes: Sizes | None = None
    cores: Sizes | None = None
    runs: int | None = None
    rounds: int | None = None
    warmups: str | None = None
    seed: int | None = None
    timeout: float | None = None
    precision: str | None = None
    stand_in: bool = False


def build_run_options(plan: object, overrides: Mapping[str, object]) -> RunOptions:
    """Return the options for the arguments of `run_sweep`. An override of None counts as not given."""
    values = {
        name: to_plain_data(value, name)
        for name, value in overrides.items()
        if value is not None or name not in Overrides.model_fields
    }
    with translate_validation_errors("", Overrides):
        parsed = Overrides.model_validate(values)
    options = parsed.model_dump(exclude_none=True)
    selection = {key: options.pop(key) for key in Selection.model_fields if key in options}
    options |= {key: format_ranges(options[key]) for key in ("nodes", "cores") if key in options}
    options["params"] = [f"{key}={_format_yaml_value(value)}" for key, value in parsed.params.items()]
    plan_source = None if plan is None else parse_source(plan, "plan")
    return RunOptions(plan=plan_source, selection=selection, **options)


def parse_source(value: object, name: str) -> str | dict[str, Any]:
    """Return the argument `name`, which is a file's path or its content, as text or plain data."""
    source = to_plain_data(value, name)
    if not isinstance(source, str | dict) or not source:
        raise InputError(f"{name}: expected a path or a dict, not {_describe_value(value)}.")
    return source


def parse_cluster_spec(value: object, name: str) -> Path | dict[str, Any]:
    """Return the argument `name`, which is a cluster file's path or its content."""
    source = parse_source(value, name)
    return source if isinstance(source, dict) else parse_path(source, name)


def parse_path(value: object, name: str) -> Path:
    """Return the argument `name` as an absolute path, which a later `os.chdir` does not affect."""
    if not isinstance(value, str | os.PathLike) or value == "":
        raise InputError(f"{name}: expected a path, not {_describe_value(value)}.")
    return expand_user(Path(value), name).absolute()


def to_plain_data(value: object, name: str, depth: int = 0) -> Any:
    """Return a copy of the argument `name` with only the types of a YAML file. Raise InputError otherwise."""
    if isinstance(value, np.generic) or (isinstance(value, np.ndarray) and not value.ndim):
        value = value.item()
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if value is None or isinstance(value, str | int | float):
        return value
    # Iterating over a DataFrame would yield only its column names.
    if not isinstance(value, Collection) or isinstance(value, bytes) or hasattr(value, "columns"):
        raise InputError(
            f"{name}: expected text, a number, a path, or a list or dict of those, "
            f"not {_describe_value(value)}. Code and data are passed as the paths of files."
        )
    if getattr(value, "size", len(value)) > MAX_COLLECTION_SIZE or depth > MAX_DEPTH:
        raise InputError(
            f"{name}: a value can have at most {MAX_COLLECTION_SIZE:,} elements and {MAX_DEPTH} levels. "
            "Save larger data to a file, and pass its path."
        )
    if isinstance(value, Mapping):
        if not all(isinstance(key, str | int | np.integer) for key in value):
            raise InputError(f"{name}: the keys of a dict must be text or integers.")
        return {to_plain_data(key, name): to_plain_data(item, name, depth + 1) for key, item in value.items()}
    items = [to_plain_data(item, name, depth + 1) for item in value]
    return sorted(items, key=str) if isinstance(value, set | frozenset) else items


def _format_yaml_value(value: object) -> str:
    """Return JSON that YAML parses back: it rejects some raw characters, and joins no surrogate pairs."""
    text = json.dumps(value, ensure_ascii=False)
    return re.sub(r"[\x7f-\uffff]", lambda match: f"\\u{ord(match[0]):04x}", text)


def _describe_value(value: object) -> str:
    is_empty = isinstance(value, str | dict) and not value
    return repr(value) if is_empty else f"an object of type {type(value).__name__}"
