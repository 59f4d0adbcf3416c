"""Ward's method on the groups' mean images. SciPy's cannot start from groups of different sizes."""

import numpy as np
from scipy.spatial.distance import pdist, squareform

from workloads.data.dataset import Array


def merge_groups(means: Array, sizes: Array, k: int) -> tuple[Array, Array]:
    """Merge the groups into k clusters. Returns each group's cluster, and the (target, source) merges."""
    sizes = sizes.astype(np.float64)
    roots = np.arange(len(means))
    merges = []
    # Each merge's increase in SSE. `pdist` uses no BLAS, whose sums could depend on the thread count.
    costs = squareform(pdist(means, "sqeuclidean")) / (1 / sizes + 1 / sizes[:, None])
    np.fill_diagonal(costs, np.inf)
    for _ in range(len(means) - k):
        target, source = divmod(int(costs.argmin()), len(costs))
        merged_size = sizes[target] + sizes[source]
        # The Lance-Williams update.
        weighted = (sizes + sizes[target]) * costs[target] + (sizes + sizes[source]) * costs[source]
        costs[target] = costs[:, target] = (weighted - sizes * costs[target, source]) / (sizes + merged_size)
        costs[source] = costs[:, source] = np.inf
        sizes[target] = merged_size
        roots[roots == source] = target
        merges.append((target, source))
    return np.unique(roots, return_inverse=True)[1], np.array(merges, np.int64).reshape(-1, 2)
