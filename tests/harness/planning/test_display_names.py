"""Display names of cases, engines and classes."""

import json
from pathlib import Path

import numpy as np
import pytest

from harness import load_results
from harness.analysis.conclusions import describe_scaling
from harness.analysis.manifest_diff import diff_manifests
from harness.planning.request import RunOptions, build_request
from tests.harness.fake_cluster import FakeCluster

CASE = {"workload": "kmeans", "data": "table.npy", "engines": "spark-tuned", "params": {"k": 2}}


@pytest.fixture(autouse=True)
def _write_table(bench):
    np.save("table.npy", np.arange(60).reshape(20, 3))


def write_plan(*cases, **plan):
    Path("plan.yaml").write_text(json.dumps({"nodes": 1, "runs": 1, "cases": cases} | plan))
    return "plan.yaml"


def test_names_are_normalised_and_a_grid_appends_its_values():
    Path("plan.yaml").write_text(
        "cases:\n- {workload: kmeans, data: table.npy, display_name: ' K  means',"
        " class_names: {01: 7, 2: Soy}, grid: {k: [2], spark.memory.fraction: [0.4, 0.6]}}"
    )
    cases = build_request(RunOptions("plan.yaml")).plan.cases
    assert [case.display_name for case in cases] == [
        f"K means (k=2, memory.fraction={f})" for f in (0.4, 0.6)
    ]
    assert cases[0].class_names == {"1": "7", "2": "Soy"}
    assert build_request(RunOptions("plan.yaml", data="other.npy")).plan.cases[0].class_names is None


@pytest.mark.parametrize(
    ("cases", "engine_names", "message"),
    [
        ([{"display_name": "x" * 121}], None, "at most 120 characters"),
        ([{"display_name": "x" * 120, "grid": {"restarts": [1]}}], None, "case 'kmeans': display_name"),
        ([{"display_name": " "}], None, "must not be empty"),
        ([{"display_name": "a\x1b[2J"}], None, "control characters"),
        ([{"display_name": "b"}, {"name": "b"}], None, "'kmeans' and 'b' would both be shown as 'b'"),
        ([{"class_names": {"corn": "Corn"}}], None, "the label 'corn' is not an integer"),
        ([{"class_names": {"1": "Corn", "2": "Corn "}}], None, "the name 'Corn' is used 2 times"),
        ([{"class_names": {"1": "Corn", "01": "Soy"}}], None, "the label '1' is used 2 times"),
        (
            [{}],
            {"spark-tunde": "Ours"},
            "engine_names: 'spark-tunde' is unknown. Did you mean 'spark-tuned'?",
        ),
        ([{}], {"tuned": "x" * 61}, "at most 60 characters"),
        ([{"engines": None}], {"spark-tuned": "tuned"}, "would both be shown as 'tuned'"),
    ],
)
def test_an_invalid_name_is_rejected(bench, cases, engine_names, message):
    result = bench(write_plan(*(CASE | case for case in cases), engine_names=engine_names), "--dry-run")
    assert result.exit_code == 2
    assert message in result.stderr


def test_a_resume_applies_edited_names_without_repeating_a_run(bench, monkeypatch):
    """The options drop the first entry, and one axis of the second."""
    cluster = FakeCluster().install(monkeypatch)
    Path("job.py").touch()
    script = {"workload": "spark-submit", "params": {"script": "job.py"}}
    case = CASE | {"grid": {"restarts": [1, 2], "first": [10, 20]}}
    write_plan(script, case, engine_names={"script": "Script"})
    assert bench("plan.yaml", "--engine=spark-tuned", "-prestarts=3", "--out=out").exit_code == 0
    original = load_results("out").parsed_manifest
    cluster.timed_runs.clear()

    names = {"display_name": "K-means", "class_names": {"1": "Corn"}}
    write_plan(script, case | names, engine_names={"script": "Script", "spark-tuned": "Ours"})
    assert bench("--resume", "out", "--dry-run").exit_code == 0
    assert load_results("out").parsed_manifest == original
    assert (bench("--resume", "out").exit_code, cluster.timed_runs) == (0, [])
    results = load_results("out")
    assert [(record.display_name, record.class_names) for record in results.parsed_manifest.plan.cases] == [
        (f"K-means (first={count})", {"1": "Corn"}) for count in (10, 20)
    ]
    assert describe_scaling(results.series)[0].text.startswith("Ours: the mean fit time")
    assert set(results.summary["engine"]) == {"spark-tuned"}
    assert diff_manifests(original, results.parsed_manifest) == {}

    assert bench("--resume", "out", "--runs=2").exit_code == 0
    assert load_results("out").parsed_manifest.plan.cases[0].display_name == "K-means (first=10)"
    write_plan(script, case, engine_names={"tunde": "Ours"})
    assert "'tunde' is unknown" in bench("--resume", "out").stderr
    write_plan(script, case, engine_names={"script": "Script"})
    assert bench("--resume", "out").exit_code == 0
    plan = load_results("out").parsed_manifest.plan
    assert (plan.cases, plan.engine_names) == (original.plan.cases, None)
