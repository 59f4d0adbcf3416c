"""Opening SSH connections through jump hosts, with every host key verified."""

import logging
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from typing import Self

from paramiko import Agent, AuthenticationException, PKey, SSHException, Transport
from paramiko.pkey import UnknownKeyType

from infra.cluster import LogFunction
from infra.errors import ClusterError, DisconnectedError
from infra.ssh.connection import SshConnection
from infra.ssh.known_hosts import KnownHosts
from infra.state import ClusterStateDirectory, Hop, Node

CONNECT_TIMEOUT_S = 15
KEEPALIVE_INTERVAL_S = 15
TCP_USER_TIMEOUT_S = 60
AUTHENTICATION_RETRY_TIMEOUT_S = 60  # sshd can start before cloud-init has installed the cluster's key

logging.getLogger("paramiko").addHandler(logging.NullHandler())  # otherwise paramiko prints tracebacks


class UnreachableError(DisconnectedError):
    """The SSH connection could not be established."""


class LoginRefusedError(ClusterError):
    """The server rejected every key."""


class SshConnectionPool:
    """Caches connections by route, shares jump hosts and reopens lost connections. Use it as a context.

    With `log`, a host without a pinned key is trusted on first use and a note is logged. Without `log`, such
    a host is an error.
    """

    def __init__(
        self, directory: ClusterStateDirectory, known_hosts: KnownHosts, log: LogFunction | None = None
    ) -> None:
        self._directory = directory
        self._known_hosts = known_hosts
        self._log = log
        self._connections: dict[tuple[Hop, ...], SshConnection] = {}
        self._exit_stack = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close all connections, each before its jump host."""
        self._exit_stack.close()

    def connect_node(self, node: Node, timeout_s: float = 0) -> SshConnection:
        """Return a connection to `node`, retrying for `timeout_s` while a new machine boots.

        Raises `UnreachableError`, `LoginRefusedError`, or `ClusterError` for an unverified host key.
        """
        started_at = time.monotonic()
        while True:
            try:
                return self._connect_route(node.route, node.name)
            except UnreachableError:
                if time.monotonic() - started_at >= timeout_s:
                    raise
            except LoginRefusedError:
                if time.monotonic() - started_at >= min(timeout_s, AUTHENTICATION_RETRY_TIMEOUT_S):
                    raise
            time.sleep(1)

    def _connect_route(self, route: tuple[Hop, ...], name: str) -> SshConnection:
        if route not in self._connections or not self._connections[route].is_open():
            jump_route, hop = route[:-1], route[-1]
            jump_host = self._connect_route(jump_route, f"the jump host of {name}") if jump_route else None
            connection = SshConnection(name, self._open_transport(hop, jump_host, f"{name} ({hop.address})"))
            self._connections[route] = connection
            self._exit_stack.callback(connection.close)
        return self._connections[route]

    def _open_transport(self, hop: Hop, jump_host: SshConnection | None, label: str) -> Transport:
        with ExitStack() as on_failure:
            try:
                transport = on_failure.enter_context(Transport(_open_socket(hop, jump_host)))
                self._sort_key_types(transport, hop)
                transport.start_client(timeout=CONNECT_TIMEOUT_S)
                self._verify_host_key(transport.get_remote_server_key(), hop, label)
                self._authenticate_user(transport, hop, label)
            except (OSError, EOFError, SSHException) as error:
                cause = str(error) or "the connection was closed"
                raise UnreachableError(f"SSH to {label}, port {hop.port}, failed: {cause}.") from None
            transport.set_keepalive(KEEPALIVE_INTERVAL_S)
            on_failure.pop_all()
        return transport

    def _sort_key_types(self, transport: Transport, hop: Hop) -> None:
        """Negotiate the types of the pinned keys first, so that the server presents one of those."""
        pinned_types = {key.split()[0] for key in self._known_hosts.get_keys(hop.alias)}
        if "ssh-rsa" in pinned_types:
            pinned_types |= {"rsa-sha2-512", "rsa-sha2-256"}
        options = transport.get_security_options()
        options.key_types = sorted(options.key_types, key=lambda key_type: key_type not in pinned_types)

    def _verify_host_key(self, key: PKey, hop: Hop, label: str) -> None:
        presented_key = f"{key.get_name()} {key.get_base64()}"
        pinned_keys = self._known_hosts.get_keys(hop.alias)
        if not pinned_keys and self._log:
            self._known_hosts.pin_keys(hop.alias, [presented_key])
            self._log(f"note: Cannot verify the host key of {label}: it is pinned on first use.")
        elif not pinned_keys:
            raise ClusterError(f"No host key of {label} has been pinned yet. Run `bench provision` again.")
        elif presented_key not in pinned_keys:
            removal = f"`ssh-keygen -R {hop.alias} -f '{self._known_hosts.path}'`"
            if hop.keys:
                removal += " and from your own known_hosts"
            raise ClusterError(
                f"The host key of {label} has changed, to {key.fingerprint}, so nothing was sent to it. "
                "The machine was rebuilt, or another one has its address. If the change is expected, remove "
                f"the old key with {removal}, and provision again."
            )

    def _authenticate_user(self, transport: Transport, hop: Hop, label: str) -> None:
        for key in self._iter_private_keys(hop):
            with suppress(AuthenticationException):
                transport.auth_publickey(hop.user, key)
            if transport.is_authenticated():
                return
            if not transport.is_active():  # paramiko reports a dropped connection as a rejected key
                raise EOFError
        if hop.keys:
            advice = "Set `key` to your private key; one with a passphrase must be in ssh-agent."
        else:
            advice = "If the image has another default user, set `user` to that name."
        raise LoginRefusedError(f"{label} rejected the SSH key for the user {hop.user}. {advice}")

    def _iter_private_keys(self, hop: Hop) -> Iterator[PKey]:
        for path in hop.keys or [self._directory.key_path]:
            # Skip a key file that is missing, unsupported or encrypted.
            with suppress(OSError, TypeError, ValueError, SSHException, UnknownKeyType):
                yield PKey.from_path(path)
        if hop.keys:
            with closing(Agent()) as agent:
                yield from agent.get_keys()


def _open_socket(hop: Hop, jump_host: SshConnection | None) -> socket.socket:
    if jump_host:
        return jump_host.open_tunnel(hop.address, hop.port, CONNECT_TIMEOUT_S)  # type: ignore[return-value]
    tcp_socket = socket.create_connection((hop.address, hop.port), CONNECT_TIMEOUT_S)
    tcp_socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if sys.platform == "linux":  # by default, Linux retransmits on a dead connection for 15 minutes
        tcp_socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, TCP_USER_TIMEOUT_S * 1000)
    return tcp_socket
