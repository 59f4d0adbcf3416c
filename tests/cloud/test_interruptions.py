"""SIGKILL, Ctrl-C, deleted local state and concurrent commands."""

import shutil
import time
from collections import Counter
from signal import SIGHUP, SIGINT, SIGKILL

import pytest


def kill_provisioning(user, cluster_file, delay_s):
    """Kill `bench provision` `delay_s` after it starts to create a resource or to log in. Return stderr."""
    command = user.start_bench("provision", cluster_file)
    command.wait_for_output("Creating", "Logging in")
    time.sleep(delay_s)
    return command.signal_after_output(SIGKILL, "Creating", "Logging in").stderr


def test_provisioning_completes_after_a_kill_at_any_stage(user, project):
    before = project.list_resources()
    cluster_file = user.write_cluster_file("killed")
    kill_count = 0
    # The delay grows, since on a slow machine an immediate kill always precedes the request for a subnet.
    while "Creating" in kill_provisioning(user, cluster_file, delay_s=0.1 * kill_count):
        kill_count += 1
        assert kill_count < 30
    assert kill_count >= 3
    for fragment in (
        "Find out which packages",  # apt has begun
        "Install the Python packages",  # Spark is being unpacked
        "Configure Spark",  # written, and not yet started
    ):
        user.start_bench("provision", cluster_file).signal_after_output(SIGKILL, fragment)
    assert "has not finished" in user.run_bench("run", "--cluster", "killed", status=2).stderr
    assert "unfinished" in user.run_bench("status").stdout
    user.run_bench("provision", cluster_file)
    created_counts = Counter(
        resource_type for resource_type, *_ in set(project.list_resources()) - set(before)
    )
    assert (created_counts.pop("server"), created_counts.pop("port"), created_counts.pop("rule")) == (2, 3, 4)
    assert set(created_counts.values()) == {1}
    user.run_bench("teardown", "killed", "--yes")


@pytest.mark.parametrize(
    ("fragment", "signal"),
    [
        ("Creating 1 key pair", SIGINT),
        ("Creating 2 ports", SIGINT),
        ("Creating 2 servers", SIGINT),
        ("Waiting for the servers", SIGHUP),
        ("Find out which packages", SIGINT),
    ],
)
def test_interrupt_rolls_back_created_resources(user, fragment, signal):
    stopped = user.start_bench("provision", user.write_cluster_file("stopped")).signal_after_output(
        signal, fragment
    )
    assert stopped.status == 130
    assert stopped.stderr.endswith("Interrupted.\nNothing of cluster stopped is left.\n")


def test_killed_teardown_is_completed_by_the_next(user):
    user.create_unfinished_cluster("twice")
    user.start_bench("teardown", "twice", "--yes").signal_after_output(SIGKILL, "Deleting 1 router")
    user.run_bench("teardown", "twice", "--yes")


def test_teardown_without_local_state(user, project):
    cluster_file = user.create_unfinished_cluster("lost")
    shutil.rmtree(user.home)
    expected = project.list_resources()
    assert "`bench teardown lost --cloud demo`" in user.run_bench("provision", cluster_file, status=2).stderr
    assert "no key on this machine" in user.run_bench("status", "--cloud", "demo").stdout
    assert "--cloud" in user.run_bench("teardown", "lost", "--yes", status=2).stderr
    assert "server lost-master" in user.run_bench("teardown", cluster_file, "--dry-run").stdout
    assert "--yes" in user.run_bench("teardown", cluster_file, status=2).stderr
    assert project.list_resources() == expected
    user.run_bench("teardown", "lost", "--cloud", "demo", "--yes")


def test_concurrent_provisions_on_one_machine(user):
    cluster_file = user.write_cluster_file("both")
    first = user.start_bench("provision", cluster_file)
    first.wait_for_output("Creating")
    for command in (["provision", cluster_file], ["teardown", "both", "--yes"]):
        assert f"`bench provision` (process {first.process.pid})" in user.run_bench(*command, status=2).stderr
    assert first.signal_after_output(SIGINT, "Creating").status == 130


def test_concurrent_provisions_from_two_machines(user, project):
    cluster_file = user.write_cluster_file("both")
    users = [user, user.create_on_other_machine()]
    commands = [machine_user.start_bench("provision", cluster_file) for machine_user in users]
    for command in commands:
        command.wait_for_output("Logging in", "error:")
    [rejected] = [command.wait_for_exit() for command in commands if "error:" in command.stderr]
    [accepted] = set(commands) - {rejected}
    assert rejected.status == 2
    assert "from another machine" in rejected.stderr
    assert project.list_names("server") == ["both-master", "both-worker-1"]
    assert accepted.signal_after_output(SIGINT, "Logging in").status == 130
