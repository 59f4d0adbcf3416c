"""Turning an archive's plan into one that runs here: with this machine's paths, and on this cluster."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from harness.archive.contents import Archive
from harness.archive.documents import format_size, get_cluster_packages
from harness.archive.file_search import FileSearch
from harness.config.cluster_file import read_cluster_file
from harness.execution.cluster_lease import ClusterLease
from harness.formatting import truncate_list
from harness.results.inputs import list_locations, map_locations
from harness.runner.job import CLUSTER_PATH_PREFIX
from infra.cluster import LOCAL_CLUSTER_NAME
from infra.lookup import find_provider
from infra.system.files import get_cache_directory
from infra.system.pip_install import PINNED_PACKAGES
from workloads.data.datasets.downloads import get_download_directory
from workloads.data.locations import resolve_path
from workloads.errors import InputError

MAX_LISTED_FILES = 10

PlanDict = dict[str, Any]


def build_rerun_plan(archive: Archive, lease: ClusterLease, data_locations: Sequence[str]) -> PlanDict:
    """Return the plan with absolute paths, pinned requirements, and only the sizes that the cluster has.

    Data that the archive lacks is looked up in `data_locations`, and linked into its directory.
    Raise InputError if it is not found.
    """
    shared_locations = [text for text in data_locations if text.startswith(CLUSTER_PATH_PREFIX)]
    paths = [resolve_path(text, Path()) for text in data_locations if text not in shared_locations]
    plan = archive.manifest.plan.to_dict()
    _reject_outside_files(plan, paths)
    _link_omitted_data(archive, paths)
    plan.pop("shared_cache", None)  # an archive must not choose a directory to write to
    replacements = _pin_requirements(archive) | _match_shared_locations(plan, shared_locations)
    root = archive.directory.resolve()
    for record in archive.records:
        directory = root / record.directory
        if not record.is_named:
            replacements[record.location] = f"{directory}/{record.name}"
            continue
        # The name would need a download, so the archive's files are opened by their paths.
        for case in plan["cases"]:
            if case.get("data") == record.location:
                case["data"] = f"{directory}/{record.name}"
                if record.labels_name:
                    case.setdefault("labels", f"{directory}/{record.labels_name}")
    plan = map_locations(plan, lambda text: replacements.get(text, text))
    return _drop_oversized_cells(plan, archive, lease)


def _reject_outside_files(plan: PlanDict, allowed_paths: list[Path]) -> None:
    """A custom workload's parameter types are unknown before its import, so any text may be a path."""
    allowed_files = {path.resolve() for path in allowed_paths}
    for text in list_locations(plan):
        if text.startswith(("/", "~")) or ".." in text.split("/"):
            path = resolve_path(text, Path())
            if os.path.isfile(path) and path.resolve() not in allowed_files:  # noqa: PTH113  (never raises)
                raise InputError(
                    f"The plan names {text!r}, a file of this machine that is not in the archive. "
                    "To let the archive's code read it, name it with --data."
                )


def _link_omitted_data(archive: Archive, paths: list[Path]) -> None:
    records = [record for record in archive.records if not record.is_inside(archive.directory)]
    downloads = get_download_directory(get_cache_directory())
    has_downloads = any(record.is_named for record in records) and downloads.is_dir()
    search = FileSearch([*paths, downloads] if has_downloads else paths)
    missing_files = {}
    for record in records:
        found_paths = search.find_files(record)
        hint = f"; run `bench data fetch {record.location.partition(':')[0]}`" if record.is_named else ""
        for name, file in record.files_by_path.items():
            link = archive.directory / name
            if link.exists():
                continue
            if name in found_paths:
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(found_paths[name])
            else:
                missing_files[name] = f"  {file.sha256}  {link.name} ({format_size(file.size)}{hint})"
    if missing_files:
        problem = "no file of --data has these checksums" if paths else "these files were not packed"
        lines = truncate_list(list(missing_files.values()), MAX_LISTED_FILES)
        raise InputError(
            "\n".join(
                [
                    f"The archive's data is incomplete: {problem}:",
                    *lines,
                    "Name them, or their directory, with --data.",
                ]
            )
        )


def _match_shared_locations(plan: PlanDict, supplied_locations: Sequence[str]) -> dict[str, str]:
    """An archive must not choose what is read on the cluster, so the user names each path on it."""
    supplied_by_name = {PurePosixPath(location).name: location for location in supplied_locations}
    matches = {}
    for location in list_locations(plan):
        if location.startswith(CLUSTER_PATH_PREFIX):
            path, separator, options = location.removeprefix(CLUSTER_PATH_PREFIX).partition(":")
            name = PurePosixPath(path).name
            if name not in supplied_by_name:
                raise InputError(
                    f"The plan reads '{location}' from shared storage, which is outside the archive. "
                    f"Name your copy with --data {CLUSTER_PATH_PREFIX}/DIRECTORY/{name}"
                )
            matches[location] = supplied_by_name[name] + separator + options
    return matches


def _pin_requirements(archive: Archive) -> dict[str, str]:
    """Map each requirement that is not pinned by sparksweep to the version that the sweep used."""
    versions = get_cluster_packages(archive.manifest)
    pins = {}
    for text in archive.index_requirements:
        requirement = Requirement(text)
        name = canonicalize_name(requirement.name)
        if name in versions and name not in PINNED_PACKAGES and not requirement.url:
            with suppress(InvalidSpecifier):
                requirement.specifier = SpecifierSet(f"=={versions[name]}")
                pins[text] = str(requirement)
    return pins


def _drop_oversized_cells(plan: PlanDict, archive: Archive, lease: ClusterLease) -> PlanDict:
    """A list of sizes of which none fits is kept, so that planning explains the problem."""
    if lease.cluster_file and not lease.provider:
        limits = {"nodes": read_cluster_file(lease.cluster_file).worker_count}
    else:
        capacity = (lease.provider or find_provider(lease.cluster_name or LOCAL_CLUSTER_NAME)).capacity
        limits = {"nodes": capacity.nodes, "cores": capacity.baseline_cores}
        if capacity.one_machine and any(cell.shared_cores for cell in archive.manifest.cells):
            del limits["nodes"]  # the author ran more nodes than cores too
    for section in (plan, *plan["cases"]):
        for key, limit in limits.items():
            if sizes := [size for size in section.get(key) or [] if size <= limit]:
                section[key] = sizes
    return plan
