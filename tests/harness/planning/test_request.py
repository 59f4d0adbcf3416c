"""Plans that are given as a mapping, and the base directories of requirements."""

from pathlib import Path

import numpy as np
import pytest

from harness import load_results
from harness.execution.sweeps import resume_sweep, start_sweep
from harness.planning.request import RunOptions, build_request
from tests.harness.fake_cluster import FakeCluster
from workloads.errors import InputError

PLAN = {"nodes": 1, "runs": 1, "cases": [{"workload": "span", "data": "cube.npy", "engines": "spark-tuned"}]}


def test_a_mapping_runs_and_resumes_like_a_file_in_the_working_directory(bench, monkeypatch):
    FakeCluster().install(monkeypatch)
    np.save("cube.npy", np.arange(80).reshape(4, 4, 5))
    directory = start_sweep(RunOptions(PLAN)).directory
    assert directory.name.startswith("plan-")
    assert resume_sweep(directory, RunOptions(PLAN, runs=2)).is_successful
    assert resume_sweep(directory, RunOptions(runs=3)).is_successful
    assert load_results(directory).summary["runs"].tolist() == [3]
    with pytest.raises(InputError, match=r"the plan has changed:\s+seed was 0, and is now 1"):
        resume_sweep(directory, RunOptions(PLAN | {"seed": 1}))


@pytest.mark.parametrize(
    ("plan", "message"), [({}, "plan: cases is missing"), (PLAN | {"run": 2}, "Did you mean 'runs'")]
)
def test_an_invalid_mapping_is_rejected(plan, message):
    with pytest.raises(InputError, match=message):
        build_request(RunOptions(plan))


def test_requirements_are_relative_to_the_plan_and_options_to_the_working_directory(bench):
    Path("study").mkdir()
    Path("study/plan.yaml").write_text("{requirements: requirements.txt, cases: [{workload: calibrate}]}")
    Path("study/requirements.txt").write_text("numpy>=1\n")
    Path("requirements.txt").write_text("scipy\nnumpy>=1\n")
    request = build_request(RunOptions("study/plan.yaml", requirements=["requirements.txt"]))
    assert request.plan.requirements == ["numpy>=1", "scipy"]
