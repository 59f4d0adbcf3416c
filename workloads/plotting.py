"""The interface of a workload's `plots.py`, which defines a `PLOT_SET`, and shared matplotlib helpers.

Only the report imports these modules: the cluster's nodes have no matplotlib.
"""

import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from importlib.util import find_spec
from io import BytesIO
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import rc_context
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, to_rgba_array
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from workloads.custom.loader import is_custom_workload
from workloads.data.dataset import Array
from workloads.registry import WORKLOAD_NAMES, get_package_name
from workloads.spreadsheets import unescape_formula

COLUMN_INCHES = 3.4  # the width of a column in a two-column paper
PLOT_INCHES = 2.1  # the default height
# The Okabe-Ito palette, without its yellow, which has too little contrast on white.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
# Paul Tol's muted palette, which is colour-blind safe.
CLASS_COLOURS = (
    *("#332288", "#88CCEE", "#44AA99", "#117733", "#999933", "#DDCC77", "#CC6677", "#882255", "#AA4499"),
)
MAX_CLASS_COLOURS = 256
MAX_LEGEND_CLASSES = 64
CLASS_LEGEND_WIDTH = 72  # in characters
MAX_LEGEND_LINE = 58
MAX_TICK_LINE = 24
GREY = "#666666"
MAX_TICKS = 10
NOTEBOOK_DPI = 150


class PaperFigure(Figure):
    """A figure that embeds TrueType fonts, and that Jupyter displays without pyplot."""

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        with rc_context({"pdf.fonttype": 42, "ps.fonttype": 42}):  # publishers reject Type 3 fonts
            super().savefig(*args, **kwargs)

    def _repr_png_(self) -> bytes:
        buffer = BytesIO()
        self.savefig(buffer, format="png", dpi=NOTEBOOK_DPI)
        return buffer.getvalue()


@dataclass(frozen=True)
class PlotInput:
    """The results of one case on one engine."""

    output_directory: Path
    params: Mapping[str, Any]
    data: Mapping[str, Any]  # the data set's entry in the manifest
    cells: pd.DataFrame  # the summary rows that have at least one counted run
    class_names: Mapping[str, str] = field(default_factory=dict)  # by label
    recorded_names: Sequence[str] = ()  # of the values that have a mean and a std in `cells`

    def get_class_names(self, labels: Iterable[float]) -> list[str]:
        """Return the plan's name for each of `labels`, or its number if it has none."""
        numbers = (str(int(label)) for label in labels)
        return [self.class_names.get(number, number) for number in numbers]

    def load_array(self, name: str) -> Array:
        """Load a `.npy` output."""
        return np.asarray(np.load(self.output_directory / name))

    def load_table(self, name: str) -> pd.DataFrame:
        """Load a `.csv` output."""
        table = pd.read_csv(self.output_directory / name)
        return table.map(unescape_formula).rename(columns=unescape_formula)

    def load_truth(self) -> Array | None:
        """Load the ground-truth labels, or return None if the data has none."""
        path = self.output_directory.parent / "truth.npy"
        return np.load(path) if path.exists() else None


@dataclass(frozen=True)
class Plot:
    """A figure, with the title and caption that the page shows below it."""

    title: str
    caption: str
    figure: Figure


@dataclass(frozen=True)
class PlotSet:
    """What a workload adds to the report."""

    # The key is part of the saved figure's file name. A function returns None if its plot does not apply.
    plots: Mapping[str, Callable[[PlotInput], Plot | None]] = field(default_factory=dict)
    # Returns the recorded values that the tables show, mapped to their column headings.
    select_scores: Callable[[PlotInput], Mapping[str, str]] = lambda results: {}
    # The `.csv` outputs that are shown as tables, mapped to their captions.
    listings: Mapping[str, str] = field(default_factory=dict)
    # By recorded value: a note for the tables that show it.
    score_notes: Mapping[str, str] = field(default_factory=dict)
    # By recorded value: how to compute it from a run's `details`, for result sets that did not record it.
    derived_scores: Mapping[str, Callable[[Mapping[str, Any]], float]] = field(default_factory=dict)
    # By parameter or recorded value: its unit, for the axes of overviews.
    units: Mapping[str, str] = field(default_factory=dict)


def find_plot_set(workload_name: str) -> PlotSet | None:
    """Return the workload's `PLOT_SET`: empty if it has none, or None if the workload is not installed."""
    if is_custom_workload(workload_name):
        module_name = "workloads.custom_plots"
    elif workload_name in WORKLOAD_NAMES:
        module_name = f"workloads.{get_package_name(workload_name)}.plots"
    else:
        return None
    return import_module(module_name).PLOT_SET if find_spec(module_name) else PlotSet()


def create_figure(height_inches: float = PLOT_INCHES) -> Figure:
    """Return an empty figure of one column's width. The report adds the notes."""
    return PaperFigure((COLUMN_INCHES, height_inches), layout="constrained")


def create_axes(x_label: str, y_label: str, height_inches: float = PLOT_INCHES) -> tuple[Figure, Axes]:
    """Return a new figure and its single, labelled axes."""
    figure = create_figure(height_inches)
    axes = figure.add_subplot(xlabel=x_label, ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def add_legend(figure: Figure, entries: Mapping[str, Artist]) -> None:
    """Add a legend below the plot, where it cannot cover a data point."""
    column_count = 2 if max(map(len, entries)) <= 28 else 1
    labels = [textwrap.fill(label, MAX_LEGEND_LINE) for label in entries]
    figure.legend(entries.values(), labels, loc="lower center", ncols=column_count)


def wrap_tick_label(name: str) -> str:
    """Break a long `name` into lines, so that it leaves space for the plot."""
    return textwrap.fill(name, MAX_TICK_LINE)


def set_integer_ticks(axes: Axes, values: Sequence[int]) -> None:
    """Put an x tick at each of `values`, or at automatically chosen integers if they would overlap."""
    if len(values) <= MAX_TICKS and min(np.diff(values), default=1) >= np.ptp(values) / 20:
        axes.set_xticks(values)
    else:
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))


def create_image_panels(
    titles: Sequence[str], image_shape: Sequence[int], column_count: int, colorbar_count: int = 0
) -> tuple[Figure, list[Axes]]:
    """Return a figure with a grid of axes, one for each title. Only the bottom-left one has ticks.

    The height includes `colorbar_count` horizontal colour bars, one above the other.
    """
    row_count = ceil(len(titles) / column_count)
    height = np.clip((COLUMN_INCHES - 0.6) / column_count * image_shape[0] / image_shape[1], 0.6, 3.2)
    figure = create_figure(row_count * (height + 0.25) + 0.45 + 0.7 * colorbar_count)
    panels = [
        figure.add_subplot(row_count, column_count, position, title=title)
        for position, title in enumerate(titles, 1)
    ]
    for index, axes in enumerate(panels):
        if index == (row_count - 1) * column_count:
            axes.set(xlabel="Column (pixels)", ylabel="Row (pixels)")
            axes.locator_params(nbins=3, integer=True, min_n_ticks=1)
        else:
            axes.set(xticks=[], yticks=[])
    return figure, panels


def build_class_palette(count: int) -> Array:
    """Return `count` RGB colours. The colour of an index does not depend on `count`.

    After CLASS_COLOURS, each is the one farthest from white and from all before it (Glasbey et al., 2007).
    Colours repeat after MAX_CLASS_COLOURS.
    """
    candidates = np.indices((9, 9, 9)).reshape(3, -1).T / 8

    def measure_distances(colours: Array) -> Array:
        # The weights of red, green and blue approximate the perceived difference.
        return np.asarray(((candidates - colours[:, None]) ** 2 @ [2, 4, 3]).min(axis=0))

    colours = list(to_rgba_array(CLASS_COLOURS)[:, :3])
    distances = measure_distances(np.array([*colours, (1, 1, 1)]))
    distances[candidates @ [0.3, 0.6, 0.1] > 0.9] = 0  # too light beside white
    while len(colours) < min(count, MAX_CLASS_COLOURS):
        colours.append(candidates[distances.argmax()])
        distances = np.minimum(distances, measure_distances(colours[-1][None]))
    return np.resize(colours, (count, 3))


def add_class_legend(figure: Figure, title: str, names: Sequence[str]) -> None:
    """Add a legend that gives the first colours of the class palette these `names`."""
    labels = [textwrap.fill(name, MAX_LEGEND_LINE) for name in names[:MAX_LEGEND_CLASSES]]
    if len(labels) < len(names):
        title += f" (the first {len(labels)} of {len(names):,})"
    max_columns = max(1, CLASS_LEGEND_WIDTH // (max(map(len, labels)) + 5))
    row_count = ceil(len(labels) / max_columns)
    figure.legend(
        [Patch(color=tuple(colour), linewidth=0) for colour in build_class_palette(len(labels))],
        labels,
        title=title,
        loc="lower center",
        ncols=ceil(len(labels) / row_count),
        fontsize=7,
        title_fontsize=8,
        handlelength=1,
        handletextpad=0.4,
        labelspacing=0.25,
        columnspacing=0.9,
    )


def draw_class_maps(index_maps: Mapping[str, Array], legend_title: str, names: Sequence[str]) -> Figure:
    """Draw masked maps of indices into `names`, by title, in one palette. A larger index has no name."""
    maps = list(index_maps.values())
    colour_count = max(len(names), *(int(np.ma.filled(indices, 0).max()) + 1 for indices in maps))
    colormap = ListedColormap(build_class_palette(colour_count))
    height, width = maps[0].shape
    column_count = min(3 if height > 1.5 * width else 2, len(maps))
    figure, panels = create_image_panels(list(index_maps), maps[0].shape, column_count)
    for axes, indices in zip(panels, maps, strict=True):
        axes.imshow(indices, colormap, vmin=-0.5, vmax=colour_count - 0.5, interpolation="nearest")
    add_class_legend(figure, legend_title, names)
    return figure
