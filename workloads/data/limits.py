"""Size limits, checked before any time or disk space is spent on the data."""

from math import prod

from workloads.data.lazy_array import format_shape
from workloads.errors import InputError

MAX_DATA_BYTES = 10**12
MAX_IMAGE_PIXELS = 2**28  # each image is decoded in memory
MAX_COMPRESSION_RATIO = 200  # gzip and zip reach about 1,000 only on constant data
RATIO_EXEMPT_BYTES = 2**28  # up to this unpacked size, any compression ratio is accepted


def validate_image_size(origin: str, size: tuple[int, int]) -> None:
    """Raise InputError if an image of `size` (height, width) exceeds `MAX_IMAGE_PIXELS`."""
    if prod(size) > MAX_IMAGE_PIXELS:
        raise InputError(
            f"{origin} is damaged, or too large: it describes an image of {format_shape(size)}, and the "
            f"limit is {MAX_IMAGE_PIXELS:,} pixels. Bin or crop it."
        )


def validate_unpacked_size(archive: object, unpacked_bytes: float, packed_bytes: int) -> None:
    """Raise InputError if `archive` exceeds `MAX_DATA_BYTES` or looks like a decompression bomb."""
    if unpacked_bytes > MAX_DATA_BYTES:
        raise InputError(
            f"{archive} would unpack to about {unpacked_bytes / 1e9:,.0f} GB. "
            f"The limit is {MAX_DATA_BYTES // 10**9:,} GB."
        )
    if unpacked_bytes > max(RATIO_EXEMPT_BYTES, MAX_COMPRESSION_RATIO * packed_bytes):
        raise InputError(
            f"{archive} would unpack to about {unpacked_bytes / 1e6:,.0f} MB, which is past the limit of "
            f"{MAX_COMPRESSION_RATIO} times its size. If you trust it, unpack it yourself and pass the "
            "unpacked files."
        )
