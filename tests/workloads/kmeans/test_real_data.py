"""K-means of measured data, against scikit-learn in float64."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.cluster import KMeans

from tests.workloads.engine_driver import assert_identical, load_items
from tests.workloads.kmeans import helpers
from tests.workloads.kmeans.helpers import make_kmeans_case

pytestmark = pytest.mark.slow


def assert_matches_scikit_learn(data, k):
    """Return the findings of the tuned engine."""
    rows = load_items(data).astype(float)
    rng = np.random.default_rng(0)
    # Not on the integer lattice, where scikit-learn's rounding would decide the ties.
    start = rows[rng.choice(len(rows), k, replace=False)] + rng.normal(0, 0.1, (k, rows.shape[1]))
    case = make_kmeans_case(data, start)
    model = KMeans(k, init=start, tol=0, algorithm="elkan").fit(rows)
    answer = case.compute_answer(team=2)
    assert_array_equal(answer["labels"], model.labels_)
    assert_allclose(answer["centers"], model.cluster_centers_, rtol=1e-10)
    assert_identical(answer, case.compute_answer(team=3))
    findings = case.check(answer)
    assert findings.recorded["iterations"] == model.n_iter_
    assert findings.recorded["sse"] == pytest.approx(model.inertia_, rel=1e-10)
    assert case.check(case.compute_answer("reference")).recorded["sse"] == pytest.approx(
        model.inertia_, rel=1e-3
    )
    return findings


def test_indian_pines_matches_scikit_learn(open_dataset):
    findings = assert_matches_scikit_learn(open_dataset("indian-pines", "rows"), 16)
    assert findings.outputs["labels.npy"].shape == (145, 145)
    assert np.sum(findings.details["confusion"]) == 10_249


def test_indian_pines_scores_match_scikit_learn(open_dataset):
    case = make_kmeans_case(open_dataset("indian-pines", "rows"), k=16, init="k-means++", restarts=10)
    recorded = case.check(case.compute_answer()).recorded
    # The mean of three seeds of KMeans(16, n_init=10), fitted on all pixels and scored on the labelled.
    expected = {"best_match_p": 0.552, "best_match_q": 0.528}
    expected |= {"majority_oa": 0.509, "majority_aa": 0.337, "majority_ar": 0.299}
    expected |= {"hungarian_oa": 0.376, "hungarian_aa": 0.431, "hungarian_ar": 0.389}
    assert {name: recorded[name] for name in expected} == pytest.approx(expected, abs=0.03)


def test_salinas_matches_scikit_learn_and_keeps_its_class_numbers(open_dataset, real_data):
    cube = real_data / "scenes/SalinasA_corrected.mat"
    labels = real_data / "scenes/SalinasA_gt.mat"
    findings = assert_matches_scikit_learn(open_dataset(cube, "rows", labels=str(labels), kind="scene"), 6)
    assert findings.details["classes"] == [1, 10, 11, 12, 13, 14]
    assert np.sum(findings.details["confusion"], axis=1).tolist() == [391, 1343, 616, 1525, 674, 799]


@pytest.fixture(scope="module")
def poker(make_dataset, real_data):
    table = np.loadtxt(real_data / "poker/poker-hand-training-true.data", delimiter=",")
    return make_dataset(table[:, :-1], per_block=6000, labels=table[:, -1:].astype(int))


def test_poker_hands_match_scikit_learn(poker):
    findings = assert_matches_scikit_learn(poker, 5)
    assert np.sum(findings.details["confusion"], axis=1)[:3].tolist() == [12493, 10599, 1206]


def test_poker_hands_with_ties_match_textbook_lloyd(poker):
    case = make_kmeans_case(poker, k=7, init="random", restarts=1, max_iter=10)
    rows = load_items(poker)
    answer = case.compute_answer(team=3)
    centers, _ = helpers.run_lloyd(rows, answer["start"], max_iter=10)
    assert_array_equal(answer["centers"], centers)
    assert case.check(answer).recorded["sse"] == pytest.approx(helpers.compute_sse(rows, centers))
