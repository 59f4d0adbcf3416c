"""Verify an engine's `center_history` one step at a time: each centre must move to the mean of its rows.

Each step starts from the engine's own centres, so a tie that was broken differently cannot propagate into a
different answer. A tied row may count for any of its nearest centres.
"""

from collections.abc import Iterable, Iterator

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

from workloads.contract import Values, Wrong, require_array
from workloads.data.dataset import Array, Dataset

CHUNK_VALUES = 2**18
TIE_RTOL = 1e-12  # of a squared distance
SUM_RESOLUTION = 2.0**-58  # of the engines' fixed point, relative to the value range times the row count


def require_finite_array(answer: Values, name: str, shape: tuple[int, ...]) -> Array:
    """Return `answer[name]`. Raises `Wrong` unless it has `shape` and is finite."""
    array = require_array(answer, name, shape)
    if not np.isfinite(array).all():
        raise Wrong(f"'{name}' is not all finite")
    return array


def compute_square_tolerance(data: Dataset, start: Array) -> float:
    """Return the error allowed in an engine's squared residual. Its fixed point must also cover `start`."""
    value_range = max(data.maximum, start.max()) - min(data.minimum, start.min())
    return float(value_range * data.count * SUM_RESOLUTION) ** 2


def iter_chunks(data: Dataset, k: int, indices: Array | None = None) -> Iterator[Array]:
    """Yield the rows at `indices`, or all, in float64 chunks sized for a distance matrix to `k` centres."""
    chunk_size = max(1, CHUNK_VALUES // max(k, data.item_shape[0]))
    for start, rows in data.pieces():
        if indices is not None:
            rows = rows[indices[(start <= indices) & (indices < start + len(rows))] - start]
        for offset in range(0, len(rows), chunk_size):
            yield rows[offset : offset + chunk_size].astype(float)


class ClusterAccumulator:
    """Sums of the rows assigned to each centre so far, relative to that centre."""

    def __init__(self, data: Dataset, centers: Array) -> None:
        k = len(centers)
        self.centers = centers
        # Over the rows that have a single nearest centre.
        self.counts = np.zeros(k)
        self.residual_sums = np.zeros(centers.shape)
        self.square_sums = np.zeros(centers.shape)
        # The tied rows that may belong to each cluster, and a bound on what they add to `residual_sums`.
        self.tied_counts = np.zeros(k)
        self.tie_tolerances = np.zeros(k)
        value_range = data.maximum - data.minimum
        max_magnitude = max(data.maximum, -data.minimum)
        self.rounding_tolerance = value_range * (data.count * SUM_RESOLUTION + 1e-12) + 1e-14 * max_magnitude

    def add_rows(self, chunks: Iterable[Array]) -> None:
        """Assign the rows to the current centres, and add them to the sums."""
        k = len(self.centers)
        duplicates = np.setdiff1d(np.arange(k), np.unique(self.centers, axis=0, return_index=True)[1])
        for rows in chunks:
            distances = cdist(self.centers, rows, "sqeuclidean")
            distances[duplicates] = np.inf  # rounding cannot favour a duplicate over its first occurrence
            is_nearest = distances <= distances.min(axis=0) * (1 + TIE_RTOL)
            is_unambiguous = is_nearest.sum(axis=0) == 1
            is_tied = is_nearest[:, ~is_unambiguous]
            self.tied_counts += is_tied.sum(axis=1)
            self.tie_tolerances += np.sqrt(np.where(is_tied, distances[:, ~is_unambiguous], 0)).sum(axis=1)
            labels = is_nearest.argmax(axis=0)
            weights = is_unambiguous.astype(float)
            membership = csr_array((weights, (labels, np.arange(len(rows)))), (k, len(rows)))
            residuals = rows - self.centers[labels]
            self.counts += membership.sum(axis=1)
            self.residual_sums += membership @ residuals
            self.square_sums += membership @ residuals**2

    def move_centers(self, means: Array, step_name: str) -> float:
        """Move the centres to `means`, and return the largest shift.

        Raises `Wrong`, naming `step_name`, unless they are the means of the accumulated rows.
        """
        shifts = means - self.centers
        shift_norms = np.linalg.norm(shifts, axis=1)
        max_counts = self.counts + self.tied_counts
        self.square_sums += shifts * (self.counts[:, None] * shifts - 2 * self.residual_sums)
        self.residual_sums -= self.counts[:, None] * shifts
        self.tie_tolerances += shift_norms * (self.tied_counts + 1e-12 * self.counts)
        tolerances = self.tie_tolerances + max_counts * self.rounding_tolerance
        is_wrong = np.abs(self.residual_sums).max(axis=1) > tolerances
        is_wrong |= (max_counts == 0) & (shift_norms > 0)  # an empty cluster must not move
        if is_wrong.any():
            raise Wrong(f"after {step_name}, centre {is_wrong.argmax()} is not the mean of its rows")
        self.centers = means
        return float(shift_norms.max())
