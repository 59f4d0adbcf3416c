"""The largest eigenpairs of a symmetric operator, and the building blocks of a sparse pseudo-inverse."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.linalg import LinearOperator, SuperLU, eigsh, splu

from workloads.data.dataset import Array


def compute_largest_eigenpairs(
    multiply: Callable[[Array], Array], size: int, count: int
) -> tuple[Array, Array]:
    """Return `count` eigenvalues in descending order, and the eigenvectors as columns.

    `multiply` applies a symmetric `size` x `size` operator to a vector or a matrix.
    """
    if size <= max(100, 4 * count):  # the Lanczos basis would span much of the space
        values, vectors = np.linalg.eigh(multiply(np.eye(size)))
    else:
        initial_vector = np.random.default_rng(0).standard_normal(size)
        operator = LinearOperator((size, size), multiply, dtype=float)
        values, vectors = eigsh(operator, count, which="LA", v0=initial_vector)
    return values[::-1][:count], vectors[:, ::-1][:, :count]


def factorize_pinned(matrix: csr_array, pinned_items: Array) -> SuperLU:
    """LU-factorize a singular matrix after adding 1 to its diagonal at one pinned item per null vector."""
    pinning = csr_array((np.ones(len(pinned_items)), (pinned_items, pinned_items)), matrix.shape)
    return splu(
        (matrix + pinning).tocsc(), "MMD_AT_PLUS_A", 0.01, panel_size=4, options={"SymmetricMode": True}
    )


def project_out(basis: Array, vectors: Array) -> Array:
    """Project `vectors` onto the orthogonal complement of the orthonormal columns of `basis`."""
    return np.asarray(vectors - basis @ (basis.T @ vectors))
