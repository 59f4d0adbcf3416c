"""A killed command's last create request can complete after the next command has repeated it."""

import pytest

from tests.infra.providers.openstack.helpers import create_cluster, plan_cluster, run_teardown

pytestmark = pytest.mark.slow


def replay_creates(cloud, collections):
    for collection in collections.split():
        before = cloud.list_resources()
        cloud.handle_request(cloud.get_requests(f"POST .*/{collection}")[0])
        assert cloud.list_resources() > before


@pytest.mark.parametrize(
    "collections",
    [
        "networks ports volumes os-server-groups",
        "routers",
        "security-groups",
    ],
)
def test_reprovisioning_deletes_the_duplicate_and_keeps_the_resource_in_use(cloud, collections):
    create_cluster(boot_volume_gb=20)
    expected = cloud.list_resources()
    replay_creates(cloud, collections)
    create_cluster(boot_volume_gb=20)
    assert cloud.list_resources() == expected


def test_duplicate_server_without_the_port_is_deleted(cloud):
    create_cluster()
    expected = cloud.list_resources()
    master = next(iter(cloud.nova.servers.values()))
    cloud.nova.add_server(
        master["name"], metadata=master["metadata"], flavor=master["flavor"], status="ERROR"
    )
    assert not plan_cluster().is_converged
    create_cluster()
    assert cloud.list_resources() == expected


def test_teardown_deletes_every_duplicate(cloud):
    before = cloud.list_resources()
    create_cluster(boot_volume_gb=20)
    replay_creates(cloud, "networks ports volumes os-server-groups routers security-groups")
    assert run_teardown().exit_code == 0
    assert cloud.list_resources() == before


def test_server_created_during_teardown_is_deleted(cloud):
    before = cloud.list_resources()
    create_cluster()
    master = next(iter(cloud.nova.servers.values()))
    cloud.run_after(
        "DELETE .*/os-keypairs/.*", lambda: cloud.nova.add_server(master["name"], metadata=master["metadata"])
    )
    assert run_teardown().exit_code == 0
    assert cloud.list_resources() == before
    assert len(cloud.get_requests("DELETE .*/servers/.*")) == 3
