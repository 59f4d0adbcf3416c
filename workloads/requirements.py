"""The memory and disk that an engine requires, estimated from the data's shape before any value is read.

A case that exceeds the cluster's capacity is rejected, so each estimate is a lower bound with no margin.
Working arrays are the exception: they cannot be evicted to disk, so all that a run may allocate are counted.
"""

from dataclasses import dataclass
from math import prod

import numpy as np

from workloads.data.dataset import DatasetInfo


@dataclass(frozen=True)
class CellSize:
    """The size of the cluster that one cell of a sweep uses."""

    nodes: int
    cores: int  # on each node
    partitions: int  # of the items, for an engine with `EngineSpec.uses_partitions`

    @property
    def slots(self) -> int:
        return self.nodes * self.cores


@dataclass(frozen=True)
class ResourceRequirements:
    """An engine's requirements. All but `driver_bytes` are for one worker with all its cores in use."""

    resident_bytes: int = 0  # memory that persists between runs, including every `Shard.get_array`
    working_bytes: int = 0  # additional memory at a run's peak
    heap_bytes: int = 0  # the part of the executor's JVM heap that cannot spill
    cache_bytes: int = 0  # Spark's cache: in the heap as far as it fits, and on disk otherwise
    driver_bytes: int = 0  # peak memory of `fit` or `predict` itself, which combines the shards' results
    streamed_bytes: int = 0  # blocks that are read sequentially: from the page cache if they fit, else disk


def compute_stored_bytes(data: DatasetInfo) -> int:
    """Return the size of the prepared blocks."""
    return prod(data.used_shape) * np.dtype(data.dtype).itemsize


def estimate_cached_bytes(data: DatasetInfo) -> int:
    """Return the minimum size of a copy in Spark's cache.

    The cache is compressed on disk, and wide dtypes often hold values that fit in two bytes.
    """
    return min(compute_stored_bytes(data), 2 * prod(data.used_shape))


def estimate_default_requirements(data: DatasetInfo, params: object, size: CellSize) -> ResourceRequirements:
    """Require each worker's blocks to stay in memory. Otherwise the times would measure the disk."""
    return ResourceRequirements(resident_bytes=compute_stored_bytes(data) // size.nodes)
