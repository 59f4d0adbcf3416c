"""Faults during a sweep, on one cluster of two workers. The tests run in order; the last two tear it down."""

import shutil
import subprocess
import time
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path
from signal import SIGHUP, SIGINT, SIGKILL

import psutil
import pytest

from harness import load_results
from harness.schedule import derive_run_seed
from tests.sweeps.bench import copy_source_with_faulty_workload, read_journal, wait_until
from tests.sweeps.fault_injection import (
    assert_exactly_planned,
    fill_disk,
    inject_fault,
    kill_at_random_times,
    mount_small_disk,
    wait_for_attempt,
    write_sleeping_plan,
)

TEARDOWN_REMINDER = "Cluster frail is still up. Remove it with: bench teardown frail\n"
SEED_LOG = "/var/lib/sparksweep/seeds"


@pytest.fixture(scope="module")
def user(module_user):
    module_user.env = {"PYTHONPATH": str(copy_source_with_faulty_workload(module_user.directory / "source"))}
    module_user.run_bench("provision", module_user.write_cluster_file("frail", workers=2))
    yield module_user
    module_user.run_bench("teardown", "frail", "--cloud", "demo", "--yes", "--force")


@pytest.fixture
def output_directory(user, request):
    """An output directory. A failed test's sweep is stopped afterwards, so it cannot block the next."""
    yield user.directory / request.node.name[:40]
    stop = "sudo systemctl stop sparksweep-sweep; sudo sh -c 'rm -rf /var/lib/sparksweep/jobs/*'"
    user.run_bench("ssh", "frail", "--", stop, status=None)
    (user.directory / "plan.yaml").unlink(missing_ok=True)


def start_sweep(user, output_directory, *options, seconds=1, **settings):
    plan = write_sleeping_plan(
        user.directory, {"seconds": seconds}, **{"nodes": 2, "runs": 10, "rounds": 1} | settings
    )
    return user.start_bench("run", plan, "--cluster", "frail", "--out", output_directory, *options)


def kill_processes(user, node, fragment):
    """Kill the service user's processes on `node` whose command contains `fragment`, except watchdogs."""
    process_lines = user.run_on_node("frail", node, "ps -u sparksweep -o pid=,args=").splitlines()
    pids = [row.split()[0] for row in process_lines if fragment in row and "system/process.py" not in row]
    assert pids
    user.run_on_node("frail", node, f"sudo kill -KILL {' '.join(pids)}")


@contextmanager
def drop_packets(user, node, *matches):
    """Drop the packets that match any nftables expression in `matches`, in the node's network namespace."""
    namespace = user.run_on_node("frail", node, "readlink /proc/self/ns/net").strip()
    init_processes = (
        process for process in psutil.process_iter(["name"]) if process.info["name"] == "systemd"
    )
    [pid, *_] = (process.pid for process in init_processes if _get_network_namespace(process) == namespace)

    def apply_rules(rules):
        subprocess.run(
            ["nsenter", f"--target={pid}", "--net", "nft", "-f", "-"], input=rules.encode(), check=True
        )

    drops = "".join(f"{match} drop;" for match in matches)
    chains = (
        f"chain {hook} {{ type filter hook {hook} priority 0; {drops} }};" for hook in ("input", "output")
    )
    apply_rules(f"table inet fault {{ {' '.join(chains)} }}")
    try:
        yield
    finally:
        apply_rules("delete table inet fault")


def _get_network_namespace(process):
    with suppress(OSError):  # the process may have exited
        return str(Path(f"/proc/{process.pid}/ns/net").readlink())


def disconnect_node(user, node, seconds):
    with drop_packets(user, node, ""):
        time.sleep(seconds)


def read_unrepeated_attempts(output_directory):
    """Return the journal without the contended attempts that the runner has repeated.

    A test's SSH commands use CPU time on the nodes, so any timed run may be contended.
    """
    *attempts, last_attempt = read_journal(output_directory)
    return [*(attempt for attempt in attempts if not attempt["will_repeat"]), last_attempt]


def test_each_fault_invalidates_its_run_and_the_run_is_retried(user, output_directory):
    # One fit must outlast a journal poll and the two `bench ssh` commands that inject a fault.
    command = start_sweep(user, output_directory, seconds=8, runs=8)
    causes = [
        inject_fault(fault, output_directory)["cause"]
        for fault in (
            lambda: kill_processes(user, "worker-2", "java"),
            lambda: disconnect_node(user, "worker-1", 8),  # too short for Spark to report a failure
            lambda: kill_processes(user, "master", "SparkSubmit"),
            lambda: kill_processes(user, "master", "python -m harness.runner.application"),
        )
    ]
    assert "worker-2" in causes[0]
    assert causes[1].startswith("worker-1 hung or is unreachable")
    assert all("the driver died" in cause for cause in causes[2:])
    wait_for_attempt(output_directory, lambda attempt: attempt["status"] == "ok")
    kill_processes(user, "master", "-m harness.runner /")  # systemd restarts it
    assert command.wait_for_exit().status == 0
    assert_exactly_planned(output_directory, [2], 8)
    assert all(cause in command.stderr for cause in causes)
    assert command.stderr.endswith(TEARDOWN_REMINDER)
    assert len({attempt["application"] for attempt in read_journal(output_directory)}) >= 6


def test_lost_worker_blocks_only_the_cells_that_need_it(user, output_directory):
    command = start_sweep(user, output_directory, nodes="1,2", runs=4, rounds=2, patience=10)
    wait_for_attempt(output_directory, lambda attempt: attempt["nodes"] == 2)
    with drop_packets(user, "worker-2", ""):
        assert command.wait_for_exit().status == 1
    runs = load_results(output_directory).runs.query("not warmup")
    assert runs.query("nodes == 1 and round == 0")["status"].tolist() == ["ok"] * 2  # on worker-1
    assert "worker-2 did not re-register" in set(runs["cause"])
    wait_until(lambda: user.run_bench("status", "frail", status=None).status == 0, 240)
    user.run_bench("run", "--resume", output_directory)
    assert_exactly_planned(output_directory, [1, 2], 4)


def test_ssh_disconnection_loses_no_run(user, output_directory):
    command = start_sweep(user, output_directory, runs=60)
    wait_for_attempt(output_directory, bool)
    # This user's only other SSH session is that of `bench run`.
    list_other_sessions = "ps -u $USER -o pid=,comm= | awk -v own=$PPID '$2 ~ /sshd/ && $1 != own {print $1}'"
    user.run_on_node("frail", "master", f"kill $({list_other_sessions})")
    for _ in range(3):
        wait_for_attempt(output_directory, bool)
    with drop_packets(user, "master", "tcp dport 22", "tcp sport 22"):
        offset = len(command.stderr)
        wait_until(lambda: "Reconnecting" in command.stderr[offset:], 200)
    assert command.wait_for_exit().status == 0
    assert "Reconnected" in command.stderr[offset:]
    assert_exactly_planned(output_directory, [2], 60)
    assert len(read_unrepeated_attempts(output_directory)) == 61


def test_only_ctrl_c_stops_a_remote_sweep(user, output_directory):
    resume_command = f"bench run --resume {output_directory}"
    stderr = start_sweep(user, output_directory, "--detach", runs=5000).wait_for_exit().stderr
    assert resume_command in stderr
    assert stderr.endswith(TEARDOWN_REMINDER)
    for arguments in (
        ["run", "--cluster", "frail", "--runs", 1],
        ["provision", user.cluster_files["frail", "demo"]],
    ):
        result = user.run_bench(*arguments, status=2)
        assert "A sweep is still running on cluster frail, started by `bench run`" in result.stderr
    result = user.start_bench("status", "frail", "--follow").signal_after_output(SIGINT, "/5000 runs")
    assert result.stderr.endswith(TEARDOWN_REMINDER)
    result = user.start_bench("run", "--resume", output_directory).signal_after_output(
        SIGHUP, "is running on"
    )
    assert resume_command in result.stderr
    assert "running a sweep" in user.run_bench("status", "frail").stdout

    command = user.start_bench("run", "--resume", output_directory)
    wait_for_attempt(output_directory, lambda attempt: attempt["run"] >= 0)
    assert command.signal_after_output(SIGINT, "is running on").status == 130
    assert command.stderr.endswith(f"{resume_command}\n{TEARDOWN_REMINDER}")
    assert "harness.runner" not in user.run_on_node("frail", "master", "ps -u sparksweep -o args=")
    assert len(load_results(output_directory).runs) == len(read_unrepeated_attempts(output_directory)) > 1
    assert (output_directory / "summary.csv").exists()


def test_a_full_results_disk_does_not_stop_the_sweep(user, output_directory):
    with mount_small_disk(output_directory) as disk:
        command = start_sweep(user, disk / "results", runs=15)
        wait_for_attempt(disk / "results", bool)
        filler_file = fill_disk(disk)
        assert command.wait_for_exit().status == 1
        assert "The disk is full" in command.stderr
        wait_until(lambda: "has ended" in user.run_bench("status", "frail").stdout, 200)
        assert "No space left" in user.run_bench("teardown", "frail", "--yes", status=1).stderr
        filler_file.unlink()
        user.run_bench("run", "--resume", disk / "results")
        assert_exactly_planned(disk / "results", [2], 15)
        assert len(read_unrepeated_attempts(disk / "results")) == 16


def test_an_estimate_leaves_no_results(user, output_directory):
    plan = write_sleeping_plan(user.directory, {"seconds": 1}, nodes="1,2", runs=50)
    assert "on 2 workers" in user.run_bench("run", plan, "--cluster", "frail", "--estimate").stdout
    assert "No sweep is running, and none" in user.run_bench("status", "frail", "--follow").stdout


@pytest.mark.soak
def test_twenty_kills_lose_no_run_and_repeat_none(user, output_directory):
    plan = write_sleeping_plan(user.directory, {"seconds": 1, "seed_log": SEED_LOG}, nodes="1,2")
    initial_arguments = [plan, "--cluster", "frail", "--out", output_directory]
    runs = kill_at_random_times(
        lambda *arguments: user.start_bench("run", *arguments),
        initial_arguments,
        output_directory,
        kill_count=20,
        max_delay_s=20,
    )
    assert_exactly_planned(output_directory, [1, 2], runs)
    seed_counts = Counter(map(int, user.run_on_node("frail", "master", f"sudo cat {SEED_LOG}").split()))
    seed_counts.subtract(
        attempt["seed"] for attempt in read_journal(output_directory) if attempt["will_repeat"]
    )
    assert [seed_counts[derive_run_seed(0, run)] for run in range(runs)] == [2] * runs


def test_teardown_is_blocked_by_a_running_sweep_or_unfetchable_results(user, output_directory, project):
    user.run_bench("provision", user.write_cluster_file("frail", workers=2, ttl="1m"))
    before = project.list_resources()
    command = start_sweep(user, output_directory, runs=40)
    wait_for_attempt(output_directory, bool)
    command.process.send_signal(SIGKILL)
    for options in (["frail"], ["--expired"]):
        stderr = user.run_bench("teardown", *options, "--yes", status=1).stderr
        assert "A sweep is still running" in stderr
        assert "bench teardown frail --cloud demo --force" in stderr
    wait_until(lambda: "has ended" in user.run_bench("status", "frail").stdout, 200)
    other_user = user.create_on_other_machine()
    stderr = other_user.run_bench("teardown", "--expired", "--cloud", "demo", "--yes", status=1).stderr
    assert "may hold results" in stderr
    with drop_packets(user, "master", "tcp dport 22"):
        assert "may hold results" in user.run_bench("teardown", "frail", "--yes", status=1).stderr
    assert project.list_resources() == before

    assert len(read_unrepeated_attempts(output_directory)) < 41
    assert f"into {output_directory}" in user.run_bench("teardown", "frail", "--yes").stderr
    assert_exactly_planned(output_directory, [2], 40)
    assert project.list_names("server") == []
    shutil.copytree(output_directory, user.directory / "kept")


def test_sweep_resumes_on_a_rebuilt_cluster_that_is_torn_down_after_a_kill(user, project):
    output_directory = user.directory / "kept"
    resume_arguments = ["run", "--resume", output_directory, "--runs", 45]
    assert "--provision CLUSTER.yaml" in user.run_bench(*resume_arguments, status=2).stderr
    larger = user.write_cluster_file("frail", workers=2, flavor="m1.large")
    result = user.run_bench(*resume_arguments, "--provision", larger, status=2)
    assert "worker cores was 2, and is now 4" in result.stderr
    user.start_bench(
        *resume_arguments, "--provision", user.write_cluster_file("frail", workers=2)
    ).signal_after_output(SIGKILL, "Sending the data")
    assert "is torn down" in user.run_bench("run", "--resume", output_directory).stderr
    assert project.list_names("server") == []
    assert_exactly_planned(output_directory, [2], 45)
    results = load_results(output_directory)
    assert results.runs.query("not warmup")["cluster_build"].tolist() == [1] * 40 + [2] * 5
    assert results.summary["rebuilt"].all()
