"""Cluster operations that need no SSH connection."""

import json
import os
from datetime import UTC, datetime
from pathlib import Path

from typer.testing import CliRunner

from harness.cli import app
from infra.providers.openstack.provider import OpenStackProvider
from infra.spec import OpenStackSpec
from infra.ssh.known_hosts import KnownHosts
from infra.state import ClusterStateDirectory

DEFAULT_SETTINGS = {"name": "paper", "provider": "openstack", "cloud": "science", "workers": 1}
EXPIRY = datetime(2099, 1, 2, 3, 4, 5, tzinfo=UTC)


def edit_clouds_yaml(old, new):
    path = Path(os.environ["OS_CLIENT_CONFIG_FILE"])
    path.write_text(path.read_text().replace(old, new))


def plan_cluster(known_hosts=None, **settings):
    spec = OpenStackSpec(**DEFAULT_SETTINGS | settings)
    directory = ClusterStateDirectory(spec.name)
    directory.create_secrets()
    known_hosts = known_hosts or KnownHosts(directory.known_hosts_path)
    return OpenStackProvider().plan_changes(spec, directory, None, known_hosts, lambda _: None)


def create_cluster(**settings):
    """Make the cloud match `settings` without installing anything, and return the nodes."""
    plan = plan_cluster(**settings)
    plan.validate_quota()
    nodes = plan.create_missing(EXPIRY)
    plan.delete_surplus()
    return nodes


def run_bench(*arguments):
    """Run the CLI in this process. An unhandled exception fails the test."""
    return CliRunner().invoke(app, list(arguments), catch_exceptions=False)


def run_provision(*options, **settings):
    """Run `bench provision`, which must exit before its first SSH connection."""
    Path("cloud.yaml").write_text(json.dumps(DEFAULT_SETTINGS | settings))
    return run_bench("provision", "cloud.yaml", *options)


def run_teardown(name="paper"):
    return run_bench("teardown", name, "--yes")


def parse_rows(result):
    return [line.split() for line in result.stdout.splitlines()]
