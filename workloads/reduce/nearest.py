"""Exact k-nearest-neighbour search.

The candidates are indexed by a k-d tree on a few principal axes. Bounding boxes prune subtrees, float32
inner products give lower bounds within a leaf, and only the remaining pairs are computed in float64.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from workloads.common.compiled import compile_kernel
from workloads.data.dataset import Array

LEAF_SIZE = 256
TREE_DIMENSIONS = 6
BATCH_VALUES = 2**23  # bounds the size of a batch of queries, and of its products with a leaf
MAX_SQUARED_DISTANCE = 1e30  # above any between scaled points; fastmath kernels must not see infinity


class TreeNode(NamedTuple):
    """A k-d tree node, with the bounding box of its items' projections."""

    items: Array
    box_min: Array
    box_max: Array
    split_axis: int
    children: tuple["TreeNode", ...]  # (lower, upper), or empty for a leaf


class NeighbourIndex:
    """A search index over the rows of `points` at the indices `candidates`. Fastest on centred points."""

    def __init__(self, points: Array, candidates: Array) -> None:
        self._points = np.ascontiguousarray(points)
        self._scale = 2.0 ** -int(np.frexp(max(points.max(), -points.min()))[1])
        self._points_float32 = np.multiply(points, self._scale, out=np.empty(points.shape, np.float32))
        # The norms are reduced by the error bound of a float32 product, so that estimates are lower bounds.
        self._relative_error = (points.shape[1] + 8) * 2.0**-23
        self._squared_norms = (
            np.einsum("ij,ij->i", points, points) * self._scale**2 * (1 - self._relative_error) - 1e-35
        )
        sample = points[:: max(1, len(points) // 32)]
        axes = np.linalg.svd(sample - sample.mean(axis=0), full_matrices=False).Vh[:TREE_DIMENSIONS]
        self._projections = self._scale * axes @ points.T
        self._root = self._build_tree(candidates)

    def find_neighbours(self, items: Array, k: int) -> Array:
        """Return each item's `k` nearest candidates other than itself, ordered by distance, then index."""
        batch_count = len(items) * max(LEAF_SIZE, self._points.shape[1]) // BATCH_VALUES + 1
        return np.concatenate([self._search_batch(batch, k) for batch in np.array_split(items, batch_count)])

    def _build_tree(self, items: Array) -> TreeNode:
        projections = self._projections.take(items, axis=1)
        split_axis = 0
        children: tuple[TreeNode, ...] = ()
        if len(items) > LEAF_SIZE:
            split_axis = int(projections.var(axis=1).argmax())
            middle = len(items) // 2
            ordered = items[np.argpartition(projections[split_axis], middle)]
            children = (self._build_tree(ordered[:middle]), self._build_tree(ordered[middle:]))
        # The margin covers rounding errors.
        box_min = projections.min(axis=1) - 1e-10
        box_max = projections.max(axis=1) + 1e-10
        return TreeNode(items, box_min, box_max, split_axis, children)

    def _search_batch(self, items: Array, k: int) -> Array:
        """A query is a position in `items`. A leaf is identified by its first candidate."""
        neighbours = np.zeros((len(items), k), np.int64)
        best_squares = np.full((len(items), k), MAX_SQUARED_DISTANCE)  # the neighbours' squared distances
        projections = self._projections.T[items]
        all_queries = np.arange(len(items))
        containing_leaf = np.empty_like(items)
        scaled_points = (self._points, self._scale, self._squared_norms)
        # The leaf that contains a query is searched first, because its bound prunes most other leaves.
        for leaf, queries in _iter_containing_leaves(self._root, projections, all_queries):
            containing_leaf[queries] = leaf[0]
            products = self._points_float32[items[queries]] @ self._points_float32[leaf].T
            if len(leaf) > k > 1:
                best_squares[queries] = self._compute_upper_bounds(items[queries], leaf, products, k)[:, None]
            _insert_candidates(*scaled_points, items, queries, leaf, products, neighbours, best_squares)
        for leaf, nearby in _iter_nearby_leaves(self._root, projections, all_queries, best_squares):
            queries = nearby[containing_leaf[nearby] != leaf[0]]
            products = self._points_float32[items[queries]] @ self._points_float32[leaf].T
            _insert_candidates(*scaled_points, items, queries, leaf, products, neighbours, best_squares)
        return neighbours

    def _compute_upper_bounds(self, items: Array, leaf: Array, products: Array, k: int) -> Array:
        """Bound the squared distance to each item's k-th neighbour, so that few are computed in float64."""
        item_norms = self._squared_norms[items]
        leaf_norms = self._squared_norms[leaf]
        kth_estimates = np.partition(leaf_norms - 2 * products, k, axis=1)[:, k]
        return np.asarray(
            item_norms + kth_estimates + 3 * self._relative_error * (item_norms + leaf_norms.max()) + 1e-34
        )


def _iter_containing_leaves(
    node: TreeNode, projections: Array, queries: Array
) -> Iterator[tuple[Array, Array]]:
    """Yield (a leaf's candidates, the queries that fall in that leaf)."""
    if not len(queries):
        return
    if not node.children:
        yield node.items, queries
        return
    lower, upper = node.children
    axis = node.split_axis
    is_lower = projections[queries, axis] < (lower.box_max[axis] + upper.box_min[axis]) / 2
    yield from _iter_containing_leaves(lower, projections, queries[is_lower])
    yield from _iter_containing_leaves(upper, projections, queries[~is_lower])


def _iter_nearby_leaves(
    node: TreeNode, projections: Array, queries: Array, best_squares: Array
) -> Iterator[tuple[Array, Array]]:
    """Yield (a leaf's candidates, the queries they may improve), using the latest `best_squares`."""
    queries = _select_queries_near_box(node.box_min, node.box_max, projections, queries, best_squares)
    if not len(queries):
        return
    if not node.children:
        yield node.items, queries
    for child in node.children:
        yield from _iter_nearby_leaves(child, projections, queries, best_squares)


@compile_kernel
def _select_queries_near_box(
    box_min: Array, box_max: Array, projections: Array, queries: Array, best_squares: Array
) -> Array:
    selected = np.empty_like(queries)
    count = 0
    for query in queries:
        square = 0.0
        for axis in range(len(box_min)):
            coordinate = projections[query, axis]
            square += max(box_min[axis] - coordinate, coordinate - box_max[axis], 0.0) ** 2
        selected[count] = query
        count += square <= best_squares[query, -1]
    return selected[:count]


@compile_kernel
def _insert_candidates(
    points: Array,
    scale: float,
    squared_norms: Array,
    items: Array,
    queries: Array,
    leaf: Array,
    products: Array,
    neighbours: Array,
    best_squares: Array,
) -> None:
    """Insertion-sort a leaf's candidates into the queries' rows of `neighbours` and `best_squares`."""
    last = best_squares.shape[1] - 1
    for row in range(len(queries)):
        query = queries[row]
        item = items[query]
        threshold = best_squares[query, last] - squared_norms[item]
        for column in range(len(leaf)):
            candidate = leaf[column]
            if squared_norms[candidate] - 2 * products[row, column] > threshold or candidate == item:
                continue
            square = 0.0
            for feature in range(points.shape[1]):
                square += (points[item, feature] - points[candidate, feature]) ** 2
            square *= scale * scale
            rank = last + 1
            while rank and (square, candidate) < (best_squares[query, rank - 1], neighbours[query, rank - 1]):
                rank -= 1
                if rank < last:
                    best_squares[query, rank + 1] = best_squares[query, rank]
                    neighbours[query, rank + 1] = neighbours[query, rank]
            if rank <= last:
                best_squares[query, rank] = square
                neighbours[query, rank] = candidate
                threshold = best_squares[query, last] - squared_norms[item]
