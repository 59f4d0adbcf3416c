"""Undeclared no-data values are rejected unless `nodata` declares them as missing or as data."""

import numpy as np
import pytest

from tests.workloads.data.scenes import UTM, save_raster
from workloads.data.selection import Selection
from workloads.errors import InputError

pytestmark = pytest.mark.usefixtures("skip_clock_tick_wait")

CUBE = np.arange(1, 61).reshape(4, 5, 3)


@pytest.fixture
def prepare_array(tmp_path, prepare_dataset):
    def save_and_prepare(values, kind="scene", view="rows", **selection):
        np.save(tmp_path / "a.npy", values)
        return prepare_dataset("a.npy", view, kind=kind, selection=Selection(**selection))

    return save_and_prepare


@pytest.mark.parametrize(
    ("dtype", "text"),
    [
        ("f4", "-9999"),
        ("f4", "-9999.9"),
        ("f8", "-999"),
        (">i2", "-9999"),
        ("i2", "-32768"),
        ("i2", "32767"),
        ("u2", "65535"),
        ("i4", "-2147483648"),
        ("f4", "-3.4028235e+38"),
        ("f8", "-3.4e+38"),
        ("f4", "9.96921e+36"),
    ],
)
def test_sentinel_is_rejected_and_both_suggested_options_work(prepare_array, dtype, text):
    cube = CUBE.astype(dtype)
    cube[0, 0] = float(text)
    with pytest.raises(InputError) as error:
        prepare_array(cube)
    assert f"--nodata {text} " in str(error.value)
    assert "--nodata none" in str(error.value)
    cleaned = prepare_array(cube, nodata=text)
    assert (cleaned.count, cleaned.minimum, cleaned.maximum) == (19, 4, 60)
    assert prepare_array(cube, nodata="none").count == 20


@pytest.mark.parametrize(("kind", "view"), [("scene", "images"), ("images", "images"), ("images", "rows")])
def test_sentinel_in_images_is_rejected_unless_filled(prepare_array, kind, view):
    cube = CUBE.copy()
    cube[3, 0, 2] = -9999
    with pytest.raises(InputError, match="--nodata -9999"):
        prepare_array(cube, kind, view)
    assert prepare_array(cube, kind, view, nodata=-9999, fill=0).minimum == 0
    assert prepare_array(cube, kind, view, first=2).minimum == 1


def test_each_column_is_scanned_separately(prepare_array):
    table = np.array([[-999, -50_000], [2, np.nan], [3, 70_000]])
    with pytest.raises(InputError, match="--nodata -999 "):
        prepare_array(table, "table")
    assert prepare_array(table, "table", drop_bands=1).used_shape == (2, 1)


def test_mistyped_nodata_value_does_not_suppress_the_error(prepare_array):
    with pytest.raises(InputError, match="holds -9999"):
        prepare_array(np.array([[-9999], [1]]), "table", nodata=-999)


def test_several_sentinels_can_be_declared_together(prepare_array):
    table = np.array([[-9999], [-999], [1], [2]])
    with pytest.raises(InputError, match=r"--nodata '-9999 -999'.*--nodata 'only -9999'"):
        prepare_array(table, "table", nodata=-9999)
    assert prepare_array(table, "table", nodata="-9999 -999").count == 2
    assert prepare_array(table, "table", nodata=[-9999, -999]).count == 2
    assert prepare_array(table, "table", nodata="only -9999").minimum == -999


def test_nodata_only_keeps_the_value_declared_in_the_file(tmp_path, prepare_dataset):
    save_raster(tmp_path / "a.tif", np.array([[0, -9999], [5, 6]], np.int16), nodata=0, **UTM)
    with pytest.raises(InputError, match="real data, pass --nodata only"):
        prepare_dataset("a.tif")
    data = prepare_dataset("a.tif", selection=Selection(nodata="only"))
    assert (data.count, data.minimum) == (3, -9999)


@pytest.mark.parametrize(
    "column",
    [
        np.arange(-999, 1000),
        np.arange(-20_000, 0),
        np.arange(10_000),
        np.int16([-32768, -30_000, 30_000, 32767]),
    ],
)
def test_sentinel_without_a_gap_is_data(prepare_array, column):
    assert prepare_array(column[:, None], "table").count == len(column)


def test_saturated_camera_pixel_is_data(prepare_array):
    assert prepare_array(np.uint16([[[3, 65535]]]), "images").maximum == 65535
