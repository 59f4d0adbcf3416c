import hashlib
import os
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import mrcfile
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy.io import savemat

from workloads.data import prepare
from workloads.data.selection import Selection
from workloads.data.sources import open_source
from workloads.errors import InputError

CUBE = np.arange(24, dtype=np.int16).reshape(2, 3, 4)


@pytest.fixture
def cube(tmp_path):
    np.save(tmp_path / "cube.npy", CUBE)
    return open_source("cube.npy", kind="scene", base=tmp_path)


def replace_read(source, read):
    return replace(source, values=replace(source.values, read=read))


@settings(derandomize=True, deadline=None, database=None, max_examples=80)
@given(
    array=arrays(
        st.sampled_from(["?", "u1", ">i2", "<u8", ">i8", "<f2", ">f4", "<f8"]),
        array_shapes(min_dims=3, max_dims=3, max_side=5),
        elements={"allow_nan": False, "allow_infinity": False},
        fill=st.nothing(),
    ),
    order=st.sampled_from("CF"),
    kind=st.sampled_from(["scene", "images"]),
    view=st.sampled_from(["rows", "images"]),
    max_bytes=st.integers(1, 200),
)
def test_blocks_contain_exactly_the_items(tmp_path_factory, load_items, array, order, kind, view, max_bytes):
    directory = tmp_path_factory.mktemp("case")
    np.save(directory / "a.npy", array.copy(order))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("workloads.data.prepare.BLOCK_BYTES", max_bytes)
        patch.setattr("workloads.data.lazy_array.WINDOW_BYTES", max_bytes // 2)
        source = open_source("a.npy", kind=kind, base=directory, selection=Selection(nodata="none"))
        dataset = prepare.prepare_dataset(source, view, directory)
        assert prepare.prepare_dataset(source, view, directory) == dataset
    expected = {
        ("scene", "rows"): [spectrum.tolist() for row in array for spectrum in row],
        ("scene", "images"): [array[:, :, band].tolist() for band in range(array.shape[2])],
        ("images", "rows"): [image.ravel().tolist() for image in array],
        ("images", "images"): array.tolist(),
    }[kind, view]
    assert load_items(dataset).tolist() == expected
    assert [dataset.minimum, dataset.maximum] == [min(array.ravel().tolist()), max(array.ravel().tolist())]
    assert type(dataset.maximum) is (float if array.dtype.kind == "f" else int)
    for block in dataset.blocks:
        path = dataset.get_path(block.checksum)
        values = np.load(path)
        assert hashlib.sha256(path.read_bytes()).hexdigest() == block.checksum
        assert values.tolist() == expected[block.start : block.stop]
        assert values.dtype == dataset.dtype == array.dtype.name.replace("bool", "uint8")
        assert values.flags.c_contiguous
        assert values.nbytes <= max_bytes or len(values) == 1


@pytest.mark.parametrize("kind", ["scene", "images"])
@pytest.mark.parametrize("view", ["rows", "images"])
def test_blocks_are_independent_of_the_file_format(
    tmp_path, save_v73, prepare_dataset, set_block_bytes, kind, view
):
    set_block_bytes(20)
    np.save(tmp_path / "c.npy", CUBE)
    np.save(tmp_path / "f.npy", CUBE.astype(">i2", order="F"))
    savemat(tmp_path / "v5.mat", {"x": CUBE}, do_compression=True)
    save_v73(tmp_path / "v73.mat", {"x": CUBE})
    mrcfile.write(tmp_path / "a.mrc", CUBE.astype(">i2"))
    names = ["c.npy", "f.npy", "v5.mat", "v73.mat"]
    if kind == "images":
        names.append("a.mrc")
    (blocks,) = {prepare_dataset(name, view, kind=kind).blocks for name in names}
    assert len(blocks) > 1


def test_cache_is_reused_after_home_is_moved(cube, home):
    first = prepare.prepare_dataset(cube, "rows", home)
    moved = home.rename(home.with_name("moved"))
    second = prepare.prepare_dataset(
        replace_read(cube, lambda slices: pytest.fail("the source was read")), "rows", moved
    )
    assert second == replace(first, directory=moved / "blocks")


@pytest.mark.parametrize("pattern", ["blocks/*", "datasets/*"])
@pytest.mark.parametrize("corrupt", [os.unlink, lambda path: path.write_bytes(path.read_bytes()[:-1] + b"!")])
def test_missing_or_corrupt_cache_files_are_rebuilt(
    cube, home, load_items, set_block_bytes, pattern, corrupt
):
    set_block_bytes(24)
    first = prepare.prepare_dataset(cube, "rows", home)
    corrupt(next(home.glob(pattern)))
    assert prepare.prepare_dataset(cube, "rows", home) == first
    assert load_items(first).tolist() == CUBE.reshape(6, 4).tolist()


def test_modification_with_the_same_size_and_mtime_is_detected(tmp_path, prepare_dataset):
    for value in range(5):
        np.save(tmp_path / "a.npy", [[value]])
        os.utime(tmp_path / "a.npy", (1, 1))
        assert prepare_dataset("a.npy").maximum == value


def test_kind_and_view_are_part_of_the_cache_key(cube, prepare_dataset, load_items):
    shapes = [
        load_items(prepare_dataset("cube.npy", view, kind=kind)).shape
        for kind in ("scene", "images")
        for view in ("rows", "images")
    ]
    assert shapes == [(6, 4), (4, 2, 3), (2, 12), (2, 3, 4)]


def test_file_modified_during_read_is_rejected(tmp_path, cube, home):
    def read(slices):
        np.save(tmp_path / "cube.npy", CUBE + 1)
        return cube.values.read(slices)

    with pytest.raises(InputError, match="changed after it was opened"):
        prepare.prepare_dataset(replace_read(cube, read), "rows", home)
    assert not list(home.glob("datasets/*"))


def test_interrupted_write_leaves_no_partial_file(cube, home, monkeypatch):
    def raise_interrupt(path):
        raise KeyboardInterrupt

    monkeypatch.setattr("workloads.data.cache.compute_checksum", raise_interrupt)
    with pytest.raises(KeyboardInterrupt):
        prepare.prepare_dataset(cube, "rows", home)
    (completed_scan,) = home.glob("*/*")
    assert (completed_scan.parent.name, completed_scan.read_text()) == ("surveys", '{"sentinels": []}')


def test_concurrent_preparations_give_the_same_dataset(cube, home, set_block_bytes):
    set_block_bytes(8)
    with ThreadPoolExecutor(4) as pool:
        (dataset,) = set(pool.map(lambda _: prepare.prepare_dataset(cube, "rows", home), range(4)))
    assert {path.stem for path in dataset.directory.iterdir()} == set(dataset.checksums)


def test_insufficient_disk_space_is_rejected(prepare_dataset, home, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda path: SimpleNamespace(free=10**8))
    with pytest.raises(InputError, match=r"needs about 163 MB .* 100 MB are free"):
        prepare_dataset("synthetic-scene")
    assert not list(home.glob("*/*"))


def test_unwritable_home_is_rejected(cube, home):
    home.touch()
    with pytest.raises(InputError, match=r"scan of cube\.npy cannot be cached in"):
        prepare.prepare_dataset(cube, "rows", home)
    with pytest.raises(InputError, match="cannot be prepared in"):
        prepare.prepare_dataset(replace(cube, selection=Selection(nodata="none")), "rows", home)


@pytest.mark.slow
@pytest.mark.parametrize("view", ["rows", "images"])
@pytest.mark.parametrize(
    "spec", ["c.npy", "f.npy", "a.mat", "a.mrc", "synthetic-particles:height=128,width=128"]
)
def test_peak_memory_is_a_few_blocks(tmp_path, home, save_v73, set_block_bytes, monkeypatch, spec, view):
    set_block_bytes(2**20)
    monkeypatch.setattr("workloads.data.sentinels.WINDOW_BYTES", 2**20)
    array = np.ones((200, 200, 200), np.int16)
    save = {
        "c.npy": lambda path: np.save(path, array),
        "f.npy": lambda path: np.save(path, array.T),
        "a.mat": lambda path: save_v73(path, {"x": array}),
        "a.mrc": lambda path: mrcfile.write(path, array),
    }
    if spec in save:
        save[spec](tmp_path / spec)
    tracemalloc.start()
    try:
        prepare.prepare_dataset(open_source(spec, default_kind="scene", base=tmp_path), view, home)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 5 * 2**20
