"""While a Nova cell is down, its servers are listed without metadata or not at all."""

import pytest

from infra.errors import ClusterError
from infra.providers.openstack.inventory import IncompleteListingError
from tests.infra.providers.openstack.fake.common import OTHER_USER
from tests.infra.providers.openstack.fake.nova import REMOVED
from tests.infra.providers.openstack.helpers import (
    EXPIRY,
    create_cluster,
    plan_cluster,
    run_bench,
    run_provision,
    run_teardown,
)

pytestmark = pytest.mark.slow

MUTATING_REQUESTS = "(PUT|DELETE) .*"
PAST_EXPIRY = EXPIRY.replace(year=2001)


@pytest.fixture(params=[True, False], ids=["partial records", "omitted records"])
def nova(request, cloud):
    cloud.nova.has_partial_records = request.param
    return cloud.nova


def get_server_ids(nodes):
    return [node.route[-1].alias for node in nodes]


def recover_after_sleeps(nova, clock, monkeypatch, sleep_count):
    """End the outage once the product has slept `sleep_count` times during the outage."""
    outage_sleeps = []

    def sleep(seconds):
        clock.sleeps.append(seconds)
        if nova.down_cell_ids:
            outage_sleeps.append(seconds)
        if len(outage_sleeps) == sleep_count:
            nova.down_cell_ids.clear()

    monkeypatch.setattr(clock, "sleep", sleep)
    return outage_sleeps


@pytest.mark.parametrize("options", [[], ["--force"]])
@pytest.mark.parametrize("indices", [[0], [1], [0, 1]], ids=["master", "worker", "both"])
def test_teardown_deletes_nothing_until_the_cell_recovers(cloud, nova, indices, options):
    expected = cloud.list_resources()
    server_ids = get_server_ids(create_cluster())
    nova.down_cell_ids = {server_ids[index] for index in indices}
    cloud.requests.clear()
    result = run_bench("teardown", "paper", "--yes", *options)
    assert result.exit_code == 1
    assert "The server listing of science is incomplete" in result.stderr
    assert any(server_id in result.stderr for server_id in nova.down_cell_ids)
    assert not cloud.get_requests(MUTATING_REQUESTS)

    nova.down_cell_ids.clear()
    assert run_teardown().exit_code == 0
    assert cloud.list_resources() == expected


@pytest.mark.parametrize("command", ["status", "status paper", "teardown --expired --yes"])
def test_commands_do_not_report_a_cluster_as_having_no_servers(cloud, nova, command):
    nova.down_cell_ids = set(get_server_ids(create_cluster()))
    result = run_bench(*command.split())
    assert result.exit_code == 1
    assert "is incomplete" in result.stderr
    assert not result.stdout


def test_expired_cluster_outside_the_down_cell_is_torn_down(cloud, nova):
    unreachable_ids = get_server_ids(plan_cluster(name="other").create_missing(PAST_EXPIRY))
    expected = cloud.list_resources()
    plan_cluster().create_missing(PAST_EXPIRY)
    nova.down_cell_ids = set(unreachable_ids)
    result = run_bench("teardown", "--expired", "--yes")
    assert result.exit_code == 1
    assert "is incomplete" in result.stderr
    assert cloud.list_resources() == expected


def test_cell_outage_during_teardown_stops_it(cloud, nova):
    server_ids = get_server_ids(create_cluster())
    nova.deletion_states = []
    cloud.run_after("DELETE .*/servers/.*", lambda: nova.down_cell_ids.update(server_ids))
    result = run_teardown()
    assert result.exit_code == 1
    assert "The teardown is not complete" in result.stderr
    assert cloud.get_requests("DELETE .*") == cloud.get_requests("DELETE .*/servers/.*")


def test_unattended_teardown_waits_for_the_cell(cloud, nova, clock, monkeypatch):
    expected = cloud.list_resources()
    plan = plan_cluster()
    nova.down_cell_ids = set(get_server_ids(plan.create_missing(EXPIRY)))
    recover_after_sleeps(nova, clock, monkeypatch, 8)
    plan.list_resources().delete()
    assert cloud.list_resources() == expected


def test_server_wait_retries_an_incomplete_listing(cloud, nova, clock, monkeypatch):
    cloud.run_after("POST .*/servers", lambda: nova.down_cell_ids.update(nova.servers))
    outage_sleeps = recover_after_sleeps(nova, clock, monkeypatch, 8)
    nodes = create_cluster()
    assert len(outage_sleeps) == 8
    assert sorted(get_server_ids(nodes)) == sorted(nova.servers)
    assert len(cloud.get_requests("POST .*/servers")) == 2


def test_reprovisioning_retries_and_creates_no_duplicate(cloud, nova, clock, monkeypatch):
    server_ids = get_server_ids(create_cluster())
    nova.down_cell_ids = set(server_ids)
    recover_after_sleeps(nova, clock, monkeypatch, 8)
    assert get_server_ids(create_cluster()) == server_ids
    assert len(cloud.get_requests("POST .*/servers")) == 2


def test_provisioning_changes_nothing_if_the_cell_stays_down(cloud, nova):
    nova.down_cell_ids = set(get_server_ids(create_cluster()))
    expected = cloud.list_resources()
    result = run_provision()
    assert result.exit_code == 1
    assert "is incomplete" in result.stderr
    assert cloud.list_resources() == expected


def test_rollback_deletes_nothing_if_the_cell_stays_down(cloud, nova):
    cloud.run_after("POST .*/servers", lambda: nova.down_cell_ids.update(nova.servers))
    result = run_provision()
    assert result.exit_code == 1
    assert "`bench teardown paper` removes everything" in result.stderr
    assert not cloud.get_requests("DELETE .*")


def test_externally_deleted_server_is_reported(cloud):
    cloud.nova.deletion_states = [REMOVED]
    cloud.run_after(
        "POST .*/servers", lambda: cloud.nova._delete_server(None, next(iter(cloud.nova.servers)))
    )
    with pytest.raises(ClusterError, match="was deleted by someone else"):
        create_cluster()


def test_server_without_a_port_is_treated_as_possibly_owned(cloud):
    cloud.nova.down_cell_ids = {cloud.nova.add_server("paper-master")["id"]}
    with pytest.raises(IncompleteListingError):
        plan_cluster()


def test_unrelated_servers_in_a_down_cell_do_not_block_teardown(cloud, nova):
    unrelated_ids = get_server_ids(create_cluster(name="other"))
    unrelated_ids.append(nova.add_server("colleague", user_id=OTHER_USER)["id"])
    unrelated_ids.append(nova.add_server("database")["id"])
    cloud.neutron.add_resource("port", network_id=cloud.neutron.public["id"], device_id=unrelated_ids[-1])
    expected = cloud.list_resources()
    nova.down_cell_ids = set(unrelated_ids)
    create_cluster()
    assert run_teardown().exit_code == 0
    assert cloud.list_resources() == expected
