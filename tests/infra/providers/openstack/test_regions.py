"""A cluster outside the cloud's default region, whose state directory was deleted."""

import re

import pytest

from infra.state import ClusterStateDirectory
from tests.infra.providers.openstack.fake.cloud import FakeCloud
from tests.infra.providers.openstack.helpers import (
    create_cluster,
    edit_clouds_yaml,
    run_bench,
    run_provision,
    run_teardown,
)

ONE_REGION = "region_name: RegionOne"
TWO_REGIONS = "regions: [RegionOne, RegionTwo]"


@pytest.fixture
def second_region(cloud):
    """The region that the cluster is in."""
    second_region = FakeCloud()
    cloud.keystone.regions["RegionTwo"] = second_region.origin
    edit_clouds_yaml(ONE_REGION, TWO_REGIONS)
    create_cluster(region="RegionTwo")
    ClusterStateDirectory("paper").delete_state()
    yield second_region
    second_region.close()
    assert not second_region.internal_errors, second_region.internal_errors[0]


def parse_suggested_command(result):
    return re.findall(r"bench (teardown [^`\n]*)", result.stderr)[-1].split()


def test_teardown_names_the_other_region_and_the_suggested_command_works(second_region):
    result = run_teardown()
    assert result.exit_code == 2
    assert "--region names: RegionTwo" in result.stderr
    assert "Nothing of cluster" not in result.output
    assert "--region names another: RegionTwo" in run_bench("teardown", "--expired", "--yes").stderr
    assert len(second_region.nova.servers) == 2

    command = parse_suggested_command(run_provision(region="RegionTwo"))
    assert command == ["teardown", "paper", "--cloud", "science", "--region", "RegionTwo"]
    result = run_bench(*command, "--yes")
    assert result.exit_code == 0
    assert "Nothing of cluster paper is left in cloud science, region RegionTwo." in result.stdout
    assert sorted(kind for kind, _ in second_region.list_resources()) == [
        "network",
        "subnet",
    ]  # the public ones


def test_region_option_works_when_clouds_yaml_has_only_the_default(second_region):
    edit_clouds_yaml(TWO_REGIONS, ONE_REGION)
    assert "--region names: RegionTwo" in run_teardown().stderr
    result = run_bench("teardown", "paper", "--region", "RegionTwo", "--yes")
    assert result.exit_code == 0, result.stderr
    assert not second_region.nova.servers


def test_command_suggested_by_a_failed_teardown_completes_it(second_region):
    second_region.inject_fault("DELETE .*/servers/.*", 500)
    unfinished = run_bench("teardown", "paper", "--region", "RegionTwo", "--yes")
    assert unfinished.exit_code == 1
    second_region.clear_faults()
    assert run_bench(*parse_suggested_command(unfinished), "--yes").exit_code == 0
    assert not second_region.nova.servers
