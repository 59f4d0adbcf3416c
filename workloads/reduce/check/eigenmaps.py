"""The check of Laplacian eigenmaps."""

import numpy as np
from scipy.sparse import diags_array

from workloads.contract import Values
from workloads.data.dataset import Array
from workloads.reduce.check.base import compute_smallest_eigenpairs, require_eigenvectors
from workloads.reduce.check.graph import GraphCheck

RELATIVE_TOLERANCE = 1e-5  # of each eigenvalue
ABSOLUTE_TOLERANCE = 1e-11


class EigenmapsCheck(GraphCheck):
    """The axes must solve (D - W) v = lambda D v for the smallest eigenvalues after the first."""

    def check_embedding(self, embedding: Array, answer: Values, edges: Array, components: Array) -> None:
        weights = self.build_length_graph(answer, edges, components)
        weights.data = np.exp(-0.5 * weights.data**2 / np.max(weights.data**2))
        degrees = weights.sum(axis=0)
        scaling = diags_array(degrees**-0.5)
        laplacian = scaling @ (diags_array(degrees) - weights) @ scaling
        [eigenvalues] = self.solve_cached(
            weights.indices.tobytes(),
            lambda: (compute_smallest_eigenpairs(laplacian, self.params.dimensions + 1, 1e-6)[0][1:],),
        )
        vectors = embedding * degrees[:, None] ** 0.5
        tolerance = RELATIVE_TOLERANCE * eigenvalues + ABSOLUTE_TOLERANCE
        require_eigenvectors(vectors, laplacian @ vectors, eigenvalues, tolerance, "the Laplacian")
