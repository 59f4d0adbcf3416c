"""Which figures and tables a case gets."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from harness.analysis.series import Timer
from harness.report import breakdown_charts, charts, forecast, tables
from harness.report.breakdown_tables import build_breakdown_tables
from harness.report.model import CaseGroup, Curve, FigureSpec, list_timer_notes, list_timers
from harness.report.table_layout import ReportTable
from workloads.plotting import Plot, PlotSet

OVERVIEW_SECTION = "Overviews across cases"
BREAKDOWN_SECTION = "Where the time went"
TIME_SECTION = "Time against size"
SPEEDUP_SECTION = "Speed-up"
ENGINE_SECTION = "Engine comparison"
RUN_ORDER_SECTION = "Runs in time order"
FORECAST_SECTION = "Forecast"
WORKLOAD_SECTION = "Workload outputs"


def list_figures(case: CaseGroup, plot_set: PlotSet) -> Iterator[FigureSpec]:
    """Yield the standard figures of `case`, and those of its workload's `plot_set`."""
    for timer in list_timers(case.curves):
        yield from _list_timer_figures(case, timer)
    for curve in case.breakdown_curves:
        for name, draw_curve in breakdown_charts.select_figures(curve).items():
            file_name = case.build_file_name(name, curve.name)
            subject = case.describe_curve(curve)
            draw = partial(draw_curve, curve)
            yield FigureSpec(
                BREAKDOWN_SECTION, file_name, subject, [curve], draw, reads_files=name == "timeline"
            )
    if forecasts := forecast.forecast_case(case):
        yield FigureSpec(
            FORECAST_SECTION,
            case.build_file_name("fit", "forecast"),
            case.label,
            list(forecasts),
            partial(forecast.draw_forecast, forecasts),
            forecast.list_forecast_notes(forecasts),
        )
    for source, curves in case.curves_by_source.items():
        if (source.results.runs["case"] == case.case_plan.name).any():
            draw = partial(charts.draw_run_order, curves)
            file_name = case.build_file_name("run order", source.label)
            yield FigureSpec(RUN_ORDER_SECTION, file_name, case.label, curves, draw)
        if output_curve := _select_output_curve(curves):
            for name, draw_plot in plot_set.plots.items():
                yield FigureSpec(
                    WORKLOAD_SECTION,
                    case.build_file_name(name, source.label),
                    case.describe_curve(output_curve),
                    [output_curve],
                    partial(draw_plot, output_curve.build_plot_input()),
                    reads_files=True,
                )


def _list_timer_figures(case: CaseGroup, timer: Timer) -> Iterator[FigureSpec]:
    def create_spec(
        section: str,
        curves: Sequence[Curve],
        draw: Callable[[Sequence[Curve], Timer], Plot],
        *name_parts: str,
    ) -> FigureSpec:
        file_name = case.build_file_name(timer, *name_parts)
        notes = list_timer_notes([timer])
        return FigureSpec(section, file_name, case.label, curves, partial(draw, curves, timer), notes)

    # Nodes and cores never share an axis, nor do speed-ups relative to different base sizes.
    timer_curves = [curve for curve in case.curves if timer in curve.timers]
    curves_by_unit = defaultdict(list)
    curves_by_base = defaultdict(list)
    for curve in timer_curves:
        if len(curve.rows) > 1:
            curves_by_unit[curve.size_unit].append(curve)
        if _has_speedup(curve, timer):
            curves_by_base[curve.series.base.cell.size_name].append(curve)
    for unit, curves in curves_by_unit.items():
        yield create_spec(TIME_SECTION, curves, charts.draw_time_by_size, "time", unit)
    for base, curves in curves_by_base.items():
        yield create_spec(SPEEDUP_SECTION, curves, charts.draw_speedup_by_size, f"speed-up over {base}")
    if len(timer_curves) > 1 or not curves_by_unit:
        yield create_spec(ENGINE_SECTION, timer_curves, charts.draw_engine_comparison, "engines")


def build_tables(case: CaseGroup, plot_set: PlotSet) -> Iterator[ReportTable]:
    """Yield all tables of `case`, except those of its cost and its forecast."""
    for curve in case.measured_curves:
        yield tables.build_timing_table(case, curve, plot_set)
    yield from tables.build_engine_tables(case)
    yield from tables.build_published_tables(case)
    for curve in filter(_has_speedup, case.measured_curves):
        yield tables.build_speedup_table(case, curve)
    yield from build_breakdown_tables(case)
    for curve in filter(None, map(_select_output_curve, case.curves_by_source.values())):
        for file_name, caption in plot_set.listings.items():
            if (curve.build_plot_input().output_directory / file_name).exists():
                yield tables.build_output_table(case, curve, file_name, caption)


def _select_output_curve(curves: Sequence[Curve]) -> Curve | None:
    """Choose the measured curve whose outputs are shown, preferring one that has an output directory."""
    measured_curves = [curve for curve in curves if curve.series.measured_points]
    for curve in measured_curves:
        if curve.build_plot_input().output_directory.is_dir():
            return curve
    return measured_curves[0] if measured_curves else None


def _has_speedup(curve: Curve, timer: Timer = "fit") -> bool:
    points = curve.list_points(timer)
    return len(points) > 1 and points[0] is curve.series.base
