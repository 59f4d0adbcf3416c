import os
import time
import warnings
from functools import cache

import pytest
from openstack.resource import Resource

from infra.providers.openstack import api, boot, deletion
from infra.providers.openstack.credentials import _prompt_for_secret
from infra.providers.openstack.inventory import ResourceType
from tests.infra.providers.openstack.fake.cloud import FakeCloud


class FakeClock:
    """Replaces the `time` module. `sleep` advances `monotonic` and returns immediately."""

    time = staticmethod(time.time)

    def __init__(self):
        self.sleeps = []

    def sleep(self, seconds):
        self.sleeps.append(seconds)

    def monotonic(self):
        return sum(self.sleeps)


@pytest.fixture(scope="session", autouse=True)
def cache_sdk_fields():
    """The SDK scans a resource's classes for their fields several times for each object that it builds."""
    iter_fields = Resource._attributes_iterator.__func__
    list_fields = cache(lambda *arguments, **options: list(iter_fields(*arguments, **options)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Resource, "_attributes_iterator", classmethod(list_fields))
        yield


@pytest.fixture
def clock(monkeypatch):
    """Makes every timeout expire after a few polls, independently of the load on this machine."""
    clock = FakeClock()
    for module in (api, deletion):
        monkeypatch.setattr(module, "time", clock)
        monkeypatch.setattr(module, "POLL_INTERVAL_S", 10)
    monkeypatch.setattr("urllib3.util.retry.time", clock)
    monkeypatch.setattr(boot, "BUILD_TIMEOUT_S", 200)
    monkeypatch.setattr(boot, "BOOT_TIMEOUT_S", 200)
    for resource_type in (ResourceType.SERVER, ResourceType.VOLUME):
        monkeypatch.setitem(deletion.DELETE_TIMEOUTS_S, resource_type, 60)
    return clock


@pytest.fixture
def cloud(clock, tmp_path, monkeypatch):
    """A fake cloud, configured as the only cloud of a new user. An SSH connection fails the test."""
    warnings.filterwarnings("ignore", module="openstack")  # pytest resets the product's own filter
    _prompt_for_secret.cache_clear()  # the cache is per process
    cloud = FakeCloud()
    for name in [name for name in os.environ if name.startswith("OS_")]:
        monkeypatch.delenv(name)
    for variable, content in (("CONFIG", cloud.format_clouds_yaml()), ("SECURE", "clouds: {}")):
        path = tmp_path / f"{variable.lower()}.yaml"
        path.write_text(content)
        monkeypatch.setenv(f"OS_CLIENT_{variable}_FILE", str(path))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("BENCH_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("NETRC", str(tmp_path / "no netrc"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setattr(
        "infra.ssh.pool.SshConnectionPool.connect_node", lambda *_: pytest.fail("unexpected SSH connection")
    )
    yield cloud
    cloud.close()
    assert not cloud.internal_errors, cloud.internal_errors[0]
