"""Grouping the measurements of one case name from several result sets by the work that they did."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from harness.analysis.manifest_diff import has_different_inputs
from harness.results.manifest import Manifest

T = TypeVar("T")


def group_by_inputs(items: Iterable[T], case: str, get_manifest: Callable[[T], Manifest]) -> list[list[T]]:
    """Split `items` into groups in whose manifests `case` has the same workload, data and parameters."""
    groups: list[list[T]] = []
    for item in items:
        for group in groups:
            if not has_different_inputs(get_manifest(group[0]), get_manifest(item), case):
                group.append(item)
                break
        else:
            groups.append([item])
    return groups
