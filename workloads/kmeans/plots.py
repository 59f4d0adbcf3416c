"""The report's plots for k-means, which compare the clusters with the ground-truth classes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from workloads.common.cluster_scores import compute_matched_scores
from workloads.contract import LABEL_MAP_FILE
from workloads.data.dataset import EXCLUDED_LABEL, Array
from workloads.plotting import Plot, PlotInput, PlotSet, create_axes, draw_class_maps

MAX_TICK_LABELS = 20
MAX_CLASS_NAME_LENGTH = 28
ACCURACY_HEADINGS = {"hungarian_oa": "OA", "hungarian_aa": "AA", "hungarian_kappa": "Kappa"}
ACCURACY_NOTE = (
    "OA (overall accuracy), AA (average accuracy) and kappa are computed after the best one-to-one matching "
    "of clusters to classes."
)
UNITS = {
    **{f"{match}_{name}": "fraction" for match in ("hungarian", "majority") for name in ("oa", "aa", "ar")},
    **{f"raw_{name}": "fraction" for name in ("accuracy", "precision", "recall", "f1")},
    **dict.fromkeys(["best_match_p", "best_match_q", "sampled_share"], "fraction"),
    **dict.fromkeys(["hungarian_kappa", "majority_kappa", "ari", "nmi"], "dimensionless"),
    **dict.fromkeys(["iterations", "max_iter", "restarts"], "count"),
    "k": "clusters",
    "sse": "the data's units squared",
}


def select_scores(results: PlotInput) -> dict[str, str]:
    """Return the accuracies if the data has labels, and otherwise the SSE and the iteration count."""
    if results.cells.filter(like="hungarian_oa").notna().any(axis=None):
        return ACCURACY_HEADINGS
    return {"sse": "SSE", "iterations": "Iterations"}


def draw_confusion_matrix(results: PlotInput) -> Plot | None:
    """Draw the percentage of each class in each cluster. Returns None without labels."""
    if not _has_labelled_items(results):
        return None
    classes, counts = _load_confusion_matrix(results)
    order = np.argsort(_match_clusters(counts))
    figure, axes = create_axes("Cluster (number)", "Class" if results.class_names else "Class (number)", 2.7)
    percentages = 100 * counts[:, order] / counts.sum(axis=1, keepdims=True)
    image = axes.imshow(percentages, cmap="Blues", vmin=0, vmax=100, aspect="auto", interpolation="nearest")
    names = [_truncate_name(name) for name in results.get_class_names(classes)]
    rotation = 90 if results.class_names else 0  # the names leave less width
    axes.set_xticks(*_select_ticks(list(map(str, order))), fontsize=7, rotation=rotation)
    axes.set_yticks(*_select_ticks(names), fontsize=7)
    figure.colorbar(image, label="Share of the class (%)")
    caption = "The clusters of each class's items in run 0. Clusters are ordered by the classes they match."
    return Plot("confusion matrix", caption, figure)


def draw_cluster_map(results: PlotInput) -> Plot | None:
    """Draw each pixel's cluster, beside the ground truth if there is one. Returns None except for a scene."""
    if results.data["kind"] != "scene":
        return None
    clusters = results.load_array(LABEL_MAP_FILE)[: results.data["shape"][0]]  # weak scaling appends copies
    truth = results.load_truth()
    is_excluded = clusters == EXCLUDED_LABEL
    caption = "Each pixel's cluster in run 0."
    if is_excluded.any():
        caption += " Pixels that were left out are white."
    if truth is not None and _has_labelled_items(results):
        classes, counts = _load_confusion_matrix(results)
        class_indices = _match_clusters(counts)[clusters]
        is_background = truth == 0
        maps = {
            "Ground truth": np.ma.masked_where(is_background, np.searchsorted(classes, truth)),
            "Without background": np.ma.masked_where(is_background, class_indices),
            "With background": np.ma.masked_where(is_excluded, class_indices),
        }
        figure = draw_class_maps(maps, "Class", results.get_class_names(classes))
        caption += " A cluster has the colour of the class that it matches, one to one. White is unlabelled."
        if counts.shape[1] > len(classes):
            caption += " The colours that the legend lacks are clusters that match no class."
    else:
        names = list(map(str, range(results.params["k"])))
        figure = draw_class_maps({"": np.ma.masked_where(is_excluded, clusters)}, "Cluster", names)
    return Plot("cluster map", caption, figure)


def _has_labelled_items(results: PlotInput) -> bool:
    truth = results.load_truth()
    return truth is not None and (results.data["kind"] != "scene" or bool(truth.any()))


def _load_confusion_matrix(results: PlotInput) -> tuple[Array, Array]:
    """Return the class numbers, and the counts with shape (classes, clusters)."""
    table = results.load_table("confusion.csv").set_index("class")
    return table.index.to_numpy(), table.to_numpy()


def _match_clusters(counts: Array) -> Array:
    """Return the index of each cluster's matched class. Unmatched clusters are numbered after the classes."""
    rows, matched_clusters = linear_sum_assignment(counts, maximize=True)
    class_indices = np.full(counts.shape[1], -1)
    class_indices[matched_clusters] = rows
    class_indices[class_indices < 0] = np.arange(len(counts), len(class_indices))
    return class_indices


def _truncate_name(name: str) -> str:
    return name if len(name) <= MAX_CLASS_NAME_LENGTH else f"{name[: MAX_CLASS_NAME_LENGTH - 3]}..."


def _select_ticks(labels: Sequence[str]) -> tuple[range, list[str]]:
    positions = range(0, len(labels), 1 if len(labels) <= MAX_TICK_LABELS else len(labels) // 8)
    return positions, [labels[position] for position in positions]


def _compute_kappa(details: Mapping[str, Any]) -> float:
    if "confusion" not in details:
        return np.nan
    return compute_matched_scores(np.array(details["confusion"]))["hungarian_kappa"]


PLOT_SET = PlotSet(
    {"confusion_matrix": draw_confusion_matrix, "cluster_map": draw_cluster_map},
    select_scores,
    score_notes={"hungarian_oa": ACCURACY_NOTE},
    derived_scores={"hungarian_kappa": _compute_kappa},
    units=UNITS,
)
