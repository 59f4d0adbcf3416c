"""The peer for provisioning: `bench` with serial API requests, serial boots and Ansible's defaults."""

import runpy

from infra.providers.openstack import api
from infra.providers.openstack.boot import wait_for_servers
from infra.providers.openstack.creation import ResourceCreator
from infra.providers.openstack.inventory import ResourceType
from infra.remote import ansible

create_resource = ResourceCreator._create_resource
build_runner_config = ansible._build_runner_config


def create_and_wait(self, resource_spec):
    """Create a resource, and wait for a server to boot, as `openstack server create --wait` does."""
    create_resource(self, resource_spec)
    if resource_spec.type == ResourceType.SERVER:
        servers = {resource_spec.role: self.existing[resource_spec.key]}
        wait_for_servers(self._client, self._spec.name, servers)


def build_default_config(playbook, temp_directory, fork_count):
    """Return a configuration with Ansible's default fork count and no pipelining."""
    config = build_runner_config(playbook, temp_directory, None)
    del config.env["ANSIBLE_PIPELINING"]
    return config


if __name__ == "__main__":
    api.MAX_CONCURRENT_REQUESTS = 1
    ResourceCreator._create_resource = create_and_wait
    ansible._build_runner_config = build_default_config
    runpy.run_module("harness.cli", run_name="__main__")
