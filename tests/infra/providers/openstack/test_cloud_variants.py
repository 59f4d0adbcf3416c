"""Clouds that are configured differently from the test cloud."""

from pathlib import Path

import pytest

from tests.infra.providers.openstack.helpers import (
    create_cluster,
    parse_rows,
    run_bench,
    run_provision,
    run_teardown,
)


def validate_suggested_file():
    doctor = run_bench("doctor")
    assert doctor.exit_code == 0
    text = doctor.stdout[doctor.stdout.index("# Save this") :]
    Path("cloud.yaml").write_text(text)
    assert run_bench("provision", "cloud.yaml", "--dry-run").exit_code == 0
    return text


@pytest.mark.parametrize("external", [False, True])
def test_provider_network_is_used_without_routers(cloud, external):
    cloud.neutron.has_routing = False
    cloud.neutron.public["router:external"] = external
    expected = cloud.list_resources()
    master, worker = create_cluster(network="public")
    assert master.address.startswith("198.51.100.")
    assert [hop.address for hop in worker.route] == [master.address, worker.address]
    assert run_teardown().exit_code == 0
    assert cloud.list_resources() == expected


# OpenStack's installation guide makes its provider network shared and external, with no routers.
@pytest.mark.parametrize("external", [False, True])
def test_new_network_is_rejected_without_routers(cloud, external):
    cloud.neutron.has_routing = False
    cloud.neutron.public["router:external"] = external
    result = run_provision("--dry-run")
    assert result.exit_code == 2
    assert "`network`" in result.stderr
    assert "public" in result.stderr


@pytest.mark.parametrize("external", [False, True])
def test_doctor_suggests_the_provider_network_without_routers(cloud, external):
    cloud.neutron.has_routing = False
    cloud.neutron.public["router:external"] = external
    assert "\nnetwork: public" in validate_suggested_file()


def test_internal_network_is_reached_directly_without_routers(cloud):
    cloud.neutron.has_routing = False
    cloud.neutron.add_shared_network("campus", "192.0.2.0/24", external=False)
    assert "its fixed address" in run_provision("--dry-run", network="campus").stdout


def test_ambiguous_external_network_is_rejected_until_named(cloud):
    other = cloud.neutron.add_shared_network("research", "203.0.113.0/24", external=True)
    result = run_provision("--dry-run")
    assert result.exit_code == 2
    assert f"public ({cloud.neutron.public['id']})" in result.stderr
    assert f"research ({other['id']})" in result.stderr
    assert "external_network: " in validate_suggested_file()
    master, _ = create_cluster(external_network="research")
    assert master.route[-1].address.startswith("203.0.113.")


def test_existing_router_selects_the_external_network(cloud):
    neutron = cloud.neutron
    other = neutron.add_shared_network("research", "203.0.113.0/24", external=True)
    internal = neutron.add_shared_network("lab", "192.0.2.0/24", external=False)
    router = neutron.add_resource("router", name="lab", external_gateway_info={"network_id": other["id"]})
    neutron.add_resource(
        "port", network_id=internal["id"], device_id=router["id"], device_owner="network:router_interface"
    )
    expected = cloud.list_resources()
    master, _ = create_cluster(network="lab")
    assert master.route[-1].address.startswith("203.0.113.")
    assert run_teardown().exit_code == 0
    assert cloud.list_resources() == expected


def test_ambiguous_image_is_rejected_and_doctor_suggests_an_id(cloud):
    (first,) = cloud.glance.images.values()
    second = cloud.glance.add_image(first["name"])
    deactivated = cloud.glance.add_image(first["name"], status="deactivated")
    result = run_provision("--dry-run")
    assert result.exit_code == 2
    assert [image["id"] in result.stderr for image in (first, second, deactivated)] == [True, True, False]
    assert f"image: {first['id']}" in validate_suggested_file()


def test_added_workers_keep_the_original_image(cloud):
    (image,) = cloud.glance.images
    create_cluster()
    cloud.glance.add_image("ubuntu-24.04")
    create_cluster(workers=2)
    assert [request.body["server"]["imageRef"] for request in cloud.get_requests("POST .*/servers")] == [
        image
    ] * 3


@pytest.mark.parametrize("status", [403, 404])
def test_hidden_neutron_quota_is_tolerated(cloud, status):
    cloud.inject_fault(
        "GET .*/quotas/.*", status, {"NeutronError": {"type": "Hidden", "message": "No.", "detail": ""}}
    )
    result = run_provision("--dry-run")
    assert result.exit_code == 0
    assert ["floating", "IPs", "1", "not", "shown"] in parse_rows(result)
    assert ["vCPUs", "4", "40"] in parse_rows(result)
    assert ["memory", "(MB)", "8192", "no", "limit"] in parse_rows(result)
    assert "workers: 4" in validate_suggested_file()


def test_server_deletion_timeout_keeps_all_resources_for_a_later_teardown(cloud):
    expected = cloud.list_resources()
    create_cluster()
    created = cloud.list_resources()
    default_states = cloud.nova.deletion_states
    cloud.nova.deletion_states = []
    result = run_teardown()
    assert result.exit_code == 1
    assert all(f"({id_}): the deletion timed out" in result.stderr for id_ in cloud.nova.servers)
    assert cloud.list_resources() == created
    assert "still being deleted" in run_provision("--dry-run").stderr

    cloud.nova.deletion_states = default_states
    assert run_teardown().exit_code == 0
    assert cloud.list_resources() == expected
