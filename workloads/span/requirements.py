"""The memory and disk requirements of the span engines and their judge."""

from math import prod
from typing import TYPE_CHECKING

import numpy as np

from workloads.data.dataset import DatasetInfo
from workloads.requirements import CellSize, ResourceRequirements, compute_stored_bytes, estimate_cached_bytes

if TYPE_CHECKING:
    from workloads.span import SpanParams


def estimate_mllib(data: DatasetInfo, params: "SpanParams", size: CellSize) -> ResourceRequirements:
    """Return the requirements of `MLlibSpan`."""
    vector_bytes = 8 * prod(data.item_shape)
    return ResourceRequirements(
        # Each task holds an image, and each pixel's minimum, maximum, count and weight.
        heap_bytes=size.cores * 5 * vector_bytes,
        cache_bytes=estimate_cached_bytes(data) // size.nodes,
        driver_bytes=max(2 * vector_bytes, 8 * data.count * params.top),
    )


def estimate_streaming(data: DatasetInfo, params: "SpanParams", size: CellSize) -> ResourceRequirements:
    """Return the requirements of `NumPySpan` and `TunedSpan`, which read the blocks sequentially."""
    extrema_bytes = 2 * compute_stored_bytes(data) // data.count
    prediction_bytes = _compute_prediction_bytes(data, params)
    return ResourceRequirements(
        streamed_bytes=compute_stored_bytes(data) // size.nodes,
        working_bytes=max(size.cores * extrema_bytes, prediction_bytes // size.nodes),
        driver_bytes=max(size.slots * extrema_bytes, 2 * prediction_bytes),
    )


def estimate_judge_bytes(data: DatasetInfo, params: "SpanParams") -> int:
    """Return the memory of `SpanJudge`, which builds three Python lists with an entry for each pixel."""
    # An entry is a pointer. Each float is also an object, whereas small integers are interned.
    entry_bytes = 32 if np.dtype(data.dtype).kind == "f" else 8
    return max(3 * entry_bytes * prod(data.item_shape), 2 * _compute_prediction_bytes(data, params))


def _compute_prediction_bytes(data: DatasetInfo, params: "SpanParams") -> int:
    return data.count * params.top * np.dtype(data.dtype).itemsize
