"""Weak scaling and the calibration workload, on real Spark."""

import numpy as np
import pytest

pytestmark = pytest.mark.slow


def test_weak_scaling_is_checked_on_the_replicated_data(bench, tmp_path):
    np.save(tmp_path / "cube.npy", np.random.default_rng(0).integers(0, 99, (6, 5, 4)))
    np.save(tmp_path / "truth.npy", np.arange(30).reshape(6, 5) % 3)
    kmeans = {
        "workload": "kmeans",
        "data": "cube.npy",
        "labels": "truth.npy",
        "params": {"k": 3, "restarts": 1},
    }
    calibrate = {"workload": "calibrate", "params": {"serial_s": 0.25, "parallel_s": 0.5}}
    plan = {
        "scaling": "weak",
        "nodes": 2,
        "runs": 1,
        "cases": [kmeans | {"engines": "spark-tuned"}, calibrate],
    }
    sweep = bench.run(tmp_path, plan=plan)
    assert sweep.exit_status == 0, sweep.stderr
    labels = np.load(sweep.output_directory / "outputs/kmeans/spark-tuned/labels.npy")
    assert labels.shape == (12, 5)
    assert np.array_equal(labels[:6], labels[6:])
    calibrate_summary = sweep.load_results().summary.iloc[1]
    assert calibrate_summary["fit_mean"] > calibrate_summary["ideal_fit_s_mean"] == 0.75
    assert (sweep.output_directory / "report.html").exists()
