"""The standard figures, which every case gets regardless of its workload."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator, StrMethodFormatter

from harness.analysis.series import Point, Timer
from harness.formatting import format_seconds
from harness.report.model import Curve, SummaryRow
from harness.stats.sample import Array
from workloads.plotting import (
    COLOURS,
    GREY,
    Plot,
    add_legend,
    create_axes,
    set_integer_ticks,
    wrap_tick_label,
)

AxisName = Literal["x", "y"]

MARKERS = "osD^vP<>"
MAX_VECTOR_POINTS = 500  # larger sets of points are rasterized in the PDF
MAX_EMPHASIZED_RUNS = 10  # so few runs get larger dots, since faint ones would be overlooked
MAX_LINEAR_RANGE = 20  # of longest to shortest time, beyond which the axis is logarithmic
MAX_LINEAR_WARMUP_RATIO = 3  # to the longest timed run, beyond which a linear axis would hide any drift
RUNS_CAPTION = "Dots are runs; markers are means, with 95% intervals where there are two rounds or more."


def draw_time_by_size(curves: Sequence[Curve], timer: Timer) -> Plot:
    """Plot every run's time and each mean against the size. All `curves` must have the same size unit."""
    figure, axes = create_axes(f"Size ({curves[0].size_unit})", f"{timer.capitalize()} time (s)")
    sizes = _list_sizes(curves)
    is_logarithmic = _is_geometric(sizes)
    linear_jitter = min(np.diff(sizes)) * 0.12
    legend = {}
    all_times = []
    for curve in curves:
        for point in curve.list_points(timer):
            times = point.samples[timer].times
            size = point.cell.size
            jitter = 0.08 * size if is_logarithmic else linear_jitter
            _draw_runs(axes, size + _get_jitter_offsets(len(times)) * jitter, times, curve)
            all_times.append(times)
        legend[curve.label] = draw_estimates(axes, curve, f"{timer}_mean", f"{timer}_ci")
    scale_time_axis(axes, "y", np.concatenate(all_times))
    scale_size_axis(axes, sizes)
    add_legend(figure, legend)
    return Plot(f"{timer} time", RUNS_CAPTION, figure)


def draw_speedup_by_size(curves: Sequence[Curve], timer: Timer) -> Plot:
    """Plot the measured and the ideal speed-up, and Amdahl's law. All `curves` must share a base size."""
    series = curves[0].series
    base = series.base.cell
    quantity = f"Scaled {timer} speed-up" if series.is_weak_scaling else f"{timer.capitalize()} speed-up"
    figure, axes = create_axes(f"Size ({curves[0].size_unit})", f"{quantity}\n(vs. {base.size_name})")
    sizes = _list_sizes(curves)
    fits = {
        curve: fit
        for curve in curves
        if curve.list_points(timer) == curve.series.measured_points  # a script's work time may be missing
        and (fit := curve.series.fit_amdahl(timer))
        and fit.is_adequate
    }
    legend: dict[str, Artist] = {}
    for curve in curves:
        line_style = "" if curve in fits else "-"
        legend[curve.label] = draw_estimates(
            axes, curve, f"{timer}_speedup", f"{timer}_speedup_ci", line_style
        )
    [legend["ideal"]] = axes.plot(sizes, np.array(sizes) / base.size, "--", color=GREY, zorder=1, gid="ideal")
    caption = f"Relative to the same engine on {base.size_name}, with 95% intervals where available."
    for curve, fit in fits.items():
        fit_sizes = np.geomspace(base.size, curve.series.measured_points[-1].cell.size)
        fit_speedups = [fit.predict_time(1) / fit.predict_time(size / base.size) for size in fit_sizes]
        axes.plot(fit_sizes, fit_speedups, ":", color=get_style(curve.style_index)["color"], gid="amdahl")
    if fits:
        legend["Amdahl's law, as fitted"] = Line2D([], [], linestyle=":", color=GREY)
        caption += " The dotted curve describes only these sizes; for larger ones, use bench forecast."
    speedups = [row[f"{timer}_speedup"] for curve in curves for row in curve.measured_rows.values()]
    # The intervals do not set the limit: with two rounds they can be wide enough to flatten the curves.
    y_max = 1.5 * max(np.nanmax(speedups), sizes[-1] / base.size)
    if _is_geometric(sizes):
        _set_log2_scale(axes, "y")
        axes.set_ylim(np.nanmin(speedups) / 1.5, y_max)
    else:
        axes.set_ylim(0, min(axes.get_ylim()[1], y_max))
    scale_size_axis(axes, sizes)
    add_legend(figure, legend)
    return Plot(
        f"{timer} speed-up, {'weak' if series.is_weak_scaling else 'strong'} scaling", caption, figure
    )


def draw_engine_comparison(curves: Sequence[Curve], timer: Timer) -> Plot:
    """Plot the times of each engine at its smallest and its largest measured size, one per row."""
    entries = [
        (curve, point)
        for curve in curves
        for point in dict.fromkeys([curve.list_points(timer)[0], curve.list_points(timer)[-1]])
    ]
    labels = [f"{wrap_tick_label(curve.label)}\n{_format_size(point)}" for curve, point in entries]
    row_inches = 0.22 + 0.14 * max(label.count("\n") for label in labels)
    figure, axes = create_axes(f"{timer.capitalize()} time (s)", "", 0.55 + row_inches * len(entries))
    for y, (curve, point) in enumerate(entries):
        times = point.samples[timer].times
        _draw_runs(axes, times, y + _get_jitter_offsets(len(times)) * 0.25, curve)
        means, errors = _get_error_bars([curve.rows[point]], f"{timer}_mean", f"{timer}_ci")
        axes.errorbar(means, [y], xerr=errors, gid=curve.name, **get_style(curve.style_index))
        axes.text(
            1.03, y, format_seconds(means[0]), transform=axes.get_yaxis_transform(), va="center", size=8
        )
    axes.set_yticks(range(len(entries)), labels, linespacing=1.2)
    axes.set_ylim(len(entries) - 0.5, -0.5)
    scale_time_axis(axes, "x", np.concatenate([point.samples[timer].times for _, point in entries]))
    return Plot(
        f"{timer} time by engine", f"Each engine at its smallest and largest size. {RUNS_CAPTION}", figure
    )


def draw_run_order(curves: Sequence[Curve]) -> Plot:
    """Plot all fit times of one case and result set in order of completion. There must be a run."""
    runs = curves[0].source.results.runs
    runs = runs[runs["case"] == curves[0].series.case]
    figure, axes = create_axes("Position in the sweep (runs)", "Fit time (s)")
    is_ok = runs["status"] == "ok"
    is_warmup = runs["warmup"]
    rasterized = len(runs) > MAX_VECTOR_POINTS
    marker_size = float(np.clip(40 / len(runs) ** 0.5, 1.5, 4))
    legend: dict[str, Artist] = {}
    for curve in curves:
        is_selected = is_ok & (runs["engine"] == curve.series.engine)
        timed = runs.loc[is_selected & ~is_warmup, "fit_s"]
        warmups = runs.loc[is_selected & is_warmup, "fit_s"]
        style: dict[str, Any] = get_style(curve.style_index) | {"ls": "", "rasterized": rasterized}
        axes.plot(timed.index + 1, timed, ms=marker_size, mew=0, gid="timed", **style)
        axes.plot(warmups.index + 1, warmups, ms=marker_size + 1, mfc="none", mew=0.5, gid="warm-up", **style)
        legend[curve.label] = Line2D([], [], ls="", ms=5, mew=0, **get_style(curve.style_index))
    if (is_ok & is_warmup).any():
        legend["warm-up, not counted"] = Line2D([], [], ls="", marker="o", mfc="none", mew=0.5, color=GREY)
    events = {
        "failed, wrong or timed out": (~is_ok, "x"),
        "ok after a retry": (is_ok & (runs["attempt"] > 1), "|"),
    }
    for label, (mask, marker) in events.items():
        positions = runs.index[mask] + 1
        if len(positions):
            [legend[label]] = axes.plot(positions, np.full(len(positions), 0.98), f"k{marker}", gid=label)
            legend[label].set(transform=axes.get_xaxis_transform(), clip_on=False, rasterized=rasterized)
    axes.set_xlim(runs.index[0] - len(runs) / 40, runs.index[-1] + 2 + len(runs) / 40)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    times = runs.loc[is_ok, "fit_s"]
    has_slow_warmup = times.max() > MAX_LINEAR_WARMUP_RATIO * times[~is_warmup].max()
    scale_time_axis(axes, "y", times.to_numpy(), force_log=has_slow_warmup)
    add_legend(figure, legend)
    caption = (
        "Every run at every size, in order of completion. Horizontal bands indicate that there is no drift."
    )
    return Plot("runs in time order", caption, figure)


def get_style(index: int) -> dict[str, Any]:
    """Return matplotlib's `color` and `marker` arguments for the curve with this `index`."""
    return {"color": COLOURS[index % len(COLOURS)], "marker": MARKERS[index % len(MARKERS)]}


def scale_time_axis(axes: Axes, axis_name: AxisName, times: Array, *, force_log: bool = False) -> None:
    """Make the axis linear from zero, or logarithmic for a wide range. Only `times` set its limits."""
    axis: Axis = getattr(axes, f"{axis_name}axis")
    if not len(times):
        axis.set_ticks([])
    elif force_log or times.max() > MAX_LINEAR_RANGE * times.min() > 0:
        axes.set(**{f"{axis_name}scale": "log", f"{axis_name}lim": (times.min() / 1.5, times.max() * 1.5)})
        if axis_name == "y" and times.max() < 1000 * times.min():
            axis.set_major_locator(LogLocator(subs=(1, 2, 5), numticks=12))
        else:
            axis.set_major_locator(LogLocator(subs=(1,), numticks=5))
        axis.set_minor_locator(NullLocator())
        axis.set_major_formatter(StrMethodFormatter("{x:g}"))
        axis.set_label_text(axis.get_label_text().replace("(s)", "(s, log scale)"))
    else:
        axes.set(**{f"{axis_name}lim": (0, 1.15 * times.max())})
        axis.set_major_locator(MaxNLocator(5 if axis_name == "y" else 4, steps=[1, 2, 5, 10]))


def _format_size(point: Point) -> str:
    cell = point.cell
    if cell.on_cluster and cell.cores > 1:
        return f"{cell.size_name} of {cell.cores} cores"
    return cell.size_name


def _list_sizes(curves: Sequence[Curve]) -> list[int]:
    return sorted({point.cell.size for curve in curves for point in curve.rows})


def _is_geometric(sizes: Sequence[int]) -> bool:
    """Whether `sizes` grow like 1, 2, 4, 8, 16, so that the small ones would overlap on a linear axis."""
    return sizes[-1] >= 16 * sizes[0] and len(sizes) <= sizes[-1] / sizes[0] / 2


def scale_size_axis(axes: Axes, sizes: Sequence[int]) -> None:
    """Put the x ticks at the sorted `sizes`, or make the axis logarithmic if they grow geometrically."""
    if _is_geometric(sizes):
        _set_log2_scale(axes, "x")
    else:
        set_integer_ticks(axes, sizes)


def _set_log2_scale(axes: Axes, axis_name: AxisName) -> None:
    axis: Axis = getattr(axes, f"{axis_name}axis")
    getattr(axes, f"set_{axis_name}scale")("log", base=2)
    axis.set_major_locator(LogLocator(2, numticks=12))
    axis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axis.set_label_text(axis.get_label_text().replace(")", ", log)" if axis_name == "y" else ", log scale)"))


def _get_jitter_offsets(count: int) -> Array:
    """Return evenly spaced offsets between -1 and 1, so that the dots of runs do not overlap."""
    return np.linspace(-1, 1, count + 2)[1:-1]


def _draw_runs(axes: Axes, x: Array, y: Array, curve: Curve) -> None:
    colour = get_style(curve.style_index)["color"]
    rasterized = len(x) > MAX_VECTOR_POINTS
    size, alpha = (6, 0.6) if len(x) <= MAX_EMPHASIZED_RUNS else (3, 0.4)
    axes.plot(
        x, y, ".", color=colour, ms=size, mew=0, alpha=alpha, zorder=1, rasterized=rasterized, gid="runs"
    )


def draw_estimates(
    axes: Axes, curve: Curve, column: str, interval_prefix: str, line_style: str = "-"
) -> Artist:
    """Draw a summary `column` with error bars. A size without a counted run interrupts the line."""
    values, errors = _get_error_bars(list(curve.rows.values()), column, interval_prefix)
    sizes = [point.cell.size for point in curve.rows]
    container = axes.errorbar(
        sizes, values, errors, ls=line_style, ms=5, mfc="none", **get_style(curve.style_index)
    )
    container.lines[0].set_gid(curve.name)
    return container.lines[0]


def _get_error_bars(rows: Sequence[SummaryRow], column: str, interval_prefix: str) -> tuple[Array, Array]:
    """Return the values of `column`, and their distances to the lower and the upper bounds."""
    names = (column, f"{interval_prefix}_low", f"{interval_prefix}_high")
    values, low, high = (np.array([row[name] for row in rows]) for name in names)
    return values, np.abs([values - low, np.minimum(high, 1e6 * values) - values])
