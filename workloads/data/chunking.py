"""Single-pass reads of a `LazyArray` in bounded memory, for any storage order."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import product
from math import ceil, prod
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np

from workloads.data.dataset import Array
from workloads.data.lazy_array import LazyArray, Slices, get_full_slices, get_slices_shape, split_range


def choose_window_shape(array: LazyArray, value_count: int) -> tuple[int, ...]:
    """Return a read shape of about `value_count` values, made of complete chunks, last axes first."""
    window_shape = list(map(min, array.min_read_shape, array.shape))
    for axis in reversed(range(len(window_shape))):
        window_size = prod(window_shape)
        factor = value_count // window_size if axis == 0 else ceil(value_count / window_size)
        window_shape[axis] = min(window_shape[axis] * max(factor, 1), array.shape[axis])
    return tuple(window_shape)


def iter_tiles(region: Slices, tile_shape: tuple[int, ...]) -> Iterator[Slices]:
    """Yield the tiles that cover `region`, in row-major order."""
    axis_splits = (
        split_range(axis_slice.start, axis_slice.stop, step)
        for axis_slice, step in zip(region, tile_shape, strict=True)
    )
    return product(*axis_splits)


@dataclass(frozen=True)
class ChunkedReader:
    """Reads the items that the first `grid_ndim` axes of `array` index, in row-major order.

    If the file is not stored item by item, reading a few items at a time would scan it repeatedly.
    Each slab (a range of the first axis) is then read once in storage order, and transposed through
    a scratch file.
    """

    array: LazyArray
    grid_ndim: int
    max_values: int  # held in memory at a time, unless one item is larger

    @property
    def item_shape(self) -> tuple[int, ...]:
        return self.array.shape[self.grid_ndim :]

    @property
    def window_shape(self) -> tuple[int, ...]:
        return choose_window_shape(self.array, max(self.max_values, prod(self.item_shape)))

    @property
    def scratch_bytes(self) -> int:
        """The size of the scratch file, or 0 if none is needed."""
        window_shape = self.window_shape
        if window_shape[1:] == self.array.shape[1:]:
            return 0
        return window_shape[0] * prod(self.array.shape[1:]) * self.array.dtype.itemsize

    def iter_chunks(
        self, scratch_directory: Path, should_read: Callable[[slice], bool] = lambda item_range: True
    ) -> Iterator[tuple[slice, Array]]:
        """Yield (item range, items), skipping each slab whose item range fails `should_read`."""
        length, *trailing_shape = self.array.shape
        items_per_index = prod(trailing_shape[: self.grid_ndim - 1])
        for slab_range in split_range(0, length, self.window_shape[0]):
            start = slab_range.start * items_per_index
            if not should_read(slice(start, slab_range.stop * items_per_index)):
                continue
            for values in self._read_slab((slab_range, *get_full_slices(trailing_shape)), scratch_directory):
                items = values.reshape(-1, *self.item_shape)
                yield slice(start, start + len(items)), items
                start += len(items)

    def _read_slab(self, slab: Slices, scratch_directory: Path) -> Iterable[Array]:
        if self.scratch_bytes:
            return self._transpose_slab(slab, scratch_directory)
        return [self.array.read(slab)]

    def _transpose_slab(self, slab: Slices, scratch_directory: Path) -> Iterator[Array]:
        """Each window is written in C order, so its overlap with consecutive items is one contiguous read."""
        dtype = self.array.dtype
        chunked_by_item = replace(self.array, chunk_shape=(1,) * self.grid_ndim + self.item_shape)
        with TemporaryFile(dir=scratch_directory) as file:
            window_offsets = []
            for window in iter_tiles(slab, self.window_shape):
                window_offsets.append((window, file.tell()))
                file.write(np.ascontiguousarray(self.array.read(window), dtype).data)
            for chunk in iter_tiles(slab, choose_window_shape(chunked_by_item, self.max_values)):
                values = np.empty(get_slices_shape(chunk), dtype)
                for window, offset in window_offsets:
                    overlap = _compute_overlap(window, chunk)
                    shape = get_slices_shape(overlap)
                    if min(shape) <= 0:
                        continue
                    corner = [axis_slice.start for axis_slice in _make_relative(overlap, window)]
                    flat_index = int(np.ravel_multi_index(corner, get_slices_shape(window)))
                    file.seek(offset + flat_index * dtype.itemsize)
                    content = file.read(prod(shape) * dtype.itemsize)
                    values[_make_relative(overlap, chunk)] = np.frombuffer(content, dtype).reshape(shape)
                yield values


def _compute_overlap(left: Slices, right: Slices) -> Slices:
    return tuple(slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(left, right, strict=True))


def _make_relative(inner: Slices, outer: Slices) -> Slices:
    return tuple(slice(a.start - b.start, a.stop - b.start) for a, b in zip(inner, outer, strict=True))


class Rechunker:
    """Consumes chunks of any lengths, and returns their rows in the lengths requested."""

    def __init__(self, chunks: Iterable[Array]) -> None:
        self._chunks = iter(chunks)
        self._buffer: Array = np.empty(0)

    def take(self, count: int) -> Array:
        """Return the next `count` rows."""
        parts = []
        while count:
            if not len(self._buffer):
                self._buffer = next(self._chunks)
            parts.append(self._buffer[:count])
            self._buffer = self._buffer[count:]
            count -= len(parts[-1])
        return parts[0] if len(parts) == 1 else np.concatenate(parts)
