"""The timers around an engine's load, fit and predict."""

import gc
import pickle
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from decimal import Decimal
from hashlib import sha256
from time import perf_counter
from typing import Any

import numpy as np

from workloads.contract import Engine, EngineSpec, Values, Wrong, has_predict

FIT_STAGE = "fit"
FIT_AND_PREDICT_STAGE = "fit and predict"

# Called with a phase's name. The context is entered before the phase's timer starts, and left after it stops.
PhaseContext = Callable[[str], AbstractContextManager[object]]


@dataclass(frozen=True)
class TimedRun:
    """The times of one run, and the answer for the judge."""

    fit_s: float
    predict_s: float | None  # None for a script, or for an engine without `predict`
    answer: Values
    details: dict[str, Any] = field(default_factory=dict)  # for the `details` of the run's journal record
    # Only a script has these.
    work_s: float | None = None
    recorded: dict[str, Any] = field(default_factory=dict)

    @property
    def seconds_by_phase(self) -> dict[str, float]:
        """The times of the phases that the run has, in order of execution."""
        if self.predict_s is None:
            return {"fit": self.fit_s}
        return {"fit": self.fit_s, "predict": self.predict_s}


def get_timed_stage(engine: EngineSpec) -> str:
    """Return the name of a run's timed part, for messages and job tags."""
    return FIT_AND_PREDICT_STAGE if engine.has_predict else FIT_STAGE


def time_load(engine: Engine[Any, Any], *, cache_dataframe: bool = False) -> tuple[float, dict[str, Any]]:
    """Call `engine.load`, and return the seconds that it took and the engine's settings."""
    start = perf_counter()
    engine.load()
    if cache_dataframe:
        _ = engine.dataframe  # the first read builds it
    return perf_counter() - start, engine.get_settings()


def time_run(engine: Engine[Any, Any], seed: int, phase_context: PhaseContext = nullcontext) -> TimedRun:
    """Time `engine.fit` and, if it has one, `engine.predict`. Raises Wrong if either returns a lazy value."""
    fit_s, model = _time_phase("fit", lambda: engine.fit(seed), phase_context)
    if not has_predict(type(engine)):
        return TimedRun(fit_s, None, engine.get_evidence() | model)
    model_copy = _copy_materialized_values("fit", model)  # so that predict cannot complete the fit's work
    predict_s, prediction = _time_phase("predict", lambda: engine.predict(model_copy), phase_context)
    shadowed_predictions = {
        f"predicted_{name}": value
        for name, value in prediction.items()
        if name in model and not np.array_equal(value, model[name])
    }
    return TimedRun(fit_s, predict_s, engine.get_evidence() | shadowed_predictions | prediction | model)


def hash_answer(answer: Values) -> bytes:
    """Return a digest of the arrays and scalars in `answer`; `get_evidence` may add any other object."""
    values = {name: value for name, value in answer.items() if _is_materialized(value)}
    return sha256(pickle.dumps(values)).digest()


def freeze_gc(*_: object) -> None:
    """Exempt all existing objects from garbage collection, which PySpark runs in full after every task."""
    gc.collect()
    gc.freeze()


def _time_phase(
    phase: str, function: Callable[[], Values], phase_context: PhaseContext
) -> tuple[float, Values]:
    with phase_context(phase):
        start = perf_counter()
        values = function()
        elapsed_s = perf_counter() - start
        return elapsed_s, _copy_materialized_values(phase, values)


def _copy_materialized_values(phase: str, values: object) -> Values:
    """Copy a dict of arrays and scalars. Any other value, such as a DataFrame, may be lazy: raise Wrong."""
    if type(values) is not dict:
        type_name = type(values).__name__
        raise Wrong(f"{phase} is lazy: it returned a {type_name}. Return a dict of NumPy arrays and numbers")
    copies = {name: _copy_value(value) for name, value in values.items()}
    for name, value in copies.items():
        if _is_materialized(value):
            continue
        type_name = type(value).__name__
        if isinstance(value, list | tuple | dict | np.ndarray) or hasattr(type(value), "to_numpy"):
            raise Wrong(
                f"{phase} returned '{name}' as a {type_name} of objects. "
                "Return each column as a NumPy array of numbers or strings, without None"
            )
        raise Wrong(f"{phase} is lazy: its '{name}' is a {type_name}, not a computed array")
    return copies


def _copy_value(value: Any) -> Any:
    """Arrow and pandas give SQL's STRING and DECIMAL columns as arrays of objects, which are converted."""
    if type(value) is not np.ndarray:
        return float(value) if isinstance(value, Decimal) else value
    for item_type, dtype in ((str, str), (Decimal, float)):
        if value.dtype == object and all(isinstance(item, item_type) for item in value.flat):
            return value.astype(dtype)
    return value.copy()


def _is_materialized(value: object) -> bool:
    return np.isscalar(value) or (type(value) is np.ndarray and not value.dtype.hasobject)
