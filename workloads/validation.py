"""Validation of values that users write: the base pydantic model, and integer ranges such as `1-4,8`."""

import re
from collections.abc import Iterable
from itertools import groupby
from typing import Any, get_args, get_origin

from pydantic import BaseModel, ConfigDict, ValidationInfo, field_validator

RANGE_PATTERN = re.compile(r"\s*(\d{1,9})\s*(?:[-\u2013]\s*(\d{1,9})\s*)?")


class UserModel(BaseModel):
    """An immutable model that rejects unknown keys. A number may be quoted, but may not be a boolean."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    @field_validator("*", mode="before")
    @classmethod
    def _reject_unexpected_booleans(cls, value: Any, info: ValidationInfo) -> Any:
        items = value if isinstance(value, list) else [value]
        annotation = cls.model_fields[str(info.field_name)].annotation
        if any(isinstance(item, bool) for item in items) and not _can_hold_booleans(annotation):
            raise ValueError("it accepts neither true nor false")
        return value


def _can_hold_booleans(annotation: Any) -> bool:
    if get_origin(annotation) is dict:
        return False
    if any(annotation is permissive for permissive in (bool, list, Any, True, False)):
        return True
    return any(map(_can_hold_booleans, get_args(annotation)))


def parse_ranges(value: object, maximum: int) -> list[int]:
    """Return the sorted integers of a number, a list, or text such as `1-4` or `1,2,4`.

    Raises ValueError if the syntax is invalid or an integer is outside 1 to `maximum`.
    """
    items = value if isinstance(value, list) else [value]
    numbers: set[int] = set()
    for part in ",".join(map(str, items)).split(","):
        match = RANGE_PATTERN.fullmatch(part)
        if not match or not 1 <= int(match[1]) <= int(match[2] or match[1]) <= maximum:
            raise ValueError(f"write whole numbers from 1 to {maximum}, as in 2, 1-4 or 1,2,4")
        numbers.update(range(int(match[1]), int(match[2] or match[1]) + 1))
    return sorted(numbers)


def format_ranges(sorted_numbers: Iterable[int]) -> str:
    """Return text that `parse_ranges` accepts, with consecutive integers joined: `1-4,8`."""
    parts = []
    # Consecutive integers have the same difference between value and index.
    for _, group in groupby(enumerate(sorted_numbers), lambda pair: pair[1] - pair[0]):
        numbers = [number for _, number in group]
        parts.append(f"{numbers[0]}-{numbers[-1]}" if len(numbers) > 1 else str(numbers[0]))
    return ",".join(parts)
