"""ERDAS 7 files: `.lan` scenes and `.gis` class maps."""

from dataclasses import replace
from math import ceil
from pathlib import Path

from workloads.data.lazy_array import LazyArray
from workloads.data.readers.base import validate_file_size
from workloads.data.readers.gdal import find_sidecars, open_raster, wrap_raster

HEADER_BYTES = 128
RECORD_BYTES = 512
BITS_BY_PACK_TYPE = {0: 8, 1: 4, 2: 16}


def list_erdas_files(path: Path) -> list[Path]:
    """Return the file and its sidecars."""
    return [path, *find_sidecars(path)]


def open_erdas(path: Path) -> LazyArray:
    """Open a scene. Raises `InputError` if the file's size does not match its header."""
    with open_raster(path, "LAN", *find_sidecars(path)) as raster:
        scene = wrap_raster(raster, path, "LAN")
    with path.open("rb") as file:
        pack_type = max(file.read(8)[6:])  # a 16-bit field, in either byte order
    row_count, column_count, band_count = scene.shape
    row_bytes = ceil(column_count * BITS_BY_PACK_TYPE[pack_type] / 8)
    expected_bytes = HEADER_BYTES + row_count * band_count * row_bytes
    # GDAL reads zeros past the end of a truncated file. ERDAS pads a file to a multiple of the record size.
    validate_file_size(path, path.stat().st_size, expected_bytes, scene.shape, RECORD_BYTES - 1)
    # The header has no field for a zone or a datum, and GDAL substitutes WGS 84.
    return replace(scene, georef=scene.georef and replace(scene.georef, crs=""))
