"""Landmark Isomap (de Silva and Tenenbaum): classical MDS of the landmarks, then triangulation."""

import numpy as np
from scipy.sparse import csr_array

from workloads.common.compiled import compile_kernel
from workloads.data.dataset import Array
from workloads.parallel.base import Shard, Team
from workloads.reduce.graph import compute_length_scale
from workloads.reduce.methods.linalg import compute_largest_eigenpairs

MIN_RELATIVE_EIGENVALUE = 1e-12  # a smaller one is rounding error, and its axis is set to 0
UNVISITED_DISTANCE = 1e150


def compute_embedding(team: Team, graph: csr_array, landmarks: Array, dimensions: int) -> Array:
    """Return the items x `dimensions` embedding of a connected graph. `team` must share memory."""
    count = graph.shape[0]
    length_scale = compute_length_scale(graph)
    graph = graph / length_scale
    squared_distances = np.full((len(landmarks), count), UNVISITED_DISTANCE)

    def compute_geodesics(shard: Shard) -> None:
        rows = slice(len(landmarks) * shard.start // count, len(landmarks) * shard.stop // count)
        for landmark, distances in zip(landmarks[rows], squared_distances[rows], strict=True):
            _run_dijkstra(graph.indptr, graph.indices, graph.data, landmark, distances)
            distances *= distances

    team.map(compute_geodesics)
    landmark_block = (
        squared_distances if len(landmarks) == count else squared_distances.take(landmarks, axis=1)
    )
    squared_distances -= landmark_block.mean(axis=1, keepdims=True)

    def multiply_gram(vectors: Array) -> Array:
        """Multiply by the landmarks' Gram matrix, which is -1/2 of the double-centred block."""
        product = landmark_block @ (vectors - vectors.mean(axis=0))
        return np.asarray((product.mean(axis=0) - product) / 2)

    values, vectors = compute_largest_eigenpairs(multiply_gram, len(landmarks), dimensions)
    axis_norms = np.sqrt(np.where(values > MIN_RELATIVE_EIGENVALUE * values[0], values, np.inf))
    return np.asarray(
        squared_distances.T @ ((vectors.mean(axis=0) - vectors) / axis_norms * (length_scale / 2))
    )


@compile_kernel
def _run_dijkstra(indptr: Array, indices: Array, lengths: Array, source: int, distances: Array) -> None:
    """Fill `distances` from `source` in a CSR graph, using a 1-based binary heap with lazy deletion."""
    heap_keys = np.empty(len(indices) + 2)
    heap_items = np.empty(len(indices) + 2, np.int32)
    distances[source] = 0.0
    heap_keys[1], heap_items[1] = 0.0, source
    size = 1
    while size:
        # Pop the root, and sift the last entry down.
        distance, item = heap_keys[1], heap_items[1]
        key, last_item = heap_keys[size], heap_items[size]
        size -= 1
        index = 1
        while 2 * index <= size:
            # The slot after the end of the heap still holds `key`, so it is safe to compare.
            child = 2 * index + (heap_keys[2 * index + 1] < heap_keys[2 * index])
            if heap_keys[child] >= key:
                break
            heap_keys[index], heap_items[index] = heap_keys[child], heap_items[child]
            index = child
        heap_keys[index], heap_items[index] = key, last_item
        if distance > distances[item]:  # a stale entry
            continue
        for edge in range(indptr[item], indptr[item + 1]):
            target = indices[edge]
            key = distance + lengths[edge]
            if key < distances[target]:
                distances[target] = key
                # Push the target, and sift it up.
                size += 1
                index = size
                while index > 1 and heap_keys[index // 2] > key:
                    heap_keys[index], heap_items[index] = heap_keys[index // 2], heap_items[index // 2]
                    index //= 2
                heap_keys[index], heap_items[index] = key, target
