"""Grids over the data, its labels and its selection."""

import json
from pathlib import Path

import numpy as np
import pytest

from harness import load_results
from harness.execution.sweeps import start_sweep
from harness.planning.request import RunOptions
from tests.harness.config.test_overviews import create_renderer
from tests.harness.fake_cluster import FakeCluster

CASE = {"name": "k", "workload": "kmeans", "engines": "spark-tuned", "params": {"k": 2}}
BOTH_TABLES = {"data": ["small.npy", "large.npy"], "labels": ["small_gt.npy", None]}
WORKLOAD_WITH_FIRST = """\
from workloads.contract import Engine, Params, Workload

class MineParams(Params):
    first: int = 0

class Mine(Engine):
    def fit(self, seed):
        return {}

    def predict(self, model):
        return {}

WORKLOAD = Workload(kind="table", params=MineParams)
"""


@pytest.fixture(autouse=True)
def _write_tables(bench):
    Path("study").mkdir()
    np.save("study/small.npy", np.arange(60).reshape(20, 3))
    np.save("study/large.npy", np.arange(120).reshape(40, 3))
    np.save("study/small_gt.npy", np.arange(20) % 2)


def write_plan(plan=None, **case):
    content = {"nodes": 1, "runs": 1, "cases": [CASE | case]} | (plan or {})
    Path("study/plan.yaml").write_text(json.dumps(content))
    return "study/plan.yaml"


def plan_cases(plan, **options):
    return start_sweep(RunOptions(plan, **options), dry_run=True).sweep.cases


def list_item_counts(plan, **options):
    return {case.name: case.data_info.count for case in plan_cases(plan, **options)}


def test_labels_are_paired_with_data_and_paths_are_relative_to_the_plan():
    cases = plan_cases(write_plan(grid=BOTH_TABLES | {"first": [10, None]}))
    labels = str(Path("study/small_gt.npy").resolve())
    assert [(case.name, case.data_info.count, case.to_plan().labels) for case in cases] == [
        ("k-data=small.npy-first=10", 10, labels),
        ("k-data=small.npy-first=none", 20, labels),
        ("k-data=large.npy-first=10", 10, None),
        ("k-data=large.npy-first=none", 40, None),
    ]


def test_names_have_only_the_directories_that_distinguish_the_files():
    np.save("small.npy", np.arange(30).reshape(10, 3))
    data = [str(Path("study/large.npy").resolve()), "../study/small.npy", "../small.npy"]
    cases = plan_cases(write_plan(display_name="Mine", grid={"data": data}))
    assert [(case.name, case.display_name) for case in cases] == [
        ("k-data=large.npy", "Mine (data=large.npy)"),
        ("k-data=study_small.npy", "Mine (data=study/small.npy)"),
        ("k-data=.._small.npy", "Mine (data=../small.npy)"),
    ]


def test_an_option_replaces_only_its_own_axis():
    plan = write_plan(grid=BOTH_TABLES | {"every": [1, 2]})
    assert list_item_counts(plan, data="study/large.npy") == {"k-every=1": 40, "k-every=2": 20}
    assert list_item_counts(plan, selection={"every": 4}) == {"k-data=small.npy": 5, "k-data=large.npy": 10}
    assert list(list_item_counts(plan, selection={"first": 15}).values()) == [15, 10, 15, 15]


def test_a_parameter_has_priority_over_the_selection_key_of_its_name():
    Path("study/mine.py").write_text(WORKLOAD_WITH_FIRST)
    plan = write_plan(workload="mine.py", engines=None, params={}, data="small.npy", grid={"first": [3, 4]})
    for selection, item_count in (({}, 20), ({"first": 10}, 10)):
        cases = plan_cases(plan, selection=selection)
        assert [(case.params.first, case.data_info.count) for case in cases] == [
            (3, item_count),
            (4, item_count),
        ]


def test_a_stand_in_replaces_the_data_axes_and_may_have_its_own():
    grid = {"data": ["/absent/a.npy", "/absent/b.npy"], "first": [100, 200], "restarts": [1, 2]}
    cases = plan_cases(write_plan(grid=grid, stand_in={"data": "small.npy"}), stand_in=True)
    assert [(case.name, case.stands_in_for) for case in cases] == [
        (f"k-restarts={count}", "a.npy, b.npy") for count in (1, 2)
    ]
    plan = write_plan(grid=grid, stand_in={"grid": {"data": ["small.npy", "large.npy"]}})
    assert list(list_item_counts(plan, stand_in=True).values()) == [20, 40]


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ({"grid": BOTH_TABLES | {"labels": ["small_gt.npy"]}}, "data has 2 values, but labels has 1"),
        ({"grid": BOTH_TABLES, "data": "small.npy"}, "data also has a single value"),
        ({"grid": {"first": [5]}, "data": "small.npy", "first": 6}, "first also has a single value"),
        ({"grid": {"data": ["small.npy", "small.npy"]}}, "data has 'small.npy' twice"),
        ({"grid": {"first": [0]}, "data": "small.npy"}, "case 'k': first: 0 is not valid"),
        ({"grid": {"first": [5]}}, "data is missing"),
        ({"grid": {"data": [{"path": "small.npy"}]}}, "should be a valid string"),
        ({"grid": {"data": ["smal.npy"]}}, "case 'k-data=smal.npy': 'smal.npy' was not found"),
    ],
)
def test_an_invalid_data_grid_is_rejected(bench, case, message):
    result = bench(write_plan(**case), "--dry-run")
    assert result.exit_code == 2
    assert message in result.stderr


def test_time_against_data_size_is_one_plan_that_resumes_after_its_files_move(bench, monkeypatch):
    cluster = FakeCluster().install(monkeypatch)
    overview = {"name": "size", "cases": "k", "across": "items", "show": "fit"}
    plan = write_plan({"overviews": [overview]}, grid={"data": ["small.npy", "large.npy"]}, every=2)
    header = bench(plan, "--dry-run").stdout.splitlines()[0]
    assert header.split() == ["case", "engine", "nodes", "cores", "data", "items", "runs"]
    assert bench(plan, "--out", "out").exit_code == 0
    Path("study").rename("moved")
    assert bench("--resume", "out", "--runs", "2", "--data", "moved").exit_code == 0

    assert {data.count for _, data in cluster.datasets} == {10, 20}
    results = load_results("out")
    assert results.summary[["data", "items", "runs"]].to_numpy().tolist() == [
        ["small.npy", 10, 2],
        ["large.npy", 20, 2],
    ]
    assert [row[0] for row in create_renderer(results).build_table().rows] == ["10", "20"]
    for path in Path("out").glob("*.csv"):
        assert str(Path.cwd()) not in path.read_text()
