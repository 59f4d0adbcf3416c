"""Workers of unequal speed: the rotation, the weighted means, slow workers and trends."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness import load_results
from harness.analysis.diagnostics import collect_warnings
from infra.cluster import SparkTopology, Worker
from infra.spark import assign_worker_tags
from tests.harness.simulated import make_cell, simulate_rotation_times, write_results


def write_sweep(directory, time_factors, node_counts, round_count):
    cells = [make_cell(node_count, rotation=len(time_factors)) for node_count in node_counts]
    rounds = np.arange(2 * round_count) // 2
    rng = np.random.default_rng(0)
    times = {
        cell: simulate_rotation_times(cell, np.array(time_factors), rounds)
        * rng.lognormal(0, 1e-3, len(rounds))
        for cell in cells
    }

    def get_fields(cell, run):
        return {"workers": [f"worker-{index + 1}" for index in cell.get_worker_indices(run // 2)]}

    return write_results(directory, times, runs_per_round=2, override_fields=get_fields)


@given(st.integers(1, 12), st.integers(1, 12), st.integers(0, 50))
def test_workers_are_used_equally_often_and_tags_select_exactly_them(worker_count, node_count, first_round):
    node_count = min(node_count, worker_count)
    workers = tuple(Worker(f"w{index}", "host", 2, 1024) for index in range(worker_count))
    baseline = Worker("baseline", "host", 8, 1024)
    topology = SparkTopology("spark://host", 0, Path(), workers, baseline)
    advertised = assign_worker_tags(workers, baseline)
    used_workers = []
    for round_index in range(first_round, first_round + worker_count):
        selected = [
            workers[i] for i in make_cell(node_count, rotation=worker_count).get_worker_indices(round_index)
        ]
        requested = set(topology.get_selection_tags(selected))
        assert [worker for worker, tags in advertised.items() if requested <= set(tags)] == selected
        used_workers += selected
    assert [used_workers.count(worker) for worker in workers] == [node_count] * worker_count


@pytest.mark.parametrize("slow_index", range(4))
def test_speedup_is_independent_of_the_slow_workers_index_and_that_worker_is_reported(tmp_path, slow_index):
    time_factors = [1.3 if index == slow_index else 1 for index in range(4)]
    results = write_sweep(tmp_path, time_factors, [1, 2, 4], round_count=10)
    assert results.summary["fit_speedup"].tolist() == pytest.approx(
        [1, 2 * 1.075 / 1.15, 4 * 1.075 / 1.3], rel=2e-3
    )
    [remark] = [remark for remark in collect_warnings(results) if remark.kind == "slow-worker"]
    assert f"worker-{slow_index + 1} is slower than the other workers. A fit takes 30% longer" in remark.text


def test_interval_on_all_workers_includes_the_variance_between_workers(tmp_path):
    summary = write_sweep(tmp_path, [1, 1.1, 0.9, 1], [1, 4], round_count=8).summary
    relative_widths = (summary["fit_ci_high"] / summary["fit_mean"] - 1).tolist()
    one_node_width = 3.182 * np.std([1, 1.1, 0.9, 1], ddof=1) / 2  # t with 3 degrees of freedom
    assert relative_widths == pytest.approx([one_node_width, one_node_width * 4**0.375], rel=0.02)


@pytest.mark.parametrize(("decline", "expected"), [(0.98, True), (1, False)])
def test_single_run_rounds_are_flagged_if_warmup_times_were_still_falling(tmp_path, decline, expected):
    rng = np.random.default_rng(4)
    times = np.tile(decline ** np.arange(13), 5) * rng.lognormal(0, 0.005, 65)

    def get_fields(_, index):
        round_index, step = divmod(index, 13)
        run = round_index if step == 12 else -step - 1
        return {"run": run, "warmup": run < 0, "application": str(round_index), "finished_at": str(index)}

    results = write_results(tmp_path, {make_cell(1): times}, runs_per_round=13, override_fields=get_fields)
    assert results.summary["trend"].tolist() == [expected]


def test_reference_set_is_flagged_where_times_fell_within_rounds():
    results = load_results(Path(__file__).parents[3] / "results" / "reference")
    assert results.summary.query("case == 'kmeans'")["trend"].tolist() == [False, True, True, True]
