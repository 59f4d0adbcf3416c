"""A plan's display names: validating them, and changing them on a resume. They affect no measurement."""

from collections.abc import Iterable, Mapping
from typing import Any

from harness.config.expansion import append_grid_values
from harness.config.plan import CasePlan, Plan
from harness.config.yaml_loader import translate_validation_errors
from harness.diff import PathPattern
from harness.results.manifest import Manifest
from workloads.errors import InputError, format_suggestion
from workloads.registry import find_workload

CASE_NAME_KEYS = ("display_name", "class_names")
DISPLAY_NAME_PATHS: list[PathPattern] = [("engine_names",), *(("cases", ..., key) for key in CASE_NAME_KEYS)]


def validate_named_engines(plan: Plan) -> None:
    """Raise InputError if `engine_names` has a key that is no engine of the plan's workloads."""
    known_engines = _list_engines(plan) if plan.engine_names else []
    for engine in plan.engine_names or {}:
        if engine not in known_engines:
            suggestion = format_suggestion(engine, known_engines)
            raise InputError(f"engine_names: '{engine}' is unknown. {suggestion}")


def drop_unused_engine_names(plan: Plan) -> Plan:
    """Keep `engine_names` valid after --engine has dropped all cases of a workload."""
    if not plan.engine_names:
        return plan
    known_engines = _list_engines(plan)
    names = {engine: name for engine, name in plan.engine_names.items() if engine in known_engines}
    return plan.model_copy(update={"engine_names": names or None})


def validate_distinct_names(plan: Plan) -> None:
    """Raise InputError if two cases, or two engines of one case, would be shown under the same name."""
    _reject_duplicates(
        "display_name: the cases", {case.title: case.display_name or case.title for case in plan.cases}
    )
    if plan.engine_names:
        for case in plan.cases:
            engines = case.engines or find_workload(case.workload).engines
            names = {engine: plan.engine_names.get(engine, engine) for engine in engines}
            _reject_duplicates(f"engine_names: in case '{case.title}', the engines", names)


def apply_edited_names(plan: Plan, stored_file: Mapping[str, Any], current_file: Mapping[str, Any]) -> Plan:
    """Apply to the resolved `plan` the names that differ between two snapshots of its plan file.

    Only edits are applied, because the sweep's options may have dropped some of the file's names.
    """
    stored = stored_file["plan"]
    current = current_file["plan"]
    if current == stored:
        return plan
    cases = []
    for index, case in enumerate(plan.cases):
        origin = stored_file.get("origins", {}).get(case.name, {"index": index, "grid_values": ""})
        stored_entry = stored["cases"][origin["index"]]
        entry = current["cases"][origin["index"]]
        edits = {key: entry.get(key) for key in CASE_NAME_KEYS if entry.get(key) != stored_entry.get(key)}
        if "display_name" in edits:
            edits["display_name"] = append_grid_values(edits["display_name"], origin["grid_values"])
        if case.stands_in_for:
            edits.pop("class_names", None)  # they describe the original data
        with translate_validation_errors(f"case '{case.title}': ", CasePlan):
            cases.append(CasePlan.model_validate(case.model_dump() | edits) if edits else case)
    engine_names = {
        engine: name
        for engine, name in (current.get("engine_names") or {}).items()
        if engine in (plan.engine_names or {}) or engine not in (stored.get("engine_names") or {})
    }
    return plan.model_copy(update={"cases": cases, "engine_names": engine_names or None})


def with_display_names(
    manifest: Manifest, plan: Plan, plan_file: Mapping[str, Any] | None
) -> Manifest | None:
    """Return `manifest` with the display names of a resume's `plan` and `plan_file`, or None if equal."""
    if not (manifest.plan_file and plan_file):
        return None
    stored_plan = manifest.plan.to_dict()
    renamed_plan = _copy_names(plan.model_dump(), stored_plan)
    if renamed_plan == stored_plan:
        return None
    renamed_file = manifest.plan_file | {"plan": _copy_names(plan_file["plan"], manifest.plan_file["plan"])}
    return manifest.replace(plan=renamed_plan, plan_file=renamed_file)


def _list_engines(plan: Plan) -> list[str]:
    workloads = dict.fromkeys(case.workload for case in plan.cases)
    return list(dict.fromkeys(engine for name in workloads for engine in find_workload(name).engines))


def _reject_duplicates(subject: str, display_names: Mapping[str, str]) -> None:
    first_keys: dict[str, str] = {}
    for key, name in display_names.items():
        if (first_key := first_keys.setdefault(name, key)) != key:
            raise InputError(
                f"{subject} '{first_key}' and '{key}' would both be shown as '{name}'. Rename one."
            )


def _copy_names(source: Mapping[str, Any], target: Mapping[str, Any]) -> dict[str, Any]:
    """Return the dumped plan `target` with the display names of `source`, which has the same cases."""

    def copy_keys(old: Mapping[str, Any], new: Mapping[str, Any], keys: Iterable[str]) -> dict[str, Any]:
        edits = {key: new.get(key) for key in keys if new.get(key) != old.get(key)}
        return {key: value for key, value in {**old, **edits}.items() if key not in edits or value}

    cases = [
        copy_keys(old, new, CASE_NAME_KEYS) for old, new in zip(target["cases"], source["cases"], strict=True)
    ]
    return copy_keys(target, source, ["engine_names"]) | {"cases": cases}
