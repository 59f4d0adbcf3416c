"""Properties of the methods that use a neighbour graph."""

import numpy as np
import pytest

from tests.workloads.engine_driver import ENGINES
from tests.workloads.reduce.shapes import make_reduce_case, make_sheet
from workloads.contract import Wrong
from workloads.reduce import ENGINES_BY_METHOD, ReduceParams

METHODS = [method for method in ENGINES_BY_METHOD if ReduceParams(method=method).has_graph]
COMPONENTS = np.arange(3).repeat(50)
SEPARATED_ROWS = make_sheet(150) + 10 * np.eye(8)[COMPONENTS] * (1 + COMPONENTS[:, None])


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("method", METHODS)
def test_disconnected_graph_embeds_every_item(make_dataset, method, engine):
    case = make_reduce_case(
        make_dataset, SEPARATED_ROWS, COMPONENTS, method=method, dimensions=4, landmarks=20
    )
    answer = case.compute_answer(engine)
    recorded = case.check(answer).recorded
    assert (recorded["pieces"], recorded["accuracy"]) == (3, 1)
    assert len(np.unique(answer["embedding"], axis=0)) == 150


@pytest.mark.parametrize("method", METHODS)
def test_check_rejects_a_neighbour_that_is_not_among_the_nearest(make_dataset, method):
    rows = make_sheet()
    case = make_reduce_case(make_dataset, rows, method=method)
    answer = case.compute_answer()
    thirteenth = np.linalg.norm(rows - rows[5], axis=1).argsort()[13]
    for replacement in (thirteenth, 5, answer["neighbours"][5, 0], -1):
        answer["neighbours"][5, -1] = replacement
        with pytest.raises(Wrong, match="neighbours"):
            case.check(answer)


@pytest.mark.parametrize("method", METHODS)
def test_check_rejects_non_leading_axes(make_dataset, method):
    wider = make_reduce_case(make_dataset, make_sheet(), method=method, dimensions=3).compute_answer()
    with pytest.raises(Wrong, match=r"axis 2|leading eigenvalues"):
        make_reduce_case(make_dataset, make_sheet(), method=method).check(
            wider | {"embedding": wider["embedding"][:, [0, 2]]}
        )


def test_check_rejects_incorrect_bridges(make_dataset):
    case = make_reduce_case(make_dataset, SEPARATED_ROWS, method="isomap")
    answer = case.compute_answer()
    with pytest.raises(Wrong, match="every two components"):
        case.check(answer | {"bridges": answer["bridges"][[0, 0, 1]]})
    answer["bridges"][0, 0] ^= 1
    with pytest.raises(Wrong, match="where they are closest"):
        case.check(answer)
