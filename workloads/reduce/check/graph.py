"""The base check of the methods that work on a k-nearest-neighbour graph."""

from abc import abstractmethod
from collections.abc import Callable
from itertools import combinations
from math import ceil

import numpy as np
from numpy.linalg import norm
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import connected_components
from sklearn.metrics import euclidean_distances

from workloads.contract import Values, Wrong, require_array
from workloads.data.dataset import Array
from workloads.reduce.check.base import MethodCheck, Oracle

DISTANCE_TOLERANCE = 1e-12  # relative to a squared norm, because distances are derived from inner products
BATCH_ROWS = 256


class GraphCheck(MethodCheck):
    """Checks the engine's neighbours, then the embedding on that graph, since ties may be broken any way."""

    _cached_solution: tuple[bytes, tuple[Array, ...]] | None = None

    def oracle(self) -> dict[str, Array]:
        """Return each item's squared distances to its k nearest neighbours, by brute force."""
        k = self.params.neighbors
        squared_norms = (self.points**2).sum(axis=1)
        batch_results = []
        for start in range(0, self.data.count, BATCH_ROWS):
            batch = self.points[start : start + BATCH_ROWS]
            squares = euclidean_distances(batch, self.points, Y_norm_squared=squared_norms, squared=True)
            np.fill_diagonal(squares[:, start:], np.inf)
            batch_results.append(np.sort(np.partition(squares, k - 1)[:, :k]))
        return {"squares": np.vstack(batch_results)}

    def check(self, embedding: Array, answer: Values, oracle: Oracle) -> dict[str, float]:
        count = self.data.count
        expected_squares = oracle["squares"]
        neighbours = np.sort(self.require_indices(answer, "neighbours", expected_squares.shape))
        edges = np.column_stack([np.arange(count).repeat(expected_squares.shape[1]), neighbours.ravel()])
        squares = np.sort(self._compute_edge_lengths(edges).reshape(expected_squares.shape)) ** 2
        is_nearest = self._is_close(squares, expected_squares, np.arange(count)[:, None]).all(axis=1)
        has_duplicates = (np.diff(neighbours) == 0).any(axis=1)
        if wrong_count := np.count_nonzero(~is_nearest | has_duplicates):
            raise Wrong(f"the neighbours of {wrong_count:,} items are not their nearest")
        adjacency = coo_array((np.ones(len(edges)), tuple(edges.T)), (count, count))
        component_count, components = connected_components(adjacency, directed=False)
        self.check_embedding(embedding, answer, edges, components)
        return {"pieces": int(component_count)}

    @abstractmethod
    def check_embedding(self, embedding: Array, answer: Values, edges: Array, components: Array) -> None:
        """Raise `Wrong` unless the embedding is correct for the graph.

        `edges` holds the sorted (item, neighbour) pairs, and `components` each item's connected component.
        """

    def require_indices(self, answer: Values, name: str, shape: tuple[int, ...]) -> Array:
        """Return `answer[name]`, or raise `Wrong` unless it is an array of item indices with this shape."""
        indices = require_array(answer, name, shape)
        if indices.dtype.kind not in "iu" or ((indices < 0) | (indices >= self.data.count)).any():
            raise Wrong(f"'{name}' should hold the indices of items")
        return indices

    def build_length_graph(self, answer: Values, edges: Array, components: Array) -> csr_array:
        """Check the engine's bridges, and return the undirected graph of edge lengths that includes them."""
        bridges = self._check_bridges(answer, components)
        count = self.data.count
        all_edges = np.vstack([edges, bridges, edges[:, ::-1], bridges[:, ::-1]])
        unique_edges = np.column_stack(np.divmod(np.unique(all_edges @ [count, 1]), count)).astype(np.int32)
        lengths = self.apply_metric(self._compute_edge_lengths(unique_edges))
        return csr_array((lengths, tuple(unique_edges.T)), (count, count))

    def solve_cached(self, key: bytes, solve: Callable[[], tuple[Array, ...]]) -> tuple[Array, ...]:
        """Return `solve()`, reusing the last result if `key` is unchanged: most runs have the same graph."""
        if self._cached_solution is None or self._cached_solution[0] != key:
            self._cached_solution = key, solve()
        return self._cached_solution[1]

    def _check_bridges(self, answer: Values, components: Array) -> Array:
        component_pairs = list(combinations(range(components.max() + 1), 2))
        bridges = self.require_indices(answer, "bridges", (len(component_pairs), 2))
        if sorted(map(tuple, np.sort(components[bridges]).tolist())) != component_pairs:
            raise Wrong("the bridges do not join every two components of the graph")
        for (source, target), length in zip(bridges, self._compute_edge_lengths(bridges), strict=True):
            source_points = self.points[components == components[source]]
            target_points = self.points[components == components[target]]
            batches = np.array_split(source_points, ceil(len(source_points) / BATCH_ROWS))
            min_square = min(
                euclidean_distances(batch, target_points, squared=True).min() for batch in batches
            )
            if not self._is_close(length**2, min_square, source):
                raise Wrong("a bridge does not join two components of the graph where they are closest")
        return bridges

    def _compute_edge_lengths(self, edges: Array) -> Array:
        batches = np.array_split(edges, len(edges) // BATCH_ROWS + 1)
        return np.concatenate(
            [norm(self.points[batch[:, 0]] - self.points[batch[:, 1]], axis=1) for batch in batches]
        )

    def _is_close(self, squares: Array, expected_squares: Array, items: Array) -> Array:
        tolerance = DISTANCE_TOLERANCE * (expected_squares + (self.points[items] ** 2).sum(axis=-1))
        return np.asarray(np.abs(squares - expected_squares) <= tolerance)
