"""Plots of the bucket sizes, the clusters' mean images and the confusion matrix."""

from dataclasses import replace

from workloads.kmeans import plots as kmeans_plots
from workloads.lsh.plots import SCORE_HEADINGS, draw_bucket_sizes, draw_largest_means
from workloads.lsh.plots import UNITS as HASH_UNITS
from workloads.plotting import Plot, PlotInput


def select_scores(inputs: PlotInput) -> dict[str, str]:
    """Return the hash's scores, preceded by OA, AA, kappa and ARI if the images have labels."""
    return (kmeans_plots.ACCURACY_HEADINGS | {"ari": "ARI"} if _is_scored(inputs) else {}) | SCORE_HEADINGS


def draw_cluster_means(inputs: PlotInput) -> Plot:
    """Draw the mean images of the largest clusters."""
    sizes = inputs.load_table("cluster_sizes.csv")["images"].tolist()
    figure, caption_suffix = draw_largest_means(inputs.load_array("cluster_means.npy"), sizes, "cluster")
    return Plot(
        "cluster means", f"The plain mean of each cluster's images in run 0. {caption_suffix}", figure
    )


def draw_confusion_matrix(inputs: PlotInput) -> Plot | None:
    """Draw the clusters against the classes, if the images have labels."""
    return kmeans_plots.draw_confusion_matrix(inputs) if _is_scored(inputs) else None


def _is_scored(inputs: PlotInput) -> bool:
    """A scene's labels belong to its pixels, so its bands are not scored even if `truth.npy` exists."""
    return (inputs.output_directory / "confusion.csv").exists()


PLOT_SET = replace(
    kmeans_plots.PLOT_SET,
    plots={
        "bucket_sizes": draw_bucket_sizes,
        "cluster_means": draw_cluster_means,
        "confusion_matrix": draw_confusion_matrix,
    },
    select_scores=select_scores,
    units=kmeans_plots.UNITS | HASH_UNITS,
)
