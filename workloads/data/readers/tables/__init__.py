"""Table formats: delimited text and Parquet.

`csv_reader` (with `csv_sniffer` and `csv_records`) and `parquet` produce a `Table` of cell batches.
`conversion` turns those into arrays, using `columns`, `numbers` and `labels`, and `cache` stores the arrays.
These modules are imported on first use, because importing pyarrow is slow.
"""

from functools import partial
from pathlib import Path

from workloads.data.lazy_array import LazyArray


def open_csv(path: Path, cache: Path, **options: str) -> LazyArray:
    """Open a delimited text file, parsing it into `cache` if it is not cached. Raises `InputError`."""
    from workloads.data.readers.tables.cache import open_cached_table
    from workloads.data.readers.tables.csv_reader import read_csv_table

    return open_cached_table(read_csv_table, path, cache, options)


def open_parquet(path: Path, cache: Path, **options: str) -> LazyArray:
    """Open a Parquet file or directory, parsing it into `cache` if it is not cached. Raises `InputError`."""
    from workloads.data.readers.tables.cache import open_cached_table
    from workloads.data.readers.tables.parquet import read_parquet_table

    return open_cached_table(partial(read_parquet_table, temp_directory=cache), path, cache, options)
