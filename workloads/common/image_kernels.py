"""Compiled operations on sets of images, for the tuned engines. Sums over images are in fixed point."""

from collections.abc import Iterator
from math import prod

import numpy as np

from workloads.common.compiled import compile_kernel
from workloads.common.fixed_point import compute_scale
from workloads.common.images import iter_images
from workloads.common.low_rank import factorize_images, is_small_image
from workloads.data.dataset import Array, Dataset
from workloads.parallel.base import Shard

BATCH_PIXELS = 2**15  # small images are factorised in batches of this size
TILE_PIXELS = 4096  # this much of each mean stays in the CPU cache while the images are streamed


def compute_image_scale(data: Dataset) -> float:
    """Return the fixed-point scale for sums of the images' low-rank approximations.

    No pixel of a projected image exceeds the norm of its row or of its column.
    """
    return float(compute_scale(max(-data.minimum, data.maximum) * min(data.item_shape) ** 0.5, data.count))


def sum_rank_layers(ranks: list[int], scale: float, shard: Shard) -> Array:
    """Return the fixed-point sum of the images, followed by the sum of each rank's layer.

    A layer is what the approximation at that rank adds to the one at the previous rank. `ranks` must be
    ascending, and below the images' shorter side.
    """
    shape = shard.data.item_shape
    sums = np.zeros((1 + len(ranks), *shape), np.int64)
    batch_size = max(1, BATCH_PIXELS // prod(shape)) if is_small_image(shape) else 1
    layer_buffer = np.empty((batch_size, *shape))
    for images in _iter_batches(shard, batch_size):
        accumulate_fixed_point(sums[0], images, scale)
        if ranks:
            left, right = factorize_images(images, ranks)
            layers = layer_buffer[: len(images)]
            for total, low, high in zip(sums[1:], [0, *ranks], ranks, strict=False):
                np.matmul(left[..., low:high], right[:, low:high], out=layers)
                accumulate_fixed_point(total, layers, scale)
    return sums


def _iter_batches(shard: Shard, batch_size: int) -> Iterator[Array]:
    """Yield the images in float64. Each batch overwrites the previous one."""
    batch = np.empty((batch_size, *shard.data.item_shape))
    image_count = 0
    for image in iter_images(shard):
        batch[image_count] = image
        image_count += 1
        if image_count == batch_size:
            yield batch
            image_count = 0
    if image_count:
        yield batch[:image_count]


@compile_kernel
def accumulate_fixed_point(total: Array, images: Array, scale: float) -> None:
    """Multiply a stack of matrices by `scale`, round them, and add them to the int64 matrix `total`."""
    for image in images:
        for row in range(image.shape[0]):
            for column in range(image.shape[1]):
                total[row, column] += np.int64(np.rint(image[row, column] * scale))


def compute_shard_distances(means: Array, shard: Shard) -> Array:
    """Return the Frobenius distance of each image in `shard` to each mean, with shape (images, means)."""
    flat_means = means.reshape(len(means), -1)
    return np.concatenate(
        [_compute_distances(images.reshape(len(images), -1), flat_means) for _, images in shard.pieces()]
    )


@compile_kernel
def _compute_distances(images: Array, means: Array) -> Array:
    squares = np.zeros((len(images), len(means)))
    for start in range(0, images.shape[1], TILE_PIXELS):
        for i in range(len(images)):
            pixels = images[i, start : start + TILE_PIXELS]
            for j in range(len(means)):
                mean = means[j, start : start + TILE_PIXELS]
                total = 0.0
                for p in range(len(pixels)):
                    difference = np.float64(pixels[p]) - mean[p]
                    total += difference * difference
                squares[i, j] += total
    return np.sqrt(squares)
