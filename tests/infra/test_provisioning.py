"""Provisioning, roll-back and teardown, with a provider that consists of this module and a registry entry."""

from typing import Literal
from unittest.mock import MagicMock

import pytest

from infra import provisioning
from infra.discovery import find_resources
from infra.errors import ClusterError, NameConflictError
from infra.registry import PROVIDERS, ProviderEntry
from infra.resources import CloudSelector
from infra.spec import ClusterSpec
from infra.state import ClusterStateDirectory, Node

NODES = [Node(name=name, route=()) for name in ("master", "worker-1")]


class FakeSpec(ClusterSpec):
    provider: Literal["fake"]
    size: int

    @property
    def worker_count(self):
        return self.size


class FakeProvider:
    """Serves as the provider, its plan and its resources. `failures` maps a step to its exception."""

    account = None
    is_new = True
    touched_nodes = NODES
    teardown_command = "bench teardown lab"

    def __init__(self):
        self.descriptions = []
        self.failures = {}

    def run_step(self, step):
        if step in self.failures:
            raise self.failures[step]

    def get_self(self, *_, **__):
        return self

    plan_changes = find_resources = list_resources = get_self

    def create_missing(self, expires_at):
        assert ClusterStateDirectory("lab").load_state(), "a killed command could not be torn down"
        self.descriptions = ["server lab-master"]
        self.run_step("create")
        return NODES

    def delete_surplus(self):
        self.run_step("delete surplus")

    def delete(self):
        self.run_step("delete")
        self.descriptions = []

    roll_back = delete


@pytest.fixture
def directory(tmp_path, monkeypatch):
    monkeypatch.setenv("BENCH_HOME", str(tmp_path))
    return ClusterStateDirectory("lab")


@pytest.fixture
def provider(monkeypatch):
    provider = FakeProvider()
    monkeypatch.setitem(globals(), "get_provider", lambda: provider)
    monkeypatch.setitem(PROVIDERS, "fake", ProviderEntry(f"{__name__}:FakeSpec", f"{__name__}:get_provider"))
    monkeypatch.setattr(provisioning, "RemoteCluster", MagicMock())
    monkeypatch.setattr(provisioning, "install_cluster", lambda *_: provider.run_step("install"))
    return provider


def provision_cluster(provider, directory, **options):
    spec = FakeSpec(name="lab", provider="fake", size=1)
    provisioner = provisioning.prepare_provisioning(spec, directory, print)
    return provisioner.apply_plan(lambda _: provider.run_step("smoke test"), **options)


def test_registered_provider_is_provisioned_found_and_torn_down(provider, directory):
    state = provision_cluster(provider, directory)
    assert directory.load_state() == state
    assert (state.spec.size, state.nodes) == (1, NODES)
    provisioning.tear_down_cluster(find_resources(directory, None, CloudSelector(), print), directory)
    assert not provider.descriptions
    assert not directory.path.exists()


@pytest.mark.parametrize("error_type", [ClusterError, KeyboardInterrupt, RuntimeError])
@pytest.mark.parametrize("step", ["create", "install", "smoke test"])
def test_failure_is_rolled_back(provider, directory, step, error_type):
    provider.failures[step] = error_type()
    with pytest.raises(error_type, match="Nothing of cluster lab is left"):
        provision_cluster(provider, directory)
    assert not provider.descriptions
    assert not directory.path.exists()


@pytest.mark.parametrize("delete_error", [None, ClusterError(), KeyboardInterrupt()])
def test_skipped_or_failed_roll_back_keeps_the_state_and_lists_resources(provider, directory, delete_error):
    provider.failures = {"install": ClusterError(), "delete": delete_error}
    with pytest.raises(ClusterError, match=r"server lab-master\n.*`bench teardown lab`"):
        provision_cluster(provider, directory, keep_on_failure=delete_error is None)
    state = directory.load_state()
    assert (state.nodes, state.touched) == ([], NODES)


def test_name_conflict_deletes_the_state_and_no_resource(provider, directory):
    provider.failures["create"] = NameConflictError("lab")
    with pytest.raises(NameConflictError):
        provision_cluster(provider, directory)
    assert provider.descriptions
    assert not directory.path.exists()


def test_failed_surplus_deletion_keeps_the_working_cluster(provider, directory):
    provider.failures["delete surplus"] = ClusterError()
    with pytest.raises(ClusterError, match="Cluster lab works"):
        provision_cluster(provider, directory)
    assert provider.descriptions
    assert directory.load_state().nodes == NODES


def test_failed_teardown_keeps_the_state(provider, directory):
    provision_cluster(provider, directory)
    provider.failures["delete"] = ClusterError()
    with pytest.raises(ClusterError, match="Run it again: bench teardown lab"):
        provisioning.tear_down_cluster(provider, directory)
    assert directory.load_state()
