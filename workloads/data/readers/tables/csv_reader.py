"""Delimited text as a `Table`. The first rows give the layout, and cells are parsed block by block."""

import io
import re
from collections.abc import Generator, Iterable, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, islice, takewhile
from pathlib import Path
from statistics import mode

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from workloads.data.dataset import Array
from workloads.data.limits import MAX_DATA_BYTES
from workloads.data.readers.tables.base import Batch, Options, Table, quote_cell, validate_column_count
from workloads.data.readers.tables.csv_records import (
    Record,
    TextBlock,
    collapse_whitespace,
    iter_records,
    read_blocks,
    skip_to_line,
)
from workloads.data.readers.tables.csv_sniffer import (
    DELIMITER_NAMES,
    detect_delimiter,
    has_row_counter,
    parse_line_option,
    split_header,
)
from workloads.errors import InputError

SAMPLE_RECORDS = 200
MIN_COUNTER_ROWS = 10  # fewer consecutive integers can be a coincidence
MAX_TITLE_NOTES = 10
TOTALS_PATTERN = re.compile(r"(?i)((grand )?totals?|sum|all|mean|average):?")

# One array of cells for each column, and the line number of each row.
ParsedBlock = tuple[list[pa.Array], Sequence[int]]


def read_csv_table(path: Path, options: Options) -> Table:
    """Detect the layout and return the table. Raises `InputError` if it is ambiguous or over a limit."""
    file_bytes = path.stat().st_size
    if file_bytes > MAX_DATA_BYTES:
        raise InputError(
            f"The file has {file_bytes / 1e9:,.0f} GB. The limit is {MAX_DATA_BYTES // 10**9:,} GB."
        )
    blocks = read_blocks(path, options.get("encoding", "utf-8"))
    first_block = next(blocks, TextBlock("", first_line=1, progress=1))
    start_line = parse_line_option(options, "start")
    delimiter = detect_delimiter(skip_to_line(first_block, start_line).text, options)

    records = (record for record in iter_records(first_block, delimiter) if any(record.cells))
    sample = list(islice(records, start_line + SAMPLE_RECORDS))
    validate_column_count(max((len(record.cells) for record in sample), default=0))
    header, rows = split_header(sample, options) if sample else (None, [])
    if not rows:
        suffix = f" from line {start_line} on" if start_line else ""
        raise InputError(f"The table has no rows of data{suffix}.")
    titles = [record for record in sample if record.line < rows[0].line and record != header]
    width = mode(len(row.cells) for row in rows)
    is_layout_known = header or options.keys() & {"header", "delimiter", "start", "decimal"}
    if titles and not is_layout_known and delimiter == "," and width == 2 and len(titles[-1].cells) == 1:
        raise InputError(
            f"Line {titles[-1].line} may be a title over two columns (specify header=no), or the name of one "
            "column with decimal commas (specify decimal=comma)."
        )

    filled_columns = {
        column for row in rows if len(row.cells) == width for column, cell in enumerate(row.cells) if cell
    }
    filled_width = max(filled_columns) + 1
    names = _parse_column_names(header, rows, filled_width) if header else [""] * filled_width
    min_width = len(names)  # a row may omit the empty cells after these
    names += [""] * (width - min_width)
    index_columns = _find_index_columns(names, sorted(filled_columns)) if header else frozenset()
    notes = _describe_layout(titles, header, rows[0].line, delimiter, width)
    has_counter = len(filled_columns) > 1 and len(rows) >= MIN_COUNTER_ROWS and has_row_counter(rows)
    if has_counter and header and not index_columns and not options.keys() & {"drop", "keep"}:
        notes.append("Column 1 counts the rows. If it is not a feature, specify drop=first.")
    data_blocks = chain([skip_to_line(first_block, rows[0].line)], blocks)
    return Table(
        names,
        _iter_batches(data_blocks, delimiter, len(names), min_width, notes),
        notes,
        index_columns=index_columns,
        counter_columns=frozenset([0] if has_counter and not header else []),
        blank_columns=frozenset(
            column for column, name in enumerate(names) if not name and column not in filled_columns
        ),
        may_be_localized=delimiter in ";\t" and width > 1,
    )


def _parse_column_names(header: Record, rows: list[Record], filled_width: int) -> list[str]:
    names = [" ".join(cell.split()) for cell in header.cells]
    # NumPy writes its header as a comment.
    names[0] = names[0].removeprefix("# ")
    if names[0] == "#" and len(names) == filled_width + 1:
        del names[0]
    if len(names) == filled_width - 1 and has_row_counter(rows):  # R writes no header cell for row names
        names.insert(0, "")
    if len(names) < filled_width:
        raise InputError(
            f"The header on line {header.line} has {len(names):,} names, but line {rows[0].line} has "
            f"{len(rows[0].cells):,} cells. If it is a title, give the header's line with header=LINE, or "
            f"start={rows[0].line} if there is none. Decimal commas need quotes or another delimiter."
        )
    while not names[-1] and len(names) > filled_width:
        names.pop()
    return names


def _find_index_columns(names: list[str], filled_columns: list[int]) -> frozenset[int]:
    """Return the leading columns that are unnamed, or have the name that pandas gives to unnamed columns."""
    return frozenset(
        takewhile(
            lambda column: not names[column] or names[column].startswith("Unnamed: "), filled_columns[:-1]
        )
    )


def _describe_layout(
    titles: list[Record], header: Record | None, start_line: int, delimiter: str, width: int
) -> list[str]:
    notes = [
        f"Line {line} is skipped: {quote_cell(delimiter.join(cells))}."
        for line, cells in titles[:MAX_TITLE_NOTES]
    ]
    header_clause = f"under the header on line {header.line}" if header else "with no header"
    delimiter_clause = f", and is {DELIMITER_NAMES[delimiter]}-separated" if width > 1 else ""
    return [*notes, f"The data starts on line {start_line}, {header_clause}{delimiter_clause}."]


def _iter_batches(
    blocks: Iterable[TextBlock], delimiter: str, width: int, min_width: int, notes: list[str]
) -> Generator[Batch, None, None]:
    """Yield the non-empty rows of each block. After the last one, append to `notes`."""
    empty_row_count = 0
    last_line = 0
    last_columns: list[pa.Array] = []
    for block in blocks:
        columns, lines = _parse_with_arrow(block, delimiter, width) or _parse_ragged(
            block, delimiter, width, min_width
        )
        is_empty = _find_empty_rows(columns)
        if is_empty.any():
            columns = [column.filter(~is_empty) for column in columns]
            lines = np.array(lines)[~is_empty].tolist()
            empty_row_count += is_empty.sum()
        if lines:
            last_line = lines[-1]
            last_columns = columns
            yield Batch(columns, partial(_locate_row, lines), block.progress)
    if any(TOTALS_PATTERN.fullmatch(column[-1].as_py().strip()) for column in last_columns):
        notes.append(
            f"Line {last_line} is read as data, but looks like a row of totals. If it is, delete it."
        )
    if empty_row_count:
        notes.append(f"Empty rows skipped: {empty_row_count:,}.")


def _find_empty_rows(columns: list[pa.Array]) -> Array:
    is_empty = np.ones(len(columns[0]), bool)
    for column in columns:
        is_empty &= pc.equal(pc.utf8_trim_whitespace(column), "").to_numpy(zero_copy_only=False)
        if not is_empty.any():
            break
    return is_empty


def _locate_row(lines: Sequence[int], row: int) -> str:
    return f"line {lines[row]}"


def _parse_with_arrow(block: TextBlock, delimiter: str, width: int) -> ParsedBlock | None:
    """The fast path. Return None unless every line is exactly one row of `width` cells."""
    # Arrow treats a quote after padding as text. The one-character search is a much faster pre-check.
    if '"' in block.text and ' "' in block.text and delimiter != " ":
        return None
    data = collapse_whitespace(block.text, delimiter).encode()
    names = list(map(str, range(width)))
    with suppress(pa.ArrowInvalid):
        table = csv.read_csv(
            io.BytesIO(data),
            csv.ReadOptions(column_names=names, block_size=len(data) + 1, use_threads=False),
            csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False),
            csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )
        if len(table) == data.count(b"\n"):
            lines = range(block.first_line, block.first_line + len(table))
            return table.combine_chunks().to_batches()[0].columns, lines
    return None


def _parse_ragged(block: TextBlock, delimiter: str, width: int, min_width: int) -> ParsedBlock:
    """The fallback, because Arrow can neither pad a short row nor report its line number."""
    all_cells: list[str] = []
    lines = []
    for line, cells in iter_records(block, delimiter):
        if any(cells[width:]) or (len(cells) < min_width and any(cells)):
            raise InputError(
                f"Line {line} has {len(cells):,} {DELIMITER_NAMES[delimiter]}-separated cells, but the "
                f"table has {min_width:,} columns: {quote_cell(delimiter.join(cells))}. Correct that line, "
                "or override the detected layout with the options delimiter, header and start."
            )
        all_cells += cells[:width] + [""] * (width - len(cells))
        lines.append(line)
    return [pa.array(all_cells[column::width], pa.string()) for column in range(width)], lines
