"""Custom data, workloads, requirements and scripts, on one cluster of two workers."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from harness import load_results
from tests.sweeps.custom import (
    SCRIPT,
    assert_example_in_report,
    write_example,
    write_local_package,
    write_manual_cases,
)

NATSORT_WORKLOAD = """\
import natsort
from offsets import get_total
from workloads.contract import Engine

class Sorter(Engine):
    def fit(self, seed):
        return {"first": self.team.map(lambda shard: natsort.natsorted(["10", "2"])[0])[-1]}

    def predict(self, model):
        module_path = self.team.map(lambda shard: natsort.__file__)[-1]
        return {"module_path": module_path, "total": min(self.team.map(lambda shard: get_total()))}
"""


@pytest.fixture(scope="module")
def user(module_user):
    write_example(module_user.directory)
    module_user.run_bench("provision", module_user.write_cluster_file("own", workers=2))
    yield module_user
    module_user.run_bench("teardown", "own", "--yes", "--force")


@pytest.fixture
def run_sweep(user, request):
    def run(*options, run_count=2, status=0, **plan):
        output_directory = user.directory / request.node.name[-40:]
        if plan:
            (user.directory / "plan.yaml").write_text(json.dumps(plan))
            options = ("plan.yaml", *options)
        options += ("--warmups", 1, "--rounds", 1, "--runs", run_count)
        stderr = user.run_bench(
            "run", *options, "--cluster", "own", "--out", output_directory, status=status
        ).stderr
        return stderr if status else load_results(output_directory)

    return run


def test_documented_example_on_an_envi_scene_produces_a_latex_table(run_sweep):
    results = run_sweep("--workload", "./rx.py", "--data", "scene.hdr")
    assert_example_in_report(results.path, [1, 2])


@pytest.mark.parametrize("packages", ["download", "push"])
def test_requirements_are_installed_without_reprovisioning(user, run_sweep, packages):
    if packages == "push":
        user.run_bench("provision", user.write_cluster_file("own", workers=2, packages="push"))
    (user.directory / "sorter.py").write_text(NATSORT_WORKLOAD)
    # The second sweep has other content under the same names and version, on the same cluster.
    requirement, value = {"download": ("natsort", 1), "push": ("natsort>=8", 2)}[packages]
    helper = f"def get_total():\n    from labtools import VALUE\n    return {10 * value} + VALUE\n"
    (user.directory / "offsets.py").write_text(helper)
    write_local_package(user.directory / "my $package", value)
    (user.directory / "requirements.txt").write_text(f"{requirement}\n./my $package\n")
    results = run_sweep(
        "--workload", "sorter.py", "--data", "scene.hdr", "--nodes", 2, "--require", "requirements.txt"
    )
    assert set(results.runs["total"]) == {11 * value}
    assert set(results.runs["first"]) == {"2"}
    [module_path] = {attempt.recorded["module_path"] for attempt in results.attempts}
    assert module_path.startswith("/var/lib/sparksweep/requirements/")
    assert all("natsort" in facts["packages"] for facts in results.manifest["hosts"].values())
    assert "No module named" in user.run_on_node(
        "own", "worker-1", "/opt/sparksweep/python/bin/python -m natsort 2>&1 || :"
    )


def test_documented_sql_job_and_script_pass_their_judges(user, run_sweep):
    _, revenue, word_count = write_manual_cases(user.directory)
    results = run_sweep(nodes=2, cases=[revenue, word_count], run_count=1)
    assert results.summary["unchecked"].tolist() == [False, False]
    assert results.runs["total_revenue"].dropna().tolist() == [8 * 45] * 2
    assert results.runs["words"].dropna().tolist() == [150] * 2
    assert results.runs["work_s"].count() == 2


def test_unknown_requirement_stops_the_sweep_before_any_run(run_sweep):
    assert "nonesuch" in run_sweep("calibrate", "--require", "nonesuch", status=1)


def test_script_runs_on_exactly_the_workers_of_its_cell(user, run_sweep):
    (user.directory / "my $text").mkdir()
    for name in "ab":
        (user.directory / "my $text" / name).write_text("one two\nthree\n" * 25)
    params = {"script": str(SCRIPT), "input": "my $text", "arguments": "{input} {slots}"}
    results = run_sweep(cases=[{"workload": "spark-submit", "params": params}], run_count=1)
    assert sorted(results.runs["nodes_used"]) == [1, 1, 2, 2]  # a warm-up and a timed run at each size
    assert [log.read_text().count("words: 150\n") for log in results.path.glob("logs/*.driver.log")] == [2, 2]


def test_shared_storage_data_is_not_copied_to_the_client_or_node_disks(user, run_sweep):
    shared = Path(os.environ["BENCH_TEST_SHARED"])
    for name in ("scene.hdr", "scene.bil"):
        shutil.copy(user.directory / name, shared / f"a $b {name}")
    labels = np.arange(1200).reshape(40, 30) % 3 + 1
    np.save(shared / "truth.npy", labels)
    data = {
        "data": "cluster:/mnt/shared/a $b scene.hdr",
        "labels": "cluster:/mnt/shared/truth.npy",
        "every": 1,
    }
    # This case tests the labels. Its engine is scikit-learn's, which needs no kernel compilation.
    kmeans = {"workload": "kmeans", "engines": "reference", "params": {"k": 3, "restarts": 1}}
    plan = {"nodes": 2, "cases": [{"workload": "rx.py"} | data, kmeans | data]}
    user.run_on_node("own", "master", "sudo rm -rf /var/lib/sparksweep/blocks")
    shutil.rmtree(user.home / "blocks", ignore_errors=True)
    assert "is not shared: worker-1, worker-2" in run_sweep(
        **plan, shared_cache="/var/lib/sparksweep/own", status=2
    )
    results = run_sweep(**plan)
    assert_example_in_report(results.path, [2])
    labels[0, 1] = 0
    assert np.array_equal(np.load(results.path / "outputs/kmeans/truth.npy"), labels)
    [block] = results.manifest["data"]["rx"]["blocks"]
    assert [path.parents[2] for path in shared.rglob(f"{block['checksum']}.npy")] == [shared]
    assert list(user.home.rglob(f"{block['checksum']}.npy")) == []
    assert "blocks" not in user.run_on_node("own", "master", "sudo ls /var/lib/sparksweep")
