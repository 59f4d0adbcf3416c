"""I-k-means-+ (Ismkhan 2018), a local search after Lloyd's algorithm.

Each trial removes a cluster that is cheap to remove, moves its centre into a cluster that gains most from
being divided, and runs Lloyd's algorithm again. The trial is accepted if the SSE falls.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from workloads.contract import Values
from workloads.data.dataset import Array
from workloads.kmeans.algorithms import kernels
from workloads.kmeans.algorithms.assignment import SquareEncoding, select_all_rows, take_rows
from workloads.kmeans.algorithms.lloyd import Fit, RestartResult, run_lloyd
from workloads.kmeans.scaling import CoordinateScaling
from workloads.kmeans.thresholds import ScaledParams
from workloads.parallel.base import Shard, Team

GAIN_FRACTION = 0.75  # the fraction of a cluster's SSE that dividing it is expected to save


class ClusterStatistics(NamedTuple):
    """What the search needs to know about each cluster."""

    sse: Array
    removal_costs: Array  # the increase in SSE if its rows moved to their second-nearest centres
    adjacent: Array  # [i, j] is true if centre j is the second nearest for some row of cluster i

    def find_mutual_neighbours(self, cluster: int) -> Array:
        """Return a mask of the clusters that are adjacent to `cluster` in both directions."""
        return np.asarray(self.adjacent[cluster] & self.adjacent[:, cluster])


class SearchState:
    """Which clusters and pairs the earlier trials have left eligible."""

    def __init__(self, k: int) -> None:
        self.divisible = np.ones(k, bool)
        self.removable = np.ones(k, bool)
        self.untried = ~np.eye(k, dtype=bool)

    def select_pair(self, statistics: ClusterStatistics) -> tuple[int, int] | None:
        """Return the cluster to divide and the cluster to remove, or None if the search is finished."""
        gains = GAIN_FRACTION * statistics.sse
        costs = statistics.removal_costs
        half_k = len(gains) / 2
        while self.divisible.any():
            i = int(np.where(self.divisible, gains, -1).argmax())
            is_adjacent = statistics.adjacent[i] | statistics.adjacent[:, i]
            is_eligible = self.removable & self.untried[i] & ~is_adjacent & (costs < gains[i])
            if (gains > gains[i]).sum() >= half_k or not is_eligible.any():
                break
            j = int(np.where(is_eligible, costs, np.inf).argmin())
            if (costs < costs[j]).sum() < half_k:
                return i, j
            self.divisible[i] = False
        return None

    def record_swap(
        self, divided: int, removed: int, before: ClusterStatistics, after: ClusterStatistics
    ) -> None:
        """Update the eligibility after an accepted trial."""
        self.divisible &= ~before.find_mutual_neighbours(removed)
        self.removable &= ~(after.find_mutual_neighbours(divided) | after.find_mutual_neighbours(removed))
        self.removable[[divided, removed]] = False


def fit_minus_plus(
    team: Team, scaling: CoordinateScaling, starts: Array, params: ScaledParams, rng: np.random.Generator
) -> list[RestartResult]:
    """Run Lloyd's algorithm from each set of initial centres in `starts`, then improve each fit in turn."""
    fits = run_lloyd(team, scaling, starts, params.max_iter, params.tol, comparable=True)
    return [_improve_fit(team, fit, params, rng) for fit in fits]


def _improve_fit(team: Team, initial: Fit, params: ScaledParams, rng: np.random.Generator) -> RestartResult:
    scaling = initial.scaling
    best = initial
    state = SearchState(params.k)
    swap_count = 0
    history = [initial.centers]
    trials = []
    statistics = compute_statistics(team, scaling, best.centers) if params.k > 1 else None
    while statistics is not None and swap_count <= params.k / 2:
        pair = state.select_pair(statistics)
        if pair is None:
            break
        divided, removed = pair
        row = rng.choice(find_cluster_rows(team, scaling, best.centers, divided))
        start = best.centers.copy()
        start[removed] = team.data.take(np.array([row]))[0]
        [fit] = run_lloyd(team, scaling, start[None], params.max_iter, params.tol, comparable=True)
        is_accepted = fit.is_better_than(best)
        if is_accepted:
            best = fit
            swap_count += 1
            new_statistics = compute_statistics(team, scaling, fit.centers)
            state.record_swap(divided, removed, statistics, new_statistics)
            statistics = new_statistics
        else:
            state.untried[pair] = False
        history.append(fit.centers)
        trials.append((divided, removed, row, fit.iterations, is_accepted))

    def build_evidence() -> Values:
        return {"center_history": np.array(history), "trials": np.array(trials, np.int64).reshape(-1, 5)}

    return RestartResult(replace(best, iterations=initial.iterations), build_evidence)


def compute_statistics(team: Team, scaling: CoordinateScaling, centers: Array) -> ClusterStatistics:
    """Return the statistics of the clusters of `centers`, in one job."""
    encoding = SquareEncoding.from_scaling(scaling, team.data.count)
    shard_results = team.map(partial(_compute_shard_statistics, scaling, encoding, centers))
    words, adjacent = zip(*shard_results, strict=True)
    sse, sse_if_removed = encoding.decode_sums(np.sum(words, axis=0)).sum(axis=2)
    return ClusterStatistics(sse, (sse_if_removed - sse).clip(0), np.asarray(np.any(adjacent, axis=0)))


def find_cluster_rows(team: Team, scaling: CoordinateScaling, centers: Array, cluster: int) -> Array:
    """Return the indices of the rows whose nearest centre is `cluster`."""
    return np.concatenate(team.map(partial(_find_shard_rows, scaling, centers, cluster)))


def _compute_shard_statistics(
    scaling: CoordinateScaling, encoding: SquareEncoding, centers: Array, shard: Shard
) -> tuple[Array, Array]:
    """Return each cluster's squared residuals to the nearest and second-nearest centre, and the adjacency."""
    k = len(centers)
    words = np.zeros((2, *centers.shape, 2), np.int64)
    adjacent = np.zeros((k, k), bool)
    for rows in select_all_rows(shard):
        labels, _ = kernels.find_nearest(rows, centers, scaling, False)
        kernels.add_squares(rows, centers, labels, *encoding, words[0])
        for j in np.flatnonzero(np.bincount(labels)):
            cluster_rows = take_rows(rows, np.flatnonzero(labels == j))
            other_centers = np.delete(centers, j, axis=0)
            second_labels, _ = kernels.find_nearest(cluster_rows, other_centers, scaling, False)
            second_words = np.zeros_like(words[1])
            kernels.add_squares(cluster_rows, other_centers, second_labels, *encoding, second_words)
            words[1, j] += second_words.sum(axis=0)
            adjacent[j, second_labels + (second_labels >= j)] = True  # as indices into `centers`
    return words, adjacent


def _find_shard_rows(scaling: CoordinateScaling, centers: Array, cluster: int, shard: Shard) -> Array:
    labels = [kernels.find_nearest(rows, centers, scaling, False)[0] for rows in select_all_rows(shard)]
    return shard.start + np.flatnonzero(np.concatenate(labels) == cluster)
