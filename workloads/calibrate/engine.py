"""The engine of the calibration workload."""

import time

import numpy as np

from workloads.calibrate import CalibrateParams
from workloads.contract import Engine, Values
from workloads.parallel.spark import SparkTeam


class SleepEngine(Engine[CalibrateParams, SparkTeam]):
    """`fit` sleeps on the driver and then in one job of tasks. `predict` runs one job of empty tasks."""

    def load(self) -> None:
        cores_per_node = int(self.team.context.getConf().get("spark.executor.cores", "1"))
        self._node_count = self.team.size // cores_per_node

    def fit(self, seed: int) -> Values:
        task_s = self.params.parallel_s * self.data.copies / self._node_count
        serial_s = _measure_sleep(self.params.serial_s)
        tasks_s = self.team.map(lambda _: _measure_sleep(task_s))
        return {"serial_s": serial_s, "tasks_s": np.array(tasks_s), "nodes": self._node_count}

    def predict(self, model: Values) -> Values:
        return {"items": sum(self.team.map(lambda shard: shard.count))}


def _measure_sleep(duration_s: float) -> float:
    start = time.monotonic()
    time.sleep(duration_s)
    return time.monotonic() - start
