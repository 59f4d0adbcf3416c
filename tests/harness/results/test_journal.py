"""The validation of a successful attempt's times against the manifest."""

from pathlib import Path

import pytest

from harness.results import CorruptResultsError
from harness.results.journal import Attempt, validate_attempts
from harness.results.manifest import Manifest
from tests.harness.simulated import _make_attempt_fields, make_cell, make_manifest_dict

CELL = make_cell(1)
ONE_PHASE = {"a": ["spark-tuned"]}
RELEASED = None  # release 0.1.0 wrote no `one_phase_engines`


def validate_record(one_phase_engines, **fields):
    content = make_manifest_dict([CELL], 1)
    content.pop("one_phase_engines", None)
    if one_phase_engines is not RELEASED:
        content["one_phase_engines"] = one_phase_engines
    attempt = Attempt(**_make_attempt_fields(CELL, 0, 10, 5) | fields)
    validate_attempts([attempt], Manifest.model_validate(content), Path("runs.jsonl"))


def make_breakdown(compute_s):
    return {"predict_s": None, "breakdown": {"fit": {"start_ms": 0, "driver_s": 4, "compute_s": compute_s}}}


@pytest.mark.parametrize(
    ("one_phase_engines", "fields"),
    [
        ({}, {}),
        (ONE_PHASE, {"predict_s": None}),
        (ONE_PHASE, {"predict_s": None, "work_s": 9}),
        (ONE_PHASE, make_breakdown(6.1)),
        (ONE_PHASE, {"status": "wrong"}),
        (RELEASED, {"predict_s": None, "unchecked": True}),
    ],
)
def test_consistent_times_are_accepted(one_phase_engines, fields):
    validate_record(one_phase_engines, **fields)


@pytest.mark.parametrize(
    ("one_phase_engines", "fields", "fragment"),
    [
        ({}, {"predict_s": None, "unchecked": True}, "not a positive number"),
        (RELEASED, {"predict_s": None}, "not a positive number"),
        (ONE_PHASE, {"predict_s": None, "fit_s": float("nan")}, "not a positive number"),
        (ONE_PHASE, {}, "has a predict_s"),
        (ONE_PHASE, {"predict_s": None, "work_s": 11}, "has a work_s"),
        (ONE_PHASE, {"predict_s": None, "work_s": 0}, "has a work_s"),
        (ONE_PHASE, make_breakdown(6.11), "do not add up to its fit_s"),
        (ONE_PHASE, make_breakdown(5.89), "do not add up to its fit_s"),
        (ONE_PHASE, make_breakdown(float("nan")), "do not add up to its fit_s"),
        ({}, make_breakdown(6) | {"predict_s": 1}, "other phases"),
    ],
)
def test_inconsistent_times_are_rejected(one_phase_engines, fields, fragment):
    with pytest.raises(CorruptResultsError, match=fragment):
        validate_record(one_phase_engines, **fields)
