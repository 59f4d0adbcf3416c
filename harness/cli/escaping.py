"""Escaping the control characters that plans, data, result sets and servers could send to the terminal."""

import re
from typing import Any, TextIO

# C0 except tab and newline, DEL, C1, and the bidirectional overrides, which can reorder digits.
CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def escape_controls(text: str) -> str:
    r"""Replace each control character by its Python escape, such as `\x1b`."""
    return CONTROL_CHARACTER.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


class EscapingStream:
    """Wraps stdout or stderr, and escapes everything that is written to it."""

    def __init__(self, stream: TextIO) -> None:
        self.raw_stream = stream

    def write(self, text: str) -> int:
        self.raw_stream.write(escape_controls(text))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.raw_stream, name)
