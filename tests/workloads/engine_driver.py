"""Run engines and judges in the test process, through the runner's `time_load` and `time_run`."""

from copy import deepcopy
from functools import cache
from pathlib import Path
from pkgutil import resolve_name
from unittest.mock import patch

import numpy as np
from threadpoolctl import ThreadpoolController

from harness.runner.timing import time_load, time_run
from workloads.parallel.base import Shard, Team
from workloads.parallel.threads import ThreadTeam
from workloads.registry import find_workload

ENGINES = ("tuned", "reference")

# Cached, because finding the loaded libraries takes longer than most of these fits.
get_threadpool_controller = cache(ThreadpoolController)


class WorkloadCase:
    """A workload with its data, resolved parameters and judge."""

    def __init__(self, workload, data, **params):
        self.workload = find_workload(workload)
        self.data = data
        self.params = self.workload.params(**params).resolve(data, Path())
        self.judge = resolve_name(self.workload.judge)(data, self.params)
        self.oracle = None

    def load_engine(self, engine="tuned", team=1):
        """Return a loaded engine. `team` is a `Team` or a number of threads."""
        if isinstance(team, int):
            with patch("workloads.parallel.threads.ThreadpoolController", get_threadpool_controller):
                team = ThreadTeam(self.data, team)
        instance = resolve_name(self.workload.engines[engine].target)(team, self.params)
        time_load(instance)
        return instance

    def compute_answer(self, engine="tuned", team=1, seed=0):
        """Load an engine, and return the answer of one run."""
        return run_engine(self.load_engine(engine, team), seed)

    def check(self, answer):
        """Return the judge's findings, or raise `Wrong`."""
        self.oracle = self.oracle or self.judge.oracle()
        return self.judge.check(answer, self.oracle)


def run_engine(engine, seed=0):
    """Return the answer of one run, exactly as the runner passes it to the judge."""
    return time_run(engine, seed).answer


def load_items(data):
    """Return all items in their stored dtype."""
    return np.concatenate([np.load(data.get_path(block.checksum)) for block in data.blocks])


def assert_identical(actual, expected):
    assert actual.keys() == expected.keys()
    for name in actual:
        np.testing.assert_array_equal(actual[name], expected[name], err_msg=name, strict=True)


class UnreliableTeam(Team):
    """Before each task, it may inject into the shard's working arrays any fault that Spark can cause."""

    FAULTS = ("lost", "stale", "retried", "interrupted")

    def __init__(self, data, size, seed, faults=FAULTS):
        super().__init__(data, size)
        self.shards = Shard.split_dataset(data, size)
        self.snapshots = [[{}] for _ in range(size)]
        self.rng = np.random.default_rng(seed)
        self.faults = [*faults, "none"]

    def map(self, task):
        return [self._run_task(task, *pair) for pair in zip(self.shards, self.snapshots, strict=True)]

    def _run_task(self, task, shard, snapshots):
        arrays = shard._arrays
        fault = self.rng.choice(self.faults)
        if fault == "lost":
            arrays.clear()
        elif fault == "stale":  # the task runs on a worker that held the shard before, perhaps in another run
            arrays.clear()
            arrays.update(deepcopy(snapshots[self.rng.integers(len(snapshots))]))
        elif fault == "retried":
            task(shard)
        elif fault == "interrupted":
            shard.begin_step(1, 1).__enter__()
            for (name, *_), array in arrays.items():
                if name != "stamp":
                    array[:] = self.rng.integers(0, 2, array.shape)
        result = deepcopy(task(shard))
        snapshots.append(deepcopy(arrays))
        return result
