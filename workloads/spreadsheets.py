"""Escaping CSV cells and headers, so that a spreadsheet does not evaluate text as a formula."""

import re
from numbers import Number
from typing import Any

# Leading apostrophes are skipped, so that text which already has one is escaped too and can be restored.
FORMULA = re.compile(r"'*(\s*[=+\-@]|\t)")
# Such text is harmless, and an array that mixes text and numbers holds its numbers as text.
NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)


def escape_formula(value: Any) -> Any:
    """Prefix an apostrophe if the value's text starts like a formula. Other values are returned unchanged."""
    if isinstance(value, Number):
        return value
    text = str(value)
    # Python before 3.13 leaves a lone carriage return unquoted, and a spreadsheet starts a new row there.
    if "\r" in text:
        value = text = text.replace("\r\n", "\n").replace("\r", "\n")
    return f"'{text}" if FORMULA.match(text) and not NUMBER.fullmatch(text) else value


def unescape_formula(value: Any) -> Any:
    """Remove the apostrophe that `escape_formula` added."""
    if isinstance(value, str) and value.startswith("'") and FORMULA.match(value):
        return value[1:]
    return value
