"""The example's job through `harness.provision_cluster`, on two workers."""

import pytest

import harness
from tests.install.notebook import copy_job, install_scene


def test_example_job_runs_and_an_exception_tears_the_cluster_down(user, project, monkeypatch):
    monkeypatch.setenv("BENCH_HOME", str(user.home))
    monkeypatch.chdir(user.directory)
    copy_job(user.directory)
    data = install_scene(user.home)
    initial_resources = project.list_resources()
    cluster_file = user.write_cluster_file("python", workers=2)
    case = {"workload": "forest.py", "data": data, "labelled_only": True, "warmups": 1}

    with pytest.raises(ZeroDivisionError), harness.provision_cluster(cluster_file, progress=True) as cluster:  # noqa: PT012
        server_names = [name for name in project.list_names("server") if "python" in name]
        results = harness.run_sweep(
            {"cases": [case]}, cluster=cluster, nodes=[1, 2], runs=2, rounds=1, progress=True
        )
        raise ZeroDivisionError

    assert project.list_resources() == initial_resources
    assert not (user.home / "clusters" / "python").exists()
    assert (cluster.nodes, len(server_names)) == (2, 3)
    assert results.manifest["cluster"]["name"] == "python"
    assert sorted(results.runs.query("not warmup")["nodes_used"]) == [1, 1, 2, 2]
    assert results.summary["accuracy_mean"].min() > {"salinas-a": 0.95, "indian-pines": 0.6}[data]
    assert (results.path / "report.html").is_file()
