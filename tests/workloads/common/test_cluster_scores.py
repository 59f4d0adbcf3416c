from itertools import permutations

import numpy as np
import pytest
from sklearn.metrics import (
    accuracy_score,
    adjusted_rand_score,
    cohen_kappa_score,
    normalized_mutual_info_score,
    precision_recall_fscore_support,
    recall_score,
)

from workloads.common.cluster_scores import (
    compute_ari_and_nmi,
    compute_matched_scores,
    compute_raw_scores,
    score_clusters,
)


def build_scores(p, q, hungarian, majority, kappas):
    result = {"best_match_p": p, "best_match_q": q, "hungarian_kappa": kappas[0], "majority_kappa": kappas[1]}
    for name, values in {"hungarian": hungarian, "majority": majority}.items():
        result |= {f"{name}_{kind}": value for kind, value in zip(("oa", "aa", "ar"), values, strict=True)}
    return result


HAND_CALCULATED = {
    "perfect up to a permutation": ([[0, 3], [5, 0]], build_scores(1, 1, (1, 1, 1), (1, 1, 1), (1, 1))),
    # A greedy matching would take the 5, and a majority gives both clusters to the first class.
    "one class is the majority of every cluster": (
        [[5, 4], [3, 0]],
        build_scores(
            (5 / 8 + 1) / 2,
            (5 / 9 + 1) / 2,
            (7 / 12, (4 / 9 + 1) / 2, (1 + 3 / 8) / 2),
            (9 / 12, 1 / 2, 9 / 24),
            ((7 * 12 - 60) / (144 - 60), 0),  # 9 * 4 + 3 * 8 = 60
        ),
    ),
    "more clusters than classes, one unused": (
        [[4, 2, 0, 1], [0, 1, 0, 3]],
        build_scores(
            (1 + 2 / 3 + 3 / 4) / 3,
            (4 / 7 + 3 / 4) / 2,
            (7 / 11, (4 / 7 + 3 / 4) / 2, (1 + 3 / 4) / 2),
            (9 / 11, (6 / 7 + 3 / 4) / 2, (6 / 7 + 3 / 4) / 2),
            ((7 * 11 - 44) / (121 - 44), (9 * 11 - 65) / (121 - 65)),  # 7 * 4 + 4 * 4, and 7 * 7 + 4 * 4
        ),
    ),
    "one cluster": ([[6], [3], [1]], build_scores(0.6, 1, (0.6, 1 / 3, 0.2), (0.6, 1 / 3, 0.2), (0, 0))),
    "one class and one cluster": ([[4]], build_scores(1, 1, (1, 1, 1), (1, 1, 1), (1, 1))),
}


@pytest.mark.parametrize("name", HAND_CALCULATED)
def test_matched_scores_match_a_hand_calculation(name):
    confusion, expected = HAND_CALCULATED[name]
    assert compute_matched_scores(np.array(confusion)) == pytest.approx(expected)


@pytest.mark.parametrize(("class_count", "k"), [(4, 4), (3, 5), (5, 3)])
def test_oa_aa_and_kappa_match_scikit_learn_after_an_exhaustive_matching(make_dataset, class_count, k):
    rng = np.random.default_rng(k)
    truth = rng.integers(class_count, size=500)
    clusters = rng.permutation(k)[np.where(rng.random(500) < 0.6, truth % k, rng.integers(k, size=500))]
    # A label of class_count or more is no class.
    predictions = [np.array(labels)[clusters] for labels in permutations(range(max(class_count, k)), k)]
    predicted = max(predictions, key=lambda labels: np.sum(labels == truth))
    scores, _, _ = score_clusters(make_dataset(np.zeros((500, 1)), labels=truth[:, None]), clusters, k)
    assert [scores[f"hungarian_{name}"] for name in ("oa", "aa", "kappa")] == pytest.approx(
        [
            accuracy_score(truth, predicted),
            recall_score(truth, predicted, labels=range(class_count), average="macro"),
            cohen_kappa_score(truth, predicted),
        ]
    )


def test_class_0_is_unlabelled_in_a_scene_but_a_class_in_a_table(make_dataset):
    truth, clusters = np.array([0, 0, 7, 7, 30, 30]), np.array([0, 1, 2, 2, 0, 0])
    scene = make_dataset(np.zeros((2, 3, 1)), labels=truth.reshape(2, 3), kind="scene", view="rows")
    scores, details, tables = score_clusters(scene, clusters, 3)
    assert details == {"classes": [7, 30], "confusion": [[0, 0, 2], [2, 0, 0]]}
    assert scores == pytest.approx({name: 0 if name.startswith("raw_") else 1 for name in scores})
    assert tables["confusion.csv"]["cluster_2"].tolist() == [2, 0]

    scores, details, _ = score_clusters(make_dataset(np.zeros((6, 1)), labels=truth[:, None]), clusters, 3)
    assert details == {"classes": [0, 7, 30], "confusion": [[1, 1, 0], [0, 0, 2], [2, 0, 0]]}
    # Of 15 pairs, 3 share a class, 4 a cluster and 2 both.
    assert scores["ari"] == pytest.approx((2 - 3 * 4 / 15) / (3.5 - 3 * 4 / 15))


def test_data_without_labels_has_no_scores(make_dataset):
    assert score_clusters(make_dataset(np.zeros((2, 1))), np.array([0, 1]), 2) == ({}, {}, {})


def test_raw_scores_match_a_hand_calculation():
    # The ids are 0, 1, 2 and 5. Only 0 and 2 are both a class and a cluster.
    scores = compute_raw_scores(np.array([[3, 1, 0], [1, 0, 1], [2, 0, 2]]), np.array([0, 2, 5]))
    expected = [(3 / 6 + 1 / 3) / 4, (3 / 4 + 1 / 2) / 4, 4 / 10, (6 / 10 + 2 / 5) / 4]
    assert [scores[f"raw_{name}"] for name in ("precision", "recall", "accuracy", "f1")] == pytest.approx(
        expected
    )


@pytest.mark.parametrize("k", [1, 3, 12])
def test_raw_scores_match_scikit_learn_macro_averages(make_dataset, k):
    rng = np.random.default_rng(k)
    truth, clusters = rng.integers(-1, 6, 40), rng.integers(k, size=40)
    scores, _, _ = score_clusters(make_dataset(np.zeros((40, 1)), labels=truth[:, None]), clusters, k)
    expected = precision_recall_fscore_support(
        truth, clusters, labels=np.union1d(truth, range(k)), average="macro", zero_division=0
    )
    assert [scores[f"raw_{name}"] for name in ("precision", "recall", "f1")] == pytest.approx(expected[:3])
    assert scores["raw_accuracy"] == np.mean(truth == clusters)


def test_ari_and_nmi_match_scikit_learn():
    rng = np.random.default_rng(0)
    for _ in range(100):
        count, classes, k = rng.integers(1, [30, 5, 5])
        truth, clusters = rng.integers(classes, size=count), rng.integers(k, size=count)
        confusion = np.bincount(truth * k + clusters, minlength=classes * k).reshape(-1, k)
        expected = {
            "ari": adjusted_rand_score(truth, clusters),
            "nmi": normalized_mutual_info_score(truth, clusters),
        }
        assert compute_ari_and_nmi(confusion) == pytest.approx(expected, abs=1e-12)
