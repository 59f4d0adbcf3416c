"""`spark-tuned` against `spark-reference`, on two nodes of the local cluster."""

from dataclasses import replace

from tests.speed.sweep_helpers import run_sweep
from tests.speed.timing_helpers import make_speedup_row

LARGE_SCENE = "synthetic-scene:rows=800,columns=500"
IMAGES = "synthetic-particles:count=1000"
SEED_COUNT = 10
MAX_SSE_EXCESS = 0.01


def make_kmeans_case(data, k, restarts):
    """With `tol=0` and the same `max_iter`, both engines run the same number of iterations."""
    params = {"k": k, "restarts": restarts, "max_iter": 20, "tol": 0}
    return {"workload": "kmeans", "data": data, "params": params}


def make_denoise_case(*ranks):
    return {"workload": "svd-denoise", "data": IMAGES, "params": {"ranks": ranks}}


def make_span_case():
    return {"workload": "span", "data": IMAGES, "warmups": 10}


def compare_spark_engines(benchmark, case, peer, *, runs, fit_target, predict_target=None):
    """Run `case` on both Spark engines, and yield the speed-up rows of fit and predict."""
    results, _ = run_sweep(
        case | {"engines": ["spark-tuned", "spark-reference"]}, nodes=2, runs=runs, rounds=2
    )
    tuned, reference = results.summary.to_dict("records")
    row = make_speedup_row(f"{benchmark}: fit", tuned["fit_mean"], peer, reference["fit_mean"], fit_target)
    if "sse_mean" in tuned:
        sse_excess = tuned["sse_mean"] / reference["sse_mean"] - 1
        note = f"mean SSE of {runs} seeds {sse_excess:+.2%}"
        row = replace(row, is_met=row.is_met and sse_excess <= MAX_SSE_EXCESS, note=note)
    yield row
    yield make_speedup_row(
        f"{benchmark}: predict", tuned["predict_mean"], peer, reference["predict_mean"], predict_target
    )


def run_benchmarks():
    pines = make_kmeans_case("indian-pines", 16, 10)
    large = make_kmeans_case(LARGE_SCENE, 58, 1)
    pca = {"workload": "reduce", "data": "indian-pines", "labelled_only": True, "warmups": 3}
    for benchmark, case, peer, runs, fit_target, predict_target in [
        ("k-means, Indian Pines, 10 restarts", pines, "MLlib", SEED_COUNT, 10, None),
        ("k-means, large, one restart", large, "MLlib", SEED_COUNT, 5, 3),
        ("SVD-denoise, rank 10", make_denoise_case(10), "NumPy", 4, 4, None),
        ("SVD-denoise, three ranks", make_denoise_case(10, 50, 100), "NumPy", 4, 2, None),
        ("span", make_span_case(), "MLlib", 10, 10, None),
        ("PCA, labelled Indian Pines", pca, "MLlib", 10, 1, None),
    ]:
        yield from compare_spark_engines(
            benchmark, case, peer, runs=runs, fit_target=fit_target, predict_target=predict_target
        )
