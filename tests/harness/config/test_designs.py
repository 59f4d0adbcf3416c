"""Sweeps with a precision target, with weak scaling, or without data."""

from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness import load_results
from tests.harness.fake_cluster import FakeCluster, SimulatedCrash
from workloads.data.prepare import prepare_dataset
from workloads.data.sources import open_source

PLAN = """\
nodes: 1-2
cases:
- {name: stable, workload: span, data: cube.npy, engines: spark-tuned}
- {name: noisy, workload: span, data: cube.npy, engines: spark-tuned}
"""


@pytest.fixture
def cluster(bench, monkeypatch):
    np.save("cube.npy", np.arange(80).reshape(4, 4, 5))
    Path("plan.yaml").write_text(PLAN)

    def get_fit_seconds(cell, run):
        """The noisy cell's pilot times are 98 to 102 s, which needs 20 rounds for 1%."""
        return 98 + run.number // 5 % 5 if (cell.case, cell.nodes) == ("noisy", 2) else 100

    return FakeCluster(get_fit_seconds=get_fit_seconds).install(monkeypatch)


@pytest.mark.parametrize(
    ("max_runs", "run_count", "message"), [(200, 100, "within 1.0%"), (50, 50, "need about 100 runs")]
)
def test_pilot_determines_the_round_count_of_all_cells_of_a_case(
    bench, cluster, max_runs, run_count, message
):
    result = bench("plan.yaml", "--precision", "1%", "--runs", str(max_runs), "--out", "out")
    summary = load_results("out").summary
    assert summary["runs"].tolist() == summary["planned"].tolist() == [25, 25, run_count, run_count]
    assert (result.exit_code, "--resume" in result.stderr) == (0, False)
    assert message in result.stdout
    assert f"{50 + 2 * run_count} of {50 + 2 * run_count} runs" in result.stdout
    assert "done, 0:00:00 left\nFingerprinting the workers after" in result.stderr


@pytest.mark.parametrize("crash_run", [12, 40])
def test_resumed_sweep_has_the_same_round_count(bench, cluster, crash_run):
    cluster.get_status = lambda cell, run: None if run.number == crash_run else "ok"
    with pytest.raises(SimulatedCrash):
        bench("plan.yaml", "--precision", "1%", "--runs", "200", "--out", "out")
    cluster.get_status = FakeCluster.get_status
    assert bench("--resume", "out").exit_code == 0
    assert Counter(nodes for nodes, _ in cluster.timed_runs) == {1: 125, 2: 125}


@pytest.mark.parametrize("text", ["2", "0%", "100%", "-1%", "two", "nan"])
def test_invalid_precision_is_rejected(bench, cluster, text):
    result = bench("plan.yaml", f"--precision={text}")
    assert (result.exit_code, result.stderr.startswith("error: --precision")) == (2, True)


def test_weak_scaling_adds_one_copy_of_the_data_per_node(bench, cluster):
    Path("plan.yaml").write_text("scaling: weak\n" + PLAN)
    assert bench("plan.yaml", "--runs", "1", "--out", "out").exit_code == 0
    assert {(nodes, data.count) for nodes, data in cluster.datasets} == {(1, 4), (2, 8)}
    assert load_results("out").summary["copies"].tolist() == [1, 2, 1, 2]


@given(
    st.sampled_from(["scene", "images"]), st.sampled_from(["rows", "images"]), st.integers(1, 4), st.data()
)
def test_replicated_dataset_repeats_its_items(tmp_path, monkeypatch, kind, view, copy_count, draw):
    monkeypatch.setattr("workloads.data.prepare.BLOCK_BYTES", 400)
    cube = tmp_path / "cube.npy"
    labels = tmp_path / "labels.npy"
    np.save(cube, np.arange(120).reshape(4, 5, 6))
    np.save(labels, np.arange(20).reshape(4, 5) if kind == "scene" else np.arange(4))
    original = prepare_dataset(open_source(str(cube), labels=str(labels), kind=kind), view, tmp_path)
    replicated = original.with_copies(copy_count)
    items = np.concatenate([block for _, block in original.pieces()] * copy_count)
    start = draw.draw(st.integers(0, len(items) - 1))
    assert (replicated.count, replicated.item_shape) == (len(items), original.item_shape)
    assert np.array_equal(np.concatenate([block for _, block in replicated.pieces(start)]), items[start:])
    assert (
        original.labels() is None or replicated.labels().tolist() == original.labels().tolist() * copy_count
    )


def test_workload_without_data(bench, cluster):
    assert bench("--workload", "calibrate", "--runs", "1", "--out", "out").exit_code == 0
    assert bench("--resume", "out", "--runs", "2").exit_code == 0
    assert "takes no data" in bench("calibrate", "--data", "cube.npy").stderr
    Path("plan.yaml").write_text("cases: [{workload: calibrate, data: cube.npy}]")
    assert "calibrate takes none" in bench("plan.yaml").stderr
    Path("plan.yaml").write_text("cases: [{workload: calibrate}, {workload: span}]")
    assert "case 'span': data is missing" in bench("plan.yaml").stderr
    assert bench("plan.yaml", "--data", "cube.npy", "--dry-run").exit_code == 0
