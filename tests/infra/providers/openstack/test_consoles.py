"""Waiting for new servers to print their host keys."""

from collections import Counter

import pytest

from infra.errors import ClusterError
from infra.ssh.known_hosts import KnownHosts
from tests.infra.providers.openstack.consoles import (
    BOOTING,
    FINISHED,
    FIRMWARE,
    format_boot_log,
    generate_host_key,
)
from tests.infra.providers.openstack.fake.common import build_error_body
from tests.infra.providers.openstack.helpers import EXPIRY, plan_cluster

CONSOLE_REQUEST = "POST .*/servers/.*/action"


@pytest.fixture
def create_and_get_keys(cloud, tmp_path):
    """A function that creates a cluster and returns the pinned host keys by server id."""

    def create_and_get_keys():
        known_hosts = KnownHosts(tmp_path / "known_hosts")
        nodes = plan_cluster(known_hosts).create_missing(EXPIRY)
        return {node.route[-1].alias: known_hosts.get_keys(node.route[-1].alias) for node in nodes}

    return create_and_get_keys


def get_expected_keys(cloud):
    return {id_: [generate_host_key(id_)] for id_ in cloud.nova.servers}


def test_slow_boot_is_awaited_and_each_server_key_is_pinned(cloud, create_and_get_keys):
    read_counts = Counter()

    def get_console_log(id_):
        read_counts[id_] += 1
        boot_log = format_boot_log(generate_host_key(id_))
        return {1: "", 2: BOOTING, 3: boot_log[: boot_log.index("ssh-ed25519") + 30]}.get(
            read_counts[id_], boot_log
        )

    cloud.nova.get_console_log = get_console_log
    assert create_and_get_keys() == get_expected_keys(cloud)


@pytest.mark.parametrize("status", [409, 429, 503])
def test_transient_console_error_is_retried(cloud, create_and_get_keys, status):
    cloud.inject_fault(CONSOLE_REQUEST, status, build_error_body(status, "Not just now."), times=2)
    assert create_and_get_keys() == get_expected_keys(cloud)


@pytest.mark.parametrize("status", [404, 501])
def test_no_keys_are_pinned_without_console_support(cloud, create_and_get_keys, status):
    cloud.inject_fault(
        CONSOLE_REQUEST, status, build_error_body(status, "Guest does not have a console available.")
    )
    assert list(create_and_get_keys().values()) == [[], []]


@pytest.mark.parametrize("console_log", [None, "\n\n", BOOTING + FINISHED], ids=["null", "blank", "keyless"])
def test_no_keys_are_pinned_from_a_console_without_keys(cloud, create_and_get_keys, console_log):
    cloud.nova.get_console_log = lambda _: console_log
    assert list(create_and_get_keys().values()) == [[], []]


def test_firmware_only_console_pins_no_keys_unless_a_boot_follows(cloud, create_and_get_keys):
    read_counts = Counter()

    def get_console_log(id_):
        read_counts[id_] += 1
        has_booted = cloud.nova.servers[id_]["name"] == "paper-master" and read_counts[id_] > 3
        return FIRMWARE + format_boot_log(generate_host_key(id_)) if has_booted else FIRMWARE

    cloud.nova.get_console_log = get_console_log
    (master, master_keys), (_, worker_keys) = create_and_get_keys().items()
    assert (master_keys, worker_keys) == ([generate_host_key(master)], [])


def test_boot_timeout_error_includes_the_last_console_lines(cloud, create_and_get_keys):
    cloud.nova.get_console_log = lambda _: (
        BOOTING + "Kernel panic - not syncing: VFS: Unable to mount root fs\n"
    )
    with pytest.raises(ClusterError, match=r"(?s)paper-master had not finished booting.*Kernel panic"):
        create_and_get_keys()
