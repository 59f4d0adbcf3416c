import threading
from contextlib import contextmanager, nullcontext
from decimal import Decimal
from types import SimpleNamespace

import numpy as np
import pytest

from harness.runner.timing import hash_answer, time_run
from workloads.contract import Engine, Params, Wrong
from workloads.parallel.threads import ThreadTeam


class FakeEngine:
    """An engine whose methods take known times on a fake clock."""

    def __init__(self, monkeypatch, model):
        self.now = 0
        self.model = model
        monkeypatch.setattr("harness.runner.timing.perf_counter", lambda: self.now)

    def advance_clock(self, seconds, result=None):
        self.now += seconds
        return result

    def fit(self, seed):
        return self.advance_clock(1, self.model)

    def predict(self, model):
        model["centers"] += 1
        self.model["centers"] += 1
        return self.advance_clock(10, {"centers": model["centers"]})

    def get_evidence(self):
        return self.advance_clock(100, {"centers": np.ones(2)})


def test_timer_covers_only_its_phase(monkeypatch):
    engine = FakeEngine(monkeypatch, {"centers": np.zeros(2)})

    @contextmanager
    def enter_slow_context(phase):
        yield engine.advance_clock(1000)
        engine.advance_clock(1000)

    timed_run = time_run(engine, 0, enter_slow_context)
    assert (timed_run.fit_s, timed_run.predict_s) == (1, 10)


class CountsItems(Engine):
    def fit(self, seed):
        return {"count": sum(self.team.map(lambda shard: shard.count))}


def test_engine_without_predict_has_one_phase():
    engine = CountsItems(ThreadTeam(SimpleNamespace(count=5), 2), Params())
    phases = []
    timed_run = time_run(engine, 0, lambda phase: nullcontext(phases.append(phase)))
    assert (phases, timed_run.predict_s, timed_run.answer) == (["fit"], None, {"count": 5})


@pytest.mark.parametrize("name", ["spark", "dataframe"])
def test_single_worker_engine_has_no_spark_objects(name):
    with pytest.raises(RuntimeError, match=f"self.{name} is not available in a single-worker engine"):
        getattr(CountsItems(ThreadTeam(SimpleNamespace(count=5), 1), Params()), name)


def test_answer_holds_the_model_as_of_the_end_of_fit(monkeypatch):
    assert time_run(FakeEngine(monkeypatch, {"centers": np.zeros(2)}), 0).answer["centers"].tolist() == [0, 0]


def test_prediction_with_the_name_of_a_model_value_gets_a_prefix(monkeypatch):
    answer = time_run(FakeEngine(monkeypatch, {"centers": np.zeros(2)}), 0).answer
    assert answer["predicted_centers"].tolist() == [1, 1]


@pytest.mark.parametrize(
    "model",
    [None, iter([]), {"centers": lambda: 0}],
)
def test_lazy_model_is_wrong(monkeypatch, model):
    with pytest.raises(Wrong, match="fit is lazy"):
        time_run(FakeEngine(monkeypatch, model), 0)


@pytest.mark.parametrize("value", [[iter([])], np.array([iter([])]), np.array(["a", None])])
def test_container_of_objects_is_wrong(monkeypatch, value):
    with pytest.raises(Wrong, match="Return each column as a NumPy array"):
        time_run(FakeEngine(monkeypatch, {"centers": value}), 0)


def test_string_and_decimal_columns_are_converted(monkeypatch):
    columns = {"region": np.array(["north"], object), "sum": np.array([Decimal("1.5")]), "top": Decimal(2)}
    answer = time_run(FakeEngine(monkeypatch, columns | {"centers": np.zeros(2)}), 0).answer
    assert repr([answer[name] for name in columns]) == "[array(['north'], dtype='<U5'), array([1.5]), 2.0]"


def test_answer_hash_depends_on_arrays_and_ignores_unpicklable_evidence():
    digest = hash_answer({"centers": np.arange(4.0), "lock": threading.Lock()})
    assert digest == hash_answer({"centers": np.arange(4.0), "lock": threading.Lock()})
    assert digest != hash_answer({"centers": np.arange(1.0, 5.0), "lock": threading.Lock()})
