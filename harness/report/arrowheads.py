"""Arrowheads on the intervals that continue beyond the limits of their axes."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.markers import CARETDOWN, CARETLEFT, CARETRIGHT, CARETUP

from harness.stats.sample import Array

# By dimension, for the lower and the upper limit. The tip of a caret is at its data point.
MARKERS: tuple[tuple[Any, Any], ...] = ((CARETLEFT, CARETRIGHT), (CARETDOWN, CARETUP))


def mark_clipped_intervals(figure: Figure) -> bool:
    """Add arrowheads to the error bars and range lines of `figure`. Return whether any is visible."""
    arrowheads = []
    for axes in figure.axes:
        for collection in axes.collections:
            if isinstance(collection, LineCollection):
                arrowheads += _add_arrowheads(axes, collection)
    return any(len(np.asarray(line.get_xdata())) for line in arrowheads)


def _add_arrowheads(axes: Axes, intervals: LineCollection) -> list[Line2D]:
    """The arrowheads follow later changes of the limits."""
    segments = np.array([segment for segment in intervals.get_segments() if len(segment) == 2])
    if not len(segments):
        return []
    dimension = int((segments[:, 0, 0] == segments[:, 1, 0]).all())
    colour = tuple(np.asarray(intervals.get_edgecolor())[0, :3])
    lines = [
        Line2D([], [], ls="", marker=marker, ms=5, mew=0, color=colour, clip_on=False, gid="arrowhead")
        for marker in MARKERS[dimension]
    ]

    def update_positions(_: Axes) -> None:
        limits = np.sort([axes.get_xlim(), axes.get_ylim()])
        for line, limit in zip(lines, limits[dimension], strict=True):
            line.set_data(_find_crossings(segments, dimension, limit, limits[1 - dimension]).T)

    update_positions(axes)
    for line in lines:
        line.set_in_layout(False)
        axes.add_artist(line)
    for event in ("xlim_changed", "ylim_changed"):
        axes.callbacks.connect(event, update_positions)
    return lines


def _find_crossings(segments: Array, dimension: int, limit: float, other_limits: Array) -> Array:
    """Return the visible points at which `segments`, of shape (n, 2 ends, x and y), cross `limit`."""
    ends = segments[:, :, dimension]
    points = segments[(ends.min(axis=1) < limit) & (limit < ends.max(axis=1)), 0]
    points[:, dimension] = limit
    positions = points[:, 1 - dimension]
    return np.asarray(points[(other_limits[0] <= positions) & (positions <= other_limits[1])])
