import numpy as np
import pytest
from sklearn.decomposition import PCA

from tests.workloads.engine_driver import ENGINES, WorkloadCase, assert_identical
from tests.workloads.reduce.shapes import assert_same_axes, make_reduce_case, make_sheet
from workloads.contract import Wrong


@pytest.mark.parametrize("engine", ENGINES)
def test_cross_matches_the_hand_computed_result(make_dataset, engine):
    # Arms of 10 along (3, 4) and of 5 along (-4, 3), about (1, 1).
    case = make_reduce_case(make_dataset, [[7, 9], [-5, -7], [-3, 4], [5, -2], [1, 1]], dimensions=1)
    answer = case.compute_answer(engine)
    assert_same_axes(answer["embedding"], np.array([[10], [-10], [0], [0], [0]]), 1e-12)
    assert case.check(answer).recorded["variance_kept"] == pytest.approx(0.8)


def test_embedding_matches_scikit_learn(make_dataset):
    rows = make_sheet(1100)
    embedding = make_reduce_case(make_dataset, rows, dimensions=5).compute_answer(team=2)["embedding"]
    assert_same_axes(embedding, PCA(5, svd_solver="full").fit_transform(rows), 1e-10)


def test_check_rejects_non_leading_axes(make_dataset):
    rows = make_sheet()
    wider = make_reduce_case(make_dataset, rows, dimensions=3).compute_answer()
    with pytest.raises(Wrong, match="axis 2 is not the expected eigenvector"):
        make_reduce_case(make_dataset, rows).check(
            wider | {name: wider[name][:, [0, 2]] for name in ("axes", "embedding")}
        )


@pytest.mark.parametrize("metric", ["euclidean", "sam"])
def test_result_is_bit_identical_across_team_and_block_sizes(make_dataset, metric):
    rows = make_sheet(3300)
    labels = np.arange(3300) % 2
    one_block, many_blocks = (
        WorkloadCase("reduce", make_dataset(rows, per_block, labels), metric=metric, dimensions=2)
        for per_block in (None, 700)
    )
    answer = many_blocks.compute_answer(team=3)
    assert_identical(answer, one_block.compute_answer(team=1))
    many_blocks.check(answer)


@pytest.mark.parametrize("engine", ENGINES)
def test_check_accepts_data_far_from_the_origin(make_dataset, engine):
    rows = np.rint(make_sheet(1100) * 10)
    near, far = make_reduce_case(make_dataset, rows), make_reduce_case(make_dataset, rows + 1e15)
    assert far.check(far.compute_answer(engine)).recorded["variance_kept"] == pytest.approx(
        near.check(near.compute_answer(engine)).recorded["variance_kept"], rel=1e-12
    )
