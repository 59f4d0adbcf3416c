"""Helpers for engines that use Spark's MLlib."""

from pyspark.sql import DataFrame

from workloads.parallel.dataframe import cache_items
from workloads.parallel.spark import SparkTeam


def cached_vectors(team: SparkTeam) -> DataFrame:
    """Return a cached DataFrame with each item as a dense vector in the column `features`, in item order."""
    return cache_items(team.get_spark_session(), team.data, team.partitions(), with_index_and_label=False)


def get_executor_blas(vectors: DataFrame) -> str:
    """Return the name of the BLAS class that MLlib uses on the executors. JNIBLAS is the native one."""
    query = vectors.limit(1).selectExpr("reflect('dev.ludovic.netlib.blas.BLAS', 'getInstance')")
    return str(query.collect()[0][0]).partition("@")[0].rpartition(".")[2]
