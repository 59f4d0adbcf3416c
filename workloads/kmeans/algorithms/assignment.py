"""Stateless assignment of some or all rows to their nearest centres. All sums are in fixed point."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from workloads.common.fixed_point import compute_scale
from workloads.data.dataset import Array
from workloads.kmeans.algorithms import kernels
from workloads.kmeans.algorithms.lloyd import Fit
from workloads.kmeans.scaling import CoordinateScaling
from workloads.parallel.base import Shard, Team

MAX_BRUTE_FORCE_VALUES = 64  # k * features, up to which direct distances are faster than a matrix product

RowSelector = Callable[[Shard], Iterable[Array]]  # yields some of a shard's rows, one block at a time


class ClusterSums(NamedTuple):
    """Sums over each cluster's rows. The leading axes are (sets of centres, k)."""

    sums: Array
    counts: Array
    squares: Array  # of each feature's residual; empty unless requested


class SquareEncoding(NamedTuple):
    """The fixed-point format of squared residuals.

    A square has twice as many digits, so each sum takes two words: an integer part and a fraction.
    """

    unit: float
    scale: float

    @classmethod
    def from_scaling(cls, scaling: CoordinateScaling, row_count: int) -> "SquareEncoding":
        """Return the finest encoding in which `row_count` squares cannot overflow."""
        return cls(scaling.unit, float(compute_scale(4, row_count)))  # a normalised residual is at most 2

    def decode_sums(self, words: Array) -> Array:
        """Convert pairs of words, along the last axis, to float64 in the data's units."""
        return np.asarray((words[..., 0] + words[..., 1] / self.scale) / self.scale / self.unit**2)


def select_all_rows(shard: Shard) -> Iterable[Array]:
    """The `RowSelector` of all rows."""
    return (rows for _, rows in shard.pieces())


def take_rows(rows: Array, indices: Array) -> Array:
    """Return `rows[indices]`, read-only if `rows` is. Otherwise numba would compile each kernel twice."""
    selected = rows.take(indices, axis=0)
    selected.flags.writeable = rows.flags.writeable
    return selected


def sum_clusters(
    team: Team,
    scaling: CoordinateScaling,
    selectors: Sequence[RowSelector],
    centers: Array,
    with_squares: bool = False,
) -> ClusterSums:
    """In one job, assign the rows of each selector to the corresponding set of `centers`."""
    encoding = SquareEncoding.from_scaling(scaling, team.data.count)
    shard_results = team.map(
        partial(_sum_shard, scaling, selectors, centers, encoding if with_squares else None)
    )
    sums, counts, words = (np.sum(parts, axis=0) for parts in zip(*shard_results, strict=True))
    return ClusterSums(sums, counts, encoding.decode_sums(words))


def build_fits(
    team: Team, scaling: CoordinateScaling, centers: Array, iterations: Sequence[int], comparable: bool
) -> list[Fit]:
    """Return a fit for each set of `centers`.

    `Fit.is_better_than` is valid only if `comparable` is set, which costs a pass over all rows.
    """
    if comparable:
        sums, counts, _ = sum_clusters(team, scaling, [select_all_rows] * len(centers), centers)
    else:
        sums = np.zeros(centers.shape, np.int64)
        counts = np.zeros(centers.shape[:2], np.int64)
    return [Fit(scaling, *fields) for fields in zip(centers, iterations, sums, counts, strict=True)]


def _sum_shard(
    scaling: CoordinateScaling,
    selectors: Sequence[RowSelector],
    centers: Array,
    encoding: SquareEncoding | None,
    shard: Shard,
) -> tuple[Array, Array, Array]:
    sums = np.zeros(centers.shape, np.int64)
    counts = np.zeros(centers.shape[:2], np.int64)
    words = np.zeros((*centers.shape, 2) if encoding else (0, 2), np.int64)
    for restart, select_rows in enumerate(selectors):
        for rows in select_rows(shard):
            labels = _label_rows(rows, centers[restart], scaling)
            kernels.add_rows(rows, labels, scaling, sums[restart], counts[restart])
            if encoding:
                kernels.add_squares(rows, centers[restart], labels, *encoding, words[restart])
    return sums, counts, words


def _label_rows(rows: Array, centers: Array, scaling: CoordinateScaling) -> Array:
    if centers.size <= MAX_BRUTE_FORCE_VALUES:
        return kernels.find_nearest_by_brute_force(rows, centers)
    return kernels.find_nearest(rows, centers, scaling, False)[0]
