"""The input and the output of an image decoder, and the helpers that decoders share."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import IO, Any, Self

import numpy as np

from workloads.data.dataset import Array
from workloads.errors import InputError


@dataclass(frozen=True, slots=True)
class ImageFile:
    """One file of an image set: a local file or an archive member."""

    origin: str  # identifies the file in messages
    name: str  # relative to the set's root, with / as the separator
    open: Callable[[], AbstractContextManager[IO[bytes]]]  # the stream supports fast seeks
    path: Path | None = None  # only for a local file
    find_in_archive: Callable[[str], "ImageFile | None"] | None = None  # looks up another member by name

    @classmethod
    def from_path(cls, path: Path) -> Self:
        """Describe an uncompressed local file."""
        return cls(str(path), path.name, lambda: path.open("rb"), path)


@dataclass(frozen=True)
class ImageSequence:
    """Consecutive images in one file that have the same size and dtype."""

    count: int
    size: tuple[int, int]
    dtype: np.dtype[Any]
    read: Callable[[slice], Array]
    notes: tuple[str, ...] = ()  # each is a predicate, to be prefixed with the file's name


def read_raw_images(
    file: ImageFile, offset: int, image_shape: tuple[int, ...], dtype: np.dtype[Any], images: slice
) -> Array:
    """Read a slice of the contiguous, uncompressed images that start at byte `offset`."""
    values = np.empty((images.stop - images.start, *image_shape), dtype)
    with file.open() as stream:
        stream.seek(offset + images.start * prod(image_shape) * dtype.itemsize)
        if stream.readinto(values.view(np.uint8)) != values.nbytes:  # type: ignore[attr-defined]
            raise InputError(f"{file.origin} is truncated: it ends before its last image does.")
    return values


def extract_grey(pixels: Array, origin: str) -> Array:
    """Remove the last (channel) axis. Raises `InputError` if the channels of any pixel differ."""
    if (pixels != pixels[..., :1]).any():
        raise InputError(
            f"{origin} is in colour. Only grey images can be read: convert it, or save one channel."
        )
    return pixels[..., 0]
