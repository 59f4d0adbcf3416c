"""Reading a project's free quota, and comparing it with what a cluster requires."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from openstack.exceptions import ForbiddenException, NotFoundException

from infra.errors import PreconditionError
from infra.providers.openstack.client import CloudClient
from infra.resources import TextTable

UNLIMITED = float("inf")
GROUP_MEMBERS = "servers in one group"

NEUTRON_FIELDS = {
    "networks": "networks",
    "subnets": "subnets",
    "routers": "routers",
    "ports": "ports",
    "floating IPs": "floating_ips",
    "security groups": "security_groups",
    "security group rules": "security_group_rules",
}
WORKAROUNDS = {
    "floating IPs": "`floating_ip` can name one that the project has.",
    "networks": "`network` can name one that exists.",
    "routers": "With `network`, no router is created.",
    "server groups": "With `anti_affinity: false`, no group is created.",
    GROUP_MEMBERS: "With `anti_affinity: false`, no group is created.",
}


def get_server_usage(flavor: Any) -> dict[str, int]:
    """Return the quota that one server of `flavor` uses."""
    return {"servers": 1, "vCPUs": flavor.vcpus, "memory (MB)": flavor.ram}


def fetch_free_quota(client: CloudClient, *, include_volumes: bool) -> dict[str, float]:
    """Return the free amount of each quota by display name, omitting quotas that the cloud hides."""
    nova = client.compute.get_limits().absolute
    limits_and_usage = {
        "servers": (nova.instances, nova.instances_used),
        "vCPUs": (nova.total_cores, nova.total_cores_used),
        "memory (MB)": (nova.total_ram, nova.total_ram_used),
        "key pairs": (nova.keypairs, len(list(client.compute.keypairs()))),
        "server groups": (nova.server_groups, nova.server_groups_used),
        GROUP_MEMBERS: (nova.server_group_members, 0),
    }
    with suppress(ForbiddenException, NotFoundException):
        neutron = client.network.get_quota(client.account.project_id, details=True)
        for name, field in NEUTRON_FIELDS.items():
            if quota := neutron[field]:
                limits_and_usage[name] = (quota["limit"], quota["used"] + quota.get("reserved", 0))
    if include_volumes:
        cinder = client.block_storage.get_limits().absolute
        limits_and_usage |= {
            "volumes": (cinder.max_total_volumes, cinder.total_volumes_used),
            "volume space (GB)": (cinder.max_total_volume_gigabytes, cinder.total_gigabytes_used),
        }
    return {
        name: UNLIMITED if limit < 0 else max(0, limit - (used or 0))
        for name, (limit, used) in limits_and_usage.items()
        if limit is not None
    }


def format_free_amount(amount: float | None) -> str:
    """Format a value of `fetch_free_quota`. None stands for a hidden quota."""
    if amount is None:
        return "not shown"
    return "no limit" if amount == UNLIMITED else f"{amount:.0f}"


def describe_quota(required: Mapping[str, int], free: Mapping[str, float]) -> TextTable:
    """Return a table of the required and free amount of each quota."""
    rows = [[name, str(count), format_free_amount(free.get(name))] for name, count in required.items()]
    return TextTable("Quota", [["resource", "needed", "free"], *rows])


def validate_quota(required: Mapping[str, int], free: Mapping[str, float]) -> None:
    """Raise `PreconditionError`, listing each quota of which more is required than is free."""
    shortages = [
        f"{name}: {count} needed, {format_free_amount(free[name])} free. {WORKAROUNDS.get(name, '')}".strip()
        for name, count in required.items()
        if count > free.get(name, UNLIMITED)
    ]
    if shortages:
        raise PreconditionError(
            "The project's quota is too small, so nothing was created."
            + "".join(f"\n  {shortage}" for shortage in shortages)
            + "\nRequest a smaller cluster, delete unused resources, or ask the cloud's operators for more."
        )
