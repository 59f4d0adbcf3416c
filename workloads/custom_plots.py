"""The report's plots for a custom workload.

The user's file is never executed here, because a result set may come from an untrusted source.
"""

from math import ceil
from typing import Any

import numpy as np

from workloads.contract import LABEL_MAP_FILE
from workloads.data.dataset import EXCLUDED_LABEL, Array
from workloads.plotting import Plot, PlotInput, PlotSet, create_image_panels, draw_class_maps

MAX_SCORES = 3
MAX_IMAGES = 4
MAX_ASPECT_RATIO = 20
MIN_CLASS_AGREEMENT = 0.5  # with the ground truth, below which a map's values are not taken for classes
LABEL_MAP_NAME = LABEL_MAP_FILE.removesuffix(".npy")

LabelMap = np.ma.MaskedArray[Any, Any]


def select_scores(results: PlotInput) -> dict[str, str]:
    """Return the first recorded values that have a mean, each with its name as the heading."""
    names = [name for name in results.recorded_names if results.cells[f"{name}_mean"].notna().any()]
    return {name: name for name in names[:MAX_SCORES]}


def draw_class_map(results: PlotInput) -> Plot | None:
    """Draw the outputs that predict the classes beside the ground truth, or else `labels.npy` alone."""
    maps, truth = _load_class_maps(results)
    if not maps:
        return None
    if truth is None:
        caption = "Each pixel's label in run 0."
    else:
        maps = {"Ground truth": np.ma.masked_equal(truth, 0)} | maps
        caption = "Each pixel's class in run 0. White is unlabelled or left out."
    labels = np.unique(np.concatenate([values.compressed() for values in maps.values()]))
    if truth is None:
        legend_title, names = "Label", [str(int(label)) for label in labels]
    else:
        legend_title, names = "Class", results.get_class_names(labels)
    index_maps = {
        title: np.ma.masked_array(np.searchsorted(labels, values.data), np.ma.getmaskarray(values))
        for title, values in maps.items()
    }
    return Plot("class map", caption, draw_class_maps(index_maps, legend_title, names))


def draw_outputs(results: PlotInput) -> Plot | None:
    """Draw the first 2-D `.npy` outputs that are not class maps as images."""
    arrays = _load_images(results)
    class_maps, _ = _load_class_maps(results)
    names = [name for name in arrays if name not in class_maps][:MAX_IMAGES]
    if not names:
        return None
    figure, panels = create_image_panels(
        names, arrays[names[0]].shape, min(2, len(names)), ceil(len(names) / 2)
    )
    for axes, name in zip(panels, names, strict=True):
        image = axes.imshow(arrays[name], "viridis", interpolation="nearest")
        figure.colorbar(image, ax=axes, location="bottom").set_label("Value (the workload's units)", size=8)
    return Plot("outputs", "The 2-D arrays among the outputs of run 0.", figure)


def _load_images(results: PlotInput) -> dict[str, Array]:
    arrays = {
        path.stem: np.load(path, mmap_mode="r") for path in sorted(results.output_directory.glob("*.npy"))
    }
    return {name: array for name, array in arrays.items() if _is_image(array)}


def _is_image(array: Array) -> bool:
    if array.ndim != 2 or array.dtype.kind not in "biuf":
        return False
    return bool(0 < max(array.shape) <= MAX_ASPECT_RATIO * min(array.shape))


def _load_class_maps(results: PlotInput) -> tuple[dict[str, LabelMap], Array | None]:
    """Return masked maps by name, and the ground truth if their values are its classes."""
    images = _load_images(results)
    truth = results.load_truth()
    if truth is not None and truth.ndim == 2:
        # Weak scaling appends copies.
        maps = {name: _mask_labels(image[: len(truth)], EXCLUDED_LABEL, 0) for name, image in images.items()}
        names = [name for name, values in maps.items() if _is_class_prediction(values, truth)]
        if names:
            return {name: maps[name] for name in names[: MAX_IMAGES - 1]}, truth
    if LABEL_MAP_NAME in images:
        labels = _mask_labels(images[LABEL_MAP_NAME], EXCLUDED_LABEL)
        if labels.count() and not (labels.compressed() % 1).any():
            return {LABEL_MAP_NAME: labels}, None
    return {}, None


def _mask_labels(image: Array, *masked_labels: int) -> LabelMap:
    return np.ma.masked_array(image, ~np.isfinite(image) | np.isin(image, masked_labels))


def _is_class_prediction(values: LabelMap, truth: Array) -> bool:
    """Cluster numbers and masks are also small integers, so the values must mostly equal `truth`."""
    if values.shape != truth.shape or not np.isin(values.compressed(), truth).all():
        return False
    is_correct = (values == truth)[truth != 0].compressed()
    return bool(is_correct.sum() > MIN_CLASS_AGREEMENT * len(is_correct))


PLOT_SET = PlotSet({"class_map": draw_class_map, "outputs": draw_outputs}, select_scores)
