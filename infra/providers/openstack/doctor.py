"""For `bench doctor`: what a cloud provides, and a cluster file that works on it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from infra.errors import ClusterError
from infra.providers.openstack import catalog, quota
from infra.providers.openstack.api import translate_api_errors
from infra.providers.openstack.client import CloudClient
from infra.resources import TextTable
from infra.spec import Flavor

MAX_SUGGESTED_WORKERS = 4
DEFAULT_FLAVOR = Flavor()


@dataclass(frozen=True)
class CloudCapabilities:
    """Implements `CloudReport`. `fetch_capabilities` creates one."""

    cloud_name: str | None  # in clouds.yaml
    active_images: list[Any]
    flavors: list[Any]  # at least as large as `DEFAULT_FLAVOR`, the smallest first
    networks: list[Any]
    has_floating_ips: bool
    free_quota: dict[str, float]

    @property
    def supported_images(self) -> list[Any]:
        return catalog.filter_supported_images(self.active_images)

    def describe_cloud(self) -> list[TextTable]:
        """Return tables of the usable images, flavors and networks, and of the free quota."""
        image_rows = [
            [image.name or "", str(catalog.get_image_release(image)), image.id]
            for image in self.supported_images
        ]
        flavor_rows = [[flavor.name, catalog.format_flavor_size(flavor)] for flavor in self.flavors]
        network_rows = [
            [network.name, "external_network" if network.is_router_external else "network", network.id]
            for network in self.networks
        ]
        quota_rows = [[name, quota.format_free_amount(amount)] for name, amount in self.free_quota.items()]
        return [
            TextTable("Images of Ubuntu 24.04 or later", [["name", "release", "id"], *image_rows]),
            TextTable("Flavors that are large enough", [["name", "size"], *flavor_rows]),
            TextTable("Networks", [["name", "use as", "id"], *network_rows]),
            TextTable("Quota", [["resource", "free"], *quota_rows]),
        ]

    def find_problems(self) -> list[str]:
        """Return the reasons why no cluster file can be suggested."""
        problems = []
        if not self.supported_images:
            problems.append("No image is Ubuntu 24.04 or later by its name or properties. Upload one.")
        if not self.flavors:
            problems.append(
                "No flavor has 2 vCPUs, 4 GB and 40 GB of disk. Name a smaller one with `flavor`."
            )
        elif self._count_workers() < 1:
            problems.append(
                f"The free quota is too small for a master and a worker of {self._select_flavor().name}."
            )
        if not self.networks:
            problems.append("No network is visible to the project.")
        return problems

    def suggest_cluster_file(self, region: str | None) -> dict[str, object]:
        """Return the settings of a cluster file. Requires that `find_problems` is empty."""
        flavor = self._select_flavor()
        settings: dict[str, object] = {"name": "paper", "provider": "openstack"}
        if self.cloud_name:
            settings["cloud"] = self.cloud_name
        if region:
            settings["region"] = region
        settings["workers"] = self._count_workers()
        settings["image"] = _get_unique_reference(self.supported_images[0], self.active_images)
        settings["flavor"] = flavor.name
        if 0 < flavor.disk < DEFAULT_FLAVOR.disk_gb:
            settings["boot_volume_gb"] = DEFAULT_FLAVOR.disk_gb
        return settings | self._suggest_network_settings()

    def _select_flavor(self) -> Any:
        """Prefer a flavor that works without `boot_volume_gb`."""
        preferred = catalog.filter_sufficient_flavors(
            DEFAULT_FLAVOR, self.flavors, boots_from_volume=False, has_volumes=True
        )
        return (preferred or self.flavors)[0]

    def _count_workers(self) -> int:
        """Return how many workers fit in the free quota beside a master, up to `MAX_SUGGESTED_WORKERS`."""
        usage = quota.get_server_usage(self._select_flavor())
        max_servers = min(
            self.free_quota.get(name, quota.UNLIMITED) / amount for name, amount in usage.items()
        )
        return int(min(MAX_SUGGESTED_WORKERS + 1, max_servers)) - 1

    def _suggest_network_settings(self) -> dict[str, object]:
        external = [network for network in self.networks if network.is_router_external]
        internal = [network for network in self.networks if not network.is_router_external]
        can_route = bool(external) and self.has_floating_ips
        has_network_quota = all(self.free_quota.get(name, 1) for name in ("networks", "routers"))
        if can_route and (has_network_quota or not internal):
            if len(external) == 1:
                return {}
            return {"external_network": _get_unique_reference(external[0], self.networks)}
        candidates = internal if can_route else (external or internal)
        return {"network": _get_unique_reference(candidates[0], self.networks)}


def fetch_capabilities(client: CloudClient) -> CloudCapabilities:
    """Query the cloud's images, flavors, networks and quota, or raise `ClusterError`."""
    with translate_api_errors(f"Querying {client.name}"):
        active_images = catalog.filter_active_images(client.image.images())
        has_volumes = client.has_volumes
        flavors = catalog.filter_sufficient_flavors(
            DEFAULT_FLAVOR, client.compute.flavors(), boots_from_volume=has_volumes, has_volumes=has_volumes
        )
        networks = list(client.network.networks())
        has_floating_ips = client.has_floating_ips
        free_quota = quota.fetch_free_quota(client, include_volumes=False)
    with suppress(ClusterError), translate_api_errors("Reading the volume quota"):  # most clusters need none
        free_quota = quota.fetch_free_quota(client, include_volumes=has_volumes)
    return CloudCapabilities(
        client.account.cloud, active_images, flavors, networks, has_floating_ips, free_quota
    )


def _get_unique_reference(resource: Any, resources: Sequence[Any]) -> str:
    """Return the resource's name, or its id if the name is empty or ambiguous."""
    has_unique_name = resource.name and len(catalog.find_by_name_or_id(resource.name, resources)) == 1
    return str(resource.name if has_unique_name else resource.id)
