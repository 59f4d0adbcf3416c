"""Locally linear embedding.

The axes are the eigenvectors of A'A with the smallest eigenvalues, where A = I - W. They are computed as
the largest of its pseudo-inverse, from the LU factors of A, which are far sparser than those of A'A.
"""

import numpy as np
from scipy.sparse import csr_array, eye_array
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import SuperLU

from workloads.common.compiled import compile_kernel
from workloads.data.dataset import Array
from workloads.parallel.base import Team
from workloads.reduce.graph import build_neighbour_matrix
from workloads.reduce.methods.linalg import compute_largest_eigenpairs, factorize_pinned, project_out

REGULARISATION = 1e-3  # as a fraction of the trace of the local Gram matrix
MAX_NULL_VECTOR_RATIO = 1e3  # of a left null vector's largest entry to its entry at the pinned item


def compute_embedding(team: Team, points: Array, neighbours: Array, dimensions: int) -> Array:
    """Return the items x `dimensions` embedding of `points`, given each one's nearest `neighbours`."""
    count = len(points)
    weights = np.concatenate(
        team.map(lambda shard: _compute_weights(points, neighbours, shard.start, shard.stop))
    )
    factors, left_null, right_null = _factorize_with_null_spaces(
        eye_array(count) - build_neighbour_matrix(neighbours, weights), _find_pinned_items(neighbours)
    )
    # The first axes are the null vectors, except for the constant one.
    centred_basis = np.linalg.svd(right_null - right_null.mean(axis=0), full_matrices=False).U
    null_axes = centred_basis[:, :-1][:, :dimensions]
    if null_axes.shape[1] == dimensions:
        return np.asarray(null_axes)

    def apply_pseudo_inverse(vectors: Array) -> Array:
        intermediate = project_out(left_null, factors.solve(project_out(right_null, vectors), "T"))
        return project_out(right_null, factors.solve(intermediate))

    _, other_axes = compute_largest_eigenpairs(apply_pseudo_inverse, count, dimensions - null_axes.shape[1])
    return np.hstack([null_axes, other_axes])


@compile_kernel
def _compute_weights(points: Array, neighbours: Array, start: int, stop: int) -> Array:
    """Return the weights, summing to 1, that best reconstruct each item from its neighbours."""
    k = neighbours.shape[1]
    weights = np.ones((stop - start, k))
    offsets = np.empty((k, points.shape[1]))
    for item in range(start, stop):
        for i in range(k):
            point = points[item]
            neighbour = points[neighbours[item, i]]
            offset = offsets[i]
            for feature in range(len(point)):
                offset[feature] = neighbour[feature] - point[feature]
        gram = offsets @ offsets.T
        row = weights[item - start]
        ridge = REGULARISATION * (np.trace(gram) or 1.0)
        for i in range(k):
            gram[i, i] += ridge
        _solve_cholesky(gram, row)
        row /= row.sum()
    return weights


@compile_kernel
def _solve_cholesky(matrix: Array, vector: Array) -> None:
    """Solve in place. At the usual sizes, the overhead of a LAPACK call exceeds the computation."""
    for i in range(len(vector)):
        row = matrix[i]
        for j in range(i + 1):
            residual = row[j]
            row_j = matrix[j]
            for inner in range(j):
                residual -= row[inner] * row_j[inner]
            row[j] = residual * row_j[j] if j < i else 1 / np.sqrt(residual)  # the diagonal is inverted
        for j in range(i):
            vector[i] -= row[j] * vector[j]
        vector[i] *= row[i]
    for i in range(len(vector) - 1, -1, -1):
        vector[i] *= matrix[i, i]
        for j in range(i):
            vector[j] -= matrix[i, j] * vector[i]


def _find_pinned_items(neighbours: Array) -> Array:
    """Return one item per strongly connected component with no outgoing edge. Each gives A a null vector."""
    adjacency = build_neighbour_matrix(neighbours, np.ones(neighbours.shape))
    _, components = connected_components(adjacency, connection="strong")
    open_components = components[(components[neighbours] != components[:, None]).any(axis=1)]
    by_in_degree = np.argsort(-np.bincount(neighbours.ravel(), minlength=len(components)), kind="stable")
    closed_items = by_in_degree[~np.isin(components[by_in_degree], open_components)]
    return np.asarray(closed_items[np.unique(components[closed_items], return_index=True)[1]])


def _factorize_with_null_spaces(matrix: csr_array, pinned_items: Array) -> tuple[SuperLU, Array, Array]:
    """Return the factors of the pinned matrix, and orthonormal bases of A's left and right null spaces."""
    unit_vectors = np.equal.outer(np.arange(matrix.shape[0]), pinned_items).astype(float)
    factors = factorize_pinned(matrix, pinned_items)
    left_null = factors.solve(unit_vectors, "T")
    # Pinning an item with a small entry in the left null vector leaves the matrix nearly singular.
    if np.abs(left_null).max() > MAX_NULL_VECTOR_RATIO:
        dominant_items = np.abs(left_null).argmax(axis=0)
        if not np.array_equal(dominant_items, pinned_items):
            return _factorize_with_null_spaces(matrix, dominant_items)
    return factors, np.linalg.qr(left_null).Q, np.linalg.qr(factors.solve(unit_vectors)).Q
