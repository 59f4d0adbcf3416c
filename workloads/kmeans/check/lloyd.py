"""The check of Lloyd's algorithm, by plain Lloyd steps in float64.

One step shows how much the SSE could still fall. An answer for which that gain is small passes. Any other is
compared with a replay from its initial centres, so that a correct fit that converges slowly also passes.
Rounding decides an engine's ties, so an answer is wrong only if it is also worse than replays that break
the ties in other ways.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csc_array
from scipy.spatial.distance import cdist

from workloads.contract import Wrong
from workloads.data.dataset import Array, Dataset
from workloads.kmeans.thresholds import ScaledParams

CHUNK_VALUES = 2**17
LABEL_RTOL = 1e-5  # relative to a row's squared distance from its nearest centre

# The fraction of the SSE that one more step may save without triggering a replay.
MAX_GAIN_IF_CONVERGED = 1e-6
MAX_GAIN_TIMES_ITERATIONS = 0.05  # for a fit that stopped at `max_iter`

# A replay within either limit is cheap, so the stricter gain applies even at `max_iter`.
CHEAP_REPLAY_ITERATIONS = 3
CHEAP_REPLAY_MULTIPLICATIONS = 10**8

# The number of replays that must all beat an answer. Ties matter more in small data, which gets more.
MIN_REPLAYS = 4
MAX_REPLAYS = 1000
TOTAL_REPLAYED_ROWS = 30_000


@dataclass(frozen=True)
class RoundingTolerance:
    """The rounding errors allowed to an engine, which is assumed to compute relative to the data's mean."""

    distance: float  # of a squared distance, relative to the centre's squared norm
    center: float  # absolute error of a centre, due to the mean's distance from zero
    sse: float  # absolute

    @classmethod
    def from_precision(
        cls, precision: str, row_count: int, oracle: Mapping[str, Array]
    ) -> "RoundingTolerance":
        """Return the tolerances for an engine that computes in the dtype named `precision`."""
        distance_rtol, scatter_rtol = (1e-5, 1e-10) if precision == "float32" else (1e-14, 1e-20)
        center = 1e-13 * float(np.linalg.norm(oracle["mean"]))
        return cls(distance_rtol, center, scatter_rtol * float(oracle["scatter"]) + row_count * center**2)


@dataclass
class Assignment:
    """The result of assigning every row to a centre."""

    labels: Array
    distances: Array  # squared, to the nearest centre
    residual_sums: Array  # each cluster's sum of row - centre
    counts: Array

    @property
    def sse(self) -> float:
        return float(self.distances.sum())

    def compute_shifts(self) -> Array:
        """Return the vector from each centre to its cluster's mean."""
        return np.asarray(self.residual_sums / self.counts.clip(1)[:, None])


def iter_row_chunks(data: Dataset) -> Iterator[tuple[slice, Array]]:
    """Yield all rows in small float64 chunks, each with its slice of the data."""
    chunk_size = max(64, CHUNK_VALUES // data.item_shape[0])
    for start, rows in data.pieces():
        for offset in range(0, len(rows), chunk_size):
            chunk = rows[offset : offset + chunk_size].astype(float)
            yield slice(start + offset, start + offset + len(chunk)), chunk


@dataclass(frozen=True)
class LloydChecker:
    """Checks centres against Lloyd's algorithm on `data`, whose mean row is `mean`."""

    data: Dataset
    params: ScaledParams
    mean: Array
    tolerance: RoundingTolerance

    def check_fit(self, centers: Array, start: Array, iteration_count: int) -> float:
        """Return the SSE of `centers`. Raises `Wrong` if Lloyd's algorithm does better from `start`."""
        assignment = self.assign_rows(centers)
        self.check_convergence(assignment, start, iteration_count, relocates_empty=True)
        return assignment.sse

    def check_convergence(
        self, assignment: Assignment, start: Array, iteration_count: int, relocates_empty: bool
    ) -> None:
        """Raise `Wrong` unless `assignment` is as good as the result of Lloyd's algorithm from `start`."""
        sse = assignment.sse
        gain = float(assignment.counts @ (assignment.compute_shifts() ** 2).sum(axis=1))
        multiplication_count = iteration_count * self.data.count * assignment.residual_sums.size
        is_replay_cheap = (
            iteration_count <= CHEAP_REPLAY_ITERATIONS or multiplication_count <= CHEAP_REPLAY_MULTIPLICATIONS
        )
        if iteration_count < self.params.max_iter or is_replay_cheap:
            max_gain_fraction = MAX_GAIN_IF_CONVERGED
        else:
            max_gain_fraction = MAX_GAIN_TIMES_ITERATIONS / iteration_count
        if gain > max_gain_fraction * sse + self.tolerance.sse or not assignment.counts.all():
            # Half the gain allows for ties that were broken differently, but not for a skipped step.
            target_sse = (sse - gain / 2 - self.tolerance.sse) / (1 + 1e-4)
            replay_count = np.clip(TOTAL_REPLAYED_ROWS // self.data.count, MIN_REPLAYS, MAX_REPLAYS)
            if target_sse > 0 and all(
                self._can_reach_sse(target_sse, start, relocates_empty, replay)
                for replay in range(replay_count)
            ):
                raise Wrong(
                    f"the SSE is {sse:.6g}, but Lloyd steps from the same start get below {target_sse:.6g}"
                )

    def assign_rows(self, centers: Array, engine_labels: Array | None = None) -> Assignment:
        """Assign every row to its nearest centre.

        `engine_labels`, if given, break the ties. Raises `Wrong` if one of them is not a nearest centre.
        """
        row_count = self.data.count
        k = len(centers)
        centered = centers - self.mean
        norms = (centered**2).sum(axis=1)
        result = Assignment(
            np.empty(row_count, int), np.empty(row_count), np.zeros_like(centers), np.zeros(k, int)
        )
        for chunk, rows in iter_row_chunks(self.data):
            scores = norms - 2 * ((rows - self.mean) @ centered.T)
            labels = scores.argmin(axis=1)
            residuals = rows - centers[labels]
            distances = np.einsum("ij,ij->i", residuals, residuals)
            # Where the product's rounding may have decided the label, compute the distances directly.
            tie_limits = scores[np.arange(len(rows)), labels] + 1e-12 * (norms[labels] + distances)
            tied = np.flatnonzero((scores <= tie_limits[:, None]).sum(axis=1) > 1)
            if len(tied):
                exact_distances = cdist(rows[tied], centers, "sqeuclidean")
                labels[tied] = exact_distances.argmin(axis=1)
                distances[tied] = exact_distances.min(axis=1)
                residuals[tied] = rows[tied] - centers[labels[tied]]
            if engine_labels is not None:
                claimed = engine_labels[chunk]
                differing = np.flatnonzero(claimed != labels)
                residuals[differing] = rows[differing] - centers[claimed[differing]]
                rounding_errors = self.tolerance.distance * norms[labels[differing]]
                max_distances = np.sqrt(distances[differing] * (1 + LABEL_RTOL) + rounding_errors)
                is_wrong = (
                    np.linalg.norm(residuals[differing], axis=1) > max_distances + self.tolerance.center
                )
                if is_wrong.any():
                    row = chunk.start + differing[is_wrong][0]
                    raise Wrong(f"row {row} is not labelled with its nearest centre")
                labels = claimed
            result.labels[chunk] = labels
            result.distances[chunk] = distances
            membership = csc_array((np.ones(len(rows)), labels, np.arange(len(rows) + 1)), (k, len(rows)))
            result.residual_sums += membership @ residuals
        result.counts = np.bincount(result.labels, minlength=k)
        return result

    def _can_reach_sse(self, target_sse: float, centers: Array, relocates_empty: bool, replay: int) -> bool:
        """Return whether Lloyd's algorithm from `centers` gets below `target_sse`.

        Every replay except number 0 perturbs the centres, to simulate rounding.
        """
        rng = np.random.default_rng(replay)
        labels = np.empty(0, int)
        noise_scale = 0.0
        if replay:
            noise_scale = 1e-6 * (target_sse / self.data.count) ** 0.5 + self.tolerance.center / 100
        for _ in range(self.params.max_iter):
            _, unique_indices = np.unique(centers, axis=0, return_inverse=True)
            noise = rng.normal(0, noise_scale, centers.shape)
            # Duplicate centres usually get the same noise, so that they stay tied.
            perturbed = centers + (noise[unique_indices] if rng.random() < 0.8 else noise)
            assignment = self.assign_rows(perturbed)
            if assignment.sse < target_sse * (1 - 1e-5):  # the SSE can only fall further
                return True
            next_centers = perturbed + assignment.compute_shifts()
            if relocates_empty and not assignment.counts.all():
                next_centers = self._relocate_empty_clusters(perturbed, assignment)
                if replay % 2:  # scikit-learn abandons a centre that the relocation leaves without rows
                    next_centers[assignment.counts == 0] = next_centers[assignment.counts.argmax()]
            max_shift = np.linalg.norm(next_centers - centers, axis=1).max()
            centers = next_centers
            if max_shift <= self.params.tol * (1 + 1e-4) or np.array_equal(labels, assignment.labels):
                break
            labels = assignment.labels
        return bool(self.assign_rows(centers).sse < target_sse)

    def _relocate_empty_clusters(self, centers: Array, assignment: Assignment) -> Array:
        """Give each empty cluster in `assignment` one of the farthest rows, and return the next centres."""
        empty_clusters = np.flatnonzero(assignment.counts == 0)
        farthest = np.argsort(-assignment.distances, kind="stable")[: len(empty_clusters)]
        rows = self.data.take(farthest)
        old_labels = assignment.labels[farthest]
        np.subtract.at(assignment.residual_sums, old_labels, rows - centers[old_labels])
        np.subtract.at(assignment.counts, old_labels, 1)
        assignment.residual_sums[assignment.counts == 0] = 0
        assignment.counts[empty_clusters] = 1
        next_centers = centers + assignment.compute_shifts()
        next_centers[empty_clusters] = rows
        return np.asarray(next_centers)
