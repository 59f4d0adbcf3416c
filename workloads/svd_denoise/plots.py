"""The report's plots for the SVD denoising workload."""

import numpy as np

from workloads.plotting import (
    COLOURS,
    Plot,
    PlotInput,
    PlotSet,
    create_axes,
    create_image_panels,
    set_integer_ticks,
)

MAX_IMAGES = 5
MAX_SCORES = 3


def select_scores(results: PlotInput) -> dict[str, str]:
    """Return the errors at a few ranks, with their headings."""
    return {f"error_rank{rank}": f"Error, rank {rank}" for rank in _select_ranks(results, MAX_SCORES)}


def draw_mean_images(results: PlotInput) -> Plot:
    """Draw the denoised mean at a few ranks beside the plain mean."""
    ranks = _select_ranks(results, MAX_IMAGES)
    mean = results.load_array("mean.npy")
    images = {f"Rank {rank}": results.load_array(f"mean_rank{rank}.npy") for rank in ranks}
    images["Plain mean"] = mean
    minimum = min(map(np.min, images.values()))
    maximum = max(map(np.max, images.values()))
    figure, panels = create_image_panels(list(images), mean.shape, 2, colorbar_count=1)
    for axes, values in zip(panels, images.values(), strict=True):
        image = axes.imshow(values, "gray", vmin=minimum, vmax=maximum, interpolation_stage="data")
    figure.colorbar(image, ax=panels, label="Value (the data's units)", location="bottom", aspect=35)
    return Plot("mean images", "The mean of the images truncated to each rank, on one grey scale.", figure)


def draw_error_by_rank(results: PlotInput) -> Plot:
    """Draw the truncation error of the mean against the rank."""
    ranks = results.params["ranks"]
    smallest_cell = results.cells.iloc[0]
    figure, axes = create_axes("Rank (singular values kept)", "Error (the data's units)")
    errors = [smallest_cell[f"error_rank{rank}_mean"] for rank in ranks]
    axes.plot(ranks, errors, "o-", color=COLOURS[0], clip_on=False)
    axes.set_ylim(0, 1.08 * max(errors) or 1)
    set_integer_ticks(axes, ranks)
    caption = "The Frobenius norm of the plain mean minus the mean at each rank."
    return Plot("error against rank", caption, figure)


def _select_ranks(results: PlotInput, max_count: int) -> list[int]:
    """Return evenly spaced entries of the `ranks` parameter, including the lowest and the highest."""
    ranks = results.params["ranks"]
    return [ranks[round(index)] for index in np.linspace(0, len(ranks) - 1, min(max_count, len(ranks)))]


PLOT_SET = PlotSet({"mean_images": draw_mean_images, "error_by_rank": draw_error_by_rank}, select_scores)
