"""Laplacian eigenmaps, by the Lanczos method.

On a graph with a large diameter and small separators, Lanczos converges slowly but the Laplacian's LU
factors stay sparse, so it iterates on the pseudo-inverse. On other graphs the factors would fill in,
so it iterates on the normalised weight matrix.
"""

import numpy as np
from scipy.sparse import csr_array, diags_array, eye_array
from scipy.sparse.csgraph import shortest_path

from workloads.data.dataset import Array
from workloads.reduce.methods.linalg import compute_largest_eigenpairs, factorize_pinned, project_out

BREAK_EVEN_RATIO = 1000  # of the two cost estimates in `_should_factorize`


def compute_embedding(weights: csr_array, dimensions: int) -> Array:
    """Return the items x `dimensions` embedding of a connected graph with symmetric `weights`."""
    count = weights.shape[0]
    sqrt_degrees = np.sqrt(weights.sum(axis=1))[:, None]
    scaling = diags_array(1 / sqrt_degrees[:, 0])
    normalised = (scaling @ weights @ scaling).tocsr()
    if not _should_factorize(weights):
        _, vectors = compute_largest_eigenpairs(normalised.dot, count, dimensions + 1)
        return np.asarray(vectors[:, 1:] / sqrt_degrees)
    factors = factorize_pinned(eye_array(count) - normalised, sqrt_degrees.argmax(axis=0))
    null_vector = sqrt_degrees / np.linalg.norm(sqrt_degrees)

    def apply_pseudo_inverse(vectors: Array) -> Array:
        return project_out(null_vector, factors.solve(project_out(null_vector, vectors)))

    _, vectors = compute_largest_eigenpairs(apply_pseudo_inverse, count, dimensions)
    return np.asarray(vectors / sqrt_degrees)


def _should_factorize(weights: csr_array) -> bool:
    """Compare costs by breadth-first levels: LU is cubic in the largest, Lanczos linear in their number."""
    level_sizes = np.bincount(shortest_path(weights, "D", unweighted=True, indices=0).astype(int))
    return bool(int(level_sizes.max()) ** 3 < BREAK_EVEN_RATIO * len(level_sizes) * weights.nnz)
