"""A textbook implementation of k-means, and generators of test data."""

import numpy as np
from hypothesis import strategies as st

from tests.workloads.engine_driver import WorkloadCase

INITS = ("random", "k-means++", "k-means||")
SEEDS = st.integers(0, 2**32 - 1)


def make_kmeans_case(data, start=None, **params):
    """Return a case with `tol=0` by default, and with `start` as its initial centres if it is given."""
    if start is not None:
        params |= {"init": "file", "centers": np.asarray(start, float).tolist()}
    return WorkloadCase("kmeans", data, **{"tol": 0.0} | params)


def compute_squared_distances(rows, centers):
    return np.array([((rows - center) ** 2).sum(axis=1) for center in centers]).T


def find_nearest(rows, centers):
    return compute_squared_distances(rows, centers).argmin(axis=1)


def compute_sse(rows, centers):
    return compute_squared_distances(rows, centers).min(axis=1).sum()


def run_lloyd(rows, start, max_iter=300, tol=0.0):
    """Return the centres and the iteration count. Empty clusters take the farthest rows."""
    centers = np.array(start, float)
    for iteration in range(1, max_iter + 1):
        previous = centers.copy()
        distances = compute_squared_distances(rows, centers)
        labels = distances.argmin(axis=1)
        empty_clusters = np.setdiff1d(np.arange(len(centers)), labels)
        labels[np.argsort(-distances.min(axis=1), kind="stable")[: len(empty_clusters)]] = empty_clusters
        for j in np.unique(labels):
            centers[j] = rows[labels == j].mean(axis=0)
        if np.linalg.norm(centers - previous, axis=1).max() <= tol:
            return centers, iteration
    return centers, max_iter


def make_blobs(seed, count=300, features=3, groups=5, apart=2.0):
    """Return overlapping Gaussian clusters, on which Lloyd's algorithm is slow and restarts differ."""
    rng = np.random.default_rng(seed)
    means = rng.normal(0, apart, (groups, features))
    return means[rng.integers(groups, size=count)] + rng.normal(size=(count, features))


def add_outlier(rows, value):
    """Return a copy with one row set to `value`."""
    rows = rows.copy()
    rows[len(rows) // 3] = value
    return rows


def split_into_distant_halves(rows, offset):
    """Return a copy with `offset` added to every second row."""
    return rows + offset * (np.arange(len(rows)) % 2)[:, None]


DISTORTIONS = {
    "none": lambda rows: rows,
    "offset": lambda rows: rows + 1e9,
    "tiny": lambda rows: rows * 1e-30,
    "huge": lambda rows: rows * 5e15,
    "outlier": lambda rows: add_outlier(rows, 1e8),
    "distant halves": lambda rows: split_into_distant_halves(rows, 1e5),
    "mixed units": lambda rows: rows * np.logspace(-6, 6, rows.shape[1]),
    "constant column": lambda rows: np.column_stack([rows * 1e-25, np.zeros(len(rows))]),
}
