"""The default `tol` and `width` give the same fit in any unit."""

from pathlib import Path

import numpy as np
import pytest

from tests.workloads.engine_driver import WorkloadCase
from tests.workloads.kmeans.helpers import DISTORTIONS, make_blobs, run_lloyd
from workloads.contract import Wrong
from workloads.kmeans import KMeansParams
from workloads.kmeans.thresholds import apply_scale, estimate_scale

ROWS = make_blobs(0, 3000, 4)
FITS = [
    ("reference", "lloyd"),
    *(("tuned", name) for name in ("lloyd", "sampler", "minibatch", "minus-plus")),
]


@pytest.mark.parametrize("factor", [2.0**-26, 1e-7, 1e6])
@pytest.mark.parametrize(("engine", "algorithm"), FITS)
def test_defaults_give_the_same_fit_in_any_unit(make_dataset, engine, algorithm, factor):
    params = {"k": 8, "restarts": 2, "max_iter": 60, "algorithm": algorithm}
    original = WorkloadCase("kmeans", make_dataset(ROWS), **params)
    scaled = WorkloadCase("kmeans", make_dataset(ROWS * factor), **params)
    expected = original.compute_answer(engine)
    answer = scaled.compute_answer(engine)
    assert expected["iterations"].min() > 5
    assert answer["iterations"].tolist() == expected["iterations"].tolist()
    assert answer["labels"].tolist() == expected["labels"].tolist()
    expected_sse = original.check(expected).recorded["sse"]
    assert scaled.check(answer).recorded["sse"] / factor**2 == pytest.approx(expected_sse, rel=1e-9)


def test_explicit_tol_is_absolute_and_its_early_stop_fails_the_default_check(make_dataset):
    data = make_dataset(ROWS * 2.0**-26)
    explicit = WorkloadCase("kmeans", data, k=8, restarts=1, tol=1e-4)
    answer = explicit.compute_answer()
    assert explicit.check(answer).recorded["iterations"] == 1
    with pytest.raises(Wrong, match="Lloyd steps from the same start"):
        WorkloadCase("kmeans", data, k=8, restarts=1).check(answer)


@pytest.mark.parametrize("distortion", ["outlier", "distant halves", "offset"])
def test_distant_rows_do_not_end_a_default_fit_early(make_dataset, distortion):
    rows = DISTORTIONS[distortion](make_blobs(1))
    answer = WorkloadCase(
        "kmeans", make_dataset(rows), init="file", centers=rows[:6].tolist()
    ).compute_answer()
    assert answer["iterations"].tolist() == [run_lloyd(rows, rows[:6])[1]]


def test_scale_determines_the_recorded_thresholds(make_dataset):
    data = make_dataset([[0, 0, 0, 0], [0, 0, 0, 0], [3, 3, 3, 3]])
    assert estimate_scale(data) == 3
    settings = WorkloadCase("kmeans", data, k=2, algorithm="sampler").load_engine().get_settings()
    assert settings == pytest.approx({"tol": 3e-4, "width": 0.03})
    explicit = WorkloadCase("kmeans", data, k=2, algorithm="sampler", tol=0, width=0.01)
    assert explicit.load_engine().get_settings() == {"tol": 0, "width": 0.01}


def test_repeating_the_data_keeps_its_scale(make_dataset):
    data = make_dataset(ROWS)
    assert estimate_scale(data.with_copies(3)) == estimate_scale(data)


def test_stored_plan_keeps_its_thresholds(make_dataset):
    data = make_dataset(ROWS)
    params = KMeansParams(tol=1e-4, algorithm="lloyd", width=0.01).resolve(data, Path())
    assert apply_scale(params, data).tol == 1e-4


def test_constant_data_passes_with_the_defaults(make_dataset):
    case = WorkloadCase("kmeans", make_dataset(np.ones((20, 2))), k=1, algorithm="sampler")
    assert case.check(case.compute_answer()).recorded["sse"] == 0
