import gzip
import shutil
import struct
import tarfile
import zlib
from io import BytesIO
from pathlib import Path
from types import SimpleNamespace
from zipfile import ZIP_DEFLATED, ZipFile

import mrcfile
import numpy as np
import pytest
from PIL import Image

from workloads.errors import InputError

READERS = "workloads.data.readers"
ARCHIVES = ["set.zip", "set.tar.gz", "set.tar"]
IGNORED_FILES = dict.fromkeys([".DS_Store", "._p1.png", "__MACOSX/p1.png", "README.md", "Thumbs.db"], b"text")


def encode_image(value, image_format="PNG", size=(2, 3), dtype=np.uint16):
    content = BytesIO()
    Image.fromarray(np.full(size, value, dtype)).save(content, image_format)
    return content.getvalue()


def write_files(name, files):
    """Write `files` to the archive or directory that `name` refers to."""
    if name.endswith(".zip"):
        with ZipFile(name, "w", ZIP_DEFLATED) as archive:
            for member, content in files.items():
                archive.writestr(member, content)
    elif ".tar" in name:
        with tarfile.open(name, "w:gz" if name.endswith(".gz") else "w") as archive:
            for member, content in files.items():
                entry = tarfile.TarInfo(member)
                entry.size = len(content)
                archive.addfile(entry, BytesIO(content))
    else:
        for member, content in files.items():
            path = Path(name.partition("/")[0], member)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)


@pytest.fixture
def read_first_pixels(read_images):
    return lambda spec: read_images(spec)[:, 0, 0].tolist()


@pytest.mark.parametrize("name", ["set", "set/*", *ARCHIVES])
@pytest.mark.parametrize("image_format", ["PNG", "TIFF"])
def test_files_are_in_natural_order_and_metadata_files_are_ignored(
    read_first_pixels, open_images, name, image_format
):
    write_files(
        name,
        {f"p{number}.{image_format}": encode_image(number * 300, image_format) for number in (10, 1, 2)}
        | IGNORED_FILES,
    )
    assert (read_first_pixels(name), open_images(name).notes) == ([300, 600, 3000], ())


@pytest.mark.parametrize("name", ["stacks", "stacks/*.mrcs", "stacks.zip", "stacks.tar.gz"])
def test_slices_across_stacks_match_the_concatenation(open_images, monkeypatch, name):
    for module in ("images.stack", "containers"):
        monkeypatch.setattr(f"{READERS}.{module}.WINDOW_BYTES", 100)
    rng = np.random.default_rng(1)
    stacks = [rng.integers(-999, 999, (count, 4, 5), np.int16) for count in rng.integers(1, 6, 12)]
    files = {}
    for number in rng.permutation(12):
        mrcfile.write("one.mrcs", stacks[number], overwrite=True)
        files[f"s{number}.mrcs"] = Path("one.mrcs").read_bytes()
    write_files(name, files)
    array = open_images(name)
    expected = np.concatenate(stacks)
    assert array.shape == expected.shape
    for _ in range(20):
        slices = tuple(slice(*sorted(rng.choice(length + 1, 2, replace=False))) for length in array.shape)
        np.testing.assert_array_equal(array.read(slices), expected[slices])


def test_glob_below_directory_with_glob_characters(read_first_pixels):
    write_files(
        "run[1]",
        {
            "d10/a.png": encode_image(3),
            "d2/b.png": encode_image(2),
            "d2/a.png": encode_image(1),
            "d2/e/a.png": encode_image(9),
        },
    )
    assert read_first_pixels("run[1]/*/*.png") == [1, 2, 3]
    assert read_first_pixels("run[1]/**/a.png:size=2x3") == [1, 9, 3]
    with pytest.raises(InputError, match=r"nothing in .*run\[1\] matches '\*.tif'"):
        read_first_pixels("run[1]/*.tif")
    with pytest.raises(InputError, match=r"read all 2 directories with '.*run\[1\]/\*/\*'"):
        read_first_pixels("run[1]")


def test_symlinked_directory_does_not_duplicate_images(read_first_pixels):
    write_files("jobs", {"job1/a.png": encode_image(1), "job2/a.png": encode_image(2)})
    Path("jobs/best").symlink_to("job2")
    assert (read_first_pixels("jobs/**/*.png"), read_first_pixels("jobs/b*/*.png")) == ([1, 2], [2])


@pytest.mark.parametrize("name", ARCHIVES[:2])
def test_archive_with_several_directories_requires_files_option(read_first_pixels, name):
    write_files(
        name,
        {
            "top/raw/1.png": encode_image(1),
            "top\\masks\\1.png": encode_image(2),
            "./logo.png": encode_image(3),
        },
    )
    with pytest.raises(InputError, match=r"3 directories: \./, top/masks/, top/raw/.*files=top/masks/\*"):
        read_first_pixels(name)
    assert [read_first_pixels(f"{name}:files={files}") for files in ("raw/*", "./*", "*")] == [
        [1],
        [3],
        [3, 2, 1],
    ]


def test_changed_options_reuse_the_unpacked_archive(read_first_pixels, monkeypatch):
    write_files("set.tar.gz", {"1.png": encode_image(1), "2.png": encode_image(2)})
    read_first_pixels("set.tar.gz")
    monkeypatch.delattr("gzip.open")
    assert read_first_pixels("set.tar.gz:files=2*") == [2]


def test_mixed_sizes_and_depths_require_options(read_first_pixels, open_images):
    mismatched = {"0.png": encode_image(9, size=(3, 2)), "3.png": encode_image(3, dtype=np.uint8)}
    write_files("set", {"1.png": encode_image(1), "2.png": encode_image(2)} | mismatched)
    with pytest.raises(InputError, match=r"0\.png is 3 x 2 .* 2 of 4 are 2 x 3 .*size=2x3,dtype=uint16"):
        open_images("set")
    with pytest.raises(InputError, match=r"3\.png is 2 x 3 at 8 bits"):
        open_images("set:size=2x3")
    with pytest.raises(InputError, match=r"no image of that size.* 1 of 3 x 2"):
        open_images("set:size=9x9")
    with pytest.raises(InputError, match="size=420x420, not 'big'"):
        open_images("set:size=big")
    assert read_first_pixels("set:size=2x3,dtype=uint16") == [1, 2]
    assert "2 of 4 images" in open_images("set:size=2x3,dtype=uint16").notes[0]


def test_mixed_formats_select_png_only_if_it_is_the_majority(read_first_pixels, open_images):
    write_files("set", {"a.tif": encode_image(1, "TIFF"), "a.png": encode_image(2)})
    with pytest.raises(InputError, match=r"1 PNG and 1 TIFF.*files=\*\."):
        open_images("set")
    assert read_first_pixels("set:files=*.tif") == [1]
    write_files("set", {"b.png": encode_image(3), "c.jpg": b""})
    assert (read_first_pixels("set"), open_images("set").notes) == (
        [2, 3],
        ("Only PNG files are read, not a.tif, c.jpg.",),
    )


@pytest.mark.parametrize("name", ["set", *ARCHIVES[:2]])
@pytest.mark.parametrize(
    ("files", "message"),
    [
        (IGNORED_FILES, r"no PNG, TIFF or MRC images\. It holds README"),
        ({"1.png": encode_image(1), "2.png": b""}, r"2\.png.* is empty"),
        ({"1.png": encode_image(1), "2.png": encode_image(2)[:-20]}, r"2\.png.*truncated"),
    ],
)
def test_invalid_file_is_named(read_images, name, files, message):
    write_files(name, files)
    with pytest.raises(InputError, match=message):
        read_images(name)


@pytest.mark.parametrize(("name", "length"), [("set.zip", -30), ("set.tar.gz", -9), ("set.tar", 1024)])
def test_truncated_archive_is_rejected(open_images, name, length):
    write_files(name, {"1.png": encode_image(1), "2.png": encode_image(2)})
    Path(name).write_bytes(Path(name).read_bytes()[:length])
    with pytest.raises(InputError, match=f"{name}.*truncated"):
        open_images(name)


@pytest.mark.parametrize("name", ARCHIVES[:2])
def test_member_names_are_never_used_as_paths(read_first_pixels, tmp_path, home, monkeypatch, name):
    monkeypatch.setattr(f"{READERS}.containers.WINDOW_BYTES", 1)
    write_files(name, {"../../../1.png": encode_image(1), f"{tmp_path}/2.png": encode_image(2)})
    assert sorted(read_first_pixels(f"{name}:files=*")) == [1, 2]
    assert {path.parent for path in tmp_path.rglob("*") if path.is_file() and path.name != name} == {
        home / "spools" / "unpacked"
    }


@pytest.mark.parametrize(("name", "message"), [("2.png", "is a link"), ("1.png", r"1\.png twice")])
def test_tar_links_and_duplicates_are_rejected(open_images, name, message):
    write_files("set.tar", {"1.png": encode_image(1)})
    link = tarfile.TarInfo(name)
    link.type = tarfile.SYMTYPE
    link.linkname = "1.png"
    with tarfile.open("set.tar", "a") as archive:
        archive.addfile(link)
    with pytest.raises(InputError, match=message):
        open_images("set.tar")


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("file_size", 10**9, "past the limit of 200 times"),
        ("file_size", 2 * 10**12, "2,000 GB. The limit is 1,000 GB"),
        ("flag_bits", 1, "password"),
        ("compress_type", 9, "not supported. Unpack it yourself"),
        ("CRC", 0, "damaged"),
    ],
)
def test_invalid_zip_entry_is_rejected(open_images, field, value, message):
    with ZipFile("set.zip", "w") as archive:
        archive.writestr("1.png", encode_image(1))
        setattr(archive.getinfo("1.png"), field, value)
    with pytest.raises(InputError, match=message):
        open_images("set.zip")


def test_corrupt_zip_central_directory_is_rejected(open_images):
    write_files("set.zip", {"1.png": encode_image(1), "2.png": encode_image(2)})
    content = bytearray(Path("set.zip").read_bytes())
    content[content.index(b"PK\x01\x02") + 32] = 128  # the length of the first entry's comment
    Path("set.zip").write_bytes(content)
    with pytest.raises(InputError, match="list of files is incomplete"):
        open_images("set.zip")


def test_gzip_ratio_limit_is_enforced_early(open_images, monkeypatch):
    monkeypatch.setattr(f"{READERS}.unpack.RATIO_EXEMPT_BYTES", 2**20)
    Path("set.tar.gz").write_bytes(gzip.compress(bytes(2**20)) * 1000 + b"never reached")
    with pytest.raises(InputError, match="past the limit of 200 times"):
        open_images("set.tar.gz")


def test_full_disk_is_reported_as_such(open_images, monkeypatch):
    monkeypatch.setattr(f"{READERS}.unpack.RATIO_EXEMPT_BYTES", 0)
    monkeypatch.setattr(shutil, "disk_usage", lambda directory: SimpleNamespace(free=10**6))
    write_files("set.tar.gz", {"1.png": encode_image(1)})
    with pytest.raises(InputError, match=r"1 MB are free.*BENCH_HOME"):
        open_images("set.tar.gz")


def test_oversized_image_is_rejected_from_its_header(open_images):
    header = b"IHDR" + struct.pack(">2I5B", 20_000, 20_000, 8, 0, 0, 0, 0)
    Path("a.png").write_bytes(
        encode_image(1)[:12] + header + struct.pack(">I", zlib.crc32(header)) + encode_image(1)[33:]
    )
    with pytest.raises(InputError, match="20000 x 20000, and the limit"):
        open_images("a.png")
