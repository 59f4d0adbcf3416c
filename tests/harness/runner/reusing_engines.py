"""Engines that would reuse work between runs without isolation. An accumulator counts the computed rows."""

from operator import add

import numpy as np
from pyspark.sql import SparkSession, functions

from workloads.contract import Engine

ROW_COUNT = 100
TOTAL = sum(range(ROW_COUNT))


class CountingEngine(Engine):
    def __init__(self, team, params):
        super().__init__(team, params)
        self.computed_rows = team.context.accumulator(0)

    def build_rdd(self):
        computed_rows = self.computed_rows

        def count_row(value):
            computed_rows.add(1)
            return value % 4, value

        return self.team.context.parallelize(range(ROW_COUNT), 2).map(count_row)

    def build_frame(self):
        return SparkSession(self.team.context).createDataFrame(self.build_rdd(), "key long, value long")

    def build_sums(self):
        return self.build_frame().groupBy("key").sum("value")

    def build_broadcast_join(self):
        keys = SparkSession(self.team.context).range(4).toDF("key")
        return keys.join(functions.broadcast(self.build_frame()), "key")

    def load(self):
        self.rows = self.prepare_rows()

    def prepare_rows(self):
        return None

    def collect_rows(self):
        return self.rows.collect()

    def fit(self, seed):
        before = self.computed_rows.value
        total = sum(row[1] for row in self.collect_rows())
        return {"total": total, "computed_rows": self.computed_rows.value - before}

    def predict(self, model):
        return {}


class RddCachedInFit(CountingEngine):
    def prepare_rows(self):
        return self.build_rdd()

    def collect_rows(self):
        if not self.rows.is_cached:
            self.rows.cache()
        self.rows.count()
        return self.rows.collect()


class FrameCachedInFit(CountingEngine):
    def prepare_rows(self):
        return self.build_frame()

    def collect_rows(self):
        if not self.rows.is_cached:
            self.rows.cache()
        self.rows.select("key").collect()
        return self.rows.collect()


class FrameCachedInPredict(CountingEngine):
    def prepare_rows(self):
        return self.build_frame()

    def collect_rows(self):
        return self.rows.select("key", "value").collect()

    def predict(self, model):
        return {"row_count": self.rows.select("key", "value").cache().count()}


class LazyRddCache(CountingEngine):
    """It reads the rows twice, so they are computed twice if the cache is no longer declared."""

    def prepare_rows(self):
        return self.build_rdd().cache()

    def collect_rows(self):
        self.rows.count()
        return self.rows.collect()


class LazyFrameCache(LazyRddCache):
    def prepare_rows(self):
        return self.build_frame().cache()


class LazyCacheOfBroadcastJoin(LazyRddCache):
    def prepare_rows(self):
        return self.build_broadcast_join().cache()


class NestedLazyCaches(CountingEngine):
    def prepare_rows(self):
        self.inner = self.build_frame().cache()
        return self.inner.groupBy("key").sum("value").cache()

    def collect_rows(self):
        self.inner.count()
        return self.rows.collect()


class LazyRddCacheUnpersistedInPredict(LazyRddCache):
    def predict(self, model):
        self.rows.unpersist()
        return {}


class LazyFrameCacheUnpersistedInPredict(LazyRddCacheUnpersistedInPredict):
    prepare_rows = LazyFrameCache.prepare_rows


class LazyLocalCheckpoint(LazyRddCache):
    def prepare_rows(self):
        return self.build_frame().localCheckpoint(eager=False)


class LocalCheckpointInFit(CountingEngine):
    def prepare_rows(self):
        return self.build_sums()

    def collect_rows(self):
        return self.rows.localCheckpoint().collect()


class RddShuffle(CountingEngine):
    def prepare_rows(self):
        return self.build_rdd().reduceByKey(add, 2)


class FrameShuffle(CountingEngine):
    def prepare_rows(self):
        return self.build_sums()


class FrameShuffleReadAsRdd(FrameShuffle):
    def collect_rows(self):
        return self.rows.rdd.collect()


class BroadcastJoin(CountingEngine):
    def prepare_rows(self):
        return self.build_broadcast_join()


class BroadcastJoinInClosure(CountingEngine):
    def load(self):
        self.collect_rows = self.build_broadcast_join().collect


class BroadcastJoinFromFirstRun(CountingEngine):
    def collect_rows(self):
        if self.rows is None:
            self.rows = self.build_broadcast_join()
        return self.rows.collect()


class Subquery(CountingEngine):
    def prepare_rows(self):
        self.build_frame().createOrReplaceTempView("counted")
        query = "select id, (select sum(value) from counted) from range(1)"
        return SparkSession(self.team.context).sql(query)


class HalfMaterialisedRdd(CountingEngine):
    def prepare_rows(self):
        rows = self.build_rdd().cache()
        rows.first()
        return rows


class HalfMaterialisedFrame(CountingEngine):
    def prepare_rows(self):
        rows = self.build_frame().cache()
        rows.first()
        return rows


class MaterialisedRddCache(CountingEngine):
    def prepare_rows(self):
        rows = self.build_rdd().cache()
        rows.count()
        return rows


class MaterialisedFrameCache(CountingEngine):
    def prepare_rows(self):
        rows = self.build_sums().cache()
        rows.count()
        return rows


class MaterialisedRddShuffle(CountingEngine):
    def prepare_rows(self):
        rows = self.build_rdd().reduceByKey(add, 2)
        rows.count()
        return rows


class MaterialisedFrameShuffle(CountingEngine):
    def prepare_rows(self):
        rows = self.build_sums()
        rows.collect()
        return rows


class MaterialisedLocalCheckpoint(CountingEngine):
    def prepare_rows(self):
        return self.build_frame().localCheckpoint()


class MaterialisedReliableCheckpoint(CountingEngine):
    def prepare_rows(self):
        return self.build_frame().checkpoint()


class LazyReliableCheckpoint(CountingEngine):
    def prepare_rows(self):
        return self.build_frame().checkpoint(eager=False)

    def collect_rows(self):
        return self.rows.rdd.collect()


class LocalCheckpointOfLoadedRdd(CountingEngine):
    def prepare_rows(self):
        return self.build_frame().rdd

    def collect_rows(self):
        self.rows.localCheckpoint()
        return self.rows.collect()


class LeavesCachesAndShuffles(CountingEngine):
    def collect_rows(self):
        self.rdd = self.build_rdd().reduceByKey(add, 2).cache()
        self.frame = self.build_sums().cache()
        self.checkpoint = self.frame.localCheckpoint()
        return self.rdd.collect()


class ReadsDataFrame(Engine):
    def load(self):
        pass

    def fit(self, seed):
        frame = self.dataframe.selectExpr("*", "spark_partition_id() AS partition")
        rows = frame.collect()
        plan = frame._jdf.queryExecution().executedPlan().toString()
        columns = {name: np.array([row[name] for row in rows]) for name in frame.columns}
        return columns | {"is_read_from_cache": "InMemoryTableScan" in plan}
