"""Parquet as a `Table`: one file, or a directory of parts and Hive partitions as Spark writes it."""

import pickle
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from workloads.data.lazy_array import split_range
from workloads.data.limits import MAX_DATA_BYTES
from workloads.data.readers.base import translate_read_errors
from workloads.data.readers.tables.base import Batch, Options, Table, format_list, validate_column_count
from workloads.data.readers.tables.parquet_parts import list_parquet_parts
from workloads.errors import InputError

NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
BATCH_CELLS = 2**21
MAX_OPEN_COLUMNS = 100  # each open column holds a page and a dictionary, of about 1 MB each


def read_parquet_table(path: Path, options: Options, temp_directory: Path) -> Table:
    """Return the table of a file or directory. Raises `InputError` if parts are missing or disagree."""
    parts = list_parquet_parts(path)
    if (path / "_temporary").exists() or (path / "_delta_log").exists():
        raise InputError(
            "The directory holds _temporary or _delta_log: Spark has not finished writing it, or it is a "
            "Delta table. Export the complete table as plain Parquet."
        )
    if not parts:
        raise InputError("The directory holds no .parquet files.")
    row_count = 0
    names: list[str] = []
    for part in parts:
        with translate_read_errors(part, "Parquet"), pq.ParquetFile(part) as file:
            schema = file.schema_arrow
            row_count += file.metadata.num_rows
        part_names = [*schema.names, *_parse_partition_values(part, path)]
        if names and part_names != names:
            raise InputError(
                f"{part.relative_to(path)} has the columns {format_list(part_names)}, but "
                f"{parts[0].relative_to(path)} has {format_list(names)}. "
                "All parts must have the same columns."
            )
        names = part_names
        index_names = (schema.pandas_metadata or {}).get("index_columns", [])
    validate_column_count(len(names))
    if row_count * len(names) > MAX_DATA_BYTES:
        raise InputError(
            f"The table has {row_count:,} rows of {len(names):,} cells. "
            f"The limit is {MAX_DATA_BYTES // 10**9:,} GB."
        )
    notes = [f"The rows come from {len(parts):,} parts, in natural order."] if len(parts) > 1 else []
    index_columns = frozenset(
        column for column, name in enumerate(names) if name in index_names or name.startswith("Unnamed: ")
    )
    return Table(names, _iter_batches(path, parts, row_count, temp_directory), notes, index_columns)


def _parse_partition_values(part: Path, root: Path) -> dict[str, str]:
    """Return the columns that Spark stores only in directory names."""
    pairs = (directory.split("=", 1) for directory in part.relative_to(root).parts[:-1])
    return {unquote(key): "" if value == NULL_PARTITION else unquote(value) for key, value in pairs}


def _iter_batches(
    root: Path, parts: list[Path], total_rows: int, temp_directory: Path
) -> Generator[Batch, None, None]:
    rows_read = 0
    for part in parts:
        first_row = 1
        part_suffix = "" if part == root else f" of {part.relative_to(root)}"
        with translate_read_errors(part, "Parquet"):
            for columns in _iter_part_batches(part, temp_directory):
                row_count = len(columns[0])
                partition_columns = [
                    pa.repeat(value, row_count) for value in _parse_partition_values(part, root).values()
                ]
                rows_read += row_count
                locate_row = partial(_locate_row, first_row, part_suffix)
                yield Batch([*columns, *partition_columns], locate_row, rows_read / total_rows)
                first_row += row_count


def _locate_row(first_row: int, part_suffix: str, row: int) -> str:
    return f"row {first_row + row}{part_suffix}"


def _iter_part_batches(part: Path, temp_directory: Path) -> Iterator[list[pa.Array]]:
    """Yield the columns of about `BATCH_CELLS` cells at a time, in bounded memory."""
    # Without these buffer settings, an entire row group is read at once.
    with pq.ParquetFile(part, pre_buffer=False, buffer_size=2**16, page_checksum_verification=True) as file:
        names = file.schema_arrow.names
        for group in range(file.num_row_groups):
            batch_rows = max(BATCH_CELLS // len(names), 1)
            read_batches = partial(file.iter_batches, batch_rows, [group], use_threads=False)
            is_large = file.metadata.row_group(group).num_rows * len(names) > BATCH_CELLS
            if is_large and MAX_OPEN_COLUMNS < len(names) == len(set(names)):
                yield from _iter_spilled_batches(read_batches, names, temp_directory)
            else:
                yield from (batch.columns for batch in read_batches())


def _iter_spilled_batches(
    read_batches: Callable[..., Iterator[pa.RecordBatch]], names: list[str], temp_directory: Path
) -> Iterator[list[pa.Array]]:
    """Decode `MAX_OPEN_COLUMNS` columns at a time into a temporary file, then reassemble each batch."""
    temp_directory.mkdir(parents=True, exist_ok=True)
    offsets_by_batch = defaultdict(list)
    with TemporaryFile(dir=temp_directory) as file:
        for column_slice in split_range(0, len(names), MAX_OPEN_COLUMNS):
            for batch_index, batch in enumerate(read_batches(columns=names[column_slice])):
                offsets_by_batch[batch_index].append(file.tell())
                pickle.dump(batch.select(names[column_slice]).columns, file)
        for offsets in offsets_by_batch.values():
            columns = []
            for offset in offsets:
                file.seek(offset)
                columns += pickle.load(file)
            yield columns
