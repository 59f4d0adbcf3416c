"""A data set's items as a cached Spark DataFrame."""

from collections.abc import Iterable, Iterator
from math import prod

import numpy as np
import pyarrow as pa
from pyspark import RDD
from pyspark.ml.functions import array_to_vector
from pyspark.sql import DataFrame, SparkSession

from workloads.data.dataset import Dataset
from workloads.parallel.base import Shard

BATCH_BYTES = 4 * 2**20
BATCH_SIZE_KEY = "spark.sql.inMemoryColumnarStorage.batchSize"
COLUMN_TYPES = {"index": "long", "features": "array<double>", "label": "long"}


def cache_items(
    spark: SparkSession, data: Dataset, shards: "RDD[Shard]", *, with_index_and_label: bool
) -> DataFrame:
    """Return the items as dense vectors in the column `features`, with one partition for each of `shards`.

    The cache is complete when this returns. There is no `label` column if `data` has no labels.
    It sets the session's BATCH_SIZE_KEY, unless the case does.
    """
    feature_count = prod(data.item_shape)
    batch_size = max(1, BATCH_BYTES // (8 * feature_count))
    columns = ["features"]
    if with_index_and_label:
        columns = ["index", "features", "label"] if data.labels_checksum else ["index", "features"]

    def read_batches(range_batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        labels = data.labels() if "label" in columns else None
        for item_range in (row for batch in range_batches for row in batch.to_pylist()):
            for first_index, items in data.pieces(item_range["start"], item_range["stop"]):
                for start in range(0, len(items), batch_size):
                    values = items[start : start + batch_size].astype(np.float64).ravel()
                    offsets = np.arange(0, len(values) + 1, feature_count, dtype=np.int32)
                    indices = first_index + start + np.arange(len(offsets) - 1, dtype=np.int64)
                    arrays = {"index": indices, "features": pa.ListArray.from_arrays(offsets, values)}
                    if labels is not None:
                        arrays["label"] = labels[indices].astype(np.int64)
                    yield pa.record_batch([arrays[name] for name in columns], columns)

    # Spark sizes a cached batch in rows. The default of 10,000 would not fit in memory if they are images.
    if not spark.sparkContext.getConf().contains(BATCH_SIZE_KEY):
        spark.conf.set(BATCH_SIZE_KEY, batch_size)
    item_ranges = shards.map(lambda shard: (shard.start, shard.stop))
    range_frame = spark.createDataFrame(item_ranges, "start long, stop long")
    schema = ", ".join(f"{name} {COLUMN_TYPES[name]}" for name in columns)
    frame = range_frame.mapInArrow(read_batches, schema)
    frame = frame.withColumn("features", array_to_vector(frame["features"])).cache()
    frame.count()
    return frame
