"""Create requests, given a cloud's images, zones, networks and policies."""

import pytest

from infra.errors import ClusterError, NameConflictError, PreconditionError
from tests.infra.providers.openstack.fake.common import build_error_body
from tests.infra.providers.openstack.helpers import EXPIRY, create_cluster, plan_cluster, run_teardown

RULE = "security_group_rule"


def get_requested_values(cloud, resource_type, field):
    return [
        request.body[resource_type].get(field) for request in cloud.get_requests(f"POST .*/{resource_type}s")
    ]


def test_rollback_keeps_a_cluster_created_concurrently_by_another_machine(cloud, tmp_path, monkeypatch):
    plan = plan_cluster()
    monkeypatch.setenv("BENCH_HOME", str(tmp_path / "another machine"))
    create_cluster()
    expected = cloud.list_resources()
    cloud.inject_fault("POST .*/os-keypairs", 500)
    with pytest.raises(ClusterError, match="Creating the key pair failed"):
        plan.create_missing(EXPIRY)
    with pytest.raises(NameConflictError):
        plan.roll_back()
    assert not cloud.get_requests("(PUT .*/remove_|DELETE ).*")
    assert cloud.list_resources() == expected


def test_teardown_works_when_listing_server_groups_and_volumes_is_forbidden(cloud):
    expected = cloud.list_resources()
    create_cluster(anti_affinity=False)
    forbidden = build_error_body(403, "Policy doesn't allow this to be performed.")
    faults = [
        cloud.inject_fault(f"GET .*/{path}", 403, forbidden)
        for path in ("os-server-groups", "volumes/detail")
    ]
    assert run_teardown().exit_code == 0
    assert all(injected.hit_count for injected in faults)
    assert cloud.list_resources() == expected


def test_hidden_image_is_found_by_id(cloud):
    image = cloud.glance.add_image("last-years", os_hidden=True)
    with pytest.raises(PreconditionError, match="the cloud has no 'last-years'"):
        plan_cluster(image="last-years")
    create_cluster(image=image["id"])
    assert get_requested_values(cloud, "server", "imageRef") == [image["id"]] * 2


def test_community_image_is_rejected_by_name_and_accepted_by_id(cloud):
    image, other = (cloud.glance.add_image(name, visibility="community") for name in ("tuned", "untuned"))
    with pytest.raises(
        PreconditionError, match=rf"community image, give its id:\s+tuned \({image['id']}\)"
    ) as error:
        plan_cluster(image="tuned")
    assert other["id"] not in str(error.value)
    create_cluster(image=image["id"])
    assert get_requested_values(cloud, "server", "imageRef") == [image["id"]] * 2


def test_routed_network_addresses_are_read_after_server_creation(cloud):
    cloud.neutron.defers_addresses = True
    master, worker = create_cluster(network="public")
    ports = {
        port["name"]: port["fixed_ips"][0]["ip_address"] for port in cloud.neutron.find_resources("port")
    }
    assert ports == {"paper-master": master.address, "paper-worker-1": worker.address}
    assert [hop.address for hop in worker.route] == [master.address, worker.address]


def test_default_ingress_rules_are_deleted_and_user_rules_are_kept(cloud):
    neutron = cloud.neutron
    neutron.default_rules = [
        {"direction": "egress", "ethertype": "IPv4"},
        {"direction": "ingress", "ethertype": "IPv4", "remote_ip_prefix": "0.0.0.0/0", "description": "All"},
        {"direction": "ingress", "ethertype": "IPv6", "remote_ip_prefix": "::/0", "description": None},
    ]
    create_cluster(ssh_from="192.0.2.0/24")
    (group,) = neutron.tables["security_group"]
    ingress = neutron.find_resources(RULE, direction="ingress")
    assert {rule.get("remote_ip_prefix") or rule["remote_group_id"] for rule in ingress} == {
        group,
        "192.0.2.0/24",
    }
    assert neutron.find_resources(RULE, direction="egress")

    user_rule = neutron.add_resource(
        RULE, security_group_id=group, direction="ingress", remote_ip_prefix="203.0.113.7/32"
    )
    create_cluster(ssh_from="198.51.100.0/24")
    assert user_rule in neutron.find_resources(RULE)
    assert not neutron.find_resources(RULE, remote_ip_prefix="192.0.2.0/24")


@pytest.mark.parametrize(("cinder_zones", "expected_zone"), [(["nova", "east"], "east"), (["nova"], None)])
def test_volumes_use_the_server_zone_only_if_cinder_has_it(cloud, cinder_zones, expected_zone):
    cloud.cinder.zones = cinder_zones
    create_cluster(availability_zone="east", boot_volume_gb=20)
    assert get_requested_values(cloud, "server", "availability_zone") == ["east"] * 2
    assert get_requested_values(cloud, "volume", "availability_zone") == [expected_zone] * 2
    assert get_requested_values(cloud, "server", "config_drive") == [None] * 2


def test_every_server_gets_the_config_drive(cloud):
    create_cluster(config_drive=True)
    assert get_requested_values(cloud, "server", "config_drive") == [True] * 2


def test_stopped_server_is_started_and_awaited(cloud):
    _, worker = create_cluster()
    expected = cloud.list_resources()
    server = cloud.nova.servers[worker.route[-1].alias]
    server["status"] = "SHUTOFF"
    create_cluster()
    assert server["status"] == "ACTIVE"
    assert cloud.list_resources() == expected
