"""Parsing users' YAML, and translating pydantic's validation errors into messages for users."""

import re
import reprlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from harness.diff import KeyPath, format_key_path
from workloads.errors import InputError, format_suggestion

MAX_FILE_BYTES = 2**20
MAX_REPORTED_ERRORS = 10
URL_CREDENTIALS = re.compile(r"(?<=//).*@")
# The parts of pydantic's messages that describe its implementation rather than the input.
PYDANTIC_DETAILS = re.compile(r"^Value error, | after validation|, unable to parse .*| or instance of \w+")


def parse_yaml(text: str | bytes, source: str, *, as_text: bool = False) -> Any:
    """Parse YAML 1.2, in which 1e-15 is a number, 010 is ten, and a duplicate key is an error.

    With `as_text`, every scalar stays a string, which preserves names such as 007 and 24.10.
    Raises InputError, prefixed with `source`, if `text` is not valid YAML.
    """
    try:
        return YAML(typ="base" if as_text else "safe", pure=True).load(text)
    except (YAMLError, ValueError, TypeError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        location = f"{source}, line {mark.line + 1}" if mark else source
        problem = getattr(error, "problem", None) or str(error).splitlines()[0]
        raise InputError(f"{location}: not valid YAML: {problem}") from None


@contextmanager
def translate_validation_errors(prefix: str, model: type[BaseModel] = BaseModel) -> Iterator[None]:
    """Re-raise a ValidationError of `model` as an InputError with one line per invalid field.

    Every line starts with `prefix`, which is also added to an InputError that the block raises.
    """
    try:
        yield
    except InputError as error:
        raise InputError(f"{prefix}{error}") from None
    except ValidationError as error:
        field_errors = error.errors()[:MAX_REPORTED_ERRORS]
        lines = [prefix + _format_field_error(field_error, model) for field_error in field_errors]
        raise InputError("\n".join(lines)) from None


def _format_field_error(error: Any, model: type[BaseModel]) -> str:
    path = error["loc"]
    field = format_key_path(path)
    if error["type"] == "missing":
        return f"{field} is missing."
    if error["type"] == "extra_forbidden":
        return f"{field} is unknown. {format_suggestion(path[-1], _list_valid_keys(model, path[:-1]))}"
    value = error["input"]
    value_text = reprlib.repr(URL_CREDENTIALS.sub("...@", value) if isinstance(value, str) else value)
    if error["type"] == "literal_error":
        choices = re.findall(r"'(.*?)'", error["ctx"]["expected"])
        suggestion = format_suggestion(value_text.strip("'"), choices)
        return f"{field}: {value_text} is unknown. {suggestion}"
    reason = PYDANTIC_DETAILS.sub("", error["msg"])
    if not field:  # raised by a model validator, about several fields
        return f"{reason}."
    if isinstance(value, dict) and error["type"] == "value_error":  # the reason names the invalid entry
        return f"{field}: {reason}."
    return f"{field}: {value_text} is not valid: {re.sub(r'^(Input|List) ', 'it ', reason)}."


def _list_valid_keys(model: type[BaseModel], path: KeyPath) -> list[str]:
    """Return the keys that the model at `path` below `model` accepts."""
    for key in path:
        if isinstance(key, str):
            model = next(_iter_model_types(model.model_fields[key].annotation))
    return [field.alias or name for name, field in model.model_fields.items()]


def _iter_model_types(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _iter_model_types(argument)
