"""Prepared data, as engines and checks read it.

The dataclasses' field names are stored in `manifest.json` and `job.json`: renaming one changes those formats.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from math import prod
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import ConfigDict, Field

Array = NDArray[Any]

# The axes of a source: rows x columns x bands, images x rows x columns, or rows x features.
Kind = Literal["scene", "images", "table"]

# The items that a workload receives. "rows": a scene's pixels, flattened images or a table's rows.
# "images": a scene's bands, or the images themselves.
View = Literal["rows", "images"]

ExclusionReason = Literal["bad", "drop_bands", "empty", "nodata", "unlabelled", "not_taken"]
REASON_DESCRIPTIONS: dict[ExclusionReason, str] = {
    "bad": "marked bad in the file",
    "drop_bands": "named by drop_bands",
    "empty": "no data at all",
    "nodata": "a value is missing",
    "unlabelled": "unlabelled",
    "not_taken": "not taken by `every` or `first`",
}

EXCLUDED_LABEL = -1  # the value of an excluded item in an integer map


@dataclass(frozen=True)
class Exclusion:
    """The bands or items that cleaning excluded for one reason."""

    what: str  # the unit: band, column, pixel, row or image
    why: ExclusionReason
    count: int
    of: int  # the total number of units
    which: str = ""  # the 1-based ranges of excluded bands or columns

    def __str__(self) -> str:
        ranges = f" ({self.which})" if self.which else ""
        verb = "is" if self.count == 1 else "are"
        reason = REASON_DESCRIPTIONS[self.why]
        return f"{self.count:,} of {self.of:,} {self.what}s {verb} left out{ranges}: {reason}."


@dataclass(frozen=True)
class Georef:
    """The coordinate reference system and affine transform of a scene."""

    crs: str  # WKT, or empty if the file declares none
    transform: tuple[float, ...]  # a to f, in x = a column + b row + c and y = d column + e row + f


def get_grid_shape(kind: Kind, view: View, shape: tuple[int, ...]) -> tuple[int, ...]:
    """Return the shape of the source's item axes: 2-D for a scene's pixels, and 1-D otherwise."""
    if kind != "scene":
        return shape[:1]
    return shape[:2] if view == "rows" else shape[2:]


@dataclass(frozen=True)
class DatasetInfo:
    """The metadata of a data set, which is known before its blocks are written."""

    name: str
    kind: Kind
    view: View
    shape: tuple[int, ...]  # of the source
    used_shape: tuple[int, ...]  # after cleaning: (item count, *item shape)
    dtype: str  # of the items
    synthetic: bool
    credit: str
    left_out: tuple[Exclusion, ...]
    notes: tuple[str, ...]  # messages for the user about everything excluded, changed or assumed
    georef: Georef | None

    @property
    def grid(self) -> tuple[int, ...]:
        return get_grid_shape(self.kind, self.view, self.shape)

    @property
    def count(self) -> int:
        return self.used_shape[0]

    @property
    def item_shape(self) -> tuple[int, ...]:
        return self.used_shape[1:]

    @property
    def is_partial(self) -> bool:
        """Whether cleaning excluded any item of the grid."""
        return self.count < prod(self.grid)

    def with_copies(self, copy_count: int) -> Self:
        """Return the data with all of its items repeated `copy_count` times, for weak scaling."""
        axis = 2 if (self.kind, self.view) == ("scene", "images") else 0
        shape = (*self.shape[:axis], self.shape[axis] * copy_count, *self.shape[axis + 1 :])
        return replace(self, shape=shape, used_shape=(self.count * copy_count, *self.item_shape))


@dataclass(frozen=True)
class Block:
    """Items `start` to `stop`, in a C-ordered `.npy` file that is named by its SHA-256."""

    checksum: str
    start: int
    stop: int


@dataclass(frozen=True)
class Dataset(DatasetInfo):
    """A prepared data set: read-only, memory-mapped blocks of items, with optional labels."""

    __pydantic_config__ = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    directory: Annotated[Path, Field(alias="folder")]  # the alias is the key in job.json
    blocks: tuple[Block, ...]
    labels_checksum: str | None
    kept_checksum: str | None  # of a boolean mask over the grid, if any item is excluded
    minimum: int | float
    maximum: int | float
    copies: int = 1

    def with_copies(self, copy_count: int) -> Self:
        blocks = tuple(
            Block(block.checksum, offset + block.start, offset + block.stop)
            for offset in range(0, copy_count * self.count, self.count)
            for block in self.blocks
        )
        return replace(super().with_copies(copy_count), blocks=blocks, copies=self.copies * copy_count)

    def get_path(self, checksum: str) -> Path:
        """Return the path of the file with this checksum."""
        return self.directory / f"{checksum}.npy"

    @property
    def checksums(self) -> list[str]:
        """The checksums of all files: the blocks, the labels and the mask."""
        optional_checksums = filter(None, [self.labels_checksum, self.kept_checksum])
        return [*(block.checksum for block in self.blocks), *optional_checksums]

    def labels(self) -> Array | None:
        """Return the class of each item, or None without labels. In a scene, 0 means unlabelled."""
        if not self.labels_checksum:
            return None
        return np.tile(_load_mapped_array(self.directory, self.labels_checksum), self.copies)

    def on_grid(self, values: Array, fill_value: float | None = None) -> Array:
        """Scatter one value per item into an array of shape `grid`.

        Excluded items get `fill_value`, which defaults to NaN for floats and to -1 otherwise.
        """
        if not self.kept_checksum:
            return values.reshape(self.grid)
        if fill_value is None:
            fill_value = np.nan if values.dtype.kind == "f" else EXCLUDED_LABEL
            values = values.astype(np.result_type(values, np.int8), copy=False)
        kept_mask = _load_mapped_array(self.directory, self.kept_checksum)
        grids = np.full((self.copies, len(kept_mask)), fill_value, values.dtype)
        for grid, copy_values in zip(grids, values.reshape(self.copies, -1), strict=True):
            grid[kept_mask] = copy_values
        return grids.reshape(self.grid)

    def pieces(self, start: int = 0, stop: int | None = None) -> Iterator[tuple[int, Array]]:
        """Yield items `start` to `stop` block by block, as (index of the first item, read-only array)."""
        stop = self.count if stop is None else stop
        for block in self.blocks:
            piece_start = max(start, block.start)
            piece_stop = min(stop, block.stop)
            if piece_start < piece_stop:
                block_items = _load_mapped_array(self.directory, block.checksum)
                items = block_items[piece_start - block.start : piece_stop - block.start]
                # Neither numba nor BLAS supports float16, and the conversion to float32 is exact.
                yield piece_start, items.astype(np.float32) if items.dtype == np.float16 else items

    def take(self, indices: Array) -> Array:
        """Return the items at `indices` as float64, with shape `(*indices.shape, *item_shape)`."""
        items = np.empty((*indices.shape, *self.item_shape))
        for block in self.blocks:
            in_block = (block.start <= indices) & (indices < block.stop)
            if in_block.any():
                block_items = _load_mapped_array(self.directory, block.checksum)
                items[in_block] = block_items[indices[in_block] - block.start]
        return items


@lru_cache(maxsize=128)  # each mapping holds a file descriptor, and macOS allows 256
def _load_mapped_array(directory: Path, checksum: str) -> Array:
    return np.asarray(np.load(directory / f"{checksum}.npy", mmap_mode="r"))
