"""Resolving a plan's cases: validating each against its workload and its data."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial

from harness.config.overviews import Published
from harness.config.plan import CasePlan
from harness.config.yaml_loader import translate_validation_errors
from harness.planning.attachments import resolve_param_paths
from harness.planning.custom_workloads import translate_user_errors, validate_json_round_trip
from harness.planning.request import Request
from harness.runner.job import CLUSTER_PATH_PREFIX
from harness.runner.prepare_data import PrepareRequest
from harness.schedule import Warmups
from infra.system.files import get_cache_directory
from workloads.contract import Params, Workload
from workloads.data.cleaning import describe_source
from workloads.data.dataset import DatasetInfo, Kind
from workloads.data.selection import Selection
from workloads.data.sources import NO_DATA, Source, open_source
from workloads.errors import InputError, format_suggestion
from workloads.registry import find_workload

# Describes data on the cluster's shared storage. The execution layer supplies it.
RemoteDataDescriber = Callable[[PrepareRequest], DatasetInfo]


@dataclass(frozen=True)
class Case:
    """A workload with validated parameters, engines and data."""

    name: str
    workload_name: str  # a built-in name, or the path of a user's file
    workload: Workload
    engines: list[str]
    params: Params
    warmups: Warmups
    spark: dict[str, str]
    source: Source | PrepareRequest  # the latter for data on the cluster's shared storage
    data_info: DatasetInfo
    published: Published | None = None
    stands_in_for: str | None = None
    cores: list[int] | None = None
    display_name: str | None = None
    class_names: dict[str, str] | None = None

    @property
    def uses_shared_storage(self) -> bool:
        return isinstance(self.source, PrepareRequest)

    def to_plan(self) -> CasePlan:
        """Return the case as a plan entry, with explicit defaults and absolute paths."""
        fields = type(self.params).model_fields
        return CasePlan(
            name=self.name,
            workload=self.workload_name,
            data=self.source.location if self.workload.kind else None,
            labels=self.source.labels_location,
            kind=self.data_info.kind if self.workload.kind else None,
            engines=self.engines,
            cores=self.cores,
            params={
                key: value
                for key, value in self.params.model_dump(mode="json").items()
                if value is not None or fields[key].default is not None
            },
            spark=self.spark or None,
            warmups=self.warmups,
            published=self.published,
            stands_in_for=self.stands_in_for,
            display_name=self.display_name,
            class_names=self.class_names,
            **self.source.selection.dump_selection(),
        )


def resolve_cases(request: Request, describe_remote_data: RemoteDataDescriber) -> list[Case]:
    """Return the request's cases. Raise InputError, prefixed with the case's name, if one is invalid."""
    _validate_unique_names(request.plan.cases)
    resolver = _CaseResolver(request, describe_remote_data)
    return [resolver.resolve_case(case_plan) for case_plan in request.plan.cases]


class _CaseResolver:
    """Resolves the cases of one request, and opens each data source only once."""

    def __init__(self, request: Request, describe_remote_data: RemoteDataDescriber) -> None:
        self._request = request
        self._describe_remote_data = describe_remote_data
        self._workloads = {case.workload: find_workload(case.workload) for case in request.plan.cases}
        self._open_local_source = cache(
            partial(open_source, base=request.data_directory, home=get_cache_directory())
        )

    def resolve_case(self, case_plan: CasePlan) -> Case:
        workload = self._workloads[case_plan.workload]
        if workload.is_data_optional and case_plan.data is None:
            workload = replace(workload, kind=None)
        params_directory = self._request.params_directory
        with (
            translate_user_errors(case_plan.workload),
            translate_validation_errors(f"case '{case_plan.title}': ", workload.params),
        ):
            engines = list(dict.fromkeys(case_plan.engines or workload.engines))
            _validate_engine_names("engines", engines, workload)
            if case_plan.published:
                _validate_engine_names("published", list(case_plan.published.figures), workload)
            params = resolve_param_paths(workload.params.model_validate(case_plan.params), params_directory)
            _validate_data_keys(case_plan, workload)
            source = self._open_source(case_plan, workload)
            if isinstance(source, PrepareRequest):
                data_info = self._describe_remote_data(source)
            else:
                data_info = describe_source(source, workload.view)
            params = params.resolve(data_info, params_directory)
            if not case_plan.engines:
                engines = params.select_default_engines(engines)
            params.validate_engines(engines)
            if workload.file:
                validate_json_round_trip(params)
        return Case(
            name=case_plan.title,
            workload_name=case_plan.workload,
            workload=workload,
            engines=engines,
            params=params,
            warmups=_resolve_warmups(case_plan.warmups, workload, engines),
            spark=case_plan.spark or {},
            source=source,
            data_info=data_info,
            published=case_plan.published,
            stands_in_for=case_plan.stands_in_for,
            cores=case_plan.cores,
            display_name=case_plan.display_name,
            class_names=case_plan.class_names,
        )

    def _open_source(self, case_plan: CasePlan, workload: Workload) -> Source | PrepareRequest:
        if case_plan.data is None:
            return NO_DATA
        default_kind = self._get_default_kind(case_plan.data)
        selection = Selection(**case_plan.dump_selection())
        if _is_on_shared_storage(case_plan):
            return PrepareRequest(
                location=case_plan.data,
                labels_location=case_plan.labels,
                kind=case_plan.kind,
                default_kind=default_kind,
                selection=selection,
                view=workload.view,
                cache_directory=self._request.plan.shared_cache,
            )
        return self._open_local_source(
            case_plan.data,
            labels=case_plan.labels,
            kind=case_plan.kind,
            default_kind=default_kind,
            selection=selection,
        )

    def _get_default_kind(self, data: str) -> Kind | None:
        """Return the kind that all workloads on `data` expect, or None if they disagree."""
        kinds = {
            self._workloads[case.workload].kind for case in self._request.plan.cases if case.data == data
        }
        return kinds.pop() if len(kinds) == 1 else None


def _validate_unique_names(case_plans: list[CasePlan]) -> None:
    # The names become directories, and macOS compares those without regard to case.
    [(name, use_count)] = Counter(case.title.casefold() for case in case_plans).most_common(1)
    if use_count > 1:
        raise InputError(f"name: {use_count} cases are called '{name}'. Give each a unique name.")


def _validate_engine_names(key: str, engines: list[str], workload: Workload) -> None:
    for engine in engines:
        if engine not in workload.engines:
            raise InputError(f"{key}: '{engine}' is unknown. {format_suggestion(engine, workload.engines)}")


def _validate_data_keys(case_plan: CasePlan, workload: Workload) -> None:
    if workload.kind and case_plan.data is None:
        hint = " If it takes none, add WORKLOAD = Workload(kind=None) to its file." if workload.file else ""
        raise InputError(f"data is missing.{hint}")
    has_dependent_keys = bool(case_plan.labels or case_plan.dump_selection())
    if (not workload.kind and case_plan.data is not None) or (has_dependent_keys and not case_plan.data):
        may_take_data = workload.kind or workload.is_data_optional
        raise InputError("data is missing." if may_take_data else f"data: {case_plan.workload} takes none.")


def _is_on_shared_storage(case_plan: CasePlan) -> bool:
    locations = [location for location in (case_plan.data, case_plan.labels) if location]
    has_prefix = [location.startswith(CLUSTER_PATH_PREFIX) for location in locations]
    if any(has_prefix) and not all(has_prefix):
        raise InputError(
            f"The data and its labels must both be on the cluster, with {CLUSTER_PATH_PREFIX}, or neither."
        )
    return any(has_prefix)


def _resolve_warmups(warmups: Warmups, workload: Workload, engines: list[str]) -> Warmups:
    """A script gets one warm-up by default: each run starts new JVMs, so more would not change its times."""
    if warmups == "auto" and any(workload.engines[engine].is_script for engine in engines):
        return 1
    return warmups
