"""The fast path of `NumberParser` must give the same results as its pattern-matching path."""

import random
import re
from itertools import product

import pyarrow as pa
import pytest

from workloads.data.readers.tables.numbers import NumberParser, build_plain_pattern
from workloads.errors import InputError

CELLS = ["1", "-0", "007", "1.5", "1.234", "-.5", "2.", "1e3", "1E+3", "+4", "1,5", "1,234", "", " 3", "NA"]
CELLS += ["-", ".", "e", "1-2", "0x1F", "inf", "true", "1e999", str(2**53 + 1), str(2**63), None]


def parse_batches(batches, options, may_be_localized=False):
    parser = NumberParser(options, may_be_localized)
    try:
        # Each batch is a slice of a longer array, so its buffers have a nonzero offset.
        parts = (pa.array(["1.5e3", *cells, "x"])[1:-1] for cells in batches)
        arrays = [
            parser.parse_cells(part, lambda index, message: InputError(f"{index} {message}"))
            for part in parts
        ]
    except InputError as error:
        return str(error)
    return (
        [(array.dtype, repr(array.tolist())) for array in arrays],
        parser.decimal_mark,
        str(parser.rounding_error),
    )


def test_fast_path_accepts_exactly_the_plain_pattern():
    parser = NumberParser({"decimal": "point"}, may_be_localized=False)
    for length in range(1, 6):
        for text in map("".join, product("1-+.e", repeat=length)):
            actual = parser._cast_plain(pa.array([text]))
            if re.fullmatch(build_plain_pattern("."), text):
                assert actual.to_pylist() == [float(text)], text
            else:
                assert actual is None, text


@pytest.mark.parametrize("options", [{}, {"decimal": "point"}, {"decimal": "comma"}, {"missing": "-+."}])
def test_fast_path_and_pattern_path_agree(options, monkeypatch):
    rng = random.Random(0)
    tables = [
        ([rng.choices(CELLS[: rng.choice([3, 10, 30])], k=2) for _ in range(3)], options, rng.random() < 0.3)
        for _ in range(100)
    ]
    fast_path_results = [parse_batches(*table) for table in tables]
    monkeypatch.setattr(NumberParser, "_cast_plain", lambda self, cells: None)
    assert fast_path_results == [parse_batches(*table) for table in tables]
