"""Resolving a cluster file against a cloud: the image, each node's flavor and disk, and the network."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from openstack.exceptions import BadRequestException, ForbiddenException, NotFoundException

from infra.cluster import Capacity, MachineResources
from infra.errors import PreconditionError
from infra.providers.openstack import catalog
from infra.providers.openstack.client import CloudClient
from infra.providers.openstack.inventory import CloudResource, ResourceType, index_by_role
from infra.providers.openstack.networking import NetworkConfig, resolve_network_config
from infra.resources import TextTable
from infra.spec import BASELINE, MASTER, Flavor, OpenStackSpec, list_node_names

# Keys in a server's metadata.
IMAGE_KEY = "sparksweep_image"
FLAVOR_KEY = "sparksweep_flavor"


@dataclass(frozen=True)
class ServerConfig:
    """A server's flavor and root disk."""

    flavor: Any
    boot_volume_gb: int | None
    mismatch: str | None  # how the flavor differs from the requested size

    @property
    def machine_resources(self) -> MachineResources:
        return MachineResources(self.flavor.ram, (self.boot_volume_gb or self.flavor.disk) * 1024)

    def __str__(self) -> str:
        text = f"{self.flavor.name} ({catalog.format_flavor_size(self.flavor)})"
        if self.boot_volume_gb:
            text += f", on a {self.boot_volume_gb} GB volume"
        if self.mismatch:
            text += f": {self.mismatch}"
        return text


@dataclass(frozen=True)
class ResolvedSpec:
    """A cluster file with its names and sizes replaced by the cloud's objects."""

    spec: OpenStackSpec
    image: Any
    server_configs: dict[str, ServerConfig]  # by node name, the master first
    network: NetworkConfig

    @property
    def uses_volumes(self) -> bool:
        return any(config.boot_volume_gb for config in self.server_configs.values())

    @property
    def capacity(self) -> Capacity:
        standard = self.server_configs[MASTER]  # the workers have the master's configuration
        baseline = self.server_configs.get(BASELINE, standard)
        return Capacity(
            self.spec.workers,
            standard.flavor.vcpus,
            baseline.flavor.vcpus,
            standard.machine_resources,
            standard.machine_resources,
            baseline.machine_resources,
            extra_baseline=BASELINE in self.server_configs,
        )

    def describe_settings(self, cloud_name: str) -> TextTable:
        """Return the table of resolved settings that `bench provision` prints."""
        spec = self.spec
        workers = "1 worker" if spec.workers == 1 else f"{spec.workers} workers"
        rows = [
            ["setting", "choice"],
            ["cloud", cloud_name],
            ["nodes", f"1 master + {workers}"],
            ["image", f"{self.image.name} ({self.image.id})"],
            ["flavor", str(self.server_configs[MASTER])],
        ]
        if spec.baseline:
            rows.append(["baseline", str(self.server_configs[BASELINE])])
        if self.network.existing_network:
            rows.append(["network", self.network.existing_network.name])
        else:
            rows.append(["network", f"a new one, routed to {self.network.external_network.name}"])
        rows.append(["master at", self._describe_master_address()])
        rows.append(["SSH from", ", ".join(map(str, spec.ssh_from))])
        return TextTable(f"Cluster {spec.name}", rows)

    def _describe_master_address(self) -> str:
        if self.network.existing_floating_ip:
            address = f"your floating IP {self.network.existing_floating_ip.floating_ip_address}"
        elif self.network.allocates_floating_ip:
            address = f"a floating IP from {self.network.external_network.name}"
        else:
            address = "its fixed address"
        return f"{address}, through {self.spec.bastion}" if self.spec.bastion else address


def resolve_spec(
    client: CloudClient, spec: OpenStackSpec, resources: Sequence[CloudResource]
) -> ResolvedSpec:
    """Resolve `spec`, or raise `PreconditionError` if the cloud cannot provide it.

    A cluster with existing `resources` keeps its image and flavors, even if the cloud now has newer ones.
    """
    servers = index_by_role(resources, ResourceType.SERVER)
    image = _resolve_image(client, spec.image, servers.values())
    catalog.validate_image_release(image, spec.python)
    flavors = list(client.compute.flavors())

    def resolve_config(setting: str, requested: Flavor, existing_servers: Sequence[Any]) -> ServerConfig:
        flavor = _find_flavor_in_use(flavors, existing_servers) or catalog.select_flavor(
            setting,
            requested,
            flavors,
            boots_from_volume=bool(spec.boot_volume_gb),
            has_volumes=client.has_volumes,
        )
        _validate_same_size(setting, flavor, existing_servers)
        config = _build_server_config(requested, flavor, spec.boot_volume_gb)
        if config.boot_volume_gb and not client.has_volumes:
            raise PreconditionError(
                f"{setting}: {flavor.name} would boot from a volume, and the cloud offers none. "
                "Choose a flavor with a disk, and leave out `boot_volume_gb`."
            )
        catalog.validate_image_fits(setting, flavor, config.boot_volume_gb or flavor.disk, image)
        return config

    standard_servers = [server for role, server in servers.items() if role != BASELINE]
    standard_config = resolve_config("flavor", spec.flavor, standard_servers)
    server_configs = dict.fromkeys(list_node_names(spec.workers, has_baseline=False), standard_config)
    if spec.baseline:
        baseline_servers = [servers[BASELINE]] if BASELINE in servers else []
        server_configs[BASELINE] = resolve_config("baseline", spec.baseline, baseline_servers)

    master_port_ids = (resource.id for resource in resources if resource.key == (ResourceType.PORT, MASTER))
    network = resolve_network_config(client, spec, next(master_port_ids, None))
    if spec.availability_zone:
        _validate_zone(client, spec.availability_zone)
    return ResolvedSpec(spec, image, server_configs, network)


def _resolve_image(client: CloudClient, requested: str, servers: Iterable[Any]) -> Any:
    image_ids = [server.metadata[IMAGE_KEY] for server in servers if IMAGE_KEY in server.metadata][:1]
    if re.fullmatch(r"[0-9a-f-]{36}", requested):
        image_ids.append(requested)
    for image_id in image_ids:  # fetched by id, because listings omit hidden images
        with suppress(NotFoundException):
            image = client.image.get_image(image_id)
            if image.status == "active":
                return image
    try:
        return catalog.select_image(requested, catalog.filter_active_images(client.image.images()))
    except PreconditionError:
        # Any user can publish a community image, so one is never selected by name.
        if community_images := _find_community_images(client, requested):
            raise PreconditionError(
                "image: to use a community image, give its id:"
                + catalog.format_names_and_ids(community_images)
            ) from None
        raise


def _find_community_images(client: CloudClient, name: str) -> list[Any]:
    try:
        images = client.image.images(visibility="community", name=name)
        return [image for image in images if image.visibility == "community"]
    except (BadRequestException, ForbiddenException):
        return []


def _find_flavor_in_use(flavors: Sequence[Any], servers: Sequence[Any]) -> Any:
    flavor_ids = {server.metadata.get(FLAVOR_KEY) for server in servers}
    return next((flavor for flavor in flavors if flavor.id in flavor_ids), None)


def _validate_same_size(setting: str, flavor: Any, servers: Sequence[Any]) -> None:
    for server in servers:
        if server.flavor.vcpus and (server.flavor.vcpus, server.flavor.ram) != (flavor.vcpus, flavor.ram):
            raise PreconditionError(
                f"{setting}: {server.name} has {catalog.format_flavor_size(server.flavor)}, which differs "
                f"from {flavor.name}. Nodes of different sizes would distort the timings: "
                "tear the cluster down first."
            )


def _build_server_config(requested: Flavor, flavor: Any, boot_volume_gb: int | None) -> ServerConfig:
    if not flavor.disk:  # only administrators may boot a diskless flavor from an image
        boot_volume_gb = boot_volume_gb or requested.disk_gb
    if catalog.is_exact_match(requested, flavor, requested.disk_gb if boot_volume_gb else flavor.disk):
        return ServerConfig(flavor, boot_volume_gb, None)
    requested_size = f"{requested.vcpus} vCPU, {requested.ram_gb:g} GB, {requested.disk_gb} GB disk"
    return ServerConfig(flavor, boot_volume_gb, f"not an exact match for {requested_size}")


def _validate_zone(client: CloudClient, zone_name: str) -> None:
    zone_names = [zone.name for zone in client.compute.availability_zones()]
    if zone_name not in zone_names:
        raise PreconditionError(
            f"availability_zone: the cloud has no '{zone_name}'. It has:{catalog.format_choices(zone_names)}"
        )
