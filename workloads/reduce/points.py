"""Conversion of items to points whose Euclidean nearest neighbours are those of the chosen metric."""

from math import ceil

import numpy as np

from workloads.data.dataset import Array, Dataset
from workloads.parallel.base import Shard
from workloads.reduce import Metric

# BLAS rounding depends on a row's position in the matrix, so batch boundaries must not depend on team size.
BATCH_ROWS = 512


def to_points(rows: Array, metric: Metric) -> Array:
    """Return the rows as float64, normalised to unit length for the spectral angle."""
    points = rows.astype(np.float64)
    if metric == "sam":
        points /= np.linalg.norm(points, axis=1, keepdims=True)
    return points


def load_centred_points(data: Dataset, metric: Metric) -> Array:
    """Return all points minus their mean, which limits cancellation in distances from inner products."""
    points = to_points(np.concatenate([rows for _, rows in data.pieces()]), metric)
    points -= points.mean(axis=0)
    return points


def to_dissimilarity(distances: Array, metric: Metric) -> Array:
    """Convert Euclidean distances between points to `metric`. Unlike arccos, it is accurate near 0."""
    return 2 * np.arcsin(np.minimum(distances / 2, 1)) if metric == "sam" else distances


def list_batches(shard: Shard, batch_rows: int = BATCH_ROWS) -> list[slice]:
    """Return the batches that start in `shard`. They start at multiples of `batch_rows`."""
    starts = range(ceil(shard.start / batch_rows) * batch_rows, shard.stop, batch_rows)
    return [slice(start, min(start + batch_rows, shard.data.count)) for start in starts]
