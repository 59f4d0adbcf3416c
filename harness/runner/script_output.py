"""Reading the numbers that a script records, and the text that its judge gets, from its standard output."""

import os
import re
from collections.abc import Iterable
from typing import BinaryIO

from workloads.contract import Wrong

RECORD_PREFIX = b"sparksweep:"
STDOUT_KEY = "stdout"
MAX_OUTPUT_BYTES = 2**24
MAX_RECORDED_NUMBERS = 100


def parse_recorded_numbers(lines: Iterable[bytes]) -> dict[str, int | float]:
    """Return the numbers in lines such as `sparksweep: rows=150 loss=0.3`. A name keeps its last value.

    Raises Wrong if such a line is malformed.
    """
    numbers: dict[str, int | float] = {}
    for line in lines:
        if line.startswith(RECORD_PREFIX):
            assignments = line.removeprefix(RECORD_PREFIX).decode(errors="replace").split()
            numbers.update(map(_parse_assignment, assignments))
            if len(numbers) > MAX_RECORDED_NUMBERS:
                raise Wrong(f"the script recorded more than {MAX_RECORDED_NUMBERS} different names")
    return numbers


def read_output_tail(file: BinaryIO) -> str:
    """Return the last MAX_OUTPUT_BYTES of `file` as text."""
    file.seek(max(0, file.seek(0, os.SEEK_END) - MAX_OUTPUT_BYTES))
    return file.read().decode(errors="replace")


def _parse_assignment(text: str) -> tuple[str, int | float]:
    name, _, value = text.partition("=")
    try:
        if not name.isidentifier() or name == STDOUT_KEY:
            raise ValueError(name)
        return name, int(value) if re.fullmatch(r"[+-]?\d{1,18}", value) else float(value)
    except ValueError:
        raise Wrong(
            f"the script printed {text[:60]!r} after `sparksweep:`. Write NAME=NUMBER, where NAME is an "
            f"identifier other than {STDOUT_KEY}"
        ) from None
