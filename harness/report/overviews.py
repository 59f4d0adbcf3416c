"""The table and the figures of each overview in a plan."""

import textwrap
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from math import isnan, nan
from pathlib import PurePath
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator, NullLocator

from harness.analysis.flags import format_case_flags, format_cell_flags
from harness.analysis.swept_settings import get_item_count
from harness.config.overviews import Overview, Published, parse_metric
from harness.report.charts import get_style, scale_time_axis
from harness.report.columns import Column, format_exact, format_mean_and_std
from harness.report.contents import OVERVIEW_SECTION
from harness.report.escaping import build_file_name
from harness.report.model import Curve, FigureSpec, build_notes, list_timer_notes, list_timers
from harness.report.overview_lines import DATA_KEY, OverviewLine, XValue, build_lines, sort_x_values
from harness.report.table_layout import ReportTable, group_separately
from harness.report.tables import MEAN_AND_STD, build_setting_columns
from workloads.plotting import COLOURS, Plot, add_legend, create_axes, find_plot_set, set_integer_ticks

PLOTTED_STATISTICS = ("mean", "sum")
MAX_LINEAR_ITEM_RATIO = 30  # of the largest to the smallest data size, from which the axis is logarithmic
MAX_TICK_CHARACTERS = 50  # in one line below the axes
MAX_WORKLOAD_NAME_LENGTH = 50
DATA_UNITS = {"first": "items", "every": "stride in items", "features": "count"}


class OverviewRenderer:
    """Builds the table and the figures of `overview` from the `curves` of one result set."""

    def __init__(self, overview: Overview, curves: Sequence[Curve]) -> None:
        self._overview = overview
        self._published = overview.published or Published(source="")
        self._x_label = overview.axis or overview.across
        self._lines = build_lines(overview, curves)
        self._points = [point for line in self._lines for point in line.points.values()]
        self._curves = [point.curve for point in self._points]
        self._x_values = sort_x_values([x for line in self._lines for x in line.points])
        self._engine_labels = list(dict.fromkeys(line.engine_label for line in self._lines))
        case_flags = {format_case_flags(row) for curve in self._curves for row in curve.rows.values()}
        self._has_mixed_case_flags = len(case_flags) > 1
        source = curves[0].source
        self._build_file_name = partial(build_file_name, overview.name, "overview", source.label)
        self._subject = source.append_label(overview.title or overview.name)

    def list_problems(self) -> list[str]:
        """Return a message for each metric that has no value, and each published line that is not shown."""
        matched_names = self._find_published_lines()
        problems = [
            f"{self._subject}: no counted run has a value for {metric}."
            for metric in self._overview.show.values()
            if not self._has_values(metric)
        ]
        problems += [
            f"{self._subject}: the published figures of '{name}' match no line and x value."
            for name in self._published.figures
            if name not in matched_names
        ]
        return problems

    def build_table(self) -> ReportTable:
        """Return the table. With one metric, each line is a column; with several, each point is a row."""
        if len(self._overview.show) == 1 and len(self._lines) > 1:
            [heading] = self._overview.show
            caption = f"{self._subject}: {heading}."
            key_columns = {self._x_label: self._format_x_values(self._x_values)}
            groups = [
                (
                    self._format_line_label(line),
                    self._build_columns(heading, [(line, x) for x in self._x_values]),
                )
                for line in self._lines
            ]
        else:
            caption = f"{self._subject}."
            entries = [(line, x) for x in self._x_values for line in self._lines if x in line.points]
            key_columns = {self._x_label: self._format_x_values([x for _, x in entries])}
            if len(self._lines) > 1:
                key_columns["Line"] = [self._format_line_label(line) for line, _ in entries]
            key_columns["Runs"] = [str(len(line.points[x].largest.runs)) for line, x in entries]
            setting_columns = build_setting_columns([line.points[x].curve for line, x in entries])
            setting_columns.pop(self._overview.across, None)
            groups = group_separately(setting_columns)
            groups += [(heading, self._build_columns(heading, entries)) for heading in self._overview.show]
        if self._find_published_lines():
            caption += f" Compared with {self._published.source}."
        statistics, value_names = zip(*map(parse_metric, self._overview.show.values()), strict=True)
        notes = [
            *([f"Means are shown as {MEAN_AND_STD}."] if "mean" in statistics else []),
            *self._describe_setup(value_names),
            *build_notes(self._curves, has_symbols=True, has_mixed_case_flags=self._has_mixed_case_flags),
            *self._published.notes,
        ]
        return ReportTable(self._build_file_name("table"), caption, [("", key_columns), *groups], notes)

    def list_figures(self) -> Iterator[FigureSpec]:
        """Yield a figure for each mean or sum that has values, if there are at least two x values."""
        if len(self._x_values) < 2:
            return
        for heading, metric in self._overview.show.items():
            statistic, value_name = parse_metric(metric)
            if statistic in PLOTTED_STATISTICS and self._has_values(metric):
                file_name = self._build_file_name(metric.replace(" of ", " "))
                draw = partial(self._draw_metric, heading)
                notes = self._describe_setup([value_name])
                yield FigureSpec(OVERVIEW_SECTION, file_name, self._subject, self._curves, draw, notes)

    def _describe_setup(self, value_names: Sequence[str]) -> list[str]:
        dataset_names = dict.fromkeys(point.coordinates[DATA_KEY] for point in self._points)
        setup = f"Data: {'; '.join(dataset_names)}."
        if len(self._engine_labels) == 1:
            setup += f" Engine: {self._engine_labels[0]}."
        notes = [setup, *list_timer_notes(filter(self._is_time, value_names))]
        across = self._overview.across
        if keys := dict.fromkeys(key for line in self._lines for key in line.list_varying_keys(across)):
            notes.append(f"These also vary along a line: {', '.join(keys)}.")
        return notes

    def _is_time(self, value_name: str) -> bool:
        return any(point.find_timer(value_name) for point in self._points)

    def _format_x_values(self, x_values: Sequence[XValue]) -> Column:
        numbers = [float(f"{x:.12g}") for x in x_values if not isinstance(x, str)]
        return format_exact(numbers) if numbers else list(map(str, x_values))

    def _append_unit(self, label: str, name: str) -> str:
        """Append the unit of the setting or value `name`, if it is known and `label` has none."""
        curve = self._curves[0]
        plot_set = find_plot_set(curve.case_plan.workload)
        units = {**DATA_UNITS, "items": _get_item_unit(curve), **(plot_set.units if plot_set else {})}
        unit = "s" if self._is_time(name) or name.endswith("_s") else units.get(name)
        return f"{label} ({unit})" if unit and "(" not in label else label

    def _find_published_lines(self) -> set[str]:
        """Return the names of the lines that have a published value at one of their x values."""
        return {
            line.name
            for line in self._lines
            for heading in self._overview.show
            if line.points.keys() & self._published.get_values(line.name, heading)
        }

    def _has_values(self, metric: str) -> bool:
        return any(not isnan(point.estimate_metric(metric).value) for point in self._points)

    def _format_line_label(self, line: OverviewLine) -> str:
        if line.name and len(self._engine_labels) > 1:
            return f"{line.label} ({line.engine_label})"
        return line.label or line.engine_label

    def _build_columns(
        self, heading: str, entries: Sequence[tuple[OverviewLine, XValue]]
    ) -> dict[str, Column]:
        metric = self._overview.show[heading]
        statistic, value_name = parse_metric(metric)
        points = [line.points.get(x) for line, x in entries]
        values = [point.estimate_metric(metric).value if point else nan for point in points]
        deviations = [
            point.estimate_metric(f"std of {value_name}").value if point and statistic == "mean" else nan
            for point in points
        ]
        measured = format_mean_and_std(values, deviations, self._overview.decimals)
        for index, point in enumerate(points):
            if point:
                row = point.curve.rows[point.largest]
                case_symbols = format_case_flags(row) if self._has_mixed_case_flags else ""
                measured[index] += case_symbols + format_cell_flags(row)
        published = [self._published.get_values(line.name, heading).get(x, nan) for line, x in entries]
        if all(map(isnan, published)):
            return {statistic.capitalize(): measured}
        return {"Ours": measured, "Paper": format_exact(published)}

    def _draw_metric(self, heading: str) -> Plot:
        metric = self._overview.show[heading]
        statistic, value_name = parse_metric(metric)
        is_time = self._is_time(value_name)
        y_label = f"{heading.capitalize()} time" if is_time and heading == metric else heading
        figure, axes = create_axes("", self._append_unit(y_label, value_name))
        is_categorical = isinstance(self._x_values[0], str)
        legend: dict[str, Artist] = {}
        plotted_values: list[float] = []
        for index, line in enumerate(self._lines):
            values, low, high = np.array([point.estimate_metric(metric) for point in line.points.values()]).T
            if np.isnan(values).all():
                continue
            positions: Any = [self._x_values.index(x) if is_categorical else x for x in line.points]
            line_style = "-" if index < len(COLOURS) else "--"
            container = axes.errorbar(
                positions,
                values,
                np.abs([values - low, high - values]),
                ls="" if is_categorical else line_style,
                mfc="none",
                **get_style(index),
            )
            legend[self._format_line_label(line)] = container.lines[0]
            plotted_values += [value for value in values if not isnan(value)]
        if is_time:
            scale_time_axis(axes, "y", np.array(plotted_values))
        self._scale_x_axis(axes)
        add_legend(figure, legend)
        caption = (
            "Sums over the runs." if statistic == "sum" else "Means, with 95% intervals where available."
        )
        return Plot(heading, caption, figure)

    def _scale_x_axis(self, axes: Axes) -> None:
        across = self._overview.across
        numbers = [x for x in self._x_values if not isinstance(x, str)]
        label = "Data size" if self._x_label == "items" else self._x_label
        axes.set_xlabel(self._append_unit(label, across) if numbers else label)
        if not numbers:
            line_length = max(8, MAX_TICK_CHARACTERS // len(self._x_values))
            names = [textwrap.fill(str(x), line_length) for x in self._x_values]
            axes.set_xticks(range(len(names)), names)
            axes.set_xlim(-0.5, len(names) - 0.5)
        elif across in ("items", "first"):
            _scale_item_axis(axes, numbers[0], numbers[-1])
        elif all(float(x).is_integer() for x in numbers):
            set_integer_ticks(axes, list(map(int, numbers)))


def create_overview_renderers(curves: Sequence[Curve]) -> list[OverviewRenderer]:
    """Return a renderer for each overview. All `curves` must belong to one result set.

    If the plan sweeps the data's size and has no overview across it, each such workload gets one.
    """
    overviews = [Overview(**overview) for overview in curves[0].source.manifest.plan.overviews]
    if not any(overview.across in ("items", "first", "every") for overview in overviews):
        overviews += _create_size_overviews(curves)
    return [OverviewRenderer(overview, curves) for overview in overviews]


def _create_size_overviews(curves: Sequence[Curve]) -> Iterator[Overview]:
    """A case takes part if another has the same settings and a different item count."""
    curves_by_settings = defaultdict(list)
    for curve in curves:
        case = curve.case_plan
        curves_by_settings[case.workload, repr(case.params), repr(case.spark)].append(curve)
    curves_by_workload: dict[str, list[Curve]] = defaultdict(list)
    for (workload, *_), group in curves_by_settings.items():
        if len(set(map(_count_items, group)) - {None}) > 1:
            curves_by_workload[PurePath(workload).stem] += filter(_count_items, group)
    for workload, swept_curves in curves_by_workload.items():
        if timers := list_timers(swept_curves):
            yield Overview(
                name=f"{workload[:MAX_WORKLOAD_NAME_LENGTH]}-by-size",
                title="Time against data size",
                cases={"": [curve.series.case for curve in swept_curves]},
                across="items",
                show={f"{timer.capitalize()} time (s)": timer for timer in timers},
            )


def _count_items(curve: Curve) -> int | None:
    return get_item_count(curve.case_plan.to_dict(), curve.source.manifest.data[curve.series.case].to_dict())


def _get_item_unit(curve: Curve) -> str:
    dataset = curve.source.manifest.data[curve.series.case].to_dict()
    if dataset.get("view") == "images":
        return "images"
    return "pixels" if dataset.get("kind") == "scene" else "rows"


def _scale_item_axis(axes: Axes, smallest: float, largest: float) -> None:
    if largest >= MAX_LINEAR_ITEM_RATIO * smallest:
        axes.set_xscale("log")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 3) if largest < 1000 * smallest else (1,)))
        axes.xaxis.set_minor_locator(NullLocator())
        axes.set_xlabel(axes.get_xlabel().replace(")", ", log scale)"))
    else:
        axes.set_xlim(0, 1.05 * largest)
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=True))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
