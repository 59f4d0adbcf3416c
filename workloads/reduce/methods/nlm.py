"""Nonlinear mapping: stochastic gradient descent on the squared errors of all pairwise distances."""

from functools import partial

import numpy as np

from workloads.common.compiled import compile_kernel
from workloads.data.dataset import Array
from workloads.parallel.base import Shard, Team
from workloads.reduce import ReduceParams
from workloads.reduce.points import list_batches, to_dissimilarity

ANCHOR_COUNT = 100  # items sampled per iteration; the gradient uses only the distances to them


def compute_embedding(
    team: Team, points: Array, initial_embedding: Array, params: ReduceParams, rng: np.random.Generator
) -> Array:
    """Return the embedding after `params.iterations` steps. `team` must share memory."""
    squared_norms = np.einsum("ij,ij->i", points, points)
    embedding = initial_embedding.copy()

    def update_shard(anchors: Array, anchor_positions: Array, learning_rate: float, shard: Shard) -> None:
        scaled_anchors = -2 * points[anchors].T
        for batch in list_batches(shard):
            distances = points[batch] @ scaled_anchors
            distances += squared_norms[batch, None]
            distances += squared_norms[anchors]
            np.sqrt(distances.clip(0, out=distances), out=distances)
            targets = to_dissimilarity(distances, params.metric)
            _apply_gradient_step(embedding[batch], anchor_positions, targets, learning_rate)

    for iteration in range(params.iterations):
        anchors = rng.choice(len(points), min(ANCHOR_COUNT, len(points)), replace=False)
        learning_rate = (1 - iteration / params.iterations) / len(anchors)
        team.map(partial(update_shard, anchors, embedding[anchors].T.copy(), learning_rate))
    return embedding


@compile_kernel
def _apply_gradient_step(
    embedding: Array, anchor_positions: Array, target_distances: Array, learning_rate: float
) -> None:
    """Move each item away from the anchors that are closer than their target, and towards the others."""
    dimensions, anchor_count = anchor_positions.shape
    coefficients = np.empty(anchor_count)  # the squared distances at first, then the relative errors
    for item in range(len(embedding)):
        for j in range(anchor_count):
            coefficients[j] = 0.0
        for axis in range(dimensions):
            coordinate = embedding[item, axis]
            for j in range(anchor_count):
                coefficients[j] += (coordinate - anchor_positions[axis, j]) ** 2
        for j in range(anchor_count):
            coefficients[j] = (
                target_distances[item, j] / np.sqrt(coefficients[j]) - 1 if coefficients[j] > 0 else 0.0
            )
        for axis in range(dimensions):
            coordinate = embedding[item, axis]
            step = 0.0
            for j in range(anchor_count):
                step += coefficients[j] * (coordinate - anchor_positions[axis, j])
            embedding[item, axis] = coordinate + learning_rate * step
