"""A cluster that the released version provisioned, used with this version."""

import subprocess
import time

import pytest

from harness import load_results
from tests.cloud.user import SPAN_OPTIONS, User
from tests.sweeps.bench import ROOT

RELEASED_COMMIT = "b8e1788"
UPGRADE_ADVICE = "run `bench provision` to upgrade it"
SWEEP_TIMEOUT_S = 900


@pytest.fixture
def released_user(user, tmp_path_factory):
    """The same user and state directory, running the released code."""
    archive = subprocess.run(["git", "archive", RELEASED_COMMIT], cwd=ROOT, capture_output=True, check=False)
    if archive.returncode:
        pytest.skip(f"commit {RELEASED_COMMIT} is not in this checkout")
    source_directory = tmp_path_factory.mktemp("released")
    subprocess.run(["tar", "-x", "-C", source_directory], input=archive.stdout, check=True)
    released = User(user.directory, user.cloud)
    released.env = {"PYTHONPATH": str(source_directory)}
    return released


def run_sweep(user, output_directory, nodes, *options, status=0):
    arguments = ["--cluster", "old", "--nodes", nodes, "--runs", 1, "--out", output_directory]
    return user.run_bench("run", *SPAN_OPTIONS, *arguments, *options, status=status)


def create_unfetched_sweep(user, output_directory, nodes):
    run_sweep(user, output_directory, nodes, "--detach")
    deadline = time.monotonic() + SWEEP_TIMEOUT_S
    while "A sweep is running" in user.run_bench("status", "old").stdout:
        assert time.monotonic() < deadline
        time.sleep(5)


def get_outcomes(output_directory):
    runs = load_results(output_directory).runs.query("not warmup")
    return sorted(zip(runs["nodes"], runs["nodes_used"], runs["status"], strict=True))


def test_a_released_cluster_is_fetched_from_and_upgraded_without_new_resources(user, released_user, project):
    cluster_file = user.write_cluster_file("old", workers=2)
    released_user.run_bench("provision", cluster_file)
    resources = project.list_resources()
    create_unfetched_sweep(released_user, user.directory / "resumed", 2)
    create_unfetched_sweep(released_user, user.directory / "rescued", 1)

    assert "provisioned" in user.run_bench("status").stdout
    status = user.run_bench("status", "old")
    assert status.stdout.count("alive, needs an upgrade") == 2
    assert status.stdout.count("its results are still on the master") == 2
    assert UPGRADE_ADVICE in status.stderr
    assert UPGRADE_ADVICE in run_sweep(user, user.directory / "new", "1,2", status=2).stderr
    user.run_bench("run", "--resume", user.directory / "resumed")
    assert get_outcomes(user.directory / "resumed") == [(2, 2, "ok")]

    user.run_bench("provision", cluster_file)
    assert project.list_resources() == resources
    status = user.run_bench("status", "old")
    assert "needs an upgrade" not in status.stdout
    assert UPGRADE_ADVICE not in status.stderr
    run_sweep(user, user.directory / "new", "1,2")
    assert get_outcomes(user.directory / "new") == [(1, 1, "ok"), (2, 2, "ok")]
    hosts = load_results(user.directory / "new").manifest["hosts"]
    assert [host["zone"] for host in hosts.values()] == ["nova"] * 3

    user.run_bench("teardown", "old", "--yes")
    assert get_outcomes(user.directory / "rescued") == [(1, 1, "ok")]


def test_a_released_cluster_is_torn_down_without_an_upgrade(user, released_user):
    released_user.run_bench("provision", user.write_cluster_file("old"))
    create_unfetched_sweep(released_user, user.directory / "rescued", 1)
    assert "Fetched the results" in user.run_bench("teardown", "old", "--yes").stderr
    assert get_outcomes(user.directory / "rescued") == [(1, 1, "ok")]
