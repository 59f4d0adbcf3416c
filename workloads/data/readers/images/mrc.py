"""MRC images, stacks and maps, read section by section in stored order.

mrcfile supplies the header layout and the standard modes. Its readers are not used, because they do not
support archive members, 4-bit values or unsigned bytes.
"""

import os
from typing import Any

import numpy as np

from workloads.data.dataset import Array
from workloads.data.lazy_array import format_shape
from workloads.data.readers.base import validate_file_size
from workloads.data.readers.images.base import ImageFile, ImageSequence, read_raw_images
from workloads.errors import InputError

BYTE_MODE = 0
NIBBLE_MODE = 101
UNSUPPORTED_MODES = {3: "complex numbers", 4: "complex numbers", 16: "colour"}

# IMOD and SerialEM store a stamp and flags that describe mode 0 in two words that the standard leaves unused.
IMOD_WORDS = slice(38, 40)
IMOD_STAMP = 1146047817
IMOD_SIGNED_FLAG = 1
IMOD_NIBBLES_FLAG = 16
NIBBLES_LABEL = "4 bits packed"


def index_mrc(file: ImageFile) -> list[ImageSequence]:
    """Return the file's sections, unread. Raises `InputError` for an unsupported mode or a wrong size."""
    from mrcfile.dtypes import HEADER_DTYPE
    from mrcfile.utils import dtype_from_mode

    with file.open() as stream:
        raw_header = stream.read(HEADER_DTYPE.itemsize)
        file_bytes = stream.seek(0, os.SEEK_END)
    if len(raw_header) < HEADER_DTYPE.itemsize:
        raise InputError(
            f"{file.origin} is truncated, or not MRC: its {file_bytes} bytes are less than a header."
        )
    # The machine stamp is often missing or wrong. In the wrong byte order, the width or height is very large.
    byte_order = min("<>", key=lambda order: sum(np.frombuffer(raw_header, f"{order}u4", 2).tolist()))
    header = np.frombuffer(raw_header, HEADER_DTYPE.newbyteorder(byte_order))[0]
    stamp, flags = np.frombuffer(raw_header, f"{byte_order}i4")[IMOD_WORDS].tolist()
    imod_flags = flags if stamp == IMOD_STAMP else None
    mode, image_count, height, width = (int(header[field]) for field in ("mode", "nz", "ny", "nx"))
    if mode in UNSUPPORTED_MODES:
        raise InputError(
            f"{file.origin} holds {UNSUPPORTED_MODES[mode]} (mode {mode}). Save real, grey values."
        )
    if mode == BYTE_MODE and _has_packed_nibbles(header, imod_flags):
        mode = NIBBLE_MODE
        width *= 2

    notes: tuple[str, ...] = ()
    dtype = np.dtype(np.uint8)
    stored_width = width
    if mode == NIBBLE_MODE:
        stored_width = (width + 1) // 2
    elif mode == BYTE_MODE and _is_unsigned(header, imod_flags):
        notes = ("has bytes that its header shows to be unsigned, so they are read as 0 to 255.",)
    else:
        dtype = dtype_from_mode(mode).newbyteorder(byte_order)
    offset = len(raw_header) + int(header["nsymbt"].view(np.uint32))

    shape = (image_count, height, width)
    if min(shape) <= 0:
        raise InputError(f"{file.origin} is empty or damaged: its shape is {format_shape(shape)}.")
    image_bytes = height * stored_width * dtype.itemsize
    validate_file_size(
        file.origin,
        file_bytes,
        offset + image_count * image_bytes,
        shape,
        max_padding_bytes=image_bytes - 1,
        hint="Copy it again, or correct the header.",
    )

    def read(images: slice) -> Array:
        values = read_raw_images(file, offset, (height, stored_width), dtype, images)
        return _unpack_nibbles(values)[..., :width] if mode == NIBBLE_MODE else values

    return [ImageSequence(image_count, (height, width), dtype, read, notes)]


def _has_packed_nibbles(header: Any, imod_flags: int | None) -> bool:
    if imod_flags is not None and imod_flags & IMOD_NIBBLES_FLAG:
        return True
    # A second label indicates that another program has since unpacked the values.
    return bool(header["nlabl"] == 1 and NIBBLES_LABEL.encode() in header["label"][0])


def _is_unsigned(header: Any, imod_flags: int | None) -> bool:
    if imod_flags is not None:
        return not imod_flags & IMOD_SIGNED_FLAG
    # Bytes were often unsigned before MRC2014, and signed bytes cannot have this range.
    return bool(0 <= header["dmin"] <= header["dmax"] and 127 < header["dmax"] <= 255)


def _unpack_nibbles(packed: Array) -> Array:
    return np.stack([packed & 15, packed >> 4], axis=-1).reshape(*packed.shape[:-1], -1)
