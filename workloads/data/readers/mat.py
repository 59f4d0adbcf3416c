"""MATLAB's `.mat` format: v7.3 (HDF5) through h5py, and the older versions through SciPy."""

from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from workloads.data.dataset import Array, Kind
from workloads.data.lazy_array import (
    LazyArray,
    Slices,
    format_shape,
    get_contiguous_chunk_shape,
    get_full_slices,
    reverse_axes,
    wrap_array,
)
from workloads.data.readers.base import parse_size
from workloads.data.readers.pixel_matrix import GridShape, find_grid_shape, interpret_matrix
from workloads.errors import InputError, format_suggestion

INTEGER_CLASSES = {f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}
SCALAR_CLASSES = {"double", "single", *INTEGER_CLASSES}
NUMERIC_CLASSES = {"logical", *SCALAR_CLASSES}


class _Variable(NamedTuple):
    name: str
    shape: tuple[int, ...]
    matlab_class: str


def open_mat(
    path: Path, kind: Kind | None, variable: str | None = None, size: str | None = None
) -> LazyArray:
    """Open the array named `variable`, or else the file's only array.

    `size` is the ROWSxCOLUMNS of a scene stored as bands x pixels. Raises `InputError` if the choice of
    array is ambiguous, or the array is not dense and numeric.
    """
    from scipy.io import matlab

    with path.open("rb") as file:  # given a path, SciPy hides the reason why it cannot be opened
        major_version, _ = matlab.matfile_version(file)
        is_hdf5 = major_version == 2
        variables = (
            _list_hdf5_variables(path) if is_hdf5 else list(map(_Variable._make, matlab.whosmat(file)))
        )
    scalars = _read_scalars(path, variables, is_hdf5)
    grid_shape = parse_size(path, size) if size else find_grid_shape(scalars)
    name = _select_variable(path, variables, variable, grid_shape)
    array = _open_hdf5_variable(path, name) if is_hdf5 else _open_v5_variable(path, name)
    return interpret_matrix(path, array, scalars, size, kind)


def _read_scalars(path: Path, variables: list[_Variable], is_hdf5: bool) -> dict[str, int]:
    """Return the scalar variables that are positive integers, and so may be a scene's dimensions."""
    names = [
        name for name, shape, matlab_class in variables if shape == (1, 1) and matlab_class in SCALAR_CLASSES
    ]
    if not names:
        return {}
    if is_hdf5:
        arrays = {name: _open_hdf5_variable(path, name).read(get_full_slices((1, 1))) for name in names}
    else:
        arrays = _load_v5_variables(path, names)
    values = {name: arrays[name].item() for name in names if arrays[name].dtype.kind in "iuf"}
    return {name: int(value) for name, value in values.items() if value > 0 and float(value).is_integer()}


def _select_variable(
    path: Path, variables: list[_Variable], requested: str | None, grid_shape: GridShape | None
) -> str:
    classes = {name: matlab_class for name, _, matlab_class in variables if not name.startswith(("#", "__"))}
    shapes = {name: shape for name, shape, _ in variables if classes.get(name) in NUMERIC_CLASSES}
    if requested in classes and requested not in shapes:
        raise InputError(f"{path}: variable '{requested}' is {classes[requested]}, not a full numeric array.")
    if not shapes:
        listing = ", ".join(f"{name} ({matlab_class})" for name, matlab_class in classes.items())
        raise InputError(f"{path} holds no full numeric array. Its variables: {listing or 'none'}.")
    if requested is not None:
        if requested not in shapes:
            raise InputError(f"{path} has no variable '{requested}'. {format_suggestion(requested, shapes)}")
        return requested
    # Scalars saved with an array are its metadata.
    candidates = [name for name, shape in shapes.items() if prod(shape) > 1] or list(shapes)
    if grid_shape and not any(len(shapes[name]) > 2 or shapes[name] == grid_shape for name in candidates):
        # Next to a bands x pixels matrix, arrays without a pixel axis are metadata, such as band numbers.
        candidates = [name for name in candidates if prod(grid_shape) in shapes[name]] or candidates
    if len(candidates) > 1:
        listing = ", ".join(f"{name} ({format_shape(shapes[name])})" for name in candidates)
        raise InputError(f"{path} holds several arrays: {listing}. Choose one with {path}:variable=NAME.")
    return candidates[0]


def _load_v5_variables(path: Path, names: list[str]) -> dict[str, Any]:
    from scipy.io import matlab

    with path.open("rb") as file:
        return dict(matlab.loadmat(file, variable_names=names))


def _open_v5_variable(path: Path, name: str) -> LazyArray:
    # The header has only the declared class. The stored dtype, often narrower, is known only after loading.
    values = _load_v5_variables(path, [name])[name]
    if not isinstance(values, np.ndarray):  # `whosmat` lists a sparse logical array as "logical"
        raise InputError(f"{path}: variable '{name}' is sparse. Save full({name}) instead.")
    return wrap_array(values)


def _list_hdf5_variables(path: Path) -> list[_Variable]:
    import h5py

    variables = []
    with h5py.File(path, "r", locking=False) as file:
        for name, node in file.items():
            matlab_class = np.asarray(node.attrs.get("MATLAB_class", "unknown"), dtype=str).item()
            if "MATLAB_sparse" in node.attrs:
                variables.append(_Variable(name, (), "sparse"))
            elif "MATLAB_empty" in node.attrs:  # the stored values are the array's dimensions
                variables.append(_Variable(name, (), "empty"))
            else:
                variables.append(_Variable(name, getattr(node, "shape", ())[::-1], matlab_class))
    return variables


def _open_hdf5_variable(path: Path, name: str) -> LazyArray:
    import h5py

    def read(slices: Slices) -> Array:
        with h5py.File(path, "r", locking=False) as file:  # many cluster file systems do not support locks
            return np.asarray(file[name][slices])

    with h5py.File(path, "r", locking=False) as file:
        node = file[name]
        chunk_shape = node.chunks or get_contiguous_chunk_shape(node)
        # MATLAB stores arrays in column-major order, so HDF5 reports the axes reversed.
        return reverse_axes(LazyArray(node.shape, node.dtype, read, chunk_shape=chunk_shape))
