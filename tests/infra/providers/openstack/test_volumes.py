"""Servers that boot from volumes, and the deletion of the volumes."""

import pytest

from infra.errors import ClusterError
from tests.infra.providers.openstack.fake.common import OTHER_USER, PROJECT, USER
from tests.infra.providers.openstack.helpers import (
    EXPIRY,
    create_cluster,
    parse_rows,
    plan_cluster,
    run_bench,
    run_provision,
    run_teardown,
)

DISKLESS = {"flavor": "v.large"}


def build_owner_metadata(user=USER, cluster="paper", role="master"):
    return {
        "sparksweep": f"sparksweep user={user} cluster={cluster} part={role} expires=2099-01-02T03:04:05Z"
    }


@pytest.mark.parametrize(
    ("service_type", "path", "settings", "size"),
    [
        ("volumev3", f"/volume/v3/{PROJECT}", DISKLESS, 40),
        ("block-storage", "/volume/v3", {"boot_volume_gb": 25}, 25),
    ],
)
def test_each_server_boots_from_a_tagged_volume_deleted_on_termination(
    cloud, service_type, path, settings, size
):
    del cloud.keystone.catalog["block-storage"]
    cloud.keystone.catalog[service_type] = path
    expected = cloud.list_resources()
    create_cluster(**settings)

    (image,) = cloud.glance.images
    requested = {
        request.body["volume"]["name"]: request.body["volume"]
        for request in cloud.get_requests("POST .*/volumes")
    }
    assert {
        name: (resource["size"], resource["imageRef"], resource["metadata"])
        for name, resource in requested.items()
    } == {
        "paper-master": (size, image, build_owner_metadata(role="master")),
        "paper-worker-1": (size, image, build_owner_metadata(role="worker-1")),
    }
    servers = [request.body["server"] for request in cloud.get_requests("POST .*/servers")]
    assert len(servers) == 2
    for server in servers:
        (disk,) = server["block_device_mapping_v2"]
        assert cloud.cinder.volumes[disk["uuid"]]["name"] == server["name"]
        assert disk["delete_on_termination"] is True
        assert not server.get("imageRef")

    assert run_teardown().exit_code == 0
    assert cloud.list_resources() == expected


def test_shrinking_deletes_only_the_last_worker_and_its_volume(cloud):
    create_cluster(workers=2, **DISKLESS)
    cloud.nova.deletes_volumes = False
    create_cluster(workers=1, **DISKLESS)
    for table in (cloud.nova.servers, cloud.cinder.volumes):
        assert sorted(resource["name"] for resource in table.values()) == ["paper-master", "paper-worker-1"]
    assert len(cloud.get_requests("POST .*/volumes")) == 3


def test_failed_scale_up_is_rolled_back_and_keeps_existing_nodes(cloud):
    create_cluster(**DISKLESS)
    expected = cloud.list_resources()
    cloud.cinder.creation_states = ["error"]
    plan = plan_cluster(workers=2, **DISKLESS)
    with pytest.raises(ClusterError, match="volume paper-worker-2: its status is error"):
        plan.create_missing(EXPIRY)
    plan.roll_back()
    assert cloud.list_resources() == expected


def test_volume_quota_is_checked_before_creation(cloud):
    cloud.cinder.max_volumes = 2
    cloud.cinder.max_gigabytes = 100
    cloud.cinder.add_volume("thesis", size=30)
    result = run_provision("--dry-run", **DISKLESS)
    assert result.exit_code == 2
    assert ["volume", "space", "(GB)", "80", "70"] in parse_rows(result)
    assert "volumes: 2 needed, 1 free" in result.stderr
    assert "volume space (GB): 80 needed, 70 free" in result.stderr
    assert not cloud.get_requests("(POST|PUT|DELETE) /(?!identity).*")


def test_diskless_flavor_is_rejected_without_cinder(cloud):
    del cloud.keystone.catalog["block-storage"]
    result = run_provision("--dry-run", **DISKLESS)
    assert result.exit_code == 2
    assert "v.large would boot from a volume, and the cloud offers none" in result.stderr


def test_cinder_413_is_reported_and_rolled_back(cloud):
    cloud.cinder.max_type_gigabytes = 50
    expected = cloud.list_resources()
    result = run_provision(**DISKLESS)
    assert result.exit_code == 1
    assert "exceeds allowed gigabytes_ssd quota" in result.stderr
    assert "Nothing of cluster paper is left" in result.stderr
    assert cloud.list_resources() == expected
    assert len(cloud.get_requests("POST .*/volumes")) == 2


def test_volume_error_stops_provisioning_before_any_server(cloud):
    cloud.cinder.creation_states = ["downloading", "error"]
    expected = cloud.list_resources()
    result = run_provision(**DISKLESS)
    assert result.exit_code == 1
    assert "Cinder could not create the volume paper-" in result.stderr
    assert not cloud.get_requests("POST .*/servers")
    assert cloud.list_resources() == expected


def test_volume_that_times_out_is_reported_as_remaining(cloud):
    cloud.cinder.creation_states = ["downloading"]
    result = run_provision(**DISKLESS)
    assert result.exit_code == 1
    assert "Volumes were not ready" in result.stderr
    _, _, remaining = result.stderr.partition("still has these resources:")
    assert all(id_ in remaining for id_ in cloud.cinder.volumes)
    assert "bench teardown paper" in remaining


def test_teardown_waits_for_a_volume_being_created(cloud):
    expected = cloud.list_resources()
    cloud.cinder.creation_states = ["creating"] * 3 + ["downloading"] * 2 + ["available"]
    cloud.inject_fault("POST .*/subnets", 500)
    assert run_provision("--keep-on-failure", **DISKLESS).exit_code == 1
    assert {volume["status"] for volume in cloud.cinder.volumes.values()} == {"creating"}
    assert run_teardown().exit_code == 0
    assert cloud.list_resources() == expected
    assert len(cloud.get_requests("DELETE .*/volumes/.*")) > 2  # some requests were rejected


def test_leftover_volumes_are_deleted_and_unrelated_volumes_are_kept(cloud):
    cloud.cinder.add_volume("paper-master")
    cloud.cinder.add_volume(
        "paper-master", metadata=build_owner_metadata(user=OTHER_USER), user_id=OTHER_USER
    )
    cloud.cinder.add_volume(
        "paper-master", metadata=build_owner_metadata(), user_id=OTHER_USER
    )  # a copy, with its metadata
    cloud.cinder.add_volume("paper2-master", metadata=build_owner_metadata(cluster="paper2"))
    expected = cloud.list_resources()
    create_cluster(**DISKLESS)
    cloud.nova.deletes_volumes = False
    assert run_teardown().exit_code == 0
    assert cloud.list_resources() == expected
    assert len(cloud.get_requests("DELETE .*/volumes/.*")) == 2


def test_failed_volume_deletion_is_reported_and_blocks_nothing_else(cloud):
    expected = cloud.list_resources()
    create_cluster(**DISKLESS)
    cloud.cinder.deletion_states = ["error_deleting"]
    result = run_teardown()
    assert result.exit_code == 1
    _, _, remaining = result.stderr.partition("were not deleted:")
    assert all(id_ in remaining for id_ in cloud.cinder.volumes)
    assert {resource_type for resource_type, _ in cloud.list_resources() - expected} == {"volume", "key_pair"}


@pytest.mark.slow
@pytest.mark.parametrize("status", [503, None])
def test_servers_are_deleted_and_the_listing_error_is_reported_while_cinder_is_down(cloud, status):
    expected = cloud.list_resources()
    create_cluster(**DISKLESS)
    cloud.nova.deletes_volumes = False
    cloud.inject_fault(".* /volume.*", status)
    result = run_teardown()
    assert result.exit_code == 1
    assert "volumes, if any" in result.stderr.partition("were not deleted:")[2]
    assert "Nothing of cluster" not in result.output
    assert {resource_type for resource_type, _ in cloud.list_resources() - expected} == {"volume"}

    cloud.clear_faults()
    assert run_teardown().exit_code == 0
    assert cloud.list_resources() == expected


def test_cinder_outage_during_teardown_blocks_nothing_else(cloud):
    expected = cloud.list_resources()
    create_cluster(**DISKLESS)
    cloud.run_after("DELETE .*/servers/.*", lambda: cloud.inject_fault(".* /volume.*", 503))
    result = run_teardown()
    assert result.exit_code == 1
    assert {resource_type for resource_type, _ in cloud.list_resources() - expected} <= {"volume", "key_pair"}
    assert "volumes, if any" in result.stderr


def test_only_a_cluster_with_volumes_is_rejected_while_cinder_is_down(cloud):
    cloud.inject_fault(".* /volume.*", 503)
    assert run_provision("--dry-run").exit_code == 0
    result = run_provision("--dry-run", **DISKLESS)
    assert result.exit_code == 1
    assert "Listing the volumes of science failed" in result.stderr


def test_doctor_prints_a_cluster_file_while_cinder_is_down(cloud):
    cloud.inject_fault(".* /volume.*", 503)
    assert "flavor: m1.medium" in run_bench("doctor").stdout
