"""Georeferenced rasters: grid comparison and GeoTIFF export.

rasterio is imported lazily: it is slow to import, and the cluster's nodes do not have it.
"""

from math import dist

import numpy as np

from workloads.data.dataset import Array, Georef

MAX_GRID_OFFSET_PIXELS = 0.1  # headers round their coordinates


def compute_grid_offset(scene: Georef, other: Georef, grid: tuple[int, ...]) -> float:
    """Return the maximum distance between corresponding corners of two rasters, in pixels of `scene`."""
    from rasterio import Affine, Env
    from rasterio.warp import transform

    corners = [(column, row) for row in (0, grid[0]) for column in (0, grid[1])]
    points = corners.copy()
    Affine(*other.transform).itransform(points)
    if scene.crs and other.crs and scene.crs != other.crs:  # formats write different WKT for one CRS
        with Env(PROJ_NETWORK="OFF"):
            points = list(zip(*transform(other.crs, scene.crs, *zip(*points, strict=True)), strict=True))
    (~Affine(*scene.transform)).itransform(points)
    return max(map(dist, points, corners))


def encode_geotiff(classes: Array, georef: Georef, nodata: int) -> bytes:
    """Encode a 2-D class map as a single-band int32 GeoTIFF."""
    from rasterio import Affine, MemoryFile

    height, width = classes.shape
    georeferencing = {"crs": georef.crs or None, "transform": Affine(*georef.transform)}
    with MemoryFile() as memory_file:
        with memory_file.open(
            "GTiff", width, height, 1, dtype=np.int32, nodata=nodata, compress="lzw", **georeferencing
        ) as file:
            file.write(classes, 1)
        return bytes(memory_file.read())
