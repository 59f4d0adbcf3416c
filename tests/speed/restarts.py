"""Ten restarts on the large input. This is a separate group because MLlib needs almost an hour for it."""

from tests.speed.spark import LARGE_SCENE, SEED_COUNT, compare_spark_engines, make_kmeans_case


def run_benchmarks():
    case = make_kmeans_case(LARGE_SCENE, 58, 10)
    yield from compare_spark_engines(
        "k-means, large, 10 restarts", case, "MLlib", runs=SEED_COUNT, fit_target=10, predict_target=3
    )
