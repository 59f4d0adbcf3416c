"""The figures of `bench forecast --deadline`: cost against time for every candidate cluster."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.artist import Artist
from matplotlib.lines import Line2D

from harness.analysis.deadline import ClusterChoice
from harness.analysis.forecast import Forecast
from harness.analysis.tables import Results
from harness.formatting import format_count, format_seconds
from harness.report import charts
from harness.report.builder import Report
from harness.report.forecast import list_forecast_notes
from harness.report.model import CaseGroup, Curve, FigureSpec, group_cases, label_results
from infra.system.files import write_atomic
from workloads.plotting import GREY, Plot, add_legend, create_axes

HEIGHT_INCHES = 2.6


def write_cost_figures(
    result_sets: Sequence[Results], choices: Sequence[ClusterChoice], output_directory: Path
) -> tuple[list[Path], list[str]]:
    """Write a PNG and a PDF for each choice. Return their paths, and a message for each failed figure."""
    cases = group_cases(label_results(result_sets))
    report = Report()
    for choice in choices:
        for case in cases:
            if candidates := _group_candidates(case, choice):
                series = choice.fastest.series
                spec = FigureSpec(
                    section="",
                    file_name=case.build_file_name("cost by time", series.engine),
                    subject=f"{case.label} on {series.engine_name}",
                    curves=list(candidates),
                    draw=partial(draw_cost_by_time, choice, candidates),
                    notes=list_forecast_notes(candidates),
                )
                report.add_figure(spec)
    for name, content in report.files.items():
        write_atomic(output_directory / name, content)
    return [output_directory / name for name in report.files], report.problems


def draw_cost_by_time(choice: ClusterChoice, candidates: Mapping[Curve, Sequence[Forecast]]) -> Plot:
    """Plot each candidate's cost against its time and range, with the deadline and the cheapest cluster."""
    unit = (choice.fastest.currency or "the price's unit") if choice.has_price else "machine-hours"
    figure, axes = create_axes("Fit time (s)", f"Cost with master ({unit})", HEIGHT_INCHES)
    legend: dict[str, Artist] = {}
    for curve, forecasts in candidates.items():
        style = charts.get_style(curve.style_index)
        costs = list(map(choice.get_cost, forecasts))
        axes.plot([forecast.fit.value for forecast in forecasts], costs, ":", color=style["color"], lw=0.6)
        for forecast, cost in zip(forecasts, costs, strict=True):
            face_colour = style["color"] if forecast.basis == "measured" else "white"
            axes.hlines(cost, forecast.fit.low, forecast.fit.high, style["color"], lw=0.6, alpha=0.5)
            axes.plot(forecast.fit.value, cost, mfc=face_colour, gid=forecast.basis, **style)
        # Labelling every size would make the labels overlap.
        for forecast in dict.fromkeys([forecasts[0], forecasts[-1]]):
            position = (forecast.fit.value, choice.get_cost(forecast))
            axes.annotate(
                format_count(forecast.nodes, "node"),
                position,
                (3, 3),
                textcoords="offset points",
                size=7,
                color=style["color"],
            )
        name = curve.source.append_label(curve.source.manifest.cluster.name)
        legend[f"{name}, measured"] = Line2D([], [], ls="", **style)
    legend["forecast, with 90% range"] = Line2D([], [], marker="o", mfc="white", lw=0.6, color=GREY)
    legend[f"deadline, {format_seconds(choice.deadline_s)}"] = axes.axvline(
        choice.deadline_s, color=GREY, ls="--", gid="deadline"
    )
    if cheapest := choice.cheapest:
        [legend[f"cheapest: {format_count(cheapest.nodes, 'node')}"]] = axes.plot(
            cheapest.fit.value, choice.get_cost(cheapest), "ko", ms=9, mfc="none", gid="cheapest"
        )
    times = [time_s for forecast in choice.candidates for time_s in forecast.fit if time_s > 0]
    charts.scale_time_axis(axes, "x", np.array([*times, choice.deadline_s]))
    axes.margins(y=0.1)
    add_legend(figure, legend)
    return Plot("cost against time, by node count", "", figure)


def _group_candidates(case: CaseGroup, choice: ClusterChoice) -> dict[Curve, list[Forecast]]:
    return {
        curve: forecasts
        for curve in case.curves
        if (forecasts := [forecast for forecast in choice.candidates if forecast.series is curve.series])
    }
