"""A `Team` of Spark task slots.

PySpark cannot pin a task to a worker, but Spark does schedule a task on the executor that caches its
input. So every job maps over a cached RDD that has one shard for each slot.
"""

import os
from collections.abc import Callable
from math import ceil
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import DTypeLike
from pyspark import RDD, SparkContext

from workloads.data.dataset import Array, Dataset
from workloads.parallel.base import R, Shard, Team
from workloads.parallel.shared_memory import get_shared_array

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession


class SparkTeam(Team):
    """Runs each `map` as one Spark job of `size` tasks."""

    def __init__(self, context: SparkContext, data: Dataset, size: int, partitions: int) -> None:
        super().__init__(data, size)
        self.context = context
        self.is_loaded = False  # the runner sets it when the engine's `load` has returned
        self._partition_count = partitions
        self._shards = context.parallelize(ExecutorShard.split_dataset(data, size), size).cache()
        self._shards.count()

    def map(self, task: Callable[[Shard], R]) -> list[R]:
        return self._shards.map(task).collect()

    def partitions(self) -> "RDD[Shard]":
        """Return an RDD with one shard in each partition, assigned round-robin to the slots.

        The partitions are the same at every cluster size, because MLlib's random choices depend on them.
        """
        shards = Shard.split_dataset(self.data, self._partition_count)
        # Each partition of the union inherits the preferred location of one slot's cached shard.
        pinned = self.context.union([self._shards] * ceil(self._partition_count / self.size))
        return pinned.mapPartitionsWithIndex(lambda index, _: shards[index : index + 1])

    def get_spark_session(self) -> "SparkSession":
        from pyspark.sql import SparkSession

        return SparkSession(self.context)

    def cache_dataframe(self) -> "DataFrame":
        # This imports MLlib and Arrow, which few tasks need.
        from workloads.parallel.dataframe import BATCH_SIZE_KEY, cache_items

        if self.is_loaded:
            raise RuntimeError(
                "self.dataframe was first read in a run, whose time would include building it. "
                "Refer to self.dataframe in a method of the engine, such as load"
            )
        spark = self.get_spark_session()
        batch_size = spark.conf.get(BATCH_SIZE_KEY)
        frame = cache_items(spark, self.data, self.partitions(), with_index_and_label=True)
        spark.conf.set(BATCH_SIZE_KEY, str(batch_size))  # for the caches that the engine creates
        return frame


class ExecutorShard(Shard):
    """A shard with its arrays in shared memory: any Python process of the executor may run the next task."""

    def get_array(self, name: str, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        directory = os.environ["SPARK_LOCAL_DIRS"].split(",")[0]  # private to the executor; Spark removes it
        link = Path(directory, f"shard-{self.start}-{self.stop}")
        return get_shared_array(link, name, shape, np.dtype(dtype).str)
