"""Splitting a text file into blocks of complete lines, and a block into records."""

import csv
import gzip
import io
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import NamedTuple, TextIO

from workloads.errors import InputError

BLOCK_CHARACTERS = 2**22
MAX_LINE_CHARACTERS = 2**23


class TextBlock(NamedTuple):
    """Complete lines of a file, each terminated by LF."""

    text: str
    first_line: int  # counting from 1
    progress: float  # the fraction of the file that has been read, including this block


class Record(NamedTuple):
    """The stripped cells of one row, and the line on which it starts."""

    line: int
    cells: list[str]


def read_blocks(path: Path, encoding: str) -> Generator[TextBlock, None, None]:
    """Yield the blocks of a plain or gzipped file. Raises `InputError` for a bad encoding or long line."""
    file_bytes = path.stat().st_size
    line = 1
    with path.open("rb") as raw_file:
        try:
            stream = gzip.GzipFile(fileobj=raw_file) if path.suffix.lower() == ".gz" else raw_file
            with io.TextIOWrapper(stream, encoding) as file:
                while text := _read_complete_lines(file, line):
                    yield TextBlock(text.removeprefix("\ufeff"), line, raw_file.tell() / file_bytes)
                    line += text.count("\n")
        except LookupError:
            raise InputError(f"There is no text encoding '{encoding}'. Try encoding=cp1252.") from None
        except UnicodeError as error:
            raise InputError(
                f"The file is not {encoding} text ({error}). Specify its encoding: encoding=cp1252 for "
                "Excel's CSV in Western locales, or encoding=utf-16 for Excel's Unicode Text."
            ) from None


def iter_records(block: TextBlock, delimiter: str) -> Iterator[Record]:
    """Parse a block with the `csv` module. Raises `InputError` for an unbalanced quote."""
    lines = io.StringIO(collapse_whitespace(block.text, delimiter))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = block.first_line
    try:
        for cells in reader:
            yield Record(line, [cell.strip() for cell in cells])
            line = block.first_line + reader.line_num
    except csv.Error as error:
        raise InputError(f"Line {line} has a stray quote, or a cell that is too long ({error}).") from None


def collapse_whitespace(text: str, delimiter: str) -> str:
    """If the delimiter is a space, strip each line and replace each run of spaces and tabs by one space."""
    if delimiter != " ":
        return text
    return "\n".join(" ".join(filter(None, line.split(" "))) for line in text.replace("\t", " ").split("\n"))


def skip_to_line(block: TextBlock, line: int) -> TextBlock:
    """Return the part of `block` from line number `line` on."""
    *skipped_lines, text = block.text.split("\n", max(line - block.first_line, 0))
    return TextBlock(text, block.first_line + len(skipped_lines), block.progress)


def _read_complete_lines(file: TextIO, first_line: int) -> str:
    parts = [file.read(BLOCK_CHARACTERS)]
    quote_count = parts[0].count('"')
    extra_characters = 0
    while text := file.readline(MAX_LINE_CHARACTERS):
        if len(text) == MAX_LINE_CHARACTERS:
            line = first_line + sum(part.count("\n") for part in parts)
            raise InputError(f"Line {line} is over the limit of {MAX_LINE_CHARACTERS:,} characters.")
        parts.append(text)
        quote_count += text.count('"')
        extra_characters += len(text)
        # A quoted cell may span lines. The limit ends the search if a quote is never closed.
        if quote_count % 2 == 0 or extra_characters > MAX_LINE_CHARACTERS:
            break
    text = "".join(parts)
    return text if not text or text.endswith("\n") else text + "\n"
