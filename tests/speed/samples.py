"""For each format: a generator of inputs of any size, and code that reads them with the format's library."""

import tarfile
import warnings
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import h5py
import mrcfile
import numpy as np
import pyarrow as pa
import rasterio
import scipy.io
import tifffile
from PIL import Image
from pyarrow import csv, parquet


@dataclass(frozen=True)
class Sample:
    file_name: str
    generate: Callable  # takes an approximate size in bytes, and returns the values
    write: Callable
    library: str
    read_code: str  # reads the file at `path` into the variable `values`
    view: str = "rows"


def generate_noise(byte_count, item_shape, dtype, max_value):
    count = max(byte_count // (np.prod(item_shape) * np.dtype(dtype).itemsize), 2)
    rng = np.random.default_rng(0)
    if np.dtype(dtype).kind == "f":
        return (rng.random((count, *item_shape), dtype) * max_value).round(4)
    return rng.integers(0, max_value, (count, *item_shape), dtype)


def make_scene_generator(dtype):
    return lambda byte_count: generate_noise(byte_count, (311, 103), dtype, 9000)


def make_image_generator(dtype, max_value):
    return lambda byte_count: generate_noise(byte_count, (300, 380), dtype, max_value)


def make_table_generator(dtype, columns, max_value):
    return lambda byte_count: generate_noise(byte_count, (columns,), dtype, max_value)


def make_gdal_writer(driver, **options):
    def write_raster(path, values):
        rows, columns, bands = values.shape
        with (
            warnings.catch_warnings(action="ignore"),
            rasterio.open(path, "w", driver, columns, rows, bands, dtype=values.dtype, **options) as raster,
        ):
            raster.write(values.transpose(2, 0, 1))

    return write_raster


def write_erdas(path, values):
    rows, columns, bands = values.shape
    header = (
        b"HEAD74"
        + np.array([2, bands, 0, 0, 0], "<i2").tobytes()
        + np.array([columns, rows], "<i4").tobytes()
    )
    path.write_bytes(header.ljust(128, b"\0") + values.transpose(0, 2, 1).tobytes())


def write_mat5(path, values):
    scipy.io.savemat(path, {"cube": values})


def write_mat73(path, values):
    with h5py.File(path, "w", userblock_size=512) as file:
        file.create_dataset("cube", data=values.T, chunks=True).attrs["MATLAB_class"] = np.bytes_(
            values.dtype.name
        )
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


def write_pngs(path, values):
    path.mkdir()
    for index, image in enumerate(values):
        Image.fromarray(image).save(path / f"{index:06}.png", compress_level=1)


def write_zip(path, values):
    png_directory = path.with_name("packed")
    write_pngs(png_directory, values)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for file in sorted(png_directory.iterdir()):
            archive.write(file, file.name)


def write_tar(path, values):
    png_directory = path.with_name("packed")
    write_pngs(png_directory, values)
    with tarfile.open(path, "w:gz", compresslevel=1) as archive:
        archive.add(png_directory, "images")


def make_arrow_writer(write):
    return lambda path, values: write(
        pa.table({f"x{index}": column for index, column in enumerate(values.T)}), path
    )


def build_pillow_code(files_expression):
    return f"from PIL import Image; values = np.stack([Image.open(file) for file in {files_expression}])"


RASTERIO = "rasterio", "import rasterio; values = rasterio.open(path).read().transpose(1, 2, 0)"
PANDAS = "pandas", "import pandas; values = pandas.read_csv(path).to_numpy()"
SAMPLES = {
    "ENVI BIL, int16": Sample(
        "a.bil", make_scene_generator("int16"), make_gdal_writer("ENVI", interleave="bil"), *RASTERIO
    ),
    "ENVI BSQ, float32": Sample(
        "a.bsq", make_scene_generator("float32"), make_gdal_writer("ENVI"), *RASTERIO
    ),
    "GeoTIFF, tiled uint16": Sample(
        "a.tif", make_scene_generator("uint16"), make_gdal_writer("GTiff", tiled=True), *RASTERIO
    ),
    "ERDAS, int16": Sample("a.lan", make_scene_generator("int16"), write_erdas, *RASTERIO),
    "MAT v5, float64": Sample(
        "a.mat",
        make_scene_generator("float64"),
        write_mat5,
        "SciPy",
        "import scipy.io; values = scipy.io.loadmat(path)['cube']",
    ),
    "MAT v7.3, uint16": Sample(
        "a.mat",
        make_scene_generator("uint16"),
        write_mat73,
        "h5py",
        "import h5py; values = h5py.File(path)['cube'][()].T",
    ),
    "NumPy, float32": Sample(
        "a.npy", make_scene_generator("float32"), np.save, "NumPy", "values = np.load(path)"
    ),
    "MRC, float32": Sample(
        "a.mrcs",
        make_image_generator("float32", 10),
        mrcfile.write,
        "mrcfile",
        "import mrcfile; values = mrcfile.read(path)",
        "images",
    ),
    "TIFF stack, uint16": Sample(
        "a.tif",
        make_image_generator("uint16", 4096),
        partial(tifffile.imwrite, photometric="minisblack"),
        "tifffile",
        "import tifffile; values = tifffile.imread(path)",
        "images",
    ),
    "PNG directory": Sample(
        "a",
        make_image_generator("uint8", 64),
        write_pngs,
        "Pillow",
        "import glob; " + build_pillow_code("sorted(glob.glob(path + '/*'))"),
        "images",
    ),
    "PNG zip": Sample(
        "a.zip",
        make_image_generator("uint8", 64),
        write_zip,
        "Pillow",
        "import zipfile; z = zipfile.ZipFile(path); " + build_pillow_code("map(z.open, z.namelist())"),
        "images",
    ),
    "PNG tar.gz": Sample(
        "a.tar.gz",
        make_image_generator("uint8", 64),
        write_tar,
        "Pillow",
        "import io, tarfile; t = tarfile.open(path); "
        + build_pillow_code("(io.BytesIO(t.extractfile(member).read()) for member in t if member.isfile())"),
        "images",
    ),
    "CSV, decimals": Sample(
        "a.csv", make_table_generator("float64", 37, 100), make_arrow_writer(csv.write_csv), *PANDAS
    ),
    "CSV, small integers": Sample(
        "a.csv", make_table_generator("int64", 11, 14), make_arrow_writer(csv.write_csv), *PANDAS
    ),
    "Parquet, float32": Sample(
        "a.parquet",
        make_table_generator("float32", 37, 100),
        make_arrow_writer(parquet.write_table),
        "pyarrow",
        "import pyarrow.parquet as pq; columns = pq.ParquetFile(path).read(use_threads=False).columns; "
        "values = np.stack(columns).T",
    ),
}
