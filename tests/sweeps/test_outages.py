"""External faults during a sweep on the local cluster."""

import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.sweeps.bench import copy_source_with_faulty_workload, read_journal, wait_until
from tests.sweeps.fault_injection import (
    assert_exactly_planned,
    fill_disk,
    inject_fault,
    kill_at_random_times,
    mount_small_disk,
    read_all_bytes,
    wait_for_attempt,
    write_sleeping_plan,
)

needs_namespaces = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has namespaces")


@pytest.fixture(scope="module")
def source_directory(tmp_path_factory):
    return copy_source_with_faulty_workload(tmp_path_factory.mktemp("source"))


@pytest.fixture
def start(bench, source_directory, tmp_path):
    commands = []

    def start_command(*arguments, **options):
        commands.append(bench.start(tmp_path, *arguments, source_directory=source_directory, **options))
        return commands[-1]

    yield start_command
    for command in commands:
        command.process.kill()
        wait_until(lambda command=command: not command.list_processes(), 60)
    shutil.rmtree(bench.home / "jobs", ignore_errors=True)


def find_node_processes(command, name):
    """Return the node's worker daemon and its descendants."""
    [daemon] = (
        jvm
        for jvm in command.find_jvms("deploy.worker.Worker")
        if name in Path(jvm.cwd(), "resources.json").read_text()
    )
    return [daemon, *daemon.children(recursive=True)]


def send_signal(signal_number, processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(signal_number)


def kill_processes(processes):
    send_signal(signal.SIGKILL, processes)


def pause_processes(processes, seconds):
    send_signal(signal.SIGSTOP, processes)
    time.sleep(seconds)
    send_signal(signal.SIGCONT, processes)


@pytest.mark.slow
def test_each_fault_fails_its_attempt_and_the_run_is_retried(start, tmp_path, monkeypatch):
    monkeypatch.setenv("OS_PASSWORD", "correct horse battery")
    command = start(write_sleeping_plan(tmp_path, {"seconds": 1.5}, nodes=2, runs=2))
    causes = [
        inject_fault(fault, command.output_directory, warmup=True)["cause"]
        for fault in (
            lambda: kill_processes(find_node_processes(command, "node-2")),
            # This pause is too short for Spark to detect.
            lambda: pause_processes(find_node_processes(command, "node-1"), 4),
            lambda: kill_processes(command.find_jvms("SparkSubmit")),
        )
    ]
    [master] = command.find_jvms("deploy.master.Master")
    settings = dict(
        line.split() for line in Path(master.cwd(), "spark-defaults.conf").read_text().splitlines()
    )
    assert command.wait_for_exit().exit_status == 1  # a run gets at most three attempts
    assert "node-2" in causes[0]
    assert causes[1].startswith("node-1 hung")
    assert "driver died" in causes[2]
    assert all(cause in command.stderr for cause in causes)
    assert command.load_results().runs.query("not warmup")["status"].tolist() == ["failed", "ok"]
    assert command.stderr.endswith("bench run --resume 'my results'\n")

    stored = read_all_bytes(command.output_directory)
    assert all(text in stored for text in (b"SparkListenerTaskEnd", b"Spark Executor Command"))
    assert settings["spark.authenticate.secret"].encode() not in stored
    assert b"correct horse battery" not in stored


@pytest.mark.slow
@needs_namespaces
def test_full_output_disk_and_partial_line_lose_no_other_run(start, bench, tmp_path):
    with mount_small_disk(tmp_path / "disk") as disk:
        command = start(
            write_sleeping_plan(tmp_path, {"seconds": 0.5}, nodes=1, runs=30, rounds=1),
            output_directory=disk / "results",
        )
        wait_for_attempt(command.output_directory, bool)
        filler_file = fill_disk(disk)
        assert command.wait_for_exit().exit_status == 1
        assert f"The disk is full: '{command.output_directory}/" in command.stderr
        assert f"bench run --resume {command.output_directory}" in command.stderr
        [finished] = (read_journal(job) for job in (bench.home / "jobs").iterdir())
        assert len(read_journal(command.output_directory)) < len(finished) < 31
        filler_file.unlink()
        assert start("--resume", command.output_directory).wait_for_exit().exit_status == 0
        assert read_journal(command.output_directory)[: len(finished)] == finished
        assert_exactly_planned(command.output_directory, [1], 30)


@pytest.mark.parametrize(
    "kill_count", [pytest.param(3, marks=pytest.mark.slow), pytest.param(20, marks=pytest.mark.soak)]
)
def test_sigkill_loses_and_repeats_no_run(start, bench, tmp_path, kill_count):
    output_directory = tmp_path / "my results"
    finished = []
    runs = kill_at_random_times(
        start,
        [write_sleeping_plan(tmp_path, {"seconds": 1}, nodes=2)],
        output_directory,
        kill_count=kill_count,
        max_delay_s=35,
        after_each=lambda: finished.extend(
            attempt for job in bench.home.glob("jobs/*") for attempt in read_journal(job)
        ),
    )
    assert_exactly_planned(output_directory, [2], runs)
    assert [attempt for attempt in finished if attempt not in read_journal(output_directory)] == []
    assert not list(bench.home.glob("jobs/*"))


@pytest.mark.soak
@needs_namespaces
def test_network_partition_fails_the_attempt(start, tmp_path):
    """The sweep has a network namespace to itself, in which all of one node's connections are dropped."""
    new_namespace = [
        "unshare",
        "--map-root-user",
        "--net",
        "sh",
        "-c",
        'ip link set lo up && exec "$@"',
        "sh",
    ]
    command = start(
        write_sleeping_plan(tmp_path, {"seconds": 3}, nodes=2, runs=3), command_prefix=new_namespace
    )

    def run_in_namespace(*arguments):
        nsenter_command = [
            "nsenter",
            f"--target={command.process.pid}",
            "--user",
            "--net",
            "--preserve-credentials",
        ]
        return subprocess.check_output([*nsenter_command, *arguments], text=True)

    def drop_connections():
        pid_fields = [f"pid={process.pid}," for process in find_node_processes(command, "node-2")]
        lines = [
            line
            for line in run_in_namespace("ss", "-Hntp").splitlines()
            if any(pid in line for pid in pid_fields)
        ]
        ports = ", ".join({line.split()[3].rpartition(":")[2] for line in lines})
        rules = (
            f"type filter hook input priority 0; tcp sport {{ {ports} }} drop; tcp dport {{ {ports} }} drop;"
        )
        run_in_namespace("nft", f"table inet fault {{ chain drop_ports {{ {rules} }}; }}")
        time.sleep(8)
        run_in_namespace("nft", "delete table inet fault")

    assert inject_fault(drop_connections, command.output_directory)["cause"].startswith(
        "node-2 hung or is unreachable"
    )
    assert command.wait_for_exit().exit_status == 0
    assert_exactly_planned(command.output_directory, [2], 3)


@pytest.mark.slow
def test_disk_and_memory_shortages_name_their_node(start, tmp_path):
    write_sleeping_plan(tmp_path, {}, nodes=1, runs=1)
    command = start("plan.yaml", "--engine", "RunsOutOfHeap", "--engine", "FillsItsDisk")
    causes = {}

    def has_both_causes():
        causes.update(
            (attempt["engine"], attempt["cause"])
            for attempt in reversed(read_journal(command.output_directory))
        )
        return len(causes) == 2

    wait_until(has_both_causes, 400)
    assert causes["RunsOutOfHeap"].startswith("out of memory on node-1")
    assert causes["FillsItsDisk"].startswith("disk full on node-1")


@pytest.mark.slow
def test_estimate_makes_one_pilot_run_and_stores_nothing(start, bench, tmp_path):
    plan = write_sleeping_plan(
        tmp_path, {"seconds": 1, "seed_log": str(tmp_path / "seed_log")}, nodes="1,2", runs=5000
    )
    command = start(plan, "--estimate").wait_for_exit()
    assert command.exit_status == 0
    assert len((tmp_path / "seed_log").read_text().split()) == 2  # the warm-up and the pilot run
    min_hours, max_hours = map(
        float, re.search(r"Node-hours: +([\d.]+) to ([\d.]+) on 2 workers", command.stdout).groups()
    )
    assert 2 * (5000 + 2500) / 3600 < min_hours < max_hours
    assert not [*tmp_path.glob("results"), *bench.home.glob("jobs/*")]
