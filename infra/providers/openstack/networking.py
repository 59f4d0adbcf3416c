"""Selecting a cluster's network, and the address at which its master is reached."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network, ip_network
from typing import Any

from infra.errors import PreconditionError
from infra.providers.openstack.catalog import find_by_name_or_id, format_choices, format_names_and_ids
from infra.providers.openstack.client import CloudClient
from infra.spec import OpenStackSpec

# The first range avoids both ends of 10.0.0.0/8, where campuses and clouds usually have their DNS servers.
PRIVATE_RANGES = [IPv4Network(cidr) for cidr in ("10.176.0.0/12", "172.28.0.0/14", "192.168.128.0/17")]


@dataclass(frozen=True)
class NetworkConfig:
    """The existing network resources that a cluster uses, as SDK objects."""

    existing_network: Any = None  # if None, a network, subnet and router are created
    external_network: Any = None  # for the created router and floating IP
    allocates_floating_ip: bool = False
    existing_floating_ip: Any = None  # the user's, which a teardown does not release


def resolve_network_config(
    client: CloudClient, spec: OpenStackSpec, master_port_id: str | None
) -> NetworkConfig:
    """Resolve the network settings of `spec`, or raise `PreconditionError`.

    `master_port_id` is the existing master's port, which the user's floating IP may already be attached to.
    """
    networks = list(client.network.networks())
    external_networks = [network for network in networks if network.is_router_external]
    network = _select_existing_network(spec.network, networks) if spec.network else None
    floating_ip = spec.floating_ip
    if not client.has_routers and (floating_ip or not network):
        raise PreconditionError(
            "The cloud has no routers or floating IPs. Omit `floating_ip`, and with `network` name one "
            f"that you or a `bastion` can reach:{format_names_and_ids(networks)}"
        )
    if floating_ip is None:
        uses_fixed_address = network and (
            spec.bastion
            or not external_networks
            or not client.has_floating_ips
            or network in external_networks
        )
        floating_ip = not uses_fixed_address
    if not floating_ip:
        return NetworkConfig(network)
    if isinstance(floating_ip, IPv4Address):
        existing_ip = _find_floating_ip(client, str(floating_ip), master_port_id)
        candidates = find_by_name_or_id(existing_ip.floating_network_id, external_networks)
        external_network = _select_external_network(spec.external_network, candidates, networks)
        return NetworkConfig(network, external_network, existing_floating_ip=existing_ip)
    if network and not spec.external_network:
        external_networks = _filter_routed_networks(client, network, external_networks) or external_networks
    external_network = _select_external_network(spec.external_network, external_networks, networks)
    return NetworkConfig(network, external_network, allocates_floating_ip=True)


def find_free_cidr(used_cidrs: Iterable[str]) -> IPv4Network:
    """Return a private /24 that overlaps none of `used_cidrs`, so that it shadows no route to them."""
    used = [network for network in map(ip_network, used_cidrs) if isinstance(network, IPv4Network)]
    candidates = [cidr for private_range in PRIVATE_RANGES for cidr in private_range.subnets(new_prefix=24)]
    return next((cidr for cidr in candidates if not any(map(cidr.overlaps, used))), candidates[0])


def is_router_interface(port: Any, router: Any) -> bool:
    """Return whether `port` attaches `router` to a subnet. Distributed and HA routers use other owners."""
    owner = port.device_owner or ""
    is_interface = (
        owner.startswith("network:router_interface") or owner == "network:ha_router_replicated_interface"
    )
    return is_interface and port.device_id == router.id


def _select_existing_network(name_or_id: str, networks: Sequence[Any]) -> Any:
    matches = find_by_name_or_id(name_or_id, networks)
    if len(matches) != 1:
        problem = "matches several networks" if matches else "was not found"
        raise PreconditionError(
            f"network: '{name_or_id}' {problem}. Give the name or id of one:"
            + format_names_and_ids(matches or networks)
        )
    if matches[0].is_port_security_enabled is False:
        raise PreconditionError(
            f"network: {name_or_id} has port security disabled, so Spark's ports would be open to every host "
            "on it. Choose another network."
        )
    return matches[0]


def _select_external_network(
    name_or_id: str | None, candidates: Sequence[Any], networks: Sequence[Any]
) -> Any:
    matches = find_by_name_or_id(name_or_id, candidates) if name_or_id else candidates
    if len(matches) == 1:
        return matches[0]
    if not candidates:
        raise PreconditionError(
            "The cloud has no external network, so a new network could not be reached. Name one that you "
            f"can reach, or that a `bastion` can, with `network`:{format_names_and_ids(networks)}"
        )
    problem = "there are several" if matches else f"'{name_or_id}' is not a usable external network"
    raise PreconditionError(
        f"external_network: {problem}. Give the name or id of one:"
        + format_names_and_ids(matches or candidates)
    )


def _filter_routed_networks(client: CloudClient, network: Any, external_networks: Sequence[Any]) -> list[Any]:
    """Return the external networks that are the gateway of a visible router on `network`."""
    device_ids = {port.device_id for port in client.network.ports(network_id=network.id)}
    routers = [router for router in client.network.routers() if router.id in device_ids]
    gateway_ids = {(router.external_gateway_info or {}).get("network_id") for router in routers}
    return [external for external in external_networks if external.id in gateway_ids]


def _find_floating_ip(client: CloudClient, address: str, master_port_id: str | None) -> Any:
    project_ips = list(client.network.ips(project_id=client.account.project_id))
    floating_ip = next((ip for ip in project_ips if ip.floating_ip_address == address), None)
    if floating_ip is None:
        choices = format_choices(ip.floating_ip_address for ip in project_ips if not ip.port_id)
        raise PreconditionError(
            f"floating_ip: {address} is not allocated to this project. Its unused floating IPs are:{choices}"
        )
    if floating_ip.port_id not in (None, master_port_id):
        raise PreconditionError(
            f"floating_ip: {address} is in use, on port {floating_ip.port_id}. Detach it, or choose another."
        )
    return floating_ip
