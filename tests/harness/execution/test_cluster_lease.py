"""When `ClusterLease` tears a cluster down. The infra layer is mocked, and records the deletions."""

from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from harness.execution.cluster_lease import ClusterLease
from harness.execution.listener import SweepListener
from infra.errors import ClusterError, HangupInterrupt
from workloads.errors import InputError

EXITS = [None, KeyboardInterrupt, HangupInterrupt, ClusterError, InputError, OSError, RuntimeError]


@pytest.fixture
def cloud(tmp_path, monkeypatch):
    monkeypatch.setenv("BENCH_HOME", str(tmp_path))
    cloud = SimpleNamespace(
        provisioner=Mock(has_cluster=True, **{"plan.describe_changes.return_value": []}),
        provider=Mock(cluster_name="paper", is_persistent=False),
        tear_down=Mock(),
        recovery=Mock(**{"fetch_and_lock.side_effect": nullcontext}),
        ephemeral_clusters={},
    )
    replacements = {
        "harness.config.cluster_file.read_cluster_file": lambda _: SimpleNamespace(name="paper"),
        "harness.execution.cluster_lease.find_ephemeral_clusters": lambda _: cloud.ephemeral_clusters,
        "harness.execution.cluster_lease.find_provider": lambda name: Mock(
            cluster_name=name, is_persistent=True
        ),
        "harness.execution.recovery.ResultRecovery": Mock(return_value=cloud.recovery),
        "infra.discovery.find_resources": Mock(),
        "infra.provisioning.prepare_provisioning": Mock(return_value=cloud.provisioner),
        "infra.provisioning.EphemeralClusterProvider": Mock(return_value=cloud.provider),
        "infra.provisioning.tear_down_cluster": cloud.tear_down,
    }
    # Import it first, or it would keep the mocks that it imports by name.
    import harness.execution.provisioning  # noqa: F401

    for target, replacement in replacements.items():
        monkeypatch.setattr(target, replacement)
    return cloud


def run_block(context, cloud, error_type):
    with pytest.raises(error_type) if error_type else nullcontext(), context:
        cloud.tear_down.assert_not_called()
        if error_type:
            raise error_type


def acquire_cluster(lease, is_fetched=True):
    return lease.acquire_cluster("sweep-id", lambda: is_fetched, SweepListener())


@pytest.mark.parametrize("error_type", EXITS)
@pytest.mark.parametrize("is_fetched", [True, False])
def test_an_ephemeral_cluster_is_torn_down_on_every_exit_once_fetched(cloud, error_type, is_fetched):
    run_block(acquire_cluster(ClusterLease(cluster_file=Path("cloud.yaml")), is_fetched), cloud, error_type)
    assert cloud.tear_down.call_count == int(is_fetched)


def test_a_cluster_that_was_never_created_is_not_torn_down(cloud):
    cloud.provisioner.has_cluster = False
    run_block(acquire_cluster(ClusterLease(cluster_file=Path("cloud.yaml"))), cloud, ClusterError)
    cloud.tear_down.assert_not_called()


@pytest.mark.parametrize("error_type", EXITS)
def test_a_named_cluster_is_never_torn_down(cloud, error_type):
    run_block(acquire_cluster(ClusterLease("paper")), cloud, error_type)
    cloud.tear_down.assert_not_called()


@pytest.mark.parametrize("error_type", EXITS)
@pytest.mark.parametrize("is_fetched", [True, False])
def test_a_pending_teardown_is_finished_on_every_exit_once_fetched(cloud, error_type, is_fetched):
    cloud.ephemeral_clusters = {"paper": True}
    run_block(ClusterLease().finish_pending_teardown("sweep-id", lambda: is_fetched), cloud, error_type)
    assert cloud.tear_down.call_count == cloud.recovery.fetch_and_lock.call_count == int(is_fetched)


def test_a_partly_provisioned_cluster_is_torn_down_before_the_resume(cloud):
    cloud.ephemeral_clusters = {"paper": False}
    with ClusterLease().finish_pending_teardown("sweep-id", lambda: False):
        cloud.tear_down.assert_called_once()
    cloud.tear_down.assert_called_once()


def test_a_resume_reuses_the_cluster_of_a_pending_teardown_instead_of_provisioning(cloud):
    cloud.ephemeral_clusters = {"paper": True}
    lease = ClusterLease(cluster_file=Path("cloud.yaml"))
    with lease.finish_pending_teardown("sweep-id", lambda: True), acquire_cluster(lease) as provider:
        assert provider is not cloud.provider
        assert not provider.is_persistent
    cloud.tear_down.assert_called_once()
