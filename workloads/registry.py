"""Look up a workload: a built-in one by name, or a custom one by the path of its Python file."""

from collections.abc import Iterable
from importlib import import_module
from pathlib import Path

from workloads.contract import Workload
from workloads.custom.loader import is_custom_workload, load_custom_workload
from workloads.errors import InputError, format_suggestion

# Each is a package here that defines `WORKLOAD`.
WORKLOAD_NAMES = ("calibrate", "kmeans", "lsh", "reduce", "span", "spark-submit", "spectral", "svd-denoise")


def get_package_name(name: str) -> str:
    """Return the name of a built-in workload's package under `workloads`."""
    return name.replace("-", "_")


def find_workload(name: str) -> Workload:
    """Import and return a workload. Raises InputError if `name` is unknown or its file is invalid."""
    if is_custom_workload(name):
        return load_custom_workload(Path(name))
    if name not in WORKLOAD_NAMES:
        suggestion = format_suggestion(name, [*WORKLOAD_NAMES, "FILE.py"])
        raise InputError(f"workload: '{name}' is unknown. {suggestion}")
    workload: Workload = import_module(f"workloads.{get_package_name(name)}").WORKLOAD
    return workload


def find_dependencies(names: Iterable[str]) -> set[str]:
    """Return the built-in workloads `names` together with their transitive `Workload.depends_on`."""
    visited: set[str] = set()
    pending = list(names)
    while pending:
        name = pending.pop()
        if name not in visited:
            visited.add(name)
            pending.extend(find_workload(name).depends_on)
    return visited
