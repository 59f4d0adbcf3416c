"""A request that the cloud cannot satisfy gets a clear error, and leaves no resources."""

from contextlib import contextmanager

import pytest

from tests.cloud.user import build_openrc_variables


@contextmanager
def limit_quota(admin, project, *, cores=20, floating_ips=50):
    admin.compute.update_quota_set(project.id, cores=cores)
    admin.network.update_quota(project.id, floating_ips=floating_ips)
    try:
        yield
    finally:
        admin.compute.revert_quota_set(project.id)
        admin.network.delete_quota(project.id)


def test_dry_run_prints_the_changes_and_applies_none(user):
    stdout = user.run_bench(
        "provision", user.write_cluster_file("dry", workers=4, flavor={"vcpus": 3}), "--dry-run"
    ).stdout
    assert "m1.large (4 vCPU, 8 GB, 80 GB disk): not an exact match for 3 vCPU, 4 GB, 40 GB disk" in stdout
    rows = [line.split() for line in stdout.splitlines()]
    assert ["vCPUs", "20", "20"] in rows
    assert ["create", "floating", "IP", "master"] in rows
    assert not user.home.exists()


def test_insufficient_quota(user, admin, project):
    with limit_quota(admin, project, cores=6, floating_ips=0):
        stderr = user.run_bench("provision", user.write_cluster_file("large", workers=4), status=2).stderr
    assert "vCPUs: 10 needed, 6 free" in stderr
    assert "floating IPs: 1 needed, 0 free" in stderr
    assert "Creating" not in stderr


def test_quota_exhausted_after_the_check(user, admin, project):
    provision = user.start_bench("provision", user.write_cluster_file("raced", workers=2))
    provision.wait_for_output("Creating")
    with limit_quota(admin, project, cores=4):
        provision.wait_for_exit()
    assert provision.status == 1
    assert "Quota exceeded for cores" in provision.stderr
    assert "Nothing of cluster raced is left." in provision.stderr


def test_no_valid_host(user):
    stderr = user.run_bench("provision", user.write_cluster_file("big", flavor="too-big"), status=1).stderr
    assert "is in ERROR. Nova reports: No valid host was found" in stderr
    assert "Nothing of cluster big is left." in stderr
    assert not list(user.home.glob("clusters/*"))


def test_keep_on_failure_lists_the_remaining_resources(user, project):
    cluster_file = user.write_cluster_file("big", flavor="too-big")
    stderr = user.run_bench("provision", cluster_file, "--keep-on-failure", status=1).stderr
    assert project.get_server("big-master").id in stderr
    assert "`bench teardown big`" in stderr
    kept = project.list_resources()
    assert "No valid host" in user.run_bench("provision", cluster_file, status=1).stderr
    assert project.list_resources() == kept
    user.run_bench("teardown", "big", "--yes")


def test_wrong_password(user):
    user.env = build_openrc_variables(password="not-the-password")
    for command in (["provision", user.write_cluster_file("x", cloud=None)], ["teardown", "x", "--yes"]):
        stderr = user.run_bench(*command, status=2).stderr
        assert "Keystone refused the credentials in the OS_ variables" in stderr
        assert "not-the-password" not in stderr


def test_unreachable_keystone(user):
    user.env = build_openrc_variables(auth_url="http://127.0.0.1:5001/v3")
    stderr = user.run_bench("provision", user.write_cluster_file("x", cloud=None), status=2).stderr
    assert "http://127.0.0.1:5001/v3" in stderr
    assert "did not respond" in stderr


@pytest.mark.parametrize(
    ("settings", "fragment"),
    [
        ({"image": "ubuntu-22.04"}, "ubuntu-22.04 is Ubuntu 22.04, whose Python is too old for pyspark"),
        ({"image": "ubuntu-24.10"}, "Its images of Ubuntu 24.04 or later are:\n  ubuntu-24.04"),
        ({"flavor": "m1.medum"}, "m1.medium: 2 vCPU, 4 GB, 40 GB disk"),
        ({"flavor": {"vcpus": 64}}, "none has 64 vCPU"),
        ({"external_network": "campus"}, "'campus' is not a usable external network"),
        ({"network": "campos"}, "network: 'campos' was not found"),
        ({"floating_ip": "198.51.100.7"}, "198.51.100.7 is not allocated to this project"),
        ({"boot_volume_gb": 40}, "the cloud offers none"),
        ({"availability_zone": "north"}, "It has:\n  nova"),
        ({"cloud": "dema"}, "clouds.yaml has no cloud 'dema'"),
        ({"cloud": None}, "clouds.yaml has several clouds"),
        ({"region": "RegionTwo"}, "RegionTwo"),
    ],
)
def test_unavailable_setting_is_reported_before_creation(user, settings, fragment):
    stderr = user.run_bench("provision", user.write_cluster_file("x", **settings), status=2).stderr
    assert fragment in stderr
    assert "Creating" not in stderr


def test_network_without_an_external_route_is_reported(user):
    stderr = user.run_bench("provision", user.write_cluster_file("x", network="campus"), status=1).stderr
    assert "`floating_ip: false`" in stderr


def test_invalid_sweep_provisions_nothing(user):
    cluster_file = user.write_cluster_file("x")
    for options in (["--nodes", "2"], ["--workload", "span", "--data", "missing.npy"]):
        assert "Creating" not in user.run_bench("run", "--provision", cluster_file, *options, status=2).stderr


def test_cluster_file_from_doctor_is_valid(user):
    stdout = user.run_bench("doctor", "--cloud", "demo").stdout
    assert "ubuntu-22.04" not in stdout
    cluster_file = user.directory / "pasted.yaml"
    cluster_file.write_text(stdout[stdout.index("# Save this") :])
    assert "1 master + 4 workers" in user.run_bench("provision", cluster_file, "--dry-run").stdout
