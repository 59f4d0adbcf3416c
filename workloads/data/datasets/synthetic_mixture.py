"""A synthetic table: Gaussian clusters of equal size and unit variance, centred on a square lattice."""

import itertools

import numpy as np

from workloads.data.dataset import Array
from workloads.data.lazy_array import LazyArray, Slices, get_slices_shape
from workloads.data.locations import SEED_OPTION, IntegerOption
from workloads.errors import InputError

OPTIONS = {
    "count": IntegerOption(1_000_000, 1, 1_000_000_000),
    "dimensions": IntegerOption(4, 1, 4096),
    "clusters": IntegerOption(4, 1, 4096),
    "apart": IntegerOption(4, 0, 100),
    "ordered": IntegerOption(0, 0, 1),
    "seed": SEED_OPTION,
}
STRIP_VALUES = 2**16


def generate_mixture(
    count: int, dimensions: int, clusters: int, apart: int, ordered: int, seed: int
) -> tuple[LazyArray, LazyArray]:
    """Return `count` rows and their cluster indices. Raises `InputError` if `clusters` exceeds `count`.

    `apart` is the lattice spacing in standard deviations. If `ordered`, the rows are sorted by cluster.
    """
    if clusters > count:
        raise InputError(
            f"synthetic-mixture: clusters={clusters} needs a count of at least {clusters}, not {count}."
        )
    centers = apart * _build_lattice(clusters, dimensions)
    strip_rows = STRIP_VALUES // dimensions

    def read_labels(slices: Slices) -> Array:
        rows = np.arange(slices[0].start, slices[0].stop)
        return rows * clusters // count if ordered else rows % clusters

    def read_values(slices: Slices) -> Array:
        values = np.empty(get_slices_shape(slices), np.float32)
        start, stop = slices[0].start, slices[0].stop
        for strip_start in range(start - start % strip_rows, stop, strip_rows):
            # Each strip has its own random stream, so a row does not depend on the slices requested.
            rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(strip_start,)))
            rows = slice(max(strip_start, start), min(strip_start + strip_rows, stop))
            noise = rng.standard_normal((rows.stop - strip_start, dimensions), np.float32)
            points = centers[read_labels((rows,))] + noise[rows.start - strip_start :]
            values[rows.start - start : rows.stop - start] = points[:, slices[1]]
        return values

    return (
        LazyArray((count, dimensions), np.dtype(np.float32), read_values),
        LazyArray((count,), np.dtype(np.int64), read_labels),
    )


def _build_lattice(point_count: int, dimensions: int) -> Array:
    """Return the first points of the smallest cubic lattice that has enough: their indices in base `side`."""
    side = next(side for side in itertools.count(1) if side**dimensions >= point_count)
    coordinates = np.empty((point_count, dimensions), np.float32)
    quotients = np.arange(point_count)
    for axis in range(dimensions):
        quotients, coordinates[:, axis] = np.divmod(quotients, side)
    return coordinates
