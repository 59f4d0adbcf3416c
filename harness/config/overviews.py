"""The report options of a plan: overviews, which compare several cases, and a paper's published values."""

from collections.abc import Mapping, Sequence
from itertools import chain
from math import prod
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from harness.paths import shorten_locations
from workloads.data.selection import Selection
from workloads.errors import InputError, format_suggestion
from workloads.validation import UserModel

STATISTICS = ("mean", "min", "max", "sum", "std", "sem")  # names of pandas aggregations
MAX_METRICS = 12

CaseNames = Annotated[list[str], BeforeValidator(lambda names: names if isinstance(names, list) else [names])]


class Published(UserModel):
    """Values from a paper, which the report shows beside the measured ones."""

    source: str
    notes: list[str] = []
    at: list[float | str] | None = None  # the x value of each list item in `figures`; default: 1, 2, ...
    figures: dict[str, dict[str, list[float]]] = {}  # by engine or line name, then by metric

    @model_validator(mode="after")
    def _validate_lengths(self) -> Self:
        for line, metrics in self.figures.items():
            for name, values in metrics.items():
                if self.at and len(values) != len(self.at):
                    raise ValueError(
                        f"{line} has {len(values)} values of {name}, but `at` has {len(self.at)}"
                    )
        return self

    def get_values(self, line: str, name: str) -> dict[Any, float]:
        """Return the published values of metric `name` on `line`, keyed by x value."""
        values = self.figures.get(line, {}).get(name, [])
        return dict(zip(self.at or range(1, len(values) + 1), values, strict=False))


class Overview(UserModel):
    """A table and charts of the metrics in `show`, over the cases' values of `across`."""

    name: str = Field(min_length=1, max_length=60)
    title: str | None = None
    cases: dict[str, CaseNames] = Field(min_length=1)  # by line name, which may be empty
    across: str
    axis: str | None = None
    show: dict[str, str] = Field(min_length=1, max_length=MAX_METRICS)  # metrics by heading
    decimals: int | None = Field(None, ge=0, le=12)  # default: enough for four significant digits
    published: Published | None = None

    @field_validator("cases", mode="before")
    @classmethod
    def _accept_unnamed_line(cls, cases: Any) -> Any:
        return cases if isinstance(cases, dict) else {"": cases}

    @field_validator("show", mode="before")
    @classmethod
    def _add_default_headings(cls, show: Any) -> Any:
        if isinstance(show, dict):
            return show
        metrics = show if isinstance(show, list) else [show]
        return {str(metric): metric for metric in metrics}

    @model_validator(mode="after")
    def _validate_metrics(self) -> Self:
        metrics = [parse_metric(text) for text in self.show.values()]
        for statistic, value_name in metrics:
            if not value_name:
                raise ValueError("show: name fit, predict or a recorded value")
            if metrics.count((statistic, value_name)) > 1:
                raise ValueError(f"show: the {statistic} of {value_name} is listed twice")
            if statistic not in STATISTICS:
                raise ValueError(f"show: '{statistic}' is unknown. Use one of {', '.join(STATISTICS)}")
        if self.published:
            for heading in chain.from_iterable(self.published.figures.values()):
                if heading not in self.show:
                    raise ValueError(f"published: '{heading}' is not a heading in `show`")
        return self


def parse_metric(text: str) -> tuple[str, str]:
    """Split `max of accuracy` into the statistic and the value's name. The default statistic is the mean."""
    statistic, _, value_name = text.rpartition(" of ")
    return statistic.strip() or "mean", value_name.strip()


def get_case_coordinates(case: Mapping[str, Any], used_shape: Sequence[int]) -> dict[str, Any]:
    """Return the values that `across` can name for a resolved case: its settings, its data and its size."""
    coordinates: dict[str, Any] = case["params"] | (case.get("spark") or {})
    if location := case.get("data"):
        coordinates.setdefault("data", shorten_locations([location])[location])
        for key in Selection.model_fields:
            if case.get(key) is not None:
                coordinates.setdefault(key, case[key])
        coordinates.setdefault("items", used_shape[0])
        coordinates.setdefault("features", prod(used_shape[1:]))
    return coordinates


def resolve_overview_cases(
    overviews: Sequence[Overview], expanded_names: Mapping[str, list[str]]
) -> list[Overview]:
    """Replace each case name in `overviews` by the names of the cases that run for it.

    `expanded_names` maps a name in the plan file to those names: several for a grid, and none for a case
    that is not run. Lines and overviews without cases are dropped. Raises InputError for an unknown case
    or a duplicate overview name.
    """
    overview_names = [overview.name for overview in overviews]
    replacements = {name: [name] for name in chain.from_iterable(expanded_names.values())}
    replacements.update(expanded_names)
    resolved_overviews = []
    for overview in overviews:
        if overview_names.count(overview.name) > 1:
            raise InputError(f"overviews: the name '{overview.name}' is used twice. Give each a unique name.")
        for name in chain.from_iterable(overview.cases.values()):
            if name not in replacements:
                suggestion = format_suggestion(name, expanded_names)
                raise InputError(f"overview '{overview.name}': there is no case '{name}'. {suggestion}")
        cases = {}
        for line, names in overview.cases.items():
            if resolved_names := [resolved for name in names for resolved in replacements[name]]:
                cases[line] = resolved_names
        if cases:
            resolved_overviews.append(overview.model_copy(update={"cases": cases}))
    return resolved_overviews


def validate_across_key(overview: Overview, coordinates_by_case: Mapping[str, Mapping[str, Any]]) -> None:
    """Raise InputError if a case of `overview` has no coordinate with the name in `across`."""
    for name in chain.from_iterable(overview.cases.values()):
        if overview.across not in coordinates_by_case[name]:
            raise InputError(
                f"overview '{overview.name}': across: case '{name}' has no '{overview.across}'. "
                f"{format_suggestion(overview.across, coordinates_by_case[name])}"
            )
