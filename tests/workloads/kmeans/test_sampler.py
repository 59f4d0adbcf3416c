import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.workloads.engine_driver import load_items
from tests.workloads.kmeans import helpers
from tests.workloads.kmeans.helpers import make_blobs, make_kmeans_case
from workloads.contract import Wrong
from workloads.kmeans import KMeansParams
from workloads.kmeans.algorithms import sampler
from workloads.kmeans.algorithms.assignment import select_all_rows, take_rows
from workloads.kmeans.algorithms.sampler import StratifiedSample


def test_sample_size_matches_a_hand_calculation():
    # 1 / (1 / 29,750,000 + (0.01 / 3.919928)^2) = 152,868.8 for each of four; the paper has "about 0.5%".
    assert (
        sampler.compute_sample_size(np.ones(4), np.full(4, 250), 119_000_000, KMeansParams()) == 4 * 152_869
    )
    # z = 1, so 1 / (1/900 + (0.4 / 6)^2) = 180, 1 / (1/100 + (0.4 / 2)^2) = 20, and none for an empty one.
    params = KMeansParams(confidence=0.6826, width=0.4)
    assert sampler.compute_sample_size(np.array([9.0, 1, 0]), np.array([9, 1, 0]), 1000, params) == 200


def test_four_points_match_a_hand_calculation(make_dataset):
    case = make_kmeans_case(make_dataset([[0], [2], [10], [12]]), [[0], [2]], algorithm="sampler", max_iter=1)
    answer = case.compute_answer()
    assert (answer["center_history"].ravel().tolist(), answer["centers"].ravel().tolist()) == (
        [0, 8],
        [1, 11],
    )
    assert case.check(answer).recorded["sampled_share"] == 1


def test_sample_has_its_size_and_contains_the_smaller_samples():
    previous = set()
    for size in (1, 2, 7, 5000, 10_000, 10_001):
        rows = StratifiedSample(5, size).draw_indices(10_001).tolist()
        assert len(rows) == len(set(rows)) == size
        assert previous < set(rows)
        previous = set(rows)
    assert previous == set(range(10_001))


@pytest.mark.parametrize("size", [2, 3001])
def test_every_row_is_equally_likely(size):
    indices = np.concatenate([StratifiedSample(stream, size).draw_indices(9000) for stream in range(600)])
    bin_size = 500 if size == 2 else 1
    counts = np.bincount(indices // bin_size, minlength=9000 // bin_size)
    assert counts.std() < 1.3 * np.sqrt(counts.mean() * (1 - size / 9000))


@pytest.mark.parametrize("ordered", [0, 1])
def test_small_sample_is_as_accurate_as_all_rows_in_any_order(open_dataset, make_dataset, ordered):
    mixture = open_dataset(f"synthetic-mixture:count=60000,ordered={ordered}", "rows")
    rows, truth = load_items(mixture).astype(float), mixture.labels()
    start = [rows[truth == label][:30].mean(axis=0) for label in range(4)]
    case = make_kmeans_case(make_dataset(rows), start, algorithm="sampler", width=0.1)
    answer = case.compute_answer(team=2)
    centers, _ = helpers.run_lloyd(rows, start)
    # At a sigma of 1 the rule gives 0.093. The first 1,000 rows overestimate the largest sigma by about 5%.
    assert 0.09 < case.check(answer).recorded["sampled_share"] < 0.115
    assert_allclose(np.bincount(truth[answer["sample"]]) / len(answer["sample"]), 0.25, atol=0.02)
    assert_allclose(answer["centers"], centers, atol=0.02)
    accuracy = np.mean(helpers.find_nearest(rows, centers) == truth)
    assert np.mean(answer["labels"] == truth) == pytest.approx(accuracy, abs=0.001)


@pytest.fixture(scope="module")
def two_cluster_case(make_dataset):
    rows = helpers.split_into_distant_halves(make_blobs(0, 20_000, groups=1), 5)
    return rows, make_kmeans_case(make_dataset(rows), rows[:2], algorithm="sampler", width=0.1)


@pytest.mark.parametrize("stride", [1, 2], ids=["the first rows", "every other row"])
def test_biased_sample_fails_the_check(two_cluster_case, monkeypatch, stride):
    order = np.arange(20_000) if stride == 1 else 2 * np.random.default_rng(0).permutation(10_000)
    monkeypatch.setattr(sampler.StratifiedSample, "draw_indices", lambda self, _: order[: self.size])
    monkeypatch.setattr(
        sampler.StratifiedSample,
        "__call__",
        lambda self, shard: [take_rows(*select_all_rows(shard), order[: self.size])],
    )
    _, case = two_cluster_case
    with pytest.raises(Wrong, match="is biased"):
        case.check(case.compute_answer())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"width": 0.102}, "requires"),
        ({"width": 0.098}, "requires"),
        ({"confidence": 0.9}, "requires"),
        ({"max_iter": 1}, "stopped at"),
        ({"tol": 0.5}, "stopped at"),
    ],
    ids=str,
)
def test_answer_for_other_parameters_fails_the_check(two_cluster_case, change, message):
    rows, case = two_cluster_case
    other = make_kmeans_case(case.data, rows[:2], algorithm="sampler", **{"width": 0.1} | change)
    with pytest.raises(Wrong, match=message):
        case.check(other.compute_answer())


def test_skipping_the_final_step_fails_the_check(two_cluster_case):
    rows, case = two_cluster_case
    answer = case.compute_answer()
    centers = answer["center_history"][-1]
    with pytest.raises(Wrong, match="step on every row"):
        case.check(answer | {"centers": centers, "labels": helpers.find_nearest(rows, centers)})


@pytest.mark.parametrize("k", [3, 40], ids=["brute force", "matrix product"])
def test_tied_row_gets_the_lowest_index(make_dataset, k):
    rows = np.random.default_rng(k).integers(0, 9, (700, 2)) * 1.0
    start = np.random.default_rng(0).permutation(np.unique(rows, axis=0))[:k]
    labels = helpers.find_nearest(rows, start)
    (first,) = make_kmeans_case(make_dataset(rows), start, algorithm="sampler", max_iter=1).compute_answer()[
        "center_history"
    ]
    assert_allclose(first, [rows[labels == j].mean(axis=0) for j in range(k)], atol=1e-12)
