"""The check of mini-batch k-means."""

import numpy as np

from workloads.contract import Values, Wrong
from workloads.data.dataset import Array, Dataset
from workloads.kmeans.check.center_updates import ClusterAccumulator, iter_chunks, require_finite_array
from workloads.kmeans.thresholds import ScaledParams


def check_minibatch(
    data: Dataset, params: ScaledParams, answer: Values, start: Array, iteration_count: int
) -> None:
    """Raise `Wrong` unless, after each batch, every centre is the mean of all rows ever assigned to it.

    The batches are drawn again here, so an engine that used other rows, or fewer, has different means.
    """
    history = require_finite_array(answer, "center_history", (iteration_count, *start.shape))
    stream = answer.get("stream")
    if not isinstance(stream, int) or stream < 0:
        raise Wrong(f"'stream' should be the seed of the batches, not {stream}")
    clusters = ClusterAccumulator(data, start)
    for number, means in enumerate(history, 1):
        batch = np.random.default_rng([stream, number]).integers(data.count, size=params.batch_size)
        clusters.add_rows(iter_chunks(data, params.k, batch))
        max_shift = clusters.move_centers(means, f"batch {number}")
    if iteration_count < params.max_iter and max_shift > params.tol * (1 + 1e-9):
        raise Wrong(f"it stopped at batch {iteration_count}, while a centre still moved by {max_shift:.3g}")
    if not np.array_equal(answer["centers"], history[-1]):
        raise Wrong("the centres are not those after the last batch")
