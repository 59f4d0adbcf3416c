"""Random selection of rows that does not depend on how the rows are sharded.

The generator is counter-based: a row's variate is a hash of the stream and the row's index.
"""

import numpy as np

from workloads.common.compiled import compile_kernel
from workloads.data.dataset import Array


@compile_kernel
def _generate_uniform(stream: np.uint64, index: int) -> float:
    """Return element `index` of a SplitMix64 stream, in [0, 1)."""
    bits = stream + np.uint64(index) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float(np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53)


@compile_kernel
def sample_weighted(weights: Array, start: int, stream: np.uint64, count: int) -> tuple[Array, Array]:
    """Return the `count` smallest keys (exponential variate / weight) and their row indices.

    `weights` belongs to the rows from `start`. The index is -1 where too few rows have a positive weight.
    The smallest keys of all shards are a weighted sample without replacement (Efraimidis and Spirakis 2006).
    """
    keys = np.full(count, 1e250)
    indices = np.full(count, -1)
    largest = 0
    for i in range(len(weights)):
        uniform = _generate_uniform(stream, start + i)
        # The exponential variate is at least `uniform`, so this test saves the logarithm for most rows.
        if uniform < keys[largest] * weights[i]:
            key = -np.log1p(-uniform) / weights[i]
            if key < keys[largest]:
                keys[largest] = key
                indices[largest] = start + i
                largest = int(np.argmax(keys))
    return keys, indices


@compile_kernel
def sample_stripes(edges: Array, quotas: Array, stream: np.uint64, start: int, stop: int) -> Array:
    """Return the sampled rows within `start` to `stop`.

    Stripe s is the rows `edges[s]` to `edges[s + 1]`. It contributes the first `quotas[s]` rows of its
    Fisher-Yates shuffle.
    """
    first_stripe = 0
    stop_stripe = 0
    for s in range(len(quotas)):
        first_stripe += edges[s + 1] <= start
        stop_stripe += edges[s] < stop
    indices = np.empty(quotas[first_stripe:stop_stripe].sum(), np.int64)
    count = 0
    for s in range(first_stripe, stop_stripe):
        first_row = edges[s]
        length = edges[s + 1] - edges[s]
        # The permutation is stored as offsets from the identity, so that it can start as zeros.
        shifts = np.zeros(length, np.int16)
        for step in range(quotas[s]):
            position = step + int(_generate_uniform(stream, first_row + step) * (length - step))
            row = first_row + position + shifts[position]
            indices[count] = row
            shifts[position] = step + shifts[step] - position
            count += start <= row < stop
    return indices[:count]
