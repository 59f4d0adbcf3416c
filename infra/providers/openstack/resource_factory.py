"""The resources that a cluster consists of, and the API request that creates each."""

from base64 import b64encode
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from openstack.exceptions import ConflictException, NotFoundException

from infra.errors import ClusterError, NameConflictError
from infra.providers.openstack import quota
from infra.providers.openstack.api import describe_error
from infra.providers.openstack.client import CloudClient
from infra.providers.openstack.inventory import (
    CLUSTER_ROLE,
    OWNER_TAG_KEY,
    ResourceKey,
    ResourceType,
    format_owner_name,
)
from infra.providers.openstack.networking import find_free_cidr
from infra.providers.openstack.selection import FLAVOR_KEY, IMAGE_KEY, ResolvedSpec
from infra.spec import MASTER

INTERNAL_RULE_ROLE = "within-the-cluster"
USER_DATA = b64encode(b"#cloud-config\nssh_pwauth: false\n").decode()


@dataclass(frozen=True)
class ResourceSpec:
    """A resource that the cluster requires."""

    type: ResourceType
    role: str
    create: Callable[[str], Any]  # takes the ownership tag, and returns the SDK object
    quota_usage: Mapping[str, int]

    @property
    def key(self) -> ResourceKey:
        return self.type, self.role


class ResourceFactory:
    """Builds the create requests. A request reads the resources that it depends on from `existing`."""

    public_key: str  # must be set before the key pair is created

    def __init__(
        self, client: CloudClient, resolved: ResolvedSpec, existing: Mapping[ResourceKey, Any]
    ) -> None:
        self._client = client
        self._resolved = resolved
        self._spec = resolved.spec
        self._existing = existing
        self.cluster_zone: str | None = None  # for new servers, if the spec has no `availability_zone`

    def iter_required_resources(self) -> Iterator[ResourceSpec]:
        """Yield every resource of the cluster, whether or not it exists."""
        for node_name, config in self._resolved.server_configs.items():
            usage = quota.get_server_usage(config.flavor)
            yield ResourceSpec(ResourceType.SERVER, node_name, partial(self._create_server, node_name), usage)
            usage = {"ports": 1}
            yield ResourceSpec(ResourceType.PORT, node_name, partial(self._create_port, node_name), usage)
            if config.boot_volume_gb:
                usage = {"volumes": 1, "volume space (GB)": config.boot_volume_gb}
                yield ResourceSpec(
                    ResourceType.VOLUME, node_name, partial(self._create_volume, node_name), usage
                )
        if not self._resolved.network.existing_network:
            yield ResourceSpec(ResourceType.NETWORK, CLUSTER_ROLE, self._create_network, {"networks": 1})
            usage = {"subnets": 1, "ports": 1}  # the port serves DHCP
            yield ResourceSpec(ResourceType.SUBNET, CLUSTER_ROLE, self._create_subnet, usage)
            usage = {"routers": 1, "ports": 1}
            yield ResourceSpec(ResourceType.ROUTER, CLUSTER_ROLE, self._create_router, usage)
        if self._resolved.network.allocates_floating_ip:
            yield ResourceSpec(
                ResourceType.FLOATING_IP, MASTER, self._create_floating_ip, {"floating IPs": 1}
            )
        usage = {"security groups": 1, "security group rules": 2}
        yield ResourceSpec(ResourceType.SECURITY_GROUP, CLUSTER_ROLE, self._create_security_group, usage)
        usage = {"security group rules": 1}
        yield ResourceSpec(ResourceType.RULE, INTERNAL_RULE_ROLE, self._create_internal_rule, usage)
        for cidr in map(str, self._spec.ssh_from):
            yield ResourceSpec(
                ResourceType.RULE, f"ssh-from-{cidr}", partial(self._create_ssh_rule, cidr), usage
            )
        if self._spec.anti_affinity:
            usage = {"server groups": 1}
            yield ResourceSpec(ResourceType.SERVER_GROUP, CLUSTER_ROLE, self._create_server_group, usage)
        yield ResourceSpec(ResourceType.KEY_PAIR, CLUSTER_ROLE, self._create_key_pair, {"key pairs": 1})

    def _create_key_pair(self, tag: str) -> Any:
        """Nova enforces unique key pair names, so creating the key pair reserves the cluster's name."""
        name = format_owner_name(ResourceType.KEY_PAIR, self._client.account, self._spec.name)
        try:
            return self._client.compute.create_keypair(name=name, public_key=f"{self.public_key} {tag}")
        except ConflictException:
            key_pair = self._client.compute.get_keypair(name)
            if key_pair.public_key.startswith(self.public_key):
                return key_pair
        raise NameConflictError(self._spec.name)

    def _create_network(self, tag: str) -> Any:
        return self._client.network.create_network(name=self._spec.name, description=tag)

    def _create_subnet(self, tag: str) -> Any:
        cidr = self._spec.cidr or find_free_cidr(subnet.cidr for subnet in self._client.network.subnets())
        return self._client.network.create_subnet(
            name=self._spec.name,
            description=tag,
            network_id=self._get_shared_id(ResourceType.NETWORK),
            ip_version=4,
            cidr=str(cidr),
            dns_nameservers=list(map(str, self._spec.dns)),
        )

    def _create_router(self, tag: str) -> Any:
        gateway = {"network_id": self._resolved.network.external_network.id}
        return self._client.network.create_router(
            name=self._spec.name, description=tag, external_gateway_info=gateway
        )

    def _create_security_group(self, tag: str) -> Any:
        # The suffix allows a cluster named `default`: Neutron reserves that group name.
        return self._client.network.create_security_group(name=f"{self._spec.name}-nodes", description=tag)

    def _create_internal_rule(self, tag: str) -> Any:
        return self._create_ingress_rule(
            tag, remote_group_id=self._get_shared_id(ResourceType.SECURITY_GROUP)
        )

    def _create_ssh_rule(self, cidr: str, tag: str) -> Any:
        return self._create_ingress_rule(
            tag, protocol="tcp", port_range_min=22, port_range_max=22, remote_ip_prefix=cidr
        )

    def _create_ingress_rule(self, tag: str, **conditions: object) -> Any:
        return self._client.network.create_security_group_rule(
            security_group_id=self._get_shared_id(ResourceType.SECURITY_GROUP),
            description=tag,
            direction="ingress",
            ether_type="IPv4",
            **conditions,
        )

    def _create_server_group(self, tag: str) -> Any:
        name = format_owner_name(ResourceType.SERVER_GROUP, self._client.account, self._spec.name)
        return self._client.compute.create_server_group(name=name, policy="soft-anti-affinity")

    def _create_port(self, node_name: str, tag: str) -> Any:
        network = (
            self._resolved.network.existing_network or self._existing[ResourceType.NETWORK, CLUSTER_ROLE]
        )
        return self._client.network.create_port(
            name=f"{self._spec.name}-{node_name}",
            description=tag,
            network_id=network.id,
            security_group_ids=[self._get_shared_id(ResourceType.SECURITY_GROUP)],
        )

    def _create_floating_ip(self, tag: str) -> Any:
        external_network = self._resolved.network.external_network
        master_port = self._existing[ResourceType.PORT, MASTER]
        try:
            return self._client.network.create_ip(
                description=tag, floating_network_id=external_network.id, port_id=master_port.id
            )
        except NotFoundException as error:
            raise ClusterError(
                f"No router connects the cluster's network to {external_network.name}: "
                f"{describe_error(error)} If you can reach that network's addresses, write "
                "`floating_ip: false`; or name a `bastion`."
            ) from None

    def _create_volume(self, node_name: str, tag: str) -> Any:
        cinder = self._client.block_storage
        options = {}
        # Some clouds attach volumes only within a zone. In others, Cinder's zones differ from Nova's.
        zone_name = self._spec.availability_zone
        if zone_name and any(zone.name == zone_name for zone in cinder.availability_zones()):
            options["availability_zone"] = zone_name
        return cinder.create_volume(
            name=f"{self._spec.name}-{node_name}",
            metadata={OWNER_TAG_KEY: tag},
            size=self._resolved.server_configs[node_name].boot_volume_gb,
            image_id=self._resolved.image.id,
            **options,
        )

    def _create_server(self, node_name: str, tag: str) -> Any:
        flavor = self._resolved.server_configs[node_name].flavor
        image = self._resolved.image
        options: dict[str, object] = {}
        if volume := self._existing.get((ResourceType.VOLUME, node_name)):
            root_disk = {
                "uuid": volume.id,
                "source_type": "volume",
                "destination_type": "volume",
                "boot_index": 0,
                "delete_on_termination": True,
            }
            options["block_device_mapping"] = [root_disk]
        else:
            options["image_id"] = image.id
        if server_group := self._existing.get((ResourceType.SERVER_GROUP, CLUSTER_ROLE)):
            options["scheduler_hints"] = {"group": server_group.id}
        if self._spec.config_drive:
            options["config_drive"] = True
        if zone_name := self._spec.availability_zone or self.cluster_zone:
            options["availability_zone"] = zone_name
        return self._client.compute.create_server(
            name=f"{self._spec.name}-{node_name}",
            metadata={OWNER_TAG_KEY: tag, IMAGE_KEY: image.id, FLAVOR_KEY: flavor.id},
            flavor_id=flavor.id,
            networks=[{"port": self._existing[ResourceType.PORT, node_name].id}],
            key_name=self._existing[ResourceType.KEY_PAIR, CLUSTER_ROLE].name,
            user_data=USER_DATA,
            **options,
        )

    def _get_shared_id(self, resource_type: ResourceType) -> str:
        return str(self._existing[resource_type, CLUSTER_ROLE].id)
