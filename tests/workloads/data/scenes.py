"""A sample cube, and writers for each scene format that share no code with the readers."""

import struct
import warnings

import numpy as np
import rasterio
from rasterio import Affine

CUBE = np.random.default_rng(0).integers(-3000, 9000, (20, 35, 6), np.int16)
UTM = {"crs": "EPSG:32633", "transform": Affine(30, 0, 366015, 0, -30, 5807085)}


def save_raster(path, cube, driver="GTiff", mask=None, **options):
    cube = np.atleast_3d(cube)
    rows, columns, bands = cube.shape
    with (
        warnings.catch_warnings(action="ignore"),
        rasterio.open(path, "w", driver, columns, rows, bands, dtype=cube.dtype, **options) as file,
    ):
        file.write(cube.transpose(2, 0, 1))
        if mask is not None:
            file.write_mask(mask)


def save_envi(path, cube, interleave="bip", order=0, offset=0, extra_fields=""):
    """Save an int16 scene, and return the header's path."""
    axes = {"bsq": (2, 0, 1), "bil": (0, 2, 1), "bip": (0, 1, 2)}[interleave]
    path.write_bytes(b"?" * offset + cube.transpose(axes).astype("<>"[order] + "i2").tobytes())
    rows, columns, bands = cube.shape
    header = path.with_suffix(".hdr")
    header.write_text(
        f"ENVI\nsamples = {columns}\nlines = {rows}\nbands = {bands}\ndata type = 2\n{extra_fields}\n"
        f"interleave = {interleave}\nheader offset = {offset}\nbyte order = {order}\n"
    )
    return header


def save_erdas(path, cube, order="<"):
    rows, columns, bands = cube.shape
    header = struct.pack(f"{order}6shh6xii", b"HEAD74", 2 * (cube.itemsize == 2), bands, columns, rows)
    values = cube.transpose(0, 2, 1).astype(cube.dtype.newbyteorder(order))
    path.write_bytes(header.ljust(128, b"\0") + values.tobytes())
