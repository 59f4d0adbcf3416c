"""Mini-batch k-means (Sculley 2010): each centre is the mean of all the rows ever assigned to it."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from workloads.contract import Values
from workloads.data.dataset import Array
from workloads.kmeans.algorithms.assignment import build_fits, sum_clusters, take_rows
from workloads.kmeans.algorithms.lloyd import RestartResult, compute_means
from workloads.kmeans.scaling import CoordinateScaling
from workloads.kmeans.thresholds import ScaledParams
from workloads.parallel.base import Shard, Team


def fit_minibatch(
    team: Team, scaling: CoordinateScaling, starts: Array, params: ScaledParams, rng: np.random.Generator
) -> list[RestartResult]:
    """Run one restart from each set of initial centres in `starts`, with one job for each iteration."""
    centers = starts.copy()
    active = np.arange(len(starts))
    streams = rng.integers(2**63, size=len(starts)).tolist()
    # Floats, because the totals over all batches could overflow int64.
    sums = np.zeros(starts.shape)
    counts = np.zeros(starts.shape[:2])
    histories: list[list[Array]] = [[] for _ in starts]
    for number in range(1, params.max_iter + 1):
        selectors = [
            partial(_select_batch, streams[restart], number, params.batch_size) for restart in active
        ]
        previous = centers[active]
        batch = sum_clusters(team, scaling, selectors, previous)
        sums[active] += batch.sums
        counts[active] += batch.counts
        means = compute_means(scaling, sums[active], counts[active], previous)
        centers[active] = means
        for restart, restart_means in zip(active, means, strict=True):
            histories[restart].append(restart_means)
        active = active[np.linalg.norm(means - previous, axis=2).max(axis=1) > params.tol]
        if not len(active):
            break
    fits = build_fits(team, scaling, centers, list(map(len, histories)), comparable=params.restarts > 1)
    return [
        RestartResult(fit, partial(_build_evidence, history, stream))
        for fit, history, stream in zip(fits, histories, streams, strict=True)
    ]


def _select_batch(stream: int, number: int, batch_size: int, shard: Shard) -> Iterator[Array]:
    """Every task draws the indices of the entire batch, and yields the rows that are in its shard."""
    indices = np.sort(np.random.default_rng([stream, number]).integers(shard.data.count, size=batch_size))
    for start, rows in shard.data.pieces(shard.start, shard.stop):
        low, high = np.searchsorted(indices, [start, start + len(rows)])
        yield take_rows(rows, indices[low:high] - start)


def _build_evidence(history: list[Array], stream: int) -> Values:
    return {"center_history": np.array(history), "stream": stream}
