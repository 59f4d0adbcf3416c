"""Plots of the bucket sizes and the buckets' mean images."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from workloads.data.dataset import Array
from workloads.plotting import (
    COLOURS,
    GREY,
    Plot,
    PlotInput,
    PlotSet,
    create_axes,
    create_image_panels,
    set_integer_ticks,
)

MAX_IMAGES = 9
SCORE_HEADINGS = {"buckets": "Buckets", "largest_bucket": "Largest bucket"}
UNITS = {"buckets": "count", "largest_bucket": "images", "rank": "singular values kept"}


def draw_bucket_sizes(inputs: PlotInput) -> Plot:
    """Draw one bar per bucket."""
    sizes = _load_bucket_sizes(inputs)
    figure, axes = create_axes("Bucket (number)", "Images (count)")
    axes.bar(range(len(sizes)), sizes, color=COLOURS[0])
    axes.axhline(sizes.mean(), color=GREY, linestyle="--", linewidth=0.8)
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    set_integer_ticks(axes, range(len(sizes)))
    caption = (
        f"The images in each bucket in run 0, with {inputs.params['threshold']} thresholds. The largest "
        f"holds {sizes.max():,} of {sizes.sum():,}; the dashed line is the mean size."
    )
    return Plot("images per bucket", caption, figure)


def draw_bucket_means(inputs: PlotInput) -> Plot:
    """Draw the mean images of the largest buckets."""
    sizes = _load_bucket_sizes(inputs).tolist()
    figure, caption_suffix = draw_largest_means(inputs.load_array("bucket_means.npy"), sizes, "bucket")
    caption = f"The mean of each bucket's images in run 0, each truncated to rank {inputs.params['rank']}."
    return Plot("bucket means", f"{caption} {caption_suffix}", figure)


def draw_largest_means(means: Array, sizes: Sequence[int], noun: str) -> tuple[Figure, str]:
    """Draw the mean images of the largest sets on one grey scale. Returns the figure and a caption suffix."""
    selected = np.sort(np.argsort(-np.array(sizes), kind="stable")[:MAX_IMAGES])
    titles = [f"{index} (n = {sizes[index]:,})" for index in selected]
    figure, panels = create_image_panels(
        titles, means.shape[1:], int(np.ceil(len(selected) ** 0.5)), colorbar_count=1
    )
    vmin, vmax = means[selected].min(), means[selected].max()
    for axes, mean in zip(panels, means[selected], strict=True):
        image = axes.imshow(mean, "gray", vmin=vmin, vmax=vmax, interpolation_stage="data")
    figure.colorbar(image, ax=panels, label="Value (the data's units)", location="bottom", aspect=35)
    caption_suffix = f"Above each are the {noun}'s number and size."
    if len(selected) < len(sizes):
        caption_suffix += f" Only the {len(selected)} largest of {len(sizes)} are shown."
    return figure, caption_suffix


def _load_bucket_sizes(inputs: PlotInput) -> Array:
    return inputs.load_table("bucket_sizes.csv")["images"].to_numpy()


PLOT_SET = PlotSet(
    {"bucket_sizes": draw_bucket_sizes, "bucket_means": draw_bucket_means},
    select_scores=lambda inputs: SCORE_HEADINGS,
    listings={"bucket_sizes.csv": "the buckets of run 0."},
    units=UNITS,
)
