"""The check of landmark Isomap."""

import numpy as np
from numpy.linalg import norm
from scipy.linalg import eigvalsh
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra
from scipy.sparse.linalg import eigsh

from workloads.contract import Values, Wrong
from workloads.data.dataset import Array
from workloads.reduce.check.base import MAX_DENSE_SIZE
from workloads.reduce.check.graph import GraphCheck

RELATIVE_TOLERANCE = 1e-6  # of each eigenvalue
TOLERANCE_FLOOR = 1e-11  # of the largest eigenvalue


class IsomapCheck(GraphCheck):
    """The axes must be the leading eigenvectors of the landmarks' Gram matrix, extended by triangulation."""

    def check_embedding(self, embedding: Array, answer: Values, edges: Array, components: Array) -> None:
        count = self.data.count
        uses_all_items = np.size(answer.get("landmarks", ())) == count  # as scikit-learn's Isomap does
        landmark_count = count if uses_all_items else self.params.get_landmark_count(count)
        landmarks = self.require_indices(answer, "landmarks", (landmark_count,))
        if (np.diff(landmarks) <= 0).any():
            raise Wrong("the landmarks should be distinct and sorted")
        graph = self.build_length_graph(answer, edges, components)
        length_scale = graph.data.max()  # sixth powers of unscaled lengths could overflow or underflow
        graph.data = graph.data / length_scale
        embedding = embedding / length_scale
        gram, eigenvalues = self.solve_cached(
            graph.indices.tobytes() + landmarks.tobytes(), lambda: self._solve_mds(graph, landmarks)
        )
        axes = embedding[landmarks]
        floor = TOLERANCE_FLOOR * eigenvalues[0]
        tolerance = RELATIVE_TOLERANCE * eigenvalues + floor
        deviations = np.abs(axes.T @ axes - np.diag(eigenvalues))
        if not (deviations <= np.sqrt(np.outer(tolerance, tolerance))).all():
            raise Wrong("the landmarks' axes are not orthogonal, or lack the leading eigenvalues")
        # Rounding mixes the large axes into a small one, and `gram` would amplify that. QR removes it.
        basis, triangular = np.linalg.qr(axes)
        # For the landmarks this is the eigenvector equation, and for the other items the triangulation.
        errors = norm(gram.T @ (basis * triangular.diagonal()) - embedding * eigenvalues, axis=0)
        if not (errors <= tolerance * (norm(embedding, axis=0) + floor**0.5)).all():
            raise Wrong("the coordinates do not match the geodesic distances to the landmarks")

    def _solve_mds(self, graph: csr_array, landmarks: Array) -> tuple[Array, Array]:
        """Return the landmarks x items Gram matrix, and the leading eigenvalues of its landmark block."""
        gram = dijkstra(graph, indices=landmarks)
        gram **= 2
        gram -= gram.mean(axis=0)
        columns = slice(None) if len(landmarks) == self.data.count else landmarks  # a slice avoids a copy
        gram -= gram[:, columns].mean(axis=1)[:, None]
        gram /= -2
        landmark_block = gram[:, columns]
        dimensions = self.params.dimensions
        if len(landmark_block) <= MAX_DENSE_SIZE:
            eigenvalues = eigvalsh(landmark_block)
        else:
            eigenvalues = eigsh(landmark_block, dimensions, which="LA", return_eigenvectors=False)
        return gram, np.sort(eigenvalues)[::-1][:dimensions].clip(0)
