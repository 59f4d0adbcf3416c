"""Conversion of a table's batches into arrays of features and label codes."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import chain

import numpy as np
import pyarrow as pa

from workloads.data.dataset import Array
from workloads.data.readers.tables.base import Batch, Options, Table, quote_cell
from workloads.data.readers.tables.columns import assign_column_roles
from workloads.data.readers.tables.labels import LabelEncoder
from workloads.data.readers.tables.numbers import NOT_A_NUMBER, NumberParser, is_number
from workloads.errors import InputError

LETTER_PATTERN = re.compile(r"(?<![\d.])[^\W\d]")  # excludes the e of an exponent
LABEL_SAMPLE_CELLS = 10_000
SUPPORTED_TYPE_CHECKS = (
    pa.types.is_integer,
    pa.types.is_floating,
    pa.types.is_boolean,
    pa.types.is_decimal,
    pa.types.is_string,
    pa.types.is_large_string,
    pa.types.is_null,
)


class TableConverter:
    """Converts one table, in a single pass. Raises `InputError` with the location of any invalid cell."""

    def __init__(self, table: Table, options: Options) -> None:
        self.table = table
        self.number_parser = NumberParser(options, table.may_be_localized)
        roles = assign_column_roles(table, options)
        self.feature_columns = roles.features
        self.kept_columns = roles.kept
        self._label_column = roles.label
        self._blank_columns = roles.blank
        if not self.feature_columns and self._label_column is None:
            raise InputError("No column is left to read. Check the option drop.")
        first_batch = next(table.batches, None)
        if first_batch is None:
            raise InputError("The table has no rows of data.")
        self._batches = chain([first_batch], table.batches)
        is_single_column = self._label_column is None and len(self.feature_columns) == 1
        if is_single_column and self._has_class_names(first_batch, self.feature_columns[0]):
            self._label_column = self.feature_columns.pop()
        if not self.feature_columns:
            table.notes.append("The table has labels and no features, so the labels are its values.")
        self.label_encoder: LabelEncoder | None = None
        if self._label_column is not None:
            self.label_encoder = LabelEncoder(self.number_parser, table.describe_column(self._label_column))

    def convert_batches(self) -> Iterator[tuple[Array, Array, float]]:
        """Yield each batch's features, label codes and progress. Either 2-D array may have 0 columns."""
        for batch in self._batches:
            for column in self._blank_columns:
                self._require_empty(batch, column)
            features = self._convert_features(batch)
            codes = np.empty((len(features), 0), int)
            if self.label_encoder and self._label_column is not None:
                cells = self._decode_cells(batch.columns[self._label_column], self._label_column)
                codes = self.label_encoder.encode_cells(cells, batch.locate_row)[:, np.newaxis]
            yield features, codes, batch.progress

    def _convert_features(self, batch: Batch) -> Array:
        row_count = len(batch.columns[0])
        if not self.feature_columns:
            return np.empty((row_count, 0), int)
        # Columns of one type are converted together, to avoid a call for each column of a wide table.
        columns_by_type = defaultdict(list)
        for column in self.feature_columns:
            columns_by_type[batch.columns[column].type].append(column)
        converted = []
        for columns in columns_by_type.values():
            cells = pa.concat_arrays([batch.columns[column] for column in columns])
            make_error = partial(self._make_cell_error, batch, columns)
            values = self.number_parser.parse_cells(self._decode_cells(cells, columns[0]), make_error)
            converted.append(values.reshape(-1, row_count))
        order = np.argsort(list(chain(*columns_by_type.values())))
        return np.concatenate(converted)[order].T

    def _decode_cells(self, cells: pa.Array, column: int) -> pa.Array:
        """Undo any dictionary encoding, and raise `InputError` if the type is not supported."""
        if pa.types.is_dictionary(cells.type):
            cells = cells.dictionary_decode()
        if not any(is_type(cells.type) for is_type in SUPPORTED_TYPE_CHECKS):
            raise InputError(
                f"The type of {self.table.describe_column(column)} is {cells.type}, but a cell must hold "
                f"one number. Exclude it with drop={self.table.get_column_key(column)}, or save it as "
                "columns of numbers."
            )
        return cells

    def _has_class_names(self, batch: Batch, column: int) -> bool:
        cells = self.number_parser.normalize_cells(self._decode_cells(batch.columns[column], column))
        sample = cells.drop_null()[:LABEL_SAMPLE_CELLS].to_pylist()
        # Names have letters, and classes recur. This excludes lines of numbers with an unsupported delimiter.
        names = [cell for cell in sample if LETTER_PATTERN.search(cell) and not is_number(cell)]
        return 2 * len(names) > len(sample) and len(set(names)) < len(names)

    def _require_empty(self, batch: Batch, column: int) -> None:
        cells = self.number_parser.normalize_cells(batch.columns[column])
        if cells.null_count < len(cells):
            row = cells.is_valid().index(True).as_py()
            problem = (
                f"{quote_cell(cells[row].as_py())} is in a column that starts empty and has no name. "
                f"Use it with keep={self.table.get_column_key(column)}."
            )
            raise self._make_cell_error(batch, [column], row, problem)

    def _make_cell_error(self, batch: Batch, columns: list[int], index: int, problem: str) -> InputError:
        """Return the error for the cell at `index` in the concatenation of `columns`."""
        position, row = divmod(index, len(batch.columns[0]))
        column = columns[position]
        key = self.table.get_column_key(column)
        if problem.endswith(NOT_A_NUMBER):
            problem += (
                f" If the column holds classes, specify label={key}. missing=TEXT declares a missing-value "
                "token, and start=LINE skips lines above the data."
            )
        return InputError(
            f"At {batch.locate_row(row)}, {self.table.describe_column(column)}: {problem} "
            f"drop={key} excludes the column."
        )
