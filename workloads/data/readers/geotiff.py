"""A TIFF file that holds one scene, with or without georeferencing."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from workloads.data.dataset import Array, Kind
from workloads.data.lazy_array import UNSCALED_NOTE, LazyArray, Slices
from workloads.data.readers.envi import HEADER_TEMPLATES, EnviHeader, find_header
from workloads.data.readers.gdal import (
    SIDECAR_TEMPLATES,
    find_sidecars,
    get_georef,
    open_raster,
    to_window,
    wrap_raster,
)
from workloads.data.readers.images.base import ImageFile
from workloads.data.readers.images.tiff import is_stack
from workloads.errors import InputError

MASK_TEMPLATE = "{name}.msk"
# Every other file that `open_geotiff` can read.
GEOTIFF_SIDECAR_TEMPLATES = (*SIDECAR_TEMPLATES, MASK_TEMPLATE, *HEADER_TEMPLATES)
# By default GDAL tags the last of four 8-bit bands as alpha, even if it is near infrared.
ALPHA_NOTE = (
    "Band {0} is tagged as alpha, so it is used only as a mask. If it is a measurement, "
    "retag it with gdal_edit -colorinterp_{0} undefined."
)


def is_scene(path: Path, kind: Kind | None) -> bool:
    """Return whether a TIFF is a scene rather than an image stack.

    `kind` decides only if no georeferencing, mask or no-data value would be lost.
    """
    if is_stack(ImageFile.from_path(path)):  # this also rejects corrupt tags, which GDAL would ignore
        return False
    with open_raster(path, "GTiff", *find_sidecars(path)) as raster:
        metadata = [get_georef(raster), raster.gcps[0], _find_mask_file(path), _load_envi_header(path)]
        if any(metadata) or raster.nodata is not None:
            return True
        return kind in ("scene", "table") or (raster.count > 1 and kind != "images")


def list_geotiff_files(path: Path) -> list[Path]:
    """Return the TIFF and the sidecar files that apply to it."""
    files = [path, *find_sidecars(path)]
    if mask_path := _find_mask_file(path):
        files.append(mask_path)
    if header := _load_envi_header(path):
        files.append(header.path)
    return files


def open_geotiff(path: Path) -> LazyArray:
    """Open a scene with its mask and bad bands. Raises `InputError` if the file has several pages."""
    with open_raster(path, "GTiff", *find_sidecars(path)) as raster:
        if raster.subdatasets:
            raise InputError(
                f"{path} holds {len(raster.subdatasets)} rasters, each a page. Save one scene with all of "
                "its bands on one page, for example with gdal_translate."
            )
        alpha_bands = [band for band, role in enumerate(raster.colorinterp) if role.name == "alpha"]
        # The EnMAP-Box stores ENVI's bad band list as a tag on each band.
        bad_bands = [band for band in range(raster.count) if float(raster.tags(band + 1).get("bbl", 1)) == 0]
        notes = []
        if set(raster.scales) != {1} or set(raster.offsets) != {0}:
            notes.append(UNSCALED_NOTE)
        notes += [ALPHA_NOTE.format(band + 1) for band in alpha_bands]
        scene = replace(
            wrap_raster(raster, path, "GTiff"),
            bad_bands=tuple(sorted({*bad_bands, *alpha_bands})),
            mask=_open_mask(raster, path, alpha_bands),
            notes=tuple(notes),
        )
    header = _load_envi_header(path)
    return header.annotate_scene(scene) if header else scene


def _load_envi_header(path: Path) -> EnviHeader | None:
    """Return the header that ENVI saved for this TIFF. Any other header describes another file."""
    header_path = find_header(path)
    if header_path:
        with suppress(InputError):
            header = EnviHeader(header_path)
            if header.get_text("file type") == "tiff":
                return header
    return None


def _find_mask_file(path: Path) -> Path | None:
    return next(iter(find_sidecars(path, [MASK_TEMPLATE])), None)


def _open_mask(raster: Any, path: Path, alpha_bands: list[int]) -> LazyArray | None:
    mask_path = _find_mask_file(path)
    has_internal_mask = "per_dataset" in [flag.name for flag in raster.mask_flag_enums[0]]
    if not (mask_path or alpha_bands or has_internal_mask):
        return None

    def read(slices: Slices) -> Array:
        window = to_window(*slices)
        with open_raster(mask_path or path, "GTiff") as reopened:
            if mask_path:
                values = reopened.read(1, window=window)
            elif alpha_bands:
                values = reopened.read(alpha_bands[0] + 1, window=window)
            else:
                values = reopened.read_masks(1, window=window)
        return np.asarray(values != 0)

    return LazyArray(raster.shape, np.dtype(bool), read)
