"""The request for a sweep: a plan, with the options of `bench run` applied to it."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, get_args

from pydantic.fields import FieldInfo

from harness.config.expansion import (
    LOCATION_KEYS,
    apply_stand_ins,
    describe_grid_points,
    drop_data_axes,
    expand_grids,
    get_param_fields,
    has_data,
)
from harness.config.overviews import resolve_overview_cases
from harness.config.plan import BUILTIN_PLANS_DIRECTORY, CasePlan, Plan, find_plan, parse_plan, read_plan
from harness.config.yaml_loader import parse_yaml, translate_validation_errors
from harness.planning.custom_workloads import import_workloads, resolve_workload_path
from harness.planning.display_names import (
    drop_unused_engine_names,
    validate_distinct_names,
    validate_named_engines,
)
from harness.planning.external_inputs import locate_external_inputs
from harness.planning.requirements import resolve_requirements
from workloads.data.locations import path_exists, resolve_path
from workloads.data.selection import Selection, format_flag
from workloads.errors import InputError, format_suggestion
from workloads.registry import find_workload

DEFAULT_PLAN = "quick"
MAPPING_PLAN_NAME = "plan"
RUNS_WITHOUT_A_PLAN = 5
ROUNDS_WITHOUT_A_PLAN = 5  # fewer give no confidence interval, or a very wide one
PLAN_OPTIONS = ("nodes", "cores", "runs", "rounds", "seed", "timeout", "precision")  # also keys of `Plan`

CaseDict = dict[str, Any]  # a dumped `CasePlan`


@dataclass(frozen=True)
class RunOptions:
    """The options of `bench run` that define a sweep, unparsed. A default means "not given"."""

    plan: str | Mapping[str, Any] | None = None  # a name, a path, or a plan file's content
    workload: str | None = None
    data: str | None = None
    labels: str | None = None
    kind: str | None = None
    params: list[str] = field(default_factory=list)  # each is KEY=VALUE
    engines: list[str] = field(default_factory=list)
    nodes: str | None = None
    cores: str | None = None
    runs: int | None = None
    seed: int | None = None
    warmups: str | None = None
    timeout: float | None = None
    precision: str | None = None
    requirements: list[str] = field(default_factory=list)
    selection: dict[str, Any] = field(default_factory=dict)  # the keys of `Selection` that were given
    stand_in: bool = False
    rounds: int | None = None

    def get_given_values(self, *names: str) -> dict[str, Any]:
        """Return the options among `names` that are not None."""
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}


@dataclass(frozen=True)
class Request:
    """A plan that has not yet been fitted to a cluster."""

    name: str
    plan: Plan
    # The bases of relative paths: the plan file's directory, or the working directory for an option.
    data_directory: Path
    params_directory: Path
    nodes_are_default: bool  # the user did not choose them, so they may be capped to fit the cluster
    plan_file: dict[str, Any] | None = None  # see `snapshot_plan`
    cores_are_default: bool = False
    runs_are_default: bool = False  # neither runs nor rounds were chosen, so runs may be added for rotation
    min_default_rounds: int = 1
    # By case: the `index` of the entry that it was expanded from, and its `grid_values` as text.
    origins: dict[str, dict[str, Any]] = field(default_factory=dict)


def build_request(options: RunOptions) -> Request:
    """Load the plan that `options` names, or build one for its workload, and apply the other options."""
    if options.workload is None:
        request = _load_plan_request(options)
    elif options.plan is None:
        request = _build_workload_request(options.workload, options)
    else:
        plan_name = f" ('{options.plan}')" if isinstance(options.plan, str) else ""
        raise InputError(f"Give a plan{plan_name} or --workload, not both.")
    request = apply_overrides(request, options)
    if not request.plan_file:
        return request
    return replace(request, plan_file=request.plan_file | {"origins": request.origins})


def load_plan(source: str | Mapping[str, Any]) -> tuple[Plan, Path | None]:
    """Return the plan that `source` names or holds, and the path of its file if it has one."""
    if not isinstance(source, str):
        return parse_plan(source), None
    path = find_plan(source)
    return read_plan(path), path


def snapshot_plan(plan: Plan, path: Path | None) -> dict[str, Any]:
    """Return the unresolved `plan` and its file's `path`, so that a resume can detect changes."""
    return {"path": path and str(path.absolute()), "plan": json.loads(plan.model_dump_json())}


def apply_overrides(request: Request, options: RunOptions) -> Request:
    """Return `request` with `options` applied and its grids expanded. Raise InputError for a bad option."""
    plan = _add_requirements(request.plan, options.requirements)
    if options.stand_in:
        if options.data is not None:
            raise InputError("Omit --stand-in or --data: each replaces the plan's data.")
        import_workloads(plan)  # their parameters determine which grid keys select the data
        plan = apply_stand_ins(plan)
    import_workloads(plan)
    validate_named_engines(plan)
    _validate_data_options(plan, options)
    cases = _override_case_keys(plan, options)
    cases = _override_params(cases, options.params)
    cases_by_index = _select_engines(cases, options.engines)
    content = plan.model_dump(exclude_unset=True) | options.get_given_values(*PLAN_OPTIONS)
    content |= {"cases": list(cases_by_index.values()), "overviews": _override_overviews(plan, options)}
    with translate_validation_errors("--", Plan):
        overridden_plan = drop_unused_engine_names(Plan.model_validate(content))
    expanded_plan = _expand_plan_grids(overridden_plan, original_cases=plan.cases)
    validate_distinct_names(expanded_plan)
    origins = [
        {"index": index, "grid_values": grid_values}
        for index, case in zip(cases_by_index, overridden_plan.cases, strict=True)
        for grid_values in describe_grid_points(case)
    ]
    return replace(
        request,
        plan=expanded_plan,
        origins={case.title: origin for case, origin in zip(expanded_plan.cases, origins, strict=True)},
        data_directory=request.data_directory if options.data is None else Path(),
        nodes_are_default=request.nodes_are_default and options.nodes is None,
        cores_are_default=request.cores_are_default and options.cores is None,
        runs_are_default=request.runs_are_default and not options.get_given_values("runs", "rounds"),
    )


def parse_selection(values: dict[str, Any]) -> Selection:
    """Validate the data selection options. An InputError names each by its command-line flag."""
    try:
        with translate_validation_errors("", Selection):
            return Selection.model_validate(values)
    except InputError as error:
        raise InputError(re.sub(r"(?m)^\w+", lambda key: format_flag(key[0]), str(error))) from None


def _load_plan_request(options: RunOptions) -> Request:
    plan, path = load_plan(DEFAULT_PLAN if options.plan is None else options.plan)
    plan_file = snapshot_plan(plan, path)
    directory = path.parent if path else Path()
    is_builtin = directory == BUILTIN_PLANS_DIRECTORY
    if path:
        plan = locate_external_inputs(plan, directory, needs_data=options.data is None)
    cases = [
        case.model_copy(update={"workload": resolve_workload_path(case.workload, directory)})
        for case in plan.cases
    ]
    plan = plan.model_copy(update={"cases": cases})
    if plan.requirements:
        requirements = resolve_requirements(plan.requirements, directory)
        plan = plan.model_copy(update={"requirements": requirements or None})
    min_default_rounds = 1
    if is_builtin:
        # A built-in plan's rounds are a minimum, which suits only its own runs.
        if plan.rounds and not (options.runs or options.precision):
            min_default_rounds = plan.rounds
        plan = plan.model_copy(update={"rounds": None})
    return Request(
        name=path.stem if path else MAPPING_PLAN_NAME,
        plan=plan,
        data_directory=directory,
        params_directory=Path() if is_builtin else directory,
        nodes_are_default=is_builtin or "nodes" not in plan.model_fields_set,
        plan_file=plan_file,
        cores_are_default=is_builtin,
        runs_are_default=is_builtin or not {"runs", "rounds"} & plan.model_fields_set,
        min_default_rounds=min_default_rounds,
    )


def _build_workload_request(workload: str, options: RunOptions) -> Request:
    plan = Plan(cases=[CasePlan(workload=resolve_workload_path(workload, Path()))])
    if not options.precision:
        plan = plan.model_copy(update={"runs": max(RUNS_WITHOUT_A_PLAN, options.rounds or 0)})
    return Request(
        name=plan.cases[0].title,
        plan=plan,
        data_directory=Path(),
        params_directory=Path(),
        nodes_are_default=True,
        runs_are_default=True,
        min_default_rounds=ROUNDS_WITHOUT_A_PLAN,
    )


def _add_requirements(plan: Plan, requirements: list[str]) -> Plan:
    if not requirements:
        return plan
    with translate_validation_errors("--require: ", Plan):
        added = resolve_requirements(requirements, Path())
        merged = list(dict.fromkeys([*(plan.requirements or []), *added]))
        return Plan.model_validate(plan.model_dump(exclude_unset=True) | {"requirements": merged})


def _needs_data(case: CasePlan) -> bool:
    return bool(find_workload(case.workload).kind)


def _validate_data_options(plan: Plan, options: RunOptions) -> None:
    first_case = plan.cases[0]
    if options.data is not None:
        if not any(map(_needs_data, plan.cases)):
            raise InputError(f"--data: {first_case.workload} takes no data.")
        return
    dependent_options = list(options.get_given_values("labels", "kind"))
    is_data_optional = find_workload(first_case.workload).is_data_optional
    if options.workload and not first_case.data and _needs_data(first_case) and not is_data_optional:
        dependent_options.insert(0, "workload")
    if dependent_options:
        raise InputError(f"--{dependent_options[0]} needs --data: a named data set or a path.")


def _has_work_overrides(options: RunOptions) -> bool:
    """Published values describe the plan's own data and parameters, so these options invalidate them."""
    return options.data is not None or bool(options.selection or options.params)


def _override_case_keys(plan: Plan, options: RunOptions) -> list[CaseDict]:
    selection = parse_selection(options.selection).model_dump(exclude_unset=True)
    if selection and options.data is None and not any(map(has_data, plan.cases)):
        raise InputError(f"{format_flag(next(iter(selection)))}: {plan.cases[0].workload} takes no data.")
    cases = []
    for case in plan.cases:
        content = case.model_dump() | options.get_given_values("warmups")
        if options.cores:
            content["cores"] = None
        if _has_work_overrides(options):
            content["published"] = None
        replaces_data = options.data is not None and _needs_data(case)
        if replaces_data:
            content.update(data=options.data, labels=options.labels, kind=options.kind)
            content.update(stands_in_for=None, class_names=None)
        if replaces_data or has_data(case):
            replaced_keys = {*selection, *(LOCATION_KEYS if replaces_data else ())}
            content |= selection | {"grid": drop_data_axes(case, replaced_keys)}
        with translate_validation_errors("--", CasePlan):
            cases.append(CasePlan.model_validate(content).model_dump())
    return cases


def _override_overviews(plan: Plan, options: RunOptions) -> list[dict[str, Any]]:
    overviews = [overview.model_dump() for overview in plan.overviews or []]
    # Per-case cores may be all that distinguishes the published lines.
    may_merge_lines = (options.cores or options.engines) and any(case.cores for case in plan.cases)
    if _has_work_overrides(options) or may_merge_lines:
        return [overview | {"published": None} for overview in overviews]
    return overviews


def _override_params(cases: list[CaseDict], assignments: list[str]) -> list[CaseDict]:
    """Apply each KEY=VALUE to the cases whose workload has that parameter."""
    for assignment in assignments:
        key, separator, text = (part.strip() for part in assignment.partition("="))
        if not separator:
            raise InputError(f"-p: '{assignment}' should be KEY=VALUE, as in -p k=16.")
        fields_by_case = [get_param_fields(case["workload"]) for case in cases]
        known_keys = dict.fromkeys(name for fields in fields_by_case for name in fields)
        if key not in known_keys:
            raise InputError(f"-p: '{key}' is unknown. {format_suggestion(key, known_keys)}")
        value = parse_yaml(text, f"-p {assignment}")
        for case, fields in zip(cases, fields_by_case, strict=True):
            if key in fields:
                _set_param(case, fields, key, value)
    return cases


def _set_param(case: CaseDict, fields: dict[str, FieldInfo], key: str, value: Any) -> None:
    """Replace the parameter's earlier value or grid axis, whether it was set by name or by alias."""
    for section in ("params", "grid"):
        entries = (case[section] or {}).items()
        case[section] = {name: entry for name, entry in entries if fields.get(name) is not fields[key]}
    case["params"][key] = _make_paths_absolute(value, fields[key].annotation)


def _make_paths_absolute(value: Any, annotation: Any) -> Any:
    """Resolve paths in `value` against the working directory, which the plan's directory would override."""
    if isinstance(value, list):
        return [_make_paths_absolute(item, annotation) for item in value]
    if isinstance(value, dict):
        return {key: _make_paths_absolute(item, annotation) for key, item in value.items()}
    may_be_path = _contains_path_type(annotation) or (annotation is str and "." in str(value))
    if may_be_path and isinstance(value, str) and path_exists(Path(value)):
        return str(resolve_path(value, Path.cwd()))
    return value


def _contains_path_type(annotation: Any) -> bool:
    return annotation is Path or any(map(_contains_path_type, get_args(annotation)))


def _select_engines(cases: list[CaseDict], engines: list[str]) -> dict[int, CaseDict]:
    """Restrict each case to those of `engines` that its workload has. Return those with any, by index."""
    if not engines:
        return dict(enumerate(cases))
    engines_by_case = [find_workload(case["workload"]).engines for case in cases]
    known_engines = dict.fromkeys(name for available in engines_by_case for name in available)
    for engine in engines:
        if engine not in known_engines:
            raise InputError(f"--engine: '{engine}' is unknown. {format_suggestion(engine, known_engines)}")
    selected_cases = {}
    for index, available in enumerate(engines_by_case):
        if selected := [engine for engine in engines if engine in available]:
            selected_cases[index] = cases[index] | {"engines": selected}
    return selected_cases


def _expand_plan_grids(plan: Plan, original_cases: list[CasePlan]) -> Plan:
    """`original_cases` includes the cases that --engine dropped, which overviews may still name."""
    expanded_names: dict[str, list[str]] = {case.title: [] for case in original_cases}
    cases = []
    for case, points in zip(plan.cases, expand_grids(plan.cases), strict=True):
        expanded_names[case.title] += [point.title for point in points]
        cases += points
    overviews = resolve_overview_cases(plan.overviews or [], expanded_names) or None
    return plan.model_copy(update={"cases": cases, "overviews": overviews})
