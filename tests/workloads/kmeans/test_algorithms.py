"""Properties of every algorithm other than Lloyd's."""

import numpy as np
import pytest

from tests.workloads.engine_driver import UnreliableTeam, assert_identical
from tests.workloads.kmeans import helpers
from tests.workloads.kmeans.helpers import DISTORTIONS, INITS, make_blobs, make_kmeans_case
from workloads.contract import Wrong
from workloads.errors import InputError

PARAMS_BY_ALGORITHM = {"sampler": {"width": 0.3}, "minibatch": {"batch_size": 200}, "minus-plus": {}}
for_each_algorithm = pytest.mark.parametrize("algorithm", PARAMS_BY_ALGORITHM)


def make_case(data, algorithm, start=None, **params):
    return make_kmeans_case(
        data, start, algorithm=algorithm, **{"max_iter": 20} | PARAMS_BY_ALGORITHM[algorithm] | params
    )


@for_each_algorithm
def test_answer_is_identical_at_any_team_size_and_after_faults(make_dataset, algorithm):
    data = make_dataset(make_blobs(1, 5000, 8, groups=9, apart=9), per_block=1300)
    case = make_case(data, algorithm, k=9, init="random", restarts=2, max_iter=6)
    answer = case.compute_answer()
    case.check(answer)
    for team in (3, UnreliableTeam(data, 2, seed=0)):
        assert_identical(answer, case.compute_answer(team=team))
    assert not np.array_equal(answer["centers"], case.compute_answer(seed=1)["centers"])


@for_each_algorithm
@pytest.mark.parametrize("distortion", DISTORTIONS)
def test_correct_answers_pass_at_any_scale(make_dataset, algorithm, distortion):
    data = make_dataset(DISTORTIONS[distortion](make_blobs(2, 1500)))
    for seed, init in enumerate(INITS[:2]):
        case = make_case(data, algorithm, k=6, init=init, restarts=1 + seed, max_iter=(20, 2)[seed])
        case.check(case.compute_answer(seed=seed))


@for_each_algorithm
def test_correct_answers_pass_on_data_with_many_ties(make_dataset, algorithm):
    for seed in range(20):
        rng = np.random.default_rng(seed)
        rows = rng.integers(0, rng.integers(1, 8), (rng.choice([9, 30, 1200]), rng.integers(1, 4))) * 1.0
        case = make_case(make_dataset(rows), algorithm, k=int(rng.integers(1, 9)), init="random", restarts=1)
        case.check(case.compute_answer(seed=seed))


@for_each_algorithm
def test_best_restart_is_returned(make_dataset, algorithm, monkeypatch):
    rows = np.array([[0.0], [1], [10], [11], [30], [31]]).repeat(20, axis=0)
    starts = np.array([[[0.0], [1], [20]], [[0], [10], [30]], [[5], [30], [31]]])
    monkeypatch.setattr("workloads.kmeans.tuned.choose_initial_centers", lambda *_: starts)
    case = make_case(make_dataset(rows), algorithm, k=3, restarts=3)
    assert case.check(case.compute_answer()).recorded["sse"] == pytest.approx(30, rel=0.1)


@for_each_algorithm
def test_initial_centers_and_perturbed_centers_fail_the_check(make_dataset, algorithm):
    rows = make_blobs(3, 1500)
    case = make_case(make_dataset(rows), algorithm, rows[:5])
    answer = case.compute_answer()
    for centers in (answer["start"], answer["centers"] + 0.01):
        with pytest.raises(Wrong):
            case.check(answer | {"centers": centers, "labels": helpers.find_nearest(rows, centers)})


@for_each_algorithm
def test_reference_engines_reject_the_algorithm(make_dataset, algorithm):
    params = make_case(make_dataset(make_blobs(0)), algorithm).params
    params.validate_engines(["tuned", "spark-tuned"])
    for engine in ("reference", "spark-reference"):
        with pytest.raises(InputError, match=f": {engine} can run only lloyd, not {algorithm}"):
            params.validate_engines(["tuned", engine])


@pytest.mark.parametrize(
    ("name", "value", "algorithm"),
    [("width", 2, "sampler"), ("confidence", 0.5, "sampler"), ("batch_size", 7, "minibatch")],
)
def test_parameter_applies_only_to_its_algorithm(make_dataset, name, value, algorithm):
    data = make_dataset(make_blobs(0))
    assert make_kmeans_case(data, algorithm=algorithm, **{name: value}).params.to_columns()[name] == value
    assert name not in make_kmeans_case(data).params.to_columns()
    with pytest.raises(InputError, match=f"{name}: it applies only to algorithm: {algorithm}"):
        make_kmeans_case(data, **{name: value})
