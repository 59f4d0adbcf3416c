import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.cluster import MiniBatchKMeans

from tests.workloads.kmeans.helpers import make_blobs, make_kmeans_case
from workloads.contract import Wrong
from workloads.kmeans.algorithms.assignment import take_rows

ROWS = make_blobs(4, 2000)


def make_minibatch_case(data, start=ROWS[:5], **params):
    return make_kmeans_case(
        data, start, algorithm="minibatch", **{"batch_size": 100, "max_iter": 15} | params
    )


def test_two_batches_match_a_hand_calculation(make_dataset, monkeypatch):
    # 0 and 8; then (0 + 2) / 2 and (2 + 10 + 12 + 12) / 4. The third centre gets no row.
    data = make_dataset([[0], [2], [10], [12]])
    batches = {1: np.s_[:], 2: np.s_[1::2]}
    ((_, rows),) = data.pieces()
    monkeypatch.setattr(
        "workloads.kmeans.algorithms.minibatch._select_batch",
        lambda _, n, *__: [take_rows(rows, np.arange(4)[batches[n]])],
    )
    answer = make_minibatch_case(data, [[0], [2], [50]], max_iter=2).compute_answer()
    assert answer["center_history"][..., 0].tolist() == [[0, 8, 50], [1, 9, 50]]


def test_centers_match_scikit_learn_on_the_same_batches(make_dataset):
    answer = make_minibatch_case(make_dataset(ROWS, per_block=300)).compute_answer(team=2)
    model = MiniBatchKMeans(5, init=ROWS[:5], n_init=1, reassignment_ratio=0)
    for number in range(1, 16):
        model.partial_fit(ROWS[np.random.default_rng([answer["stream"], number]).integers(2000, size=100)])
    assert_allclose(answer["centers"], model.cluster_centers_, rtol=1e-10)


def test_fit_stops_when_no_center_moves_farther_than_tol(make_dataset):
    case = make_minibatch_case(make_dataset(ROWS), tol=0.05, max_iter=300)
    answer = case.compute_answer()
    case.check(answer)
    shifts = np.linalg.norm(np.diff(answer["center_history"], axis=0), axis=2).max(axis=1)
    assert shifts[-1] <= 0.05 < shifts[:-1].min()


def test_batch_size_is_capped_at_the_row_count(make_dataset):
    assert make_minibatch_case(make_dataset(ROWS[:30])).params.to_columns()["batch_size"] == 30


@pytest.mark.parametrize(
    ("change", "message"), [({"batch_size": 99}, "batch 1,"), ({"max_iter": 14}, "stopped")]
)
def test_smaller_or_fewer_batches_fail_the_check(make_dataset, change, message):
    data = make_dataset(ROWS)
    with pytest.raises(Wrong, match=message):
        make_minibatch_case(data).check(make_minibatch_case(data, **change).compute_answer())


def test_reported_but_skipped_batch_fails_the_check(make_dataset):
    data = make_dataset(ROWS)
    answer = make_minibatch_case(data, max_iter=14).compute_answer()
    padded = {"center_history": answer["center_history"][[*range(14), 13]], "iterations": np.array([15])}
    with pytest.raises(Wrong, match="batch 15"):
        make_minibatch_case(data).check(answer | padded)
