import threading

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from tests.workloads.engine_driver import WorkloadCase, assert_identical
from tests.workloads.kmeans.helpers import make_blobs
from workloads.parallel.threads import ThreadTeam


class RecordingTeam(ThreadTeam):
    """Records the row range of every shard that runs a task."""

    def __init__(self, data, size):
        super().__init__(data, size)
        self.row_ranges = set()

    def map(self, task):
        def run_task(shard):
            self.row_ranges.add((shard.start, shard.stop))
            return task(shard)

        return super().map(run_task)


def test_shards_run_concurrently_on_separate_threads(make_dataset):
    barrier = threading.Barrier(3, timeout=30)

    def get_thread_id(shard):
        barrier.wait()
        return threading.get_ident()

    assert len(set(ThreadTeam(make_dataset(np.zeros((10, 2))), 3).map(get_thread_id))) == 3


def test_blas_adds_no_threads_to_a_team(make_dataset):
    def get_blas_thread_counts(shard):
        return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}

    with threadpool_limits(2):
        assert ThreadTeam(make_dataset(np.zeros((10, 2))), 2).map(get_blas_thread_counts)[0] == {1}


@pytest.mark.parametrize(
    ("workload", "params"),
    [
        *(
            ("kmeans", {"k": 3, "restarts": 2, "algorithm": algorithm})
            for algorithm in ("lloyd", "sampler", "minibatch", "minus-plus")
        ),
        ("reduce", {"method": "pca", "dimensions": 3}),
    ],
    ids=str,
)
def test_a_small_fit_uses_every_thread_and_matches_one_thread(make_dataset, workload, params):
    case = WorkloadCase(workload, make_dataset(make_blobs(0, 600, 4)), **params)
    team = RecordingTeam(case.data, 3)
    engine = case.load_engine(team=team)
    team.row_ranges.clear()
    model = engine.fit(0)
    assert team.row_ranges == {(0, 200), (200, 400), (400, 600)}
    assert_identical(model, case.load_engine(team=1).fit(0))
