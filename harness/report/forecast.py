"""A case's forecast in the report: a band beyond the measured sizes, and its table."""

from collections.abc import Mapping, Sequence
from math import ceil

import numpy as np
from matplotlib.artist import Artist
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from harness.analysis.flags import format_cell_flags
from harness.analysis.forecast import Forecast, forecast_series, list_allowed_sizes
from harness.analysis.series import Series
from harness.formatting import format_count
from harness.report import charts
from harness.report.columns import format_significant, format_with_ranges
from harness.report.model import CaseGroup, Curve
from harness.report.table_layout import ReportTable
from harness.report.tables import create_case_table
from harness.stats.scaling_laws import MIN_SIZE_COUNT
from workloads.plotting import GREY, Plot, add_legend, create_axes

MAX_TABLE_SIZES = 4  # for each curve

ForecastsByCurve = Mapping[Curve, Sequence[Forecast]]


def forecast_case(case: CaseGroup) -> ForecastsByCurve:
    """Forecast each curve that allows it, from its largest measured size to twice that size."""
    return {
        curve: forecasts
        for curve in case.curves
        if (forecasts := forecast_series(curve.source.results, curve.series, _list_band_sizes)[0])
    }


def describe_rejections(case: CaseGroup) -> list[str]:
    """Give the reason for each Spark engine that was planned with enough sizes, but has no forecast."""
    return [
        f"{case.describe_curve(curve)} has no forecast: {rejection.reason}."
        for curve in case.curves
        if curve.size_unit == "nodes" and len(curve.rows) >= MIN_SIZE_COUNT
        for rejection in forecast_series(curve.source.results, curve.series, [])[1]
    ]


def list_forecast_notes(forecasts_by_curve: ForecastsByCurve) -> list[str]:
    """Return each curve's hold-out error and caveats."""
    notes = []
    for curve, (forecast, *_) in forecasts_by_curve.items():
        holdout = forecast.holdout
        error = f"Hold-out error of {curve.label} at {holdout.size} nodes: {holdout.error:+.1%}."
        notes.append(" ".join([error, *forecast.notes]))
    return notes


def draw_forecast(forecasts_by_curve: ForecastsByCurve) -> Plot:
    """Plot the measured means as markers, and each forecast as a dashed line in a hatched band."""
    figure, axes = create_axes("Size (nodes)", "Fit time (s)")
    legend: dict[str, Artist] = {}
    tick_sizes = set()
    all_times = []
    for index, (curve, forecasts) in enumerate(forecasts_by_curve.items()):
        legend[f"{curve.label}, measured"] = charts.draw_estimates(axes, curve, "fit_mean", "fit_ci")
        colour = charts.get_style(curve.style_index)["color"]
        sizes = [forecast.nodes for forecast in forecasts]
        times, lows, highs = np.array([forecast.fit for forecast in forecasts]).T
        hatch = "\\\\\\\\" if index % 2 else "////"
        axes.fill_between(
            sizes, lows, highs, fc=(colour, 0.1), ec=(colour, 0.35), lw=0, hatch=hatch, gid="forecast range"
        )
        axes.plot(sizes, times, "--", color=colour, gid="forecast")
        axes.axvline(sizes[0], color=GREY, lw=0.5, ls=":", zorder=0)
        tick_sizes |= {point.cell.size for point in curve.rows}
        tick_sizes |= {forecast.nodes for forecast in _select_table_rows(forecasts)}
        all_times += [*lows[1:], *highs[1:], *(row["fit_mean"] for row in curve.measured_rows.values())]
    legend["forecast, not measured"] = Line2D([], [], linestyle="--", color=GREY)
    legend["90% range"] = Patch(fc=(GREY, 0.1), ec=(GREY, 0.35), lw=0, hatch="////")
    charts.scale_time_axis(axes, "y", np.array(all_times))
    charts.scale_size_axis(axes, sorted(tick_sizes))
    add_legend(figure, legend)
    caption = "Markers are measured means with 95% intervals. No size inside a hatched band was measured."
    return Plot("forecast of the fit time", caption, figure)


def build_forecast_table(case: CaseGroup, forecasts_by_curve: ForecastsByCurve) -> ReportTable:
    """Tabulate the time, range and cost of a few sizes beyond the measured ones."""
    entries = [
        (curve, forecast)
        for curve, forecasts in forecasts_by_curve.items()
        for forecast in _select_table_rows(forecasts)
    ]
    rows = [forecast for _, forecast in entries]
    key_columns = {
        "Engine": [curve.label for curve, _ in entries],
        "Size": [format_count(row.nodes, "node") + format_cell_flags(row.flags) for row in rows],
    }
    times, ranges = format_with_ranges(*np.array([row.fit for row in rows]).T)
    columns = {
        "Fit (s)": times,
        "90% range": ranges,
        "Node-hours": format_significant([row.node_hours for row in rows]),
    }
    if any(row.currency is not None for row in rows):
        amounts = zip(format_significant([row.cost for row in rows]), rows, strict=True)
        columns["Cost"] = [f"{amount} {row.currency or ''}".strip() for amount, row in amounts]
    return create_case_table(
        case.build_file_name("table", "forecast"),
        f"{case.label}: forecast, not measured. The time of one fit, and its cost on the workers.",
        [("", key_columns), ("", columns)],
        list(forecasts_by_curve),
        list_forecast_notes(forecasts_by_curve),
    )


def _list_band_sizes(series: Series) -> range:
    return range(series.measured_points[-1].cell.nodes, list_allowed_sizes(series).stop)


def _select_table_rows(forecasts: Sequence[Forecast]) -> list[Forecast]:
    """Return evenly spaced forecasts that end with the last. The first is measured, and is omitted."""
    step = ceil((len(forecasts) - 1) / MAX_TABLE_SIZES)
    return list(reversed(forecasts[:0:-step]))
