"""LIBSVM (SVMlight) text, as in Spark's examples: each line has a label, then `index:value` pairs."""

import bz2
import gzip
import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np

from workloads.data.lazy_array import LazyArray, wrap_array
from workloads.data.selection import MAX_BANDS
from workloads.errors import InputError

OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open}
SNIFF_BYTES = 2**16
MAX_EXACT_LABEL = 2**53  # labels are parsed as float64

NUMBER = rb"[-+]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?|(?i:nan|inf|infinity))"
LABELS_PATTERN = re.compile(rb"%b(?:,%b)*" % (NUMBER, NUMBER))  # a multilabel file has several
PAIR_PATTERN = re.compile(rb"(?:qid|0|[1-9]\d*):%b" % NUMBER)  # 08:30 is a time of day


class _LineReader:
    """A binary file for scikit-learn that accepts any line ending, and counts the lines that were read."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.read = file.read  # scikit-learn recognises a file by this attribute
        self.line_number = 0

    def __iter__(self) -> Iterator[bytes]:
        for text in self._file:
            for line in text.splitlines():
                self.line_number += 1
                yield line


def is_libsvm(path: Path) -> bool:
    """Return whether the first row with features is in this format. Published files often have no suffix."""
    with _open_binary(path) as file:
        head = file.read(SNIFF_BYTES)
    if len(head) == SNIFF_BYTES:
        head = b"".join(head.rsplit(maxsplit=1)[:-1])  # the last token may be incomplete
    for line in head.splitlines():
        tokens = line.partition(b"#")[0].split()
        if tokens and not LABELS_PATTERN.fullmatch(tokens[0]):
            return False
        if len(tokens) > 1:
            return all(map(PAIR_PATTERN.fullmatch, tokens[1:]))
        if tokens and b"," in tokens[0]:  # a CSV row
            return False
    return False


def open_libsvm(path: Path) -> LazyArray:
    """Load the sparse matrix, and return it as a dense table, with labels if all targets are integers.

    Raises `InputError` for a malformed line, and for a file with no features or more than `MAX_BANDS`.
    """
    from sklearn.datasets import load_svmlight_file

    with _open_binary(path) as file:
        lines = _LineReader(file)
        try:
            matrix, targets = load_svmlight_file(lines)
        except (ValueError, OverflowError) as error:
            raise InputError(
                f"{path} cannot be read as LIBSVM: line {lines.line_number} is not one label followed by "
                f"index:value pairs ({error}). Correct that line."
            ) from error
    if not matrix.nnz:  # scikit-learn would return one column of zeros
        raise InputError(f"{path} has no index:value pairs. If it is a plain table, rename it to .csv.")
    if matrix.shape[1] > MAX_BANDS:
        raise InputError(
            f"{path} has {matrix.shape[1]:,} features. Rows are stored dense, so the limit is {MAX_BANDS:,}."
        )
    table = LazyArray(matrix.shape, matrix.dtype, lambda slices: matrix[slices].toarray())
    if not np.array_equal(targets, np.round(targets)):
        return replace(table, notes=("The targets are not whole numbers, so they are not used as labels.",))
    if (np.abs(targets) >= MAX_EXACT_LABEL).any():
        return replace(table, notes=("A target is 2^53 or more, so the targets are not used as labels.",))
    return replace(table, labels=wrap_array(targets))


@contextmanager
def _open_binary(path: Path) -> Iterator[IO[bytes]]:
    """Open the file, decompressed and positioned after any byte-order mark."""
    with OPENERS.get(path.suffix.lower(), open)(path, "rb") as file:
        if file.read(len(BOM_UTF8)) != BOM_UTF8:
            file.seek(0)
        yield file
