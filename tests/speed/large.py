"""Large inputs on one worker of the test cloud, whose cgroup limits it to 4 GB."""

import os
from pathlib import Path

import numpy as np
from numpy.lib.format import open_memmap

from tests.speed.cloud_helpers import create_cluster_file, print_rows, run_in_cloud
from tests.speed.engine_comparison import prepare_named_dataset
from tests.speed.sweep_helpers import run_sweep, time_bench
from tests.speed.timing_helpers import Row
from tests.workloads.engine_driver import load_items
from workloads.data.lazy_array import format_shape

SCENE_SHAPE = 2678, 614, 220  # as in Haut et al. (2016)
IMAGES_SHAPE = 18_000, 32, 1024  # 4.4 GB; narrow float64 images need the least arithmetic per byte


def run_benchmarks():
    return run_in_cloud(__name__)


def _measure_large_inputs():
    scene_path = _write_scene()
    images_path = _write_images()
    cases = [
        {"workload": "kmeans", "data": scene_path, "params": {"k": 58, "restarts": 10, "tol": 1e-15}},
        {"workload": "svd-denoise", "data": images_path, "params": {"ranks": [10]}},
        {"workload": "span", "data": images_path},
    ]
    with create_cluster_file(workers=1, flavor="unthrottled") as cluster_path:
        time_bench("provision", cluster_path)
        tuned_cases = (case | {"engines": "spark-tuned"} for case in cases)
        results, _ = run_sweep(*tuned_cases, options=["--cluster", "speed"], may_fail=True, nodes=1, runs=1)
    for run in results.runs[~results.runs["warmup"]].to_dict("records"):
        is_streamed = run["workload"] != "kmeans"
        yield Row(
            f"{run['workload']} of {format_shape(IMAGES_SHAPE if is_streamed else SCENE_SHAPE)}",
            ", ".join(f"{phase} {run[f'{phase}_s']:.3g} s" for phase in ("load", "fit", "predict")),
            result=f"{run['status']}, {'from disk' if run['spilled'] else 'in memory'}",
            target=f"ok, {'from disk' if is_streamed else 'in memory'}",
            is_met=(run["status"], run["spilled"]) == ("ok", is_streamed),
            note=f"summed peak memory of its processes in fit and predict: {run['peak_memory_mb']:,.0f} MB",
        )


def _write_scene():
    """The synthetic scene has 200 bands, so its first 20 are repeated."""
    row_count, column_count, band_count = SCENE_SHAPE
    pixels = load_items(
        prepare_named_dataset(f"synthetic-scene:rows={row_count},columns={column_count}", "rows")
    )
    cube = np.hstack([pixels, pixels[:, : band_count - pixels.shape[1]]]).reshape(SCENE_SHAPE)
    path = Path(os.environ["BENCH_HOME"], "scene.npy")
    np.save(path, cube)
    return str(path)


def _write_images():
    path = Path(os.environ["BENCH_HOME"], "images.npy")
    np.random.default_rng(0).random(out=open_memmap(path, "w+", float, IMAGES_SHAPE))
    return str(path)


if __name__ == "__main__":
    print_rows(_measure_large_inputs())
