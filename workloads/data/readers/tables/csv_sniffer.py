"""Detection of a text table's delimiter, title lines and header from its first lines.

Ambiguous input raises an `InputError` that names the option which resolves it.
"""

import csv
import re
from collections import Counter
from collections.abc import Collection
from itertools import filterfalse, pairwise

from workloads.data.readers.tables.base import Options, parse_choice, quote_cell
from workloads.data.readers.tables.csv_records import Record, collapse_whitespace
from workloads.data.readers.tables.numbers import build_plain_pattern, get_missing_tokens, is_number
from workloads.errors import InputError

# Ties go to the earlier delimiter, so 1,5;2,5 is two numbers.
DELIMITERS = {"tab": "\t", "semicolon": ";", "pipe": "|", "comma": ",", "space": " "}
DELIMITER_NAMES = {delimiter: name for name, delimiter in DELIMITERS.items()}
SNIFF_LINES = 200
SNIFF_LINE_CHARACTERS = 1000
COMMON_COLUMN_NAMES = {"class", "label", "target", "name", "id", "sample"}
PLAIN_NUMBER_PATTERN = re.compile(build_plain_pattern("."))


def detect_delimiter(text: str, options: Options) -> str:
    """Return the option `delimiter`, or else the delimiter that puts the most digits into numeric cells."""
    lines = text.split("\n", SNIFF_LINES)[:SNIFF_LINES]
    lines = [line[:SNIFF_LINE_CHARACTERS] for line in lines if line.strip() and line[0] != "#"]

    def score_delimiter(delimiter: str) -> tuple[int, bool]:
        rows = [
            next(csv.reader([collapse_whitespace(line, delimiter)], delimiter=delimiter)) for line in lines
        ]
        numbers = [cell for row in rows for cell in row if is_number(cell.strip())]
        if delimiter == " " and 2 * len(numbers) <= sum(map(len, rows)):  # text, such as "Class 1"
            return -1, False
        digit_count = sum(map(str.isdigit, "".join(numbers)))
        splits_majority = 2 * sum(len(row) > 1 for row in rows) > len(rows)
        return digit_count, splits_majority and DELIMITER_NAMES[delimiter] != options.get("decimal")

    return parse_choice(options, "delimiter", DELIMITERS) or max(DELIMITERS.values(), key=score_delimiter)


def split_header(records: list[Record], options: Options) -> tuple[Record | None, list[Record]]:
    """Return the header, if any, and the data rows among a file's first non-empty records."""
    header_option = options.get("header")
    start_line = parse_line_option(options, "start")
    if header_option not in (None, "yes", "no"):
        header_line = parse_line_option(options, "header")
        header = next((record for record in records if record.line == header_line), None)
        if not header or 0 < start_line <= header_line:
            raise InputError(
                f"header={header_line} must be a line near the top that holds names, above the data."
            )
        return header, [record for record in records if record.line >= max(start_line, header_line + 1)]

    missing_tokens = get_missing_tokens(options)
    if start_line:  # the header can only be above the given start of the data
        rows = [record for record in records if record.line >= start_line]
        if not rows:
            return None, rows
        candidate = _skip_titles(records, missing_tokens)[0]
        if candidate.line >= start_line or len(candidate.cells) != len(rows[0].cells):
            return None, rows
        is_header = header_option == "yes" if header_option else not any(map(is_number, candidate.cells))
        return (candidate if is_header else None), rows

    rows = _skip_titles(records, missing_tokens)
    if header_option == "yes" or (header_option is None and _is_header(rows[0], rows[1:], missing_tokens)):
        return rows[0], rows[1:]
    return None, rows


def parse_line_option(options: Options, key: str) -> int:
    """Return the line number in option `key`, or 0 if it is absent. Raises `InputError` if it is invalid."""
    value = options.get(key)
    if value is None:
        return 0
    if not (value.isdecimal() and len(value) < 10 and int(value)):
        alternatives = "yes, no or " if key == "header" else ""
        raise InputError(f"The option {key} takes {alternatives}a line number from 1, not '{value}'.")
    return int(value)


def has_row_counter(rows: list[Record]) -> bool:
    """Return whether the first column is 0, 1, 2, ... or 1, 2, 3, ..."""
    cells = [row.cells[0] for row in rows]
    return any(cells == [str(start + index) for index in range(len(cells))] for start in (0, 1))


def _skip_titles(records: list[Record], missing_tokens: Collection[str]) -> list[Record]:
    filled_cells = [[cell for cell in record.cells if cell] for record in records]
    median_width = sorted(map(len, filled_cells))[len(records) // 2]

    def is_title(index: int) -> bool:
        first_cell = records[index].cells[0]
        # The last of several comment lines may hold the column names.
        is_leading_comment = first_cell.startswith("#") and records[index + 1].cells[0].startswith("#")
        if first_cell.startswith("sep=") or is_leading_comment:
            return True
        if median_width == 2 and not first_cell:  # pandas writes ",x" above an index and one column
            return False
        return len(filled_cells[index]) == 1 < median_width and _is_text(
            filled_cells[index][0], missing_tokens
        )

    def is_preamble(index: int) -> bool:
        is_short = 2 * len(filled_cells[index]) < median_width or len(records[index].cells) + 1 < len(
            records[-1].cells
        )
        return is_title(index) or (is_short and _is_text(filled_cells[index][0], missing_tokens))

    last_index = len(records) - 1
    title_count = next(filterfalse(is_title, range(last_index)), last_index)
    preamble_count = next(filterfalse(is_preamble, range(last_index)), last_index)
    # A short line such as "Plot,7" may be a header or corrupt data, unless a line of names follows it.
    if any(map(is_number, filled_cells[preamble_count])):
        return records[title_count:]
    return records[preamble_count:]


def _is_header(candidate: Record, rows: list[Record], missing_tokens: Collection[str]) -> bool:
    numeric_columns = _find_numeric_columns(rows, missing_tokens)
    cells_above_numbers = [cell for column, cell in enumerate(candidate.cells) if column in numeric_columns]
    text_cells = [cell for cell in candidate.cells if _is_text(cell, missing_tokens)]
    if not cells_above_numbers and not any(map(is_number, candidate.cells)):
        # The table has only class names. Those recur, and a header does not.
        return bool(text_cells) and all(candidate.cells != row.cells for row in rows)
    texts_above_numbers = [cell for cell in cells_above_numbers if _is_text(cell, missing_tokens)]
    numbers = [cell for cell in cells_above_numbers if is_number(cell)]
    if len(texts_above_numbers) > len(numbers):
        return True
    is_range = len(numbers) > 1 and numbers == [str(index) for index in range(len(numbers))]
    may_have_index = not candidate.cells[0] and all(row.cells[0] for row in rows)
    if may_have_index and (is_range or (len(rows) > 1 and has_row_counter(rows))):  # as pandas writes it
        return True

    name_like_cells = texts_above_numbers or [
        cell for cell in text_cells if cell.lower() in COMMON_COLUMN_NAMES
    ]
    if name_like_cells:
        reason = f"it has both numbers and text, such as {quote_cell(name_like_cells[0])}"
    elif may_have_index and len(rows) > 1:
        reason = "only its first cell is empty, as above an index column"
    elif is_range or _is_axis_row(candidate, rows):
        reason = "its numbers are monotonic, like wavelengths or column numbers"
    else:
        return False
    raise InputError(
        f"Line {candidate.line} may be a header or data: {reason}. Specify header=yes or header=no."
    )


def _is_axis_row(candidate: Record, rows: list[Record]) -> bool:
    """Return whether `candidate` is strictly monotonic, like wavelengths, and also differs from `rows`."""
    axis_values = _parse_numbers(candidate)
    row_values = [values for values in map(_parse_numbers, rows) if len(values) >= len(axis_values)]
    if len(axis_values) < 2 or not row_values or not _is_monotonic(axis_values):
        return False
    if len(axis_values) >= 6 and 2 * sum(map(_is_monotonic, row_values)) < len(row_values):
        return True
    for cell, *cells_below in zip(*(record.cells for record in (candidate, *rows)), strict=False):
        if (
            cell
            and not is_number(cell)
            and cell not in cells_below
            and 2 * len(set(cells_below)) <= len(cells_below)
        ):
            return True  # probably a column name above recurring class names
    # Otherwise every value must be outside its column's range by more than twice that range.
    ranges = [(min(column), max(column)) for column in zip(*row_values, strict=False)]
    return len(row_values) >= 3 and all(
        not 3 * low - 2 * high <= value <= 3 * high - 2 * low
        for value, (low, high) in zip(axis_values, ranges, strict=False)
    )


def _parse_numbers(record: Record) -> list[float]:
    cells = (cell.replace(",", ".") for cell in record.cells)
    return [float(cell) for cell in cells if PLAIN_NUMBER_PATTERN.fullmatch(cell)]


def _is_monotonic(values: list[float]) -> bool:
    return all(a < b for a, b in pairwise(values)) or all(a > b for a, b in pairwise(values))


def _is_text(cell: str, missing_tokens: Collection[str]) -> bool:
    return cell not in missing_tokens and not is_number(cell)


def _find_numeric_columns(rows: list[Record], missing_tokens: Collection[str]) -> set[int]:
    """Return the columns that have more numbers than text cells."""
    votes: Counter[int] = Counter()
    for row in rows:
        for column, cell in enumerate(row.cells):
            if cell not in missing_tokens:
                votes[column] += 1 if is_number(cell) else -1
    return {column for column, vote in votes.items() if vote > 0}
