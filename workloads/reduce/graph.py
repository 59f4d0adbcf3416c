"""The undirected k-nearest-neighbour graph, made connected by bridge edges."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from workloads.data.dataset import Array
from workloads.reduce import Metric
from workloads.reduce.points import BATCH_ROWS, to_dissimilarity


def build_neighbour_matrix(neighbours: Array, values: Array) -> csr_array:
    """Return the sparse square matrix with `values[i, j]` at row `i`, column `neighbours[i, j]`."""
    count, k = neighbours.shape
    indptr = np.arange(0, count * k + 1, k, dtype=np.int32)
    return csr_array((values.flatten(), neighbours.astype(np.int32).ravel(), indptr), (count, count))


def compute_length_scale(graph: csr_array) -> float:
    """Return a power of two near the longest edge, because ARPACK's tolerance is absolute for tiny values."""
    return float(np.ldexp(1.0, np.frexp(graph.data.max())[1]))


def build_connected_graph(points: Array, neighbours: Array, metric: Metric) -> tuple[csr_array, Array]:
    """Return the matrix of edge lengths, and the bridges. An explicit 0 is an edge between equal items."""
    edges = build_neighbour_matrix(neighbours, np.ones(neighbours.shape))
    bridges = _find_bridges(points, connected_components(edges, directed=False)[1])
    edges += csr_array((np.ones(len(bridges)), tuple(bridges.T)), edges.shape)
    graph = edges + edges.T
    sources = np.repeat(np.arange(len(points)), np.diff(graph.indptr))
    for start in range(0, graph.nnz, BATCH_ROWS):
        batch = slice(start, start + BATCH_ROWS)
        differences = points[sources[batch]]
        differences -= points[graph.indices[batch]]
        graph.data[batch] = np.einsum("ij,ij->i", differences, differences)
    graph.data = to_dissimilarity(np.sqrt(graph.data), metric)
    return graph, bridges


def compute_heat_weights(graph: csr_array) -> csr_array:
    """Convert edge lengths to heat-kernel weights, with the longest edge as the bandwidth."""
    weights = graph.copy()
    weights.data = np.exp(-((graph.data / graph.data.max()) ** 2) / 2)
    return weights


def _find_bridges(points: Array, components: Array) -> Array:
    """Return the closest pair of items for every two components, as in scikit-learn's Isomap."""
    bridges = [np.empty((0, 2), np.int32)]
    for component in range(1, components.max() + 1):
        members = np.flatnonzero(components == component)
        earlier = np.flatnonzero(components < component)
        closest, squared_distances = _find_closest(points[earlier], points[members])
        order = np.argsort(squared_distances, kind="stable")
        endpoints = order[np.unique(components[earlier[order]], return_index=True)[1]]
        bridges.append(np.column_stack([earlier[endpoints], members[closest[endpoints]]]))
    return np.concatenate(bridges, dtype=np.int32)


def _find_closest(points: Array, candidates: Array) -> tuple[Array, Array]:
    """Return the index of each point's closest candidate, and the squared distance to it."""
    half_squared_norms = np.einsum("ij,ij->i", candidates, candidates) / 2
    batches = np.array_split(points, len(points) // BATCH_ROWS + 1)
    closest = np.concatenate(
        [(half_squared_norms - batch @ candidates.T).argmin(axis=1) for batch in batches]
    )
    return closest, ((points - candidates[closest]) ** 2).sum(axis=1)
