"""Encoding of a label column that holds class numbers or class names."""

from collections import Counter
from collections.abc import Callable
from unicodedata import normalize

import numpy as np
import pyarrow as pa
from natsort import natsorted

from workloads.data.dataset import Array
from workloads.data.readers.tables.base import format_list, quote_cell
from workloads.data.readers.tables.numbers import MAX_EXACT_INTEGER, NumberParser, is_number
from workloads.errors import InputError

MAX_CLASSES = 100_000


class LabelEncoder:
    """Assigns codes in order of first appearance. The class numbers are known only after the last batch."""

    def __init__(self, number_parser: NumberParser, column_description: str) -> None:
        self._number_parser = number_parser
        self._column_description = column_description
        self._codes: dict[str | None, int] = {}  # None is the missing label
        self._first_locations: dict[str | None, str] = {}

    def encode_cells(self, cells: pa.Array, locate_row: Callable[[int], str]) -> Array:
        """Return the code of each cell. Raises `InputError` above `MAX_CLASSES` distinct labels."""
        encoded = self._number_parser.normalize_cells(cells).dictionary_encode(null_encoding="encode")
        indices = encoded.indices.to_numpy()
        # An accented letter can be composed or decomposed.
        labels = [label and normalize("NFKC", label) for label in encoded.dictionary.to_pylist()]
        for label, first_row in zip(labels, np.unique(indices, return_index=True)[1], strict=True):
            if label not in self._codes:
                self._codes[label] = len(self._codes)
                self._first_locations[label] = locate_row(first_row)
        if len(self._codes) > MAX_CLASSES:
            raise InputError(
                f"The labels in {self._column_description} have more than {MAX_CLASSES:,} classes, which is "
                "the limit. Check the option label."
            )
        codes: Array = np.array([self._codes[label] for label in labels])[indices]
        return codes

    def assign_class_numbers(self, notes: list[str]) -> list[float]:
        """Return the class number of each code (NaN for the missing label), and append to `notes`.

        Raises `InputError` if there are no labels, or if they are numbers but not all integers.
        """
        labels = [label for label in self._codes if label is not None]
        if not labels:
            raise InputError(f"There are no labels in {self._column_description}.")
        if all(map(is_number, labels)):
            class_numbers = dict(zip(labels, self._parse_integers(labels), strict=True))
        else:
            class_numbers = {label: number for number, label in enumerate(natsorted(sorted(labels)), 1)}
            legend = format_list(
                f"{number} is {quote_cell(label)}" for label, number in class_numbers.items()
            )
            notes.append(f"The {len(labels):,} class names are numbered in natural order: {legend}.")
            if similar_labels := _find_similar_labels(labels):
                notes.append(
                    "These names differ only in case or punctuation, but are separate classes: "
                    f"{format_list(map(quote_cell, similar_labels))}."
                )
        return [np.nan if label is None else class_numbers[label] for label in self._codes]

    def _parse_integers(self, labels: list[str]) -> list[int]:
        def make_error(index: int, problem: str) -> InputError:
            return InputError(
                f"At {self._first_locations[labels[index]]}, {self._column_description}: {problem}"
            )

        values = self._number_parser.parse_cells(pa.array(labels), make_error)
        is_invalid = (values != np.round(values)) | (np.abs(values.astype(float)) >= MAX_EXACT_INTEGER)
        if is_invalid.any():
            index = int(is_invalid.argmax())
            raise make_error(
                index,
                f"{quote_cell(labels[index])} is not a valid label: expected a name, or an integer "
                "below 2^53. Check the option label.",
            )
        return [int(value) for value in values]


def _find_similar_labels(labels: list[str]) -> list[str]:
    keys = {label: "".join(filter(str.isalnum, label.casefold())) for label in labels}
    key_counts = Counter(keys.values())
    return [label for label in labels if key_counts[keys[label]] > 1]
