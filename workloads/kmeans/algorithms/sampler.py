"""Sampler k-means (Bejarano et al. 2011): Lloyd iterations on a growing sample, then one on all rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from math import ceil
from statistics import NormalDist

import numpy as np

from workloads.contract import Values
from workloads.data.dataset import Array
from workloads.kmeans.algorithms.assignment import build_fits, select_all_rows, sum_clusters, take_rows
from workloads.kmeans.algorithms.lloyd import RestartResult, compute_means
from workloads.kmeans.algorithms.random_draws import sample_stripes
from workloads.kmeans.scaling import CoordinateScaling
from workloads.kmeans.thresholds import ScaledParams
from workloads.parallel.base import Shard, Team

MIN_INITIAL_ROWS = 1000
INITIAL_ROWS_PER_CLUSTER = 20
# For each iteration. The first clusters have inflated variances, and a sample never shrinks.
MAX_GROWTH_FACTOR = 10
MAX_STRIPE_ROWS = 4096


@dataclass(frozen=True)
class StratifiedSample:
    """A `RowSelector` of `size` rows without replacement. It contains every smaller sample of its `stream`.

    The rows are split into contiguous stripes, which contribute one row each in a random round-robin order.
    So every part of the data is represented, however it is sorted. Each task finds its own rows without
    communication, at a cost proportional to the sample's size.
    """

    stream: int
    size: int

    def __call__(self, shard: Shard) -> Iterator[Array]:
        edges, quotas = self._allocate_stripes(shard.data.count)
        for start, rows in shard.data.pieces(shard.start, shard.stop):
            indices = sample_stripes(edges, quotas, np.uint64(self.stream), start, start + len(rows))
            yield take_rows(rows, indices - start)

    def draw_indices(self, row_count: int) -> Array:
        """Return the sample's row indices in a data set of `row_count` rows."""
        return sample_stripes(*self._allocate_stripes(row_count), np.uint64(self.stream), 0, row_count)

    def _allocate_stripes(self, row_count: int) -> tuple[Array, Array]:
        """Return the stripes' edges, and the number of rows to draw from each."""
        stripe_count = ceil(row_count / MAX_STRIPE_ROWS)
        edges = np.arange(stripe_count + 1) * row_count // stripe_count
        base_quota, remainder = divmod(self.size, stripe_count)
        quotas = np.full(stripe_count, base_quota)
        order = np.random.default_rng(self.stream).permutation(stripe_count)
        quotas[order[np.diff(edges)[order] > base_quota][:remainder]] += 1
        return edges, quotas


def fit_sampler(
    team: Team, scaling: CoordinateScaling, starts: Array, params: ScaledParams, rng: np.random.Generator
) -> list[RestartResult]:
    """Run one restart from each set of initial centres in `starts`, with one job for each iteration."""
    row_count = team.data.count
    centers = starts.copy()
    active = np.arange(len(starts))
    streams = rng.integers(2**63, size=len(starts)).tolist()
    sizes = np.full(len(starts), min(row_count, max(MIN_INITIAL_ROWS, INITIAL_ROWS_PER_CLUSTER * params.k)))
    histories: list[list[tuple[StratifiedSample, Array]]] = [[] for _ in starts]
    for _ in range(params.max_iter):
        samples = [StratifiedSample(streams[restart], int(sizes[restart])) for restart in active]
        previous = centers[active]
        sums, counts, squares = sum_clusters(team, scaling, samples, previous, with_squares=True)
        means = compute_means(scaling, sums, counts, previous)
        centers[active] = means
        for restart, sample, restart_means in zip(active, samples, means, strict=True):
            histories[restart].append((sample, restart_means))
        variances = squares / counts.clip(1)[..., None] - (means - previous) ** 2
        required_sizes = compute_sample_size(variances.max(axis=2).clip(0), counts, row_count, params)
        must_grow = required_sizes > sizes[active]
        has_moved = np.linalg.norm(means - previous, axis=2).max(axis=1) > params.tol
        sizes[active] = required_sizes.clip(sizes[active], MAX_GROWTH_FACTOR * sizes[active])
        active = active[must_grow | has_moved]
        if not len(active):
            break
    sums, counts, _ = sum_clusters(team, scaling, [select_all_rows] * len(starts), centers)
    centers = compute_means(scaling, sums, counts, centers)
    fits = build_fits(team, scaling, centers, list(map(len, histories)), comparable=params.restarts > 1)
    return [
        RestartResult(fit, partial(_build_evidence, history, row_count))
        for fit, history in zip(fits, histories, strict=True)
    ]


def compute_sample_size(variances: Array, counts: Array, row_count: int, params: ScaledParams) -> Array:
    """Return the sample size at which every centre's confidence interval is `params.width` wide.

    For a cluster of N rows, n solves width = 2 z sigma sqrt(1/n - 1/N). The result is the sum over clusters.
    """
    z = -NormalDist().inv_cdf((1 - params.confidence) / 2)
    populations = row_count * (counts / counts.sum(axis=-1, keepdims=True))
    numerators = 4 * z**2 * variances
    denominators = numerators + populations * params.width**2
    fractions = np.divide(numerators, denominators, out=np.zeros_like(denominators), where=numerators > 0)
    return np.asarray(np.ceil(populations * fractions).sum(axis=-1).clip(max=row_count), np.int64)


def _build_evidence(history: list[tuple[StratifiedSample, Array]], row_count: int) -> Values:
    """Return each iteration's centres, and its sample as a prefix of one array of row indices."""
    distinct_samples = dict.fromkeys([StratifiedSample(0, 0), *(sample for sample, _ in history)])
    index_pairs = pairwise(sample.draw_indices(row_count) for sample in distinct_samples)
    return {
        "center_history": np.array([centers for _, centers in history]),
        "sample_sizes": np.array([sample.size for sample, _ in history]),
        "sample": np.concatenate([larger[~np.isin(larger, smaller)] for smaller, larger in index_pairs]),
    }
