"""The k-means judge accepts every correct answer, and rejects incorrect ones."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.workloads.engine_driver import ENGINES
from tests.workloads.kmeans import helpers
from tests.workloads.kmeans.helpers import DISTORTIONS, INITS, SEEDS, make_blobs, make_kmeans_case
from workloads.contract import Wrong

pytestmark = pytest.mark.filterwarnings("ignore:Number of distinct clusters")

MAX_ITERS = st.sampled_from([1, 2, 3, 300])
STARTS = st.sampled_from([*INITS, "file"])


def assert_correct_answer_passes(make_dataset, engine, values, seed, k, init, **params):
    rows = values.astype(float)
    rng = np.random.default_rng(seed)
    if init == "file":  # each feature from another row
        start = np.column_stack([rng.choice(column, k) for column in rows.T])
        case = make_kmeans_case(make_dataset(values), start, **params)
    else:
        case = make_kmeans_case(make_dataset(values), k=k, init=init, restarts=1 + seed % 2, **params)
    answer = case.compute_answer(engine, seed=seed)
    assert case.check(answer).recorded["sse"] == pytest.approx(
        helpers.compute_sse(rows, answer["centers"]), 1e-12, 0
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("engine", "dtype"), [("tuned", "float64"), ("reference", "float64"), ("reference", "uint8")]
)
@settings(max_examples=80)
@given(SEEDS, STARTS, MAX_ITERS, st.sampled_from([0.0, 0.5, 1.0, 100.0]))
def test_correct_answers_pass_on_tiny_data_with_many_ties(
    make_dataset, engine, dtype, seed, init, max_iter, tol
):
    rng = np.random.default_rng(seed)
    values = rng.integers(0, rng.integers(1, 8), (rng.integers(1, 30), rng.integers(1, 4))).astype(dtype)
    k = int(rng.integers(1, min(8, len(values)) + 1))
    assert_correct_answer_passes(make_dataset, engine, values, seed, k, init, max_iter=max_iter, tol=tol)


@pytest.mark.parametrize(
    ("engine", "dtype"), [("tuned", "float64"), ("reference", "float64"), ("reference", "float32")]
)
@settings(max_examples=40)
@given(SEEDS, st.sampled_from(list(DISTORTIONS)), STARTS, MAX_ITERS, st.sampled_from([0.0, 0.2, 1e17]))
def test_correct_answers_pass_at_any_scale(
    make_dataset, engine, dtype, seed, distortion, init, max_iter, tol
):
    rng = np.random.default_rng(seed)
    values = DISTORTIONS[distortion](make_blobs(seed, 200, rng.choice([1, 2, 8, 60]))).astype(dtype)
    k = int(rng.integers(1, 20))
    assert_correct_answer_passes(make_dataset, engine, values, seed, k, init, max_iter=max_iter, tol=tol)


@pytest.mark.parametrize("engine", ENGINES)
def test_centers_rounded_by_a_large_offset_pass(make_dataset, engine):
    assert_correct_answer_passes(make_dataset, engine, make_blobs(0) + 1e15, 0, 5, "random")


def test_empty_clusters_pass_only_if_the_engine_declares_them(make_dataset):
    case = make_kmeans_case(make_dataset([[0], [1], [2], [9]]), [[1], [100]])
    answer = case.compute_answer() | {"centers": np.array([[3.0], [100]]), "labels": np.zeros(4, int)}
    assert case.check(answer | {"keeps_empty_clusters": True}).recorded["sse"] == 50
    with pytest.raises(Wrong, match="SSE is 50"):
        case.check(answer)


def make_lattice(seed):
    return np.random.default_rng(seed).integers(1, 14, (2000, 4)).astype(float)


SAMPLES = {
    "blobs": lambda: make_blobs(5, 1000),
    "ties": lambda: make_lattice(0),
    **{
        name: lambda name=name: DISTORTIONS[name](make_blobs(5, 1000))
        for name in ("tiny", "offset", "outlier", "distant halves")
    },
}


class AnswerMutator:
    """Changes one aspect of a correct answer, and keeps the rest consistent with it."""

    def __init__(self, make_dataset, sample, **params):
        self.rows = SAMPLES[sample]()
        self.case = make_kmeans_case(
            make_dataset(self.rows), **{"k": 8, "init": "k-means++", "restarts": 1} | params
        )
        self.correct = self.case.compute_answer()
        self.case.check(self.correct)

    def assert_wrong(self, match, centers=None, **changes):
        if centers is not None:
            changes = {"centers": centers, "labels": helpers.find_nearest(self.rows, centers)} | changes
        with pytest.raises(Wrong, match=match):
            self.case.check(self.correct | changes)


@pytest.fixture(scope="module", params=SAMPLES)
def mutator(request, make_dataset):
    return AnswerMutator(make_dataset, request.param)


def test_random_centers_with_consistent_labels_fail(mutator):
    centers = mutator.rows[326:334]
    mutator.assert_wrong("SSE", centers)
    mutator.assert_wrong("SSE", centers, start=centers)


@pytest.mark.parametrize("init", INITS)
@pytest.mark.parametrize(
    "params", [{"max_iter": 1}, {"max_iter": 2}, {"max_iter": 300}, {"tol": 100.0}], ids=str
)
@pytest.mark.parametrize("sample", ["blobs", "ties"])
def test_initial_centers_fail(make_dataset, sample, init, params):
    mutator = AnswerMutator(make_dataset, sample, init=init, init_steps=20, **params)
    mutator.assert_wrong("SSE", mutator.correct["start"])


@pytest.mark.parametrize("claimed", [3, 300], ids=["convergence", "max_iter"])
def test_early_stop_fails_whatever_iteration_count_is_reported(mutator, claimed):
    centers, _ = helpers.run_lloyd(mutator.rows, mutator.correct["start"], max_iter=3)
    mutator.assert_wrong("SSE", centers, iterations=np.array([claimed]))


@pytest.mark.parametrize(("actual", "claimed"), [(1, 2), (2, 3), (5, 10), (10, 20)])
def test_half_of_the_reported_iterations_fails(make_dataset, actual, claimed):
    mutator = AnswerMutator(make_dataset, "ties", max_iter=claimed)
    mutator.assert_wrong("SSE", helpers.run_lloyd(mutator.rows, mutator.correct["start"], max_iter=actual)[0])


def test_all_centers_at_the_mean_fail(mutator):
    centers = np.tile(mutator.rows.mean(axis=0), (8, 1))
    mutator.assert_wrong("SSE", centers)
    mutator.assert_wrong("SSE", centers, start=centers)


def test_too_few_centers_fail_even_if_converged(mutator):
    mutator.assert_wrong("7 centres", helpers.run_lloyd(mutator.rows, mutator.correct["start"][:7])[0])


def test_one_row_with_its_second_nearest_center_fails(mutator):
    labels = mutator.correct["labels"].copy()
    labels[17] = helpers.compute_squared_distances(mutator.rows, mutator.correct["centers"])[17].argsort()[1]
    mutator.assert_wrong("row 17", labels=labels)


MALFORMED_ANSWERS = {
    "NaN centre": lambda answer: {"centers": np.vstack([answer["centers"][1:], [np.nan] * 3])},
    "extra centre": lambda answer: {"centers": np.vstack([answer["centers"], answer["centers"][:1]])},
    "missing feature": lambda answer: {"centers": answer["centers"][:, 1:]},
    "flat centres": lambda answer: {"centers": answer["centers"].ravel()},
    "no centres": lambda answer: {"centers": None},
    "missing label": lambda answer: {"labels": answer["labels"][1:]},
    "labels from 1": lambda answer: {"labels": answer["labels"] + 1},
    "negative labels": lambda answer: {"labels": answer["labels"].astype(int) - 8},
    "fractional labels": lambda answer: {"labels": answer["labels"] + 0.5},
    "NaN labels": lambda answer: {"labels": answer["labels"] * np.nan},
    "no iteration": lambda answer: {"iterations": np.array([0])},
    "beyond max_iter": lambda answer: {"iterations": np.array([301])},
    "extra restart": lambda answer: {"iterations": answer["iterations"].repeat(2)},
    "no such restart": lambda answer: {"best": 1},
    "NaN start": lambda answer: {"start": answer["start"] * np.nan},
    "short start": lambda answer: {"start": answer["start"][:, 1:]},
}


@pytest.mark.parametrize("fault", MALFORMED_ANSWERS)
def test_malformed_answer_fails(make_dataset, fault):
    case = make_kmeans_case(make_dataset(make_blobs(0)), k=8, restarts=1)
    answer = case.compute_answer()
    with pytest.raises(Wrong):
        case.check(answer | MALFORMED_ANSWERS[fault](answer))
