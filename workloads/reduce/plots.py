"""Plots of the embedding and of the per-class accuracy."""

import numpy as np

from workloads.plotting import (
    COLOURS,
    GREY,
    Plot,
    PlotInput,
    PlotSet,
    add_class_legend,
    build_class_palette,
    create_axes,
    create_image_panels,
    wrap_tick_label,
)

MAX_SCATTER_POINTS = 5000
MAX_AXIS_MAPS = 4
MAX_CLASS_TICKS = 60
SCORE_HEADINGS = {"accuracy": "Overall accuracy", "average_accuracy": "Average accuracy"}
UNITS = {"accuracy": "fraction", "average_accuracy": "fraction", "dimensions": "count", "neighbors": "count"}


def draw_embedded_classes(inputs: PlotInput) -> Plot | None:
    """Scatter the labelled items on the first two axes, coloured by class."""
    truth = inputs.load_truth()
    if truth is None or inputs.params["dimensions"] < 2:
        return None
    coordinates = inputs.load_array("embedding.npy")[: len(truth), ..., :2]  # weak scaling appends copies
    is_labelled = np.isfinite(coordinates[..., 0]) & ((truth != 0) | (inputs.data["kind"] != "scene"))
    # The order is random, so that the last class does not cover the others.
    sample = np.random.default_rng(0).permutation(is_labelled.sum())[:MAX_SCATTER_POINTS]
    classes, class_indices = np.unique(truth[is_labelled], return_inverse=True)
    colours = build_class_palette(len(classes))
    figure, axes = create_axes("Axis 1 (embedding units)", "Axis 2 (embedding units)", 2.9)
    x, y = coordinates[is_labelled][sample].T
    axes.scatter(x, y, s=3, c=colours[class_indices[sample]], linewidths=0, rasterized=True)
    axes.locator_params(nbins=4)
    caption = f"{len(sample):,} labelled items on the first two axes of run 0, coloured by class."
    add_class_legend(figure, "Class", inputs.get_class_names(classes))
    return Plot("embedded classes", caption, figure)


def draw_axis_maps(inputs: PlotInput) -> Plot | None:
    """Draw the first axes of a scene's embedding as images."""
    if inputs.data["kind"] != "scene":
        return None
    row_count = inputs.data["shape"][0]
    maps = np.moveaxis(inputs.load_array("embedding.npy")[:row_count, :, :MAX_AXIS_MAPS], -1, 0)
    titles = [f"Axis {number}" for number in range(1, len(maps) + 1)]
    figure, panels = create_image_panels(titles, maps[0].shape, min(2, len(maps)))
    for axes, values in zip(panels, maps, strict=True):
        vmin, vmax = np.nanpercentile(values, [2, 98])
        axes.imshow(values, "viridis", vmin=vmin, vmax=vmax, interpolation="nearest")
    caption = (
        "Each pixel's first coordinates in run 0, from an axis's 2nd percentile (dark) to its 98th (light). "
        "An axis's sign is arbitrary. Excluded pixels are white."
    )
    return Plot("axis maps", caption, figure)


def draw_class_accuracy(inputs: PlotInput) -> Plot:
    """Draw one bar per class, and the overall accuracy as a line."""
    table = inputs.load_table("class_accuracy.csv")
    step = 1 + (len(table) - 1) // MAX_CLASS_TICKS
    names = [wrap_tick_label(name) for name in inputs.get_class_names(table["class"][::step])]
    row_inches = 0.12 * max(name.count("\n") + 1 for name in names)
    y_label = "Class" if inputs.class_names else "Class (number)"
    figure, axes = create_axes("Test accuracy (%)", y_label, max(1.5, 0.5 + row_inches * len(names)))
    axes.barh(table.index, 100 * table["accuracy"], color=COLOURS[0])
    axes.axvline(100 * np.average(table["accuracy"], weights=table["test_items"]), color=GREY, linestyle="--")
    axes.set_yticks(table.index[::step], names, fontsize=7)
    axes.set(xlim=(0, 100), ylim=(len(table) - 0.4, -0.6))
    caption = "The accuracy on each class's test items in run 0. The line is the overall accuracy."
    return Plot("accuracy by class", caption, figure)


PLOT_SET = PlotSet(
    {
        "embedded_classes": draw_embedded_classes,
        "axis_maps": draw_axis_maps,
        "class_accuracy": draw_class_accuracy,
    },
    select_scores=lambda inputs: SCORE_HEADINGS,
    units=UNITS,
)
