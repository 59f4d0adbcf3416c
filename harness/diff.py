"""Differences between two trees of JSON-like data."""

import reprlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from math import isclose
from types import EllipsisType
from typing import Any

KeyPath = tuple[str | int, ...]
PathPattern = tuple[str | int | EllipsisType, ...]  # `...` matches any one key or index
MEMORY_PATHS = [("worker memory (MB)",), ("baseline memory (MB)",), ("memory_mb",)]
MEMORY_TOLERANCE = 0.05

SHORT_REPR = reprlib.Repr()
SHORT_REPR.maxstring = 70  # long enough for a CPU model name


@dataclass(frozen=True)
class Difference:
    """The old and the new value at `path`. A value that is absent is None."""

    path: KeyPath
    old: Any
    new: Any

    def __str__(self) -> str:
        old, new = ("not set" if value is None else SHORT_REPR.repr(value) for value in (self.old, self.new))
        return f"{format_key_path(self.path)} was {old}, and is now {new}"


def format_key_path(path: KeyPath) -> str:
    """Return `path` in the form `cases[0].name`."""
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in path).lstrip(".")


def diff_trees(old: Any, new: Any, ignored_paths: Collection[PathPattern] = ()) -> list[Difference]:
    """Return the leaves that differ, except below `ignored_paths`. A list of scalars is one leaf."""
    return list(_iter_differences(old, new, ignored_paths, ()))


def diff_hardware(
    old: dict[str, Any], new: dict[str, Any], ignored_paths: Collection[PathPattern] = ()
) -> list[Difference]:
    """Diff two cluster shapes, or two hosts' facts.

    Memory sizes within MEMORY_TOLERANCE are equal, because machines of one type report slightly
    different sizes.
    """
    return [change for change in diff_trees(old, new, ignored_paths) if not _is_memory_jitter(change)]


def _iter_differences(
    old: Any, new: Any, ignored_paths: Collection[PathPattern], path: KeyPath
) -> Iterator[Difference]:
    if any(_is_path_match(path, pattern) for pattern in ignored_paths):
        return
    if _is_list_of_dicts(old) and _is_list_of_dicts(new):
        old = dict(enumerate(old))
        new = dict(enumerate(new))
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from _iter_differences(old.get(key), new.get(key), ignored_paths, (*path, key))
    elif old != new:
        yield Difference(path, old, new)


def _is_memory_jitter(change: Difference) -> bool:
    return (
        change.path in MEMORY_PATHS
        and isinstance(change.old, int)
        and isinstance(change.new, int)
        and isclose(change.old, change.new, rel_tol=MEMORY_TOLERANCE)
    )


def _is_path_match(path: KeyPath, pattern: PathPattern) -> bool:
    return len(path) == len(pattern) and all(
        expected in (..., key) for key, expected in zip(path, pattern, strict=True)
    )


def _is_list_of_dicts(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)
