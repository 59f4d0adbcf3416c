"""The table cache. A table is parsed once, into `.npy` chunks that allow random access."""

import shutil
from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from workloads.data.cache import (
    DISK_SPACE_HINT,
    is_intact,
    load_cache_entry,
    require_free_space,
    save_cache_entry,
    store_array,
)
from workloads.data.dataset import Array
from workloads.data.lazy_array import LazyArray, Slices, get_slices_shape
from workloads.data.readers.tables.base import Options, Table
from workloads.data.readers.tables.conversion import TableConverter
from workloads.errors import InputError

# Increment the number whenever `_TableIndex` changes, or the same file would give other values.
INDEX_FILE_NAME = "table-3.json"


@dataclass(frozen=True)
class _TableIndex:
    chunks: list[tuple[int, str, str]]  # the row count, and the checksums of the features and the label codes
    dtype: str
    feature_keys: list[str]
    confirmed_features: list[int]
    class_numbers: list[float]  # by label code; empty if there is no label column
    notes: list[str]


def open_cached_table(
    read_table: Callable[[Path, Options], Table], path: Path, cache: Path, options: Options
) -> LazyArray:
    """Return the table in `cache`, after parsing `path` with `read_table` if it is missing or corrupt.

    If parsing fails, removes `cache` and raises an `InputError` that starts with `path`.
    """
    if cached_table := load_cache_entry(cache / INDEX_FILE_NAME, partial(_open_if_intact, cache)):
        return cached_table
    try:
        table = read_table(path, options)
        with closing(table.batches):
            index = _write_chunks(TableConverter(table, options), cache)
    except InputError as error:
        shutil.rmtree(cache, ignore_errors=True)
        message = f"{path}: {error}"
        if not options and "=" in str(error):
            message += f" Options follow the path: {path.name}:KEY=VALUE,KEY=VALUE."
        raise InputError(message) from error
    save_cache_entry(cache / INDEX_FILE_NAME, asdict(index))
    return _open_chunks(cache, index)


def _write_chunks(converter: TableConverter, cache: Path) -> _TableIndex:
    chunks = []
    dtypes = set()
    written_bytes = 0
    for features, codes, progress in converter.convert_batches():
        dtypes.add(features.dtype)
        if converter.number_parser.rounding_error and np.result_type(*dtypes).kind == "f":
            raise converter.number_parser.rounding_error
        arrays = [_downcast_integers(features), _downcast_integers(codes)]
        chunk_bytes = sum(array.nbytes for array in arrays)
        projected_bytes = (written_bytes + chunk_bytes) / progress
        features_checksum, codes_checksum = _store_arrays(cache, arrays, projected_bytes - written_bytes)
        chunks.append((len(features), features_checksum, codes_checksum))
        written_bytes += chunk_bytes
    notes = converter.table.notes
    class_numbers = converter.label_encoder.assign_class_numbers(notes) if converter.label_encoder else []
    if converter.number_parser.decimal_mark == ",":
        notes.append("Commas in numbers are read as decimal marks.")
    return _TableIndex(
        chunks=chunks,
        dtype=np.result_type(*dtypes).name,
        feature_keys=[converter.table.get_column_key(column) for column in converter.feature_columns],
        confirmed_features=[
            feature
            for feature, column in enumerate(converter.feature_columns)
            if column in converter.kept_columns
        ],
        class_numbers=class_numbers,
        notes=notes,
    )


def _store_arrays(cache: Path, arrays: list[Array], remaining_bytes: float) -> list[str]:
    try:
        cache.mkdir(parents=True, exist_ok=True)
        require_free_space(cache, remaining_bytes, "Caching the table")
        return [store_array(cache, array.shape, array.dtype.name, [array]) for array in arrays]
    except OSError as error:
        raise InputError(
            f"The table cannot be cached in {cache.parent}: {error}. {DISK_SPACE_HINT}"
        ) from error


def _downcast_integers(values: Array) -> Array:
    """Use the smallest signed dtype: a one-digit cell takes 2 bytes as text, and would take 8 as int64."""
    if values.dtype.kind != "i" or not values.size:
        return values
    return values.astype(np.min_scalar_type(min(int(values.min()), -1 - int(values.max()))))


def _open_if_intact(cache: Path, fields: dict[str, Any]) -> LazyArray | None:
    index = _TableIndex(**fields)
    if all(is_intact(cache / f"{checksum}.npy") for _, *checksums in index.chunks for checksum in checksums):
        return _open_chunks(cache, index)
    return None


def _open_chunks(cache: Path, index: _TableIndex) -> LazyArray:
    row_counts, feature_checksums, code_checksums = zip(*index.chunks, strict=True)
    offsets = np.cumsum([0, *row_counts])
    row_count = int(offsets[-1])
    class_numbers = np.array(index.class_numbers)

    def read_chunks(checksums: tuple[str, ...], dtype: str, slices: Slices) -> Array:
        rows, columns = slices
        values = np.empty(get_slices_shape(slices), dtype)
        for chunk_index in np.flatnonzero((offsets[:-1] < rows.stop) & (offsets[1:] > rows.start)):
            offset = offsets[chunk_index]
            start = max(rows.start, offset)
            stop = min(rows.stop, offsets[chunk_index + 1])
            chunk = np.load(cache / f"{checksums[chunk_index]}.npy", mmap_mode="r")
            values[start - rows.start : stop - rows.start] = chunk[start - offset : stop - offset, columns]
        return values

    def read_label_column(slices: Slices) -> Array:
        column: Array = class_numbers[read_chunks(code_checksums, "int64", (slices[0], slice(0, 1)))]
        return column

    if not index.feature_keys:
        return LazyArray((row_count, 1), class_numbers.dtype, read_label_column, notes=tuple(index.notes))
    labels = LazyArray((row_count,), class_numbers.dtype, lambda slices: read_label_column(slices)[:, 0])
    return LazyArray(
        (row_count, len(index.feature_keys)),
        np.dtype(index.dtype),
        partial(read_chunks, feature_checksums, index.dtype),
        labels=labels if index.class_numbers else None,
        notes=tuple(index.notes),
        confirmed_features=tuple(index.confirmed_features),
        feature_keys=tuple(index.feature_keys),
    )
