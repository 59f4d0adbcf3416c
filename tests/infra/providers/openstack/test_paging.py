"""Paginated listings, with the relevant resources on the last page."""

from tests.infra.providers.openstack.helpers import (
    create_cluster,
    parse_rows,
    plan_cluster,
    run_bench,
    run_teardown,
)

LISTINGS = "servers/detail volumes/detail networks subnets ports routers floatingips security-groups"


def test_cluster_on_later_pages_is_listed_and_torn_down(cloud):
    create_cluster(name="paper-10", boot_volume_gb=20)
    expected = cloud.list_resources()
    create_cluster(name="paper-1", boot_volume_gb=20)
    cloud.page_size = 1
    cloud.nova.deletes_volumes = False
    assert plan_cluster(name="paper-1", boot_volume_gb=20).is_converged
    assert run_teardown("paper-1").exit_code == 0
    assert cloud.list_resources() == expected
    for listing in [*LISTINGS.split(), "security-group-rules"]:
        assert any("marker" in request.query for request in cloud.get_requests(f"GET .*/{listing}")), listing


def test_status_counts_the_workers_on_every_page(cloud):
    cloud.page_size = 2
    create_cluster(workers=4)
    (row,) = [row for row in parse_rows(run_bench("status")) if row[0] == "paper"]
    assert row[row.index("machine") + 1] == "4"


def test_image_flavor_and_network_on_the_last_page_are_found(cloud):
    cloud.page_size = 1
    cloud.glance.add_image("Debian 12")
    image = cloud.glance.add_image("ubuntu-26.04-amd64")
    cloud.nova.add_flavor("c8", 8, 16384, 80)
    cloud.neutron.add_shared_network("campus", "192.0.2.0/24", external=False)
    plan = plan_cluster(image="ubuntu-26.04", flavor={"vcpus": 8}, network="campus", floating_ip=False)
    settings = dict(plan.describe_changes()[0].rows)
    assert image["id"] in settings["image"]
    assert settings["flavor"].startswith("c8 ")
    assert settings["network"] == "campus"
