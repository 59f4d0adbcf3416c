import numpy as np
import pytest
from scipy.linalg import subspace_angles
from sklearn.manifold import SpectralEmbedding
from sklearn.neighbors import kneighbors_graph

from tests.workloads.engine_driver import ENGINES
from tests.workloads.reduce.shapes import make_reduce_case, make_sheet
from workloads.reduce.methods import eigenmaps


@pytest.mark.parametrize("factorize", [True, False], ids=["pseudo-inverse", "direct"])
@pytest.mark.parametrize(("count", "neighbors"), [(60, 6), (600, 8), (300, 100)])
def test_subspace_matches_scikit_learn(make_dataset, monkeypatch, count, neighbors, factorize):
    monkeypatch.setattr(eigenmaps, "_should_factorize", lambda _: factorize)
    rows = make_sheet(count)
    weights = kneighbors_graph(rows, neighbors, mode="distance")
    weights.data = np.exp(-(weights.data**2) / weights.data.max() ** 2 / 2)
    expected = SpectralEmbedding(4, affinity="precomputed").fit_transform(weights.maximum(weights.T))
    actual = make_reduce_case(
        make_dataset, rows, method="eigenmaps", dimensions=4, neighbors=neighbors
    ).compute_answer()["embedding"]
    assert subspace_angles(actual, expected).max() < 1e-8


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("corners", [12, 150])
def test_regular_polygon_embeds_as_a_regular_polygon(make_dataset, engine, corners):
    vertices = np.exp(2j * np.pi * np.arange(corners) / corners)
    case = make_reduce_case(
        make_dataset, np.column_stack([vertices.real, vertices.imag]), method="eigenmaps", neighbors=2
    )
    answer = case.compute_answer(engine)
    # Each corner has two edges of weight exp(-1/2), and each axis has v'Dv = 1.
    np.testing.assert_allclose((answer["embedding"] ** 2).sum(axis=1), np.exp(0.5) / corners)
    case.check(answer)


@pytest.mark.parametrize(("features", "factorize"), [(2, True), (100, False)])
def test_only_low_dimensional_graphs_are_factorized(features, factorize):
    graph = kneighbors_graph(np.random.default_rng(0).normal(size=(1500, features)), 12)
    assert eigenmaps._should_factorize(graph + graph.T) == factorize
