import os

import pytest
from ruamel.yaml import YAML

from tests.cloud.project import Project
from tests.cloud.user import User

DEFAULT_SMOKE_SETTINGS = {
    "provider": "openstack",
    "workers": 4,
    "image": "ubuntu-24.04",
    "flavor": {"vcpus": 2, "ram_gb": 4, "disk_gb": 40},
}


@pytest.fixture(scope="session")
def cloud():
    """The name, in clouds.yaml, of an ordinary member's login."""
    return os.environ.get("BENCH_SMOKE_CLOUD") or "demo"


@pytest.fixture(scope="session")
def smoke_settings(cloud):
    overrides = YAML(typ="safe").load(os.environ.get("BENCH_SMOKE_SETTINGS", "")) or {}
    return DEFAULT_SMOKE_SETTINGS | {"cloud": cloud} | overrides


@pytest.fixture(scope="session")
def project(cloud):
    return Project(cloud)


@pytest.fixture(scope="session")
def admin():
    return Project("admin")


@pytest.fixture
def user(tmp_path, cloud, project):
    """A user whose test fails if it changes the project's resources. Leaked clusters are torn down."""
    yield from User.create_with_leak_check(tmp_path, cloud, project)


@pytest.fixture(scope="module")
def module_user(tmp_path_factory, cloud, project):
    yield from User.create_with_leak_check(tmp_path_factory.mktemp("user"), cloud, project)
