import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist

from tests.workloads.engine_driver import ENGINES, WorkloadCase
from tests.workloads.reduce.shapes import make_reduce_case, make_sheet
from workloads.contract import Wrong
from workloads.reduce.classify import split_train_test
from workloads.reduce.nearest import NeighbourIndex


@pytest.mark.parametrize("features", [1, 3, 40])
@pytest.mark.parametrize("outlier", [0, 1e7])
def test_neighbour_search_equals_brute_force_with_ties_by_index(features, outlier):
    rng = np.random.default_rng(features)
    points = rng.integers(0, 4, (900, features)) * np.linspace(40, 1, features).round()
    points[:300] += outlier
    items = np.arange(900)
    candidates = np.sort(rng.permutation(900)[:700])
    squares = cdist(points, points, "sqeuclidean") + np.diag(np.full(900, np.inf))
    expected = candidates[squares[:, candidates].argsort(kind="stable")]
    for count in (1, 12):
        assert_array_equal(
            NeighbourIndex(points, candidates).find_neighbours(items, count), expected[:, :count]
        )


def test_neighbour_count_may_exceed_the_leaf_size():
    points = np.arange(300.0)[:, None] ** 2
    assert_array_equal(
        NeighbourIndex(points, np.arange(300)).find_neighbours(np.array([0]), 299), [range(1, 300)]
    )


def test_labelled_pixels_are_split_60_to_40(make_dataset):
    labels = np.arange(150).reshape(10, 15) % 3
    data = make_dataset(make_sheet(150).reshape(10, 15, 8), labels=labels, kind="scene", view="rows")
    train, test = split_train_test(data, labels.ravel(), 0)
    assert (len(train), len(test)) == (60, 40)
    assert_array_equal(np.union1d(train, test), np.flatnonzero(labels))
    assert not np.array_equal(test, split_train_test(data, labels.ravel(), 1)[1])
    case = WorkloadCase("reduce", data, dimensions=2)
    outputs = case.check(case.compute_answer()).outputs
    assert outputs["embedding.npy"].shape == (10, 15, 2)
    assert_array_equal(np.flatnonzero(outputs["classes.npy"] != -1), test)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("classifier", ["1-nn", "svm"])
def test_check_rejects_true_labels_that_the_classifier_would_not_predict(make_dataset, engine, classifier):
    labels = np.random.default_rng(0).integers(0, 2, 200)
    case = make_reduce_case(make_dataset, make_sheet(), labels, classifier=classifier)
    answer = case.compute_answer(engine, team=2)
    assert 0.3 < case.check(answer).recorded["accuracy"] < 0.7
    for classes in (labels[split_train_test(case.data, labels, 0)[1]], np.full(80, 9)):
        with pytest.raises(Wrong, match="test items differ from the"):
            case.check(answer | {"classes": classes})


@pytest.mark.parametrize("classifier", ["1-nn", "svm"])
def test_scores_with_a_single_training_class(make_dataset, classifier):
    labels = np.full(10, 4)
    labels[np.random.default_rng(0).permutation(10)[-1]] = 7  # last in the shuffle, so one of 4 test items
    case = make_reduce_case(make_dataset, make_sheet(10), labels, classifier=classifier)
    recorded = case.check(case.compute_answer()).recorded
    assert (recorded["accuracy"], recorded["average_accuracy"]) == (0.75, 0.5)


def test_weak_scaling_copies_do_not_change_the_accuracy(make_dataset):
    single = make_reduce_case(make_dataset, make_sheet(), np.random.default_rng(0).integers(0, 2, 200))
    tripled = WorkloadCase("reduce", single.data.with_copies(3), dimensions=2)
    assert tripled.check(tripled.compute_answer()).recorded == pytest.approx(
        single.check(single.compute_answer()).recorded
    )
