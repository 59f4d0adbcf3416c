"""Memory requirements of the lsh engines and check.

Any seed may fill every bucket, so these estimates count all buckets and are not lower bounds.
"""

from math import ceil, prod
from typing import TYPE_CHECKING

from workloads.data.dataset import DatasetInfo
from workloads.requirements import CellSize, ResourceRequirements, compute_stored_bytes

if TYPE_CHECKING:
    from workloads.lsh import HashParams, LshParams

PROJECTION_COUNT = 16  # random projections per image in the check's oracle


def estimate_engine(data: DatasetInfo, params: "LshParams", size: CellSize) -> ResourceRequirements:
    """Return the requirements of any lsh engine."""
    image_bytes = compute_image_bytes(data)
    bucket_count = compute_max_buckets(data, params)
    sums_per_task = min(bucket_count, ceil(data.count / size.slots))  # one per bucket in its shard
    return ResourceRequirements(
        resident_bytes=compute_stored_bytes(data) // size.nodes,
        working_bytes=size.cores * (bucket_count + 1) * image_bytes,  # the means and one image
        heap_bytes=sums_per_task * image_bytes,  # the executor buffers a task's complete result
        # The sums, the means and their copy, and the predictions.
        driver_bytes=(size.slots * sums_per_task + 2 * bucket_count) * image_bytes + 16 * data.count,
    )


def estimate_judge_bytes(data: DatasetInfo, params: "LshParams") -> int:
    """Count the probe vectors, the means, one image with its SVD, and the projections."""
    image_count = PROJECTION_COUNT + compute_max_buckets(data, params) + 3
    return image_count * compute_image_bytes(data) + 8 * PROJECTION_COUNT * data.count


def compute_max_buckets(data: DatasetInfo, params: "HashParams") -> int:
    """Return the largest possible number of non-empty buckets."""
    return min(1 << params.bits, data.count)


def compute_image_bytes(data: DatasetInfo) -> int:
    """Return the size of one float64 image."""
    return 8 * prod(data.item_shape)
