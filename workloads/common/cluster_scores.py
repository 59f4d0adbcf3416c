"""Agreement between a clustering and the ground-truth classes. docs/workloads.md defines each score.

A confusion matrix here has one row for each class and one column for each cluster.
"""

from math import comb
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import entr

from workloads.contract import Table
from workloads.data.dataset import Array, Dataset


def score_clusters(
    data: Dataset, clusters: Array, k: int
) -> tuple[dict[str, float], dict[str, Any], dict[str, Table]]:
    """Return the scores, the confusion matrix for the journal, and the same matrix as an output table.

    `clusters` holds each item's cluster, from 0 to k - 1. All three are empty if no item is labelled.
    """
    truth = data.labels()
    if truth is not None and data.kind == "scene":
        is_labelled = truth != 0
        truth = truth[is_labelled]
        clusters = clusters[is_labelled]
    if truth is None or not len(truth):
        return {}, {}, {}
    classes = np.unique(truth)
    flat_indices = np.searchsorted(classes, truth) * k + clusters
    confusion = np.bincount(flat_indices, minlength=len(classes) * k).reshape(-1, k)
    scores = (
        compute_matched_scores(confusion)
        | compute_raw_scores(confusion, classes)
        | compute_ari_and_nmi(confusion)
    )
    table = {"class": classes} | {f"cluster_{j}": counts for j, counts in enumerate(confusion.T)}
    return scores, {"classes": classes.tolist(), "confusion": confusion.tolist()}, {"confusion.csv": table}


def compute_matched_scores(confusion: Array) -> dict[str, float]:
    """Return the scores that match clusters to classes: best match, Hungarian and majority."""
    class_sizes = confusion.sum(axis=1)
    cluster_sizes = confusion.sum(axis=0)
    is_nonempty = cluster_sizes > 0
    scores = {
        "best_match_p": float(np.mean(confusion.max(axis=0)[is_nonempty] / cluster_sizes[is_nonempty])),
        "best_match_q": float(np.mean(confusion.max(axis=1) / class_sizes)),
    }
    matchings = {
        "hungarian": linear_sum_assignment(confusion, maximize=True),
        "majority": (confusion.argmax(axis=0), np.arange(confusion.shape[1])),
    }
    for name, (classes, clusters) in matchings.items():
        correct = np.bincount(classes, confusion[classes, clusters], len(confusion))
        predicted = np.bincount(classes, cluster_sizes[clusters], len(confusion))
        scores[f"{name}_oa"] = float(correct.sum() / confusion.sum())
        scores[f"{name}_aa"] = float(np.mean(correct / class_sizes))
        scores[f"{name}_ar"] = float(np.mean(correct / predicted.clip(1)))
        # The items of a cluster that matches no class have a label of their own, which no class shares.
        chance = float(class_sizes @ predicted / float(confusion.sum()) ** 2)
        scores[f"{name}_kappa"] = (scores[f"{name}_oa"] - chance) / (1 - chance) if chance < 1 else 1.0
    return scores


def compute_ari_and_nmi(confusion: Array) -> dict[str, float]:
    """Return the adjusted Rand index and the normalised mutual information.

    scikit-learn's functions take labels instead of counts, and would sort all of them several times.
    """
    group_sizes = (confusion[confusion > 0], confusion.sum(axis=1), confusion.sum(axis=0))
    item_count = int(confusion.sum())
    joint_pairs, class_pairs, cluster_pairs = (
        sum(comb(size, 2) for size in sizes.tolist()) for sizes in group_sizes
    )
    all_pairs = comb(item_count, 2)
    numerator = 2 * (joint_pairs * all_pairs - class_pairs * cluster_pairs)
    denominator = (class_pairs + cluster_pairs) * all_pairs - 2 * class_pairs * cluster_pairs
    joint_entropy, *entropies = (float(entr(sizes / item_count).sum()) for sizes in group_sizes)
    return {
        "ari": numerator / denominator if denominator else 1.0,
        "nmi": max(0.0, 2 - 2 * joint_entropy / sum(entropies)) if sum(entropies) else 1.0,
    }


def compute_raw_scores(confusion: Array, classes: Array) -> dict[str, float]:
    """Return macro-averaged scores that treat cluster j as class j.

    Cluster numbers are arbitrary, so these scores are at chance level.
    """
    k = confusion.shape[1]
    rows = np.flatnonzero((classes >= 0) & (classes < k))  # no item of any other class can be correct
    correct = confusion[rows, classes[rows]]
    label_count = len(classes) + k - len(rows)
    class_sizes = confusion.sum(axis=1)[rows]
    cluster_sizes = confusion.sum(axis=0)[classes[rows]]
    return {
        "raw_precision": float(np.sum(correct / cluster_sizes.clip(1)) / label_count),
        "raw_recall": float(np.sum(correct / class_sizes) / label_count),
        "raw_accuracy": float(correct.sum() / confusion.sum()),
        "raw_f1": float(np.sum(2 * correct / (class_sizes + cluster_sizes)) / label_count),
    }
