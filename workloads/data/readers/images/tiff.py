"""Greyscale TIFF images and stacks, read page by page in stored order."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from workloads.data.dataset import Array
from workloads.data.readers.images.base import ImageFile, ImageSequence, extract_grey, read_raw_images
from workloads.data.readers.images.mrc import NIBBLES_LABEL
from workloads.errors import InputError

if TYPE_CHECKING:
    from tifffile import TiffFile, TiffPage

# With these enabled, tifffile opens other files of a set, or infers pages instead of reading them.
DISABLED_FLAVOURS: dict[str, Any] = dict.fromkeys(
    ("is_ome", "is_mmstack", "is_ndtiff", "is_scanimage", "is_lsm"), False
)
# Values of the PhotometricInterpretation tag.
MIN_IS_WHITE = 0
MIN_IS_BLACK = 1
RGB = 2
PALETTE = 3
Y_CB_CR = 6
ALPHA_SAMPLE_TYPES = {1, 2}  # associated and unassociated, in the ExtraSamples tag
GEOTIFF_TAGS = {33922, 34264}  # ModelTiepoint, ModelTransformation


def is_stack(file: ImageFile) -> bool:
    """Return whether the file holds several images, as opposed to one image with any number of bands."""
    with _open_tiff(file) as tiff:
        pages = _iter_image_pages(tiff, file.origin)
        first_page = next(pages, None)
        if first_page is None:
            return False
        return next(pages, None) is not None or _count_contiguous_images(tiff, first_page) > 1


def has_geotiff_tags(file: ImageFile) -> bool:
    """Return whether the first page has georeferencing tags."""
    with _open_tiff(file) as tiff:
        return bool(tiff.pages) and not GEOTIFF_TAGS.isdisjoint(tiff.pages.first.tags.keys())


def index_tiff(file: ImageFile) -> list[ImageSequence]:
    """Return the file's images, unread. Raises `InputError` if a page is corrupt or not a grey image."""
    with _open_tiff(file) as tiff:
        # Only offsets are kept: a stack may have a million pages, and a lookup by index traverses them all.
        pages = [
            (_get_size_and_dtype(page, file.origin), page.offset)
            for page in _iter_image_pages(tiff, file.origin)
        ]
        if not pages:
            raise InputError(f"{file.origin} is empty or truncated: it holds no image.")
        first_page = tiff.pages.first
        notes = tuple(_iter_notes(tiff, len(pages)))
        if len(pages) == 1 and (image_count := _count_contiguous_images(tiff, first_page)) > 1:
            (size, dtype), _ = pages[0]
            data_offset = first_page.dataoffsets[0]
            stored_dtype = dtype.newbyteorder(tiff.byteorder)

            def read(images: slice) -> Array:
                values = read_raw_images(file, data_offset, first_page.shaped, stored_dtype, images)
                return _convert_to_grey(first_page, values, file.origin)

            return [ImageSequence(image_count, size, dtype, read, notes)]
    sequences = []
    for (size, dtype), group in groupby(pages, key=lambda page: page[0]):
        offsets = [offset for _, offset in group]
        sequences.append(ImageSequence(len(offsets), size, dtype, partial(_read_pages, file, offsets), notes))
    return sequences


@contextmanager
def _open_tiff(file: ImageFile) -> Iterator["TiffFile"]:
    """Open the file, and raise the first error that tifffile logs.

    For a truncated file, tifffile only logs an error and continues with the remaining pages.
    """
    import tifffile

    errors = []

    def capture_error(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.ERROR:
            errors.append(re.sub(r"^<.*?> ", "", record.getMessage()))
        return False

    tifffile.logger().addFilter(capture_error)
    try:
        with file.open() as stream, tifffile.TiffFile(stream, name=file.name, **DISABLED_FLAVOURS) as tiff:
            yield tiff
    finally:
        tifffile.logger().removeFilter(capture_error)
    if errors:
        raise _make_corruption_error(file.origin, errors[0])


def _make_corruption_error(origin: str, cause: str) -> InputError:
    return InputError(f"{origin} is truncated or damaged: {cause}. Copy or save it again.")


def _iter_image_pages(tiff: "TiffFile", origin: str) -> Iterator["TiffPage"]:
    """Yield the pages, except thumbnails, overviews and masks."""
    visited_offsets = set()
    for page in cast("Iterator[TiffPage]", tiff.pages):
        if page.offset in visited_offsets:
            raise _make_corruption_error(origin, "its pages form a loop")
        visited_offsets.add(page.offset)
        if not (page.is_reduced or page.is_mask):
            yield page


def _count_contiguous_images(tiff: "TiffFile", page: "TiffPage") -> int:
    """Count the images stored after a file's only page, as in ImageJ stacks over 4 GB and MetaMorph files."""
    if len(tiff.pages) > 1 or not (tiff.is_imagej or tiff.is_stk or tiff.is_shaped):
        return 1
    image_count = tiff.series[0].size // page.size
    if image_count > 1 and not page.is_final:
        raise ValueError(f"it describes {image_count} images, but has one compressed page")
    return image_count


def _require_decodable(page: "TiffPage", origin: str) -> None:
    from tifffile import TIFF

    file_bytes = page.parent.filehandle.size
    segments = list(zip(page.dataoffsets, page.databytecounts, strict=True))
    if not segments or not all(
        offset and length and offset + length <= file_bytes for offset, length in segments
    ):
        raise _make_corruption_error(origin, f"values of page {page.index} (counting from 0) are missing")
    if '"truncated": true' in page.description and page.parent.pages.is_multipage:
        raise InputError(f"{origin} has stacks without a page for each image. Save it without truncate=True.")
    if NIBBLES_LABEL in page.description and page.bitspersample == 8:
        raise InputError(f"{origin} may have two pixels to a byte. Convert it to MRC with IMOD's newstack.")
    if page.compression not in TIFF.DECOMPRESSORS:
        raise InputError(
            f"{origin} has an unknown compression ({page.compression}). Save it with LZW or none."
        )


def _get_size_and_dtype(page: "TiffPage", origin: str) -> tuple[tuple[int, int], np.dtype[Any]]:
    """Raises `InputError` unless the page can be decoded as a grey image."""
    _require_decodable(page, origin)
    if page.dtype is None or page.dtype.kind not in "biuf" or page.imagedepth > 1:
        raise InputError(f"{origin} does not hold 2-D images of real numbers. Save one real image per page.")
    is_grey = page.photometric in (MIN_IS_WHITE, MIN_IS_BLACK, PALETTE)
    if not is_grey and page.photometric not in (RGB, Y_CB_CR):
        raise InputError(f"{origin} is in a colour space other than grey or RGB. Convert it to grey.")
    alpha_count = sum(sample_type in ALPHA_SAMPLE_TYPES for sample_type in page.extrasamples)
    if page.samplesperpixel - alpha_count > (1 if is_grey else 3):
        raise InputError(
            f"{origin} has {page.samplesperpixel} bands per page, but an image has one. "
            "Pass a one-page file by itself to read it as a scene, or save one band per page."
        )
    return (page.imagelength, page.imagewidth), page.dtype


def _iter_notes(tiff: "TiffFile", page_count: int) -> Iterator[str]:
    page = tiff.pages.first
    channel_counts = re.findall(r'(?:\bSizeC="|^channels=)(\d+)', page.description, re.MULTILINE)
    if page.samplesperpixel == 1 and max(map(int, channel_counts), default=1) > 1:
        yield "has several channels. Each plane of each channel counts as an image, in stored order."
    ome_file_names = set(re.findall(r'\bFileName="([^"]*)"', page.description))
    if len(ome_file_names) > 1 or "<BinaryOnly" in page.description:
        yield "is one of several files of an OME set. Each file gives only its own pages."
    if page_count > 1:
        declared_count = (tiff.imagej_metadata or {}).get("images", 0)
        if page_count < declared_count:
            yield f"has {page_count:,} pages, but its ImageJ description declares {declared_count:,} images."
    if page.photometric == MIN_IS_WHITE:
        yield "shows 0 as white. Its values are read as stored, not inverted."


def _read_pages(file: ImageFile, offsets: list[int], pages: slice) -> Array:
    from tifffile import TiffPage

    images = []
    with _open_tiff(file) as tiff:
        for offset in offsets[pages]:
            tiff.filehandle.seek(offset)
            page = TiffPage(tiff, index=0)
            images.append(_convert_to_grey(page, page.asarray(squeeze=False)[np.newaxis], file.origin))
    return np.concatenate(images)


def _convert_to_grey(page: "TiffPage", values: Array, origin: str) -> Array:
    """Convert images from tifffile's shape, which has one axis for planar samples and one for interleaved."""
    samples = np.moveaxis(values, 1, -1).reshape(len(values), page.imagelength, page.imagewidth, -1)
    if page.photometric in (RGB, Y_CB_CR):
        return extract_grey(samples[..., :3], origin)
    grey = samples[..., 0]
    # An ImageJ palette is only a display lookup table: the stored values are the measurement.
    if page.photometric == PALETTE and page.colormap is not None and not page.parent.is_imagej:
        return extract_grey((page.colormap.T >> 8).astype(np.uint8)[grey], origin)
    if "GDAL_NODATA" in page.tags:
        nodata = float(page.tags["GDAL_NODATA"].value)
        if (grey == nodata).any():
            raise InputError(
                f"{origin} holds its no-data value, {nodata:g}, and images cannot have missing values. "
                "If the files are the bands of a scene, pass --kind scene."
            )
    return grey
