"""All servers of a cluster go into one availability zone, on a cloud that would spread them."""

import pytest

from infra.errors import ClusterError
from tests.infra.providers.openstack.fake.nova import ZONE_KEY
from tests.infra.providers.openstack.helpers import EXPIRY, create_cluster, plan_cluster, run_provision


def get_zones(cloud):
    return [server[ZONE_KEY] for server in cloud.nova.servers.values()]


def get_requested_zones(cloud):
    return [
        request.body["server"].get("availability_zone") for request in cloud.get_requests("POST .*/servers")
    ]


def get_server(cloud, node):
    return cloud.nova.servers[node.route[-1].alias]


@pytest.fixture(autouse=True)
def _set_zones(cloud):
    cloud.nova.zones = ["east", "west", "north"]


@pytest.mark.parametrize("settings", [{}, {"boot_volume_gb": 20}, {"baseline": "v.large"}])
def test_a_new_cluster_is_in_the_zone_that_nova_chose_for_the_master(cloud, settings):
    nodes = create_cluster(workers=3, **settings)
    assert get_zones(cloud) == ["east"] * len(nodes)
    assert get_requested_zones(cloud) == [None] + ["east"] * (len(nodes) - 1)
    assert [dict(node.origin)["zone"] for node in nodes] == ["east"] * len(nodes)


def test_single_zone_is_used_when_zones_cannot_be_listed(cloud):
    cloud.inject_fault("GET .*/os-availability-zone", 403)
    create_cluster(workers=2)
    assert get_zones(cloud) == ["east"] * 3


def test_no_zone_is_requested_on_a_single_zone_cloud(cloud):
    cloud.nova.zones = ["nova"]
    nodes = create_cluster(workers=2)
    assert get_requested_zones(cloud) == [None] * 3
    assert [dict(node.origin)["zone"] for node in nodes] == ["nova"] * 3


def test_the_configured_zone_is_used(cloud):
    nodes = create_cluster(workers=2, availability_zone="west")
    assert [dict(node.origin)["zone"] for node in nodes] == ["west"] * 3


def test_added_nodes_use_the_cluster_zone(cloud):
    create_cluster()
    create_cluster(workers=3, baseline="v.large")
    assert get_zones(cloud) == ["east"] * 5


@pytest.mark.parametrize("index", [0, 1], ids=["master", "worker"])
def test_replacement_server_uses_the_cluster_zone(cloud, index):
    nodes = create_cluster(workers=2)
    cloud.nova._remove_server(get_server(cloud, nodes[index])["id"])
    create_cluster(workers=2)
    assert get_zones(cloud) == ["east"] * 3


def test_multi_zone_cluster_grows_in_its_majority_zone(cloud):
    _, *workers = create_cluster(workers=2)
    for worker in workers:
        get_server(cloud, worker)[ZONE_KEY] = "north"
    nodes = create_cluster(workers=3)
    assert [dict(node.origin)["zone"] for node in nodes] == ["east", "north", "north", "north"]


def test_unscheduled_master_from_a_killed_command_determines_the_zone(cloud):
    cloud.inject_fault("POST .*/servers", 504, times=1, takes_effect=True)
    with pytest.raises(ClusterError):
        plan_cluster(workers=2).create_missing(EXPIRY)
    (master_id,) = cloud.nova.servers
    cloud.nova._pending_states[master_id] = [None, None, None, "ACTIVE"]
    create_cluster(workers=2)
    assert get_zones(cloud) == ["east"] * 3


def test_server_in_the_wrong_zone_fails_provisioning(cloud):
    expected = cloud.list_resources()
    cloud.nova.enforces_zone = False
    result = run_provision()
    assert result.exit_code == 1
    assert "Nova placed paper-worker-1 in availability zone west, not in east" in result.stderr
    assert "`availability_zone` selects another" in result.stderr
    assert cloud.list_resources() == expected
