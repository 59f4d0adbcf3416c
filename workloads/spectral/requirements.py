"""Memory requirements of the spectral engines and check.

At least one part has the average size or more. As in `lsh`, every bucket is assumed to be non-empty.
"""

from math import prod
from typing import TYPE_CHECKING

from workloads.data.dataset import DatasetInfo
from workloads.lsh.requirements import compute_image_bytes, compute_max_buckets
from workloads.requirements import CellSize, ResourceRequirements, compute_stored_bytes

if TYPE_CHECKING:
    from workloads.spectral import SpectralParams

TILE_PIXELS = 4096  # pixels of each image that are converted to float64 at a time


def estimate_engine(data: DatasetInfo, params: "SpectralParams", size: CellSize) -> ResourceRequirements:
    """Return the requirements of any spectral engine."""
    sums_bytes = compute_max_groups(data, params) * compute_image_bytes(data)
    return ResourceRequirements(
        resident_bytes=compute_stored_bytes(data),  # a part may contain any of the images
        working_bytes=_estimate_part_bytes(data, params),
        heap_bytes=sums_bytes // size.slots,  # the executor buffers a task's complete result
        driver_bytes=3 * sums_bytes + 16 * params.k * data.count,  # as received, stacked, and as means
    )


def estimate_judge_bytes(data: DatasetInfo, params: "SpectralParams") -> int:
    """Return the minimum memory of the check."""
    means_bytes = compute_max_groups(data, params) * compute_image_bytes(data)
    return max(_estimate_part_bytes(data, params), 2 * means_bytes) + 16 * params.k * data.count


def compute_max_groups(data: DatasetInfo, params: "SpectralParams") -> int:
    """Return an upper bound on the number of groups to merge."""
    return params.k * _compute_max_parts(data, params)


def _compute_max_parts(data: DatasetInfo, params: "SpectralParams") -> int:
    return compute_max_buckets(data, params) + data.count // params.part_size


def _estimate_part_bytes(data: DatasetInfo, params: "SpectralParams") -> int:
    """Count one part's images in their stored dtype, two square matrices and one tile."""
    image_count = data.count // _compute_max_parts(data, params)
    tile_pixels = min(TILE_PIXELS, prod(data.item_shape))
    return image_count * (compute_stored_bytes(data) // data.count + 8 * (2 * image_count + tile_pixels))
