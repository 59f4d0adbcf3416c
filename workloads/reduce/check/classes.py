"""Checks the predicted classes by classifying the test items again from the engine's embedding."""

import numpy as np
from scipy.spatial import KDTree
from sklearn.svm import SVC

from workloads.contract import Table, Values, Wrong, require_array
from workloads.data.dataset import EXCLUDED_LABEL, Array, Dataset
from workloads.reduce import ReduceParams

DISTANCE_TOLERANCE = 1e-13  # relative to a squared norm, because engines derive distances from inner products
MAX_SVM_MISMATCH_FRACTION = 1e-3  # rounding on another machine can move items across a decision boundary


def check_classes(
    data: Dataset, params: ReduceParams, embedding: Array, answer: Values
) -> tuple[dict[str, float], dict[str, Array | Table]]:
    """Return the accuracy scores and the output files, or raise `Wrong`."""
    labels = np.asarray(data.labels())
    train, test = _split_train_test(data, labels, answer["seed"])
    predicted = require_array(answer, "classes", test.shape)
    if params.classifier == "svm" and len(set(labels[train])) > 1:
        svm = SVC(C=params.svm_c, kernel="rbf", gamma="scale").fit(embedding[train], labels[train])
        mismatch_count = int(np.sum(svm.predict(embedding[test]) != predicted))
        max_mismatches = MAX_SVM_MISMATCH_FRACTION * len(test)
    else:
        mismatch_count = _count_1nn_mismatches(embedding[train], labels[train], embedding[test], predicted)
        max_mismatches = 0
    if mismatch_count > max_mismatches:
        raise Wrong(
            f"{mismatch_count:,} of {len(test):,} test items differ from the {params.classifier} prediction"
        )
    is_correct = predicted == labels[test]
    classes, class_indices, class_sizes = np.unique(labels[test], return_inverse=True, return_counts=True)
    class_accuracy = np.bincount(class_indices, is_correct) / class_sizes
    item_classes = np.full(data.count, EXCLUDED_LABEL)
    item_classes[test] = predicted
    scores = {"accuracy": float(is_correct.mean()), "average_accuracy": float(class_accuracy.mean())}
    return scores, {
        "classes.npy": data.on_grid(item_classes),
        "class_accuracy.csv": {"class": classes, "test_items": class_sizes, "accuracy": class_accuracy},
    }


def _split_train_test(data: Dataset, labels: Array, seed: int) -> tuple[Array, Array]:
    first_copy_labels = labels[: data.count // data.copies]
    is_test = (first_copy_labels != 0) | (data.kind != "scene")
    shuffled = np.random.default_rng(seed).permutation(np.flatnonzero(is_test))
    train = np.sort(shuffled[: round(len(shuffled) * 3 / 5)])
    is_test[train] = False
    return train, np.flatnonzero(np.tile(is_test, data.copies))


def _count_1nn_mismatches(train_points: Array, train_labels: Array, queries: Array, predicted: Array) -> int:
    """Count the queries whose predicted class has no training point tied with the nearest one."""
    min_distances, nearest = KDTree(train_points).query(queries)
    differs = train_labels[nearest] != predicted
    mismatch_count = 0
    for label in np.unique(predicted[differs]):
        selected = differs & (predicted == label)
        distances = KDTree(train_points[train_labels == label]).query(queries[selected])[0]
        tolerance = DISTANCE_TOLERANCE * (queries[selected] ** 2).sum(axis=1)
        mismatch_count += np.sum(distances**2 > min_distances[selected] ** 2 + tolerance)
    return int(mismatch_count + np.isnan(predicted).sum())
