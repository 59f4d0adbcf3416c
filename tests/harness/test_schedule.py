from hypothesis import given
from hypothesis import strategies as st

from harness.api.progress import EtaEstimator
from harness.schedule import Cell, choose_partition_count, compute_round_ends, schedule_batches

CELLS = [Cell(case, "spark-tuned", nodes, 1, True) for case in "ab" for nodes in (1, 2, 3, 4)]
WARMUPS = {"a": 1, "b": 3}


@given(st.integers(1, 60), st.integers(1, 12), st.integers(0, 2**62))
def test_every_cell_gets_the_same_runs_and_seeds_after_its_warmups(runs, rounds, seed):
    rounds = min(rounds, runs)
    batches = schedule_batches(CELLS, round_ends=compute_round_ends(runs, rounds), warmups=WARMUPS, seed=seed)
    assert [batch.round for batch in batches] == sorted(list(range(rounds)) * len(CELLS))
    timed = {cell: [] for cell in CELLS}
    for batch in batches:
        warmups = WARMUPS[batch.cell.case]
        assert all(run.warmup for run in batch.runs[:warmups])
        assert len(batch.runs) - warmups in (runs // rounds, runs // rounds + 1)
        timed[batch.cell] += batch.runs[warmups:]
    [shared] = {tuple(cell_runs) for cell_runs in timed.values()}
    assert [run.number for run in shared] == list(range(runs))
    assert len({run.seed for run in shared}) == runs


def test_order_differs_between_rounds_and_is_determined_by_the_seed():
    def get_orders(seed):
        batches = schedule_batches(CELLS, round_ends=compute_round_ends(50, 10), warmups=WARMUPS, seed=seed)
        return [tuple(batch.cell for batch in batches if batch.round == index) for index in range(10)]

    assert get_orders(0) == get_orders(0)
    assert len({*get_orders(0), *get_orders(1)}) == 20


def test_partition_count_is_the_smallest_that_balances_all_sizes():
    assert choose_partition_count([2], 1000) == 2
    assert choose_partition_count([1, 2, 3, 4], 1000) == 12
    assert choose_partition_count([2, 4, 6, 8], 1000) == 24
    assert choose_partition_count([1, 2, 3, 4, 5], 1000) == 60
    assert choose_partition_count([1, 2, 3, 4], 7) == 7  # worst imbalance 9/7, against 8/6 for 6 partitions


def test_remaining_time_is_estimated_from_similar_steps():
    one_node, two_nodes = CELLS[:2]
    estimator = EtaEstimator(
        schedule_batches([one_node, two_nodes], round_ends=[2, 4], warmups=WARMUPS, seed=0)
    )
    estimator.record_step(one_node, True, 10)
    assert estimator.estimate_remaining_seconds() is None
    estimator.record_step(one_node, False, 2)
    assert estimator.estimate_remaining_seconds() == 3 * 10 + 7 * 2
    estimator.record_step(two_nodes, False, 1)
    assert estimator.estimate_remaining_seconds() == 3 * 10 + 3 * 2 + 3 * 1
