"""A synthetic scene: Indian Pines resampled to any size, with spectral mixing and noise in each pixel.

A pixel is the nearest source pixel, which gives the label and more than half of the spectrum, mixed with one
of that pixel's eight neighbours, plus noise. All arithmetic is in integers, so every machine generates the
same bytes.
"""

from functools import cache

import numpy as np

from workloads.data.dataset import Array
from workloads.data.datasets import indian_pines
from workloads.data.lazy_array import LazyArray, Slices, get_full_slices, get_slices_shape, split_range
from workloads.data.locations import SEED_OPTION, IntegerOption

CREDIT = f"Synthetic, mixed from the pixels of: {indian_pines.CREDIT}"
OPTIONS = {
    "rows": IntegerOption(800, 1, 1_000_000),
    "columns": IntegerOption(500, 1, 50_000),
    "seed": SEED_OPTION,
}

NEIGHBOUR_OFFSETS = np.array([(row, column) for row in (-1, 0, 1) for column in (-1, 0, 1) if row or column])
STRIP_PIXELS = 2**14  # small enough for the CPU cache


def generate_scene(rows: int, columns: int, seed: int) -> tuple[LazyArray, LazyArray]:
    """Return a uint16 scene of `rows` x `columns` x 200, and its label map."""
    source, source_labels = indian_pines.open_indian_pines()
    source_height, source_width, band_count = source.shape

    @cache
    def load_source_bands() -> Array:
        return (
            source.read(get_full_slices(source.shape))
            .transpose(2, 0, 1)
            .reshape(band_count, -1)
            .astype(np.int32)
        )

    def locate_in_source(pixels: Array) -> tuple[Array, Array]:
        return pixels // columns * source_height // rows, pixels % columns * source_width // columns

    def generate_spectra(pixels: Array, bands: slice) -> Array:
        row, column = locate_in_source(pixels)
        random_bits = _generate_random_bits(seed, 0, pixels)
        row_offset, column_offset = NEIGHBOUR_OFFSETS[random_bits % 8].T
        neighbour_weight = (random_bits // 8 % 128).astype(np.int32)  # in units of 1/256
        nearest = row * source_width + column
        neighbour_row = (row + row_offset).clip(0, source_height - 1)
        neighbour = neighbour_row * source_width + (column + column_offset).clip(0, source_width - 1)
        spectra = np.empty((bands.stop - bands.start, len(pixels)), np.uint16)
        for band, values in enumerate(load_source_bands()[bands], bands.start):
            mixed = (
                values[nearest] * (256 - neighbour_weight) + values[neighbour] * neighbour_weight + 128
            ) >> 8
            # The popcount of 64 random bits is binomial, so the noise is nearly normal with a standard
            # deviation of 8. Its magnitude is at most 64, which cannot overflow uint16 for the source values.
            noise = 2 * np.bitwise_count(_generate_random_bits(seed, 1 + band, pixels)).astype(np.int32) - 64
            spectra[band - bands.start] = mixed + noise
        return spectra.T

    def read_values(slices: Slices) -> Array:
        values = np.empty(get_slices_shape(slices), np.uint16)
        start = slices[0].start
        for strip in split_range(start, slices[0].stop, STRIP_PIXELS // columns):
            spectra = generate_spectra(np.arange(strip.start * columns, strip.stop * columns), slices[2])
            strip_values = spectra.reshape(strip.stop - strip.start, columns, -1)
            values[strip.start - start : strip.stop - start] = strip_values[:, slices[1]]
        return values

    def read_labels(slices: Slices) -> Array:
        row, column = np.ogrid[slices]
        return source_labels.read(get_full_slices(source_labels.shape))[
            locate_in_source(row * columns + column)
        ]

    return (
        LazyArray((rows, columns, band_count), np.dtype(np.uint16), read_values),
        LazyArray((rows, columns), source_labels.dtype, read_labels),
    )


def _generate_random_bits(seed: int, stream: int, pixels: Array) -> Array:
    """Return 64 random bits for each of the consecutive `pixels`, independent of where the range starts."""
    bit_generator = np.random.PCG64(np.random.SeedSequence(seed, spawn_key=(stream,)))
    return bit_generator.advance(int(pixels[0])).random_raw(len(pixels))
