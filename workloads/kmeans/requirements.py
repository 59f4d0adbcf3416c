"""The memory requirements of the k-means engines and their judge, and the limits that determine them.

The engines call the same functions to size their arrays, so the estimates cannot diverge from them.
"""

from math import ceil
from typing import TYPE_CHECKING

import numpy as np

from workloads.data.dataset import DatasetInfo
from workloads.requirements import CellSize, ResourceRequirements, compute_stored_bytes, estimate_cached_bytes

if TYPE_CHECKING:
    from workloads.kmeans import KMeansParams

# The restarts of one batch iterate together. These limit the totals over a batch.
MAX_CENTER_VALUES = 2**21
MAX_LABELS = 2**25

# These algorithms keep no distance bounds, but record every iteration's centres for the check.
ALGORITHMS_WITH_HISTORY = ("sampler", "minibatch")
MAX_HISTORY_BYTES = 256 * 2**20

# More groups of lower bounds skip more rows, but each costs 4 bytes for every row and restart.
MAX_BOUND_GROUPS = 16
MAX_BOUNDS_BYTES = 512 * 2**20

# A sketch replaces the bounds. For each row it holds a float32 per axis plus one, shared by all restarts.
MAX_SKETCH_AXES = 31
SKETCH_TILE_ROWS = 512
MAX_SKETCHED_FEATURES = 4096  # the axes are sent with every job


def count_sketch_axes(data: DatasetInfo, params: "KMeansParams") -> int:
    """Return the number of axes of the sketch, or 0 if the algorithm uses none or it would be too large."""
    feature_count = data.item_shape[0]
    if params.algorithm in ALGORITHMS_WITH_HISTORY or feature_count > MAX_SKETCHED_FEATURES:
        return 0
    axis_count = min(feature_count, MAX_SKETCH_AXES)
    max_bytes = max(MAX_BOUNDS_BYTES, compute_stored_bytes(data) // 3)
    return axis_count if 4 * (axis_count + 1) * data.count <= max_bytes else 0


def count_bound_groups(k: int, restart_count: int, row_count: int) -> int:
    """Return the number of lower bounds that each row keeps for each restart of a batch."""
    return max(1, min(k, MAX_BOUND_GROUPS, MAX_BOUNDS_BYTES // (4 * restart_count * row_count)))


def count_restart_batches(data: DatasetInfo, params: "KMeansParams") -> int:
    """Return the number of batches, of near-equal size, into which the tuned engines split the restarts."""
    batch_size = min(MAX_CENTER_VALUES // (params.k * data.item_shape[0]), MAX_LABELS // data.count)
    if params.algorithm in ALGORITHMS_WITH_HISTORY:
        history_bytes = params.max_iter * _compute_center_bytes(data, params)
        batch_size = min(batch_size, MAX_HISTORY_BYTES // history_bytes)
    return ceil(params.restarts / max(1, batch_size))


def should_use_elkan(data: DatasetInfo, params: "KMeansParams") -> bool:
    """Return whether distances are expensive enough for scikit-learn's Elkan solver to be the faster one."""
    return data.item_shape[0] >= 50 and params.k > 1


def estimate_mllib(data: DatasetInfo, params: "KMeansParams", size: CellSize) -> ResourceRequirements:
    """Return the requirements of `MLlibKMeans`."""
    center_bytes = _compute_center_bytes(data, params)
    copy_count = 1 if params.init == "file" else 2  # the block solver caches its blocks as well as the input
    return ResourceRequirements(
        heap_bytes=(1 + size.cores) * center_bytes,  # the broadcast centres, and each task's sums
        cache_bytes=copy_count * estimate_cached_bytes(data) // size.nodes,
        driver_bytes=2 * center_bytes + 4 * data.count,
    )


def estimate_scikit_learn(data: DatasetInfo, params: "KMeansParams", size: CellSize) -> ResourceRequirements:
    """Return the requirements of `ScikitLearnKMeans`. It copies the data, so the blocks can be evicted."""
    itemsize = 4 if np.can_cast(data.dtype, np.float32) else 8
    # The following are bytes for each row.
    row_bytes = itemsize * data.item_shape[0]
    bound_bytes = itemsize * (params.k + 1) if should_use_elkan(data, params) else 0
    iteration_bytes = bound_bytes + 2 * itemsize + 8  # plus a weight, a norm and two labels
    # To scale `tol`, scikit-learn computes the variance on a copy, which it frees before it iterates.
    variance_bytes = 0 if params.tol == 0 else row_bytes
    return ResourceRequirements(
        resident_bytes=data.count * row_bytes, working_bytes=data.count * max(iteration_bytes, variance_bytes)
    )


def estimate_tuned(data: DatasetInfo, params: "KMeansParams", size: CellSize) -> ResourceRequirements:
    """Return the requirements of `TunedKMeans`."""
    center_bytes = _compute_center_bytes(data, params)
    row_count = data.count // size.nodes
    if params.algorithm in ALGORITHMS_WITH_HISTORY:
        # Seeding stores each row's nearest candidate and its distance.
        array_bytes = 8 * row_count if params.init.startswith("k-means") else 0
        result_bytes = center_bytes
    else:
        batch_count = count_restart_batches(data, params)
        batch_sizes = {params.restarts // batch_count, ceil(params.restarts / batch_count)}
        array_bytes = _compute_sketch_bytes(data, params, row_count)
        for batch_size in batch_sizes:  # each distinct size allocates its own arrays
            array_bytes += batch_size * (8 * row_count + size.cores * center_bytes)
            # The lower bounds count even with a sketch, because a fit may switch to them.
            array_bytes += batch_size * 4 * count_bound_groups(params.k, batch_size, data.count) * row_count
        result_bytes = max(batch_sizes) * center_bytes
        if params.algorithm == "minus-plus":  # two sums of two words for each centre, and an adjacency matrix
            result_bytes = max(result_bytes, 4 * center_bytes + params.k**2)
    return ResourceRequirements(
        resident_bytes=compute_stored_bytes(data) // size.nodes + array_bytes,
        working_bytes=max(4 * row_count, size.cores * result_bytes),
        driver_bytes=(2 * size.slots + 2) * result_bytes,  # the shards' results are stacked to be added
    )


def estimate_judge_bytes(data: DatasetInfo, params: "KMeansParams") -> int:
    """Return the memory of `KMeansJudge`.

    It holds four sets of centres and, for each row, the engine's label, its own, a distance and the output.
    """
    return 28 * data.count + 4 * _compute_center_bytes(data, params)


def _compute_sketch_bytes(data: DatasetInfo, params: "KMeansParams", row_count: int) -> int:
    """A sketch is float32, except that narrower integers keep their size if every feature has an axis."""
    axis_count = count_sketch_axes(data, params)
    itemsize = 4
    if axis_count == data.item_shape[0] and np.issubdtype(data.dtype, np.integer):
        itemsize = min(itemsize, np.dtype(data.dtype).itemsize)
    return (axis_count + 1) * row_count * itemsize if axis_count else 0


def _compute_center_bytes(data: DatasetInfo, params: "KMeansParams") -> int:
    return 8 * params.k * data.item_shape[0]
