"""The check of I-k-means-+."""

from dataclasses import dataclass, field

import numpy as np
from scipy.spatial.distance import cdist

from workloads.contract import Values, Wrong, require_array
from workloads.data.dataset import Array, Dataset
from workloads.kmeans import KMeansParams
from workloads.kmeans.check.center_updates import (
    TIE_RTOL,
    compute_square_tolerance,
    iter_chunks,
    require_finite_array,
)
from workloads.kmeans.check.lloyd import LloydChecker

SUM_RTOL = 1e-9  # sums that are this close may be ranked either way


class ClusterGraph:
    """Each cluster's gain from division, cost of removal, and adjacent clusters."""

    def __init__(self, data: Dataset, centers: Array, sum_tolerance: float) -> None:
        k = len(centers)
        self.gains = np.zeros(k)
        self.costs = np.zeros(k)
        self.edges: set[tuple[int, int]] = set()  # (nearest centre, second-nearest centre) of some row
        self.has_ties = False  # if so, rounding may have decided the next trial
        for rows in iter_chunks(data, k) if k > 1 else ():
            distances = cdist(rows, centers, "sqeuclidean")
            order = distances.argsort(axis=1)[:, :3]
            smallest = np.take_along_axis(distances, order, axis=1)
            self.gains += 0.75 * np.bincount(order[:, 0], smallest[:, 0], k)
            self.costs += np.bincount(order[:, 0], smallest[:, 1] - smallest[:, 0], k)
            self.edges |= {divmod(edge, k) for edge in np.unique(order[:, 0] * k + order[:, 1]).tolist()}
            self.has_ties |= bool((np.diff(smallest) <= TIE_RTOL * smallest[:, 1:]).any())
        sums = np.sort([*self.gains[self.gains > 0], *self.costs])
        self.has_ties |= bool((np.diff(sums) <= SUM_RTOL * sums[1:] + sum_tolerance).any())

    def find_mutual_neighbours(self, cluster: int) -> set[int]:
        """Return the clusters that are adjacent to `cluster` in both directions."""
        return {j for i, j in self.edges if i == cluster and (j, i) in self.edges}


@dataclass
class SearchRules:
    """Tracks the search state, to predict each trial's pair: (cluster to divide, cluster to remove)."""

    graph: ClusterGraph
    swap_count: int = 0
    indivisible: set[int] = field(default_factory=set)
    irremovable: set[int] = field(default_factory=set)
    rejected: set[tuple[int, int]] = field(default_factory=set)
    is_predictable: bool = True  # after a tie, a correct engine's state may differ from this one

    def check_pair(self, pair: tuple[int, int] | None) -> None:
        """Raise `Wrong` unless `pair` is the next trial. None means that the search ends."""
        self.is_predictable &= not self.graph.has_ties
        if self.is_predictable:
            expected = self._select_pair()
            if pair != expected:
                raise Wrong(f"the next clusters to divide and remove are {expected}, not {pair}")

    def record_swap(self, divided: int, removed: int, new_graph: ClusterGraph) -> None:
        """Update the state after an accepted trial."""
        self.indivisible |= self.graph.find_mutual_neighbours(removed)
        for cluster in (divided, removed):
            self.irremovable |= {cluster} | new_graph.find_mutual_neighbours(cluster)
        self.graph = new_graph
        self.swap_count += 1

    def _select_pair(self) -> tuple[int, int] | None:
        gains, costs = self.graph.gains, self.graph.costs
        k = len(gains)
        if 2 * self.swap_count > k:
            return None
        excluded = self.rejected | self.graph.edges | {(j, i) for i, j in self.graph.edges}
        for i in np.argsort(-gains)[: (k + 1) // 2].tolist():
            if i in self.indivisible:
                continue
            for rank, j in enumerate(np.argsort(costs).tolist()):
                if j != i and costs[j] < gains[i] and j not in self.irremovable and (i, j) not in excluded:
                    if 2 * rank < k:
                        return i, j
                    self.indivisible.add(i)
                    break
            else:
                return None
        return None


def check_minus_plus(
    data: Dataset,
    params: KMeansParams,
    answer: Values,
    start: Array,
    iteration_count: int,
    lloyd: LloydChecker,
) -> dict[str, float]:
    """Return the values to record, or raise `Wrong`.

    Each trial must be the one that the algorithm's rules select, and be accepted only if the SSE falls.
    """
    # The columns are: divided cluster, removed cluster, row, iterations, accepted.
    trials = require_array(answer, "trials", (len(answer.get("trials", ())), 5))
    centers, *trial_results = require_finite_array(answer, "center_history", (len(trials) + 1, *start.shape))
    minima = [0, 0, 0, 1, 0]
    maxima = [params.k - 1, params.k - 1, data.count - 1, params.max_iter, 1]
    if not ((trials >= minima) & (trials <= maxima)).all():
        raise Wrong("a trial's clusters, row or iterations are out of range")
    initial_sse = lloyd.check_fit(centers, start, iteration_count)
    sse = initial_sse
    sum_tolerance = compute_square_tolerance(data, start) * data.count * start.shape[1]
    rules = SearchRules(ClusterGraph(data, centers, sum_tolerance))
    for trial, trial_centers in zip(trials.tolist(), trial_results, strict=True):
        divided, removed, row, trial_iterations, is_accepted = trial
        rules.check_pair((divided, removed))
        trial_start = centers.copy()
        trial_start[removed] = data.take(np.array([row]))[0]
        distances = ((centers - trial_start[removed]) ** 2).sum(axis=1)
        if distances[divided] > distances.min() * (1 + TIE_RTOL):
            raise Wrong(f"row {row} is not in cluster {divided}, which it should divide")
        trial_sse = lloyd.check_fit(trial_centers, trial_start, trial_iterations)
        excess_sse = trial_sse - sse if is_accepted else sse - trial_sse
        if excess_sse > SUM_RTOL * sse + lloyd.tolerance.sse:
            decision = "accepted" if is_accepted else "rejected"
            raise Wrong(f"a trial that changed the SSE from {sse:.6g} to {trial_sse:.6g} was {decision}")
        if is_accepted:
            centers = trial_centers
            sse = trial_sse
            rules.record_swap(divided, removed, ClusterGraph(data, centers, sum_tolerance))
        else:
            rules.rejected.add((divided, removed))
    rules.check_pair(None)
    if not np.array_equal(answer["centers"], centers):
        raise Wrong("the centres are not those of the last accepted trial")
    return {
        "first_sse": initial_sse,
        "trials": len(trials),
        "swaps": rules.swap_count,
        "trial_iterations": int(trials[:, 3].sum()),
    }
