"""A fake OpenStack for what the test cloud lacks: volumes, fault injection, paging and unusual set-ups."""

from tests.infra.providers.openstack.fake.cinder import Cinder
from tests.infra.providers.openstack.fake.glance import Glance
from tests.infra.providers.openstack.fake.http_server import FakeHttpServer
from tests.infra.providers.openstack.fake.keystone import PASSWORD, Keystone
from tests.infra.providers.openstack.fake.neutron import Neutron
from tests.infra.providers.openstack.fake.nova import Nova


class FakeCloud(FakeHttpServer):
    def __init__(self):
        super().__init__()
        self.page_size = 1000
        self.keystone = Keystone(self)
        self.glance = Glance(self)
        self.cinder = Cinder(self)
        self.nova = Nova(self)
        self.neutron = Neutron(self)

    def list_resources(self):
        """Return the type and id of every resource of the types that a user can create."""
        tables = self.neutron.tables | {
            "server": self.nova.servers,
            "server_group": self.nova.groups,
            "key_pair": self.nova.key_pairs,
            "volume": self.cinder.volumes,
        }
        return {(resource_type, id_) for resource_type, table in tables.items() for id_ in table}

    def format_clouds_yaml(self):
        return f"""\
clouds:
  science:
    auth:
      auth_url: {self.origin}/identity
      username: ada
      password: {PASSWORD}
      project_name: lab
      user_domain_name: Default
      project_domain_name: Default
    region_name: RegionOne
    interface: public
    identity_api_version: 3
"""
