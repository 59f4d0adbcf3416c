"""The figures that show where the time of a cluster engine went."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from math import ceil

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from harness.analysis.trace import read_timelines, select_run
from harness.formatting import format_count
from harness.report.charts import MAX_VECTOR_POINTS
from harness.report.model import Curve
from harness.results import LOGS_DIRECTORY
from harness.timeline import PARTS, Timeline
from workloads.plotting import Plot, create_figure

PART_COLOURS = {
    "driver": "#D55E00",
    "compute": "#0072B2",
    "shuffle": "#009E73",
    "serialization": "#CC79A7",
    "scheduling": "#E69F00",
    "imbalance": "#BBBBBB",
}
LOAD_COLOUR = "#555555"
MAX_LABELLED_WORKERS = 16

Vertex = tuple[float, float]


def select_figures(curve: Curve) -> dict[str, Callable[[Curve], Plot]]:
    """Return the functions that draw `curve`, by the name of their files. A timeline needs the kept logs."""
    if (curve.source.results.path / LOGS_DIRECTORY).is_dir():
        return {"breakdown": draw_breakdown, "timeline": draw_timeline}
    return {"breakdown": draw_breakdown}


def draw_breakdown(curve: Curve) -> Plot:
    """Plot a stacked bar for each size and phase, next to the load time."""
    rows = curve.breakdown
    load_times = rows.groupby("nodes")["load_mean"].mean()
    sizes = load_times.index
    widths = {"load": 1.0} if load_times.notna().any() else {}
    widths |= {phase: 2.2 if phase == "fit" else 1.4 for phase in rows["phase"]}
    figure = create_figure(max(1.15, 0.6 + 0.24 * min(len(sizes), MAX_LABELLED_WORKERS)))
    panels = _create_panels(figure, widths)
    positions = pd.Series(range(len(sizes)), index=sizes)
    if "load" in panels:
        panels["load"].barh(positions, load_times, 0.7, color=LOAD_COLOUR, gid="load")
    for phase, phase_rows in rows.groupby("phase"):
        offsets = np.zeros(len(phase_rows))
        for part in PARTS:
            times = phase_rows[f"{part}_s"].to_numpy()
            y = positions[phase_rows["nodes"]]
            panels[str(phase)].barh(y, times, 0.7, offsets, color=PART_COLOURS[part], gid=part)
            offsets = offsets + times
    first_panel = next(iter(panels.values()))
    first_panel.set_yticks(positions, list(map(str, sizes)))
    first_panel.set(ylabel="Size (nodes)", ylim=(len(sizes) - 0.5, -0.5))
    _add_part_legend(figure, PARTS)
    caption = (
        "Each part is a mean over the runs and the task slots, so a bar's length is the mean time. "
        "Each panel has its own scale."
    )
    return Plot("where the time went", caption, figure)


def draw_timeline(curve: Curve) -> Plot:
    """Plot the tasks of the median run at the largest size, with a row for each slot."""
    results = curve.source.results
    attempt = select_run(results, curve.series.case, curve.series.engine)
    timelines = read_timelines(results, attempt)
    workers = attempt.workers or []
    # The driver has the first row, and half a row separates the workers.
    slot_rows = {
        (worker, slot): 1.5 + index * (attempt.cores + 0.5) + slot
        for index, worker in enumerate(workers)
        for slot in range(attempt.cores)
    }
    row_count = max(slot_rows.values()) + 1
    durations_s = {
        phase: (timeline.end_ms - timeline.start_ms) / 1000 for phase, timeline in timelines.items()
    }
    widths = {phase: max(seconds, max(durations_s.values()) / 3) for phase, seconds in durations_s.items()}
    figure = create_figure(min(0.6 + 0.13 * row_count, 4))
    panels = _create_panels(figure, widths)
    for phase, timeline in timelines.items():
        _draw_phase(panels[phase], timeline, slot_rows)
        panels[phase].set_xlim(0, durations_s[phase])
    labelled_workers = workers[:: ceil(len(workers) / MAX_LABELLED_WORKERS)]
    ticks = [0, *(slot_rows[worker, 0] + (attempt.cores - 1) / 2 for worker in labelled_workers)]
    panels["fit"].set_yticks(ticks, ["driver", *labelled_workers])
    panels["fit"].set_ylim(row_count - 0.4, -0.6)
    _add_part_legend(figure, [part for part in PARTS if part != "imbalance"])
    caption = (
        "The run with the median fit time. Each row of a worker is one task slot, and white is idle. "
        "Spark logs how long the parts of a task took, not their order."
    )
    return Plot(f"run {attempt.run} on {format_count(attempt.nodes, 'node')}", caption, figure)


def _draw_phase(axes: Axes, timeline: Timeline, slot_rows: dict[tuple[str, int], float]) -> None:
    rectangles: dict[str, list[list[Vertex]]] = defaultdict(list)

    def add_rectangle(part: str, row: float, start_ms: float, end_ms: float) -> None:
        left, right = ((time_ms - timeline.start_ms) / 1000 for time_ms in (start_ms, end_ms))
        if right > left:
            top, bottom = row - 0.42, row + 0.42
            rectangles[part].append([(left, top), (right, top), (right, bottom), (left, bottom)])

    for start_ms, end_ms in timeline.list_driver_intervals():
        add_rectangle("driver", 0, start_ms, end_ms)
    for slot, tasks in timeline.tasks_by_slot.items():
        for task in tasks:
            start_ms = task.start_ms
            for part, duration_ms in task.list_segments():
                add_rectangle(part, slot_rows[slot], start_ms, start_ms + duration_ms)
                start_ms += duration_ms
    rasterized = len(timeline.tasks) > MAX_VECTOR_POINTS
    for part, vertices in rectangles.items():
        axes.add_collection(
            PolyCollection(vertices, color=PART_COLOURS[part], linewidth=0, rasterized=rasterized, gid=part)
        )


def _create_panels(figure: Figure, widths: dict[str, float]) -> dict[str, Axes]:
    """Return side-by-side axes with a common y axis, by the name of the time on their x axis."""
    grid = figure.subplots(1, len(widths), sharey=True, squeeze=False, width_ratios=list(widths.values()))
    panels = dict(zip(widths, grid[0], strict=True))
    for name, axes in panels.items():
        axes.set_xlabel(f"{name.capitalize()} (s)")
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(axis="y", length=0)
        tick_count = round(8 * widths[name] / sum(widths.values()))
        axes.xaxis.set_major_locator(MaxNLocator(max(2, tick_count), steps=[1, 2, 5, 10]))
        axes.xaxis.set_major_formatter("{x:g}")
    return panels


def _add_part_legend(figure: Figure, parts: Sequence[str]) -> None:
    handles = [Patch(color=PART_COLOURS[part], linewidth=0) for part in parts]
    figure.legend(handles, parts, loc="lower center", ncols=3, handlelength=1)
