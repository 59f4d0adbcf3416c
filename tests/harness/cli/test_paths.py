"""Every path on the command line or in a plan names one file, whichever code reads it."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from harness import load_results
from harness.cli import app
from tests.harness.fake_cluster import FakeCluster

SWEEP = ["--workload=span", "--data=~/cube.npy", "--engine=spark-tuned", "--nodes=1", "--runs=2"]


def invoke_bench(*arguments):
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.fixture
def user_home(bench, tmp_path, monkeypatch):
    directory = tmp_path / "user"
    directory.mkdir()
    monkeypatch.setenv("HOME", str(directory))
    np.save(directory / "cube.npy", np.arange(80).reshape(4, 4, 5))
    return directory


@pytest.fixture
def cluster(user_home, monkeypatch):
    return FakeCluster().install(monkeypatch)


def test_out_and_resume_expand_the_home_directory(bench, cluster, user_home):
    assert bench(*SWEEP, "--out=~/x").exit_code == 0
    assert bench("--resume=~/x", "--runs=3").exit_code == 0
    assert load_results(user_home / "x").summary["runs"].tolist() == [3]
    assert not Path("~").exists()


def test_out_rejects_a_result_set_in_the_home_directory(bench, cluster, user_home):
    bench(*SWEEP, f"--out={user_home / 'x'}")
    before = read_files(user_home / "x")
    result = bench(*SWEEP, "--out=~/x")
    assert (result.exit_code, "holds results" in result.stderr) == (2, True)
    assert read_files(user_home / "x") == before


@pytest.mark.parametrize("name", ["./~/x", "~no-such-user/x"])
def test_a_literal_tilde_directory_gets_its_own_results(bench, cluster, user_home, name):
    bench(*SWEEP, f"--out={user_home / 'x'}")
    cluster.get_fit_seconds = lambda cell, run: 42
    assert bench(*SWEEP, f"--out={name}").exit_code == 0
    assert np.genfromtxt(Path(name).absolute() / "summary.csv", delimiter=",", names=True)["fit_mean"] == 42


def test_report_and_compare_expand_the_home_directory(bench, cluster, user_home, monkeypatch):
    bench(*SWEEP, f"--out={user_home / 'x'}")
    shutil.copytree(user_home / "x", user_home / "y")
    calls = []
    monkeypatch.setattr("harness.cli.results.write_report", lambda *arguments: calls.append(arguments) or [])
    assert invoke_bench("report", "~/x", "~/y", "--out=~/both").exit_code == 0
    [(result_sets, output_directory, _)] = calls
    assert [results.path for results in result_sets] == [user_home / "x", user_home / "y"]
    assert output_directory == user_home / "both"
    assert invoke_bench("compare", "~/x", "~/y").exit_code == 0
    assert f"Its last result set is {user_home / 'y'}" in invoke_bench("compare", "~", "~/y").stderr


@pytest.mark.parametrize(
    "arguments",
    [["provision", "~/cloud.yaml"], ["teardown", "~/cloud.yaml"], ["run", "--provision=~/cloud.yaml"]],
)
def test_a_cluster_file_is_read_from_the_home_directory(user_home, arguments):
    (user_home / "cloud.yaml").write_text("name: paper\nprovider: typo\n")
    result = invoke_bench(*arguments)
    assert result.exit_code == 2
    assert f"{user_home / 'cloud.yaml'}: provider: 'typo' is unknown" in result.stderr


@pytest.mark.parametrize("options", [[], ["-p", "init=~/centers.npy"]])
def test_plan_and_parameter_paths_expand_the_home_directory(bench, cluster, user_home, options):
    centers = np.arange(10.0).reshape(2, 5)
    np.save(user_home / "centers.npy", centers)
    np.save(user_home / "labels.npy", np.ones((4, 4), int))
    (user_home / "plan.yaml").write_text(
        "cases:\n- {workload: kmeans, data: ~/cube.npy, labels: ~/labels.npy, engines: spark-tuned,"
        " params: {init: ~/centers.npy}}\n"
    )
    Path("~").mkdir()
    np.save("./~/centers.npy", centers + 1)
    assert bench("~/plan.yaml", "--nodes=1", "--runs=1", "--out=x", *options).exit_code == 0
    [case] = load_results("x").manifest["plan"]["cases"]
    assert (case["data"], case["labels"]) == (str(user_home / "cube.npy"), str(user_home / "labels.npy"))
    assert case["params"]["centers"] == centers.tolist()


def test_bench_home_of_an_unknown_user_is_rejected(monkeypatch):
    monkeypatch.setenv("BENCH_HOME", "~no-such-user/bench")
    result = invoke_bench("status")
    assert result.exit_code == 2
    assert "BENCH_HOME: '~no-such-user/bench' names an unknown user" in result.stderr
