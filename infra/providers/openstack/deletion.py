"""Deleting a cluster's resources, and verifying that they are deleted."""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from openstack.exceptions import BadRequestException, ConflictException, NotFoundException

from infra.cluster import LogFunction
from infra.errors import ClusterError
from infra.providers.openstack.api import (
    POLL_INTERVAL_S,
    describe_error,
    run_concurrently,
    translate_api_errors,
)
from infra.providers.openstack.client import CloudClient
from infra.providers.openstack.inventory import (
    DELETED_STATUSES,
    CloudResource,
    ListingErrors,
    ResourceType,
    describe_listing_errors,
    format_counts,
    list_all_owned,
    list_owned,
    require_absent,
    wait_for_complete_listing,
)
from infra.providers.openstack.networking import is_router_interface

# A volume cannot be deleted until Cinder has finished creating it.
DELETE_TIMEOUTS_S = {ResourceType.SERVER: 600, ResourceType.VOLUME: 600}
DEFAULT_DELETE_TIMEOUT_S = 30
RESEND_INTERVAL_S = 30  # between accepted delete requests for the same resource

ResourceFilter = Callable[[CloudResource], bool]


def delete_resources(
    client: CloudClient, cluster_name: str, should_delete: ResourceFilter, log: LogFunction
) -> None:
    """Delete the cluster's resources that `should_delete` selects.

    Raise `ClusterError` if any of them remains, or if a type of resource could not be listed.
    """
    _ResourceDeleter(client, cluster_name, should_delete, log).run()


class _ResourceDeleter:
    def __init__(
        self, client: CloudClient, cluster_name: str, should_delete: ResourceFilter, log: LogFunction
    ) -> None:
        self._client = client
        self._cluster_name = cluster_name
        self._should_delete = should_delete
        self._log = log
        self._failures: dict[str, str] = {}  # by resource id; these resources are not retried

    def run(self) -> None:
        # Repeat until a listing is empty, because a killed command's last create request can complete late.
        remaining, listing_errors = self._list_all_remaining()
        while remaining and not self._failures:
            self._delete_in_order(remaining)
            remaining, listing_errors = self._list_all_remaining()
        if remaining or listing_errors:
            lines = [f"These resources of cluster {self._cluster_name} were not deleted:"]
            for resource in remaining:
                failure = self._failures.get(resource.id)
                lines.append(f"{resource}: {failure}" if failure else str(resource))
            raise ClusterError("\n  ".join([*lines, *describe_listing_errors(listing_errors)]))

    def _list_all_remaining(self) -> tuple[list[CloudResource], ListingErrors]:
        resources, listing_errors = wait_for_complete_listing(
            lambda: list_all_owned(self._client, self._cluster_name)
        )
        return self._select_for_deletion(resources), listing_errors

    def _list_pending(self, resource_type: ResourceType) -> list[CloudResource]:
        resources = wait_for_complete_listing(
            lambda: list_owned(self._client, resource_type, self._cluster_name)
        )
        return [
            resource for resource in self._select_for_deletion(resources) if resource.id not in self._failures
        ]

    def _select_for_deletion(self, resources: list[CloudResource]) -> list[CloudResource]:
        return [
            resource
            for resource in resources
            if resource.cluster_name == self._cluster_name and self._should_delete(resource)
        ]

    def _delete_in_order(self, resources: list[CloudResource]) -> None:
        for resource_type in dict.fromkeys(resource.type for resource in resources):
            if resource_type == ResourceType.KEY_PAIR and self._failures:
                return  # the key pair reserves the cluster's name while other resources remain
            resource_ids = {resource.id for resource in resources if resource.type == resource_type}
            try:
                self._delete_type(resource_type)
                if resource_type == ResourceType.SERVER:
                    self._confirm_deleted(resource_ids)
            except ClusterError as error:  # the service has stopped responding
                self._failures |= dict.fromkeys(resource_ids, str(error))
            if resource_type == ResourceType.SERVER and self._failures:
                return  # a remaining server keeps its address and its volume

    def _confirm_deleted(self, server_ids: set[str]) -> None:
        """A server also leaves the listing when its cell goes down."""
        wait_for_complete_listing(lambda: require_absent(self._client, server_ids - self._failures.keys()))

    def _delete_type(self, resource_type: ResourceType) -> None:
        """Delete the resources of one type, listing them again to check ownership before each round."""
        deadline = time.monotonic() + DELETE_TIMEOUTS_S.get(resource_type, DEFAULT_DELETE_TIMEOUT_S)
        accepted_at: dict[str, float] = {}
        transient_errors: dict[str, str] = {}

        def request_deletion(resource: CloudResource) -> None:
            try:
                with translate_api_errors("Deleting it"):
                    try:
                        self._delete_resource(resource)
                        accepted_at[resource.id] = time.monotonic()
                    except (ConflictException, BadRequestException) as error:  # still in use, or busy
                        transient_errors[resource.id] = describe_error(error)
            except ClusterError as error:
                self._failures[resource.id] = str(error)

        is_first_round = True
        while pending := self._list_pending(resource_type):
            if is_first_round:
                self._log(f"Deleting {format_counts(resource.type for resource in pending)}")
            elif time.monotonic() > deadline:
                for resource in pending:
                    self._failures[resource.id] = transient_errors.get(resource.id, "the deletion timed out")
                return
            else:
                time.sleep(POLL_INTERVAL_S)
            resend_cutoff = time.monotonic() - RESEND_INTERVAL_S
            run_concurrently(
                partial(request_deletion, resource)
                for resource in pending
                if resource.id not in accepted_at or accepted_at[resource.id] <= resend_cutoff
            )
            is_first_round = False

    def _delete_resource(self, resource: CloudResource) -> None:
        """Send the delete request. Raise `ClusterError` instead if something outside the cluster uses it."""
        client = self._client
        sdk_object = resource.sdk_object
        match resource.type:
            case ResourceType.SERVER:
                if sdk_object.is_locked:
                    raise ClusterError("it is locked")
                client.compute.delete_server(sdk_object.id)
            case ResourceType.SERVER_GROUP:
                client.compute.delete_server_group(sdk_object.id)
            case ResourceType.KEY_PAIR:
                client.compute.delete_keypair(sdk_object.name)
            case ResourceType.VOLUME:
                client.block_storage.delete_volume(sdk_object.id)
            case ResourceType.FLOATING_IP:
                client.network.delete_ip(sdk_object.id)
            case ResourceType.PORT:
                if sdk_object.device_id and self._is_existing_server(sdk_object.device_id):
                    raise ClusterError(
                        f"server {sdk_object.device_id}, which has no ownership tag of this cluster, uses it"
                    )
                client.network.delete_port(sdk_object.id)
            case ResourceType.ROUTER:
                self._detach_router(sdk_object)
                client.network.delete_router(sdk_object.id)
            case ResourceType.SUBNET:
                self._require_unused_network(sdk_object.network_id)
                client.network.delete_subnet(sdk_object.id)
            case ResourceType.NETWORK:
                self._require_unused_network(sdk_object.id)
                client.network.delete_network(sdk_object.id)
            case ResourceType.RULE:
                if self._has_only_foreign_ports(sdk_object.security_group_id):
                    raise ClusterError("a port outside this cluster uses its security group")
                client.network.delete_security_group_rule(sdk_object.id)
            case ResourceType.SECURITY_GROUP:
                if self._has_only_foreign_ports(sdk_object.id):
                    raise ClusterError("a port outside this cluster uses it")
                client.network.delete_security_group(sdk_object.id)

    def _is_existing_server(self, device_id: str) -> bool:
        try:
            return self._client.compute.get_server(device_id).status not in DELETED_STATUSES
        except NotFoundException:
            return False

    def _list_owned_ids(self, resource_type: ResourceType) -> set[str]:
        return {resource.id for resource in list_owned(self._client, resource_type, self._cluster_name)}

    def _detach_router(self, router: Any) -> None:
        ports = self._client.network.ports(device_id=router.id)
        interfaces = [port for port in ports if is_router_interface(port, router)]
        owned_network_ids = self._list_owned_ids(ResourceType.NETWORK)
        for port in interfaces:
            if port.network_id not in owned_network_ids:
                raise ClusterError(f"network {port.network_id}, which is not this cluster's, uses it")
            self._require_unused_network(port.network_id)
        for port in interfaces:
            with suppress(NotFoundException):  # a retried request whose first attempt succeeded
                self._client.network.remove_interface_from_router(router, port=port.id)

    def _require_unused_network(self, network_id: str) -> None:
        for port in self._client.network.ports(network_id=network_id):
            if port.network_id == network_id and not (port.device_owner or "").startswith("network:"):
                raise ClusterError(f"port {port.name or port.id} is still on the cluster's network")

    def _has_only_foreign_ports(self, security_group_id: str) -> bool:
        """False while the cluster's ports are in the group, so that changing `ssh_from` deletes a rule."""
        ports = self._client.network.ports(project_id=self._client.account.project_id)
        member_ids = {port.id for port in ports if security_group_id in (port.security_group_ids or [])}
        return bool(member_ids) and member_ids.isdisjoint(self._list_owned_ids(ResourceType.PORT))
