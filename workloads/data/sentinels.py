"""Detection of undeclared sentinels: conventional no-data values such as -9999."""

from dataclasses import replace
from math import isclose
from typing import Any

import numpy as np

from workloads.data.cache import get_cache_path, load_cache_entry, save_cache_entry
from workloads.data.chunking import choose_window_shape, iter_tiles
from workloads.data.dataset import Array
from workloads.data.lazy_array import WINDOW_BYTES, LazyArray, get_full_slices
from workloads.data.missing_values import can_have_missing, cast_scalar, compute_missing_mask
from workloads.data.selection import format_setting
from workloads.data.sources import Source
from workloads.errors import InputError

SCAN_VERSION = 1  # increment when the same input would give different sentinels

FLOAT_LIMITS = (float(np.finfo(np.float32).max), float(np.finfo(np.float64).max))
NETCDF_FILL = 9.96921e36
USGS_DELETED = -1.23e34

# Real data is unlikely to have one of these as its minimum, so a small gap to the other values suffices.
DECIMAL_SENTINELS = (-999, -999.9, -999.99, -9999, -9999.9, -9999.99, -99999, -999999)
DECIMAL_MIN_GAP = 0.01
# Clipped or rescaled data can reach these, so a wide gap is required.
LOW_SENTINELS = (-32767, -32768, 1 - 2**31, -(2**31), USGS_DELETED, *(-limit for limit in FLOAT_LIMITS))
HIGH_SENTINELS = (9999, 99999, 32767, 65535, 2**31 - 1, 2**32 - 1, 1e20, NETCDF_FILL, *FLOAT_LIMITS)
LIMIT_MIN_GAP = 0.5


def require_no_sentinels(source: Source, scan_mask: Array) -> None:
    """Raise InputError if the bands (or the images of an image set) in `scan_mask` contain a sentinel."""
    if source.selection.is_nodata_exhaustive or not _get_min_gaps(source):
        return
    sentinels = _load_or_find_sentinels(source, scan_mask)
    if not sentinels:
        return
    declared = [str(value) for value in source.selection.get_nodata_values()]
    argument_if_missing = _format_argument([*declared, *sentinels])
    argument_if_data = _format_argument(["only", *declared]) if source.values.nodata else "none"
    raise InputError(
        f"{source.name} holds {' and '.join(sentinels)}, far from its other values. That usually marks "
        "missing data, but is not declared as no-data. "
        f"If it does, pass {format_setting('nodata', argument_if_missing)}. "
        f"If it is real data, pass --nodata {argument_if_data}."
    )


def _format_argument(tokens: list[str]) -> str:
    return f"'{' '.join(tokens)}'" if len(tokens) > 1 else tokens[0]


def _load_or_find_sentinels(source: Source, scan_mask: Array) -> list[str]:
    identity = [SCAN_VERSION, source.get_values_identity(), np.packbits(scan_mask).tobytes().hex()]
    entry_path = get_cache_path(source.home, "surveys", identity).with_suffix(".json")
    sentinels = load_cache_entry(entry_path, lambda entry: list(entry["sentinels"]))
    if sentinels is not None:
        return sentinels
    try:
        entry_path.parent.mkdir(parents=True, exist_ok=True)  # fail before the scan, not after it
        sentinels = _find_sentinels(source, scan_mask)
        save_cache_entry(entry_path, {"sentinels": sentinels})
    except OSError as error:
        raise InputError(
            f"The scan of {source.name} cannot be cached in {entry_path.parent}: {error}."
        ) from error
    return sentinels


def _get_min_gaps(source: Source) -> dict[float, float]:
    """Map each sentinel that the dtype can represent to its minimum gap, as a fraction of the sentinel."""
    min_gaps: dict[float, float] = dict.fromkeys(DECIMAL_SENTINELS, DECIMAL_MIN_GAP)
    min_gaps |= dict.fromkeys(LOW_SENTINELS, LIMIT_MIN_GAP)
    if source.kind != "images":  # in a camera image these are saturated pixels
        min_gaps |= dict.fromkeys(HIGH_SENTINELS, LIMIT_MIN_GAP)
    return {
        float(scalar): min_gap
        for sentinel, min_gap in min_gaps.items()
        if (scalar := cast_scalar(sentinel, source.values.dtype)) is not None
    }


def _find_sentinels(source: Source, scan_mask: Array) -> list[str]:
    """Return the sentinels that are a band's minimum or maximum and are far from its other values."""
    values = source.values
    min_gaps = _get_min_gaps(source)
    ranges = _scan_ranges(source, values, scan_mask)
    candidates = {
        extreme: min_gap
        for extreme in np.unique(ranges).tolist()
        for sentinel, min_gap in min_gaps.items()
        # Text formats round the float limits, as in -3.4e+38.
        if extreme == sentinel or (abs(sentinel) >= 1e20 and isclose(extreme, sentinel, rel_tol=1e-3))
    }
    if not candidates:
        return []
    remaining_ranges = _scan_ranges(source, replace(values, nodata=(*values.nodata, *candidates)), scan_mask)
    sentinels = []
    for candidate, min_gap in candidates.items():
        side = 0 if candidate < 0 else 1
        next_extremes = remaining_ranges[side, ranges[side] == candidate]
        # A band with no other value has NaN here, which counts as a gap.
        if not (next_extremes / candidate >= 1 - min_gap).all():
            sentinels.append(_format_value(candidate, values.dtype))
    return sentinels


def _format_value(value: float, dtype: np.dtype[Any]) -> str:
    return str(int(value)) if value.is_integer() and abs(value) < 2**53 else str(dtype.type(value))


def _scan_ranges(source: Source, values: LazyArray, scan_mask: Array) -> Array:
    """Return the minimum and maximum of each scanned band, as 2 x bands. An image set counts as one band."""
    is_image_set = source.kind == "images"
    ranges = np.full((2, 1 if is_image_set else len(scan_mask)), np.nan)
    window_shape = choose_window_shape(values, WINDOW_BYTES // values.dtype.itemsize)
    for slices in iter_tiles(get_full_slices(values.shape), window_shape):
        is_scanned = scan_mask[slices[0] if is_image_set else slices[-1]]
        if not is_scanned.any():
            continue
        tile = values.read(slices)
        if can_have_missing(values) and (is_missing := compute_missing_mask(tile, values, slices)).any():
            tile = np.where(is_missing, np.nan, tile)
        axes = (1, 2) if is_image_set else tuple(range(tile.ndim - 1))
        for extremes, combine in zip(ranges, (np.fmin, np.fmax), strict=True):
            tile_extremes = np.where(is_scanned, combine.reduce(tile, axis=axes), np.nan)
            if is_image_set:
                extremes[:] = combine(extremes, combine.reduce(tile_extremes))
            else:
                extremes[slices[-1]] = combine(extremes[slices[-1]], tile_extremes)
    source.require_unchanged()
    return ranges
