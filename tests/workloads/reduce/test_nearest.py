import numpy as np
import pytest
from scipy.spatial.distance import cdist

from workloads.reduce.nearest import NeighbourIndex


@pytest.mark.parametrize("count", [1, 2, 12, 74, 75, 299])
@pytest.mark.parametrize(("levels", "offset"), [(1, 0), (3, 0), (1000, 0), (1000, 2**30)])
def test_neighbours_equal_brute_force_with_ties_by_index(monkeypatch, count, levels, offset):
    """Integer coordinates make both searches exact. There are four leaves of 75 points, and three batches."""
    monkeypatch.setattr("workloads.reduce.nearest.LEAF_SIZE", 100)
    monkeypatch.setattr("workloads.reduce.nearest.BATCH_VALUES", 15_000)
    points = np.random.default_rng(count).integers(0, levels, (300, 7)) + float(offset)
    items = np.arange(300)
    squares = cdist(points, points, "sqeuclidean") + np.diag(np.full(300, np.inf))
    expected = squares.argsort(axis=1, kind="stable")[:, :count]
    np.testing.assert_array_equal(NeighbourIndex(points, items).find_neighbours(items, count), expected)
