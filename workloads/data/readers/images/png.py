"""Greyscale PNG images."""

import logging
from io import BytesIO
from typing import IO, TYPE_CHECKING

import numpy as np

from workloads.data.dataset import Array
from workloads.data.readers.images.base import ImageFile, ImageSequence, extract_grey
from workloads.errors import InputError

if TYPE_CHECKING:
    from PIL.PngImagePlugin import PngImageFile

# libpng warns about metadata, such as a colour profile, once for each file. The pixels are not affected.
logging.getLogger("imagecodecs").setLevel(logging.ERROR)


def index_png(file: ImageFile) -> list[ImageSequence]:
    """Return the file's one image, unread. Raises `InputError` for an animation."""
    with file.open() as stream:
        image = _open_png(stream)
    if image.is_animated:
        raise InputError(f"{file.origin} is an animation. Save each frame as a separate file.")
    dtype = np.dtype(np.uint16 if str(image.tile[0].args).endswith(";16B") else np.uint8)
    return [ImageSequence(1, (image.height, image.width), dtype, lambda _: _decode_grey(file)[np.newaxis])]


def _open_png(stream: IO[bytes]) -> "PngImageFile":
    # `Image.open` enforces a pixel limit that images from large detectors exceed.
    from PIL.PngImagePlugin import PngImageFile

    return PngImageFile(stream)


def _decode_grey(file: ImageFile) -> Array:
    from imagecodecs import png_decode

    with file.open() as stream:
        content = stream.read()
    _open_png(BytesIO(content)).verify()  # decoding does not verify the checksums
    pixels = png_decode(content)  # unlike Pillow, it keeps the low bytes of 16-bit colour channels
    if pixels.ndim == 2:
        return pixels
    has_alpha = pixels.shape[-1] in (2, 4)
    return extract_grey(pixels[..., :-1] if has_alpha else pixels, file.origin)
