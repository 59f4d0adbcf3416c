"""Arranging an overview's cases into lines along its x axis. Each engine is taken at its largest size."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from math import nan
from typing import Any

import pandas as pd

from harness.analysis.series import PHASES, Point, Timer
from harness.config.overviews import Overview, get_case_coordinates, parse_metric
from harness.report.model import Curve
from harness.stats.intervals import Estimate, estimate_mean
from harness.stats.sample import Sample

XValue = float | str

# These keys are shown in notes. They contain a space, so that they cannot collide with a parameter's name.
DATA_KEY = "the data"
CASE_KEY = "the case"
# By the value of `across`: the coordinates that change with it by definition.
DEPENDENT_KEYS = {
    "items": ("first", "every"),
    "first": ("items",),
    "every": ("items",),
    "data": (DATA_KEY, "items", "features"),
    "drop_bands": ("features",),
}


@dataclass(frozen=True, eq=False)
class OverviewPoint:
    """One case on one engine."""

    curve: Curve
    line_name: str  # as in the plan
    coordinates: dict[str, Any]

    @property
    def largest(self) -> Point:
        return self.curve.series.points[-1]

    @property
    def engine_label(self) -> str:
        return f"{self.curve.series.engine_name} on {self.largest.cell.size_name}"

    def find_timer(self, value_name: str) -> Timer | None:
        """Return the timer called `value_name`. Except for a script, `work` may be a recorded value."""
        return next((timer for timer in (*PHASES, *self.curve.timers) if timer == value_name), None)

    def estimate_metric(self, metric: str) -> Estimate:
        """Evaluate a `metric` such as `fit` or `max of accuracy`. Return NaN if the runs lack it."""
        statistic, name = parse_metric(metric)
        runs = self.largest.runs
        timer = self.find_timer(name)
        column = f"{timer}_s" if timer else name
        if column not in runs or runs.empty or not pd.api.types.is_numeric_dtype(runs[column]):
            return Estimate(nan)
        values = runs[column].astype(float)
        if statistic == "sum" and len(runs) < self.curve.source.manifest.plan.runs:
            return Estimate(nan)  # a sum with missing runs would be misleadingly low
        if statistic != "mean":
            return Estimate(float(getattr(values, statistic)(skipna=False)))
        if timer:
            return estimate_mean(self.largest.samples[timer])
        # A score depends only on its seed, so each run is an independent observation.
        run_numbers = runs["run"].to_numpy(int)
        return estimate_mean(Sample(values.to_numpy(), run_numbers, rounds=run_numbers))


@dataclass(frozen=True)
class OverviewLine:
    """The points of one line of an overview's figure, in their order along the x axis."""

    name: str  # as published values refer to it
    label: str  # the name, with the display name of a case
    engine_label: str
    points: dict[XValue, OverviewPoint]

    def list_varying_keys(self, across: str) -> list[str]:
        """Return the coordinates that differ between the points, except those that restate `across`."""
        all_coordinates = [point.coordinates for point in self.points.values()]
        first = all_coordinates[0]
        ignored_keys = {across, CASE_KEY, "data", *DEPENDENT_KEYS.get(across, ())}  # DATA_KEY covers `data`
        keys = dict.fromkeys(key for other in all_coordinates for key in other if key not in ignored_keys)
        return [key for key in keys if any(other.get(key) != first.get(key) for other in all_coordinates)]


def build_lines(overview: Overview, curves: Sequence[Curve]) -> list[OverviewLine]:
    """Arrange the `curves` of one result set. A line is split if two of its points have the same x value."""
    points = [
        OverviewPoint(curve, line_name, _get_coordinates(curve))
        for line_name, case_names in overview.cases.items()
        for case_name in dict.fromkeys(case_names)
        for curve in curves
        if curve.series.case == case_name
    ]
    x_values = _to_x_values([point.coordinates[overview.across] for point in points])
    x_by_point = dict(zip(points, x_values, strict=True))
    keys = _find_distinguishing_keys(x_by_point, overview.across)
    points_by_line: dict[tuple[str, str], dict[XValue, OverviewPoint]] = {}
    for point, x in x_by_point.items():
        points_by_line.setdefault((_format_line_name(point, keys), point.engine_label), {})[x] = point
    x_order = sort_x_values(x_values)
    lines = []
    for (name, engine_label), line_points in points_by_line.items():
        first = next(iter(line_points.values()))
        case_label = first.curve.source.get_case_label(first.curve.series.case)
        label = _format_line_name(
            replace(first, coordinates=first.coordinates | {CASE_KEY: case_label}), keys
        )
        sorted_points = {x: line_points[x] for x in x_order if x in line_points}
        lines.append(OverviewLine(name, label, engine_label, sorted_points))
    return lines


def sort_x_values(x_values: Sequence[XValue]) -> list[XValue]:
    """Return the distinct `x_values`: numbers in ascending order, categories in the order of the plan."""
    distinct = list(dict.fromkeys(x_values))
    return distinct if any(isinstance(x, str) for x in distinct) else sorted(distinct)


def _get_coordinates(curve: Curve) -> dict[str, Any]:
    dataset = curve.source.manifest.data[curve.series.case]
    item_count, *item_shape = dataset.used_shape or [0]
    used_shape = [item_count * curve.series.points[-1].cell.copies, *item_shape]
    coordinates = get_case_coordinates(curve.case_plan.to_dict(), used_shape)
    return coordinates | {DATA_KEY: dataset.name, CASE_KEY: curve.series.case}


def _to_x_values(values: Sequence[Any]) -> Sequence[XValue]:
    if not any(isinstance(value, bool) for value in values):
        with suppress(TypeError, ValueError):  # Spark settings are strings, even if they are numeric
            return list(map(float, values))
    return list(map(str, values))


def _find_distinguishing_keys(x_by_point: dict[OverviewPoint, XValue], across: str) -> list[str]:
    """Greedily choose coordinates for the line names, until no two points share a line and an x value."""

    def count_distinct(keys: list[str]) -> int:
        return len(
            {(_format_line_name(point, keys), point.engine_label, x) for point, x in x_by_point.items()}
        )

    # Subsets of different data sets must not share a line, even if their sizes differ.
    sizes = {(point.coordinates[DATA_KEY], x) for point, x in x_by_point.items()}
    has_subsets_of_several = 1 < len({dataset for dataset, _ in sizes}) < len(sizes)
    keys = [DATA_KEY] if across == "items" and has_subsets_of_several else []
    for key in dict.fromkeys(key for point in x_by_point for key in point.coordinates):
        if count_distinct([*keys, key]) > count_distinct(keys):
            keys.append(key)
    return keys


def _format_line_name(point: OverviewPoint, keys: Sequence[str]) -> str:
    parts = [point.line_name]
    for key in keys:
        if key in point.coordinates:
            value = point.coordinates[key]
            is_self_describing = isinstance(value, str) and "." not in key  # a Spark setting needs its key
            parts.append(value if is_self_describing else f"{key}={value}")
    return ", ".join(filter(None, parts))
