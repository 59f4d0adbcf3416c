import numpy as np
import pytest
from sklearn.manifold import Isomap

from tests.workloads.engine_driver import ENGINES
from tests.workloads.reduce.shapes import assert_same_axes, make_reduce_case, make_sheet
from workloads.contract import Wrong


@pytest.mark.parametrize("engine", ENGINES)
def test_arc_embeds_as_its_angles_for_any_landmarks(make_dataset, engine):
    angles = np.array([0, 0.1, 0.3, 0.6, 1, 1.5, 2.1])
    rows = np.column_stack([np.cos(angles), np.sin(angles)]) * np.arange(1, 8)[:, None]
    case = make_reduce_case(
        make_dataset, rows, method="isomap", metric="sam", dimensions=1, neighbors=2, landmarks=3
    )
    answer = case.compute_answer(engine)
    assert_same_axes(answer["embedding"], angles[:, None] - angles[answer["landmarks"]].mean(), 1e-10)
    case.check(answer)


@pytest.mark.filterwarnings("ignore:The number of connected components", "ignore:Changing the sparsity")
@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("separation", [0, 10], ids=["connected", "disconnected"])
def test_all_items_as_landmarks_matches_scikit_learn(make_dataset, engine, separation):
    rows = make_sheet() + separation * np.eye(8)[np.arange(200) % 3]
    embedding = make_reduce_case(
        make_dataset, rows, method="isomap", dimensions=4, landmarks=1
    ).compute_answer(engine)["embedding"]
    assert_same_axes(embedding, Isomap(n_neighbors=12, n_components=4).fit_transform(rows), 1e-8)


@pytest.mark.parametrize("engine", ENGINES)
def test_accuracy_is_independent_of_scale(make_dataset, engine):
    rows = make_sheet(400, 571)
    params = {"method": "isomap", "dimensions": 6, "neighbors": 5, "landmarks": 1}
    usual, tiny = (make_reduce_case(make_dataset, scale * rows, **params) for scale in (1, 1e-55))
    answer = tiny.compute_answer(engine)
    tiny.check(answer)
    assert_same_axes(answer["embedding"] * 1e55, usual.compute_answer(engine)["embedding"], 1e-8)


def test_check_covers_non_landmark_items(make_dataset):
    case = make_reduce_case(make_dataset, make_sheet(), method="isomap", landmarks=0.2)
    answer = case.compute_answer()
    assert len(answer["landmarks"]) == 40
    assert not np.array_equal(answer["landmarks"], case.compute_answer(seed=1)["landmarks"])
    with pytest.raises(Wrong, match="landmarks"):
        case.check(
            make_reduce_case(make_dataset, make_sheet(), method="isomap", landmarks=39).compute_answer()
        )
    answer["embedding"][np.setdiff1d(range(200), answer["landmarks"])[0]] *= 1.01
    with pytest.raises(Wrong, match="do not match the geodesic distances"):
        case.check(answer)


@pytest.mark.parametrize(("scale", "outlier"), [(1e58, 1), (1e-55, 1), (1, 1e4)])
def test_check_works_at_any_scale_and_on_small_axes(make_dataset, scale, outlier):
    rows = scale * make_sheet(60)
    rows[3] *= outlier
    case = make_reduce_case(make_dataset, rows, method="isomap", dimensions=3, landmarks=30)
    answer = case.compute_answer()
    case.check(answer)
    answer["embedding"][np.setdiff1d(range(4, 60), answer["landmarks"]), 1] *= -1
    with pytest.raises(Wrong, match="do not match the geodesic distances"):
        case.check(answer)
