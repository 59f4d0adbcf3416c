import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import pdist, squareform
from sklearn.manifold import smacof

from tests.workloads.reduce.shapes import make_reduce_case, make_sheet
from workloads.contract import Wrong


def test_arc_angles_become_distances_on_a_line(make_dataset):
    angles = np.array([0, 0.2, 0.5, 0.9, 1.5])
    rows = np.column_stack([np.cos(angles), np.sin(angles)]) * [[1], [7], [2], [5], [3]]
    case = make_reduce_case(make_dataset, rows, method="nlm", metric="sam", dimensions=1)
    answer = case.compute_answer()
    assert_allclose(pdist(answer["embedding"]), pdist(angles[:, None]), atol=1e-6)
    assert case.check(answer).recorded["stress"] < 1e-12


def test_stress_is_close_to_scikit_learn_smacof(make_dataset):
    rows = make_sheet()
    case = make_reduce_case(make_dataset, rows, method="nlm")
    targets = pdist(rows)
    pca_answer = make_reduce_case(make_dataset, rows).compute_answer()
    answer = case.compute_answer()
    # The step size decays linearly from 1 to 0, so 100 iterations correspond to 50 of SMACOF.
    exact = smacof(squareform(targets), init=pca_answer["embedding"], n_init=1, eps=0, max_iter=50)[0]
    actual, expected, initial = (
        np.sum((pdist(embedding) - targets) ** 2) / np.sum(targets**2)
        for embedding in (answer["embedding"], exact, pca_answer["embedding"])
    )
    recorded = case.check(answer).recorded
    assert (recorded["stress"], recorded["start_stress"]) == pytest.approx((actual, initial))
    assert actual < 1.02 * expected < 0.8 * initial
    with pytest.raises(Wrong, match="has not converged"):
        case.check(pca_answer)
