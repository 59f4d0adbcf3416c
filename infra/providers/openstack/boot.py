"""Waiting for volumes and servers, and reading new servers' SSH host keys from their console logs."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from cryptography.hazmat.primitives.serialization import load_ssh_public_key
from openstack.exceptions import HttpException

from infra.errors import ClusterError, get_last_lines
from infra.providers.openstack.api import poll_with_backoff, translate_api_errors
from infra.providers.openstack.client import CloudClient
from infra.providers.openstack.inventory import (
    ResourceType,
    list_owned,
    require_absent,
    wait_for_complete_listing,
)

BUILD_TIMEOUT_S = 1800
BOOT_TIMEOUT_S = 900
IDLE_CONSOLE_TIMEOUT_S = 90
TRUNCATED_CONSOLE_LENGTH = 100_000  # libvirt serves the last 100 KiB
NO_CONSOLE_STATUS_CODES = (400, 403, 404, 501)
TRANSIENT_STATUS_CODES = (409, 500, 502, 503, 504)
TIMEOUT_ADVICE = "The cloud may be overloaded. Try again later, or ask its operator."

KEY_BLOCK_PATTERN = re.compile(r"BEGIN SSH HOST KEY KEYS(.*?)END SSH HOST KEY KEYS", re.DOTALL)
KEY_PATTERN = re.compile(
    r"\b(ssh-ed25519|ecdsa-sha2-nistp\d+|ssh-rsa) (AAAA[A-Za-z0-9+/]+=*)(?= \S+\s*$|\s*$)", re.MULTILINE
)
CLOUD_INIT_FINISHED_PATTERN = re.compile(r"Cloud-init v\. \S+ finished")


def wait_for_volumes(client: CloudClient, volumes: Sequence[Any]) -> None:
    """Wait until all `volumes` are available. Raise `ClusterError` at the first failure, or on timeout."""
    if not volumes:
        return
    pending = list(volumes)
    for _ in poll_with_backoff(BUILD_TIMEOUT_S):
        listed = {volume.id: volume.sdk_object for volume in list_owned(client, ResourceType.VOLUME)}
        for volume in pending:
            status = listed[volume.id].status if volume.id in listed else "deleted"
            if status.startswith(("error", "del")):
                raise ClusterError(
                    f"Cinder could not create the volume {volume.name}: its status is {status}. "
                    "Try again, or ask the cloud's operator for the cause."
                )
        pending = [listed[volume.id] for volume in pending if listed[volume.id].status != "available"]
        if not pending:
            return
    raise ClusterError(
        f"Volumes were not ready after {BUILD_TIMEOUT_S} s: {_format_statuses(pending)}. {TIMEOUT_ADVICE}"
    )


def wait_for_servers(client: CloudClient, cluster_name: str, servers: Mapping[str, Any]) -> dict[str, Any]:
    """Wait until all `servers` are active, and return them refreshed, by node name.

    Raise `ClusterError` at the first failure, or on timeout.
    """
    expected_ids = {server.id for server in servers.values()}

    def list_servers() -> dict[str, Any]:
        owned_servers = list_owned(client, ResourceType.SERVER, cluster_name)
        listed = {server.id: server.sdk_object for server in owned_servers}
        require_absent(client, expected_ids - listed.keys())
        return listed

    for _ in poll_with_backoff(BUILD_TIMEOUT_S):
        listed = wait_for_complete_listing(list_servers)
        for node_name, server in servers.items():
            if server.id not in listed:
                raise ClusterError(
                    f"The server of {node_name} was deleted by someone else. "
                    "Check that no other command is tearing this cluster down, and try again."
                )
            if listed[server.id].status == "ERROR":
                raise ClusterError(describe_server_fault(client, listed[server.id]))
        servers = {node_name: listed[server.id] for node_name, server in servers.items()}
        if all(server.status == "ACTIVE" for server in servers.values()):
            return dict(servers)
    pending = [server for server in servers.values() if server.status != "ACTIVE"]
    raise ClusterError(
        f"Servers were not active after {BUILD_TIMEOUT_S} s: {_format_statuses(pending)}. {TIMEOUT_ADVICE}"
    )


def wait_for_host_keys(client: CloudClient, servers: Sequence[Any]) -> dict[str, list[str]]:
    """Wait until `servers` have booted, and return their host keys by server id.

    A server whose console will never show keys gets an empty list. Raise `ClusterError` on timeout.
    """
    keys_by_id: dict[str, list[str]] = {}
    first_seen_s: dict[tuple[str, int], float] = {}  # by server id and hash of the console log
    for elapsed_s in poll_with_backoff(BOOT_TIMEOUT_S):
        for server in servers:
            if server.id in keys_by_id:
                continue
            console = read_console_log(client, server.id)
            idle_s = elapsed_s - first_seen_s.setdefault((server.id, hash(console)), elapsed_s)
            keys = parse_host_keys(console or "")
            if console is None or keys or _is_boot_log_complete(console, idle_s):
                keys_by_id[server.id] = keys
        if len(keys_by_id) == len(servers):
            return keys_by_id
    pending_server = next(server for server in servers if server.id not in keys_by_id)
    raise ClusterError(
        f"{pending_server.name} had not finished booting after {BOOT_TIMEOUT_S} s. Its console log ends:\n"
        + get_last_lines(read_console_log(client, pending_server.id) or "")
    )


def describe_server_fault(client: CloudClient, server: Any) -> str:
    """Return a message with Nova's reason for a server's ERROR status."""
    with translate_api_errors(f"Reading the fault of server {server.name}"):
        fault = server.fault or client.compute.get_server(server.id).fault or {}
    reason = fault.get("message", "no reason given")
    message = f"Server {server.name} is in ERROR. Nova reports: {reason.strip()}"
    if "No valid host" in reason:
        message += " The cloud has no capacity for this flavor. Try again later, or choose another `flavor`."
    return message


def read_console_log(client: CloudClient, server_id: str) -> str | None:
    """Return a server's console log: empty if it is temporarily unavailable, None if it is unsupported."""
    with translate_api_errors("Reading a console log"):
        try:
            return str(client.compute.get_server_console_output(server_id).get("output") or "")
        except HttpException as error:
            if error.status_code in NO_CONSOLE_STATUS_CODES:
                return None
            if error.status_code in TRANSIENT_STATUS_CODES:
                return ""
            raise


def is_from_first_boot(console: str) -> bool:
    """Return whether a log has all its server's output. A hard reboot starts a new log, without the keys."""
    if KEY_BLOCK_PATTERN.search(console):
        return True
    return not CLOUD_INIT_FINISHED_PATTERN.search(console) and len(console) < TRUNCATED_CONSOLE_LENGTH


def parse_host_keys(console: str) -> list[str]:
    """Return the keys in the log's last key block, skipping lines corrupted by interleaved output."""
    blocks = KEY_BLOCK_PATTERN.findall(console)
    if not blocks:
        return []
    keys = (f"{key_type} {key_data}" for key_type, key_data in KEY_PATTERN.findall(blocks[-1]))
    return [key for key in keys if _is_valid_key(key)]


def _is_valid_key(key: str) -> bool:
    try:
        load_ssh_public_key(key.encode())
    except ValueError:
        return False
    return True


def _is_boot_log_complete(console: str, idle_s: float) -> bool:
    """Return whether cloud-init has finished, or the image evidently logs its boot to another device."""
    logs_to_other_device = "cloud-init" not in console.lower() and idle_s > IDLE_CONSOLE_TIMEOUT_S
    return logs_to_other_device or bool(CLOUD_INIT_FINISHED_PATTERN.search(console))


def _format_statuses(sdk_objects: Sequence[Any]) -> str:
    return ", ".join(f"{sdk_object.name} ({sdk_object.status})" for sdk_object in sdk_objects)
