"""The syntax of numbers and missing values, and exact conversion of cells to numbers.

The patterns are valid for both `re` and Arrow.
"""

import re
from collections.abc import Callable
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from workloads.data.dataset import Array
from workloads.data.readers.tables.base import Options, parse_choice, quote_cell
from workloads.data.selection import format_setting
from workloads.errors import InputError

MISSING_TOKENS = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "?")
DECIMAL_MARKS = {"point": ".", "comma": ","}
THOUSANDS_SEPARATORS = {".": ",", ",": "."}  # by decimal mark
NEUTRAL_SEPARATORS = "'\u2019\u00a0\u202f"  # thousands separators that are valid with either decimal mark
INTEGER_PATTERN = r"-?[0-9]+"
# At least one thousand with one decimal mark, and a fraction with the other.
AMBIGUOUS_PATTERN = r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}"
REPLACEMENTS = {"^\u2212": "-", "^(?i:true)$": "1", "^(?i:false)$": "0"}
MAX_EXACT_INTEGER = 2**53  # in float64
NOT_A_NUMBER = "is not a number."

# Creates the error for the cell at an index, given a description of the problem.
ErrorFactory = Callable[[int, str], InputError]


def build_plain_pattern(decimal_mark: str) -> str:
    """Return the pattern of a number without thousands separators."""
    mantissa = rf"(?:[0-9]+(?:[{decimal_mark}][0-9]*)?|[{decimal_mark}][0-9]+)"
    return rf"[-+]?(?:{mantissa}(?:[eE][-+]?[0-9]+)?|(?i:inf|infinity|nan))"


def build_number_pattern(decimal_mark: str) -> str:
    """Return the pattern of a number with or without thousands separators."""
    separators = THOUSANDS_SEPARATORS[decimal_mark] + NEUTRAL_SEPARATORS
    grouped = rf"[-+]?[1-9][0-9]{{0,2}}(?:[{separators}][0-9]{{3}})+(?:[{decimal_mark}][0-9]+)?"
    return f"{build_plain_pattern(decimal_mark)}|{grouped}"


_ANY_NUMBER_PATTERN = re.compile(
    f"\u2212?(?:{build_number_pattern('.')}|{build_number_pattern(',')})|(?i:true|false)"
)


def is_number(cell: str) -> bool:
    """Return whether the cell is a boolean, or a number with either decimal mark."""
    return _ANY_NUMBER_PATTERN.fullmatch(cell) is not None


def get_missing_tokens(options: Options) -> tuple[str, ...]:
    """Return the default tokens and those of the option `missing`. Raises `InputError` if one is a number."""
    tokens = options.get("missing", "").split("+")
    for token in tokens:
        if is_number(token):  # compared as text, -9999 would not match -9999.0
            raise InputError(
                f"The option missing takes text. For a number, pass {format_setting('nodata', token)}."
            )
    return (*MISSING_TOKENS, *tokens)


class NumberParser:
    """Converts the batches of one table, and keeps the decimal mark that earlier batches established."""

    def __init__(self, options: Options, may_be_localized: bool) -> None:
        self.decimal_mark = parse_choice(options, "decimal", DECIMAL_MARKS)
        self.rounding_error: InputError | None = None  # to be raised if the table's dtype becomes a float
        self._is_mark_explicit = self.decimal_mark is not None
        self._may_be_localized = may_be_localized
        self._missing_tokens = pa.array(get_missing_tokens(options))

    def normalize_cells(self, cells: pa.Array) -> pa.Array:
        """Return the cells as stripped strings, with null for missing values."""
        cells = pc.utf8_trim_whitespace(cells.cast(pa.string()))
        is_missing = pc.is_in(cells, self._missing_tokens)
        return pc.if_else(is_missing, None, cells) if is_missing.true_count else cells

    def parse_cells(self, cells: pa.Array, make_error: ErrorFactory) -> Array:
        """Return the cells as numbers, with NaN if missing. Raises `make_error(...)` for an invalid cell."""
        if pa.types.is_primitive(cells.type):
            numbers = cells.cast(pa.uint8()) if pa.types.is_boolean(cells.type) else cells
        else:
            cells = cells.cast(pa.string())
            numbers = self._cast_plain(cells)
            if numbers is None:
                cells = self.normalize_cells(cells)
                numbers = self._cast_plain(cells)
            if numbers is None:
                if not _match_all(cells, INTEGER_PATTERN):
                    cells = self._delocalize_cells(cells, make_error)
                numbers = _cast_validated(cells)
        values: Array = numbers.to_numpy(zero_copy_only=False)  # null becomes NaN
        if self.rounding_error is None and values.itemsize == 8 and not pa.types.is_floating(cells.type):
            self.rounding_error = _find_rounding_error(cells, values, make_error)
        return values

    def _cast_plain(self, cells: pa.Array) -> pa.Array | None:
        """The fast path, without pattern matching. Return None if it does not apply.

        Among strings of only digits, signs, the decimal mark and exponents, Arrow casts only valid numbers.
        """
        text = cells.drop_null()
        if not len(text):
            return None
        offsets = np.frombuffer(text.buffers()[1], np.int32, len(text) + 1, 4 * text.offset)
        if (offsets[1:] == offsets[:-1]).any():  # an empty cell
            return None
        non_digits = text.buffers()[2][offsets[0] : offsets[-1]].to_pybytes().translate(None, b"-0123456789")
        if self.decimal_mark:
            allowed_characters = f"{self.decimal_mark}eE+"
        else:
            allowed_characters = "" if self._may_be_localized else ".eE"
        if non_digits.translate(None, allowed_characters.encode()):
            return None
        if b"," in non_digits:
            cells = pc.replace_substring(cells, ",", ".")
        try:
            numbers = cells.cast(pa.float64() if non_digits else pa.int64())
        except pa.ArrowInvalid:
            return None
        if b"." in non_digits:
            self.decimal_mark = "."
        return numbers

    def _delocalize_cells(self, cells: pa.Array, make_error: ErrorFactory) -> pa.Array:
        """Validate the cells, and rewrite them with a decimal point and no thousands separators."""
        if self.decimal_mark and _match_all(cells, build_plain_pattern(self.decimal_mark)):
            return cells if self.decimal_mark == "." else pc.replace_substring(cells, ",", ".")
        original_cells = cells
        for pattern, replacement in REPLACEMENTS.items():
            cells = pc.replace_substring_regex(cells, pattern, replacement)
        is_valid = {mark: _match_cells(cells, build_number_pattern(mark)) for mark in ".,"}

        def reject_cells(is_invalid: pa.Array, problem: str) -> None:
            index = pc.index(is_invalid, True).as_py()
            if index >= 0:
                raise make_error(index, f"{quote_cell(original_cells[index].as_py())} {problem}")

        reject_cells(pc.invert(pc.or_(*is_valid.values())), NOT_A_NUMBER)
        if not self.decimal_mark:
            first_unambiguous = pc.index(pc.xor(*is_valid.values()), True).as_py()
            if first_unambiguous >= 0:
                self.decimal_mark = "." if is_valid["."][first_unambiguous].as_py() else ","
        mark = self.decimal_mark or "."
        reject_cells(pc.invert(is_valid[mark]), f"does not fit the table's decimal mark, which is '{mark}'.")
        if not self._is_mark_explicit:
            ambiguous_marks = (
                ".," if self._may_be_localized and not self.decimal_mark else THOUSANDS_SEPARATORS[mark]
            )
            reject_cells(
                pc.and_(
                    _match_cells(cells, AMBIGUOUS_PATTERN),
                    pc.match_substring_regex(cells, f"[{ambiguous_marks}]"),
                ),
                "may have a decimal mark or a thousands separator. Specify decimal=point or decimal=comma.",
            )
        cells = pc.replace_substring_regex(
            cells, rf"^\+|[{THOUSANDS_SEPARATORS[mark]}{NEUTRAL_SEPARATORS}]", ""
        )
        if pc.match_substring(cells, mark).true_count:
            self.decimal_mark = mark  # a later batch must not contradict a cell that is already converted
        return pc.replace_substring(cells, ",", ".")


def _find_rounding_error(cells: pa.Array, values: Array, make_error: ErrorFactory) -> InputError | None:
    """Return the error for the first integer that float64 cannot represent exactly, if there is one."""
    large_indices = np.flatnonzero((values >= MAX_EXACT_INTEGER) | (values <= -MAX_EXACT_INTEGER))
    for index, text in zip(
        large_indices, cells.take(large_indices).cast(pa.string()).to_pylist(), strict=True
    ):
        if text.lstrip("+-").isdigit() and f"{abs(float(text)):.0f}" != text.lstrip("+-0"):
            return make_error(
                int(index), f"{quote_cell(text)} would be rounded, because the table's dtype is float64."
            )
    return None


def _match_cells(cells: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(cells, f"^(?:{pattern})$")


def _match_all(cells: pa.Array, pattern: str) -> bool:
    # A trial cast is no substitute: Arrow reads 0xFFFFFFFFFFFFFFFF as -1, and a failing cast is slow.
    return not any(_match_cells(part, pattern).false_count for part in (cells[:100], cells))


def _cast_validated(cells: pa.Array) -> pa.Array:
    if _match_all(cells, INTEGER_PATTERN):
        with suppress(pa.ArrowInvalid):  # a value overflows int64
            return cells.cast(pa.int64())
    return cells.cast(pa.float64())
