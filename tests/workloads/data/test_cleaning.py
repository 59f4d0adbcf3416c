"""Exclusion of bands and items, and the mapping of the kept items back to the grid."""

import json
from dataclasses import replace
from math import prod

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, TypeAdapter

from tests.workloads.data.scenes import UTM, save_raster
from tests.workloads.engine_driver import WorkloadCase
from workloads.data import prepare
from workloads.data.cleaning import describe_source
from workloads.data.dataset import Dataset
from workloads.data.lazy_array import LazyArray, get_slices_shape, wrap_array
from workloads.data.selection import Selection
from workloads.data.sources import Source, open_source
from workloads.errors import InputError

pytestmark = pytest.mark.usefixtures("skip_clock_tick_wait")

NAN = np.nan
# Band 2 is empty, and one pixel lacks band 3.
SCENE = np.array([[[1, NAN, 10], [2, NAN, NAN], [3, NAN, 10]], [[21, NAN, 10], [22, NAN, 10], [23, NAN, 10]]])
TRUTH = np.array([[4, 9, 0], [9, 9, 9]])


@pytest.fixture
def prepare_array(tmp_path, prepare_dataset):
    def save_and_prepare(values=SCENE, view="rows", kind="scene", labels=None, **settings):
        np.save(tmp_path / "a.npy", values)
        np.save(tmp_path / "labels.npy", labels)
        labels = None if labels is None else "labels.npy"
        return prepare_dataset("a.npy", view, kind=kind, labels=labels, selection=Selection(**settings))

    return save_and_prepare


def test_bands_are_excluded_before_pixels_and_maps_keep_their_shape(prepare_array, load_items):
    data = prepare_array(labels=TRUTH)
    assert load_items(data).tolist() == [[1, 10], [3, 10], [21, 10], [22, 10], [23, 10]]
    assert data.notes == (
        "1 of 3 bands is left out (2): no data at all.",
        "1 of 6 pixels is left out: a value is missing.",
    )
    for copies in (1, 2):
        case = WorkloadCase("kmeans", data.with_copies(copies), init="file", centers=[[0, 10], [20, 10]])
        findings = case.check(case.compute_answer("reference"))
        assert findings.outputs["labels.npy"].tolist() == [[0, -1, 0], [1, 1, 1]] * copies
        assert (findings.recorded["sse"], findings.recorded["hungarian_oa"]) == (4 * copies, 1)


@settings(max_examples=60)
@given(st.integers(0, 2**32), st.sampled_from(["rows", "images"]), st.integers(8, 300), st.data())
def test_kept_items_match_a_naive_filter(tmp_path_factory, load_items, seed, view, max_bytes, draw):
    rng = np.random.default_rng(seed)
    shape = tuple(rng.integers(1, 6, 3).tolist())
    cube = rng.normal(size=shape)
    truth = rng.integers(0, 3, shape[:2])
    cube[rng.random(shape) < 0.06] = rng.choice([NAN, np.inf, -7])
    cube[: rng.integers(0, shape[0] + 1), :, rng.integers(shape[2])] = -7  # a band with leading no-data
    bad_bands, dropped_bands = (np.flatnonzero(rng.random(shape[2]) < 0.15).tolist() for _ in range(2))
    settings = {key: draw.draw(st.none() | st.integers(1, 4)) for key in ("every", "first")}
    labelled_only = view == "rows" and draw.draw(st.booleans())

    is_missing = ~np.isfinite(cube) | (cube == -7)
    bands = [
        band
        for band in range(shape[2])
        if band not in bad_bands + dropped_bands and not is_missing[..., band].all()
    ]
    if view == "rows":
        valid_items = {
            position: cube[position][bands]
            for position in np.ndindex(shape[:2])
            if not is_missing[position][bands].any() and bands
        }
        valid_items = {
            position: pixel for position, pixel in valid_items.items() if truth[position] or not labelled_only
        }
    else:
        valid_items = {(band,): np.where(is_missing, 5, cube)[..., band] for band in bands}
    positions = list(valid_items)[:: settings["every"]][: settings["first"]]

    chunk_shape = tuple(rng.integers(1, 4, 3).tolist())
    values = replace(wrap_array(cube), chunk_shape=chunk_shape, nodata=(-7,), bad_bands=tuple(bad_bands))
    selection = Selection(
        drop_bands=[band + 1 for band in dropped_bands], labelled_only=labelled_only, fill=5, **settings
    )
    source = Source("a", "a", "scene", values, labels=wrap_array(truth), selection=selection)
    with pytest.MonkeyPatch.context() as patch:
        for name in ("prepare.BLOCK_BYTES", "missing_values.WINDOW_BYTES", "labels.WINDOW_BYTES"):
            patch.setattr(f"workloads.data.{name}", max_bytes)
        patch.setattr("workloads.data.cleaning.CHUNK_ITEMS", max_bytes % 7 + 1)
        home = tmp_path_factory.mktemp("home")
        if not positions:
            with pytest.raises(InputError, match="is left"):
                prepare.prepare_dataset(source, view, home)
            return
        data = prepare.prepare_dataset(source, view, home)
    assert load_items(data).tolist() == [valid_items[position].tolist() for position in positions]
    assert data.used_shape == load_items(data).shape
    assert np.argwhere(data.on_grid(np.arange(data.count)) >= 0).tolist() == list(map(list, positions))
    assert view == "images" or data.labels().tolist() == [truth[position] for position in positions]
    excluded_count = sum(
        exclusion.count
        for exclusion in data.left_out
        if exclusion.what == ("pixel" if view == "rows" else "band")
    )
    assert excluded_count == prod(data.grid) - data.count


def test_table_drops_empty_columns_then_rows_and_keeps_class_0(prepare_array, load_items):
    data = prepare_array(SCENE.reshape(6, 3), kind="table", labels=[0, 1, NAN, 0, 2, 2], first=3)
    assert (load_items(data).tolist(), data.labels().tolist()) == ([[1, 10], [21, 10], [22, 10]], [0, 0, 2])
    assert [(exclusion.what, exclusion.why) for exclusion in data.left_out] == [
        ("column", "empty"),
        ("row", "nodata"),
        ("row", "unlabelled"),
        ("row", "not_taken"),
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"view": "images"}, "lacks 1 values.*--fill VALUE.*--drop-bands 3"),
        ({"kind": "images"}, "NaN at image 0, row 0, column 1.*--fill"),
        ({"values": np.full((2, 2, 2), 5), "nodata": 5}, "No band.*no data at all.*--nodata none"),
        ({"values": np.array([[[NAN, 1], [1, NAN]]])}, r"No pixel.*band 1 \(1\), band 2 \(1\).*--drop-bands"),
        ({"drop_bands": "3-4"}, "has bands 1-3"),
        ({"drop_bands": "1-3"}, "No band.*drop_bands"),
        ({"drop_bands": 1, "kind": "images"}, "has no bands"),
        ({"labelled_only": True}, "no labels.*--labels"),
        ({"labelled_only": True, "labels": TRUTH, "view": "images"}, "takes the bands"),
        ({"labelled_only": True, "labels": 0 * TRUTH}, "No pixel.*unlabelled"),
        ({"values": np.ones((2, 2, 2), np.uint16), "nodata": -9999}, "uint16, which cannot be -9999"),
        ({"values": np.ones((2, 2, 2), int), "fill": 0.5}, r"cannot be 0\.5"),
        ({"values": SCENE * 1e200, "standardise": True}, "too large"),
    ],
)
def test_invalid_selection_error_names_the_setting(prepare_array, options, message):
    with pytest.raises(InputError, match=message):
        prepare_array(**options)


def test_missing_value_in_an_unselected_image_is_ignored(prepare_array, load_items):
    stack = np.array([1, NAN, 3, 4, NAN]).reshape(5, 1, 1)
    assert load_items(prepare_array(stack, kind="images", every=2, first=2)).ravel().tolist() == [1, 3]
    with pytest.raises(InputError, match="at image 4"):
        prepare_array(stack, kind="images", every=2)
    assert load_items(prepare_array(stack, kind="images", every=2, fill=0)).ravel().tolist() == [1, 3, 0]


@pytest.mark.parametrize(
    ("values", "nodata"),
    [
        (np.array([np.finfo("f4").min, 1], "f4"), "-3.40282e+38"),
        (np.array([-9999.9, 1], "f4"), -9999.9),
        (np.array([2**63 - 1, 2**63 - 2]), 2**63 - 1),
    ],
)
def test_nodata_value_is_cast_to_the_stored_dtype(prepare_array, load_items, values, nodata):
    assert load_items(prepare_array(values[:, None], kind="table", nodata=nodata)).tolist() == [[values[1]]]


def test_unused_nodata_value_adds_a_note(prepare_array):
    assert prepare_array(np.array([[-998]]), kind="table", nodata=-999).notes == (
        "No value equals the no-data value -999.",
    )


def test_standardisation_uses_only_kept_items(prepare_array, load_items, set_block_bytes):
    set_block_bytes(8)
    table = np.array([[1, 7], [500, 0], [5, 7], [900, 900]], np.int16)
    data = prepare_array(table, kind="table", nodata=0, first=2, standardise=True)
    assert (data.dtype, load_items(data).tolist()) == ("float32", [[-1, 0], [1, 0]])
    images = prepare_array(np.array([[[1, 5]], [[30, 10]]]), kind="images", standardise=True)
    assert load_items(images).tolist() == [[-1, 1], [1, -1]]


def test_missing_value_scan_is_cached_and_skipped_when_unnecessary(tmp_path, home):
    def get_used_shape(name, readable, **options):
        source = open_source(name, base=tmp_path, home=home, **{"kind": "scene"} | options)
        read = source.values.read if readable else lambda slices: pytest.fail("it was read")
        return describe_source(replace(source, values=replace(source.values, read=read)), "rows").used_shape

    np.save(tmp_path / "integers.npy", np.ones((2, 3, 4), np.uint8))
    np.save(tmp_path / "a.npy", SCENE)
    assert get_used_shape("integers.npy", False) == (6, 4)
    assert (
        get_used_shape("a.npy", True, kind="images")
        == get_used_shape("a.npy", False, kind="images")
        == (2, 9)
    )
    assert get_used_shape("a.npy", True) == get_used_shape("a.npy", False) == (5, 2)
    assert get_used_shape("a.npy", False, selection=Selection(every=2)) == (3, 2)
    assert get_used_shape("a.npy", True, selection=Selection(drop_bands=3)) == (6, 1)
    assert get_used_shape("a.npy", True, selection=Selection(nodata=22)) == (4, 2)
    for mask_path in home.glob("surveys/*/*.npy"):
        np.save(mask_path, np.ones(6, bool))
    assert get_used_shape("a.npy", True) == (5, 2)


def test_oversized_data_is_rejected_without_reading(tmp_path):
    np.lib.format.open_memmap(tmp_path / "a.npy", "w+", "f8", (2**20, 2**10, 2**7))  # a sparse file
    with pytest.raises(InputError, match=r"1,099\.5 GB. The limit is 1,000 GB"):
        open_source("a.npy", base=tmp_path, kind="scene")
    (tmp_path / "a.npy").unlink()


@pytest.mark.parametrize("view", ["rows", "images"])
@pytest.mark.parametrize("chunk_shape", [(1, 40, 30), (40, 40, 1), (40, 1, 1), (8, 8, 30)])
def test_each_file_chunk_is_read_once(home, set_block_bytes, load_items, view, chunk_shape):
    set_block_bytes(8000)
    cube = np.arange(48_000, dtype=np.uint16).reshape(40, 40, 30)
    reads = []
    values = LazyArray(
        cube.shape, cube.dtype, lambda slices: reads.append(slices) or cube[slices], chunk_shape=chunk_shape
    )
    data = prepare.prepare_dataset(Source("a", "a", "scene", values), view, home)
    assert np.array_equal(
        load_items(data), cube.reshape(-1, 30) if view == "rows" else cube.transpose(2, 0, 1)
    )
    assert sum(prod(get_slices_shape(slices)) for slices in reads) == cube.size
    assert all(
        part.start % size == 0 for slices in reads for part, size in zip(slices, chunk_shape, strict=True)
    )
    assert max(prod(get_slices_shape(slices)) for slices in reads) <= 8000


def test_cleaned_dataset_round_trips_through_json(tmp_path, prepare_dataset):
    save_raster(tmp_path / "a.tif", SCENE, **UTM)
    data = prepare_dataset("a.tif")
    adapter = TypeAdapter(Dataset)
    assert all([data.georef, data.left_out, data.kept_checksum])
    assert adapter.validate_json(adapter.dump_json(data)) == data


def test_directory_is_serialized_by_its_alias_inside_a_model(tmp_path, prepare_dataset):
    class Job(BaseModel):
        data: Dataset

    np.save(tmp_path / "a.npy", TRUTH)
    job = Job(data=prepare_dataset("a.npy"))
    fields = json.loads(job.model_dump_json())["data"]
    assert fields["folder"] == str(job.data.directory)
    assert "directory" not in fields
    assert Job.model_validate({"data": fields}) == job
