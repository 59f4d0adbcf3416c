"""Preparation: streaming a source's cleaned, optionally standardised items into cached blocks."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from functools import partial
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from workloads.data.cache import (
    get_cache_path,
    is_intact,
    load_cache_entry,
    require_free_space,
    save_cache_entry,
    store_array,
)
from workloads.data.chunking import ChunkedReader, Rechunker
from workloads.data.cleaning import Cleaner
from workloads.data.dataset import Array, Block, Dataset, DatasetInfo, View
from workloads.data.lazy_array import LazyArray, permute_axes, split_range, wrap_array
from workloads.data.missing_values import fill_missing, find_first_missing
from workloads.data.readers.npy import open_npy
from workloads.data.selection import format_setting
from workloads.data.sources import Source
from workloads.errors import InputError

BLOCK_BYTES = 32 * 2**20
INDEX_VERSION = 3  # increment when the same input would give different blocks
# The index holds no path, so that the home directory can be moved.
INDEX_FIELDS = ("blocks", "labels_checksum", "kept_checksum", "minimum", "maximum")


def prepare_dataset(source: Source, view: View, home: Path) -> Dataset:
    """Return the source's items as checksummed blocks under `home`, reusing cached blocks if all are intact.

    Raises InputError if the data is invalid, changes while it is read, or cannot be written.
    """
    source = replace(source, home=source.home or home)
    source.require_unchanged()
    cleaner = Cleaner(source, view)
    info = cleaner.describe_dataset()
    identity = [INDEX_VERSION, BLOCK_BYTES, view, source.get_identity()]
    index_path = get_cache_path(home, "datasets", identity).with_suffix(".json")
    block_directory = home.absolute() / "blocks"
    try:
        cached_bytes = 0
        if cached := load_cache_entry(index_path, partial(_parse_index, info, block_directory)):
            intact_paths = [path for path in map(cached.get_path, cached.checksums) if is_intact(path)]
            if len(intact_paths) == len(cached.checksums):
                return cached
            cached_bytes = sum(path.stat().st_size for path in intact_paths)
        for directory in (block_directory, index_path.parent):
            directory.mkdir(parents=True, exist_ok=True)
        writer = _BlockWriter(source, info, cleaner, block_directory)
        require_free_space(block_directory, writer.estimate_disk_bytes() - cached_bytes, info.name)
        dataset = writer.write_dataset()
        source.require_unchanged()
        fields = asdict(dataset)
        save_cache_entry(index_path, {key: fields[key] for key in INDEX_FIELDS})
    except OSError as error:
        raise InputError(f"{source.name} cannot be prepared in {home}: {error}.") from error
    return dataset


def _parse_index(info: DatasetInfo, directory: Path, index: dict[str, Any]) -> Dataset:
    index["blocks"] = tuple(Block(**block) for block in index["blocks"])
    return Dataset(**vars(info), directory=directory, **index)


class _BlockWriter:
    """Writes the files of one data set: the mask of kept items, the labels and the blocks."""

    def __init__(self, source: Source, info: DatasetInfo, cleaner: Cleaner, directory: Path) -> None:
        self._source = source
        self._info = info
        self._cleaner = cleaner
        self._directory = directory
        self._item_bytes = prod(info.item_shape) * np.dtype(info.dtype).itemsize
        values = source.values
        if cleaner.fill_value is not None:
            values = fill_missing(values, cleaner.fill_value)
        if cleaner.items_are_bands:
            values = permute_axes(values, (2, 0, 1))
        self._reader = ChunkedReader(values, len(info.grid), BLOCK_BYTES // values.dtype.itemsize)

    def estimate_disk_bytes(self) -> int:
        label_bytes = 8 if self._cleaner.labels else 0
        mask_bytes = self._cleaner.total_count if self._info.is_partial else 0
        return self._info.count * (self._item_bytes + label_bytes) + mask_bytes + self._reader.scratch_bytes

    def write_dataset(self) -> Dataset:
        info = self._info
        cleaner = self._cleaner
        store = partial(store_array, self._directory)
        kept_checksum = labels_checksum = None
        if info.is_partial:
            kept_checksum = store((cleaner.total_count,), "bool", cleaner.iter_kept_masks())
            kept_mask = open_npy(self._directory / f"{kept_checksum}.npy")
        else:
            kept_mask = wrap_array(np.broadcast_to(True, cleaner.total_count))
        # Labels are written before the blocks, so that an invalid label fails early.
        if cleaner.labels:
            labels_checksum = store((info.count,), "int64", cleaner.iter_kept_labels())
        blocks, minima, maxima = [], [], []
        for item_range, items in zip(self._iter_block_ranges(), self._iter_blocks(kept_mask), strict=True):
            items = np.ascontiguousarray(items, info.dtype)
            minima.append(items.min().item())
            maxima.append(items.max().item())
            checksum = store((len(items), *info.item_shape), info.dtype, [items])
            blocks.append(Block(checksum, item_range.start, item_range.stop))
        return Dataset(
            **vars(info),
            directory=self._directory,
            blocks=tuple(blocks),
            labels_checksum=labels_checksum,
            kept_checksum=kept_checksum,
            minimum=min(minima),
            maximum=max(maxima),
        )

    def _iter_block_ranges(self) -> Iterator[slice]:
        """Yield each block's item range. A complete scene is split between rows where a row fits a block."""
        items_per_block = BLOCK_BYTES // self._item_bytes
        row_length = 1 if self._info.is_partial else prod(self._info.grid[1:])
        rows_per_block = max(items_per_block // row_length, 1)
        for item_range in split_range(0, self._info.count, rows_per_block * row_length):
            yield from split_range(item_range.start, item_range.stop, items_per_block)

    def _iter_blocks(self, kept_mask: LazyArray) -> Iterator[Array]:
        def iter_raw_blocks() -> Iterator[Array]:
            items = Rechunker(self._iter_kept_items(kept_mask))
            return (items.take(block.stop - block.start) for block in self._iter_block_ranges())

        if not self._source.selection.standardise:
            return iter_raw_blocks()
        if len(self._reader.item_shape) == 2:
            return _standardise_images(iter_raw_blocks(), self._info.name)
        return _standardise_features(iter_raw_blocks, self._info.name)

    def _iter_kept_items(self, kept_mask: LazyArray) -> Iterator[Array]:
        def has_kept_item(item_range: slice) -> bool:
            return bool(kept_mask.read((item_range,)).any())

        band_mask = self._cleaner.band_mask
        for item_range, items in self._reader.iter_chunks(self._directory, has_kept_item):
            is_kept = kept_mask.read((item_range,))
            if not is_kept.all():
                items = items[is_kept]
            if self._info.kind == "images" and self._cleaner.fill_value is None:
                self._require_complete_images(items, item_range.start + np.flatnonzero(is_kept))
            yield items.compress(band_mask, axis=1) if items.ndim == 2 and not band_mask.all() else items

    def _require_complete_images(self, images: Array, image_indices: Array) -> None:
        """Missing values never exclude an image, so `Cleaner` does not scan image sets for them."""
        if missing := find_first_missing(images, self._source.values):
            description, (image, row, column) = missing
            raise InputError(
                f"{self._source.location} holds {description} at image {image_indices[image]}, row {row}, "
                f"column {column} (counting from 0), and pixels cannot be excluded from an image. "
                f"Replace the missing values with {format_setting('fill', 'VALUE')}."
            )


def _standardise_features(iter_blocks: Callable[[], Iterator[Array]], data_name: str) -> Iterator[Array]:
    """Scale each feature to mean 0 and standard deviation 1, in two passes. A constant one becomes 0."""
    scaler = _create_scaler()
    for block in iter_blocks():
        _update_scaler(scaler, block, data_name)
    return (scaler.transform(_to_float64(block), copy=False) for block in iter_blocks())


def _standardise_images(blocks: Iterator[Array], data_name: str) -> Iterator[Array]:
    """Scale each image to mean 0 and standard deviation 1. A constant one becomes 0."""
    for block in blocks:
        columns = block.reshape(len(block), -1).T
        scaler = _create_scaler()
        _update_scaler(scaler, columns, data_name)
        yield scaler.transform(_to_float64(columns), copy=False).T


def _create_scaler() -> Any:
    from sklearn.preprocessing import StandardScaler  # slow to import

    return StandardScaler()


def _update_scaler(scaler: Any, columns: Array, data_name: str) -> None:
    with np.errstate(over="ignore", invalid="ignore"):
        scaler.partial_fit(_to_float64(columns))
    if not np.isfinite(scaler.var_).all():
        raise InputError(
            f"standardise: {data_name} holds values too large to square. "
            "If they mark missing data, set `nodata`."
        )


def _to_float64(values: Array) -> Array:
    """Always use C order, so that the rounding of sums does not depend on the file's format."""
    return values.astype(np.float64, order="C")
