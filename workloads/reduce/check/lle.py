"""The check of locally linear embedding."""

import numpy as np
from scipy.sparse import csr_array, eye_array

from workloads.contract import Values, Wrong
from workloads.data.dataset import Array
from workloads.reduce.check.base import compute_smallest_eigenpairs, require_eigenvectors
from workloads.reduce.check.graph import GraphCheck

RELATIVE_TOLERANCE = 1e-4  # of an eigenvalue
# Relative to the matrix norm. Eigenvalues can be as small as rounding error, which perturbs them less than
# it perturbs the eigenvectors.
EIGENVALUE_TOLERANCE = 1e-15
EIGENVECTOR_TOLERANCE = 1e-10


class LLECheck(GraphCheck):
    """The axes must be the eigenvectors of (I - W)'(I - W) with the smallest eigenvalues after the first."""

    def check_embedding(self, embedding: Array, answer: Values, edges: Array, components: Array) -> None:
        weights, eigenvalues = self.solve_cached(edges.tobytes(), lambda: self._solve_lle(edges))
        operator = self._build_residual_operator(edges, weights)
        matrix_norm = abs(operator.T @ operator).sum(axis=1).max()
        residuals = operator @ embedding
        tolerance = RELATIVE_TOLERANCE * eigenvalues[-1] + EIGENVECTOR_TOLERANCE * matrix_norm
        require_eigenvectors(embedding, operator.T @ residuals, eigenvalues, tolerance, "(I - W)'(I - W)")
        deviations = np.abs((residuals**2).sum(axis=0) - eigenvalues)
        is_correct = deviations <= RELATIVE_TOLERANCE * eigenvalues + EIGENVALUE_TOLERANCE * matrix_norm
        if not is_correct.all():
            raise Wrong(f"axis {is_correct.argmin() + 1} does not have the expected reconstruction error")

    def _solve_lle(self, edges: Array) -> tuple[Array, Array]:
        """Return the reconstruction weights and the expected eigenvalues."""
        k = self.params.neighbors
        weights = np.empty((self.data.count, k))
        for item, neighbours in enumerate(edges[:, 1].reshape(-1, k)):
            offsets = self.points[neighbours] - self.points[item]
            gram = offsets @ offsets.T
            solution = np.linalg.solve(gram / (gram.trace() or 1) + np.eye(k) / 1000, np.ones(k))
            weights[item] = solution / solution.sum()
        operator = self._build_residual_operator(edges, weights)
        _, vectors = compute_smallest_eigenpairs(operator.T @ operator, self.params.dimensions + 1, 1e-11)
        # Near 0, the error of the solver's eigenvalues exceeds the tolerance, so they are recomputed.
        return weights, np.sort(((operator @ vectors) ** 2).sum(axis=0))[1:]

    def _build_residual_operator(self, edges: Array, weights: Array) -> csr_array:
        """Return I - W."""
        count = self.data.count
        return eye_array(count) - csr_array((weights.ravel(), tuple(edges.T)), (count, count))
