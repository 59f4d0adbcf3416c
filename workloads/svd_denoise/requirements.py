"""The memory and disk requirements of the denoising engines and their judge.

Apart from the blocks, everything counted here is a float64 image.
"""

from math import prod
from typing import TYPE_CHECKING

from workloads.data.dataset import DatasetInfo
from workloads.requirements import CellSize, ResourceRequirements, compute_stored_bytes, estimate_cached_bytes

if TYPE_CHECKING:
    from workloads.svd_denoise import DenoiseParams


def estimate_rdd(data: DatasetInfo, params: "DenoiseParams", size: CellSize) -> ResourceRequirements:
    """Return the requirements of `RDDDenoiser`."""
    sum_bytes = (1 + len(params.ranks)) * _compute_image_bytes(data)
    return ResourceRequirements(
        working_bytes=size.cores * _estimate_svd_task_bytes(data, params),
        heap_bytes=sum_bytes,  # the JVM buffers a task's entire result
        cache_bytes=estimate_cached_bytes(data) // size.nodes,
        driver_bytes=size.partitions * sum_bytes,  # `RDD.reduce` collects all results before it adds them
    )


def estimate_numpy(data: DatasetInfo, params: "DenoiseParams", size: CellSize) -> ResourceRequirements:
    """Return the requirements of `NumPyDenoiser`."""
    sum_bytes = (1 + len(params.ranks)) * _compute_image_bytes(data)
    return ResourceRequirements(
        streamed_bytes=compute_stored_bytes(data) // size.nodes,
        working_bytes=size.cores * _estimate_svd_task_bytes(data, params),
        driver_bytes=2 * size.slots * sum_bytes,  # `np.sum` stacks the shards' results into a copy
    )


def estimate_tuned(data: DatasetInfo, params: "DenoiseParams", size: CellSize) -> ResourceRequirements:
    """Return the requirements of `TunedDenoiser`."""
    image_bytes = _compute_image_bytes(data)
    layer_count = sum(rank < min(data.item_shape) for rank in params.ranks)
    sum_bytes = (1 + layer_count) * image_bytes
    layer_bytes = image_bytes if layer_count else 0  # one layer is computed at a time
    return ResourceRequirements(
        streamed_bytes=compute_stored_bytes(data) // size.nodes,
        working_bytes=size.cores * (sum_bytes + image_bytes + layer_bytes),
        heap_bytes=sum_bytes,
        driver_bytes=max(2 * size.slots * sum_bytes, sum_bytes + 2 * len(params.ranks) * image_bytes),
    )


def estimate_judge_bytes(data: DatasetInfo, params: "DenoiseParams") -> int:
    """Return the memory of `DenoiseJudge`: an SVD, or the means, their residuals and the squares of those."""
    distance_bytes = (2 + 3 * len(params.ranks)) * _compute_image_bytes(data)
    return max(_estimate_svd_task_bytes(data, params), distance_bytes)


def _estimate_svd_task_bytes(data: DatasetInfo, params: "DenoiseParams") -> int:
    """The sums, plus the larger of LAPACK's copies and factors, and the cumulative sum over the ranks."""
    image_bytes = _compute_image_bytes(data)
    rank_count = len(params.ranks)
    lapack_bytes = 3 * image_bytes + 16 * min(data.item_shape) ** 2
    return (1 + rank_count) * image_bytes + max(lapack_bytes, rank_count * image_bytes)


def _compute_image_bytes(data: DatasetInfo) -> int:
    return 8 * prod(data.item_shape)
