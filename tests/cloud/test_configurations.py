"""Other network, package and image configurations."""

import os
from pathlib import Path
from signal import SIGINT

from harness import load_results
from tests.cloud.user import SPAN_OPTIONS

MIRROR = os.environ.get("BENCH_TEST_MIRROR")


def read_mirror_requests():
    return [line.split() for line in Path(os.environ["BENCH_TEST_MIRROR_LOG"]).read_text().splitlines()]


def test_run_with_provision_on_an_existing_network_with_pushed_packages(user):
    previous_count = len(read_mirror_requests())
    mirror = {"apt": f"{MIRROR}/named/debian", "pypi": f"{MIRROR}/named/simple"}
    cluster_file = user.write_cluster_file(
        "once", network="campus", floating_ip=False, packages="push", mirror=mirror
    )
    stderr = user.run_bench(
        "run", "--provision", cluster_file, *SPAN_OPTIONS, "--runs", 2, "--rounds", 1, "--out", "out"
    ).stderr
    assert "Cluster once is torn down" in stderr
    assert list(load_results(user.directory / "out").runs["status"]) == ["ok"] * 3
    requests = read_mirror_requests()[previous_count:]
    assert all(path.startswith("/named/") for _, path, _ in requests)
    assert {client for client, path, _ in requests if "/simple/" in path} == {"198.51.100.1"}
    assert sum(path.endswith(".tar.gz") for _, path, _ in requests) == 1


def test_run_with_provision_tears_down_after_ctrl_c_with_an_existing_ip_and_no_console(user, project):
    public = project.network.find_network("public", ignore_missing=False)
    existing_ip = project.network.create_ip(floating_network_id=public.id)
    cluster_file = user.write_cluster_file(
        "lent",
        floating_ip=existing_ip.floating_ip_address,
        image="no-console",
        python="/usr/bin/python3.11",
        mirror={"pypi": f"{MIRROR}/named/simple/"},
    )
    # Fewer than MIN_BATCHES_FOR_CLASS_ARCHIVE rounds, so that no class archive is built.
    sweep = user.start_bench(
        "run", "--provision", cluster_file, *SPAN_OPTIONS, "--runs", 40, "--rounds", 8, "--out", "out"
    ).signal_after_output(SIGINT, "[1/")
    assert sweep.status == 130
    assert f"master ({existing_ip.floating_ip_address}): it is pinned on first use" in sweep.stderr
    assert len(load_results(user.directory / "out").runs) >= 6
    assert project.network.get_ip(existing_ip).port_id is None
    project.network.delete_ip(existing_ip)


def test_provisioning_through_a_bastion(user, project):
    with project.create_unmanaged_servers(["bastion"], user.directory) as [bastion]:
        # `ssh_from` excludes this machine's address, so only the bastion can connect.
        cluster_file = user.write_cluster_file(
            "behind", network="campus", bastion=f"ubuntu@{bastion}", key="key", ssh_from=bastion
        )
        user.run_bench("provision", cluster_file)
        assert project.list_names("floating IP") == []
        assert user.run_on_node("behind", "worker-1", "hostname") == "behind-worker-1\n"
        user.run_bench("teardown", "behind", "--yes")


def test_failed_installation_reports_its_cause_and_rolls_back(user):
    special_url = f"{MIRROR}/{{{{7*7}}}}'$(id)"
    stderr = user.run_bench(
        "provision", user.write_cluster_file("bare", mirror={"apt": special_url}), status=1
    ).stderr
    assert "'Find out which packages will be added' failed on" in stderr
    assert "{{7*7}}'$(id)" in stderr
    assert "Nothing of cluster bare is left." in stderr
