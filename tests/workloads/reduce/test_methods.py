"""Properties of every method."""

import numpy as np
import pytest

from tests.workloads.engine_driver import ENGINES, WorkloadCase, assert_identical
from tests.workloads.reduce.shapes import assert_same_axes, make_reduce_case, make_sheet
from workloads.contract import Wrong
from workloads.data.selection import Selection
from workloads.errors import InputError
from workloads.reduce import ENGINES_BY_METHOD, WORKLOAD, ReduceParams

METHODS = list(ENGINES_BY_METHOD)
METHOD_ENGINE_PAIRS = [
    (method, engine) for method in METHODS for engine in ENGINES if engine in ENGINES_BY_METHOD[method]
]


@pytest.mark.parametrize(("method", "engine"), METHOD_ENGINE_PAIRS)
def test_spectral_angle_is_invariant_to_pixel_brightness(make_dataset, method, engine):
    rows = make_sheet()
    labels = np.arange(200) % 3
    rescaled = rows * np.random.default_rng(1).uniform(0.1, 10, (200, 1))
    cases = [
        make_reduce_case(make_dataset, values, labels, method=method, metric="sam")
        for values in (rows, rescaled)
    ]
    original_answer, rescaled_answer = (case.compute_answer(engine) for case in cases)
    assert_same_axes(original_answer["embedding"], rescaled_answer["embedding"], 1e-5)
    np.testing.assert_array_equal(original_answer["classes"], rescaled_answer["classes"])
    cases[1].check(rescaled_answer)
    with pytest.raises(Wrong):
        cases[1].check(make_reduce_case(make_dataset, rescaled, labels, method=method).compute_answer(engine))


@pytest.mark.parametrize("method", METHODS)
def test_tuned_result_is_independent_of_team_size(make_dataset, method):
    case = make_reduce_case(make_dataset, make_sheet(600), method=method)
    answer = case.compute_answer(team=1)
    assert_identical(answer, case.compute_answer(team=3))
    assert case.check(answer).recorded["accuracy"] > 0.9


@pytest.mark.parametrize("method", METHODS)
def test_check_rejects_a_corrupted_embedding_with_consistent_classes(make_dataset, method):
    case = make_reduce_case(make_dataset, make_sheet(), method=method)
    engine = case.load_engine()
    model = engine.fit(0)
    correct = model["embedding"]
    rng = np.random.default_rng(0)
    noisy = correct + rng.normal(0, 0.05 * correct.std(), correct.shape)
    for corrupted in (noisy, 0 * correct, 1.1 * correct, correct[::-1], correct[:, [0, 0]]):
        with pytest.raises(Wrong):
            case.check(engine.predict(model | {"embedding": corrupted}) | model | {"embedding": corrupted})
    answer = engine.predict(model) | model
    case.check(answer)
    correct[7] = np.nan
    with pytest.raises(Wrong, match="1 items have non-finite coordinates"):
        case.check(answer)


@pytest.mark.parametrize(("method", "engine"), METHOD_ENGINE_PAIRS)
def test_duplicate_rows_far_from_the_origin(make_dataset, method, engine):
    rows = np.rint(100 * make_sheet(120)) + 1e9
    case = make_reduce_case(make_dataset, np.vstack([rows, rows[:30], rows[:5]]), method=method)
    case.check(case.compute_answer(engine))


@pytest.mark.parametrize("method", METHODS)
def test_salinas_a(open_dataset, real_data, method):
    scenes = real_data / "scenes"
    labels = str(scenes / "SalinasA_gt.mat")
    data = open_dataset(
        scenes / "SalinasA_corrected.mat", "rows", labels=labels, selection=Selection(every=16)
    )
    case = WorkloadCase("reduce", data, method=method, metric="sam")
    assert case.check(case.compute_answer(team=2)).recorded["accuracy"] > 0.9


@pytest.mark.parametrize("method", METHODS)
def test_engines_without_the_method_are_omitted_or_rejected(method):
    params = ReduceParams(method=method)
    all_engines = list(WORKLOAD.engines)
    selected = params.select_default_engines(all_engines)
    params.validate_engines(selected)
    assert "tuned" in selected
    assert ("spark-tuned" in selected) == (method == "pca")
    for engine in set(all_engines) - set(selected):
        with pytest.raises(InputError, match=f"{engine} has no {method}. Choose from: .*tuned"):
            params.validate_engines(["tuned", engine])


@pytest.mark.parametrize(
    ("rows", "params", "message"),
    [
        (make_sheet(20), {"dimensions": 9}, "dimensions: 9 is too many"),
        (make_sheet(6), {"dimensions": 5}, "dimensions: 5 is too many"),
        (np.eye(5, 4097), {}, "4,097 features"),
        (make_sheet(4), {}, "at least 5 labelled items"),
        (np.eye(6, 5), {"metric": "sam"}, "all zeros"),
        (np.ones((6, 3)), {}, "differ by less than"),
        (np.outer(range(1, 7), [1, 2, 3]), {"metric": "sam"}, "differ by less than"),
        (make_sheet(120_001), {"classifier": "svm"}, "svm takes at most 120,000"),
        (make_sheet(120_001), {"method": "nlm"}, "nlm takes at most 120,000"),
        (make_sheet(3).repeat(20, axis=0), {"method": "lle", "dimensions": 3}, "below the 3 distinct items"),
        (make_sheet(12), {"method": "isomap"}, "neighbors: 12 must be below"),
        (make_sheet(20), {"method": "isomap", "landmarks": 0.1}, "at least 4, not 2"),
        (make_sheet(20), {"method": "isomap", "landmarks": 7.5}, "neither an integer"),
        (make_sheet(60_001), {"method": "lle"}, "lle takes at most 60,000"),
    ],
)
def test_invalid_parameters_or_data_are_rejected(make_dataset, rows, params, message):
    data = make_dataset(rows, labels=np.arange(len(rows)) % 2)
    with pytest.raises(InputError, match=message):
        WorkloadCase("reduce", data, **{"dimensions": 2} | params).params.validate_data(data)


@pytest.mark.parametrize(("labels", "message"), [(None, "has no labels"), (np.ones(20, int), "has 20 of 1")])
def test_data_without_two_classes_is_rejected(make_dataset, labels, message):
    with pytest.raises(InputError, match=message):
        ReduceParams().validate_data(make_dataset(make_sheet(20), labels=labels))
