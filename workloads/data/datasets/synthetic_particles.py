"""Synthetic particle images: one asymmetric shape at a few orientations, with Gaussian noise."""

import numpy as np

from workloads.data.dataset import Array
from workloads.data.lazy_array import LazyArray, Slices, get_slices_shape
from workloads.data.locations import SEED_OPTION, IntegerOption

OPTIONS = {
    "count": IntegerOption(1000, 1, 10_000_000),
    "height": IntegerOption(420, 1, 4096),
    "width": IntegerOption(420, 1, 4096),
    "orientations": IntegerOption(4, 1, 360),
    "noise": IntegerOption(30, 0, 100),
    "seed": SEED_OPTION,
}

# Gaussian blobs: x, y and radius as fractions of the shorter side, then the peak in grey levels.
BLOBS = np.array(
    [
        (-0.04, 0.00, 0.11, 26),
        (0.17, 0.05, 0.07, 30),
        (0.27, -0.08, 0.04, 28),
        (-0.10, -0.20, 0.06, 24),
        (-0.19, 0.14, 0.04, 20),
    ]
)
BACKGROUND_LEVEL = 120


def generate_particles(
    count: int, height: int, width: int, orientations: int, noise: float, seed: int
) -> tuple[LazyArray, LazyArray]:
    """Return `count` uint8 images, and their orientation numbers from 1.

    `noise` is a standard deviation in grey levels. That of the signal is about 7 in a square image.
    """

    def read_labels(slices: Slices) -> Array:
        return np.arange(slices[0].start, slices[0].stop) % orientations + 1

    def read_values(slices: Slices) -> Array:
        images = np.empty(get_slices_shape(slices), np.uint8)
        for index, (image, label) in enumerate(
            zip(images, read_labels(slices), strict=True), slices[0].start
        ):
            # Each image has its own random stream, so it depends on neither the slices nor `count`.
            rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(index,)))
            pixels = BACKGROUND_LEVEL + noise * rng.standard_normal((height, width), np.float32)
            pixels += render_particle(height, width, 2 * np.pi * (label - 1) / orientations)
            image[:] = pixels.round().clip(0, 255)[slices[1:]]
        return images

    return (
        LazyArray((count, height, width), np.dtype(np.uint8), read_values),
        LazyArray((count,), np.dtype(np.int64), read_labels),
    )


def render_particle(height: int, width: int, angle: float) -> Array:
    """Return the noise-free particle, rotated by `angle` radians, in grey levels above the background."""
    x, y, radius, peak = BLOBS.T[..., np.newaxis]

    def compute_profiles(length: int, centers: Array) -> Array:
        positions = (np.arange(length) - (length - 1) / 2) / min(height, width)
        return np.asarray(np.exp(-0.5 * ((positions - centers) / radius) ** 2))

    vertical = peak * compute_profiles(height, x * np.sin(angle) + y * np.cos(angle))
    horizontal = compute_profiles(width, x * np.cos(angle) - y * np.sin(angle))
    return np.asarray(np.einsum("br,bc->rc", vertical.astype(np.float32), horizontal.astype(np.float32)))
