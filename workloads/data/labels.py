"""Validation and reading of labels: one integer class per item."""

from collections.abc import Iterator
from math import prod

import numpy as np

from workloads.data.dataset import Array, Georef
from workloads.data.files import DataFile
from workloads.data.georef import MAX_GRID_OFFSET_PIXELS, compute_grid_offset
from workloads.data.lazy_array import WINDOW_BYTES, LazyArray, format_shape, get_full_slices, split_range
from workloads.data.missing_values import compute_missing_mask
from workloads.data.readers.base import translate_read_errors
from workloads.errors import InputError


def validate_label_shape(file: DataFile, grid: tuple[int, ...], data_name: str) -> None:
    """Raise InputError unless `file` holds one label per item, either flat or in the shape `grid`."""
    if file.format.fixed_kind == "images":
        raise InputError(f"{file.path} is a set of images. Labels must be in a format that holds scenes.")
    shape = file.values.shape
    item_count = prod(grid)
    is_map = shape[: len(grid)] == grid
    is_flat = item_count in shape  # MATLAB has no 1-D arrays, so row and column vectors are accepted
    if prod(shape) != item_count or not (is_map or is_flat):
        hint = " They look transposed." if shape[1::-1] == grid else ""
        raise InputError(
            f"The labels in {file.location} have shape {format_shape(shape)}, but {data_name} needs "
            f"{format_shape(grid)}, one for each {'pixel' if len(grid) == 2 else 'item'}.{hint}"
        )


def require_label_map(file: DataFile, grid: tuple[int, ...], data_name: str) -> None:
    """Raise InputError for flat labels of a column-major scene: they could be in either pixel order."""
    if file.values.shape[:2] != grid:
        raise InputError(
            f"The labels in {file.location} are a flat list, and {data_name} lists its pixels in "
            f"column-major order, so their order is ambiguous. Save them as a {format_shape(grid)} map. If "
            f"they are a column-major vector in a MAT file, add size={grid[0]}x{grid[1]} to its path, "
            "after a colon."
        )


def validate_label_georef(
    file: DataFile, scene_georef: Georef | None, grid: tuple[int, ...], data_name: str
) -> None:
    """Raise InputError if the labels and the scene are both georeferenced and their grids differ."""
    if not (scene_georef and file.values.georef):
        return
    with translate_read_errors(file.path, f"a map in the coordinates of {data_name}"):
        offset_pixels = compute_grid_offset(scene_georef, file.values.georef, grid)
    if not offset_pixels <= MAX_GRID_OFFSET_PIXELS:  # also true for NaN
        raise InputError(
            f"The labels in {file.location} lie on another grid than {data_name}: their corners are up to "
            f"{offset_pixels:,.1f} pixels from its own. Resample them to its grid, as gdalwarp -r near does. "
            "If they do match pixel for pixel, save them without coordinates."
        )


def iter_label_chunks(labels: LazyArray, location: str) -> Iterator[tuple[Array, Array]]:
    """Yield (flat int64 classes, mask of known labels) in row-major order. A missing label is class 0.

    Raises InputError, naming `location`, for a label that is not a 64-bit integer.
    """
    full_slices = get_full_slices(labels.shape)
    axis = next((axis for axis, length in enumerate(labels.shape) if length > 1), 0)
    step = WINDOW_BYTES // (8 * prod(labels.shape[axis + 1 :]))
    offset = 0
    for axis_range in split_range(0, labels.shape[axis], step):
        slices = (*full_slices[:axis], axis_range, *full_slices[axis + 1 :])
        values = labels.read(slices)
        is_known = ~compute_missing_mask(values, labels, slices).ravel()
        values = np.where(is_known, values.ravel(), 0)
        with np.errstate(invalid="ignore"):
            classes = values.astype(np.int64)
        # Some processors saturate an out-of-range float to the int64 maximum, which compares equal.
        is_invalid = (classes != values) | (classes == np.iinfo(np.int64).max)
        if is_invalid.any():
            index = np.unravel_index(offset + is_invalid.argmax(), labels.shape)
            raise InputError(
                f"Labels must be integers that fit 64 bits, but {location} holds "
                f"{values[is_invalid.argmax()]} at index {[int(coordinate) for coordinate in index]}."
            )
        offset += values.size
        yield classes, is_known
