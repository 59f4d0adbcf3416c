"""The engines' iterations, against hand-solved cases, plain NumPy and scikit-learn."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numba import typeof
from numba.extending import is_jitted
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.cluster import KMeans
from threadpoolctl import threadpool_info, threadpool_limits

from tests.workloads.engine_driver import ENGINES, UnreliableTeam, assert_identical, run_engine
from tests.workloads.kmeans import helpers
from tests.workloads.kmeans.helpers import DISTORTIONS, INITS, SEEDS, make_blobs, make_kmeans_case
from workloads.errors import InputError
from workloads.kmeans import requirements, tuned
from workloads.kmeans.algorithms import kernels, random_draws

pytestmark = pytest.mark.filterwarnings("ignore:Number of distinct clusters")

# From 0 and 2, the centres go to (0, 8), (1, 11) and (1, 11): they move by 6, 3 and 0.
LINE = [[0], [2], [10], [12]]
LINE_START = [[0], [2]]


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    ("max_iter", "centers", "iterations", "sse"), [(1, [0, 8], 1, 24), (2, [1, 11], 2, 4), (9, [1, 11], 3, 4)]
)
def test_four_points_match_a_hand_calculation(make_dataset, engine, max_iter, centers, iterations, sse):
    case = make_kmeans_case(make_dataset(LINE), LINE_START, max_iter=max_iter)
    findings = case.check(case.compute_answer(engine))
    assert_allclose(findings.outputs["centers.npy"].ravel(), centers, atol=1e-12)
    assert findings.outputs["labels.npy"].tolist() == [0, 0, 1, 1]
    assert (findings.recorded["iterations"], findings.recorded["sse"]) == (iterations, pytest.approx(sse))


@pytest.mark.parametrize(("tol", "iterations"), [(6.0, 1), (5.9, 2), (3.0, 2), (2.9, 3)])
def test_fit_stops_when_no_center_moves_farther_than_tol(make_dataset, tol, iterations):
    assert make_kmeans_case(make_dataset(LINE), LINE_START, tol=tol).compute_answer()[
        "iterations"
    ].tolist() == [iterations]


@settings(max_examples=25)
@given(SEEDS, st.sampled_from([1e-9, 1.0, 1e9]), st.floats(0.003, 3), st.sampled_from([2, 60]))
def test_scikit_learn_never_stops_before_tol_is_met(make_dataset, seed, scale, tol, features):
    rows = make_blobs(seed, features=features, apart=0.5) * scale
    case = make_kmeans_case(make_dataset(rows), rows[:6], tol=tol * scale)
    (iterations,) = case.compute_answer("reference")["iterations"]
    assert (
        helpers.run_lloyd(rows, rows[:6], tol=tol * scale)[1]
        <= iterations
        <= helpers.run_lloyd(rows, rows[:6])[1]
    )


def test_scikit_learn_stops_early_at_a_large_tol(make_dataset):
    assert make_kmeans_case(make_dataset(LINE), LINE_START, tol=6.1).compute_answer("reference")[
        "iterations"
    ].tolist() == [1]


def test_centers_are_read_from_a_file(make_dataset, tmp_path):
    np.save(tmp_path / "start.npy", LINE_START)
    answer = make_kmeans_case(make_dataset(LINE), init=str(tmp_path / "start.npy")).compute_answer()
    assert (answer["start"].tolist(), answer["centers"].tolist()) == (LINE_START, [[1], [11]])
    assert answer["iterations"].tolist() == [3]


@pytest.mark.parametrize(("start", "centers"), [([[0], [2]], [0.5, 2]), ([[2], [0]], [1.5, 0])])
def test_tied_row_gets_the_lowest_index(make_dataset, start, centers):
    assert (
        make_kmeans_case(make_dataset([[0], [1], [2]]), start).compute_answer()["centers"].ravel().tolist()
        == centers
    )


@settings(max_examples=25)
@given(SEEDS, st.integers(1, 40), st.integers(1, 20), st.sampled_from([0, 2**40]))
def test_ties_on_a_lattice_get_the_lowest_index(make_dataset, seed, k, features, offset):
    rng = np.random.default_rng(seed)
    rows, centers = (rng.integers(0, 4, (count, features)) + float(offset) for count in (300, k))
    labels = (
        make_kmeans_case(make_dataset(rows), k=k).load_engine(team=2).predict({"centers": centers})["labels"]
    )
    assert_array_equal(labels, helpers.find_nearest(rows, centers))


def test_difference_below_float32_precision_decides_the_label(make_dataset):
    rows = 0.5 + np.array([[-1e-12], [1e-12], [-100], [100], [70]])
    labels = (
        make_kmeans_case(make_dataset(rows), k=2)
        .load_engine()
        .predict({"centers": np.array([[0.0], [1.0]])})["labels"]
    )
    assert labels.tolist() == [0, 1, 0, 1, 1]


@pytest.mark.parametrize("distortion", DISTORTIONS)
@settings(max_examples=8)
@given(SEEDS, st.integers(1, 40), st.integers(1, 20), st.sampled_from([1, 2, 300]), st.sampled_from(INITS))
def test_tuned_matches_textbook_lloyd(make_dataset, distortion, seed, k, features, max_iter, init):
    rows = DISTORTIONS[distortion](make_blobs(seed, features=features))
    case = make_kmeans_case(make_dataset(rows, per_block=130), k=k, init=init, restarts=2, max_iter=max_iter)
    answer = case.compute_answer(team=2, seed=seed)
    centers, iterations = helpers.run_lloyd(rows, answer["start"], max_iter)
    assert answer["iterations"][answer["best"]] == iterations
    assert_array_equal(answer["labels"], helpers.find_nearest(rows, centers))
    assert (np.abs(answer["centers"] - centers) <= 1e-14 * np.abs(rows).max(axis=0)).all()
    assert case.check(answer).recorded["sse"] == pytest.approx(
        helpers.compute_sse(rows, answer["centers"]), 1e-9, 0
    )


@pytest.mark.parametrize(("count", "features", "k"), [(5000, 2, 20), (600, 300, 5), (900, 2, 257)])
def test_many_rows_features_or_centers_match_scikit_learn(make_dataset, count, features, k):
    rows = make_blobs(1, count, features, apart=0.2)
    answer = make_kmeans_case(make_dataset(rows), rows[:k]).compute_answer()
    model = KMeans(k, init=rows[:k], tol=0).fit(rows)
    assert_array_equal(answer["labels"], model.labels_)
    assert_allclose(answer["centers"], model.cluster_centers_, atol=1e-12)
    assert answer["iterations"].tolist() == [model.n_iter_]


@pytest.mark.parametrize("distortion", DISTORTIONS)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_reference_matches_textbook_lloyd(make_dataset, distortion, dtype):
    values = DISTORTIONS[distortion](make_blobs(3))
    rows = values.astype(dtype).astype(float) if distortion != "offset" else values
    start = rows[[0, 1, 2, 3, 100]]
    answer = make_kmeans_case(
        make_dataset(rows if distortion == "offset" else rows.astype(dtype)), start
    ).compute_answer("reference")
    assert_array_equal(answer["labels"], helpers.find_nearest(rows, helpers.run_lloyd(rows, start)[0]))


def test_reference_uses_float64_only_when_necessary(make_dataset):
    rows = make_blobs(0, features=10)
    for values, precision in [(rows, "float32"), (helpers.split_into_distant_halves(rows, 3e4), "float64")]:
        assert (
            make_kmeans_case(make_dataset(values.astype("float32")))
            .load_engine("reference")
            .get_settings()["precision"]
            == precision
        )


def test_outlier_that_exceeds_the_fixed_point_range_is_rejected(make_dataset):
    with pytest.raises(InputError, match="outlier"):
        make_kmeans_case(make_dataset(helpers.add_outlier(make_blobs(0), 1e16)), k=4).compute_answer()


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("distant_center", [100, 1e17])
def test_empty_cluster_takes_the_farthest_row(make_dataset, engine, distant_center):
    answer = make_kmeans_case(
        make_dataset([[0], [1], [2], [9]]), [[1], [distant_center]], max_iter=1
    ).compute_answer(engine)
    assert_allclose(answer["centers"], [[1], [9]])


@pytest.mark.parametrize("distortion", ["none", "tiny", "offset", "constant column"])
@settings(max_examples=8)
@given(SEEDS, st.integers(1, 4), st.sampled_from([1, 300]))
def test_empty_clusters_are_relocated_as_in_scikit_learn(make_dataset, distortion, seed, empty, max_iter):
    rows = DISTORTIONS[distortion](make_blobs(seed))
    start = np.vstack([rows[:3], *[rows[0] + 50 * np.ptp(rows, axis=0)] * empty])
    answer = make_kmeans_case(make_dataset(rows, per_block=70), start, max_iter=max_iter).compute_answer(
        team=3
    )
    model = KMeans(len(start), init=start, max_iter=max_iter, tol=0).fit(rows)
    # Which empty cluster takes which row depends on `argpartition` in scikit-learn.
    assert_allclose(np.sort(answer["centers"], axis=0), np.sort(model.cluster_centers_, axis=0), rtol=1e-9)


@pytest.mark.parametrize("init", INITS)
@settings(max_examples=15)
@given(SEEDS, st.integers(1, 5), st.integers(0, 4), st.sampled_from([0, 1000.1]))
def test_fit_converges_with_fewer_distinct_rows_than_centers(
    make_dataset, init, seed, distinct, extra_centers, offset
):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(distinct, 2)) + offset * rng.integers(2, size=(distinct, 1))
    rows = rng.permutation(points.repeat(9, axis=0))
    case = make_kmeans_case(make_dataset(rows), k=distinct + extra_centers, init=init, restarts=2)
    answer = case.compute_answer(team=2, seed=seed)
    assert_allclose(answer["centers"][answer["labels"]], rows, rtol=0, atol=1e-12)
    assert answer["iterations"].max() < 20
    assert case.check(answer).recorded["sse"] < 1e-20


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("init", INITS)
def test_one_center_is_the_mean_and_n_centers_are_the_rows(make_dataset, engine, init):
    rows = make_blobs(0, count=12)
    data = make_dataset(rows)
    assert_allclose(
        make_kmeans_case(data, k=1, init=init).compute_answer(engine)["centers"], [rows.mean(axis=0)]
    )
    answer = make_kmeans_case(data, k=12, init=init).compute_answer(engine)
    assert_allclose(answer["centers"][answer["labels"]], rows)


@pytest.mark.parametrize("batch_size", [7, 3, 1])
@pytest.mark.parametrize("distortion", ["none", "outlier"])
@settings(max_examples=8)
@given(SEEDS, st.sampled_from([(1, 0.0), (3, 0.0), (300, 0.0), (300, 0.3)]))
def test_best_restart_is_returned_and_all_are_recorded(make_dataset, batch_size, distortion, seed, limits):
    rows = DISTORTIONS[distortion](make_blobs(seed))
    max_iter, tol = limits
    starts = []
    choose_centers = tuned.choose_initial_centers

    def record_starts(*arguments):
        starts.append(choose_centers(*arguments))
        return starts[-1]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tuned, "choose_initial_centers", record_starts)
        patch.setattr(requirements, "MAX_LABELS", batch_size * len(rows))
        case = make_kmeans_case(
            make_dataset(rows), k=6, init="k-means++", restarts=7, max_iter=max_iter, tol=tol
        )
        answer = case.compute_answer(team=2, seed=seed)
    assert max(map(len, starts)) == batch_size
    starts = np.concatenate(starts)
    fits = [helpers.run_lloyd(rows, start, max_iter, tol) for start in starts]
    assert len(np.unique(starts, axis=0)) == 7
    assert answer["iterations"].tolist() == [iterations for _, iterations in fits]
    assert helpers.compute_sse(rows, answer["centers"]) == pytest.approx(
        min(helpers.compute_sse(rows, c) for c, _ in fits), 1e-9
    )
    assert_array_equal(answer["start"], starts[answer["best"]])


def test_reference_returns_its_best_restart(make_dataset):
    rows = make_blobs(0)
    data = make_dataset(rows)
    answers = [
        make_kmeans_case(data, k=15, init="random", restarts=n).compute_answer("reference")
        for n in range(1, 8)
    ]
    errors = [helpers.compute_sse(rows, answer["centers"]) for answer in answers]
    assert_allclose(errors, np.minimum.accumulate(errors))
    assert errors[-1] < errors[0]
    assert answers[-1]["iterations"].tolist() == [answer["iterations"][-1] for answer in answers]


def make_test_rows(seed):
    """Return real values, or a small lattice that causes ties, duplicates and empty clusters."""
    return make_blobs(seed, 120) if seed % 2 else np.random.default_rng(seed).integers(0, 3, (120, 3)) / 10


@pytest.mark.parametrize("init", INITS)
@settings(max_examples=8)
@given(SEEDS, st.integers(1, 30), st.integers(2, 7), st.integers(7, 120), st.sampled_from([2, 300]))
def test_answer_is_identical_at_any_team_size_and_block_size(
    make_dataset, init, seed, k, size, per_block, max_iter
):
    rows = make_test_rows(seed)
    params = {"k": k, "init": init, "restarts": 3, "max_iter": max_iter}
    single_block = make_kmeans_case(make_dataset(rows), **params)
    many_blocks = make_kmeans_case(make_dataset(rows, per_block), **params)
    assert_identical(single_block.compute_answer(seed=seed), many_blocks.compute_answer(team=size, seed=seed))


@pytest.mark.slow
@pytest.mark.parametrize("init", INITS)
@pytest.mark.parametrize("fault", UnreliableTeam.FAULTS)
@settings(max_examples=3)
@given(SEEDS, st.integers(2, 20))
def test_answer_is_identical_after_faults_in_shard_state(make_dataset, init, fault, seed, k):
    case = make_kmeans_case(make_dataset(make_test_rows(seed), 50), k=k, init=init, init_steps=3, restarts=3)
    engine = case.load_engine(team=UnreliableTeam(case.data, 3, seed, [fault]))
    for run_seed in (1, 1, 2):
        assert_identical(run_engine(engine, run_seed), case.compute_answer(seed=run_seed))


def test_answer_is_identical_with_any_number_of_bound_groups(make_dataset, monkeypatch):
    case = make_kmeans_case(make_dataset(make_blobs(0)), k=20, restarts=2)
    monkeypatch.setattr(tuned, "count_sketch_axes", lambda *_: 0)
    expected = case.compute_answer()
    monkeypatch.setattr(requirements, "MAX_BOUNDS_BYTES", 1)
    assert_identical(case.compute_answer(), expected)


@pytest.mark.parametrize("name", ENGINES)
@pytest.mark.parametrize("init", INITS)
def test_no_state_carries_over_between_runs(make_dataset, name, init):
    case = make_kmeans_case(make_dataset(make_blobs(0, 2000) ** 3), k=7, init=init, restarts=2)
    engine = case.load_engine(name, 2)
    first, second, again = run_engine(engine, 1), run_engine(engine, 2), run_engine(engine, 1)
    assert_identical(first, again)
    assert_identical(second, case.compute_answer(name, 2, seed=2))
    assert not np.array_equal(first["start"], second["start"])


@pytest.mark.parametrize("init", INITS)
def test_warmup_compiles_every_kernel_signature(make_dataset, monkeypatch, init):
    # Calls are compared, since earlier tests may have compiled anything.
    calls = set()

    def make_spy(name, kernel):
        def record_call(*arguments):
            calls.add((name, *map(typeof, arguments)))
            return kernel(*arguments)

        return record_call

    spies = {name: make_spy(name, item) if is_jitted(item) else item for name, item in vars(kernels).items()}
    for module in ("tuned", "algorithms.lloyd", "algorithms.seeding", "algorithms.sketch"):
        monkeypatch.setattr(f"workloads.kmeans.{module}.kernels", SimpleNamespace(**spies))
    monkeypatch.setattr(
        random_draws, "sample_weighted", make_spy("sample_weighted", random_draws.sample_weighted)
    )
    make_kmeans_case(make_dataset(make_blobs(0)), k=2, init=init, restarts=1, max_iter=1).compute_answer()
    warmup_calls = set(calls)
    assert {"assign_rows", "find_nearest"} <= {name for name, *_ in warmup_calls}
    # Duplicate rows cause empty clusters, and the shards' blocks are as short as one row.
    copies = make_dataset(make_blobs(0, count=4).repeat(5, axis=0), per_block=3)
    make_kmeans_case(copies, k=6, init=init, restarts=3).compute_answer(team=2)
    assert calls == warmup_calls


def test_scikit_learn_iterates_with_one_blas_thread(make_dataset, monkeypatch):
    fit = KMeans.fit
    threads = set()

    def record_threads(self, rows):
        threads.update(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")
        return fit(self, rows)

    monkeypatch.setattr(KMeans, "fit", record_threads)
    with threadpool_limits(2):
        make_kmeans_case(make_dataset(make_blobs(0, 50, 2)), k=2, restarts=1).compute_answer("reference")
    assert threads == {1}
