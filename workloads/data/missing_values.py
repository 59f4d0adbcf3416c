"""Detection, filling and counting of missing values: NaN, infinity, no-data values and masked pixels."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from math import isclose, prod
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.format import open_memmap

from workloads.data.cache import is_intact, load_cache_entry, save_cache_entry, store_array
from workloads.data.chunking import ChunkedReader
from workloads.data.dataset import Array
from workloads.data.lazy_array import WINDOW_BYTES, LazyArray, Slices, split_range, wrap_memory_map

SCAN_VERSION = 2  # increment when the same input would give a different cache entry


def cast_scalar(value: float, dtype: np.dtype[Any]) -> Any:
    """Return `value` as a scalar of `dtype`, or None if the dtype cannot represent it."""
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            rounded = dtype.type(value)
        return rounded if np.isfinite(rounded) else None
    minimum, maximum = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return dtype.type(value) if minimum <= value <= maximum and value == int(value) else None


def _cast_nodata_values(nodata: Sequence[float], dtype: np.dtype[Any]) -> list[Any]:
    """Return the distinct scalars of `dtype` that match the declared no-data values."""
    scalars = [cast_scalar(value, dtype) for value in nodata]
    if dtype.kind == "f":  # headers round the lowest float32 to -3.40282e+38 or even -3.4e+38
        limits = (np.finfo(dtype).min, np.finfo(dtype).max)
        scalars += [limit for limit in limits if any(isclose(limit, value, rel_tol=1e-3) for value in nodata)]
    return list(dict.fromkeys(scalar for scalar in scalars if scalar is not None))


def can_have_missing(array: LazyArray) -> bool:
    """Return whether the dtype and metadata of `array` allow missing values."""
    return array.dtype.kind == "f" or bool(_cast_nodata_values(array.nodata, array.dtype) or array.mask)


def compute_missing_mask(values: Array, array: LazyArray, slices: Slices = ()) -> Array:
    """Return a mask of the missing `values`, which were read from `array` at `slices`.

    `slices` is needed only if `array` has a pixel mask, which only a scene can.
    """
    is_missing: Array = ~np.isfinite(values)
    for nodata_value in _cast_nodata_values(array.nodata, array.dtype):
        is_missing |= values == nodata_value
    if array.mask:
        is_missing |= array.mask.read(slices[:2])[..., np.newaxis] == 0
    return is_missing


def fill_missing(array: LazyArray, fill_value: float) -> LazyArray:
    """Return a lazy view of `array` with its missing values replaced by `fill_value`."""

    def read(slices: Slices) -> Array:
        values = array.read(slices)
        is_missing = compute_missing_mask(values, array, slices)
        return np.where(is_missing, cast_scalar(fill_value, array.dtype), values)

    return replace(array, read=read)


def find_first_missing(values: Array, array: LazyArray) -> tuple[str, list[int]] | None:
    """Return a description and the index of the first missing element of `values`, or None."""
    if not can_have_missing(array):
        return None
    is_missing = compute_missing_mask(values, array)
    if not is_missing.any():
        return None
    index = [int(coordinate) for coordinate in np.unravel_index(is_missing.argmax(), is_missing.shape)]
    value = values[tuple(index)]
    if np.isnan(value):
        return "NaN", index
    if np.isinf(value):
        return "infinity", index
    return f"the no-data value {value}", index


@dataclass(frozen=True)
class MissingValueScan:
    """The result of one pass over a scene or a table. An item is a pixel or a row.

    Empty bands are ignored, but a band is known to be non-empty only from its first valid value.
    So the stored mask covers the bands that had a valid value by that item's chunk, and the items
    before `first_complete_index` lack a band whose first valid value came later.
    """

    directory: Path
    missing_counts: list[int]  # per band or column
    mask_checksum: str
    first_complete_index: int

    @property
    def mask_path(self) -> Path:
        return self.directory / f"{self.mask_checksum}.npy"

    def iter_complete_masks(self) -> Iterator[Array]:
        """Yield, in chunks, whether each item has a value in every non-empty scanned band."""
        mask = wrap_memory_map(lambda: open_memmap(self.mask_path, mode="r"))
        for item_range in split_range(0, mask.shape[0], WINDOW_BYTES):
            chunk = mask.read((item_range,))
            chunk[: max(self.first_complete_index - item_range.start, 0)] = False
            yield chunk


def scan_missing_values(
    array: LazyArray, band_mask: Array, directory: Path, require_unchanged: Callable[[], None]
) -> MissingValueScan:
    """Scan the bands in `band_mask`, or load the result that is cached in `directory`.

    `directory` must be specific to `array` and `band_mask`. `require_unchanged` is called before
    a new result is cached, and raises if the source has been modified.
    """
    entry_path = directory / "scan.json"
    cached_scan = load_cache_entry(entry_path, lambda fields: MissingValueScan(directory, **fields))
    if cached_scan and is_intact(cached_scan.mask_path):
        return cached_scan

    missing_counts = np.zeros(len(band_mask), np.int64)
    has_valid_value = np.zeros(len(band_mask), bool)
    first_complete_index = 0

    def read_missing_mask(slices: Slices) -> Array:
        return compute_missing_mask(array.read(slices), array, slices)

    def iter_item_masks() -> Iterator[Array]:
        nonlocal first_complete_index
        missing_mask = replace(array, dtype=np.dtype(bool), read=read_missing_mask)
        reader = ChunkedReader(missing_mask, len(array.shape) - 1, WINDOW_BYTES // array.dtype.itemsize)
        for item_range, is_missing in reader.iter_chunks(directory):
            counts = (
                np.count_nonzero(is_missing, axis=0) if is_missing.any() else np.zeros_like(missing_counts)
            )
            missing_counts[:] += counts
            is_newly_valid = band_mask & ~has_valid_value & (counts < len(is_missing))
            if is_newly_valid.any():
                has_valid_value[is_newly_valid] = True
                first_complete_index = item_range.start
            yield np.logical_not(is_missing[:, has_valid_value & (counts > 0)].any(axis=1))

    directory.mkdir(parents=True, exist_ok=True)
    mask_checksum = store_array(directory, (prod(array.shape[:-1]),), "bool", iter_item_masks())
    require_unchanged()
    scan = MissingValueScan(directory, missing_counts.tolist(), mask_checksum, first_complete_index)
    save_cache_entry(entry_path, {key: value for key, value in vars(scan).items() if key != "directory"})
    return scan
