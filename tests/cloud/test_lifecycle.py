"""The life cycle of one cluster, provisioned with an openrc. The tests run in order."""

import json
import socket
import time
from contextlib import suppress
from datetime import datetime, timedelta
from http.client import HTTPConnection
from pathlib import Path
from signal import SIGINT

import psutil
import pytest

from harness import load_results
from tests.cloud.user import SPAN_OPTIONS, build_openrc_variables
from tests.sweeps.bench import wait_until
from tests.sweeps.fault_injection import read_all_bytes


@pytest.fixture(scope="module")
def user(module_user):
    module_user.env = build_openrc_variables()
    yield module_user
    module_user.run_bench("teardown", "daily", "--yes")


def run_provision(user, status=0, **settings):
    return user.run_bench(
        "provision", user.write_cluster_file("daily", cloud=None, **settings), status=status
    )


def get_secrets(user):
    return [user.env["OS_PASSWORD"], (user.home / "clusters/daily/secret").read_text()]


def test_no_secret_is_exposed_while_ansible_runs(user):
    command = user.start_bench("provision", user.write_cluster_file("daily", cloud=None))
    command.wait_for_output("Preparing the systems")
    observed = set()
    while command.process.poll() is None:
        # The servers are containers, so their processes are in this list too.
        observed |= {" ".join(process.info["cmdline"] or []) for process in psutil.process_iter(["cmdline"])}
        observed |= read_runner_files()
        time.sleep(0.5)
    assert command.wait_for_exit().status == 0
    assert any("AWX_ISOLATED_DATA_DIR" in text for text in observed)  # the runner's artifact was read
    assert any("CoarseGrainedExecutorBackend" in text for text in observed)
    assert not [
        text for text in [*observed, command.stderr] for secret in get_secrets(user) if secret in text
    ]


def read_runner_files():
    """Read ansible-runner's files. Ansible's temporary files are exempt: they must contain the secret."""
    texts = set()
    with suppress(OSError):
        for pattern in ("artifacts/**/*", "inventory/**/*", "env/*"):
            texts |= {path.read_text() for path in Path("/tmp").glob(f"bench-*/{pattern}") if path.is_file()}
    return texts


def test_reprovisioning_changes_nothing(user, project):
    show_invocation_ids = "systemctl show --property=InvocationID 'sparksweep-*'"
    before = project.list_resources(), user.run_on_node("daily", "worker-1", show_invocation_ids)
    result = run_provision(user)
    assert "nothing had to change" in result.stdout
    assert "Preparing the systems" not in result.stderr
    user.run_on_node("daily", "worker-1", "sudo touch /etc/hosts")  # so that the playbooks run too
    result = run_provision(user)
    assert "nothing had to change" in result.stdout
    assert "Preparing the systems" in result.stderr
    assert (project.list_resources(), user.run_on_node("daily", "worker-1", show_invocation_ids)) == before


def test_only_ssh_is_open_and_only_on_the_master(user, project):
    [ip] = project.network.ips()
    assert ip.port_id == next(project.network.ports(device_id=project.get_server("daily-master").id)).id
    for port in (6066, 7077, 7079, 8080):
        with pytest.raises(TimeoutError):
            socket.create_connection((ip.floating_ip_address, port), timeout=1)
    listening = user.run_on_node("daily", "master", "ss --no-header -ltn")
    assert ":6066" not in listening
    assert "127.0.0.1]:8080" in listening
    assert "passwordauthentication no" in user.run_on_node("daily", "master", "sudo sshd -T")


def test_nodes_are_configured_for_stable_timings(user, project):
    assert user.run_on_node("daily", "worker-1", "ps -C java -o user:20=").split() == ["sparksweep"]
    assert 'Enable "0"' in user.run_on_node("daily", "worker-1", "apt-config dump APT::Periodic::Enable")
    [group] = project.compute.server_groups()
    assert (group.policy, len(group.member_ids)) == ("soft-anti-affinity", 2)


def test_ui_tunnel_serves_the_spark_master_page(user):
    tunnel = user.start_bench("ssh", "--ui", "--port", 18080)

    def fetch_ui_status():
        connection = HTTPConnection("127.0.0.1", 18080, timeout=5)
        try:
            connection.request("GET", "/json/")
            return json.load(connection.getresponse())
        except OSError:
            return None

    assert [(worker["cores"], worker["memory"]) for worker in wait_until(fetch_ui_status)["workers"]] == [
        (2, 2048)
    ]
    tunnel.signal_after_output(SIGINT, "http://127.0.0.1:18080")


def test_logs_and_status(user):
    assert "Spark Executor Command" in user.run_bench("logs", "daily", "--node", "worker-1").stdout
    assert "SSH HOST KEY" in user.run_bench("logs", "--console").stdout
    assert "alive" in user.run_bench("status", "daily").stdout
    assert "worker-1" in user.run_bench("logs", "--node", "worker1", status=2).stderr
    assert user.run_bench("ssh", "daily", "--", "exit 7", status=7)


def test_sweep_uploads_blocks_once_and_stores_no_secret(user):
    list_blocks = "sudo find /var/lib/sparksweep/blocks -type f -printf '%p %i %T@'"
    observed = []
    for options in (["--engine", "tuned", "--out", "first"], ["--out", "second"]):
        result = user.run_bench("run", "--cluster", "daily", *SPAN_OPTIONS, "--runs", 1, *options)
        assert "bench teardown daily" in result.stderr
        observed.append([user.run_on_node("daily", node, list_blocks) for node in ("master", "worker-1")])
    assert observed[0] == observed[1]
    assert all(observed[0])
    results = load_results(user.directory / "first")
    assert {name: host["flavor"] for name, host in results.manifest["hosts"].items()} == dict.fromkeys(
        ["master", "worker-1"], "unthrottled"
    )
    assert results.manifest["cluster"]["shared_hypervisors"] == [["master", "worker-1"]]
    wait_until(
        lambda: not user.run_on_node("daily", "worker-1", "sudo find /var/lib/sparksweep/scratch -type f")
    )
    assert (user.directory / "first/outputs/span/spark-tuned/span.npy").exists()
    stored = read_all_bytes(user.directory / "first")
    assert b"Spark Executor Command" in stored
    logs = "".join(
        user.run_bench("logs", "--node", node, "--lines", 10**5).stdout for node in ("master", "worker-1")
    )
    assert not [secret for secret in get_secrets(user) if secret.encode() in stored + logs.encode()]


def test_stopped_daemon_is_reported_and_repaired(user):
    user.run_on_node("daily", "worker-1", "sudo systemctl stop sparksweep-worker")
    result = user.run_bench("run", "--cluster", "daily", *SPAN_OPTIONS, status=1)
    assert "no heartbeat from worker-1" in result.stderr
    assert "nothing had to change" not in run_provision(user).stdout


def test_immutable_settings_cannot_change(user):
    result = run_provision(user, 2, flavor="m1.large")
    assert "flavor: cluster daily was created with another" in result.stderr


def test_failed_scale_up_deletes_only_new_resources(user, project):
    before = project.list_resources()
    stderr = run_provision(user, 1, baseline="too-big", ssh_from=["198.51.100.0/30"]).stderr
    assert "No valid host" in stderr
    assert "server daily-worker-1" in stderr
    assert project.list_resources() == before
    assert "alive" in user.run_bench("status", "daily").stdout


def test_cluster_scales_up_and_down(user, project):
    worker_id = project.get_server("daily-worker-1").id
    run_provision(user, workers=2, baseline="m1.large")
    options = ["--engine", "tuned", "--nodes=2", "--cores=4", "--runs=1", "--out=o"]
    user.run_bench("run", "--cluster", "daily", *SPAN_OPTIONS, *options)
    summary = load_results(user.directory / "o").summary
    assert summary[["nodes", "cores"]].to_numpy().tolist() == [[2, 2], [1, 4]]
    run_provision(user, ttl="3d", ssh_from="198.51.100.1")
    assert project.list_names("server") == ["daily-master", "daily-worker-1"]
    assert project.get_server("daily-worker-1").id == worker_id
    assert len(project.list_names("port")) == 3
    result = user.run_bench("run", "--cluster", "daily", "--nodes", 2, status=2)
    assert "nodes: 2 is more than the 1" in result.stderr
    state = json.loads((user.home / "clusters/daily/cluster.json").read_text())
    expires_at = datetime.fromisoformat(state["created_at"]) + timedelta(days=3)
    stdout = user.create_on_other_machine().run_bench("status", "--cloud", "demo").stdout
    assert f"{expires_at.astimezone():%Y-%m-%d %H:%M %Z} (in " in stdout
    rules = [rule for rule in project.network.security_group_rules() if rule.port_range_min == 22]
    assert [rule.remote_ip_prefix for rule in rules] == ["198.51.100.1/32"]


def test_changed_host_key_blocks_every_command_except_teardown(user, project):
    user.run_on_node(
        "daily", "worker-1", "sudo sh -c 'rm /etc/ssh/ssh_host_*; ssh-keygen -A; systemctl reload ssh'"
    )
    before = project.list_resources()
    for command in (["run", "--cluster", "daily", *SPAN_OPTIONS], ["ssh", "--node", "worker-1"]):
        assert "The host key of worker-1" in user.run_bench(*command, status=1).stderr
    assert "The host key of worker-1" in run_provision(user, 1, ssh_from="198.51.100.1").stderr
    assert project.list_resources() == before
