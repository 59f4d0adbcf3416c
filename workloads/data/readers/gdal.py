"""Raster access through GDAL, restricted to local files and one explicit driver."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from workloads.data.dataset import Array, Georef
from workloads.data.lazy_array import LazyArray, Slices
from workloads.errors import InputError

GDAL_CACHE_BYTES = 64 * 2**20  # GDAL's default is 5% of the machine's memory
# Text files that can hold a raster's georeferencing and no-data value.
SIDECAR_TEMPLATES = ("{name}.aux.xml", "{stem}.tfw", "{stem}.TFW", "{name}w", "{stem}.wld")


def find_sidecars(path: Path, templates: Iterable[str] = SIDECAR_TEMPLATES) -> list[Path]:
    """Return the existing files in the directory of `path` whose names `templates` derive from its name."""
    candidates = (path.with_name(template.format(name=path.name, stem=path.stem)) for template in templates)
    return [file for file in candidates if file.is_file()]


@contextmanager
def open_raster(path: Path, driver: str, *sidecars: Path) -> Iterator[Any]:
    """Open `path` with rasterio, so that GDAL can see no other file than `sidecars`.

    GDAL would open an adjacent .ovr, .msk or .aux file with any driver, including those that fetch URLs.
    It is therefore given symbolic links to the intended files, in a temporary directory.
    """
    import rasterio

    with (
        TemporaryDirectory() as directory,
        rasterio.Env(GDAL_CACHEMAX=GDAL_CACHE_BYTES),
        warnings.catch_warnings(action="ignore", category=rasterio.errors.NotGeoreferencedWarning),
    ):
        links = []
        for file in (path, *sidecars):
            file.open("rb").close()  # GDAL does not report why a file cannot be opened
            link = Path(directory, "raster" + file.name.removeprefix(path.stem))
            if not link.exists():  # .tfw and .TFW are one file on a case-insensitive file system
                link.symlink_to(file.absolute())
            links.append(link)
        try:
            with rasterio.open(links[0], driver=driver) as raster:
                if raster.tags(ns="OVERVIEWS"):
                    raise InputError(
                        f"{path} refers to an external overview file. Save it without overviews."
                    )
                yield raster
        except rasterio.errors.RasterioIOError as error:
            cause = str(error.__cause__ or error).replace(directory, str(path.parent))
            raise ValueError(cause.replace(links[0].name, path.name)) from error


def get_georef(raster: Any) -> Georef | None:
    """Return the georeferencing of an open raster, or None if it has no usable transform."""
    if raster.transform.is_identity or raster.transform.is_degenerate:
        return None
    has_earth_crs = raster.crs and (raster.crs.is_projected or raster.crs.is_geographic)
    return Georef(raster.crs.to_wkt() if has_earth_crs else "", tuple(raster.transform[:6]))


def wrap_raster(raster: Any, path: Path, driver: str) -> LazyArray:
    """Return an open raster as rows x columns x bands. Raises `InputError` for complex values."""

    def read(slices: Slices) -> Array:
        rows, columns, bands = slices
        with open_raster(path, driver) as reopened:  # closing after each read releases GDAL's block cache
            values: Array = reopened.read(reopened.indexes[bands], window=to_window(rows, columns))
        return values.transpose(1, 2, 0)

    if raster.dtypes[0].startswith("complex"):
        raise InputError(f"{path} holds complex numbers. Save integers or real floats of up to 64 bits.")
    is_band_interleaved = raster.tags(ns="IMAGE_STRUCTURE").get("INTERLEAVE") == "BAND"
    return LazyArray(
        (*raster.shape, raster.count),
        np.dtype(raster.dtypes[0]),
        read,
        chunk_shape=(*raster.block_shapes[0], 1 if is_band_interleaved else raster.count),
        nodata=tuple({value for value in raster.nodatavals if value is not None and np.isfinite(value)}),
        georef=get_georef(raster),
    )


def to_window(rows: slice, columns: slice) -> tuple[tuple[int, int], ...]:
    """Convert two slices to a rasterio window."""
    return (rows.start, rows.stop), (columns.start, columns.stop)
