"""Splitting a byte stream that arrives in arbitrary chunks into lines."""


class LineBuffer:
    """Holds an incomplete last line until its newline arrives."""

    def __init__(self) -> None:
        self._partial_line = b""

    def split_lines(self, chunk: bytes) -> list[bytes]:
        """Return the lines that `chunk` completes, without their newlines."""
        *lines, self._partial_line = (self._partial_line + chunk).split(b"\n")
        return lines
