"""Differences between the hardware, versions, data and parameters of two result sets."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from pathlib import PurePath
from typing import Any

from harness.analysis.cell_matching import format_pair, match_cells
from harness.diff import diff_hardware, diff_trees
from harness.formatting import truncate_list
from harness.paths import strip_directories
from harness.results.manifest import DatasetRecord, Manifest
from harness.schedule import Cell

SOFTWARE_FACTS = ("system", "python", "java", "packages", "blas", "environment", "image")
IDENTITY_PATHS = [("machine",), ("hypervisor",)]  # these differ for every new server
# These keys are compared separately, or affect no time.
IGNORED_CASE_KEYS = (
    *("name", "data", "labels", "kind", "engines", "cores", "files"),
    *("published", "display_name", "class_names"),
)
IGNORED_PLAN_KEYS = (
    *("cases", "nodes", "cores", "timeout", "patience", "shared_cache"),
    *("note", "overviews", "engine_names"),
)
MAX_LISTED_FILES = 5


def diff_manifests(
    old: Manifest, new: Manifest, cell_pairs: Sequence[tuple[Cell, Cell]] | None = None
) -> dict[str, list[str]]:
    """Describe the differences by topic: hardware, versions, data and parameters.

    The cases of `cell_pairs` are compared, or by default those with the same name. A topic without
    differences is omitted.
    """
    if cell_pairs is None:
        cell_pairs = match_cells(old.get_cells(), new.get_cells(), {}, {}).pairs
        new_case_names = {case.name for case in new.plan.cases}
        case_pairs = [(case.name, case.name) for case in old.plan.cases if case.name in new_case_names]
    else:
        case_pairs = list(dict.fromkeys((old_cell.case, cell.case) for old_cell, cell in cell_pairs))
    old_cluster = old.cluster.to_dict()
    new_cluster = new.cluster.to_dict()
    hardware = [f"shape.{change}" for change in diff_hardware(old.cluster.shape, new.cluster.shape)]
    hardware += _diff_keys(old_cluster, new_cluster, ["shared_hypervisors"])
    versions: list[str] = []
    for fact, text in _diff_hosts(old, new):
        (versions if fact in SOFTWARE_FACTS else hardware).append(text)
    hardware += map(str, diff_trees({"cluster builds": old.build_count}, {"cluster builds": new.build_count}))
    versions += _diff_keys(old.versions.to_dict(), new.versions.to_dict(), ["sparksweep"])
    versions += _diff_timed_code(old, new)

    data = []
    parameters = []
    for old_name, new_name in case_pairs:
        name = format_pair(old_name, new_name)
        old_case = _normalize_case(old, old_name)
        new_case = _normalize_case(new, new_name)
        data_changes = _diff_datasets(old.data[old_name], new.data[new_name])
        data_changes += _diff_keys(old_case, new_case, ["files"])
        data += [f"{name}: {change}" for change in data_changes]
        parameters += [
            f"{name}: {change}" for change in _diff_other_keys(old_case, new_case, IGNORED_CASE_KEYS)
        ]
    parameters += _diff_other_keys(_normalize_plan(old), _normalize_plan(new), IGNORED_PLAN_KEYS)
    parameters += _diff_keys(old_cluster, new_cluster, ["spark"])
    parameters += _diff_partitions(cell_pairs)

    topics = {"hardware": hardware, "versions": versions, "data": data, "parameters": parameters}
    return {topic: list(map(strip_directories, lines)) for topic, lines in topics.items() if lines}


def has_different_inputs(old: Manifest, new: Manifest, case: str, new_case: str | None = None) -> bool:
    """Whether `case` differs in workload, data or parameters from `new_case`, by default its namesake."""
    return _get_inputs(old, case) != _get_inputs(new, new_case or case)


def _get_inputs(manifest: Manifest, case_name: str) -> list[object]:
    case = _normalize_case(manifest, case_name)
    dataset = manifest.data[case_name]
    return [
        case["workload"],
        case["params"],
        case["files"],
        dataset.shape,
        dataset.dtype,
        dataset.checksum,
        manifest.plan.scaling,
    ]


def _normalize_plan(manifest: Manifest) -> dict[str, Any]:
    """Return the plan as plain data, with its local packages identified by name, not by directory."""
    plan = manifest.plan.to_dict()
    return plan | {"requirements": list(map(strip_directories, plan.get("requirements") or [])) or None}


def _normalize_case(manifest: Manifest, name: str) -> dict[str, Any]:
    """Return a case as plain data, with its files identified by name and checksum, not by directory."""
    case = manifest.plan.get_case(name)
    checksums = manifest.files.get(name, {})
    return case.to_dict() | {
        "workload": PurePath(case.workload).name,
        "params": _strip_directories(case.params, checksums),
        "files": {PurePath(path).name: checksum for path, checksum in checksums.items()},
    }


def _strip_directories(value: object, paths: Container[str]) -> object:
    """Replace each of `paths` in the nested `value` with its last component."""
    if isinstance(value, list):
        return [_strip_directories(item, paths) for item in value]
    if isinstance(value, dict):
        return {key: _strip_directories(item, paths) for key, item in value.items()}
    return PurePath(value).name if isinstance(value, str) and value in paths else value


def _diff_keys(old: Mapping[str, Any], new: Mapping[str, Any], keys: Iterable[str]) -> list[str]:
    return [str(change) for key in keys for change in diff_trees({key: old.get(key)}, {key: new.get(key)})]


def _diff_other_keys(old: dict[str, Any], new: dict[str, Any], ignored_keys: Container[str]) -> list[str]:
    return _diff_keys(old, new, [key for key in old | new if key not in ignored_keys])


def _diff_datasets(old: DatasetRecord, new: DatasetRecord) -> list[str]:
    keys = ["name", "shape", "used_shape", "dtype", "checksum"]
    if old.used_shape is None or new.used_shape is None:
        keys.remove("used_shape")  # its absence is no difference in the data
    return _diff_keys(old.to_dict(), new.to_dict(), keys)


def _diff_timed_code(old: Manifest, new: Manifest) -> list[str]:
    """Only the files that both manifests list are compared."""
    paths = [
        path for path, checksum in new.timed_code.items() if old.timed_code.get(path, checksum) != checksum
    ]
    if not paths:
        return []
    return [f"the timed code differs in {', '.join(truncate_list(paths, MAX_LISTED_FILES))}"]


def _diff_partitions(cell_pairs: Sequence[tuple[Cell, Cell]]) -> list[str]:
    """The partition count depends on all sizes of a sweep, so other sizes can change a shared cell's work."""
    lines = (
        f"{format_pair(old.case, new.case)}: partitions was {old.partitions}, and is now {new.partitions} "
        "(this affects only engines that pass the data to Spark)"
        for old, new in cell_pairs
        if old.partitions != new.partitions and old.on_cluster and new.on_cluster
    )
    return list(dict.fromkeys(lines))


def _diff_hosts(old: Manifest, new: Manifest) -> Iterator[tuple[object, str]]:
    """Yield each changed fact once, with its text. An added host is compared with the last old one."""
    host_names: dict[tuple[object, str], list[str]] = defaultdict(list)
    for name, new_facts in new.hosts.items():
        old_facts = old.hosts.get(name) or next(reversed(old.hosts.values()), new_facts)
        for change in diff_hardware(old_facts, new_facts, ignored_paths=IDENTITY_PATHS):
            host_names[change.path[0], str(change)].append(name)
    for (fact, text), names in host_names.items():
        yield fact, text if len(names) == len(new.hosts) else f"{', '.join(names)}: {text}"
