"""The shifted and scaled coordinates in which the tuned kernels lose least to float32 and fixed point."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from workloads.common.fixed_point import compute_scale
from workloads.data.dataset import Array, Dataset
from workloads.errors import InputError

# The coarsest allowed resolution of the fixed-point sums, relative to a typical row's distance from `origin`.
MAX_RELATIVE_RESOLUTION = 1e-3


class CoordinateScaling(NamedTuple):
    """Maps rows to normalised coordinates and to fixed point. numba kernels take it as a named tuple."""

    origin: Array
    unit: float  # (row - origin) * unit lies in [-1, 1]; distance bounds are stored at this scale
    quantum: Array  # (row - origin) * quantum, rounded, is a term of a fixed-point sum
    axes: Array = np.empty((0, 0))  # the sketch's orthonormal axes; empty if there is no sketch


def compute_block_extrema(blocks: Iterable[tuple[int, Array]]) -> Array:
    """Return two rows for each block: the minimum and the maximum of each feature."""
    return np.array([row for _, rows in blocks for row in (rows.min(axis=0), rows.max(axis=0))], float)


def choose_scaling(
    data: Dataset, extrema: Array, initial_centers: list[list[float]] | None
) -> CoordinateScaling:
    """Return a scaling that covers `extrema` and `initial_centers`.

    Raises InputError if outliers make the fixed-point resolution too coarse for the other rows.
    """
    # Any point within the data can be the origin, provided that it is the same at every cluster size.
    sample = data.take(np.linspace(0, data.count - 1, 33).astype(int))
    origin = np.median(sample, axis=0)
    max_deviations = np.abs(extrema - origin).max(axis=0)
    sample_deviations = np.abs(sample - origin).max(axis=1)
    resolution = 1 / compute_scale(max_deviations.max(), data.count)
    is_exact = resolution <= 1 and np.issubdtype(data.dtype, np.integer)
    if not is_exact and sample_deviations.any():
        typical_deviation = np.median(sample_deviations[sample_deviations > 0])
        if resolution > MAX_RELATIVE_RESOLUTION * typical_deviation:
            raise InputError(
                f"{data.name} has outliers {max_deviations.max():.3g} from the median, while most rows lie "
                f"within {typical_deviation:.3g}: its centres cannot be summed accurately. "
                "Exclude any no-data values with `nodata`."
            )
    radius = max(max_deviations.max(), np.abs(np.array(initial_centers or origin) - origin).max())
    unit = 2.0 ** -max(int(np.frexp(radius)[1]), -500)
    return CoordinateScaling(origin, unit, compute_scale(max_deviations, data.count))
