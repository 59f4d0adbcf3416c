"""MAT, MRC and PNG files, from opening to prepared blocks."""

import shutil
import struct
import zlib

import h5py
import mrcfile
import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat
from scipy.sparse import csc_array

from workloads.errors import InputError

CUBE = np.arange(24, dtype=np.int16).reshape(2, 3, 4)
GREY = np.array([[0, 7, 128], [200, 254, 255]], np.uint8)
GREY_16_BIT = np.array([[0, 1, 256], [0x1234, 0xFF00, 0xFFFF]], np.uint16)


@pytest.fixture(params=["v5", "v7.3"])
def save_mat(request, save_v73):
    return savemat if request.param == "v5" else save_v73


@pytest.fixture
def directory(tmp_path):
    (tmp_path / "pngs").mkdir()
    return tmp_path / "pngs"


def save_16_bit_png(path, channels):
    """Pillow cannot write 16-bit images with several channels."""

    def encode_chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    pixels = np.dstack(channels).astype(">u2")
    colour_type = {2: 4, 3: 2, 4: 6}[len(channels)]
    header = struct.pack(">IIBBBBB", pixels.shape[1], pixels.shape[0], 16, colour_type, 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.tobytes() for row in pixels))
    path.write_bytes(
        b"\x89PNG\r\n\x1a\n"
        + encode_chunk(b"IHDR" + header)
        + encode_chunk(b"IDAT" + rows)
        + encode_chunk(b"IEND")
    )


def test_mat_ignores_text_and_scalars(tmp_path, save_mat, prepare_dataset, load_items):
    save_mat(tmp_path / "a.mat", {"cube": CUBE, "note": "from the field", "gain": 2.0})
    dataset = prepare_dataset("a.mat")
    assert (dataset.shape, dataset.dtype) == ((2, 3, 4), "int16")
    assert load_items(dataset)[4].tolist() == [16, 17, 18, 19]


def test_mat_variable_is_selected_by_name(tmp_path, save_mat, prepare_dataset):
    save_mat(tmp_path / "a.mat", {"cube": CUBE, "truth": CUBE[..., 0], "note": "text"})
    with pytest.raises(InputError, match=r"cube \(2 x 3 x 4\), truth \(2 x 3\).*a\.mat:variable=NAME"):
        prepare_dataset("a.mat")
    with pytest.raises(InputError, match="Did you mean 'cube'"):
        prepare_dataset("a.mat:variable=cub")
    with pytest.raises(InputError, match="'note' is char"):
        prepare_dataset("a.mat:variable=note")
    dataset = prepare_dataset("a.mat:variable=cube", labels="a.mat:variable=truth")
    assert dataset.labels().tolist() == [0, 4, 8, 12, 16, 20]
    assert prepare_dataset("a.mat:variable=truth").maximum == 20


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ({"field": CUBE}, r"x \(struct\)"),
        (csc_array(np.eye(2)), "sparse"),
        (csc_array(np.eye(2, dtype=bool)), "sparse"),
        (CUBE * 1j, "complex"),
        (np.zeros((0, 0)), "empty"),
    ],
)
def test_mat_without_real_values_is_rejected(tmp_path, prepare_dataset, value, message):
    savemat(tmp_path / "a.mat", {"x": value})
    with pytest.raises(InputError, match=rf"a\.mat.*{message}"):
        prepare_dataset("a.mat")


def test_empty_v73_array_is_not_read_as_its_dimensions(tmp_path, save_v73, prepare_dataset):
    save_v73(tmp_path / "a.mat", {"x": np.array([0, 3], np.uint64)})
    with h5py.File(tmp_path / "a.mat", "r+") as file:
        file["x"].attrs["MATLAB_empty"] = 1
    with pytest.raises(InputError, match=r"x \(empty\)"):
        prepare_dataset("a.mat")


@pytest.mark.parametrize("name", ["a.npy", "v5.mat", "v73.mat", "a.mrc", "a.png"])
@pytest.mark.parametrize("fraction", [0.1, 0.5, 0.9])
def test_truncated_files_are_rejected(tmp_path, save_v73, prepare_dataset, name, fraction):
    image = np.random.default_rng(0).integers(0, 60_000, (40, 40), np.uint16)
    np.save(tmp_path / "a.npy", image)
    savemat(tmp_path / "v5.mat", {"x": image})
    save_v73(tmp_path / "v73.mat", {"x": image})
    mrcfile.write(tmp_path / "a.mrc", image)
    Image.fromarray(image).save(tmp_path / "a.png")
    content = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(content[: int(len(content) * fraction)])
    with pytest.raises(InputError, match=rf"{name}.*truncated"):
        prepare_dataset(name)


@pytest.mark.filterwarnings("error")
def test_mrc_needs_no_map_id_or_machine_stamp(tmp_path, prepare_dataset, load_items):
    with mrcfile.new(tmp_path / "a.MRCS", CUBE) as file:
        file.set_extended_header(np.ones(10, np.uint8))
        file.header.map = b""
        file.header.machst = 0
    assert load_items(prepare_dataset("a.MRCS", "images", default_kind="scene")).tolist() == CUBE.tolist()


def test_2d_mrc_is_one_image(tmp_path, prepare_dataset, load_items):
    mrcfile.write(tmp_path / "a.mrc", CUBE[1])
    assert load_items(prepare_dataset("a.mrc", "images")).tolist() == [CUBE[1].tolist()]
    with pytest.raises(InputError, match="is of kind 'images'"):
        prepare_dataset("a.mrc", kind="table")


def test_mrc_longer_than_its_header_declares_is_rejected(tmp_path, prepare_dataset):
    with mrcfile.new(tmp_path / "a.mrc", CUBE) as file:
        file.header.nz = 1
    with pytest.raises(InputError, match="only in part"):
        prepare_dataset("a.mrc")


def test_pngs_are_in_natural_order_and_other_files_are_ignored(directory, prepare_dataset, load_items):
    for number, name in [(10, "p10.png"), (2, "p2.PNG"), (1, "p1.png")]:
        Image.fromarray(np.full((2, 3), number, np.uint8)).save(directory / name)
    (directory / "__MACOSX").mkdir()
    for ignored_name in (".DS_Store", "._p1.png", "notes.txt", "__MACOSX/._p1.png"):
        (directory / ignored_name).write_text("not an image")
    assert load_items(prepare_dataset("pngs", "images"))[:, 0, 0].tolist() == [1, 2, 10]
    assert prepare_dataset("pngs/p10.png", "images").shape == (1, 2, 3)


def test_png_directory_takes_precedence_over_dataset_name(directory, prepare_dataset):
    Image.fromarray(GREY).save(directory / "a.png")
    directory.rename(directory.with_name("synthetic-particles"))
    assert prepare_dataset("synthetic-particles").shape == (1, 2, 3)


def test_grey_is_the_same_in_every_png_mode(directory, prepare_dataset, load_items):
    for mode in ("L", "LA", "RGB", "RGBA"):
        Image.fromarray(GREY).convert(mode).save(directory / f"{mode}.png")
    indexed = Image.fromarray(np.arange(6, dtype=np.uint8).reshape(2, 3))
    indexed.putpalette(GREY.repeat(3).tolist())
    indexed.save(directory / "P.png")
    dataset = prepare_dataset("pngs", "images")
    assert (dataset.dtype, load_items(dataset).tolist()) == ("uint8", [GREY.tolist()] * 5)


def test_16_bit_grey_keeps_its_low_bytes_in_every_png_mode(directory, prepare_dataset, load_items):
    opaque = np.full_like(GREY_16_BIT, 0xFFFF)
    Image.fromarray(GREY_16_BIT).save(directory / "L.png")
    save_16_bit_png(directory / "LA.png", [GREY_16_BIT, opaque])
    save_16_bit_png(directory / "RGB.png", [GREY_16_BIT] * 3)
    save_16_bit_png(directory / "RGBA.png", [GREY_16_BIT] * 3 + [opaque])
    dataset = prepare_dataset("pngs", "images")
    assert (dataset.dtype, load_items(dataset).tolist()) == ("uint16", [GREY_16_BIT.tolist()] * 4)


@pytest.mark.parametrize(
    ("pixels", "message"),
    [(GREY.T, "3 x 2 at 8 bits"), (GREY_16_BIT, "16 bits"), (np.dstack([GREY, GREY, GREY // 2]), "colour")],
)
def test_mismatched_png_is_named(directory, prepare_dataset, pixels, message):
    Image.fromarray(GREY).save(directory / "1.png")
    Image.fromarray(pixels).save(directory / "2.png")
    with pytest.raises(InputError, match=rf"2\.png is .*{message}"):
        prepare_dataset("pngs")


def test_colour_in_low_bytes_is_rejected(directory, prepare_dataset):
    save_16_bit_png(directory / "a.png", [GREY_16_BIT, GREY_16_BIT, GREY_16_BIT ^ 1])
    with pytest.raises(InputError, match="colour"):
        prepare_dataset("pngs")


def test_animated_png_is_rejected(directory, prepare_dataset):
    Image.fromarray(GREY).save(directory / "a.png", save_all=True, append_images=[Image.fromarray(~GREY)])
    with pytest.raises(InputError, match="animation"):
        prepare_dataset("pngs")


def test_directory_without_images_suggests_subdirectory(directory, prepare_dataset):
    (directory / "particles").mkdir()
    Image.fromarray(GREY).save(directory / "particles" / "a.png")
    with pytest.raises(InputError, match=r"no PNG, TIFF or MRC images.*Did you mean '.*pngs/particles'"):
        prepare_dataset("pngs")


def test_added_png_invalidates_the_cache(directory, prepare_dataset):
    Image.fromarray(GREY).save(directory / "1.png")
    assert prepare_dataset("pngs").count == 1
    shutil.copy(directory / "1.png", directory / "2.png")
    assert prepare_dataset("pngs").count == 2
