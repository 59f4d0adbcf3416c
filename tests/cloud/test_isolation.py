"""A teardown deletes all of its cluster's resources, and no others."""

import pytest

from tests.cloud.project import Project


@pytest.mark.parametrize(
    ("name", "login"), [("bench-10", "demo"), ("bench-1", "colleague"), ("bench-1", "demo-elsewhere")]
)
def test_cluster_with_a_similar_name_is_kept(user, name, login):
    other_user = user.create_on_other_machine(login)
    other_project = Project(login)
    before = other_project.list_resources()
    other_user.create_unfinished_cluster(name, cidr="10.200.0.0/24")
    expected = other_project.list_resources()
    user.create_unfinished_cluster("bench-1")
    user.create_on_other_machine().run_bench("teardown", "bench-1", "--cloud", "demo", "--yes")
    assert other_project.list_resources() == expected
    other_user.run_bench("teardown", name, "--yes")
    assert other_project.list_resources() == before


def test_untagged_resources_with_the_same_names_are_kept(user, project):
    network = project.network.create_network(name="twin")
    group = project.network.create_security_group(name="twin-nodes")
    expected = project.list_resources()
    user.create_unfinished_cluster("twin")
    user.run_bench("teardown", "twin", "--yes")
    assert project.list_resources() == expected
    project.network.delete_network(network)
    project.network.delete_security_group(group)


def test_foreign_port_on_the_cluster_network_stays_connected(user, project):
    user.create_unfinished_cluster("host")
    network = project.network.find_network("host", ignore_missing=False)
    foreign_port = project.network.create_port(name="guest", network_id=network.id)
    stderr = user.run_bench("teardown", "host", "--yes", status=1).stderr
    assert "port guest is still on the cluster's network" in stderr
    assert (project.list_names("server"), project.list_names("floating IP")) == ([], [])
    assert len(list(project.network.ports(network_id=network.id))) == 2  # the foreign port and the router's
    project.network.delete_port(foreign_port)
    user.run_bench("teardown", "host", "--yes")


def test_undeletable_server_is_reported(user, project):
    user.create_unfinished_cluster("held")
    master, worker = project.get_server("held-master"), project.get_server("held-worker-1")
    project.compute.lock_server(master)
    assert f"({master.id}): it is locked" in user.run_bench("teardown", "held", "--yes", status=1).stderr
    assert project.list_names("server") == ["held-master"]
    project.compute.unlock_server(master)
    project.compute.delete_server_metadata(master, ["sparksweep"])
    result = user.run_bench("teardown", "held", "--yes", status=1)
    assert f"server {master.id}, which has no ownership tag" in result.stderr
    project.compute.delete_server(master)
    project.compute.wait_for_delete(master, interval=1)
    user.run_bench("teardown", "held", "--yes")
    assert worker.id not in str(project.list_resources())


def test_credentials_of_another_account_are_rejected(user, project):
    user.create_unfinished_cluster("mine")
    for cloud in ("colleague", "demo-elsewhere"):
        stderr = user.run_bench("teardown", "mine", "--cloud", cloud, "--yes", status=2).stderr
        assert "Use the ones that it was provisioned with" in stderr
    result = user.run_bench("teardown", "mien", "--cloud", "demo", "--yes", status=None)
    assert "still up: mine" in result.stderr
    user.run_bench("teardown", "--yes")


def test_only_expired_clusters_are_deleted(user, project):
    user.create_unfinished_cluster("old", ttl="1s")
    user.create_unfinished_cluster("young")
    rows = {line.split()[0]: line for line in user.run_bench("status").stdout.splitlines()}
    assert "expired" in rows["old"]
    assert "(in 2" in rows["young"]
    assert "Name the cluster" in user.run_bench("teardown", "--yes", status=2).stderr
    assert "stays" in user.run_bench("teardown", "young", "--expired", "--yes").stdout
    user.create_on_other_machine().run_bench("teardown", "--expired", "--cloud", "demo", "--yes")
    assert project.list_names("server") == ["young-master", "young-worker-1"]
    assert "gone" in user.run_bench("status").stdout
    for name in ("old", "young"):
        user.run_bench("teardown", name, "--yes")
    assert user.run_bench("status").stdout == "No cluster was found.\n"
