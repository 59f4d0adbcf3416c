import numpy as np
import pytest
from scipy.linalg import subspace_angles
from sklearn.manifold import LocallyLinearEmbedding

from tests.workloads.reduce.shapes import make_reduce_case, make_sheet


@pytest.mark.parametrize(("count", "neighbors"), [(60, 6), (300, 12), (120, 40)])
def test_subspace_matches_scikit_learn(make_dataset, count, neighbors):
    rows = make_sheet(count)
    actual = make_reduce_case(
        make_dataset, rows, method="lle", dimensions=4, neighbors=neighbors
    ).compute_answer()["embedding"]
    expected = LocallyLinearEmbedding(n_neighbors=neighbors, n_components=4, eigen_solver="dense")
    assert subspace_angles(actual, expected.fit_transform(rows)).max() < 1e-5


def test_regular_polygon_embeds_as_a_regular_polygon(make_dataset):
    vertices = np.exp(2j * np.pi * np.arange(12) / 12)
    case = make_reduce_case(
        make_dataset, np.column_stack([vertices.real, vertices.imag]), method="lle", neighbors=2
    )
    answer = case.compute_answer()
    np.testing.assert_allclose(np.linalg.norm(answer["embedding"], axis=1), 6**-0.5)
    case.check(answer)


@pytest.mark.parametrize("seed", range(6))
def test_few_neighbours_give_closed_components_and_ill_conditioned_pinning(make_dataset, seed):
    case = make_reduce_case(
        make_dataset, make_sheet(300, seed), method="lle", dimensions=8, neighbors=3 + seed % 3
    )
    case.check(case.compute_answer())


def test_check_accepts_axes_with_zero_reconstruction_error(make_dataset):
    case = make_reduce_case(
        make_dataset, np.tile(make_sheet(60, 380)[:21], (3, 1)), method="lle", dimensions=7, neighbors=5
    )
    case.check(case.compute_answer())
