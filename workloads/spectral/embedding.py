"""The spectral embedding of one part: the leading eigenvectors of its normalised affinity matrix."""

import numpy as np

from workloads.data.dataset import Array
from workloads.spectral import MAX_DISTANCE_IN_BANDWIDTHS
from workloads.spectral.requirements import TILE_PIXELS


def compute_embedding(images: Array, k: int) -> Array:
    """Return the eigenvectors for flattened `images`, as images x k, by descending eigenvalue."""
    affinity = _compute_affinity(_compute_squared_distances(images))
    scale = affinity.sum(axis=1) ** -0.5
    # NumPy's solver releases the GIL, and handles the repeated eigenvalues that duplicate images cause.
    vectors = np.linalg.eigh(affinity * scale * scale[:, None]).eigenvectors
    return vectors[:, ::-1][:, :k].copy()


def _compute_squared_distances(images: Array) -> Array:
    gram = np.zeros((len(images), len(images)))
    for start in range(0, images.shape[1], TILE_PIXELS):
        tile = images[:, start : start + TILE_PIXELS].astype(np.float64)
        tile -= tile[0].copy()  # a large common offset would cause cancellation below
        gram += tile @ tile.T
    squared_norms = gram.diagonal()
    return np.asarray((squared_norms + squared_norms[:, None] - 2 * gram).clip(0))


def _compute_affinity(squared_distances: Array) -> Array:
    # A square root would amplify the rounding error between duplicate images from 1e-16 to 1e-8.
    condensed = squared_distances[np.tri(len(squared_distances), k=-1, dtype=bool)]
    variance = max(np.median(condensed), condensed.max() / MAX_DISTANCE_IN_BANDWIDTHS**2) or 1.0
    affinity: Array = np.exp(squared_distances / (-2 * variance))
    np.fill_diagonal(affinity, 0)
    return affinity
