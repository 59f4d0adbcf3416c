import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from workloads.common.eigen import PartialEigensolver

SPECTRA = {
    "spread": lambda rng, n: rng.random(n) + 0.01,
    "graded": lambda rng, n: 0.1 ** np.arange(n),
    "repeated": lambda rng, n: rng.integers(1, 4, n).astype(float),
    "clustered": lambda rng, n: 1 + 1e-13 * rng.random(n),
    "rank 1": lambda rng, n: np.eye(n)[0],
}


def compute_leading_eigenpairs(matrix, count):
    solver = PartialEigensolver(matrix, count)
    return solver.eigenvalues, solver.compute_eigenvectors(count)


def test_2_by_2_matrix_matches_a_hand_calculation():
    values, vectors = compute_leading_eigenpairs(np.array([[2.0, 1], [1, 2]]), 2)
    assert_allclose(values, [3, 1])
    assert_allclose(vectors / vectors[:, :1], [[1, 1], [1, -1]])


@pytest.mark.parametrize("spectrum", SPECTRA)
@pytest.mark.parametrize("is_rotated", [True, False], ids=["dense", "diagonal"])
@settings(max_examples=15)
@given(st.integers(0, 2**32 - 1), st.integers(1, 80), st.sampled_from([1e-150, 1.0, 1e200]))
def test_eigenpairs_equal_eigh(spectrum, is_rotated, seed, n, scale):
    rng = np.random.default_rng(seed)
    basis = np.linalg.qr(rng.normal(size=(n, n)))[0] if is_rotated else rng.permutation(np.eye(n))
    matrix = (basis * SPECTRA[spectrum](rng, n)) @ basis.T
    count = int(rng.integers(1, n + 1))
    values, vectors = compute_leading_eigenpairs(matrix * scale, count)
    assert_allclose(values / scale, np.linalg.eigh(matrix)[0][::-1][:count], rtol=0, atol=1e-13)
    significant = vectors[values > 1e-14 * values[0]]
    assert_allclose(significant @ significant.T, np.eye(len(significant)), atol=1e-11)
    assert_allclose(vectors @ matrix, values[:, None] / scale * vectors, atol=1e-11)
