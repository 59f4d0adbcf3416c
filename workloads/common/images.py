"""Plain NumPy operations on sets of images, for the reference engines."""

from collections.abc import Iterable, Iterator

import numpy as np

from workloads.data.dataset import Array
from workloads.parallel.base import Shard


def iter_images(shard: Shard) -> Iterator[Array]:
    """Yield the shard's images one at a time."""
    return (image for _, images in shard.pieces() for image in images)


def sum_reconstructions(ranks: list[int], shape: tuple[int, ...], images: Iterable[Array]) -> Array:
    """Return the sum of the images, followed by the sum of their truncated SVDs at each ascending rank."""
    sums = np.zeros((1 + len(ranks), *shape))
    for image in images:
        u, s, vt = np.linalg.svd(image.astype(np.float64), full_matrices=False)
        sums[0] += image
        for index, (low, high) in enumerate(zip([0, *ranks], ranks, strict=False), 1):
            sums[index] += (u[:, low:high] * s[low:high]) @ vt[low:high]
    sums[1:] = sums[1:].cumsum(axis=0)
    return sums


def compute_distances(means: Array, images: Iterable[Array]) -> Array:
    """Return the Frobenius distance of each image to each mean, with shape (images, means)."""
    distances = [[np.linalg.norm(image - mean) for mean in means] for image in images]
    return np.array(distances).reshape(-1, len(means))
