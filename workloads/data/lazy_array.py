"""`LazyArray`, which every reader and generator returns, and helpers for slicing it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np

from workloads.data.dataset import Array, Georef, Kind

# A rectangular region of an array: one slice per axis, with an explicit start and stop and no step.
Slices = tuple[slice, ...]

WINDOW_BYTES = 32 * 2**20  # the amount of data to read at a time
MIN_READ_BYTES = 16 * 2**10  # a shorter contiguous disk read is no faster

UNSCALED_NOTE = "The file gives a gain or an offset for its values. It is not applied."


@dataclass(frozen=True)
class LazyArray:
    """An array whose values are read on demand, one region at a time, with its file's metadata."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    read: Callable[[Slices], Array]  # may return any memory order and byte order
    labels: "LazyArray | None" = None  # from the same file, such as a table's label column
    notes: tuple[str, ...] = ()  # messages for the user about what the reader skipped or assumed
    chunk_shape: tuple[int, ...] | None = None  # the smallest efficient read; see `min_read_shape`
    nodata: tuple[float, ...] = ()  # values that mean "missing", in addition to NaN and infinity
    kind: Kind | None = None  # set if the content determines it; overrides the format's default
    confirmed_features: tuple[int, ...] = ()  # indices that the option `keep` declares to be features
    feature_keys: tuple[str, ...] = ()  # each feature's name in the option `keep`, if not its number
    # Scenes only:
    is_column_major: bool = False  # the file lists its pixels column by column
    bad_bands: tuple[int, ...] = ()  # 0-based
    mask: "LazyArray | None" = None  # rows x columns, 0 where a pixel has no data
    georef: Georef | None = None

    @property
    def min_read_shape(self) -> tuple[int, ...]:
        """`chunk_shape`, which defaults to one index of the first axis."""
        return self.chunk_shape or (1, *self.shape[1:])


def get_full_slices(shape: Sequence[int]) -> Slices:
    """Return the slices that select all of an array of this shape."""
    return tuple(slice(0, length) for length in shape)


def get_slices_shape(slices: Slices) -> tuple[int, ...]:
    """Return the shape of the region that `slices` select."""
    return tuple(axis_slice.stop - axis_slice.start for axis_slice in slices)


def split_range(start: int, stop: int, step: int) -> list[slice]:
    """Split `start` to `stop` into consecutive slices of length `max(step, 1)`; the last may be shorter."""
    step = max(step, 1)
    return [slice(first, min(first + step, stop)) for first in range(start, stop, step)]


def format_shape(shape: Sequence[int]) -> str:
    """Format a shape for a message, as in `145 x 145 x 200`."""
    return " x ".join(map(str, shape)) or "a single number"


def get_contiguous_chunk_shape(array: Array) -> tuple[int, ...]:
    """Return the `chunk_shape` of an array that is stored in C order."""
    return tuple(
        max(MIN_READ_BYTES // max(prod(array.shape[axis + 1 :]) * array.dtype.itemsize, 1), 1)
        for axis in range(array.ndim)
    )


def wrap_array(array: Array) -> LazyArray:
    """Wrap an in-memory array."""
    return LazyArray(array.shape, array.dtype, lambda slices: array[slices], chunk_shape=(1,) * array.ndim)


def wrap_memory_map(map_file: Callable[[], Array]) -> LazyArray:
    """Wrap a memory-mapped file. `map_file` is called for each window, so that its pages are released."""
    array = map_file()
    if not array.flags.c_contiguous:
        return reverse_axes(wrap_memory_map(lambda: map_file().T))
    shape = array.shape
    dtype = array.dtype

    def read(slices: Slices) -> Array:
        values = np.empty(get_slices_shape(slices), dtype)
        start = slices[0].start
        step = WINDOW_BYTES // (prod(shape[1:]) * dtype.itemsize)
        for window in split_range(start, slices[0].stop, step):
            values[window.start - start : window.stop - start] = map_file()[window, *slices[1:]]
        return values

    return LazyArray(shape, dtype, read, chunk_shape=get_contiguous_chunk_shape(array))


def permute_axes(array: LazyArray, axes: tuple[int, ...]) -> LazyArray:
    """Return the lazy equivalent of `np.transpose(array, axes)`."""

    def read(slices: Slices) -> Array:
        return array.read(tuple(slices[axes.index(axis)] for axis in range(len(axes)))).transpose(axes)

    shape = tuple(array.shape[axis] for axis in axes)
    chunk_shape = tuple(array.min_read_shape[axis] for axis in axes)
    return replace(array, shape=shape, read=read, chunk_shape=chunk_shape)


def reverse_axes(array: LazyArray) -> LazyArray:
    """Return the lazy equivalent of `array.T`."""
    return permute_axes(array, tuple(reversed(range(len(array.shape)))))


def add_image_axis(image: LazyArray) -> LazyArray:
    """Return a 2-D image as a stack of shape (1, rows, columns)."""
    return replace(
        image,
        shape=(1, *image.shape),
        read=lambda slices: image.read(slices[1:])[np.newaxis],
        chunk_shape=None,
    )
