"""An OpenStack project, accessed through the SDK and independently of the product's code."""

import subprocess
from base64 import b64encode
from contextlib import contextmanager
from functools import partial

import openstack

from tests.sweeps.bench import wait_until


class Project:
    def __init__(self, cloud):
        self.sdk = openstack.connect(cloud=cloud)
        self.compute = self.sdk.compute
        self.network = self.sdk.network
        self.id = self.sdk.current_project_id

    def list_resources(self):
        network = self.network
        listers = {
            "server": self.compute.servers,
            "key pair": self.compute.keypairs,
            "server group": self.compute.server_groups,
            "security group": network.security_groups,  # before the rules: listing creates the default group
            "rule": network.security_group_rules,
            "network": network.networks,
            "subnet": network.subnets,
            "router": network.routers,
            "port": network.ports,
            "floating IP": network.ips,
        }
        if self.sdk.has_service("block-storage"):
            listers["volume"] = self.sdk.block_storage.volumes
        return sorted(
            (resource_type, resource.name or "", resource.id)
            for resource_type, list_type in listers.items()
            for resource in list_type()
        )

    def list_names(self, resource_type):
        return [name for listed_type, name, _ in self.list_resources() if listed_type == resource_type]

    def get_server(self, name):
        [server] = [server for server in self.compute.servers() if server.name == name]
        return server

    @contextmanager
    def create_unmanaged_servers(self, names, directory, script="true"):
        """Yield the addresses of new, untagged servers on `campus`. Their SSH key is `directory/key`."""
        subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", directory / "key"], check=True)
        key = self.compute.create_keypair(name="unmanaged", public_key=(directory / "key.pub").read_text())
        group = self.network.create_security_group(name="unmanaged")
        for rule in (
            {"remote_group_id": group.id},
            {"protocol": "tcp", "port_range_min": 22, "port_range_max": 22},
        ):
            self.network.create_security_group_rule(security_group_id=group.id, direction="ingress", **rule)
        servers = [
            self.compute.create_server(
                name=name,
                flavor_id=self.compute.find_flavor("unthrottled", ignore_missing=False).id,
                image_id=self.sdk.image.find_image("ubuntu-24.04", ignore_missing=False).id,
                networks=[{"uuid": self.network.find_network("campus", ignore_missing=False).id}],
                key_name=key.name,
                security_groups=[{"name": group.name}],
                user_data=b64encode(f"#cloud-config\nruncmd: [{script!r}]\n".encode()).decode(),
            )
            for name in names
        ]
        try:
            servers = [self.compute.wait_for_server(server, interval=1) for server in servers]
            for server in servers:
                wait_until(partial(self._has_printed_host_keys, server))
            yield [server.addresses["campus"][0]["addr"] for server in servers]
        finally:
            for server in servers:
                self.compute.delete_server(server)
            for server in servers:
                self.compute.wait_for_delete(server, interval=1)
            self.network.delete_security_group(group)
            self.compute.delete_keypair(key)

    def _has_printed_host_keys(self, server):
        return "END SSH HOST KEY" in self.compute.get_server_console_output(server)["output"]
