"""The parallel efficiency of `spark-tuned` from one node to two, on the large inputs."""

from tests.speed.spark import LARGE_SCENE, make_denoise_case, make_kmeans_case, make_span_case
from tests.speed.sweep_helpers import run_sweep
from tests.speed.timing_helpers import Row

MIN_EFFICIENCY = 0.8
CASES = {
    "k-means, large, 10 restarts": make_kmeans_case(LARGE_SCENE, 58, 10),
    "SVD-denoise, three ranks": make_denoise_case(10, 50, 100),
    "span": make_span_case(),
}


def run_benchmarks():
    cases = (case | {"name": name, "engines": "spark-tuned"} for name, case in CASES.items())
    results, _ = run_sweep(*cases, nodes=[1, 2], runs=4, rounds=2)
    for name, cells in results.summary.groupby("case", sort=False):
        one_node, two_nodes = cells.to_dict("records")
        efficiency = two_nodes["fit_efficiency"]
        yield Row(
            f"{name}: fit on two nodes",
            f"{two_nodes['fit_mean']:.3g} s",
            f"one node {one_node['fit_mean']:.3g} s",
            f"{efficiency:.0%}",
            f"{MIN_EFFICIENCY:.0%}",
            efficiency >= MIN_EFFICIENCY,
        )
