"""Concatenation of the images of many files into one lazy array."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import accumulate
from math import prod
from pathlib import Path
from typing import NamedTuple

import numpy as np

from workloads.data.dataset import Array
from workloads.data.lazy_array import (
    WINDOW_BYTES,
    LazyArray,
    Slices,
    format_shape,
    get_slices_shape,
    split_range,
)
from workloads.data.readers.base import parse_size, translate_read_errors
from workloads.data.readers.images.base import ImageFile, ImageSequence
from workloads.data.readers.images.decoders import Decoder
from workloads.errors import InputError


class _ImageType(NamedTuple):
    size: tuple[int, int]
    dtype: str

    def __str__(self) -> str:
        return f"{format_shape(self.size)} at {8 * np.dtype(self.dtype).itemsize} bits ({self.dtype})"


class _SequenceRef(NamedTuple):
    """A compact reference to an `ImageSequence`, of which a set may have millions."""

    file_index: int
    sequence_index: int
    image_count: int


def stack_images(
    path: Path,
    decoder: Decoder,
    files: Sequence[ImageFile],
    notes: Sequence[str] = (),
    size: str | None = None,
    dtype: str | None = None,
) -> LazyArray:
    """Return the images of `files` as images x rows x columns, filtered by `size` and `dtype` if given.

    Raises `InputError` unless the selected images all have one size and dtype.
    """
    requested_size = parse_size(path, size) if size else None

    @lru_cache(maxsize=1)  # a stack is read in many slices, and must not be indexed again for each
    def get_sequences(file_index: int) -> list[ImageSequence]:
        return decoder.list_sequences(files[file_index])

    references: dict[_ImageType, list[_SequenceRef]] = {}
    image_counts: Counter[_ImageType] = Counter()
    file_notes: dict[str, str] = {}  # each distinct note is reported for its first file only
    for file_index, file in enumerate(files):
        for sequence_index, sequence in enumerate(get_sequences(file_index)):
            image_type = _ImageType(sequence.size, sequence.dtype.name)
            references.setdefault(image_type, []).append(
                _SequenceRef(file_index, sequence_index, sequence.count)
            )
            image_counts[image_type] += sequence.count
            for note in sequence.notes:
                file_notes.setdefault(note, f"{file.origin} {note}")

    matching_types = [
        image_type
        for image_type, _ in image_counts.most_common()
        if requested_size in (None, image_type.size) and dtype in (None, image_type.dtype)
    ]
    if not matching_types:
        summary = ", ".join(f"{count:,} of {image_type}" for image_type, count in image_counts.most_common(5))
        raise InputError(f"{path} has no image of that size and dtype. It has {summary}.")
    selected_type, *other_types = matching_types
    selected_count = image_counts[selected_type]
    total_count = image_counts.total()
    if other_types:
        mismatched_file = files[references[other_types[0]][0].file_index]
        row_count, column_count = selected_type.size
        raise InputError(
            f"An image in {mismatched_file.origin} is {other_types[0]}, but {selected_count:,} of "
            f"{total_count:,} are {selected_type}. All images must have one size and depth. To keep only "
            f"those, add the options size={row_count}x{column_count},dtype={selected_type.dtype} to the "
            "path, after a colon."
        )
    if selected_count < total_count:
        excluded_count = total_count - selected_count
        notes = [
            *notes,
            f"{excluded_count:,} of {total_count:,} images are left out: they are not {selected_type}.",
        ]

    def read_sequence(reference: _SequenceRef, images: slice) -> Array:
        with translate_read_errors(Path(files[reference.file_index].origin), decoder.name):
            return get_sequences(reference.file_index)[reference.sequence_index].read(images)

    return LazyArray(
        (selected_count, *selected_type.size),
        np.dtype(selected_type.dtype),
        _concatenate_sequences(references[selected_type], selected_type, read_sequence),
        notes=(*notes, *file_notes.values()),
    )


def _concatenate_sequences(
    references: list[_SequenceRef],
    image_type: _ImageType,
    read_sequence: Callable[[_SequenceRef, slice], Array],
) -> Callable[[Slices], Array]:
    """Return a function that reads any slices of the concatenation, `WINDOW_BYTES` at a time."""
    offsets = [0, *accumulate(reference.image_count for reference in references)]
    images_per_window = WINDOW_BYTES // (prod(image_type.size) * np.dtype(image_type.dtype).itemsize)

    def read(slices: Slices) -> Array:
        images = np.empty(get_slices_shape(slices), image_type.dtype)
        start, stop = slices[0].start, slices[0].stop
        for index in range(bisect_right(offsets, start) - 1, bisect_right(offsets, stop - 1)):
            offset = offsets[index]
            for window in split_range(max(start, offset), min(stop, offsets[index + 1]), images_per_window):
                values = read_sequence(references[index], slice(window.start - offset, window.stop - offset))
                images[window.start - start : window.stop - start] = values[:, *slices[1:]]
        return images

    return read
