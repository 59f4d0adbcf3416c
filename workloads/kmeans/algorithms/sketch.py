"""The sketch: the rows projected onto a few principal axes, computed once at load.

Spectra vary in few directions, and centres in fewer still. So a much smaller matrix product proves most
labels, and only the remaining rows are read in full. If there are few features, the axes are the identity.
"""

from math import ceil
from zlib import crc32

import numpy as np

from workloads.data.dataset import Array, Dataset
from workloads.kmeans.algorithms import kernels
from workloads.kmeans.requirements import SKETCH_TILE_ROWS
from workloads.kmeans.scaling import CoordinateScaling
from workloads.parallel.base import Shard

SAMPLE_VALUES = 2**19
MAX_UNEXPLAINED_FRACTION = 0.05  # of the scatter of held-out rows


def add_sketch_axes(scaling: CoordinateScaling, data: Dataset, axis_count: int) -> CoordinateScaling:
    """Return `scaling` with `axis_count` principal axes, or unchanged if they explain too little.

    The axes affect only the speed, never a label.
    """
    feature_count = len(scaling.origin)
    if axis_count == feature_count:
        return scaling._replace(axes=np.eye(feature_count))
    if not axis_count:
        return scaling
    indices = np.linspace(0, data.count - 1, SAMPLE_VALUES // feature_count).astype(int)
    sample = (data.take(indices) - scaling.origin) * scaling.unit
    training, held_out = sample[::2], sample[1::2]
    axes = np.eye(feature_count, axis_count)
    for _ in range(4):  # subspace iteration
        axes = np.linalg.qr(training.T @ (training @ axes)).Q
    if np.sum((held_out @ axes) ** 2) < (1 - MAX_UNEXPLAINED_FRACTION) * np.sum(held_out**2):
        return scaling
    return scaling._replace(axes=np.ascontiguousarray(axes.T))


def get_sketch(scaling: CoordinateScaling, shard: Shard) -> Array:
    """Return the shard's sketch with shape (tiles, axes + 1, rows), or an empty array if there are no axes.

    It is built on first use, and again if the task runs on another worker or after an interrupted build.
    """
    if not len(scaling.axes):
        return np.empty((0, 0, 0), np.float32)
    shape = (ceil(shard.count / SKETCH_TILE_ROWS), len(scaling.axes) + 1, SKETCH_TILE_ROWS)
    tiles = shard.get_array("sketch", shape, _choose_sketch_dtype(scaling, shard))
    stamp = shard.get_array("sketched", (2,), np.int64)
    checksum = crc32(np.concatenate([scaling.origin, [scaling.unit], scaling.axes[0]]).data)
    valid_stamp = [shard.stop, checksum]
    if stamp.tolist() != valid_stamp:
        stamp[:] = 0
        for offset, rows in shard.pieces():
            kernels.sketch_rows(rows, offset, scaling, tiles)
        stamp[:] = valid_stamp
    return tiles


def _choose_sketch_dtype(scaling: CoordinateScaling, shard: Shard) -> str:
    """Reading the sketch is much of an iteration's cost, so small integers are stored as integers."""
    if len(scaling.axes) == len(scaling.origin) and np.dtype(shard.data.dtype).kind in "iu":
        if scaling.unit >= 2**-7:
            return "int8"
        if scaling.unit >= 2**-15:
            return "int16"
    return "float32"
