"""The `hosts` provider, on servers that the product did not create."""

import shutil
import subprocess

import pytest

from harness import load_results
from tests.cloud.user import SPAN_OPTIONS

# The machines' owner has already installed a package that the playbooks also install.
OWNER_SETUP_COMMAND = "apt-get update && apt-get install -y rsync"
SNAPSHOT_SCRIPT = """
dpkg-query --show --showformat='${Package} ${db:Status-Status}\\n' | grep -v not-installed
apt-mark showmanual
cat /etc/hosts /etc/passwd /etc/group
find /opt /var/lib /etc/apt/apt.conf.d /etc/systemd/system/{,multi-user.target.wants} -maxdepth 1 | sort
find /etc -name '*sparksweep*'
ps -eo comm= | grep -E 'java|rsync'
"""


@pytest.fixture(scope="module")
def user(module_user):
    return module_user


@pytest.fixture(scope="module")
def machines(user, project):
    with project.create_unmanaged_servers(["a", "b", "c"], user.directory, OWNER_SETUP_COMMAND) as addresses:
        yield addresses


def get_system_snapshot(user, address):
    options = [
        "-i",
        user.directory / "key",
        "-oStrictHostKeyChecking=no",
        "-oUserKnownHostsFile=/dev/null",
        "-q",
    ]
    result = subprocess.run(
        ["ssh", *options, f"ubuntu@{address}", SNAPSHOT_SCRIPT], capture_output=True, text=True
    )
    return set(result.stdout.splitlines())


def write_hosts_file(user, master, /, *workers, name="lab", **settings):
    settings = {"key": "key", "user": "ubuntu", "ram_gb": 4} | settings
    return user.write_cluster_file(name, provider="hosts", master=master, workers=workers, **settings)


def test_invalid_hosts_are_rejected(user, machines):
    address_a, address_b, _ = machines
    for write_file, fragment in [
        (lambda: write_hosts_file(user, address_a, address_a), "master and worker-1 are one machine"),
        (
            lambda: write_hosts_file(user, address_a, address_b, user="nobody"),
            "rejected the SSH key for the user nobody",
        ),
        (lambda: write_hosts_file(user, address_a, address_b, key="lost"), "key: there is no file"),
        (lambda: write_hosts_file(user, address_a, address_b, python="/opt/python"), "has no /opt/python"),
        (lambda: write_hosts_file(user, address_a, address_b, cores=999), "the workers have only"),
        (
            lambda: write_hosts_file(user, address_a, {"host": address_b, "address": address_a}),
            f"cannot reach it at {address_a}",
        ),
    ]:
        assert fragment in user.run_bench("provision", write_file(), status=2).stderr


def test_teardown_removes_only_what_was_installed(user, machines):
    address_a, address_b, address_c = machines
    before = [get_system_snapshot(user, address) for address in machines]
    assert "rsync installed" in before[0]
    user.run_bench("provision", write_hosts_file(user, address_a, address_b, address_c))
    user.run_bench("run", "--cluster", "lab", *SPAN_OPTIONS, "--nodes", "1,2", "--runs", 1, "--out", "out")
    assert list(load_results(user.directory / "out").runs.sort_values("nodes")["nodes_used"]) == [1, 1, 2, 2]
    stderr = user.run_bench(
        "provision", write_hosts_file(user, address_a, address_b, name="other"), status=2
    ).stderr
    assert "is part of cluster lab" in stderr

    cluster_file = write_hosts_file(user, address_a, address_c)
    user.run_bench("provision", cluster_file)
    assert get_system_snapshot(user, address_b) ^ before[1] == set()
    user.run_bench("run", "--cluster", "lab", *SPAN_OPTIONS, "--runs", 1, "--out", "again")

    shutil.rmtree(user.home)
    user.run_bench("teardown", cluster_file, "--yes")
    assert [get_system_snapshot(user, address) for address in machines] == before
