"""Checksums of the code and the attachments that a sweep's times depend on. A resume compares them.

Every source file counts as timed code unless it is excluded here, so a new file cannot be overlooked.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from hashlib import sha256
from importlib.resources import files
from pathlib import Path

from harness.planning.attachments import compute_attachment_checksum, list_attachments
from harness.planning.cases import Case
from harness.planning.local_packages import build_wheels, compute_wheel_checksum
from harness.planning.user_code import list_code_files
from workloads.custom.sources import PACKAGES
from workloads.data.cache import compute_checksum
from workloads.registry import WORKLOAD_NAMES, find_dependencies, get_package_name

RUNNER_PACKAGE = "harness.runner"
# These present results or create servers. A resume compares the servers by their shape and host facts.
UNTIMED_PATHS = (
    "harness/analysis/",
    "harness/api/",
    "harness/archive/",
    "harness/cli/",
    "harness/formatting.py",
    "harness/report/",
    "harness/stats/",
    "infra/providers/openstack/",
    "workloads/custom_plots.py",
    "workloads/plotting.py",
)
WORKLOAD_PLOTS_FILE = "plots.py"  # also untimed, in every workload package
IMPORT_PATTERN = re.compile(r"^\s*(?:from ([\w.]+) import (\([^)]*\)|.*)|import ([\w.]+))", re.MULTILINE)


def list_source_files() -> dict[Path, Path]:
    """Return sparksweep's Python files, keyed by their paths relative to the project root."""
    roots = [Path(str(files(package))) for package in PACKAGES]
    return {path.relative_to(root.parent): path for root in roots for path in sorted(root.rglob("*.py"))}


def compute_code_checksums(
    cases: Sequence[Case], requirements: Sequence[str] | None = None
) -> dict[str, str]:
    """Return a checksum of each file that can affect the times of `cases`.

    A project file's key is its relative path. A user's file has the key "CASE: FILE", a file that it imports
    "CASE: NAME (imported by FILE)", and a local package in `requirements` "requirements: WHEEL".
    """
    custom_checksums = {}
    for case in cases:
        for file in list_code_files(case):
            for name, source in file.sources.items():
                suffix = "" if name == file.path.name else f" (imported by {file.path.name})"
                custom_checksums[f"{case.name}: {name}{suffix}"] = sha256(source).hexdigest()
    for wheel in build_wheels(requirements).values():
        custom_checksums[f"requirements: {wheel.name}"] = compute_wheel_checksum(wheel)
    if custom_checksums:
        used_workloads = set(WORKLOAD_NAMES)  # a user's file may import any of them
    else:
        used_workloads = find_dependencies({case.workload_name for case in cases})
    unused_directories = tuple(
        f"workloads/{get_package_name(name)}/" for name in WORKLOAD_NAMES if name not in used_workloads
    )
    return custom_checksums | {
        str(name): compute_checksum(path)[:16]
        for name, path in _list_timed_files().items()
        if not name.as_posix().startswith(unused_directories)
    }


def compute_attachment_checksums(cases: Sequence[Case]) -> dict[str, dict[str, str]]:
    """Return the checksums of the attachments, by case and path. Cases without any are omitted."""
    get_checksum = cache(compute_attachment_checksum)
    checksums = {}
    for case in cases:
        if attachments := list_attachments(case.params):
            checksums[case.name] = {str(path): get_checksum(path) for path in attachments}
    return checksums


def _list_timed_files() -> dict[Path, Path]:
    sources = list_source_files()
    runner_imports = _find_runner_imports(sources)
    timed_sources = {
        name: path for name, path in sources.items() if name in runner_imports or not _is_untimed(name)
    }
    return timed_sources | _list_playbook_files()


def _is_untimed(name: Path) -> bool:
    is_plot_module = name.parts[0] == "workloads" and name.name == WORKLOAD_PLOTS_FILE
    return is_plot_module or name.as_posix().startswith(UNTIMED_PATHS)


def _find_runner_imports(sources: Mapping[Path, Path]) -> set[Path]:
    """Return the runner's modules and their transitive imports, which count even under UNTIMED_PATHS."""
    unvisited = {_get_module_name(name): name for name in sources}
    pending = [module for module in unvisited if module.startswith(RUNNER_PACKAGE)]
    visited = set()
    while pending:
        if name := unvisited.pop(pending.pop(), None):
            visited.add(name)
            pending += _iter_imported_names(sources[name].read_text("utf-8"))
    return visited


def _get_module_name(name: Path) -> str:
    return ".".join(name.parts).removesuffix(".py").removesuffix(".__init__")


def _iter_imported_names(source: str) -> Iterator[str]:
    """Yield dotted names that may be modules. Parsing with `ast` would slow the start of every sweep."""
    for package, members, module in IMPORT_PATTERN.findall(source):
        yield package or module
        yield from (f"{package}.{member}" for member in re.findall(r"\w+", members))


def _list_playbook_files() -> dict[Path, Path]:
    """The playbooks configure the machines and Spark's daemons. Skip hidden, backup and bytecode files."""
    root = Path(str(files("playbooks")))
    paths = (path for path in sorted(root.rglob("[!.#]*[!~]")) if path.is_file() and path.suffix != ".pyc")
    return {path.relative_to(root.parent): path for path in paths}
