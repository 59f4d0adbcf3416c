"""Opening data by name or path, without reading its values."""

from dataclasses import dataclass, field, replace
from math import prod
from pathlib import Path
from typing import get_args

import numpy as np

from workloads.data.cache import get_temporary_home
from workloads.data.dataset import Array, Kind, get_grid_shape
from workloads.data.datasets import BUILTIN_DATASETS
from workloads.data.datasets.catalog import CATALOG
from workloads.data.files import DataFile, open_file
from workloads.data.labels import require_label_map, validate_label_georef, validate_label_shape
from workloads.data.lazy_array import LazyArray, add_image_axis, format_shape, get_full_slices, wrap_array
from workloads.data.limits import MAX_DATA_BYTES
from workloads.data.locations import (
    format_location,
    parse_integer_options,
    path_exists,
    resolve_location,
    resolve_path,
)
from workloads.data.missing_values import find_first_missing
from workloads.data.readers import IMAGE_SET
from workloads.data.readers.base import translate_read_errors
from workloads.data.selection import Selection
from workloads.errors import InputError, format_suggestion

AXES: dict[Kind, tuple[str, ...]] = {
    "scene": ("row", "column", "band"),
    "images": ("image", "row", "column"),
    "table": ("row", "column"),
}


@dataclass(frozen=True)
class Source:
    """Opened data, with its labels and selection settings, before cleaning."""

    name: str
    location: str  # reopens it from any working directory
    kind: Kind
    values: LazyArray
    files: tuple[DataFile, ...] = ()  # the data file, unless the data set is built in, then the labels file
    labels: LazyArray | None = None
    labels_location: str | None = None  # set if the user supplied the labels
    dataset_name: str | None = None  # the key in `BUILTIN_DATASETS`
    credit: str = ""
    selection: Selection = field(default_factory=Selection)
    home: Path | None = None  # where scan results are cached

    def get_identity(self) -> list[object]:
        """Return a JSON-serializable cache key that changes whenever the items or the labels may."""
        file_identities = [file.identity for file in self.files]
        return [*self.get_values_identity(), self.selection.dump_selection(), *file_identities]

    def get_values_identity(self) -> list[object]:
        """Return a cache key for the values and their no-data setting only."""
        if self.dataset_name:
            fingerprint = BUILTIN_DATASETS[self.dataset_name].compute_fingerprint()
            return [self.kind, [self.location, *fingerprint], self.selection.nodata]
        return [self.kind, None, self.selection.nodata, *(file.identity for file in self.files[:1])]

    def require_unchanged(self) -> None:
        """Raise InputError if any file has been modified since it was opened."""
        for file in self.files:
            file.require_unchanged()


# The input of workloads that take no data: enough zero rows to give every core of a cluster a shard.
NO_DATA = Source("no data", "", "table", wrap_array(np.zeros((2**16, 1), np.uint8)))


def open_source(
    spec: str,
    *,
    labels: str | None = None,
    kind: Kind | None = None,
    default_kind: Kind | None = None,
    base: Path = Path(),
    home: Path | None = None,
    selection: Selection | None = None,
) -> Source:
    """Open a named data set or a path, with options after a colon. Raises InputError if it is unusable.

    `kind` is the user's setting; `default_kind` is the workload's, and applies to a 3-D array whose
    format implies none. Paths are relative to `base`. `home` caches scans and unpacked files; without
    it they are deleted when the process exits.
    """
    if kind is not None and kind not in get_args(Kind):
        raise InputError(f"There is no kind '{kind}'. {format_suggestion(kind, get_args(Kind))}")
    name, _, options_text = spec.partition(":")
    if name in BUILTIN_DATASETS and not _is_data_path(resolve_path(spec, base)):
        source = _open_builtin(name, options_text)
    elif name in CATALOG and not _is_data_path(resolve_path(spec, base)):
        source = _open_published(name, options_text, home)
    else:
        path, options_text = resolve_location(spec, base, [*BUILTIN_DATASETS, *CATALOG])
        source = _create_file_source(open_file(path, options_text, home, kind), kind, default_kind)
    if kind not in (None, source.kind):
        raise InputError(f"{source.location} is of kind '{source.kind}' and cannot be read as '{kind}'.")
    size_bytes = prod(source.values.shape) * source.values.dtype.itemsize
    if size_bytes > MAX_DATA_BYTES:
        raise InputError(
            f"{source.name} would take {size_bytes / 1e9:,.1f} GB. "
            f"The limit is {MAX_DATA_BYTES // 10**9:,} GB."
        )
    source = _attach_selection(replace(source, home=home), selection or Selection())
    return source if labels is None else _attach_labels(source, labels, base)


def read_table(path: Path) -> Array:
    """Read a small table into memory as float64. Raises InputError unless it is 2-D and finite."""
    file = open_file(*resolve_location(str(path), Path()))
    shape = file.values.shape
    if file.format.fixed_kind not in (None, "table") or len(shape) != 2:
        raise InputError(
            f"{file.location} must be a 2-D table in a .npy, .mat or .csv file, but it is "
            f"{file.format.name} data of shape {format_shape(shape)}."
        )
    table = np.array(file.values.read(get_full_slices(shape)), dtype=np.float64, order="C")
    if missing := find_first_missing(table, wrap_array(table)):
        description, (row, column) = missing
        raise InputError(
            f"{file.location} holds {description} at row {row}, column {column} (counting from 0)."
        )
    return table


def _is_data_path(path: Path) -> bool:
    """Return whether `path` takes precedence over a named data set.

    A directory with exactly the data set's name may hold downloads or results, so it must contain PNG files.
    """
    if path.name not in (*BUILTIN_DATASETS, *CATALOG):
        return path_exists(path)
    with translate_read_errors(path, IMAGE_SET.name):
        return (
            path_exists(path)
            and path.is_dir()
            and any(file.suffix.lower() == ".png" for file in IMAGE_SET.list_files(path))
        )


def _open_builtin(name: str, options_text: str) -> Source:
    builtin = BUILTIN_DATASETS[name]
    options = parse_integer_options(options_text, builtin.options, name)
    overrides = {key: value for key, value in options.items() if value != builtin.options[key].default}
    values, labels = builtin.open(**options)
    return Source(
        name=format_location(name, overrides),
        location=format_location(name, options),
        kind=builtin.kind,
        values=values,
        labels=labels,
        dataset_name=name,
        credit=builtin.credit,
    )


def _open_published(name: str, options_text: str, home: Path | None) -> Source:
    entry = CATALOG[name]
    data_spec, labels_spec = entry.resolve_specs(home or get_temporary_home())
    path, catalog_options = resolve_location(data_spec, Path())
    file = open_file(path, f"{catalog_options},{options_text}", home, entry.kind)
    source = replace(_create_file_source(file, entry.kind, None), home=home)
    if labels_spec:
        source = _attach_labels(source, labels_spec, Path())
    # The location is the name, not the path, so that it also opens on another machine.
    location = f"{name}:{options_text}" if options_text else name
    return replace(source, name=location, location=location, labels_location=None, credit=entry.credit)


def _create_file_source(file: DataFile, kind: Kind | None, default_kind: Kind | None) -> Source:
    values = file.values
    shape_description = f"{file.location} is {len(values.shape)}-D ({format_shape(values.shape)})"
    kind = values.kind or file.format.fixed_kind or kind
    if "label" in file.options and not values.labels:
        raise InputError(
            f"{file.location} has no feature columns besides its labels, so it cannot be the data."
        )
    if len(values.shape) == 2:
        kind = kind or "table"
        if kind == "images":
            values = add_image_axis(values)
    elif len(values.shape) == 3:
        kind = kind or file.format.default_kind or (None if default_kind == "table" else default_kind)
    else:
        raise InputError(f"{shape_description}. Data must be 2-D (a table) or 3-D (a scene or images).")
    if kind is None:
        raise InputError(
            f"{shape_description}. Pass --kind scene if that is rows x columns x bands, "
            "or --kind images if it is images x rows x columns."
        )
    if len(values.shape) != len(AXES[kind]):
        expected_axes = " x ".join(f"{axis}s" for axis in AXES[kind])
        raise InputError(f"{shape_description}, but kind '{kind}' is {expected_axes}.")
    return Source(file.path.name, file.location, kind, values, files=(file,), labels=values.labels)


def _attach_selection(source: Source, selection: Selection) -> Source:
    values = source.values
    if selection.nodata == "none":
        notes = (f"The file's no-data value, {value}, counts as data." for value in values.nodata)
        values = replace(values, nodata=(), notes=(*values.notes, *notes))
    else:
        nodata = tuple(dict.fromkeys([*values.nodata, *selection.get_nodata_values()]))
        values = replace(values, nodata=nodata)
    return replace(source, values=values, selection=selection)


def _attach_labels(source: Source, spec: str, base: Path) -> Source:
    path, options_text = resolve_location(spec, base)
    file = open_file(path, options_text, source.home, "scene" if source.kind == "scene" else "table")
    if label_column := file.values.labels:  # the option `label` has selected one column of a table
        file = replace(file, values=replace(label_column, notes=file.values.notes))
    grid = get_grid_shape(source.kind, "rows", source.values.shape)
    validate_label_shape(file, grid, source.name)
    if source.values.is_column_major:
        require_label_map(file, grid, source.name)
    validate_label_georef(file, source.values.georef, grid, source.name)
    return replace(source, files=(*source.files, file), labels=file.values, labels_location=file.location)
