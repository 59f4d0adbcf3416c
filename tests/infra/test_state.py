"""The cluster state directory and cluster.json."""

import os
import subprocess
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import pytest

from infra.errors import PreconditionError
from infra.remote.sizing import build_topology
from infra.spec import HostsSpec, OpenStackSpec
from infra.ssh.known_hosts import KnownHosts
from infra.state import Account, ClusterState, ClusterStateDirectory, Hop, Node

ACCOUNT = Account("https://cloud.example.org:5000", "RegionOne", "lab", "ada", "science")
CREATED_AT = datetime(2030, 1, 31, 12, tzinfo=UTC)


def make_openstack_spec(**settings):
    return OpenStackSpec(name="paper", provider="openstack", **settings)


def make_node(name, address="10.0.0.5", cores=2):
    bastion = Hop(alias="gate", address="gate.example.org", port=2222, user="ada", keys=(Path("/keys/é"),))
    route = (bastion, Hop(alias=f"id-{name}", address=address, user="ubuntu"))
    return Node(name=name, route=route, address=address, cores=cores, memory_mb=4096)


@pytest.fixture
def directory(tmp_path, monkeypatch):
    monkeypatch.setenv("BENCH_HOME", str(tmp_path / "my home"))
    return ClusterStateDirectory("paper")


@pytest.mark.parametrize(
    "spec",
    [
        make_openstack_spec(),
        make_openstack_spec(
            flavor="m1.large", baseline={"vcpus": 8, "ram_gb": 7.5}, floating_ip="203.0.113.9"
        ),
        make_openstack_spec(
            cidr="10.1.0.0/24", dns="192.0.2.1", ssh_from="192.0.2.0/24, 203.0.113.7", floating_ip=True
        ),
        make_openstack_spec(
            network="lab", floating_ip=False, bastion="ada@gate:22", mirror={"apt": "http://m.example/"}
        ),
        HostsSpec(name="paper", provider="hosts", master="a", workers=[{"host": "b", "address": "10.0.0.2"}]),
    ],
)
def test_state_round_trips(directory, spec):
    nodes = [make_node("master"), make_node("worker-1")]
    state = ClusterState(spec=spec, account=ACCOUNT, created_at=CREATED_AT, nodes=nodes, touched=nodes[:1])
    assert directory.load_state() is None
    directory.save_state(state)
    loaded = ClusterStateDirectory("paper").load_state()
    assert loaded == state
    assert loaded.account.cloud == "science"


def test_expiry_counts_from_creation():
    state = ClusterState(spec=make_openstack_spec(ttl="1d 90m"), created_at=CREATED_AT)
    assert state.expires_at == datetime(2030, 2, 1, 13, 30, tzinfo=UTC)


def test_account_equality_ignores_only_the_cloud_name():
    assert replace(ACCOUNT, cloud=None) in {ACCOUNT}
    for field_name in ("auth_url", "region", "project_id", "user_id"):
        assert replace(ACCOUNT, **{field_name: "other"}) != ACCOUNT


def test_state_directory_is_private_with_any_umask(directory):
    previous_umask = os.umask(0)
    try:
        directory.save_state(ClusterState(spec=make_openstack_spec(), created_at=CREATED_AT))
        directory.create_secrets()
        KnownHosts(directory.known_hosts_path).save_keys()
    finally:
        os.umask(previous_umask)
    modes = {path.name: path.stat().st_mode & 0o777 for path in [directory.path, *directory.path.iterdir()]}
    assert modes == {"paper": 0o700} | dict.fromkeys(["cluster.json", "key", "secret", "known_hosts"], 0o600)


def test_secrets_are_created_once_per_cluster_and_openssh_reads_the_key(directory):
    assert directory.read_public_key() is None
    directory.create_secrets()
    first = directory.read_public_key(), directory.secret_path.read_text()
    directory.create_secrets()
    assert (directory.read_public_key(), directory.secret_path.read_text()) == first
    assert (
        subprocess.check_output(["ssh-keygen", "-y", "-f", directory.key_path], text=True).strip() == first[0]
    )
    other = ClusterStateDirectory("other")
    other.create_secrets()
    assert not {other.read_public_key(), other.secret_path.read_text()} & set(first)


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda _: b"",
        lambda _: b"\xff\0",
        lambda content: content[:99],
        lambda content: content.replace(b'"format": 1', b'"format": 2'),
        lambda content: content.replace(b'"openstack"', b'"other"'),
        lambda content: content.replace(b'"workers": 4', b'"workers": 0'),
    ],
    ids=["empty", "binary", "truncated", "later format", "unknown provider", "invalid spec"],
)
def test_invalid_state_file_error_names_the_file_and_the_next_step(directory, corrupt):
    directory.save_state(ClusterState(spec=make_openstack_spec(), created_at=CREATED_AT))
    path = directory.path / "cluster.json"
    path.write_bytes(corrupt(path.read_bytes()))
    with pytest.raises(PreconditionError, match=r"cluster\.json is damaged.*bench teardown"):
        directory.load_state()


def test_deleting_one_state_keeps_the_others(directory):
    for name in ("paper", "paper2"):
        ClusterStateDirectory(name).save_state(
            ClusterState(spec=make_openstack_spec(), created_at=CREATED_AT)
        )
    directory.delete_state()
    directory.delete_state()
    assert [other.name for other in ClusterStateDirectory.list_all()] == ["paper2"]


def test_backup_copy_of_a_state_directory_is_not_listed(directory):
    directory.save_state(ClusterState(spec=make_openstack_spec(), created_at=CREATED_AT))
    copy = directory.path.with_name("paper.bak")
    copy.mkdir()
    (copy / "cluster.json").write_bytes((directory.path / "cluster.json").read_bytes())
    assert [other.name for other in ClusterStateDirectory.list_all()] == ["paper"]


@pytest.mark.parametrize("name", ["", ".", "..", "a/b", "Paper", "paper\n"])
def test_invalid_cluster_name_is_rejected(directory, name):
    with pytest.raises(PreconditionError, match="no cluster named"):
        ClusterStateDirectory(name)


def test_lock_is_exclusive_even_after_the_state_is_deleted(directory):
    with directory.acquire_lock("teardown"), ClusterStateDirectory("paper2").acquire_lock("provision"):
        directory.delete_state()
        holder = rf"`bench teardown` \(process {os.getpid()}\)"
        with (
            pytest.raises(PreconditionError, match=holder),
            ClusterStateDirectory("paper").acquire_lock("provision"),
        ):
            pass
    with directory.acquire_lock("provision"):
        pass


def test_host_keys_round_trip_and_a_new_pin_replaces_the_old(directory):
    known_hosts = KnownHosts(directory.known_hosts_path)
    known_hosts.pin_keys("one", ["ssh-ed25519 AAAA", "ssh-rsa BBBB"])
    known_hosts.pin_keys("two", ["ssh-ed25519 CCCC"])
    known_hosts.pin_keys("two", ["ssh-ed25519 DDDD"])
    known_hosts.save_keys()
    assert (
        directory.known_hosts_path.read_text()
        == "one ssh-ed25519 AAAA\none ssh-rsa BBBB\ntwo ssh-ed25519 DDDD\n"
    )
    reloaded = KnownHosts(directory.known_hosts_path)
    assert (reloaded.get_keys("one"), reloaded.get_keys("on")) == (["ssh-ed25519 AAAA", "ssh-rsa BBBB"], [])


def test_topology_workers_exclude_the_master_and_the_baseline():
    nodes = [make_node("master", "10.0.0.9"), make_node("worker-1"), make_node("worker-2")]
    topology = build_topology([*nodes, make_node("baseline", cores=8)])
    assert [worker.name for worker in topology.workers] == ["worker-1", "worker-2"]
    assert topology.baseline.cores == 8
    assert build_topology(nodes).baseline == topology.workers[0]
