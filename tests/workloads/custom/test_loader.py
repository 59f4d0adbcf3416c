"""Loading workloads that have helper modules, many times in one process."""

import os
import sys
from importlib import import_module
from types import ModuleType

import pytest

from tests.workloads.custom.files import write_files
from workloads.custom.loader import load_custom_workload

HEADER = "from workloads.contract import *\n"
FIT = "class Train(Engine):\n  def fit(self, seed): ...\n"
MAIN = f"{HEADER}import helper\n{FIT}class Settings(Params):\n  k: int = helper.K\n"


def load_workload(directory, main_source, **helpers):
    write_files(
        directory, {f"{name}.py": source for name, source in helpers.items()} | {"main.py": main_source}
    )
    return load_custom_workload(directory / "main.py")


def test_edited_helper_is_executed_again_despite_the_same_size_and_time(tmp_path):
    defaults = []
    for value in (1, 2, 1):
        write_files(tmp_path, {"inner.py": f"K = {value}"})
        os.utime(tmp_path / "inner.py", (10**9, 10**9))
        defaults.append(load_workload(tmp_path, MAIN, helper="from inner import K").params().k)
    assert defaults == [1, 2, 1]
    assert not list(tmp_path.rglob("__pycache__"))


def test_helpers_of_the_same_name_are_separate_from_each_other_and_from_the_callers(tmp_path, monkeypatch):
    callers_module = ModuleType("helper")
    callers_module.K = 0
    monkeypatch.setitem(sys.modules, "helper", callers_module)
    import_state = (sys.path.copy(), sys.meta_path.copy())
    defaults = [load_workload(tmp_path / str(k), MAIN, helper=f"K = {k}").params().k for k in (1, 2, 1)]
    assert defaults == [1, 2, 1]
    assert sys.modules["helper"] is callers_module
    assert (sys.path, sys.meta_path) == import_state


def test_copy_of_a_workload_sees_its_own_directory(tmp_path):
    helper = "from pathlib import Path\nK = int(Path(__file__).parent.name)"
    assert [load_workload(tmp_path / name, MAIN, helper=helper).params().k for name in "12"] == [1, 2]


def test_imported_classes_count_unless_they_are_base_classes(tmp_path):
    judge = "class Strict(Judge):\n  def check(self, answer, oracle): ...\n"
    parts = f"{HEADER}{FIT}{judge}class Settings(Params):\n  k: int = 3\n"
    workload = load_workload(tmp_path, "from parts import Settings, Strict, Train", parts=parts)
    assert (list(workload.engines), workload.params().k) == (["train"], 3)
    assert workload.judge.endswith(":Strict")
    workload = load_workload(tmp_path, "from parts import Train\nclass Faster(Train): ...")
    assert (list(workload.engines), workload.judge) == (["faster"], None)
    workload = load_workload(
        tmp_path, HEADER + "WORKLOAD = Workload(engines={'a': EngineSpec('parts:Train')})"
    )
    assert workload.engines["a"].target == "parts:Train"


@pytest.mark.parametrize(
    ("subclass_body", "expected"),
    [("...", {"train": False, "child": False}), ("def predict(self, model): ...", {"child": True})],
)
def test_predict_is_optional_except_in_a_base_class(tmp_path, subclass_body, expected):
    engines = load_workload(tmp_path, f"{HEADER}{FIT}class Child(Train):\n  {subclass_body}").engines
    assert {name: engine.has_predict for name, engine in engines.items()} == expected


def test_only_engines_that_refer_to_the_dataframe_get_one(tmp_path):
    source = (
        f"{HEADER}{FIT}class Reader(Engine):\n  def fit(self, seed): return (lambda: self.dataframe)()\n"
        "class Child(Reader): ...\n"
    )
    engines = load_workload(tmp_path, source).engines
    assert [name for name, engine in engines.items() if engine.uses_dataframe] == ["reader", "child"]


@pytest.mark.parametrize(
    ("source", "is_data_optional"),
    [
        (FIT.replace("...", "self.spark.range(self.team.size)"), True),
        (FIT.replace("...", "self.dataframe"), False),
        (FIT.replace("...", "self.data.count"), False),
        (FIT.replace("...", "self.team.map(len)"), False),
        (FIT + "import reader", False),
        (FIT + "WORKLOAD = Workload()", False),
        ("from workloads.calibrate.engine import SleepEngine\nclass Mine(SleepEngine): ...", False),
    ],
)
def test_data_is_optional_only_if_no_code_can_read_it(tmp_path, source, is_data_optional):
    workload = load_workload(tmp_path, HEADER + source, reader="def read(engine): return engine.data")
    assert workload.is_data_optional == is_data_optional


@pytest.mark.parametrize("is_imported", [False, True])
def test_module_in_the_callers_directory_cannot_satisfy_an_import(tmp_path, monkeypatch, is_imported):
    write_files(tmp_path, {"helper.py": "K = 1"})
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    if is_imported:
        import_module("helper")
    try:
        with pytest.raises(ModuleNotFoundError, match="helper"):
            load_workload(tmp_path / "jobs", MAIN)
    finally:
        assert bool(sys.modules.pop("helper", None)) == is_imported
