"""Scenes that are delivered as one GeoTIFF for each band."""

import shutil

import numpy as np
import pytest
import rasterio
import tifffile
from rasterio import Affine

from tests.workloads.data.scenes import UTM, save_raster
from workloads.errors import InputError

pytestmark = pytest.mark.usefixtures("skip_clock_tick_wait")

BANDS = (1 + np.arange(840) % 97).astype(np.uint16).reshape(7, 12, 10)
PIXELS = BANDS.reshape(7, 120).T
LANDSAT_NAMES = [f"scene_B{number}.TIF" for number in range(1, 8)]


@pytest.fixture
def save_bands(tmp_path):
    (tmp_path / "scene").mkdir()

    def save_files(names, bands=BANDS, **options):
        for name, band in zip(names, bands, strict=False):
            save_raster(tmp_path / "scene" / name, band, **UTM | {"nodata": 0} | options)

    return save_files


@pytest.mark.parametrize("spec", ["scene", "scene/*.TIF", "scene.tar", "scene.tar.gz", "scene.zip"])
def test_band_files_are_one_scene(tmp_path, save_bands, prepare_dataset, load_items, spec):
    save_bands(LANDSAT_NAMES)
    save_bands(["scene_QA_PIXEL.TIF"], nodata=1)
    (tmp_path / "scene/scene_MTL.txt").write_text("GROUP = LANDSAT_METADATA_FILE\n")
    for archive_format in ("tar", "gztar", "zip"):
        shutil.make_archive(tmp_path / "scene", archive_format, tmp_path / "scene")
    dataset = prepare_dataset(spec)
    assert (dataset.kind, dataset.shape, load_items(dataset).sum()) == ("scene", (12, 10, 7), 40104)
    np.testing.assert_array_equal(load_items(dataset), PIXELS)
    assert dataset.georef.transform == UTM["transform"][:6]
    assert "UTM zone 33N" in dataset.georef.crs
    assert "not read: scene_QA_PIXEL.TIF" in " ".join(dataset.notes)
    np.testing.assert_array_equal(load_items(prepare_dataset(spec, "images")), BANDS)


def test_bands_are_ordered_by_number_and_no_data_pixels_are_left_out(save_bands, prepare_dataset, load_items):
    bands = BANDS[:4].copy()
    bands[2, 0, 0] = 0
    save_bands(["z_B2.tif", "y_B08.tif", "x_B8A.tif", "w_B10.tif"], bands)
    np.testing.assert_array_equal(load_items(prepare_dataset("scene")), PIXELS[1:, :4])


@pytest.mark.parametrize(
    ("name", "bands", "options", "message"),
    [
        ("scene_B8.TIF", np.ones((1, 24, 20), np.uint16), {}, "not on the grid"),
        ("scene_B8.TIF", BANDS, {"transform": Affine(30, 0, 0, 0, -30, 0)}, "not on the grid"),
        ("scene_B8.TIF", BANDS, {"nodata": 5}, "has no-data"),
        ("other_B7.TIF", BANDS, {}, "same band number"),
    ],
)
def test_files_of_different_scenes_are_rejected(save_bands, prepare_dataset, name, bands, options, message):
    save_bands(LANDSAT_NAMES)
    save_bands([name], bands, **options)
    with pytest.raises(InputError, match=f"{message}.*files="):
        prepare_dataset("scene")
    assert prepare_dataset("scene:files=scene_B[1-7].TIF").shape == (12, 10, 7)


def test_unnumbered_files_on_one_grid_need_a_kind(save_bands, prepare_dataset):
    save_bands(["blue.tif", "green.tif", "red.tif"])
    with pytest.raises(InputError, match=r"--kind scene.*--kind images"):
        prepare_dataset("scene")
    assert prepare_dataset("scene", kind="scene").shape == (12, 10, 3)
    assert prepare_dataset("scene", kind="images").shape == (3, 12, 10)


def test_tiles_on_different_grids_are_images(save_bands, prepare_dataset):
    save_bands(["tile1.tif"])
    save_bands(["tile2.tif"], transform=Affine(30, 0, 0, 0, -30, 0))
    assert prepare_dataset("scene").kind == "images"


def test_plate_wells_without_coordinates_are_images(save_bands, prepare_dataset):
    save_bands(["well_B1.tif", "well_B2.tif"], crs=None, transform=None, nodata=None)
    assert prepare_dataset("scene").kind == "images"


def write_nodata_sidecar(path, value):
    path.with_name(f"{path.name}.aux.xml").write_text(
        f'<PAMDataset><PAMRasterBand band="1"><NoDataValue>{value}</NoDataValue></PAMRasterBand></PAMDataset>'
    )


@pytest.mark.parametrize("spec", ["scene", "scene/*.TIF", "scene.tar", "scene.zip"])
def test_sidecars_apply_in_every_container(tmp_path, save_bands, prepare_dataset, load_items, spec):
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=False):
        save_bands(LANDSAT_NAMES[:2], crs=None, transform=None, nodata=None, mask=BANDS[0] != 9)
    for name in LANDSAT_NAMES[:2]:
        write_nodata_sidecar(tmp_path / "scene" / name, 5)
        (tmp_path / "scene" / name).with_suffix(".tfw").write_text("30\n0\n0\n-30\n15\n-15\n")
    for archive_format in ("tar", "zip"):
        shutil.make_archive(tmp_path / "scene", archive_format, tmp_path, "scene")
    dataset = prepare_dataset(spec)
    assert (dataset.kind, dataset.georef.transform) == ("scene", (30, 0, 0, 0, -30, 0))
    is_valid = (PIXELS[:, :2] != 5).all(axis=1) & (PIXELS[:, 0] != 9)
    np.testing.assert_array_equal(load_items(dataset), PIXELS[is_valid, :2])


def test_changed_sidecar_invalidates_the_cache_of_a_pattern(
    tmp_path, save_bands, prepare_dataset, load_items
):
    save_bands(LANDSAT_NAMES[:2], nodata=None)
    for nodata in (5, 60):
        for name in LANDSAT_NAMES[:2]:
            write_nodata_sidecar(tmp_path / "scene" / name, nodata)
        is_valid = (PIXELS[:, :2] != nodata).all(axis=1)
        np.testing.assert_array_equal(load_items(prepare_dataset("scene/*.TIF")), PIXELS[is_valid, :2])


def test_sidecar_without_coordinates_does_not_make_a_scene(tmp_path, save_bands, prepare_dataset):
    save_bands(["well_B1.tif", "well_B2.tif"], crs=None, transform=None, nodata=None)
    (tmp_path / "scene/well_B1.tif.aux.xml").write_text("<PAMDataset></PAMDataset>")
    assert prepare_dataset("scene").kind == "images"


def test_first_band_without_coordinates_is_rejected(save_bands, prepare_dataset):
    save_bands(LANDSAT_NAMES[:1], crs=None, transform=None)
    save_bands(LANDSAT_NAMES[1:])
    with pytest.raises(InputError, match="not on the grid"):
        prepare_dataset("scene")


def test_single_page_stack_is_not_read_as_its_first_image(tmp_path, prepare_dataset):
    for name in ("a_B1.tif", "a_B2.tif"):
        tifffile.imwrite(tmp_path / name, BANDS, imagej=True, truncate=True)
    with pytest.raises(InputError, match=r"a_B1\.tif holds several images"):
        prepare_dataset("*.tif", kind="scene")
