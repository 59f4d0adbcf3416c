"""Small labelled data for the reduce workload."""

import numpy as np

from tests.workloads.engine_driver import WorkloadCase


def make_sheet(count=200, seed=0):
    """Return a curved, slightly noisy 2-D manifold in 8 positive bands, with no tied distances."""
    rng = np.random.default_rng(seed)
    u, v = rng.uniform(0, [4, 1.5], (count, 2)).T
    manifold = np.column_stack([np.cos(u), np.sin(u), v]) @ np.linalg.qr(rng.normal(size=(8, 3))).Q.T
    return 5 + manifold + rng.normal(0, 0.02, manifold.shape)


def make_reduce_case(make_dataset, rows, labels=None, **params):
    rows = np.asarray(rows, float)
    labels = (rows[:, 0] > np.median(rows[:, 0])).astype(int) if labels is None else np.asarray(labels)
    return WorkloadCase(
        "reduce", make_dataset(rows, per_block=150, labels=labels), **{"dimensions": 2} | params
    )


def assert_same_axes(actual, expected, tolerance=1e-6):
    """Compare two embeddings up to the sign of each axis."""
    signs = np.sign((actual * expected).sum(axis=0))
    np.testing.assert_allclose(actual * signs, expected, rtol=0, atol=tolerance * np.abs(expected).max())
