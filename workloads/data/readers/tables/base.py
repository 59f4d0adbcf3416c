"""A table of unconverted cells, which the CSV and Parquet readers both produce, and their shared helpers."""

from collections import Counter
from collections.abc import Callable, Generator, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import TypeVar

import pyarrow as pa

from workloads.errors import InputError, format_suggestion

MAX_COLUMNS = 50_000  # Arrow uses about 10 kB for each
MAX_QUOTED_CHARACTERS = 40
MAX_LISTED_ITEMS = 20

Options = Mapping[str, str]
T = TypeVar("T")


@dataclass(frozen=True)
class Batch:
    """Consecutive rows of a table, as one Arrow array for each column."""

    columns: list[pa.Array]
    locate_row: Callable[[int], str]  # from a row index to its location in the file, such as "line 7"
    progress: float  # the fraction of the file that has been read, including this batch


@dataclass(frozen=True)
class Table:
    """A table's column names and layout, and a generator of its rows."""

    names: list[str]  # "" for an unnamed column
    batches: Generator[Batch, None, None]
    notes: list[str]  # complete only after the last batch
    index_columns: frozenset[int] = frozenset()  # added by the writer to identify rows
    counter_columns: frozenset[int] = frozenset()  # unnamed and counting the rows, so possibly an index
    blank_columns: frozenset[int] = frozenset()  # unnamed, and empty in the first rows
    may_be_localized: bool = False  # the writer may be a spreadsheet that formats one thousand as 1.000

    @cached_property
    def _name_counts(self) -> Counter[str]:
        return Counter(self.names)

    def describe_column(self, column: int) -> str:
        """Return the column's number and name, for messages."""
        if self.names[column]:
            return f"column {column + 1} ({quote_cell(self.names[column])})"
        return f"column {column + 1}"

    def get_column_key(self, column: int) -> str:
        """Return an unambiguous value for the options label, drop and keep that selects the column."""
        name = self.names[column]
        if name.isidentifier() and self._name_counts[name] == 1:
            return name
        number = str(column + 1)
        return f"#{number}" if number in self._name_counts else number


def validate_column_count(column_count: int) -> None:
    """Raise `InputError` if a table has more than `MAX_COLUMNS` columns."""
    if column_count > MAX_COLUMNS:
        raise InputError(
            f"The table has {column_count:,} columns. The limit is {MAX_COLUMNS:,}; save it as .npy instead."
        )


def parse_choice(options: Options, key: str, choices: Mapping[str, T]) -> T | None:
    """Return the choice that option `key` names, or None if it is absent. Raises `InputError` if invalid."""
    if key not in options:
        return None
    if options[key] not in choices:
        raise InputError(
            f"The option {key} cannot be '{options[key]}'. {format_suggestion(options[key], choices)}"
        )
    return choices[options[key]]


def quote_cell(text: str) -> str:
    """Return the `repr` of a cell, truncated for use in a message."""
    if len(text) > MAX_QUOTED_CHARACTERS:
        text = text[: MAX_QUOTED_CHARACTERS - 3] + "..."
    return repr(text)


def format_list(items: Iterable[str]) -> str:
    """Join the first `MAX_LISTED_ITEMS` items with commas."""
    listed_items = list(islice(items, MAX_LISTED_ITEMS + 1))
    if len(listed_items) > MAX_LISTED_ITEMS:
        listed_items[-1] = "..."
    return ", ".join(listed_items)
