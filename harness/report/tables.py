"""A case's tables, laid out as in Haut et al. (2016), and the table of a sweep's settings."""

from collections.abc import Iterable, Iterator, Sequence
from math import isnan, nan

import pandas as pd

from harness.analysis.flags import format_case_flags, format_cell_flags
from harness.analysis.series import TIMERS
from harness.analysis.swept_settings import format_setting
from harness.config.overviews import Published, parse_metric
from harness.formatting import count_decimals
from harness.report.columns import (
    MISSING,
    Column,
    format_exact,
    format_mean_and_std,
    format_percentages,
    format_significant,
    format_with_ranges,
)
from harness.report.escaping import build_file_name
from harness.report.model import CaseGroup, Curve, SummaryRow, build_notes, list_timer_notes, list_timers
from harness.report.table_layout import ColumnGroup, ReportTable, group_separately
from workloads.plotting import PlotSet

MAX_ENGINES_PER_TABLE = 4
MAX_OUTPUT_ROWS = 32
MEAN_AND_STD = "mean ± standard deviation over the runs"


def create_case_table(
    name: str, caption: str, groups: list[ColumnGroup], curves: Sequence[Curve], notes: Sequence[str] = ()
) -> ReportTable:
    """Return a table of `curves` of one case, with its swept settings and the notes on its flags."""
    key_group, *other_groups = groups
    row_count = len(next(iter(key_group[1].values())))
    setting_columns = {
        curve.source.append_label(setting): [format_setting(value)] * row_count
        for curve in curves
        for setting, value in curve.swept_settings.items()
    }
    all_groups = [key_group, *group_separately(setting_columns), *other_groups]
    return ReportTable(name, caption, all_groups, [*notes, *build_notes(curves, has_symbols=True)])


def build_setting_columns(curves: Sequence[Curve]) -> dict[str, Column]:
    """Return a column for each swept setting, with a row for each of the `curves` of one result set."""
    settings = dict.fromkeys(setting for curve in curves for setting in curve.swept_settings)
    return {name: [format_setting(curve.swept_settings[name]) for curve in curves] for name in settings}


def build_timing_table(case: CaseGroup, curve: Curve, plot_set: PlotSet) -> ReportTable:
    """Tabulate the mean and standard deviation of the times and scores, as in the paper's Tables 1 and 2."""
    rows = list(curve.rows.values())
    groups = group_separately(_build_time_columns(rows, curve.timers))
    notes = list_timer_notes(curve.timers)
    for name, heading in plot_set.select_scores(curve.build_plot_input()).items():
        column = _format_statistics(rows, name)
        if MISSING in column and name in plot_set.derived_scores:
            column = _format_derived_score(curve, plot_set, name)
        if set(column) != {MISSING}:
            groups.append(("", {heading: column}))
            if name in plot_set.score_notes:
                notes.append(plot_set.score_notes[name])
    key_columns = _build_size_column(curve) | {"Runs": [str(row["runs"]) for row in rows]}
    name = case.build_file_name("table", curve.name)
    caption = f"{case.describe_curve(curve)}: {MEAN_AND_STD}."
    return create_case_table(name, caption, [("", key_columns), *groups], [curve], notes)


def _format_derived_score(curve: Curve, plot_set: PlotSet, name: str) -> Column:
    attempts = curve.source.results.attempts
    compute_score = plot_set.derived_scores[name]
    all_scores = [
        pd.Series([compute_score(attempts[index].details) for index in point.runs.index], dtype=float)
        for point in curve.rows
    ]
    return format_mean_and_std(
        [scores.mean(skipna=False) for scores in all_scores], [scores.std() for scores in all_scores]
    )


def build_sweep_table(curves: Sequence[Curve]) -> ReportTable | None:
    """Tabulate the times of all cells of one result set beside its swept settings, if it has both."""
    cells = [(curve, point, row) for curve in curves for point, row in curve.measured_rows.items()]
    if not (cells and curves[0].swept_settings):
        return None
    source = curves[0].source
    rows = [row for _, _, row in cells]
    key_columns = {
        "Case": [source.get_case_label(row["case"]) + format_case_flags(row) for row in rows],
        "Engine": [curve.series.engine_name for curve, _, _ in cells],
        "Size": [point.cell.size_name + format_cell_flags(row) for _, point, row in cells],
    }
    timers = list_timers(curves)
    columns = build_setting_columns([curve for curve, _, _ in cells]) | _build_time_columns(rows, timers)
    return ReportTable(
        build_file_name("cases", "table", source.label),
        f"{source.append_label('Times by swept setting')}: {MEAN_AND_STD}.",
        [("", key_columns), *group_separately(columns)],
        [*list_timer_notes(timers), *build_notes(curves, has_symbols=True, has_mixed_case_flags=True)],
    )


def build_engine_tables(case: CaseGroup) -> Iterator[ReportTable]:
    """Tabulate the times of the engines side by side, as in the paper's Table 3."""
    all_curves = case.measured_curves
    if len(all_curves) < 2:
        return
    for start in range(0, len(all_curves), MAX_ENGINES_PER_TABLE):
        curves = all_curves[start : start + MAX_ENGINES_PER_TABLE]
        sizes = sorted({point.cell.size for curve in curves for point in curve.rows})
        has_mixed_units = len({curve.size_unit for curve in curves}) > 1
        size_heading = "Size" if has_mixed_units else curves[0].size_unit.capitalize()
        groups = [("", {size_heading: list(map(str, sizes))})]
        for curve in curves:
            rows_by_size = {point.cell.size: row for point, row in curve.measured_rows.items()}
            rows = [rows_by_size.get(size, {}) for size in sizes]
            columns = {}
            for timer in curve.timers:
                columns[timer.capitalize()] = [
                    text + format_cell_flags(row)
                    for text, row in zip(_format_statistics(rows, timer), rows, strict=True)
                ]
            groups.append((f"{curve.label} ({curve.size_unit})" if has_mixed_units else curve.label, columns))
        part_number = str(start // MAX_ENGINES_PER_TABLE + 1) if start else ""
        name = case.build_file_name("table", "engines", part_number)
        caption = f"{case.label}: times in seconds by engine, as {MEAN_AND_STD}."
        yield create_case_table(name, caption, groups, curves, list_timer_notes(list_timers(curves)))


def build_speedup_table(case: CaseGroup, curve: Curve) -> ReportTable:
    """Tabulate each size's speed-up with its interval, and the efficiency of the fit and the work."""
    rows = list(curve.rows.values())
    series = curve.series
    groups = [("", _build_size_column(curve))]
    for timer in curve.timers:
        speedups, lows, highs = (
            _get_values(rows, f"{timer}_speedup{suffix}") for suffix in ("", "_ci_low", "_ci_high")
        )
        smallest = min((speedup for speedup in speedups if speedup > 0), default=1)
        decimals = max(2, count_decimals(smallest) - 1)
        speedup_column, interval_column = format_with_ranges(speedups, lows, highs, decimals)
        columns = {
            "Time (s)": _format_statistics(rows, timer),
            "Speed-up": speedup_column,
            "95% interval": ["base", *interval_column[1:]],
        }
        if timer != "predict":
            columns["Efficiency"] = format_percentages(_get_values(rows, f"{timer}_efficiency"))
        groups.append((timer.capitalize(), columns))
    scaling = (
        "in throughput (weak scaling)" if series.is_weak_scaling else "on the same data (strong scaling)"
    )
    caption = (
        f"{case.describe_curve(curve)}: times as {MEAN_AND_STD}, and speed-up relative to "
        f"{series.base.cell.size_name}, {scaling}."
    )
    if len({tuple(point.runs["run"]) for point in series.measured_points}) > 1:
        caption += " It uses only the runs that both sizes have, and so is not the ratio of these means."
    name = case.build_file_name("table", "speed-up", curve.name)
    return create_case_table(name, caption, groups, [curve], list_timer_notes(curve.timers))


def build_cost_table(case: CaseGroup) -> ReportTable:
    """Tabulate the node-hours of one run of each cell, and their price if the cluster has one."""
    curves = case.measured_curves
    cells = [(curve, point, row) for curve in curves for point, row in curve.measured_rows.items()]
    rows = [row for _, _, row in cells]
    key_columns = {
        "Engine": [curve.label for curve, _, _ in cells],
        "Size": [point.cell.size_name + format_cell_flags(row) for _, point, row in cells],
    }
    columns = {"Node-hours": format_significant(_get_values(rows, "node_hours"))}
    costs = _get_values(rows, "cost")
    if not all(map(isnan, costs)):
        currencies = (curve.source.results.spent.currency for curve, _, _ in cells)
        amounts = zip(format_significant(costs), currencies, strict=True)
        columns["Cost"] = [f"{amount} {currency}".strip() for amount, currency in amounts]
    run = "fit and predict" if all("predict" in curve.timers for curve in curves) else "run"
    caption = f"{case.label}: the cost of one {run}, on the workers that it uses."
    name = case.build_file_name("table", "cost")
    return create_case_table(name, caption, [("", key_columns), ("", columns)], curves)


def build_output_table(case: CaseGroup, curve: Curve, file_name: str, caption: str) -> ReportTable:
    """Tabulate the first rows of the workload's CSV output `file_name`."""
    frame = curve.build_plot_input().load_table(file_name)
    columns = {}
    for heading, values in frame.head(MAX_OUTPUT_ROWS).items():
        is_float = pd.api.types.is_float_dtype(values)
        columns[str(heading).capitalize()] = (
            format_exact(list(values)) if is_float else list(map(str, values))
        )
    setting_columns = build_setting_columns([curve] * min(len(frame), MAX_OUTPUT_ROWS))
    notes = build_notes([curve])
    if len(frame) > MAX_OUTPUT_ROWS:
        notes.append(f"The first {MAX_OUTPUT_ROWS} of {len(frame):,} rows of {file_name}.")
    name = case.build_file_name("table", file_name.removesuffix(".csv"), curve.source.label)
    groups = [("", columns), *group_separately(setting_columns)]
    return ReportTable(name, f"{case.describe_curve(curve)}: {caption}", groups, notes)


def build_published_tables(case: CaseGroup) -> Iterator[ReportTable]:
    """Tabulate the measured means next to the plan's `published` values, for each engine that has any."""
    for curve in case.measured_curves:
        if not curve.case_plan.published:
            continue
        published = Published(**curve.case_plan.published)
        engine = curve.series.engine
        metrics = published.figures.get(engine)
        if not metrics:
            continue
        groups = [("", _build_size_column(curve))]
        for metric in metrics:
            unit = " (s)" if metric.endswith(TIMERS) else ""
            groups.append(
                (
                    metric.capitalize() + unit,
                    _build_published_columns(curve, metric, published.get_values(engine, metric)),
                )
            )
        yield create_case_table(
            case.build_file_name("table", "published", curve.name),
            f"{case.describe_curve(curve)}: our means compared with {published.source}.",
            groups,
            [curve],
            published.notes,
        )


def _build_published_columns(
    curve: Curve, metric: str, published_by_size: dict[int, float]
) -> dict[str, Column]:
    """A ratio is shown only where both values are for the same data."""
    statistic, value_name = parse_metric(metric)
    measured_values = _get_values(curve.rows.values(), f"{value_name}_{statistic}")
    published_values = [published_by_size.get(point.cell.size, nan) for point in curve.rows]
    ratios = []
    for (point, row), measured, published in zip(
        curve.rows.items(), measured_values, published_values, strict=True
    ):
        has_same_data = not row["stand_in"] and point.cell.copies == 1
        ratios.append(measured / published if published and has_same_data else nan)
    deviations = [
        row.get(f"{value_name}_std", nan) if statistic == "mean" else nan for row in curve.rows.values()
    ]
    columns = {
        "Ours": format_mean_and_std(measured_values, deviations),
        "Paper": format_exact(published_values),
        "Ours/paper": format_significant(ratios),
    }
    return {
        heading: column
        for heading, column in columns.items()
        if heading == "Paper" or set(column) != {MISSING}
    }


def _build_time_columns(rows: Sequence[SummaryRow], timers: Iterable[str]) -> dict[str, Column]:
    return {f"{timer.capitalize()} (s)": _format_statistics(rows, timer) for timer in timers}


def _format_statistics(rows: Sequence[SummaryRow], name: str) -> Column:
    return format_mean_and_std(_get_values(rows, f"{name}_mean"), _get_values(rows, f"{name}_std"))


def _get_values(rows: Iterable[SummaryRow], column: str) -> list[float]:
    return [row.get(column, nan) for row in rows]


def _build_size_column(curve: Curve) -> dict[str, Column]:
    sizes = [f"{point.cell.size}{format_cell_flags(row)}" for point, row in curve.rows.items()]
    return {curve.size_unit.capitalize(): sizes}
