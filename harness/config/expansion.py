"""Rewriting a plan's cases: expanding each `grid`, and applying each `stand_in`."""

import re
from collections.abc import Collection, Sequence
from itertools import product
from math import prod
from typing import Any

from pydantic.fields import FieldInfo

from harness.config.plan import MAX_CASES, MAX_NAME_LENGTH, CasePlan, Plan
from harness.config.yaml_loader import translate_validation_errors
from harness.paths import shorten_locations, strip_directories
from workloads.data.selection import Selection
from workloads.errors import InputError
from workloads.registry import find_workload

LOCATION_KEYS = {"data", "labels"}
GRID_DATA_KEYS = {*LOCATION_KEYS, *Selection.model_fields}

Grid = dict[str, list[Any]]


def get_param_fields(workload: str) -> dict[str, FieldInfo]:
    """Return the workload's parameter fields, by name and by alias."""
    fields = find_workload(workload).params.model_fields
    return fields | {info.alias: info for info in fields.values() if info.alias}


def find_data_axes(case: CasePlan) -> set[str]:
    """Return the keys of the case's grid that select its data. A parameter of the same name has priority."""
    keys = GRID_DATA_KEYS.intersection(case.grid or {})
    return keys.difference(get_param_fields(case.workload)) if keys else keys


def has_data(case: CasePlan) -> bool:
    """Return whether `case` names data, directly or in its grid."""
    return bool(case.data) or "data" in find_data_axes(case)


def drop_data_axes(case: CasePlan, keys: Collection[str]) -> Grid | None:
    """Return the case's grid without the data axes that are among `keys`."""
    dropped_keys = find_data_axes(case).intersection(keys)
    return {key: values for key, values in (case.grid or {}).items() if key not in dropped_keys} or None


def expand_grids(cases: Sequence[CasePlan]) -> list[list[CasePlan]]:
    """Return, for each of `cases`, one case per combination of its grid's values.

    Raises InputError if a grid is invalid, or if the total exceeds MAX_CASES.
    """
    case_count = sum(prod(map(len, _get_independent_axes(case).values())) for case in cases)
    if case_count > MAX_CASES:
        raise InputError(f"grid: the plan expands to {case_count:,} cases; the limit is {MAX_CASES:,}.")
    return [_expand_grid(case) for case in cases]


def describe_grid_points(case: CasePlan) -> list[str]:
    """Return `key=value, ...` for each case that `case` expands to, or numbers if those are unsuitable."""
    texts = [", ".join(point) for point in product(*_format_assignments(case).values())]
    texts = list(map(strip_directories, texts))
    are_readable = all(len(text) <= MAX_NAME_LENGTH and text.isprintable() for text in texts)
    if are_readable and len(set(texts)) == len(texts):
        return texts
    return [str(number) for number in range(1, len(texts) + 1)]


def append_grid_values(display_name: str | None, grid_values: str) -> str | None:
    """Return the display name of a grid's case. `grid_values` is from `describe_grid_points`."""
    return f"{display_name} ({grid_values})" if display_name and grid_values else display_name


def _get_independent_axes(case: CasePlan) -> Grid:
    """Return the grid without `labels` if it also has `data`, since the two lists are paired by position."""
    is_paired = find_data_axes(case) >= LOCATION_KEYS
    return drop_data_axes(case, ["labels"] if is_paired else []) or {}


def _expand_grid(case: CasePlan) -> list[CasePlan]:
    common_fields = case.model_dump(exclude={"grid"})
    data_axes = find_data_axes(case)
    expanded_cases = []
    with translate_validation_errors(f"case '{case.title}': ", CasePlan):
        points = _list_grid_points(case)
        for name, grid_values, point in zip(
            _generate_case_names(case), describe_grid_points(case), points, strict=True
        ):
            fields = dict(common_fields)
            params = dict(case.params)
            spark = dict(case.spark or {})
            for key, value in point.items():
                if key in data_axes:
                    fields[key] = value
                elif key.startswith("spark."):
                    spark[key] = value
                else:
                    params[key] = value
            display_name = append_grid_values(case.display_name, grid_values)
            fields.update(name=name, params=params, spark=spark or None, display_name=display_name)
            expanded_cases.append(CasePlan.model_validate(fields))
    return expanded_cases


def _list_grid_points(case: CasePlan) -> list[dict[str, Any]]:
    """Return each combination of the grid's values, by key. Raises InputError if the grid is invalid."""
    grid = case.grid or {}
    if grid and case.published:
        raise InputError(
            "published: the values cannot apply to every case of a grid. Put them in an overview."
        )
    single_keys = {*case.params, *(case.spark or {})}
    single_keys.update(key for key in find_data_axes(case) if getattr(case, key) is not None)
    for key in grid:
        if key in single_keys:
            raise InputError(f"grid: {key} also has a single value. Give one or the other.")

    axes = {key: [{key: value} for value in values] for key, values in _get_independent_axes(case).items()}
    if len(axes) < len(grid):
        if len(grid["labels"]) != len(grid["data"]):
            raise InputError(
                f"grid: data has {len(grid['data'])} values, but labels has {len(grid['labels'])}. "
                "They are paired by position: write null for data without a labels file."
            )
        for assignment, labels in zip(axes["data"], grid["labels"], strict=True):
            assignment["labels"] = labels
    for key, assignments in axes.items():
        for index, assignment in enumerate(assignments):
            if assignment in assignments[:index]:
                raise InputError(f"grid: {key} has {assignment[key]!r} twice.")
    return [
        {key: value for assignment in combination for key, value in assignment.items()}
        for combination in product(*axes.values())
    ]


def _generate_case_names(case: CasePlan) -> list[str]:
    """Return `title-key=value-...` if all such names are valid directory names, and otherwise `title-N`."""
    title = case.title
    assignments = _format_assignments(case)
    for key in find_data_axes(case).intersection(assignments):  # reader options have colons and commas
        assignments[key] = [re.sub(r"[^\w.=+-]+", "_", text) for text in assignments[key]]
    names = ["-".join([title, *combination]) for combination in product(*assignments.values())]
    has_safe_characters = all(re.fullmatch(r"[\w.=+-]*", name[len(title) :]) for name in names)
    are_unique = len(set(map(str.casefold, names))) == len(names)
    if has_safe_characters and are_unique and max(map(len, names)) <= MAX_NAME_LENGTH:
        return names
    prefix = title[: MAX_NAME_LENGTH - len(f"-{MAX_CASES}")]
    return [f"{prefix}-{number}" for number in range(1, len(names) + 1)]


def _format_assignments(case: CasePlan) -> dict[str, list[str]]:
    """Return `key=value` for each value of each independent axis."""
    data_axes = find_data_axes(case)
    assignments = {}
    for key, values in _get_independent_axes(case).items():
        texts = ["none" if value is None and key in data_axes else _format_value(value) for value in values]
        if key in data_axes & LOCATION_KEYS:
            short_names = shorten_locations(texts)
            texts = [short_names[text] for text in texts]
        assignments[key] = [f"{key.removeprefix('spark.')}={text}" for text in texts]
    return assignments


def _format_value(value: object) -> str:
    if isinstance(value, list):
        return "+".join(map(_format_value, value))
    return str(value).lower() if isinstance(value, bool) else str(value)


def apply_stand_ins(plan: Plan) -> Plan:
    """Return `plan` with each case's data replaced by its `stand_in`, a small, locally available data set.

    Raises InputError if no case has a stand-in, or if one is invalid.
    """
    if not any(case.stand_in or case.stands_in_for for case in plan.cases):
        raise InputError("--stand-in: no case of this plan has a `stand_in`.")
    return plan.model_copy(update={"cases": [_apply_stand_in(case) for case in plan.cases]})


def _apply_stand_in(case: CasePlan) -> CasePlan:
    if not case.stand_in:
        return case
    # The labels and the selection describe the original data, so the stand-in does not inherit them.
    inherited_fields = case.model_dump(exclude={*GRID_DATA_KEYS, "kind", "class_names", "stand_in"})
    inherited_fields["grid"] = drop_data_axes(case, GRID_DATA_KEYS)
    originals = case.grid["data"] if case.grid and "data" in find_data_axes(case) else [case.data]
    original_names = ", ".join(shorten_locations(str(data) for data in originals if data).values())
    with translate_validation_errors(f"case '{case.title}': stand_in.", CasePlan):
        fields = inherited_fields | case.stand_in | {"stands_in_for": original_names or None}
        new_case = CasePlan.model_validate(fields)
        if not has_data(new_case):
            raise InputError("data is missing.")
    overridden_params = case.stand_in.get("params") or {}
    grid = {key: values for key, values in (new_case.grid or {}).items() if key not in overridden_params}
    params = {key: value for key, value in (case.params | new_case.params).items() if key not in grid}
    return new_case.model_copy(update={"params": params, "grid": grid or None})
