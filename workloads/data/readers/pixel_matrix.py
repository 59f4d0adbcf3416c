"""A scene that MATLAB saved as a bands x pixels matrix, the layout of the published unmixing benchmarks."""

from dataclasses import replace
from itertools import combinations
from math import ceil, prod
from pathlib import Path

from workloads.data.dataset import Array, Kind
from workloads.data.lazy_array import LazyArray, Slices, format_shape, reverse_axes
from workloads.data.readers.base import parse_size
from workloads.errors import InputError

GridShape = tuple[int, int]  # rows, columns


def find_grid_shape(scalars: dict[str, int]) -> GridShape | None:
    """Return the values of the variables nRow and nCol (in any case, or plural), if both exist."""
    by_name = {name.lower().removesuffix("s"): value for name, value in scalars.items()}
    if "nrow" in by_name and "ncol" in by_name:
        return by_name["nrow"], by_name["ncol"]
    return None


def interpret_matrix(
    path: Path, matrix: LazyArray, scalars: dict[str, int], size: str | None, kind: Kind | None
) -> LazyArray:
    """Return the scene that `size` or the file's `scalars` describe, or else `matrix` itself.

    Raises `InputError` if `size` does not match the matrix, or if the layout is ambiguous.
    """
    if size:
        requested_shape = parse_size(path, size)
        if len(matrix.shape) != 2 or prod(requested_shape) not in matrix.shape:
            raise InputError(
                f"{path}: size={size} needs a 2-D array with an axis of {prod(requested_shape):,} pixels, "
                f"but the array is {format_shape(matrix.shape)}."
            )
        return _reshape_to_scene(matrix, requested_shape)

    grid_shape = find_grid_shape(scalars)
    if len(matrix.shape) != 2 or kind == "table" or matrix.shape == grid_shape:
        return matrix
    if kind == "images":
        if grid_shape and prod(grid_shape) in matrix.shape:
            note = (
                f"The {format_shape(matrix.shape)} matrix is read as one image, although nRow and nCol "
                f"describe a scene of {format_shape(grid_shape)} pixels. "
                "Omit --kind to use its bands as images."
            )
            return replace(matrix, notes=(*matrix.notes, note))
        return matrix
    # Pixels x bands is already a valid table, so it becomes a scene only on request.
    pixel_counts = matrix.shape if kind == "scene" else matrix.shape[1:]
    if grid_shape and prod(grid_shape) in pixel_counts:
        return _reshape_to_scene(matrix, grid_shape)
    if matrix.shape[1] > matrix.shape[0]:
        _reject_ambiguous_matrix(path, matrix.shape, scalars, kind)
    return matrix


def _reject_ambiguous_matrix(
    path: Path, shape: tuple[int, ...], scalars: dict[str, int], kind: Kind | None
) -> None:
    """Raise `InputError` if the scalars suggest that a wide matrix is bands x pixels and not a table."""
    dimensions = [(name, value) for name, value in scalars.items() if value > 1]
    evidence = [
        f"{first_name} x {second_name} is {first} x {second}, so it may be bands x pixels"
        for (first_name, first), (second_name, second) in combinations(dimensions, 2)
        if first * second == shape[1]
    ]
    grid_shape = find_grid_shape(scalars)
    # With kind "scene" the matrix can be a label map, whose shape is validated against the data.
    if kind is None and grid_shape and grid_shape != shape[::-1] and prod(grid_shape) != shape[0]:
        evidence.append(
            f"nRow x nCol is {format_shape(grid_shape)}, so it may be bands x pixels of a cropped or "
            "masked scene"
        )
    if evidence:
        raise InputError(
            f"{path} holds a {format_shape(shape)} array, and {evidence[0]}. If so, give the scene's rows "
            f"and columns with {path}:size=ROWSxCOLUMNS; pixels are then read in column-major order. "
            "If it is rows x features, pass --kind table."
        )


def _reshape_to_scene(matrix: LazyArray, grid_shape: GridShape) -> LazyArray:
    row_count, column_count = grid_shape
    bands_by_pixels = matrix if matrix.shape[1] == row_count * column_count else reverse_axes(matrix)
    chunk_bands, chunk_pixels = bands_by_pixels.min_read_shape

    def read(slices: Slices) -> Array:
        rows, columns, bands = slices
        values = bands_by_pixels.read((bands, slice(columns.start * row_count, columns.stop * row_count)))
        return values.reshape(len(values), -1, row_count).T[rows]

    note = (
        f"The {format_shape(matrix.shape)} matrix is read as a scene of {row_count} x {column_count} pixels "
        "in column-major order."
    )
    return LazyArray(
        (row_count, column_count, bands_by_pixels.shape[0]),
        matrix.dtype,
        read,
        notes=(note,),
        chunk_shape=(row_count, ceil(chunk_pixels / row_count), chunk_bands),
        kind="scene",
        is_column_major=True,
    )
