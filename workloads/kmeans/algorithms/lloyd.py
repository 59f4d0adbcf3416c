"""Lloyd's algorithm for a batch of restarts: the team assigns the rows, and the driver moves the centres."""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, partial, reduce
from operator import add
from typing import NamedTuple

import numpy as np

from workloads.contract import Values
from workloads.data.dataset import Array
from workloads.kmeans.algorithms import kernels
from workloads.kmeans.algorithms.kernels import Bounds
from workloads.kmeans.algorithms.sketch import get_sketch
from workloads.kmeans.requirements import count_bound_groups
from workloads.kmeans.scaling import CoordinateScaling
from workloads.kmeans.thresholds import ScaledParams
from workloads.parallel.base import Shard, Team, generate_state_id

# A fit switches from the sketch to bounds if more than this fraction of the rows needs the full product,
MAX_AMBIGUOUS_FRACTION = 0.3
# or, if k exceeds MAX_SKETCHED_CENTERS, after MAX_SKETCHED_ITERATIONS.
MAX_SKETCHED_CENTERS = 64
MAX_SKETCHED_ITERATIONS = 6


@dataclass(frozen=True)
class Fit:
    """The final state of one restart.

    Its SSE is the total scatter about the origin, which is the same for all restarts, minus the scatter that
    its centres explain. So fits are compared by the latter.
    """

    scaling: CoordinateScaling
    centers: Array
    iterations: int
    sums: Array  # in fixed point, of the rows nearest to each centre
    counts: Array

    def is_better_than(self, other: "Fit") -> bool:
        """Return whether this fit has a lower SSE than `other`."""
        difference = self._explained_scatter - other._explained_scatter
        if abs(difference) > 1e-9 * (self._between_scatter + self._centroid_error):
            return difference > 0
        # One far outlier can make the scatter so large that float64 loses the difference in SSE.
        exact_difference = self._exact_between_scatter - other._exact_between_scatter
        return exact_difference > self._centroid_error - other._centroid_error

    @property
    def _explained_scatter(self) -> float:
        return self._between_scatter - self._centroid_error

    @cached_property
    def _between_scatter(self) -> float:
        return float(((self.sums / self.scaling.quantum) ** 2).sum(axis=1) @ (1 / self.counts.clip(1)))

    @cached_property
    def _exact_between_scatter(self) -> Fraction:
        quanta = self.scaling.quantum
        total = Fraction(0)
        for quantum in np.unique(quanta):
            sums = self.sums[:, quanta == quantum].astype(object)
            squares = (sums * sums).sum(axis=1) // self.counts.clip(1).astype(object)
            total += squares.sum() / Fraction(quantum) ** 2
        return total

    @cached_property
    def _centroid_error(self) -> float:
        """The part of the SSE that is due to the centres not being their clusters' means."""
        offsets = compute_means(self.scaling, self.sums, self.counts, self.centers) - self.centers
        return float(self.counts @ (offsets**2).sum(axis=1))


class RestartResult(NamedTuple):
    """What each algorithm returns for one restart."""

    fit: Fit
    build_evidence: Callable[[], Values] = dict  # called outside the timers, and only for the best restart


@dataclass(frozen=True)
class AssignmentStep:
    """The input of one job's tasks."""

    state_id: int
    number: int
    restart_count: int
    active: Array  # the indices of the restarts to assign; `centers` and `drift` have a row for each
    centers: Array
    drift: Array  # an upper bound on each centre's last shift, in normalised coordinates
    uses_sketch: bool  # if False, it uses the bounds


def fit_lloyd(
    team: Team, scaling: CoordinateScaling, starts: Array, params: ScaledParams, rng: np.random.Generator
) -> list[RestartResult]:
    """Run Lloyd's algorithm as the tuned engine's `algorithm`. It does not use `rng`."""
    fits = run_lloyd(team, scaling, starts, params.max_iter, params.tol, comparable=params.restarts > 1)
    return [RestartResult(fit) for fit in fits]


def run_lloyd(
    team: Team, scaling: CoordinateScaling, starts: Array, max_iter: int, tol: float, comparable: bool
) -> list[Fit]:
    """Return a fit for each set of initial centres in `starts`, which has shape (restarts, k, features).

    `Fit.is_better_than` is valid only if `comparable` is set. That costs one more assignment step, unless no
    centre moved in its last iteration.
    """
    restart_count, k, _ = starts.shape
    state_id = generate_state_id()
    uses_sketch = len(scaling.axes) > 0
    active = np.arange(restart_count)
    centers = starts.copy()
    shifts = np.zeros((restart_count, k))
    iterations = np.zeros(restart_count, int)
    sums = np.zeros(starts.shape, np.int64)
    counts = np.zeros((restart_count, k), np.int64)

    def run_assignment_step(number: int, restarts: Array) -> None:
        nonlocal state_id, uses_sketch
        drift = (shifts[restarts] * scaling.unit * kernels.ROUND_UP + kernels.TINY).astype(np.float32)
        step = AssignmentStep(
            state_id, number, restart_count, restarts, centers[restarts], drift, uses_sketch
        )
        shard_results = team.map(partial(_assign_shard, scaling, step))
        sums[restarts], counts[restarts], ambiguous_count = (
            reduce(add, parts) for parts in zip(*shard_results, strict=True)
        )
        ambiguous_fraction = ambiguous_count / (len(restarts) * team.data.count)
        if uses_sketch and _should_switch_to_bounds(number, k, ambiguous_fraction):
            state_id = generate_state_id()  # invalidates the shards' state, which has no bounds
            uses_sketch = False

    for number in range(1, max_iter + 1):
        run_assignment_step(number, active)
        if not counts.all():
            for restart in active[counts[active].min(axis=1) == 0]:
                _relocate_empty_clusters(team, scaling, centers[restart], sums[restart], counts[restart])
        previous = centers[active]
        means = compute_means(scaling, sums[active], counts[active], previous)
        centers[active] = means
        shifts[active] = np.sqrt(((means - previous) ** 2).sum(axis=2))
        iterations[active] = number
        active = active[shifts[active].max(axis=1) > tol]
        if not len(active):
            break
    if comparable and shifts.any():
        run_assignment_step(number + 1, np.flatnonzero(shifts.any(axis=1)))
    return [Fit(scaling, *fields) for fields in zip(centers, iterations.tolist(), sums, counts, strict=True)]


def _should_switch_to_bounds(iteration: int, k: int, ambiguous_fraction: float) -> bool:
    """The sketch always tests every centre, whereas bounds skip more rows as the centres converge."""
    # Iteration 1 is not representative: initial centres are often rows, which the axes fit worse than means.
    if iteration > 1 and ambiguous_fraction > MAX_AMBIGUOUS_FRACTION:
        return True
    return iteration >= MAX_SKETCHED_ITERATIONS and k > MAX_SKETCHED_CENTERS


def compute_means(scaling: CoordinateScaling, sums: Array, counts: Array, fallback: Array) -> Array:
    """Return the cluster means from fixed-point `sums`. An empty cluster gets its centre in `fallback`."""
    sizes = counts[..., None]
    totals = sums / scaling.quantum + sizes * scaling.origin
    return np.asarray(np.divide(totals, sizes, out=fallback.copy(), where=sizes > 0))


def _assign_shard(scaling: CoordinateScaling, step: AssignmentStep, shard: Shard) -> tuple[Array, Array, int]:
    """Return the active restarts' fixed-point sums and cluster sizes, and the number of ambiguous rows."""
    restart_count = step.restart_count
    _, k, feature_count = step.centers.shape
    labels = shard.get_array("labels", (restart_count, shard.count), np.int32)
    upper = shard.get_array("upper", (restart_count, shard.count), np.float32)
    tiles = get_sketch(scaling, shard)
    if step.uses_sketch:
        lower = np.empty((restart_count, 0, 0), np.float32)
    else:
        group_count = count_bound_groups(k, restart_count, shard.data.count)
        lower = shard.get_array("lower", (restart_count, group_count, shard.count), np.float32)
    sums = shard.get_array("sums", (restart_count, k, feature_count), np.int64)
    counts = shard.get_array("counts", (restart_count, k), np.int64)
    ambiguous_count = 0
    with shard.begin_step(step.state_id, step.number) as is_state_valid:
        if not is_state_valid:
            labels[:] = -1
            sums[:] = 0
            counts[:] = 0
        for offset, rows in shard.pieces():
            for restart, centers, drift in zip(step.active, step.centers, step.drift, strict=True):
                bounds = Bounds(labels[restart], upper[restart], lower[restart])
                ambiguous_count += kernels.assign_rows(
                    rows, offset, centers, drift, scaling, tiles, bounds, sums[restart], counts[restart]
                )
    return sums[step.active], counts[step.active], ambiguous_count


def _relocate_empty_clusters(
    team: Team, scaling: CoordinateScaling, centers: Array, sums: Array, counts: Array
) -> None:
    """Give each empty cluster one of the rows that lie farthest from their centres, as scikit-learn does."""
    empty_clusters = np.flatnonzero(counts == 0)
    shard_results = team.map(partial(_find_farthest_rows, scaling, centers, len(empty_clusters)))
    farthest = sorted(entry for entries in shard_results for entry in entries)
    for cluster, (_, index, label) in zip(empty_clusters, farthest, strict=False):
        row = team.data.take(np.array([index]))[0]
        # The mean of identical rows differs from them by rounding. Relocating those would never converge.
        tolerance = 1 / scaling.quantum + 8 * np.spacing(np.maximum(np.abs(row), np.abs(scaling.origin)))
        if (np.abs(row - centers[label]) > tolerance).any():
            term = np.rint((row - scaling.origin) * scaling.quantum).astype(np.int64)
            sums[label] -= term
            counts[label] -= 1
            sums[cluster] = term
            counts[cluster] = 1


def _find_farthest_rows(
    scaling: CoordinateScaling, centers: Array, count: int, shard: Shard
) -> list[tuple[float, int, int]]:
    """Return (-squared distance, index, label) of each block's `count` rows farthest from their centres."""
    entries = []
    for offset, rows in shard.pieces():
        labels, distances = kernels.find_nearest(rows, centers, scaling, True)
        for i in np.argsort(-distances, kind="stable")[:count]:
            entries.append((-distances[i], shard.start + offset + i, labels[i]))
    return entries
