"""Provision, sweep and tear down, on any cloud."""

import secrets

import pytest

from harness import load_results


@pytest.fixture
def run_sweep(user, smoke_settings):
    name = f"smoke-{secrets.token_hex(3)}"

    def run(*options):
        output_directory = user.directory / secrets.token_hex(3)
        user.run_bench(
            "run", "--cluster", name, "--runs", 1, "--warmups", 1, "--out", output_directory, *options
        )
        runs = load_results(output_directory).runs
        assert set(runs["status"]) == {"ok"}
        assert (runs["nodes_used"] == runs["nodes"]).all()
        assert not runs["shared_cores"].any()
        return sorted(set(zip(runs["workload"], runs["nodes"], strict=True)))

    try:
        cluster_file = user.write_cluster_file(name, **smoke_settings)
        if user.run_bench("provision", cluster_file, "--keep-on-failure", status=None).status != 0:
            for node in ("master", "worker-1"):
                user.run_bench("logs", name, "--node", node, "--console", status=None)
            pytest.fail("provisioning failed")
        yield run
    finally:
        user.run_bench("teardown", name, "--cloud", user.cloud, "--yes")


def list_expected_cells(*sizes):
    return [
        (workload, nodes) for workload in ("kmeans", "span", "svd-denoise") for nodes in sorted(set(sizes))
    ]


def test_smoke(run_sweep, smoke_settings):
    worker_count = smoke_settings["workers"]
    assert run_sweep("--engine", "spark-tuned", "--nodes", f"1,{worker_count}") == list_expected_cells(
        1, worker_count
    )


def test_every_size_and_both_engines(run_sweep):
    assert run_sweep("--engine", "spark-tuned", "--nodes", "1-4") == list_expected_cells(1, 2, 3, 4)
    assert run_sweep("--engine", "spark-reference", "--nodes", "4") == list_expected_cells(4)
