"""Retries and error messages when a cloud is overloaded or failing."""

import pytest

from infra.errors import ClusterError
from tests.infra.providers.openstack.fake.common import build_error_body
from tests.infra.providers.openstack.fake.keystone import PASSWORD
from tests.infra.providers.openstack.helpers import (
    EXPIRY,
    create_cluster,
    plan_cluster,
    run_bench,
    run_provision,
    run_teardown,
)

pytestmark = pytest.mark.slow


def test_reads_are_retried(cloud):
    faults = [
        cloud.inject_fault("GET /compute/v2.1", 503, times=1),
        cloud.inject_fault("GET .*/servers/detail", 429, times=2),
        cloud.inject_fault("GET .*/flavors/detail", 500, times=2),
        cloud.inject_fault("GET .*/images", 502, times=2),
        cloud.inject_fault("GET .*/networks", 503, times=2),
        cloud.inject_fault("GET .*/limits", 504, times=2),
        cloud.inject_fault("GET .*/ports", None, times=1),
    ]
    assert run_provision("--dry-run").exit_code == 0
    assert all(injected.hit_count == injected.times for injected in faults)


@pytest.mark.parametrize(("retry_after", "expected_sleep_s"), [("7", 7), ("86400", 60)])
def test_retry_after_is_honored_up_to_a_maximum(cloud, clock, retry_after, expected_sleep_s):
    cloud.inject_fault("GET .*/flavors/detail", 429, headers={"Retry-After": retry_after}, times=1)
    plan_cluster()
    assert clock.sleeps == [expected_sleep_s]


def test_authentication_is_retried(cloud):
    cloud.inject_fault("POST .*/auth/tokens", 503, times=1)
    assert run_bench("status").exit_code == 0


@pytest.mark.parametrize("takes_effect", [False, True])
def test_deletes_are_retried(cloud, takes_effect):
    expected = cloud.list_resources()
    create_cluster(boot_volume_gb=20)
    cloud.nova.deletes_volumes = False
    collections = "servers volumes floatingips ports routers subnets networks security-groups os-keypairs"
    faults = [
        cloud.inject_fault(f"DELETE .*/{collection}/.*", 504, times=1, takes_effect=takes_effect)
        for collection in collections.split()
    ]
    assert run_teardown().exit_code == 0
    assert all(injected.hit_count for injected in faults)
    assert cloud.list_resources() == expected


def test_router_detached_despite_a_504_is_deleted(cloud):
    expected = cloud.list_resources()
    create_cluster()
    cloud.inject_fault("PUT .*/remove_router_interface", 504, times=1, takes_effect=True)
    assert run_teardown().exit_code == 0
    assert cloud.list_resources() == expected


def test_create_is_retried_after_429(cloud):
    faults = [
        cloud.inject_fault(f"POST .*/{collection}", 429, times=2)
        for collection in ("servers", "ports", "floatingips")
    ]
    create_cluster()
    assert [injected.hit_count for injected in faults] == [2, 2, 2]
    assert (len(cloud.nova.servers), len(cloud.neutron.tables["floatingip"])) == (2, 1)


@pytest.mark.parametrize(
    ("collection", "status"),
    [
        ("os-keypairs", 500),
        ("routers", 502),
        ("volumes", 503),
        ("floatingips", None),
        ("servers", 504),
    ],
)
def test_failed_create_that_took_effect_is_rolled_back_and_not_retried(cloud, collection, status):
    expected = cloud.list_resources()
    cloud.inject_fault(f"POST .*/{collection}", status, headers={"Retry-After": "1"}, takes_effect=True)
    plan = plan_cluster(boot_volume_gb=20)
    with pytest.raises(ClusterError, match=r"Creating the .* failed"):
        plan.create_missing(EXPIRY)
    bodies = [str(request.body) for request in cloud.get_requests(f"POST .*/{collection}")]
    assert len(bodies) == len(set(bodies)) > 0
    assert plan.list_resources().descriptions
    plan.roll_back()
    assert cloud.list_resources() == expected


@pytest.mark.parametrize(
    ("command", "pattern", "status", "fragments"),
    [
        ("status", "GET .*/servers/detail", 503, ["Listing the servers of science failed", "HTTP 503"]),
        ("status", "GET .*/ports", 429, ["Listing the ports of science failed", "HTTP 429"]),
        ("status", ".* /network.*", 503, ["of science failed", "HTTP 503"]),
        ("status", ".* /compute.*", None, ["science", "/compute"]),
        ("doctor", "GET .*/images", 502, ["Querying science failed", "HTTP 502"]),
        ("doctor", ".* /identity.*", 503, ["Signing in with cloud science failed", "HTTP 503"]),
        ("teardown paper --yes", "GET .*/servers/detail", 500, ["Listing the servers of science failed"]),
    ],
)
def test_persistent_api_error_is_reported_on_one_line(cloud, command, pattern, status, fragments):
    cloud.inject_fault(pattern, status)
    result = run_bench(*command.split())
    assert result.exit_code in (1, 2)
    (line,) = result.stderr.splitlines()
    assert all(fragment in line for fragment in fragments), line
    assert "<" not in line
    assert PASSWORD not in result.output
    assert "Nothing of cluster" not in result.stdout
    assert "No cluster was found" not in result.stdout


def test_servers_are_deleted_while_neutron_is_down(cloud):
    expected = cloud.list_resources()
    create_cluster()
    cloud.inject_fault(".* /network.*", 503)
    result = run_teardown()
    assert result.exit_code == 1
    assert "floating IPs, if any: Listing the floating IPs of science failed" in result.stderr
    assert len(cloud.get_requests("DELETE .*/servers/.*")) == len(cloud.get_requests("POST .*/servers")) > 0
    cloud.clear_faults()
    assert run_teardown().exit_code == 0
    assert cloud.list_resources() == expected


def test_non_json_listing_is_reported(cloud):
    cloud.inject_fault("GET .*/servers/detail", 200, "<html><body>Down for maintenance</body></html>")
    result = run_bench("status")
    assert result.exit_code == 1
    assert "Listing the servers of science failed" in result.stderr


def test_failed_server_deletion_reports_the_nova_error(cloud):
    create_cluster()
    expected = cloud.list_resources()
    cloud.inject_fault("DELETE .*/servers/.*", 500, build_error_body(500, "Unexpected API Error."))
    result = run_teardown()
    assert result.exit_code == 1
    for id_ in cloud.nova.servers:
        assert f"({id_}): Deleting it failed: Unexpected API Error. (HTTP 500)" in result.stderr
    assert cloud.list_resources() == expected


def test_failed_rollback_is_reported_and_teardown_completes_it(cloud):
    expected = cloud.list_resources()
    cloud.inject_fault("POST .*/servers", 504, takes_effect=True)
    cloud.inject_fault("DELETE .*", 503)
    result = run_provision()
    assert result.exit_code == 1
    assert cloud.nova.servers
    assert all(id_ in result.stderr.partition("still has these resources:")[2] for id_ in cloud.nova.servers)
    cloud.clear_faults()
    assert run_teardown().exit_code == 0
    assert cloud.list_resources() == expected
