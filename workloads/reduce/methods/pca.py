"""Principal component analysis from the covariance matrix, in two passes over the shards."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh

from workloads.common.compiled import compile_kernel
from workloads.common.fixed_point import compute_scale
from workloads.common.image_kernels import accumulate_fixed_point
from workloads.contract import Values
from workloads.data.dataset import Array
from workloads.parallel.base import Shard, Team
from workloads.reduce import Metric
from workloads.reduce.points import list_batches, to_points

BATCH_ROWS = 1024  # BLAS takes about 50% longer with smaller batches


class PointTransform(NamedTuple):
    """Converts stored rows to float64 points relative to `origin`."""

    metric: Metric
    origin: Array  # near the mean, to limit cancellation when the mean is subtracted from the products
    max_magnitude: float  # of any transformed coordinate

    def iter_batches(self, shard: Shard) -> Iterator[tuple[Array, Array]]:
        """Yield (points, their sum) for each batch. The next batch overwrites `points`."""
        points = np.empty((BATCH_ROWS, len(self.origin)))
        for batch in list_batches(shard, BATCH_ROWS):
            total = np.zeros(len(self.origin))
            for start, rows in shard.data.pieces(batch.start, batch.stop):
                _transform_rows(rows, self.metric == "sam", self.origin, points[start - batch.start :], total)
            yield points[: batch.stop - batch.start], total


def fit_point_transform(team: Team, metric: Metric) -> PointTransform:
    """Take the origin from the median of a small sample, and `max_magnitude` from one pass over the data."""
    sample = team.data.take(np.linspace(0, team.data.count - 1, 33).astype(int))
    transform = PointTransform(metric, np.median(to_points(sample, metric), axis=0), 0.0)
    magnitudes = team.map(lambda shard: [np.abs(points).max() for points, _ in transform.iter_batches(shard)])
    return transform._replace(max_magnitude=np.concatenate(magnitudes).max())


def compute_embedding(team: Team, transform: PointTransform, dimensions: int) -> Values:
    """Return the `embedding` (items x dimensions) and the principal `axes` (features x dimensions)."""
    count = team.data.count
    scales = compute_scale([transform.max_magnitude, transform.max_magnitude**2], count)
    shard_moments = team.map(partial(_sum_moments, transform, scales))
    totals, products = map(sum, zip(*shard_moments, strict=True))
    mean = totals / scales[0] / count
    covariance = products / scales[1] / count - np.outer(mean, mean)
    axes = _compute_leading_axes(covariance, dimensions)
    projected_mean = mean @ axes
    shard_batches = team.map(
        lambda shard: [points @ axes - projected_mean for points, _ in transform.iter_batches(shard)]
    )
    embedding = np.concatenate([batch for batches in shard_batches for batch in batches])
    return {"embedding": embedding, "axes": axes}


def _compute_leading_axes(covariance: Array, count: int) -> Array:
    size = len(covariance)
    # For more than a tenth of the eigenvectors, the full decomposition is faster.
    options = {"subset_by_index": (size - count, size - 1)} if 10 * count < size else {"driver": "evd"}
    return np.array(eigh(covariance, check_finite=False, **options)[1][:, ::-1][:, :count], order="C")


def _sum_moments(transform: PointTransform, scales: Array, shard: Shard) -> tuple[Array, Array]:
    """Return the fixed-point sums of the points and of their outer products."""
    feature_count = len(transform.origin)
    totals = np.zeros(feature_count, np.int64)
    products = np.zeros((feature_count, feature_count), np.int64)
    for points, total in transform.iter_batches(shard):
        totals += np.rint(total * scales[0]).astype(np.int64)
        accumulate_fixed_point(products, (points.T @ points)[None], scales[1])
    return totals, products


@compile_kernel
def _transform_rows(rows: Array, normalise: bool, origin: Array, points: Array, total: Array) -> None:
    """Write the transformed `rows` to `points`, and add them to `total`."""
    for index in range(len(rows)):
        row = rows[index]
        point = points[index]
        factor = 1.0
        if normalise:
            squared_norm = 0.0
            for feature in range(len(origin)):
                squared_norm += np.float64(row[feature]) ** 2
            factor = 1 / np.sqrt(squared_norm)
        for feature in range(len(origin)):
            point[feature] = np.float64(row[feature]) * factor - origin[feature]
        for feature in range(len(origin)):
            total[feature] += point[feature]
