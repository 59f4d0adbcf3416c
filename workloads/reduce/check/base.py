"""The base class and the linear algebra of the method checks. No tuned engine uses this code."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from functools import cached_property

import numpy as np
from numpy.linalg import norm
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, eye_array
from scipy.sparse.linalg import LinearOperator, eigsh, splu

from workloads.contract import Values, Wrong
from workloads.data.dataset import Array, Dataset
from workloads.reduce import ReduceParams

Oracle = Mapping[str, Array]

MAX_DENSE_SIZE = 300  # eigenproblems up to this size use a dense solver


class MethodCheck(ABC):
    """Checks an embedding against the definition of one reduction method."""

    def __init__(self, data: Dataset, params: ReduceParams) -> None:
        self.data = data
        self.params = params

    @abstractmethod
    def oracle(self) -> dict[str, Array]:
        """Return the reference values that do not depend on the seed."""

    @abstractmethod
    def check(self, embedding: Array, answer: Values, oracle: Oracle) -> dict[str, float]:
        """Return the values to record, or raise `Wrong`."""

    def iter_blocks(self) -> Iterator[Array]:
        """Yield the rows as float64, normalised to unit length for the spectral angle."""
        for _, block in self.data.pieces():
            rows = block.astype(float)
            yield rows / norm(rows, axis=1)[:, None] if self.params.metric == "sam" else rows

    @cached_property
    def points(self) -> Array:
        """All rows of `iter_blocks`, minus their mean."""
        points = np.vstack(list(self.iter_blocks()))
        return np.asarray(points - points.mean(axis=0))

    def apply_metric(self, distances: Array) -> Array:
        """Convert Euclidean distances to the metric. For unit u, v the angle is 2 atan(|u - v| / |u + v|)."""
        if self.params.metric == "euclidean":
            return distances
        return np.asarray(2 * np.arctan2(distances, np.sqrt((4 - distances**2).clip(0))))


def require_eigenvectors(
    vectors: Array, products: Array, eigenvalues: Array, tolerance: ArrayLike, matrix_name: str
) -> None:
    """Raise `Wrong` unless `vectors` are orthonormal eigenvectors. `products` is `matrix @ vectors`.

    Any signs pass, and so does any basis of a repeated eigenvalue's eigenspace.
    """
    if not np.allclose(vectors.T @ vectors, np.eye(len(eigenvalues)), rtol=0, atol=1e-6):
        raise Wrong("the axes are not orthonormal")
    is_correct = norm(products - vectors * eigenvalues, axis=0) <= tolerance
    if not is_correct.all():
        raise Wrong(f"axis {is_correct.argmin() + 1} is not the expected eigenvector of {matrix_name}")


def compute_smallest_eigenpairs(matrix: csr_array, count: int, shift: float) -> tuple[Array, Array]:
    """Return `count` eigenpairs in ascending order. `matrix + shift * I` must be positive definite."""
    size = matrix.shape[0]
    if size <= max(MAX_DENSE_SIZE, 2 * count):
        values, vectors = np.linalg.eigh(matrix.toarray())
        return values[:count], vectors[:, :count]
    shifted = (matrix + shift * eye_array(size)).tocsc()
    factors = splu(shifted, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
    inverse = LinearOperator(matrix.shape, factors.solve, dtype=float)
    initial_vector = np.cos(np.arange(size) ** 2.0)
    values, vectors = eigsh(matrix, count, sigma=-shift, OPinv=inverse, v0=initial_vector, tol=1e-9)
    return np.sort(values), vectors[:, values.argsort()]
