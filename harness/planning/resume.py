"""Planning a resumed sweep. Its plan, code, data and cluster shape must match those in its manifest."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, replace
from math import ceil
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from harness.config.plan import RUNS_PER_ROUND, Plan
from harness.diff import Difference, PathPattern, diff_hardware, diff_trees
from harness.formatting import truncate_list
from harness.planning.cases import RemoteDataDescriber, resolve_cases
from harness.planning.checksums import compute_attachment_checksums, compute_code_checksums
from harness.planning.custom_workloads import resolve_workload_path
from harness.planning.display_names import DISPLAY_NAME_PATHS, apply_edited_names
from harness.planning.manifest_builder import describe_dataset, get_cluster_shape
from harness.planning.request import Request, RunOptions, apply_overrides, load_plan, snapshot_plan
from harness.planning.sweep import Sweep, plan_sweep
from harness.results import INPUTS_DIRECTORY, CorruptResultsError
from harness.results.manifest import Manifest
from harness.runner.prepare_data import PrepareRequest
from harness.schedule import compute_round_ends
from infra.cluster import ClusterProvider
from infra.system.files import get_cache_directory
from workloads.custom.loader import is_custom_workload
from workloads.data.dataset import Dataset, DatasetInfo
from workloads.data.locations import path_exists, resolve_path
from workloads.data.sources import open_source
from workloads.errors import InputError

# The plan keys that affect no measurement, and their fields in `Plan`.
TIMEOUT_FIELDS = {"timeout": "timeout", "patience": "worker_timeout_s"}
TIMEOUT_PATHS: list[PathPattern] = [(key,) for key in TIMEOUT_FIELDS]
# Options may change these. Data and labels are compared by their checksums instead.
OVERRIDABLE_PATHS: list[PathPattern] = [
    *TIMEOUT_PATHS,
    ("runs",),
    ("cases", ..., "data"),
    ("cases", ..., "labels"),
    ("cases", ..., "published"),
    ("overviews", ..., "published"),
]
MAX_LISTED_CHANGES = 8


def build_resume_request(manifest: Manifest, options: RunOptions) -> Request:
    """Return the request for the manifest's plan.

    `options` may repeat any part of the plan, add runs, change the timeout, and relocate files. The plan
    file may change timeouts and display names. Raise InputError for any other change.
    """
    plan = _relocate_files(_load_stored_plan(manifest), options)
    options = replace(options, data=None, labels=None, kind=None)
    if options.runs is not None and options.runs < plan.runs:
        raise InputError(
            f"--runs: {options.runs} is fewer than this sweep's {plan.runs}. It can only be extended."
        )
    plan_file = manifest.plan_file
    # Another version may read the same plan file with other defaults. `validate_code_unchanged` rejects
    # that sweep, but only after the results that are still on its cluster have been fetched.
    if compute_code_checksums([]).items() <= manifest.timed_code.items():
        plan_file = _reload_plan_file(manifest, options)
    if manifest.plan_file and plan_file:
        plan = _apply_edited_timeouts(plan, manifest.plan_file["plan"], plan_file["plan"])
        plan = apply_edited_names(plan, manifest.plan_file, plan_file)
    stored_request = Request(
        manifest.name, plan, Path(), Path(), nodes_are_default=False, plan_file=plan_file
    )
    _validate_options_keep_plan(stored_request, options, manifest)
    return apply_overrides(stored_request, RunOptions(runs=options.runs, timeout=options.timeout))


def plan_resumed_sweep(
    manifest: Manifest, request: Request, provider: ClusterProvider, describe_remote_data: RemoteDataDescriber
) -> Sweep:
    """Like `plan_sweep`, but keep the manifest's rounds. Raise InputError if the times would not compare."""
    rotation = max(cell.rotation for cell in manifest.get_cells())
    sweep = plan_sweep(request, provider, rotation, describe_remote_data)
    validate_code_unchanged(manifest, sweep)
    for case in sweep.cases:
        data_info = asdict(case.data_info) | {"shape": list(case.data_info.shape)}
        _validate_data_keys(manifest, case.name, data_info, ["shape", "dtype"])
    stored_cells = [cell.to_dict() for cell in manifest.cells]
    changes = diff_hardware(manifest.cluster.shape, get_cluster_shape(sweep, provider))
    if not changes:
        changes = diff_trees({"cells": stored_cells}, {"cells": [asdict(cell) for cell in sweep.cells]})
    _reject_changes(
        f"cluster {provider.cluster_name} has another shape", changes, "Its times would not be comparable."
    )
    # Without a plan file, rounds are short only so that a few runs give a confidence interval.
    min_round_length = 1 if manifest.plan_file else RUNS_PER_ROUND
    round_ends = extend_rounds(manifest.round_ends, sweep.plan.runs, min_round_length)
    plan = sweep.plan.model_copy(update={"rounds": len(round_ends)})
    return replace(sweep, plan=plan, round_ends=round_ends, notes=[])


def extend_rounds(round_ends: list[int], run_count: int, min_round_length: int = 1) -> list[int]:
    """Append rounds up to `run_count` runs. They have the default length, unless the plan chose another."""
    previous_run_count = round_ends[-1]
    if len(round_ends) == ceil(previous_run_count / RUNS_PER_ROUND):
        round_length = RUNS_PER_ROUND
    else:
        round_length = max(min_round_length, ceil(previous_run_count / len(round_ends)))
    added_round_count = ceil((run_count - previous_run_count) / round_length)
    return compute_round_ends(run_count, added_round_count, previous_ends=round_ends)


def validate_code_unchanged(manifest: Manifest, sweep: Sweep) -> None:
    """Raise InputError if the timed code or an attachment differs from the manifest's checksums."""
    stored = manifest.timed_code
    current = compute_code_checksums(sweep.cases, sweep.plan.requirements)
    changed_names = [name for name in stored | current if stored.get(name) != current.get(name)]
    changed_names.sort(key=lambda name: name not in stored)  # edited files first: the list is truncated
    if all(": " in name for name in changed_names):  # only users' files and packages
        advice = f"Restore it from the result set's copy in `{INPUTS_DIRECTORY}`."
    else:
        advice = f"Restore it as it was in sparksweep {manifest.versions.sparksweep}."
    _reject_changes("the harness or workload code has changed", changed_names, advice)
    changes = diff_trees(manifest.files, compute_attachment_checksums(sweep.cases))
    _reject_changes("a file has changed", [change.path[-1] for change in changes], "Restore its content.")


def validate_data_unchanged(manifest: Manifest, datasets: Mapping[str, Dataset]) -> None:
    """Raise InputError if the prepared `datasets`, keyed by case, differ from the manifest's checksums."""
    for case_name, dataset in datasets.items():
        if manifest.data[case_name].checksum is not None:
            keys = ["labels_checksum", "checksum"]
            _validate_data_keys(manifest, case_name, describe_dataset(dataset), keys)


def _load_stored_plan(manifest: Manifest) -> Plan:
    try:
        plan = Plan.model_validate(manifest.plan.to_dict())
        manifest.build_schedule()
    except (ValueError, LookupError, TypeError) as error:
        raise CorruptResultsError(f"--resume: the manifest is damaged: {error}") from None
    missing_keys = [f"data.{case.name}" for case in manifest.plan.cases if case.name not in manifest.data]
    if manifest.plan_file:
        missing_keys += [f"plan_file.{key}" for key in ("path", "plan") if key not in manifest.plan_file]
    if missing_keys:
        raise CorruptResultsError(f"--resume: the manifest is damaged: {missing_keys[0]} is missing.")
    return plan


def _relocate_files(plan: Plan, options: RunOptions) -> Plan:
    """Apply --workload FILE, --data and --labels as new locations. Checksums verify the content later.

    --data and --labels replace the locations that no longer open, or all locations if every one does.
    """
    cases = plan.cases
    if options.workload and is_custom_workload(options.workload):
        update = {"workload": resolve_workload_path(options.workload, Path())}
        cases = [
            case.model_copy(update=update) if is_custom_workload(case.workload) else case for case in cases
        ]
    for key, new_location in (("data", options.data), ("labels", options.labels)):
        if not new_location:
            continue
        locations = {getattr(case, key) for case in cases if case.data}
        replaced = {location for location in locations if location and not _can_open(location)} or locations
        new_locations = _map_locations(replaced, new_location)
        cases = [
            case.model_copy(update={key: new_locations.get(getattr(case, key), getattr(case, key))})
            for case in cases
        ]
    return plan.model_copy(update={"cases": cases})


def _map_locations(old_locations: Collection[str | None], new_location: str) -> dict[str | None, str]:
    """Map each of `old_locations` to `new_location`, or into it if it is the directory of several files."""
    paths = [Path(location) for location in old_locations if location and Path(location).is_absolute()]
    directory = resolve_path(new_location, Path.cwd())
    if len(paths) < 2 or not (path_exists(directory) and directory.is_dir()):
        return dict.fromkeys(old_locations, new_location)
    old_directory = os.path.commonpath([path.parent for path in paths])
    return {str(path): str(directory / path.relative_to(old_directory)) for path in paths}


def _can_open(location: str) -> bool:
    try:
        open_source(location, default_kind="scene", home=get_cache_directory())
    except InputError:
        return False
    return True


def _reload_plan_file(manifest: Manifest, options: RunOptions) -> dict[str, Any] | None:
    """Load and compare the plan file, or return the manifest's copy if the file no longer exists."""
    stored = manifest.plan_file
    if options.plan:
        plan, path = load_plan(options.plan)
    elif stored and stored["path"] and Path(stored["path"]).is_file():
        plan, path = load_plan(stored["path"])
    else:
        return stored
    current = (stored or {}) | snapshot_plan(plan, path)
    stored_plan = stored["plan"] if stored else manifest.plan.to_dict()
    editable_paths = [*TIMEOUT_PATHS, *(DISPLAY_NAME_PATHS if stored else [])]
    changes = diff_trees(stored_plan, current["plan"], ignored_paths=editable_paths)
    if options.runs is not None:
        changes = [change for change in changes if change.path != ("runs",)]
    if [change.path for change in changes] == [("runs",)]:
        advice = f"To extend the sweep, add --runs {current['plan']['runs']}."
    else:
        alternative = "omit the plan argument" if options.plan else "rename the file"
        advice = f"Undo the change, or {alternative} to resume with the stored plan."
    _reject_changes(f"the plan in '{path}' has changed" if path else "the plan has changed", changes, advice)
    return current


def _apply_edited_timeouts(plan: Plan, stored_file: dict[str, Any], current_file: dict[str, Any]) -> Plan:
    edits = {
        field: current_file[key]
        for key, field in TIMEOUT_FIELDS.items()
        if current_file[key] != stored_file[key]
    }
    return plan.model_copy(update=edits)


def _validate_options_keep_plan(stored_request: Request, options: RunOptions, manifest: Manifest) -> None:
    request = apply_overrides(stored_request, options)
    if replace(options, plan=None, runs=None, timeout=None) == RunOptions():
        return
    stored_plan = stored_request.plan

    def describe_from_manifest(remote_data: PrepareRequest) -> DatasetInfo:
        # The cluster cannot be asked: it may still be running this sweep. If no case has this selection,
        # the options changed it, which is rejected below.
        selection = remote_data.selection.dump_selection()
        candidates = [case for case in stored_plan.cases if case.data == remote_data.location]
        closest = max(candidates, key=lambda case: case.dump_selection() == selection)
        return TypeAdapter(DatasetInfo).validate_python(manifest.data[closest.title].to_dict())

    cases = [case.to_plan() for case in resolve_cases(request, describe_from_manifest)]
    requested_plan = request.plan.model_copy(update={"cases": cases}).model_dump(exclude_none=True)
    if options.workload and not is_custom_workload(options.workload):
        requested_plan["cases"][0]["workload"] = options.workload
    changes = diff_trees(
        stored_plan.model_dump(exclude_none=True), requested_plan, ignored_paths=OVERRIDABLE_PATHS
    )
    _reject_changes("the options change the plan", changes, "Omit those options.")


def _validate_data_keys(
    manifest: Manifest, case_name: str, current: Mapping[str, Any], keys: Sequence[str]
) -> None:
    stored = manifest.data[case_name].to_dict()
    for key in keys:
        if stored[key] != current[key]:
            subject = "labels" if key == "labels_checksum" else "data"
            _reject_changes(
                f"the {subject} of case '{case_name}' ({current['name']}) changed",
                [Difference((key,), stored[key], current[key])],
                f"Restore the {subject}, or name the original file with --{subject}.",
            )


def _reject_changes(reason: str, changes: Sequence[object], advice: str) -> None:
    """Raise InputError unless `changes` is empty."""
    if not changes:
        return
    lines = [f"  {change}" for change in truncate_list(changes, MAX_LISTED_CHANGES)]
    raise InputError("\n".join([f"Cannot resume this sweep, because {reason}:", *lines, advice]))
