"""The local cluster is private while it runs, and is removed however the command ends."""

import ipaddress
import json
import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import psutil
import pytest

from infra.providers.local.cores import count_cores
from tests.sweeps.bench import wait_until

pytestmark = pytest.mark.slow

LONG_SWEEP = ("--workload=span", "--data=indian-pines", "--engine=spark-tuned", "--runs=1000", "--warmups=1")


@pytest.fixture
def running_sweep(bench, tmp_path):
    command = bench.start(tmp_path, *LONG_SWEEP, "--nodes", 2)
    try:
        wait_until(lambda: len(command.read_journal()) >= 2, 200)
        yield command
    finally:
        for process in command.list_processes():
            with suppress(psutil.Error):
                process.resume()
        command.process.kill()
        command.wait_for_exit()


def test_sweep_survives_closed_stderr_and_sigint_keeps_results_and_cleans_up(running_sweep):
    running_sweep.process.stderr.close()
    wait_until(lambda: any(attempt["round"] == 1 for attempt in running_sweep.read_journal()), 100)
    for _ in range(4):
        running_sweep.process.send_signal(signal.SIGINT)
        time.sleep(0.25)
    assert running_sweep.wait_for_exit().exit_status == 130
    assert running_sweep.list_leaked_resources() == []
    assert (running_sweep.output_directory / "summary.csv").exists()
    assert (running_sweep.output_directory / "outputs/span/spark-tuned/span.npy").exists()
    assert set(running_sweep.load_results().runs["status"]) == {"ok"}


def test_cluster_is_private_and_pinned_and_sigkill_cleans_up(running_sweep, bench, tmp_path_factory):
    commands = running_sweep.query_processes(psutil.Process.cmdline)
    runner = next(
        process
        for process, arguments in commands.items()
        if "harness.runner" in arguments and "--" not in arguments
    )
    runner.suspend()  # so that no process starts or exits during the assertions
    [master] = running_sweep.find_jvms("deploy.master.Master")
    directory = Path(master.cwd())
    settings = dict(line.split() for line in (directory / "spark-defaults.conf").read_text().splitlines())
    secret = settings["spark.authenticate.secret"]
    assert settings["spark.authenticate"] == "true"
    assert directory.stat().st_mode & 0o077 == 0
    assert not any(secret in argument for arguments in commands.values() for argument in arguments)

    connections = running_sweep.query_processes(psutil.Process.net_connections)
    listening = [
        connection.laddr
        for process_connections in connections.values()
        for connection in process_connections
        if connection.status == psutil.CONN_LISTEN
    ]
    assert all(ipaddress.ip_address(address.ip.removeprefix("::ffff:")).is_loopback for address in listening)
    arguments = master.cmdline()
    port, ui_port = (int(arguments[arguments.index(flag) + 1]) for flag in ("--port", "--webui-port"))
    ports = {
        connection.laddr.port for connection in connections[master] if connection.status == psutil.CONN_LISTEN
    }
    assert ports == {port, ui_port}  # so the REST server is disabled
    with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{ui_port}/json/") as page:
        assert [worker["cores"] for worker in json.load(page)["workers"]] == [1, 1]
    if sys.platform == "linux":
        pinned = [os.sched_getaffinity(jvm.pid) for jvm in running_sweep.find_jvms("deploy.worker.Worker")]
        assert [len(cpus) for cpus in pinned] == [1, 1]
        assert len(set.union(*pinned)) == min(2, count_cores())
    second = bench.run(tmp_path_factory.mktemp("second"), *LONG_SWEEP)
    assert (second.exit_status, second.output_directory.exists()) == (2, False)
    assert f"process {running_sweep.process.pid}" in second.stderr
    writer = bench.run(running_sweep.output_directory.parent, "--resume", running_sweep.output_directory)
    assert writer.exit_status == 2
    assert f"written by `bench run` (process {running_sweep.process.pid})" in writer.stderr
    runner.resume()

    running_sweep.process.kill()
    running_sweep.wait_for_exit()
    wait_until(lambda: not running_sweep.list_leaked_resources(), 30)
    assert set(running_sweep.load_results().runs["status"]) == {"ok"}
