"""The sketch and the bounds must give the same labels."""

from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from tests.workloads.engine_driver import UnreliableTeam, assert_identical, run_engine
from tests.workloads.kmeans import helpers
from tests.workloads.kmeans.helpers import DISTORTIONS, SEEDS, make_blobs, make_kmeans_case
from workloads.kmeans import tuned
from workloads.kmeans.algorithms import kernels
from workloads.kmeans.algorithms.sketch import get_sketch
from workloads.parallel.base import Shard


def make_spectra(seed, count=300, noise=0.3):
    """Return rows of 60 features that vary mostly in four directions."""
    rng = np.random.default_rng(seed)
    return make_blobs(seed, count, 4) @ rng.normal(size=(4, 60)) + rng.normal(0, noise, (count, 60))


def load_without_sketch(case, **options):
    with patch.object(tuned, "count_sketch_axes", lambda *_: 0):
        return case.load_engine(**options)


def list_array_names(engine):
    return {name for arrays in engine.team.map(lambda shard: shard._arrays) for name, *_ in arrays}


def label_by_sketch(engine, centers):
    shard = Shard(engine.data, 0, engine.data.count)
    [(_, rows)] = shard.pieces()
    return kernels.find_nearest_by_sketch(rows, 0, centers, engine.scaling, get_sketch(engine.scaling, shard))


@pytest.mark.parametrize("distortion", DISTORTIONS)
@settings(max_examples=4)
@given(SEEDS, st.integers(1, 30), st.sampled_from([3, 60]))
def test_sketch_and_bounds_give_identical_answers(make_dataset, distortion, seed, k, features):
    rows = DISTORTIONS[distortion](make_spectra(seed, 700)[:, :features])
    case = make_kmeans_case(make_dataset(rows, per_block=330), k=k, init="random", restarts=2, max_iter=12)
    answer = case.compute_answer(seed=seed)
    assert_identical(answer, run_engine(load_without_sketch(case, team=3), seed))
    assert_array_equal(answer["labels"], helpers.find_nearest(rows, answer["centers"]))


@settings(max_examples=15)
@given(SEEDS, st.integers(2, 8), st.sampled_from([1e-12, 1e-7, 1e-3]), st.sampled_from([0, 0.3]))
def test_rows_near_a_boundary_get_the_correct_label(make_dataset, seed, k, margin, noise):
    """With noise, the label depends on the residual. Without, it depends on less than float32's rounding."""
    rng = np.random.default_rng(seed)
    base_rows = make_spectra(seed, 600, noise)
    centers = base_rows[:k]
    one, other = centers[rng.integers(k, size=(2, 40))]
    rows = np.vstack([base_rows, one + (0.5 + margin * rng.choice([-1, 1], (40, 1))) * (other - one)])
    engine = make_kmeans_case(make_dataset(rows), k=k).load_engine()
    assert len(engine.scaling.axes) == 31
    assert_array_equal(label_by_sketch(engine, centers), helpers.find_nearest(rows, centers))


@pytest.mark.parametrize("features", [7, 31, 103])
def test_exact_ties_are_broken_identically_with_and_without_a_sketch(make_dataset, features):
    """A row's code path depends on its shard, and the compiler may reorder the sums of each path."""
    rng = np.random.default_rng(features)
    rows = np.outer(rng.uniform(size=300), np.ones(features))
    values = rng.uniform(size=features)
    centers = np.array([rng.permutation(values) for _ in range(6)])
    engine = make_kmeans_case(make_dataset(rows), k=6).load_engine()
    labels = label_by_sketch(engine, centers)
    assert len(set(labels)) > 1
    assert_array_equal(
        labels,
        load_without_sketch(make_kmeans_case(engine.data, k=6)).predict({"centers": centers})["labels"],
    )


def test_centers_that_differ_only_outside_the_axes_are_distinguished(make_dataset):
    rows = make_spectra(0)
    engine = make_kmeans_case(make_dataset(rows), k=2).load_engine()
    orthogonal = np.linalg.svd(engine.scaling.axes).Vh[-1]
    centers = rows.mean(axis=0) + np.array([orthogonal, -orthogonal])
    expected = helpers.find_nearest(rows, centers)
    assert 100 < expected.sum() < 200
    assert_array_equal(label_by_sketch(engine, centers), expected)


@pytest.mark.parametrize(
    ("magnitude", "dtype"), [(127, "int8"), (128, "int16"), (32767, "int16"), (32768, "float32")]
)
def test_integers_are_sketched_in_the_narrowest_dtype(make_dataset, magnitude, dtype):
    rng = np.random.default_rng(magnitude)
    rows = np.vstack([np.zeros((700, 31), int), rng.choice([-magnitude, 1, magnitude], (400, 31))]) + 10**6
    centers = 10**6 + magnitude * rng.choice([-1, 1], (8, 31)) / 3 + rng.normal(0, 1e-8 * magnitude, (8, 31))
    engine = make_kmeans_case(make_dataset(rows), k=8).load_engine()
    assert get_sketch(engine.scaling, Shard(engine.data, 0, len(rows))).dtype == dtype
    assert_array_equal(label_by_sketch(engine, centers), helpers.find_nearest(rows, centers))


@pytest.mark.parametrize(
    ("rows", "k", "expected_arrays"),
    [
        (make_spectra(0, 3000), 30, {"sketch"}),
        (make_spectra(0, 1000), 70, {"sketch", "lower"}),
        (make_blobs(0, 1000, 100, apart=0), 30, {"lower"}),
        (helpers.split_into_distant_halves(make_blobs(0, 3000, 100, apart=0), 1e3), 30, {"sketch", "lower"}),
    ],
    ids=["spectra", "many centres", "noise", "noise in distant halves"],
)
def test_bounds_are_allocated_only_if_the_sketch_is_ineffective(make_dataset, rows, k, expected_arrays):
    start = rows[:k]
    engine = make_kmeans_case(make_dataset(rows), start, max_iter=8).load_engine()
    answer = run_engine(engine)
    assert list_array_names(engine) & {"sketch", "lower"} == expected_arrays
    assert_array_equal(answer["labels"], helpers.find_nearest(rows, helpers.run_lloyd(rows, start, 8)[0]))


@pytest.mark.parametrize("fault", UnreliableTeam.FAULTS)
@pytest.mark.parametrize("apart", [0, 1e4])
def test_answer_is_identical_after_faults_in_the_bounds_and_at_the_switch_to_them(make_dataset, fault, apart):
    case = make_kmeans_case(
        make_dataset(helpers.split_into_distant_halves(make_blobs(0, 200, 100), apart), 70),
        k=30,
        init="random",
        restarts=2,
    )
    assert_identical(
        run_engine(case.load_engine(team=UnreliableTeam(case.data, 3, 0, [fault]))), case.compute_answer()
    )


def test_sketch_is_built_only_at_load(make_dataset):
    engine = make_kmeans_case(make_dataset(make_spectra(0)), k=4, restarts=2).load_engine()
    assert "sketch" in list_array_names(engine)
    with patch.object(kernels, "sketch_rows", side_effect=AssertionError):
        run_engine(engine)
