"""A scene that is delivered as one GeoTIFF for each band, as Landsat and HLS products are."""

import re
import shutil
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path, PurePosixPath
from posixpath import basename, splitext

import numpy as np

from workloads.data.cache import get_cache_path, open_atomic
from workloads.data.dataset import Array, Kind
from workloads.data.georef import MAX_GRID_OFFSET_PIXELS, compute_grid_offset
from workloads.data.lazy_array import LazyArray, Slices, format_shape
from workloads.data.readers.base import translate_read_errors
from workloads.data.readers.gdal import SIDECAR_TEMPLATES, find_sidecars, get_georef, open_raster
from workloads.data.readers.geotiff import GEOTIFF_SIDECAR_TEMPLATES, open_geotiff
from workloads.data.readers.images.base import ImageFile
from workloads.data.readers.images.tiff import has_geotiff_tags, is_stack
from workloads.errors import InputError

# B4, B04, B8A, band4, B6_VCID_1 and B04_10m, at the end of a file's stem.
BAND_NAME_PATTERN = re.compile(r"(?i)(?:^|[_.\- ])b(?:and)?[_ ]?(\d{1,3})(a|_vcid_\d)?(?:_\d+m)?$")


def open_band_files(
    path: Path, files: Sequence[ImageFile], cache: Path, kind: Kind | None
) -> LazyArray | None:
    """Return the scene whose bands these TIFFs are, or None if they are a set of images.

    Raises `InputError` if they could be either, or if the bands do not belong to one scene.
    """
    if kind not in (None, "scene"):
        return None
    numbered_files = sorted(filter(_parse_band_number, files), key=_parse_band_number)
    if len(numbered_files) > 1:
        if kind is None and not any(_is_georeferenced(file, cache) for file in numbered_files):
            return None
        _require_unique_band_numbers(path, numbered_files)
        band_files = numbered_files
    elif kind == "scene":
        band_files = list(files)
    else:
        if len(files) > 1 and _is_georeferenced(files[0], cache):
            _require_distinct_grids(path, files, cache)
        return None

    for file in band_files:
        _require_single_image(file)
    scene = _stack_bands(path, band_files, [_open_band(file, cache) for file in band_files])
    band_names = dict.fromkeys(file.name for file in band_files)
    notes = [f"The bands are, in order: {', '.join(band_names)}."]
    if ignored_names := [file.name for file in files if file.name not in band_names]:
        notes.append(f"Files without a band number are not read: {', '.join(ignored_names)}.")
    return replace(scene, notes=(*notes, *scene.notes))


def _parse_band_number(file: ImageFile) -> tuple[int, str] | tuple[()]:
    match = BAND_NAME_PATTERN.search(splitext(basename(file.name))[0])
    return (int(match[1]), (match[2] or "").lower()) if match else ()


def _is_georeferenced(file: ImageFile, cache: Path) -> bool:
    with translate_read_errors(Path(file.origin), "TIFF"):
        if has_geotiff_tags(file):
            return True
        if not (find_sidecars(file.path) if file.path else _find_archived_sidecars(file, SIDECAR_TEMPLATES)):
            return False
        # An .aux.xml file often holds only statistics, so its existence is not sufficient.
        local_path = _get_local_path(file, cache)
        with open_raster(local_path, "GTiff", *find_sidecars(local_path)) as raster:
            return bool(get_georef(raster) or raster.gcps[0])


def _find_archived_sidecars(file: ImageFile, templates: Sequence[str]) -> dict[str, ImageFile]:
    """Return the sidecars that are in the same archive as `file`, by template."""
    if not file.find_in_archive:
        return {}
    name = PurePosixPath(file.name)
    sidecars = {}
    for template in templates:
        sidecar_name = name.with_name(template.format(name=name.name, stem=name.stem))
        if sidecar := file.find_in_archive(str(sidecar_name)):
            sidecars[template] = sidecar
    return sidecars


def _get_local_path(file: ImageFile, cache: Path) -> Path:
    """Return a path that GDAL can open. An archive member is copied into the cache, with its sidecars."""
    if file.path:
        return file.path
    # The suffix is one of the TIFF decoder's, so no part of the path is arbitrary text from the archive.
    local_path = get_cache_path(cache, "bands", file.name) / f"band{splitext(file.name)[1]}"
    if not local_path.exists():
        for template, sidecar in _find_archived_sidecars(file, GEOTIFF_SIDECAR_TEMPLATES).items():
            _copy_file(
                sidecar, local_path.with_name(template.format(name=local_path.name, stem=local_path.stem))
            )
        _copy_file(file, local_path)  # last, so that its existence implies that of the sidecars
    return local_path


def _copy_file(file: ImageFile, destination: Path) -> None:
    with file.open() as source, open_atomic(destination) as output:
        shutil.copyfileobj(source, output)


def _open_band(file: ImageFile, cache: Path) -> LazyArray:
    with translate_read_errors(Path(file.origin), "GeoTIFF"):
        return open_geotiff(_get_local_path(file, cache))


def _require_single_image(file: ImageFile) -> None:
    """GDAL would ignore corrupt tags, and read only the first image of a stack that has one page."""
    with translate_read_errors(Path(file.origin), "TIFF"):
        if is_stack(file):
            raise InputError(
                f"{file.origin} holds several images, so it is not one band of a scene. Save one band to "
                "each file, or pass --kind images."
            )


def _is_same_grid(first: LazyArray, second: LazyArray) -> bool:
    if first.shape[:2] != second.shape[:2]:
        return False
    if first.georef and second.georef and first.georef != second.georef:
        return compute_grid_offset(first.georef, second.georef, first.shape[:2]) <= MAX_GRID_OFFSET_PIXELS
    return first.georef == second.georef


def _require_distinct_grids(path: Path, files: Sequence[ImageFile], cache: Path) -> None:
    """Tiles on different grids are images. Rasters on one grid may be bands or a time series."""
    first = _open_band(files[0], cache)
    if first.georef and all(_is_same_grid(first, _open_band(file, cache)) for file in files[1:]):
        raise InputError(
            f"{path} holds {len(files):,} GeoTIFFs on one grid, and their names do not number them as bands. "
            "Pass --kind scene if they are the bands of one scene, or --kind images if each is an image."
        )


def _require_unique_band_numbers(path: Path, sorted_files: Sequence[ImageFile]) -> None:
    for first, second in pairwise(sorted_files):
        if _parse_band_number(first) == _parse_band_number(second):
            raise InputError(
                f"{path} holds {first.name} and {second.name}, which have the same band number. Choose one "
                f"scene's files with '{path}:files=PATTERN', or pass --kind images if each is an image."
            )


def _stack_bands(path: Path, files: Sequence[ImageFile], bands: list[LazyArray]) -> LazyArray:
    first = bands[0]
    for file, band in zip(files, bands, strict=True):
        if band.shape[2] > 1:
            problem = f"has {band.shape[2]} bands, not 1"
        elif not _is_same_grid(first, band):
            problem = f"({format_shape(band.shape[:2])}) is not on the grid of {files[0].name}"
        elif band.nodata != first.nodata:
            problem = f"has no-data {list(band.nodata)}, but {files[0].name} has {list(first.nodata)}"
        else:
            continue
        raise InputError(
            f"{path} cannot be read as the bands of one scene: {file.name} {problem}. Choose the bands "
            f"with a pattern, as in '{path}:files=*B[1-7].TIF', or pass --kind images if each is an image."
        )
    dtype = np.result_type(*(band.dtype for band in bands))
    masks = [band.mask for band in bands if band.mask]

    def read_values(slices: Slices) -> Array:
        rows, columns, band_slice = slices
        layers = [band.read((rows, columns, slice(0, 1))) for band in bands[band_slice]]
        return np.concatenate(layers, axis=2, dtype=dtype)

    def read_mask(slices: Slices) -> Array:
        return np.asarray(np.all([mask.read(slices) for mask in masks], axis=0))

    return LazyArray(
        (*first.shape[:2], len(bands)),
        dtype,
        read_values,
        notes=tuple(dict.fromkeys(note for band in bands for note in band.notes)),
        chunk_shape=(*first.min_read_shape[:2], len(bands)),
        nodata=first.nodata,
        bad_bands=tuple(index for index, band in enumerate(bands) if band.bad_bands),
        mask=LazyArray(first.shape[:2], np.dtype(bool), read_mask) if masks else None,
        georef=first.georef,
        kind="scene",
    )
