"""Truncated SVD from an image's Gram matrix. The trailing singular vectors are never computed."""

from contextlib import suppress

import numpy as np

from workloads.common.eigen import PartialEigensolver
from workloads.data.dataset import Array

# Eigenvalues (squared singular values) are expressed relative to the image's largest.
# A Gram matrix has a rounding error of 2e-16 of its largest eigenvalue. That rotates the eigenvectors on
# either side of a truncation by error / eigengap. This gap keeps the result within about 1e-10 of its norm.
MIN_EIGENGAP = 2e-6
DEFLATION_MARGIN = 100  # times that gap, where the residual's Gram matrix inherits the error
MIN_RESIDUAL_EIGENVALUE = 1e-8  # the inherited error is comparable to the rounding of this eigenvalue
NEGLIGIBLE_EIGENVALUE = 1e-22
MIN_GRAM_MULTIPLICATIONS = 40**3  # below this, call overhead makes a batched full SVD faster


def is_small_image(shape: tuple[int, ...]) -> bool:
    """Return whether images of `shape` are factorised faster in batches, by a full SVD."""
    return min(shape) ** 2 * max(shape) < MIN_GRAM_MULTIPLICATIONS


def factorize_images(images: Array, ranks: list[int]) -> tuple[Array, Array]:
    """Return stacks such that `left[..., :k] @ right[:, :k]` is the rank-k approximation for k in `ranks`.

    `images` must hold exactly one image unless `is_small_image` is true for its shape.
    """
    if not is_small_image(images.shape[1:]):
        [image] = images
        is_tall = image.shape[0] >= image.shape[1]
        with suppress(np.linalg.LinAlgError):
            left, right = _factorize_by_gram(image if is_tall else image.T, np.array(ranks))
            return (left[None], right[None]) if is_tall else (right.T[None], left.T[None])
    u, s, vt = np.linalg.svd(images, full_matrices=False)
    return u[..., : ranks[-1]] * s[:, None, : ranks[-1]], vt


def _factorize_by_gram(image: Array, ranks: Array) -> tuple[Array, Array]:
    """Raises LinAlgError if only a full SVD is accurate enough, as for a rank between equal eigenvalues."""
    gram = image.T @ image
    if gram.trace() < 1e-200:
        if image.any():
            raise np.linalg.LinAlgError("the Gram matrix underflows")
        return image[:, :0], image[:0]
    solver = PartialEigensolver(gram, ranks[-1] + 1)
    largest = solver.eigenvalues[0]
    gap_ratios = _compute_gap_ratios(solver.eigenvalues / largest, 1)
    if (gap_ratios[ranks - 1] > 1).all():
        vectors = solver.compute_eigenvectors(int(ranks[-1]))
        return image @ vectors.T, vectors

    # In a smooth image, the rounding error of the leading eigenvalues exceeds the gaps between the others.
    # So deflate: subtract the leading components, and factorise the residual.
    deflated_count = int(np.flatnonzero(gap_ratios > DEFLATION_MARGIN).max(initial=-1)) + 1
    if not deflated_count or (gap_ratios[ranks[ranks <= deflated_count] - 1] <= 1).any():
        raise np.linalg.LinAlgError("an eigengap is too small")
    right = solver.compute_eigenvectors(deflated_count)
    left = image @ right.T
    residual = image - left @ right
    gram = residual.T @ residual
    if gram.trace() < NEGLIGIBLE_EIGENVALUE * largest:
        return left, right

    solver = PartialEigensolver(gram, ranks[-1] - deflated_count + 1)
    eigenvalues = solver.eigenvalues / largest
    residual_ranks = ranks[ranks > deflated_count] - deflated_count
    significant_ranks = residual_ranks[eigenvalues[residual_ranks] > NEGLIGIBLE_EIGENVALUE]
    gap_ratios = _compute_gap_ratios(eigenvalues, max(eigenvalues[0], MIN_RESIDUAL_EIGENVALUE))
    if (gap_ratios[significant_ranks - 1] <= 1).any():
        raise np.linalg.LinAlgError("an eigengap of the residual is too small")
    vector_count = max(1, int(np.count_nonzero(eigenvalues[:-1] > NEGLIGIBLE_EIGENVALUE)))
    vectors = solver.compute_eigenvectors(vector_count)
    return np.hstack([left, residual @ vectors.T]), np.vstack([right, vectors])


def _compute_gap_ratios(eigenvalues: Array, largest: float) -> Array:
    """Return the gap after each eigenvalue, divided by the minimum gap that is accurate enough there."""
    eigenvalues = np.maximum(eigenvalues, 1e-15 * largest)
    gaps = eigenvalues[:-1] - eigenvalues[1:]
    return np.asarray(gaps / (MIN_EIGENGAP * largest * np.sqrt(eigenvalues[:-1])))
