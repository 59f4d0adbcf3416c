import struct
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

from workloads.data.readers.images.base import ImageFile
from workloads.data.readers.images.tiff import is_stack
from workloads.errors import InputError

STACK = np.random.default_rng(0).integers(0, 2**16, (6, 5, 7), np.uint16)
STACK_8_BIT = (STACK >> 8).astype(np.uint8)


@pytest.fixture
def read_images(read_images):
    """Read the current directory, because a single TIFF in a directory is never detected as a scene."""
    return lambda options="": read_images(f".:{options}" if options else ".")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"metadata": None, "byteorder": ">"},
        {"bigtiff": True, "tile": (16, 16)},
        {"imagej": True},
        {"imagej": True, "truncate": True, "byteorder": ">"},
        {"truncate": True},
        {"ome": True},
        {"compression": "lzw", "predictor": True},
        *({"compression": name} for name in ("zlib", "packbits", "zstd", "lzma", "jpeg2000")),
    ],
    ids=str,
)
def test_stack_layouts_and_compressions(open_images, options):
    tifffile.imwrite("a.tif", STACK, **options)
    array = open_images("a.tif")
    assert (array.shape, array.dtype, is_stack(ImageFile.from_path(Path("a.tif")))) == (
        STACK.shape,
        np.uint16,
        True,
    )
    assert array.read(np.s_[2:6, 1:5, 0:3]).tolist() == STACK[2:, 1:, :3].tolist()


@pytest.mark.parametrize("mode", ["L", "LA", "RGB", "RGBA", "P"])
def test_pillow_grey_is_the_same_in_every_mode(read_images, mode):
    first, *rest = (Image.fromarray(image).convert(mode) for image in STACK_8_BIT)
    first.save("a.tif", save_all=True, append_images=rest, compression="tiff_lzw")
    assert read_images().tolist() == STACK_8_BIT.tolist()


@pytest.mark.parametrize(("imagej", "expected"), [(True, STACK_8_BIT[0]), (False, 255 - STACK_8_BIT[0])])
def test_palette_is_applied_except_in_imagej(read_images, imagej, expected):
    reversed_grey = np.tile(np.arange(255, -1, -1, dtype=np.uint16) * 257, (3, 1))
    tifffile.imwrite("a.tif", STACK_8_BIT[0], colormap=reversed_grey, imagej=imagej)
    assert read_images().tolist() == [expected.tolist()]


@pytest.mark.parametrize("flavour", ["imagej", "ome"])
def test_channels_are_noted(open_images, flavour):
    tifffile.imwrite("a.tif", STACK.reshape(3, 2, 5, 7), metadata={"axes": "ZCYX"}, **{flavour: True})
    array = open_images("a.tif")
    assert array.shape == STACK.shape
    assert "several channels" in array.notes[0]


def test_thumbnail_is_skipped(read_images):
    with tifffile.TiffWriter("a.tif") as writer:
        writer.write(STACK[0, :2, :2], subfiletype=1)
        writer.write(STACK[0])
    assert (read_images().tolist(), is_stack(ImageFile.from_path(Path("a.tif")))) == (
        STACK[:1].tolist(),
        False,
    )


def test_mixed_page_sizes_require_the_size_option(read_images):
    for image in (STACK[0], STACK[1].T, STACK[2]):
        tifffile.imwrite("a.tif", image, append=True)
    with pytest.raises(InputError, match=r"a\.tif is 7 x 5 .* 2 of 3 .*size=5x7,dtype=uint16"):
        read_images()
    assert read_images("size=5x7").tolist() == STACK[[0, 2]].tolist()


@pytest.mark.parametrize(
    "options", [{"metadata": None}, {"imagej": True, "truncate": True}, {"compression": "lzw"}]
)
def test_truncation_never_yields_a_shorter_stack(read_images, options):
    tifffile.imwrite("a.tif", STACK[:2], **options)
    content = Path("a.tif").read_bytes()
    rejection_count = 0
    for length in range(3, len(content), 17):
        Path("a.tif").write_bytes(content[:length])
        try:
            assert read_images().tolist() == STACK[:2].tolist()  # only unused bytes were removed
        except InputError:
            rejection_count += 1
    assert rejection_count > 15


def test_several_truncated_series_are_rejected(read_images):
    with tifffile.TiffWriter("a.tif") as writer:
        for _ in range(2):
            writer.write(STACK, truncate=True)
    with pytest.raises(InputError, match="without a page for each image"):
        read_images()


def test_page_loop_is_rejected(read_images):
    tifffile.imwrite("a.tif", STACK, metadata=None)
    with tifffile.TiffFile("a.tif") as tiff:
        next_page_offset = tiff.pages.next_page_offset
        first_page_offset = tiff.pages.first.offset
    with Path("a.tif").open("r+b") as file:
        file.seek(next_page_offset)
        file.write(struct.pack("<I", first_page_offset))
    with pytest.raises(InputError, match="loop"):
        read_images()


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        (STACK_8_BIT[..., :3], {"photometric": "rgb"}, "in colour"),
        (STACK_8_BIT[:3], {"photometric": "rgb", "planarconfig": "separate"}, "in colour"),
        (STACK_8_BIT[..., :4], {"photometric": "separated"}, "colour space"),
        (STACK, {"photometric": "minisblack", "planarconfig": "contig"}, "7 bands"),
        (STACK_8_BIT, {"description": "SerialEMCCD: 4 bits packed"}, "two pixels to a byte"),
        (STACK.astype(np.complex64), {}, "real numbers"),
        (STACK[0], {"extratags": [(42113, "s", 0, str(STACK[0, 1, 1]))]}, "no-data"),
    ],
)
def test_non_grey_images_are_rejected(read_images, values, options, message):
    tifffile.imwrite("a.tif", values, **options)
    with pytest.raises(InputError, match=rf"a\.tif .*{message}"):
        read_images()
