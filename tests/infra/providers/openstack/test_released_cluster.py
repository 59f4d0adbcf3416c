"""A cluster that the released version provisioned can still be opened, listed and torn down."""

import json
from datetime import UTC, datetime
from pathlib import Path

import pytest

from infra.errors import DisconnectedError
from infra.lookup import find_provider
from infra.providers.openstack.client import connect
from infra.providers.openstack.inventory import ResourceType, list_all_owned
from infra.state import ClusterStateDirectory
from tests.infra.providers.openstack.fake.common import PROJECT
from tests.infra.providers.openstack.helpers import parse_rows, run_bench, run_teardown

FIXTURE_DIRECTORY = Path(__file__).parents[3] / "released" / "cluster"
STATE_TEXT = (FIXTURE_DIRECTORY / "cluster.json").read_text()
RESOURCES_TEXT = (FIXTURE_DIRECTORY / "resources.json").read_text()
EXPIRES_AT = datetime(2027, 1, 16, 0, 54, 44, tzinfo=UTC)


def write_state(text):
    directory = ClusterStateDirectory("paper").path
    directory.mkdir(parents=True)
    (directory / "cluster.json").write_text(text)


def add_resources(cloud):
    for resource_type, resources in json.loads(RESOURCES_TEXT).items():
        for fields in resources:
            if resource_type == "server":
                cloud.nova.add_server(**fields, **{"OS-SRV-USG:launched_at": "2027-01-09T00:54:44"})
            elif resource_type == "volume":
                cloud.cinder.add_volume(**fields)
            elif resource_type == "server_group":
                cloud.nova.groups[fields["id"]] = fields
            elif resource_type == "key_pair":
                cloud.nova.key_pairs[fields["name"]] = fields
            else:
                cloud.neutron.tables[resource_type][fields["id"]] = {"project_id": PROJECT} | fields
    for port in cloud.neutron.find_resources("port"):
        port |= {"fixed_ips": [], "security_groups": port.get("security_groups", [])}
    for subnet in cloud.neutron.find_resources("subnet", project_id=PROJECT):
        cloud.neutron.get_resource("network", subnet["network_id"])["subnets"] = [subnet["id"]]


def get_tagged_ids():
    """The router's interface port is Neutron's own, and is the only resource without a tag."""
    resources = [fields for group in json.loads(RESOURCES_TEXT).values() for fields in group]
    return {
        fields.get("id", fields.get("name"))
        for fields in resources
        if fields.get("device_owner") != "network:router_interface"
    }


def raise_disconnected(*_):
    raise DisconnectedError("The fake cloud's servers have no SSH.")


@pytest.fixture(params=[True, False], ids=["with state", "without state"])
def has_state(request, cloud, monkeypatch):
    monkeypatch.setattr("infra.ssh.pool.SshConnectionPool.connect_node", raise_disconnected)
    if request.param:
        write_state(STATE_TEXT.replace("https://cloud.example.org", cloud.origin))
    return request.param


def assert_contains(actual, expected):
    """Later versions may add keys, but must keep each stored value."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_contains(actual[key], value)
    elif isinstance(expected, list):
        for actual_item, expected_item in zip(actual, expected, strict=True):
            assert_contains(actual_item, expected_item)
    else:
        assert actual == expected


def test_state_file_loads_with_every_stored_value(cloud):
    write_state(STATE_TEXT)
    state = ClusterStateDirectory("paper").load_state()
    assert_contains(state.model_dump(mode="json"), json.loads(STATE_TEXT))
    assert state.expires_at == EXPIRES_AT
    provider = find_provider("paper")
    capacity = provider.capacity
    assert (capacity.nodes, capacity.cores_per_node, capacity.baseline_cores) == (2, 2, 4)
    assert provider.price.cluster == pytest.approx(0.5)


def test_every_resource_type_is_recognized(cloud):
    add_resources(cloud)
    resources, listing_errors = list_all_owned(connect("science"))
    assert not listing_errors
    assert {resource.type for resource in resources} == set(ResourceType)
    assert {resource.id for resource in resources} == get_tagged_ids()
    assert {resource.cluster_name for resource in resources} == {"paper"}
    assert {resource.expires_at for resource in resources if resource.type != ResourceType.SERVER_GROUP} == {
        EXPIRES_AT
    }
    server_roles = [resource.role for resource in resources if resource.type == ResourceType.SERVER]
    assert server_roles == ["master", "worker-1", "worker-2", "baseline"]


def test_the_cluster_is_listed(cloud, has_state):
    add_resources(cloud)
    result = run_bench("status")
    assert result.exit_code == 0
    state = "provisioned" if has_state else "no key on this machine"
    assert " ".join(parse_rows(result)[-1]).startswith(f"paper in cloud science {state} 2 2027-01-1")
    listing = run_bench("teardown", "paper", "--dry-run").stdout
    assert [id_ for id_ in get_tagged_ids() if id_ not in listing] == []


def test_the_cluster_is_torn_down(cloud, has_state):
    cloud.nova.add_server("paper-worker-3")  # a similar name is not an ownership tag
    expected = cloud.list_resources()
    add_resources(cloud)
    result = run_teardown()
    assert result.exit_code == 0, result.output
    assert cloud.list_resources() == expected
    assert not ClusterStateDirectory("paper").path.exists()
