"""Running commands over an open SSH connection."""

import select
import shlex
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from paramiko import Channel, SFTPError, SSHException, Transport

from infra.errors import ClusterError, DisconnectedError, get_last_lines

COMMAND_TIMEOUT_S = 120
OPEN_SESSION_TIMEOUT_S = 30  # the tunnel to an unreachable worker stays open, so only a timeout detects it
CHUNK_BYTES = 2**20
NO_EXIT_STATUS = -1  # paramiko's value if the server sent none


class SshConnection:
    """An authenticated connection. `name` identifies the machine in error messages."""

    def __init__(self, name: str, transport: Transport) -> None:
        self.name = name
        self._transport = transport

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        """Convert SSH and I/O errors to `DisconnectedError` for a lost connection, else to `ClusterError`."""
        try:
            yield
        except (SSHException, SFTPError, EOFError, OSError) as error:
            if isinstance(error, SSHException | EOFError | TimeoutError) or not self.is_open():
                self.close()
                raise DisconnectedError(f"The connection to {self.name} was lost.") from None
            raise ClusterError(f"{self.name}: {error}") from None

    def start_command(self, command: Sequence[object]) -> Channel:
        """Start `command`, whose arguments are shell-quoted, and return its channel."""
        with self.translate_errors():
            channel = self._transport.open_session(timeout=OPEN_SESSION_TIMEOUT_S)
            channel.settimeout(COMMAND_TIMEOUT_S)
            channel.exec_command(shlex.join(map(str, command)))
        return channel

    def open_tunnel(self, address: str, port: int, timeout_s: float) -> Channel:
        """Open a TCP connection from this machine to `address` and `port`."""
        return self._transport.open_channel("direct-tcpip", (address, port), ("", 0), timeout=timeout_s)

    def run_command(
        self,
        description: str,
        command: Sequence[object],
        stdin_chunks: Iterable[bytes] = (),
        timeout_s: float = COMMAND_TIMEOUT_S,
    ) -> str:
        """Run `command` and return its stdout. On failure, raise a `ClusterError` with `description`."""
        with self.translate_errors(), self.start_command(command) as channel:
            for chunk in stdin_chunks:
                try:
                    channel.sendall(chunk)
                except OSError:
                    if not channel.closed:
                        raise
                    break  # the command exited early, and its stderr gives the reason
            channel.shutdown_write()
            stdout, stderr = self._read_output(description, channel, timeout_s)
            if channel.exit_status == NO_EXIT_STATUS:
                raise EOFError
        if channel.exit_status:
            raise ClusterError(f"{description} failed on {self.name}:\n{get_last_lines(stderr or stdout)}")
        return stdout

    def _read_output(self, description: str, channel: Channel, timeout_s: float) -> tuple[str, str]:
        """Read stdout and stderr concurrently, because a full buffer on either blocks the command."""
        stdout = bytearray()
        stderr = bytearray()
        deadline = time.monotonic() + timeout_s
        while True:
            has_exited = channel.closed or (channel.eof_received and channel.exit_status_ready())
            while channel.recv_ready():
                stdout += channel.recv(CHUNK_BYTES)
            while channel.recv_stderr_ready():
                stderr += channel.recv_stderr(CHUNK_BYTES)
            if has_exited:
                return stdout.decode(errors="replace"), stderr.decode(errors="replace")
            if time.monotonic() > deadline:
                raise ClusterError(f"{description} timed out on {self.name} after {timeout_s:g} s.")
            if channel.eof_received:
                channel.status_event.wait(1)
            else:
                select.select([channel], [], [], 1)

    def is_open(self) -> bool:
        """Return whether the transport is still active."""
        return self._transport.is_active()

    def close(self) -> None:
        """Close the transport and all its channels."""
        self._transport.close()
