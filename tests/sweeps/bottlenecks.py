"""A workload file in which each phase has one planted reason not to scale. An engine's name lists its two."""

import os
import time

from workloads.contract import Engine

BLOCK_BYTES = 2**20
BLOCKS_PER_SLOT = 80  # above spark.task.maxDirectResultSize, so that the driver fetches a task's result
TINY_TASKS_PER_SLOT = 200


class DriverImbalance(Engine):
    def fit(self, seed):
        time.sleep(1)
        task_s = 1 / self.team.size
        self.team.map(lambda _: time.sleep(task_s))
        return {"done": 1}

    def predict(self, model):
        self.team.map(lambda shard: time.sleep(0 if shard.start else 1.5))
        return {"done": 1}


class ComputeScheduling(Engine):
    def fit(self, seed):
        self.team.map(lambda _: time.sleep(1.5))
        return {"done": 1}

    def predict(self, model):
        # Empty JVM tasks: nearly all of their time is the round trip to the scheduler.
        context = self.team.context
        task_count = TINY_TASKS_PER_SLOT * self.team.size
        return {"count": context._jsc.parallelize([], task_count).count()}


class ShuffleSerialization(Engine):
    """The data grows with the cluster, and stays in the JVMs, so that Python adds no time."""

    def load(self):
        slots = self.team.partitions().coalesce(self.team.size)
        self.blocks = slots.mapPartitions(lambda _: (os.urandom(BLOCK_BYTES) for _ in range(BLOCKS_PER_SLOT)))
        self.blocks.cache().count()

    def fit(self, seed):
        # Every block is written, but only the first is read.
        return {"is_empty": self.blocks._jrdd.repartition(self.team.size).isEmpty()}

    def predict(self, model):
        return {"count": self.blocks._jrdd.collect().size()}
