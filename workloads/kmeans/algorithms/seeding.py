"""The initial centres of a batch of restarts.

k-means++ draws one row at a time, with probability proportional to its cost: its squared distance from the
nearest row drawn so far. k-means|| (Bahmani et al. 2012) draws 2k candidates at a time, and then clusters
them, each weighted by the number of rows nearest to it.
"""

from dataclasses import dataclass
from functools import cache, partial
from itertools import pairwise

import numpy as np
from threadpoolctl import ThreadpoolController

from workloads.data.dataset import Array, Dataset
from workloads.kmeans import KMeansParams
from workloads.kmeans.algorithms import kernels, random_draws
from workloads.kmeans.scaling import CoordinateScaling
from workloads.parallel.base import Shard, Team, generate_state_id

# Lazy, so that the controller is created after scikit-learn has loaded its OpenMP library.
_get_threadpool_controller = cache(ThreadpoolController)


@dataclass(frozen=True)
class Candidates:
    """The rows drawn so far. Tasks receive only their indices, because every worker holds every block."""

    state_id: int
    scaling: CoordinateScaling
    indices: Array  # shape (restarts, candidates)
    edges: tuple[int, ...]  # draw d added the candidates edges[d] to edges[d + 1]

    def with_draw(self, new_indices: Array) -> "Candidates":
        """Return a copy with one more draw appended."""
        indices = np.hstack([self.indices, new_indices])
        return Candidates(self.state_id, self.scaling, indices, (*self.edges, indices.shape[1]))


def choose_initial_centers(
    team: Team, scaling: CoordinateScaling, params: KMeansParams, restart_count: int, rng: np.random.Generator
) -> Array:
    """Return initial centres by the method `params.init`, with shape (restart_count, k, features)."""
    data = team.data
    k = params.k
    if params.centers is not None:
        return np.array([params.centers])
    if params.init == "random":
        return data.take(np.array([rng.choice(data.count, k, replace=False) for _ in range(restart_count)]))

    if params.init == "k-means++":
        step_count = k - 1
        draw_size = 1
    else:
        step_count = params.init_steps
        draw_size = min(2 * k, data.count)
    first_indices = rng.integers(data.count, size=(restart_count, 1))
    candidates = Candidates(generate_state_id(), scaling, first_indices, (0, 1))
    for _ in range(step_count):
        streams = rng.integers(2**64, size=restart_count, dtype=np.uint64)
        shard_results = team.map(partial(_draw_from_shard, candidates, streams, draw_size))
        keys, indices = (np.hstack(parts) for parts in zip(*shard_results, strict=True))
        indices = np.take_along_axis(indices, np.argsort(keys, axis=1, kind="stable")[:, :draw_size], axis=1)
        # If too few rows differ from the candidates, row 0 is the padding. A duplicate gets a weight of 0.
        candidates = candidates.with_draw(indices.clip(0))
    if params.init == "k-means++":
        return data.take(candidates.indices)
    weights = np.sum(team.map(partial(_count_rows_by_candidate, candidates)), axis=0)
    return np.array(
        [_cluster_candidates(data, *pair, k, rng) for pair in zip(candidates.indices, weights, strict=True)]
    )


def _assign_to_candidates(candidates: Candidates, shard: Shard) -> tuple[Array, Array]:
    """Return the nearest candidate and its squared distance, each with shape (restarts, rows)."""
    shape = (len(candidates.indices), shard.count)
    edges = candidates.edges
    # Reuse the arrays of Lloyd's algorithm, which has not started yet.
    labels = shard.get_array("labels", shape, np.int32)
    costs = shard.get_array("upper", shape, np.float32)
    with shard.begin_step(candidates.state_id, len(edges)) as is_state_valid:
        if not is_state_valid:
            labels[:] = 0
            costs[:] = kernels.HUGE
        candidate_rows = shard.data.take(candidates.indices)
        for start, stop in pairwise(edges[-2:] if is_state_valid else edges):
            for offset, rows in shard.pieces():
                block = slice(offset, offset + len(rows))
                for restart, points in enumerate(candidate_rows):
                    _update_nearest(
                        rows,
                        points[:stop],
                        start,
                        candidates.scaling,
                        labels[restart, block],
                        costs[restart, block],
                    )
    return labels, costs


def _update_nearest(
    rows: Array, points: Array, first_new: int, scaling: CoordinateScaling, labels: Array, costs: Array
) -> None:
    """Update `labels` and `costs` for the new candidates `points[first_new:]`."""
    if first_new == len(points) - 1:
        kernels.assign_to_last_candidate(rows, points, scaling.unit, labels, costs)
        return
    new_labels, distances = kernels.find_nearest(rows, points[first_new:], scaling, True)
    new_costs = (distances * scaling.unit**2).astype(np.float32)
    np.copyto(labels, new_labels + first_new, where=new_costs < costs)
    np.minimum(costs, new_costs, out=costs)


def _draw_from_shard(
    candidates: Candidates, streams: Array, draw_size: int, shard: Shard
) -> tuple[Array, Array]:
    _, costs = _assign_to_candidates(candidates, shard)
    samples = [
        random_draws.sample_weighted(restart_costs, shard.start, stream, draw_size)
        for restart_costs, stream in zip(costs, streams, strict=True)
    ]
    return np.array([keys for keys, _ in samples]), np.array([indices for _, indices in samples])


def _count_rows_by_candidate(candidates: Candidates, shard: Shard) -> Array:
    labels, _ = _assign_to_candidates(candidates, shard)
    candidate_count = candidates.edges[-1]
    return np.array([np.bincount(restart_labels, minlength=candidate_count) for restart_labels in labels])


def _cluster_candidates(
    data: Dataset, indices: Array, weights: Array, k: int, rng: np.random.Generator
) -> Array:
    # Imported here, because the workers import this module and do not need scikit-learn.
    from sklearn import config_context
    from sklearn.cluster import KMeans

    points = data.take(indices[weights > 0])
    weights = weights[weights > 0]
    if len(points) <= k:
        return np.resize(points, (k, points.shape[1]))
    model = KMeans(k, n_init=1, max_iter=30, random_state=int(rng.integers(2**31)))
    # One thread, because the order of summation would otherwise depend on the number of cores.
    with (
        _get_threadpool_controller().limit(limits=1),
        config_context(assume_finite=True, skip_parameter_validation=True),
    ):
        return np.asarray(model.fit(points, sample_weight=weights).cluster_centers_)
