"""ENVI, GeoTIFF and ERDAS."""

from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import numpy as np
import pytest
import rasterio
import tifffile
from rasterio import Affine
from scipy.io import savemat
from sklearn.cluster import KMeans

from tests.workloads.data.scenes import CUBE, UTM, save_envi, save_erdas, save_raster
from tests.workloads.engine_driver import WorkloadCase, assert_identical
from workloads.data.sources import open_source
from workloads.errors import InputError

pytestmark = pytest.mark.usefixtures("skip_clock_tick_wait")

PIXELS = CUBE.reshape(-1, 6)
LABEL_MAP = np.arange(700, dtype=np.uint8).reshape(20, 35) % 3 * 100


@pytest.fixture(autouse=True)
def _chdir_to_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_all_formats_give_identical_blocks_and_answers(tmp_path, save_v73, prepare_dataset, set_block_bytes):
    set_block_bytes(3000)
    np.save("c.npy", CUBE)
    np.save("f.npy", CUBE.astype(">i2", order="F"))
    savemat("v5.mat", {"x": CUBE})
    save_v73(tmp_path / "v73.mat", {"x": CUBE})
    for interleave in ("bsq", "bil", "bip"):
        save_envi(tmp_path / f"{interleave}.img", CUBE, interleave, order=1, offset=7)
        save_raster(f"gdal-{interleave}.dat", CUBE, "ENVI", interleave=interleave)
    save_raster("pixel.tif", CUBE, tiled=True, blockxsize=16, blockysize=16, compress="lzw", **UTM)
    save_raster("band.TIFF", CUBE, interleave="band", endianness="big")
    save_erdas(tmp_path / "little.lan", CUBE)
    save_erdas(tmp_path / "big.LAN", CUBE, ">")
    names = [path.name for path in tmp_path.iterdir() if path.suffix not in (".hdr", ".xml")] + ["bil.hdr"]
    assert len(names) == 15
    for view in ("images", "rows"):
        datasets = [prepare_dataset(name, view, kind="scene") for name in names]
        (blocks,) = {dataset.blocks for dataset in datasets}
        assert len(blocks) > 1
    first, *others = (
        WorkloadCase("kmeans", dataset, k=3, restarts=1, max_iter=3, init="random").compute_answer(
            "reference"
        )
        for dataset in datasets
    )
    for other in others:
        assert_identical(first, other)


@pytest.mark.parametrize(
    "reformat",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.upper().replace(" = ", "="),
        lambda text: text.replace("\nbyte order", "\n\tbyte  order"),
        lambda text: text.replace("lines", "; lines = {9\ndescription = {\nlines = 9, {é}\n}\nlines"),
        lambda text: text.replace("lines", f"wavelength = {{{'1234.5678, ' * 1000}}}\nlines"),
        lambda text: text.replace("= {1, 0,", "=\n{\n1.000e+00 ,\n0.0,").replace("-9", "-9.00000000e+000"),
    ],
)
def test_envi_header_formatting_variants(tmp_path, prepare_dataset, load_items, reformat):
    cube = np.where(np.arange(CUBE.size).reshape(CUBE.shape), abs(CUBE), -9)
    header = save_envi(tmp_path / "a", cube, "bil", 1, 3, "bbl = {1, 0, 1, 1, 1, 1}\ndata ignore value = -9")
    header.write_text(reformat(header.read_text()))
    assert load_items(prepare_dataset("a.hdr")).tolist() == abs(PIXELS[1:, [0, 2, 3, 4, 5]]).tolist()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("lines = 20", "lines = 21", "truncated.*21 x 35 x 6.*Check lines"),
        ("offset = 4", "offset = 0", "only in part.*header offset"),
        ("lines = 20", "lines = 2,0", "'lines = 2,0'. Set it to a non-negative integer"),
        ("lines = 20", "lines = 20\nlines = 10", "'lines' twice"),
        ("bands = 6", "bands = 0", "empty"),
        ("data type = 2", "", "lacks 'data type'"),
        ("data type = 2", "data type = 7", "one of 1, 2"),
        ("interleave = bip", "", "lacks 'interleave'. Set it to bsq, bil or bip"),
        ("order = 0", "order = 2", "1 for big-endian"),
        ("ENVI", "NROWS 20", "not an ENVI header"),
        ("ENVI", "ENVI\nbbl = {1, 0}", "each of the 6 bands"),
        ("ENVI", "ENVI\nbbl = {1, 0", "never closed"),
        ("ENVI", "ENVI\ndata ignore value = -9999,5", "one number"),
        ("ENVI", "ENVI\nfile compression = 1", "gunzip"),
        ("ENVI", "ENVI\nmajor frame offsets = {4, 0}", "frame offsets"),
        ("ENVI", "ENVI\nfile type = ENVI Spectral Library", "spectral library"),
    ],
)
def test_invalid_envi_header_is_rejected(tmp_path, old, new, message):
    header = save_envi(tmp_path / "a.img", CUBE, offset=4)
    header.write_text(header.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        open_source("a.img")


def test_envi_header_resolves_to_one_data_file(tmp_path):
    save_envi(tmp_path / "a.img", CUBE)
    (tmp_path / "a.sta").touch()
    assert open_source("a.hdr").values.shape == CUBE.shape
    (tmp_path / "a.raw").touch()
    with pytest.raises(InputError, match=r"Pass one of them instead: a\.img, a\.raw"):
        open_source("a.hdr")
    save_envi(tmp_path / "b.img", CUBE[:2]).rename("a.raw.hdr")
    (tmp_path / "b.img").rename("a.raw")
    assert [open_source(name).values.shape[0] for name in ("a.hdr", "a.raw", "a.raw.hdr")] == [20, 2, 2]
    (tmp_path / "a.hdr").rename("c.hdr")
    with pytest.raises(InputError, match="no data file"):
        open_source("c.hdr")


@pytest.mark.parametrize("name", ["a.tif", "a.lan"])
def test_truncated_scenes_are_rejected(tmp_path, prepare_dataset, name):
    save_raster("a.tif", CUBE, **UTM)
    save_erdas(tmp_path / "a.lan", CUBE)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-40])
    with pytest.raises(InputError, match=rf"{name}.*truncated"):
        prepare_dataset(name)


def test_truncated_nodata_tag_is_rejected(tmp_path):
    save_raster("a.tif", CUBE, **UTM)
    with rasterio.open("a.tif", "r+") as file:  # this moves the tags to the end
        file.nodata = -9999
    content = (tmp_path / "a.tif").read_bytes()
    (tmp_path / "a.tif").write_bytes(content[: content.rindex(b"-9999")])
    with pytest.raises(InputError, match="truncated"):
        open_source("a.tif")


def test_tiff_with_bands_or_georeferencing_is_a_scene():
    save_raster("bands.tif", CUBE)
    save_raster("georeferenced.tif", LABEL_MAP, **UTM)
    save_raster("grey.tif", LABEL_MAP)
    tifffile.imwrite("pages.tif", CUBE, photometric="minisblack")
    kinds = [open_source(f"{name}.tif").kind for name in ("bands", "georeferenced", "grey", "pages")]
    assert kinds == ["scene", "scene", "images", "images"]
    assert open_source("grey.tif", kind="scene").values.shape == (20, 35, 1)
    for name, kind in (("pages.tif", "scene"), ("georeferenced.tif", "images")):
        with pytest.raises(InputError, match=f"cannot be read as '{kind}'"):
            open_source(name, kind=kind)


@pytest.mark.parametrize("mechanism", ["tag", "internal mask", "external mask", "alpha", "aux.xml", "hdr"])
def test_geotiff_nodata_mechanisms(tmp_path, prepare_dataset, load_items, mechanism):
    cube = np.dstack([LABEL_MAP, LABEL_MAP, LABEL_MAP])
    if mechanism == "alpha":
        save_raster("a.tif", np.dstack([cube, LABEL_MAP]), photometric="rgb", alpha="yes")
    else:
        with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=mechanism == "internal mask"):
            save_raster(
                "a.tif",
                cube,
                mask=LABEL_MAP > 0 if "mask" in mechanism else None,
                nodata={"tag": 0}.get(mechanism),
            )
    sidecars = {
        "aux.xml": '<PAMDataset><PAMRasterBand band="1"><NoDataValue>0</NoDataValue></PAMRasterBand>'
        "</PAMDataset>",
        "hdr": "ENVI\nfile type = TIFF\ndata ignore value = 0",
    }
    if mechanism in sidecars:
        (tmp_path / f"a.tif.{mechanism}").write_text(sidecars[mechanism])
    assert load_items(prepare_dataset("a.tif")).tolist() == cube[LABEL_MAP > 0].tolist()


def test_gdal_does_not_fetch_urls_named_in_files(tmp_path, prepare_dataset, monkeypatch):
    connections = []

    class Handler(BaseHTTPRequestHandler):
        def handle(self):
            connections.append(self.client_address)

    monkeypatch.setenv("no_proxy", "*")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=[0.005], daemon=True).start()
        url = f"/vsicurl/http://127.0.0.1:{server.server_port}/a.tif"
        vrt = (
            '<VRTDataset rasterXSize="35" rasterYSize="20"><Metadata><MDI key="INTERNAL_MASK_FLAGS_1">2</MDI>'
            '</Metadata><VRTRasterBand dataType="Byte" band="1"><SimpleSource>'
            f"<SourceFilename>{url}</SourceFilename></SimpleSource></VRTRasterBand></VRTDataset>"
        )
        for name in ("masked.tif", "named.tif"):
            save_raster(name, CUBE, **UTM)
        for name in ("virtual.lan", "virtual.tif", "masked.tif.msk"):
            (tmp_path / name).write_text(vrt)
        with rasterio.open("named.tif", "r+") as file:
            file.update_tags(ns="OVERVIEWS", OVERVIEW_FILE=url)
        for name in ("virtual.lan", "virtual.tif", "masked.tif", "named.tif"):
            with pytest.raises(InputError, match=name):
                prepare_dataset(name)
        server.shutdown()
    assert not connections


def test_labels_in_every_format(tmp_path, prepare_dataset):
    save_raster("scene.tif", CUBE, **UTM)
    save_raster("plain.tif", LABEL_MAP)
    save_raster("blank.tif", np.where(LABEL_MAP, LABEL_MAP, 255), nodata=255, **UTM)
    save_raster("nan.tif", np.where(LABEL_MAP, LABEL_MAP, np.nan), nodata=np.nan, **UTM)
    save_raster("masked.tif", np.where(LABEL_MAP, LABEL_MAP, 9), mask=LABEL_MAP > 0, **UTM)
    save_raster("envi.img", LABEL_MAP, "ENVI", **UTM)
    save_erdas(tmp_path / "old.GIS", LABEL_MAP[..., None])
    for name in ("plain.tif", "blank.tif", "nan.tif", "masked.tif", "envi.hdr", "old.GIS"):
        assert prepare_dataset("scene.tif", labels=name).labels().tolist() == LABEL_MAP.ravel().tolist()


@pytest.mark.parametrize(
    ("other", "offset_pattern"),
    [
        ({"transform": Affine(30, 0, 366030, 0, -30, 5807085)}, r"0\.5"),
        ({"transform": Affine(30, 0, 366015, 0, 30, 5807085)}, r"40\.0"),
        ({"crs": "EPSG:32632"}, r"13,\d+\.\d"),
    ],
)
def test_labels_on_another_grid_are_rejected(other, offset_pattern):
    save_raster("scene.img", CUBE, "ENVI", **UTM)
    save_raster("labels.tif", LABEL_MAP, **UTM | other)
    with pytest.raises(InputError, match=f"another grid.* {offset_pattern} pixels"):
        open_source("scene.hdr", labels="labels.tif")


def test_enmap_tile_is_clustered_on_its_good_bands(real_data, prepare_dataset):
    tile = real_data / "formats/geotiff/enmap_potsdam_tile_128_96.tif"
    dataset = prepare_dataset(str(tile), labels=str(tile.with_stem(f"{tile.stem}_labels")))
    pixels = np.delete(tifffile.imread(tile), range(129, 135), axis=0).reshape(218, -1).T.astype(float)
    case = WorkloadCase("kmeans", dataset, k=5, restarts=3, init="k-means++", tol=0)
    findings = case.check(case.compute_answer("reference"))
    clusters = findings.outputs["labels.npy"].ravel()
    means = np.array([pixels[clusters == cluster].mean(axis=0) for cluster in range(5)])
    np.testing.assert_allclose(findings.outputs["centers.npy"], means, atol=0.01)
    assert findings.recorded["sse"] == pytest.approx(
        KMeans(5, n_init=3, random_state=0).fit(pixels).inertia_, 0.03
    )
    assert findings.outputs["confusion.csv"]["class"].tolist() == [1, 2, 3, 4, 6]
