"""k-means on one machine. All implementations get the same initial centres, iterations and cores."""

import platform
import sys
from functools import partial

import faiss
import numpy as np
import sklearn
from sklearn.cluster import KMeans
from sklearn.metrics import pairwise_distances_argmin_min
from threadpoolctl import ThreadpoolController, threadpool_limits

from tests.speed.engine_comparison import CORE_COUNT, load_engine, prepare_array, prepare_named_dataset
from tests.speed.timing_helpers import make_speedup_row, time_after_cooldown, time_interleaved
from tests.workloads.engine_driver import load_items
from tests.workloads.kmeans.helpers import make_blobs, make_kmeans_case, split_into_distant_halves

SSE_TOLERANCE = 1e-3  # float32 breaks near ties differently, and the fits then diverge
PEER_CUTOFF = 1.5  # a peer whose first time is this many times the fastest peer's is not timed again


def run_benchmarks():
    with threadpool_limits(CORE_COUNT), sklearn.config_context(assume_finite=True):
        for name, source, k in [
            ("Indian Pines", "indian-pines", 16),
            ("400,000 x 200", "synthetic-scene:rows=800,columns=500", 58),
            ("1,000,000 poker hands", generate_poker_hands(10**6), 11),
        ]:
            data = prepare_rows(source)
            answer = make_kmeans_case(data, k=k, restarts=1, max_iter=1).compute_answer(team=CORE_COUNT)
            for max_iter in (20, 100):
                yield compare_with_peers(name, data, answer["start"], max_iter)
        for name, source, k in generate_inputs():
            yield from compare_with_reference(name, prepare_rows(source), k)
        yield compare_default_fit("500 x 4", prepare_rows(make_blobs(0, 500, 4)), k=3)
        yield compare_default_fit("20,000 x 30", prepare_rows(make_blobs(0, 20_000, 30, 12, 0.7)), k=12)


def generate_inputs():
    """Yield (name, source, k) for other k, band counts and dtypes, unclustered data, and small inputs."""
    rng = np.random.default_rng(0)
    scene = "synthetic-scene:rows=250,columns=200,seed=1"
    yield "a scene of 50,000 x 200", scene, 2
    yield "a scene of 50,000 x 200", scene, 256
    yield "uniform uint8, 300,000 x 3", rng.integers(256, size=(300_000, 3), dtype=np.uint8), 64
    yield "uniform float64, 100,000 x 30", rng.random((100_000, 30)), 8
    yield "uniform float32, 50,000 x 100", rng.random((50_000, 100), np.float32), 32
    yield "clustered float32, 20,000 x 1,000", make_blobs(0, 20_000, 1000, 40, 0.2).astype(np.float32), 20
    distant_halves = split_into_distant_halves(rng.normal(0, 100, (50_000, 64)), 5000)
    yield "two distant clusters of int16 noise, 50,000 x 64", distant_halves.astype(np.int16), 40
    yield "clustered float64, 12,000 x 30", make_blobs(0, 12_000, 30, 12, 0.7), 12
    yield "clustered float64, 2,000 x 30", make_blobs(0, 2000, 30, 12, 0.7), 12
    yield "clustered float64, 500 x 4", make_blobs(0, 500, 4), 3


def generate_poker_hands(count):
    """Return `count` rows of five distinct cards, each as suit and rank."""
    cards = np.random.default_rng(0).permuted(np.tile(np.arange(52, dtype=np.uint8), (count, 1)), axis=1)
    return 1 + np.stack(np.divmod(cards[:, :5], 13), axis=2).reshape(count, 10)


def prepare_rows(source):
    return prepare_named_dataset(source, "rows") if isinstance(source, str) else prepare_array(source)


def compare_with_peers(name, data, initial_centers, max_iter):
    case = make_kmeans_case(data, initial_centers, max_iter=max_iter)
    engine = load_engine(case, "tuned")
    model = engine.fit(0)
    (iteration_count,) = model["iterations"].tolist()

    # The peers get their fastest input format, centred float32, precomputed as the tuned engine's is.
    points = load_items(data).astype(np.float32)
    mean = points.mean(axis=0, dtype=float).astype(np.float32)
    points -= mean
    peer_fits = build_peer_fits(points, (initial_centers - mean).astype(np.float32), iteration_count)
    peer_centers = {}
    times = {
        peer: time_after_cooldown(partial(store_result, peer_centers, peer, fit), repeat_below_s=1)
        for peer, fit in peer_fits.items()
    }
    min_peer_s = min(times.values())
    fast_fits = {peer: fit for peer, fit in peer_fits.items() if times[peer] < PEER_CUTOFF * min_peer_s}
    tuned_phases = {
        "load": partial(load_engine, case, "tuned"),
        "predict": partial(engine.predict, model),
        "fit": partial(engine.fit, 0),
    }
    times |= time_interleaved(fast_fits | tuned_phases, repeats=3 if min_peer_s > 0.5 else 9)

    fastest_peer = min(peer_fits, key=times.get)
    sse_ratio = check_sse_ratio(data, model["centers"], peer_centers[fastest_peer] + mean)
    peer_times = ", ".join(f"{peer} {times[peer]:.3g} s" for peer in peer_fits)
    total_speedup = times[fastest_peer] / sum(times[phase] for phase in tuned_phases)
    note = f"{peer_times}. SSE {sse_ratio:.5f} of the peer's. With our load and predict, {total_speedup:.1f}x"
    benchmark = f"`tuned` fit, {name}, k={len(initial_centers)}, {iteration_count} iterations"
    return make_speedup_row(benchmark, times["fit"], fastest_peer, times[fastest_peer], 3, note)


def build_peer_fits(points, initial_centers, iteration_count):
    """Return, by peer name, a function that fits `points` and returns the centres."""
    k, feature_count = initial_centers.shape
    faiss.omp_set_num_threads(CORE_COUNT)
    controller = ThreadpoolController()

    def fit_estimator(estimator_class, **options):
        model = estimator_class(
            k, init=initial_centers, n_init=1, max_iter=iteration_count, tol=0, copy_x=False, **options
        )
        with controller.limit(limits=1, user_api="blas"):  # idle BLAS threads would compete with OpenMP's
            return model.fit(points).cluster_centers_

    def fit_faiss():
        model = faiss.Kmeans(feature_count, k, niter=iteration_count, max_points_per_centroid=len(points))
        model.train(points, init_centroids=initial_centers)
        return model.centroids

    fits = {name: partial(fit_estimator, KMeans, algorithm=name.lower()) for name in ("Lloyd", "Elkan")}
    if (sys.platform, platform.machine()) == ("linux", "x86_64"):  # intelex is installed only there
        from sklearnex.cluster import KMeans as IntelexKMeans

        fits["intelex"] = partial(fit_estimator, IntelexKMeans, n_jobs=CORE_COUNT)
    return fits | {"faiss": fit_faiss}


def compare_with_reference(name, data, k):
    # Each initial centre is a row moved slightly towards another, to avoid ties in integer data.
    rng = np.random.default_rng(0)
    rows, other_rows = data.take(rng.choice(data.count, (2, k), replace=False))
    initial_centers = rows + rng.uniform(0.01, 0.1, (k, 1)) * (other_rows - rows)
    engines = load_engines(make_kmeans_case(data, initial_centers, max_iter=50))
    models, fit_times = time_engines(engines, lambda engine: engine.fit(0), repeats=3)
    sse_ratio = check_sse_ratio(data, models["tuned"]["centers"], models["reference"]["centers"])
    iterations = " and ".join(str(models[key]["iterations"][0]) for key in ("tuned", "reference"))
    note = f"{iterations} iterations. SSE {sse_ratio:.5f} of the peer's"
    yield make_reference_row(f"`tuned` fit, {name}, k={k}", fit_times, note)

    predictions, predict_times = time_engines(engines, lambda engine: engine.predict(models["reference"]))
    agreement = np.mean(predictions["tuned"]["labels"] == predictions["reference"]["labels"])
    assert agreement > 0.999, f"only {agreement:.2%} of the labels agree"
    yield make_reference_row(f"`tuned` predict, {name}, k={k}", predict_times)


def compare_default_fit(name, data, k):
    """With the default parameters, each engine computes ten initialisations as part of the fit."""
    engines = load_engines(make_kmeans_case(data, k=k, tol=1e-4))
    models, times = time_engines(engines, lambda engine: engine.fit(0))
    sse_ratio = check_sse_ratio(data, models["tuned"]["centers"], models["reference"]["centers"], 0.01)
    benchmark = f"`tuned` fit, {name}, k={k}, 10 restarts with initialisation"
    return make_reference_row(benchmark, times, f"SSE {sse_ratio:.5f} of the peer's")


def load_engines(case):
    return {name: load_engine(case, name) for name in ("reference", "tuned")}


def time_engines(engines, run_phase, repeats=5):
    """Return the last result and the median duration of `run_phase(engine)`, each by engine name."""
    results = {}
    functions = {
        name: partial(store_result, results, name, partial(run_phase, engine))
        for name, engine in engines.items()
    }
    times = time_interleaved(functions, repeats)
    return results, times


def make_reference_row(benchmark, times, note=""):
    return make_speedup_row(benchmark, times["tuned"], "`reference`", times["reference"], 1, note)


def store_result(results, name, function):
    results[name] = function()


def check_sse_ratio(data, tuned_centers, peer_centers, tolerance=SSE_TOLERANCE):
    """Return the tuned engine's SSE divided by the peer's, which must be below 1 + `tolerance`."""
    ratio = compute_sse(data, tuned_centers) / compute_sse(data, peer_centers)
    assert ratio < 1 + tolerance, f"the tuned engine's SSE is {ratio:.5f} times the peer's"
    return ratio


def compute_sse(data, centers):
    sse = 0.0
    for _, rows in data.pieces():
        _, distances = pairwise_distances_argmin_min(rows.astype(float), centers.astype(float))
        sse += distances @ distances
    return sse
