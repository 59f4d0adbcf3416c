"""Ownership tags, and listing the resources that carry this user's tags.

Ownership is read from the cloud and never from local state, so a cluster can be deleted from any machine.
The tag format and the resource names are stored in users' clouds: changing them orphans billed resources.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import StrEnum
from functools import partial
from typing import Any, TypeVar

from openstack.exceptions import ForbiddenException, HttpException, NotFoundException

from infra.errors import ClusterError
from infra.providers.openstack.api import poll_with_backoff, run_concurrently, translate_api_errors
from infra.providers.openstack.client import CloudClient
from infra.spec import NAME_PATTERN
from infra.state import Account

T = TypeVar("T")

OWNER_TAG_KEY = "sparksweep"  # in a server's or volume's metadata
EXPIRY_FORMAT = "%Y-%m-%dT%H:%M:%SZ"
CLUSTER_ROLE = "all"  # the role of a resource that all nodes share
DELETED_STATUSES = ("DELETED", "SOFT_DELETED")
LISTING_TIMEOUT_S = 300


class IncompleteListingError(ClusterError):
    """Nova cannot describe a server that may belong to the cluster, so the listing must not be acted on."""

    def __init__(self, client: CloudClient, server_id: str) -> None:
        super().__init__(
            f"The server listing of {client.name} is incomplete: Nova gives no details of server "
            f"{server_id}, which happens while its cell is down. "
            "Try again later, or ask the cloud's operators."
        )


class ResourceType(StrEnum):
    """The types of resource in a cluster, in deletion order."""

    SERVER = "server"
    FLOATING_IP = "floating IP"
    VOLUME = "volume"
    PORT = "port"
    ROUTER = "router"
    SUBNET = "subnet"
    NETWORK = "network"
    RULE = "rule"
    SECURITY_GROUP = "security group"
    SERVER_GROUP = "server group"
    KEY_PAIR = "key pair"


ResourceKey = tuple[ResourceType, str]  # type and role; a cluster needs one resource for each key
ListingErrors = dict[ResourceType, str]  # the error message for each type that could not be listed


@dataclass(frozen=True)
class CloudResource:
    """A resource with this user's ownership tag, and the tag's fields."""

    type: ResourceType
    cluster_name: str
    role: str  # a node's name, `CLUSTER_ROLE`, or the traffic that a rule allows
    expires_at: datetime | None
    id: str
    sdk_object: Any = field(compare=False)

    @property
    def key(self) -> ResourceKey:
        return self.type, self.role

    def __str__(self) -> str:
        is_floating_ip = self.type == ResourceType.FLOATING_IP
        name = self.sdk_object.floating_ip_address if is_floating_ip else self.sdk_object.name
        label = f"{self.type} {name or self.role}"
        return label if self.id == name else f"{label} ({self.id})"


def format_owner_tag(account: Account, cluster_name: str, role: str, expires_at: datetime) -> str:
    """Return the tag for a create request. Sending it in that request means no resource is ever untagged."""
    expiry = expires_at.strftime(EXPIRY_FORMAT)
    return f"sparksweep user={account.user_id} cluster={cluster_name} part={role} expires={expiry}"


def format_owner_name(resource_type: ResourceType, account: Account, cluster_name: str) -> str:
    """Return the name of a key pair or server group, which have no field for a tag.

    A key pair belongs to a user across projects, so its name has the project id. A server group belongs to
    a project, so its name has the user id.
    """
    scope_id = account.project_id if resource_type == ResourceType.KEY_PAIR else account.user_id
    return f"sparksweep_{scope_id}_{cluster_name}"


def format_counts(resource_types: Iterable[ResourceType]) -> str:
    """Return the number of each type, as in "1 router, 2 ports"."""
    return ", ".join(
        f"{count} {resource_type}s" if count > 1 else f"{count} {resource_type}"
        for resource_type, count in Counter(resource_types).items()
    )


def describe_listing_errors(listing_errors: Mapping[ResourceType, str]) -> list[str]:
    """Return a line for each type that could not be listed, to follow a list of resources."""
    return [
        f"{resource_type}s, if any: {listing_errors[resource_type]}"
        for resource_type in ResourceType
        if resource_type in listing_errors
    ]


def index_by_role(resources: Iterable[CloudResource], resource_type: ResourceType) -> dict[str, Any]:
    """Map each role to the SDK object of that type. Of duplicates, the last is kept."""
    return {resource.role: resource.sdk_object for resource in resources if resource.type == resource_type}


def list_owned(
    client: CloudClient, resource_type: ResourceType, cluster_name: str | None = None
) -> list[CloudResource]:
    """List this user's tagged resources of one type, or raise `ClusterError`.

    With `cluster_name`, only its resources are returned, and only its servers must be listed completely.
    Tags are checked client-side, because a cloud ignores query filters that it does not support.
    """
    with translate_api_errors(f"Listing the {resource_type}s of {client.name}"):
        sdk_objects = _fetch_listing(client, resource_type)
        if resource_type == ResourceType.SERVER:
            _check_partial_records(client, sdk_objects, cluster_name)
    resources = (_parse_ownership(resource_type, sdk_object, client.account) for sdk_object in sdk_objects)
    return [resource for resource in resources if resource and cluster_name in (None, resource.cluster_name)]


def list_all_owned(
    client: CloudClient, cluster_name: str | None = None
) -> tuple[list[CloudResource], ListingErrors]:
    """Return this user's tagged resources in deletion order, and the errors of the listings that failed.

    Only a failed server listing raises `ClusterError`: another service's outage must not prevent the
    deletion of servers.
    """
    listings: dict[ResourceType, list[CloudResource]] = {}
    listing_errors: ListingErrors = {}

    def list_type(resource_type: ResourceType) -> None:
        try:
            listings[resource_type] = list_owned(client, resource_type, cluster_name)
        except ClusterError as error:
            if resource_type == ResourceType.SERVER:
                raise
            listing_errors[resource_type] = str(error)

    run_concurrently(partial(list_type, resource_type) for resource_type in ResourceType)
    # Before microversion 2.69, and on later pages, Nova omits a down cell's servers. Their ports remain.
    ports = [port.sdk_object for port in listings.get(ResourceType.PORT, [])]
    attached_ids = {port.device_id for port in ports if port.device_id}
    require_absent(client, attached_ids - {server.id for server in listings[ResourceType.SERVER]})
    resources = [resource for resource_type in ResourceType for resource in listings.get(resource_type, [])]
    return resources, listing_errors


def wait_for_complete_listing(list_resources: Callable[[], T]) -> T:
    """Call `list_resources` again after each `IncompleteListingError`, for up to `LISTING_TIMEOUT_S`."""
    for _ in poll_with_backoff(LISTING_TIMEOUT_S):
        with suppress(IncompleteListingError):
            return list_resources()
    return list_resources()


def require_absent(client: CloudClient, server_ids: Iterable[str]) -> None:
    """Raise `IncompleteListingError` unless each unlisted server is deleted or is not a cluster's."""
    for server_id in sorted(server_ids):
        with translate_api_errors(f"Reading server {server_id}"):
            if _is_possibly_owned(client, server_id):
                raise IncompleteListingError(client, server_id)


def _is_possibly_owned(client: CloudClient, server_id: str) -> bool:
    try:
        server = client.compute.get_server(server_id)
    except (NotFoundException, ForbiddenException):
        return False
    except HttpException:  # before microversion 2.69, Nova returns 500 for a server in a down cell
        return True
    if _is_partial_record(server):
        return server.user_id in (None, "UNKNOWN", client.account.user_id)
    if server.status in DELETED_STATUSES:
        return False
    return _parse_ownership(ResourceType.SERVER, server, client.account) is not None


def _is_partial_record(server: Any) -> bool:
    """Since microversion 2.69, a server in a down cell has an id, the status UNKNOWN and no metadata."""
    return server.status == "UNKNOWN" and not server.metadata


def _check_partial_records(client: CloudClient, servers: Iterable[Any], cluster_name: str | None) -> None:
    """Raise only for the cluster's own servers: an unrelated one in a down cell must not block a teardown."""
    partial_ids = {server.id for server in servers if _is_partial_record(server)}
    if not partial_ids:
        return
    ports = [port for port in _fetch_listing(client, ResourceType.PORT) if port.device_id in partial_ids]
    for port in ports:
        owned_port = _parse_ownership(ResourceType.PORT, port, client.account)
        if owned_port and cluster_name in (None, owned_port.cluster_name):
            raise IncompleteListingError(client, port.device_id)
    # A server is not attached to its port until it is built.
    require_absent(client, partial_ids - {port.device_id for port in ports})


def _fetch_listing(client: CloudClient, resource_type: ResourceType) -> list[Any]:
    project_id = client.account.project_id
    match resource_type:
        case ResourceType.SERVER:
            return list(client.compute.servers())
        case ResourceType.KEY_PAIR:
            return list(client.compute.keypairs())
        case ResourceType.SERVER_GROUP:
            return _list_if_permitted(client.compute.server_groups)
        case ResourceType.VOLUME:
            return _list_if_permitted(lambda: client.block_storage.volumes() if client.has_volumes else [])
        case ResourceType.FLOATING_IP:
            return list(client.network.ips(project_id=project_id)) if client.has_routers else []
        case ResourceType.ROUTER:
            return list(client.network.routers(project_id=project_id)) if client.has_routers else []
        case ResourceType.PORT:
            return list(client.network.ports(project_id=project_id))
        case ResourceType.SUBNET:
            return list(client.network.subnets(project_id=project_id))
        case ResourceType.NETWORK:
            return list(client.network.networks(project_id=project_id))
        case ResourceType.RULE:
            return list(client.network.security_group_rules(project_id=project_id))
        case ResourceType.SECURITY_GROUP:
            return list(client.network.security_groups(project_id=project_id))


def _list_if_permitted(list_resources: Callable[[], Iterable[Any]]) -> list[Any]:
    """A user whom the policy forbids to list an optional type has no resources of that type."""
    try:
        return list(list_resources())
    except ForbiddenException:
        return []


def _parse_ownership(resource_type: ResourceType, sdk_object: Any, account: Account) -> CloudResource | None:
    """Return the resource with the fields of its tag, or None unless `account` created it for a cluster."""
    # An administrator sees other projects too. Cinder lists one project, and may omit its id.
    if getattr(sdk_object, "project_id", None) not in (None, account.project_id):
        return None
    if getattr(sdk_object, "user_id", None) not in (None, account.user_id):
        return None

    if resource_type in (ResourceType.KEY_PAIR, ResourceType.SERVER_GROUP):
        prefix = format_owner_name(resource_type, account, "")
        match = re.fullmatch(f"{re.escape(prefix)}({NAME_PATTERN})", sdk_object.name or "")
        if not match:
            return None
        expires_at = _parse_expiry(getattr(sdk_object, "public_key", None) or "")
        return CloudResource(resource_type, match[1], CLUSTER_ROLE, expires_at, sdk_object.id, sdk_object)

    if resource_type in (ResourceType.SERVER, ResourceType.VOLUME):
        tag = (sdk_object.metadata or {}).get(OWNER_TAG_KEY)
    else:
        tag = sdk_object.description
    pattern = rf"sparksweep user={re.escape(account.user_id)} cluster=({NAME_PATTERN}) part=(\S+) expires=\S+"
    match = re.fullmatch(pattern, tag or "")
    if not match:
        return None
    expires_at = _parse_expiry(match[0])
    return CloudResource(resource_type, match[1], match[2], expires_at, sdk_object.id, sdk_object)


def _parse_expiry(tag: str) -> datetime | None:
    try:
        return datetime.strptime(tag.rpartition("expires=")[2].strip(), EXPIRY_FORMAT).replace(tzinfo=UTC)
    except ValueError:
        return None
