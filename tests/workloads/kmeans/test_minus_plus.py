import numpy as np
import pytest

from tests.workloads.engine_driver import load_items
from tests.workloads.kmeans.helpers import add_outlier, make_blobs, make_kmeans_case
from workloads.contract import Wrong
from workloads.kmeans.algorithms import minus_plus
from workloads.kmeans.algorithms.lloyd import Fit

# Lloyd's algorithm converges with two centres on the first pair, and one between the last two pairs.
LINE = [[0], [1], [40], [43], [100], [102], [120], [124]]
LOCAL_MINIMUM = [[0], [1], [41.5], [111.5]]


def test_search_escapes_a_local_minimum_as_calculated_by_hand(make_dataset):
    case = make_kmeans_case(make_dataset(LINE), LOCAL_MINIMUM, algorithm="minus-plus")
    answer = case.compute_answer()
    recorded = case.check(answer).recorded
    assert sorted(answer["centers"].ravel()) == [0.5, 41.5, 101, 122]
    assert (recorded["first_sse"], recorded["sse"], recorded["swaps"]) == (455.5, 15, 1)


def test_search_starts_from_lloyd_and_improves_on_it_with_many_clusters(open_dataset, make_dataset):
    mixture = open_dataset("synthetic-mixture:count=750,dimensions=2,clusters=25,apart=12", "rows")
    data = make_dataset(load_items(mixture).astype(float))
    ratios = []
    cases = [
        make_kmeans_case(data, k=25, init="k-means++", restarts=1, algorithm=a)
        for a in ("lloyd", "minus-plus")
    ]
    for seed in range(5):
        baseline, improved = (case.check(case.compute_answer(seed=seed)).recorded for case in cases)
        assert improved["sse"] <= improved["first_sse"] == baseline["sse"]
        ratios.append(improved["sse"] / baseline["sse"])
    assert np.mean(ratios) < 0.7


def test_check_and_engine_select_the_same_trials(make_dataset):
    decisions = []
    for seed in range(32):
        data = make_dataset(make_blobs(seed, 200, 2, groups=12, apart=8))
        case = make_kmeans_case(data, k=5 + seed % 12, init="random", restarts=1, algorithm="minus-plus")
        answer = case.compute_answer(seed=seed)
        case.check(answer)
        decisions += answer["trials"][:, 4].tolist()
    assert min(np.bincount(decisions)) > 5


RULE_VIOLATIONS = {
    "no trial": (minus_plus.SearchState, "select_pair", lambda *_: None, "not None"),
    "another gain": (minus_plus, "GAIN_FRACTION", 0.01, "next clusters"),
    "all rejected": (Fit, "is_better_than", lambda *_: False, "was rejected"),
    "all accepted": (Fit, "is_better_than", lambda *_: True, "was accepted"),
    "any row": (minus_plus, "find_cluster_rows", lambda *_: [0], "not in cluster"),
}


@pytest.mark.parametrize("name", RULE_VIOLATIONS)
def test_search_that_violates_a_rule_fails_the_check(make_dataset, monkeypatch, name):
    *patch, message = RULE_VIOLATIONS[name]
    monkeypatch.setattr(*patch)
    rows = make_blobs(9, 300, 2, groups=12, apart=8)
    case = make_kmeans_case(make_dataset(rows), rows[:14], algorithm="minus-plus")
    with pytest.raises(Wrong, match=message):
        case.check(case.compute_answer())


def test_unconverged_trial_fails_the_check(make_dataset):
    rows = make_blobs(9, 300, 2, groups=12, apart=8)
    case = make_kmeans_case(make_dataset(rows), rows[:14], algorithm="minus-plus")
    answer = case.compute_answer()
    _, removed, row, *_ = answer["trials"][0]
    answer["center_history"][1] = answer["center_history"][0]
    answer["center_history"][1, removed] = rows[row]
    with pytest.raises(Wrong, match="Lloyd steps from the same start"):
        case.check(answer)


def test_check_tolerates_ties_caused_by_distant_initial_centers(make_dataset, monkeypatch):
    rows = add_outlier(make_blobs(14, 12, 1, groups=10), 1e8)
    start = rows[:6] + np.random.default_rng(14).normal(0, 1e15, (6, 1))
    case = make_kmeans_case(make_dataset(rows), start, algorithm="minus-plus", max_iter=1)
    answer = case.compute_answer()
    case.check(answer)
    monkeypatch.setattr("workloads.kmeans.check.minus_plus.compute_square_tolerance", lambda *_: 0.0)
    with pytest.raises(Wrong, match="next clusters"):
        case.check(answer)
