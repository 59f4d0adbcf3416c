"""Which machines the `hosts` provider uninstalls, and which it must not."""

import json
import shutil
from datetime import UTC, datetime

import pytest
from typer.testing import CliRunner

from harness.cli import app
from infra.discovery import ClusterDiscovery
from infra.errors import PreconditionError
from infra.providers.hosts import HostsProvider
from infra.resources import CloudSelector
from infra.spec import HostsSpec
from infra.ssh.known_hosts import KnownHosts
from infra.state import ClusterState, ClusterStateDirectory
from tests.infra.fake_hosts import FakeConnection

NOW = datetime(2030, 1, 1, tzinfo=UTC)
OWNER_ID = "lab of ada"
OTHER_OWNER_ID = "lab of bob"


@pytest.fixture
def machines(write_user_ssh_config, monkeypatch):
    """Fake machines by name. Each also has a second name and address: `a2` for `a`, and so on."""
    machines = {
        name: FakeConnection(identity=name, addresses=f"192.0.2.{number} 198.51.100.{number}")
        for number, name in enumerate("abcd", 1)
    }

    def connect_node(_, node, timeout_s=0):
        name = node.route[-1].address.removesuffix(".example.org")
        facts = machines[name[0]].facts
        return FakeConnection(**facts, address=facts["addresses"].split()[name.endswith("2")])

    def uninstall_nodes(_, nodes, __):
        for node in nodes:
            machines[node.route[-1].address[0]].facts["owner"] = ""

    monkeypatch.setenv("LOGNAME", "ada")
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setattr("infra.ssh.pool.SshConnectionPool.connect_node", connect_node)
    monkeypatch.setattr("infra.providers.hosts.uninstall_nodes", uninstall_nodes)
    return machines


def make_settings(names):
    master, *workers = (f"{name}.example.org" for name in names.split())
    return {"name": "lab", "provider": "hosts", "master": master, "workers": workers}


def plan_changes(names):
    directory = ClusterStateDirectory("lab")
    spec = HostsSpec(**make_settings(names))
    known_hosts = KnownHosts(directory.known_hosts_path)
    return HostsProvider().plan_changes(spec, directory, directory.load_state(), known_hosts, print)


def set_owner(machines, names, owner):
    for name in names.split():
        machines[name].facts["owner"] = owner


def install_cluster(machines, names):
    nodes = plan_changes(names).create_missing(NOW)
    ClusterStateDirectory("lab").save_state(
        ClusterState(spec=make_settings(names), created_at=NOW, nodes=nodes, touched=nodes)
    )
    set_owner(machines, names, OWNER_ID)


def get_owners(machines):
    return {name: machine.facts["owner"] for name, machine in machines.items() if machine.facts["owner"]}


def test_surplus_deletion_keeps_a_renamed_machine_and_uninstalls_a_removed_one(machines):
    install_cluster(machines, "a b c")
    plan = plan_changes("a b2")
    assert plan.create_missing(NOW)[1].address == "198.51.100.2"
    plan.delete_surplus()
    assert get_owners(machines) == {"a": OWNER_ID, "b": OWNER_ID}
    assert [node.address for node in plan.touched_nodes] == ["192.0.2.1", "198.51.100.2"]


def test_roll_back_uninstalls_only_the_new_machine(machines):
    install_cluster(machines, "a b c")
    plan = plan_changes("a b2 d")
    set_owner(machines, "d", OWNER_ID)
    plan.roll_back()
    assert get_owners(machines) == dict.fromkeys("abc", OWNER_ID)


def test_plan_does_not_list_a_renamed_machine_as_surplus(machines):
    install_cluster(machines, "a b c")
    (table,) = plan_changes("a b2").describe_changes()
    assert [row[1] for row in table.rows if row[-1] == "uninstall"] == ["c.example.org"]


def test_a_copied_state_directory_is_not_listed_as_a_second_cluster(machines, monkeypatch):
    monkeypatch.setattr("infra.providers.openstack.provider.OpenStackProvider.list_clusters", lambda *_: [])
    install_cluster(machines, "a b")
    shutil.copytree(ClusterStateDirectory("lab").path, ClusterStateDirectory("lab-backup").path)
    assert [cluster.name for cluster in ClusterDiscovery(CloudSelector(), print).list_clusters()] == ["lab"]


def test_one_machine_under_two_names_is_rejected(machines):
    with pytest.raises(PreconditionError, match="worker-1 and worker-2 are one machine"):
        plan_changes("a b b2")


@pytest.mark.parametrize("has_state", [False, True])
def test_other_users_cluster_of_the_same_name_is_rejected_and_not_uninstalled(machines, tmp_path, has_state):
    if has_state:
        install_cluster(machines, "a b c")
    set_owner(machines, "a b", OTHER_OWNER_ID)
    set_owner(machines, "c", OWNER_ID)
    with pytest.raises(
        PreconditionError, match=rf"master \(a\.example\.org\) is part of cluster {OTHER_OWNER_ID}"
    ):
        plan_changes("a b c")

    file = tmp_path / "lab.yaml"
    file.write_text(json.dumps(make_settings("a b c")))
    result = CliRunner().invoke(app, ["teardown", str(file), "--yes"], catch_exceptions=False)
    assert result.exit_code == 0
    assert (
        f"worker-1 (b.example.org) is part of cluster {OTHER_OWNER_ID}, and is not modified" in result.stderr
    )
    assert get_owners(machines) == {"a": OTHER_OWNER_ID, "b": OTHER_OWNER_ID}
