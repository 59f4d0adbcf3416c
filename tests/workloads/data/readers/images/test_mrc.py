import gzip
import struct
from pathlib import Path

import mrcfile
import numpy as np
import pytest

from workloads.errors import InputError

STACK = np.arange(24).reshape(2, 3, 4)
IMOD_STAMP = 1146047817


def write_mrc(name, mode, shape, values, order="<", imod=(0, 0), value_range=(0, 0), label_count=0):
    """Write an MRC file without a map ID or machine stamp."""
    header = bytearray(1024)
    struct.pack_into(f"{order}4i", header, 0, *shape[::-1], mode)
    struct.pack_into(f"{order}2f", header, 76, *value_range)
    struct.pack_into(f"{order}2i", header, 152, *imod)
    struct.pack_into(f"{order}i80s", header, 220, label_count, b"SerialEMCCD: 4 bits packed")
    Path(name).write_bytes(header + values)


@pytest.mark.parametrize("dtype", ["i1", "<i2", ">i2", "<u2", ">u2", "<f2", ">f2", "<f4", ">f4"])
@pytest.mark.parametrize("name", ["a.mrcs", "a.mrc.gz"])
def test_every_standard_mode(read_images, dtype, name):
    stack = (STACK - 9).astype(dtype)
    with mrcfile.new(name, stack, compression="gzip" if name.endswith(".gz") else None) as file:
        file.set_extended_header(np.ones(7, np.uint8))
    values = read_images(name)
    assert (values.dtype.name, values.tolist()) == (stack.dtype.name, stack.tolist())


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ({}, [1, -56]),
        ({"value_range": (-56, 1)}, [1, -56]),
        ({"value_range": (1, 200)}, [1, 200]),
        ({"imod": (IMOD_STAMP, 0)}, [1, 200]),
        ({"imod": (IMOD_STAMP, 1), "value_range": (1, 200)}, [1, -56]),
        ({"imod": (IMOD_STAMP, 16)}, [1, 0, 8, 12]),
        ({"label_count": 1}, [1, 0, 8, 12]),
        ({"label_count": 2}, [1, -56]),
        ({"imod": (0, 16)}, [1, -56]),
    ],
)
def test_mode_0_interpretation_follows_the_header(read_images, open_images, order, header, expected):
    write_mrc("a.mrc", 0, (1, 1, 2), b"\x01\xc8", order, **header)
    assert read_images("a.mrc").tolist() == [[expected]]
    assert any("unsigned" in note for note in open_images("a.mrc").notes) == (200 in expected)


def test_4_bit_rows_of_odd_width_are_padded(read_images):
    write_mrc("a.mrc", 101, (1, 2, 3), b"\x21\x03\x54\x0f")
    assert read_images("a.mrc").tolist() == [[[1, 2, 3], [4, 5, 15]]]


@pytest.mark.parametrize(
    ("mode", "shape", "length", "message"),
    [
        (4, (1, 1, 1), 8, "complex"),
        (16, (1, 1, 1), 3, "colour"),
        (99, (1, 1, 1), 4, "mode '99'"),
        (2, (2, 3, 4), 95, "truncated.* 1,120 bytes, but it has 1,119"),
        (2, (2**31 - 1, 9999, 9999), 4, "truncated"),
        (2, (-1, 1, 1), 4, "damaged"),
        (2, (0, 3, 4), 0, "empty"),
    ],
)
def test_invalid_mrc_is_rejected_on_open(open_images, mode, shape, length, message):
    write_mrc("a.mrc", mode, shape, bytes(length))
    with pytest.raises(InputError, match=rf"a\.mrc.*{message}"):
        open_images("a.mrc")


@pytest.mark.parametrize("corrupt", [lambda data: data[:-9], lambda data: data[:-30] + b"\xff" + data[-29:]])
def test_corrupt_gzip_is_rejected_and_not_cached(open_images, home, corrupt):
    write_mrc("a.mrc", 1, STACK.shape, STACK.astype("<i2").tobytes())
    Path("a.mrc.gz").write_bytes(corrupt(gzip.compress(Path("a.mrc").read_bytes(), compresslevel=0)))
    with pytest.raises(InputError, match=r"a\.mrc\.gz.*truncated, damaged"):
        open_images("a.mrc.gz")
    assert not [path for path in home.rglob("*") if path.is_file()]


def test_replaced_gzip_is_unpacked_again(read_images):
    for stack in (STACK, STACK[:1]):
        mrcfile.new("a.map.gz", stack.astype("i2"), compression="gzip", overwrite=True).close()
        assert read_images("a.map.gz").tolist() == stack.tolist()
