"""The protocol between the workers and the master, which is both a lock and the network benchmark.

The master serves one connection at a time, in order of arrival. A worker takes one sample of each metric
while it is served, and then reconnects. So workers that share a hypervisor do not compete, and their samples
are interleaved in time, which keeps a brief disturbance from affecting all samples of one worker.

Usage, on the master: `network ADDRESS PORT TOKEN CONNECTION_COUNT`.
"""

import socket
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

PORT = 7080
ACKNOWLEDGEMENT = b"\x06"
CHUNK_BYTES = 2**18
MAX_SAMPLE_BYTES = 32 * 2**20
SAMPLE_DURATION_S = 0.05
START_TIMEOUT_S = 15  # for the peer's process to start
SERVER_TIMEOUT_S = 15  # for a connected worker to send data
QUEUE_TIMEOUT_S = 60


def serve_workers(listener: socket.socket, token: str, connection_count: int) -> None:
    """Return after `connection_count` connections, or when the remaining workers do not connect."""
    listener.settimeout(START_TIMEOUT_S)
    while connection_count:
        try:
            connection, _ = listener.accept()
        except TimeoutError:
            return
        with connection, suppress(OSError):  # one lost worker must not affect the others
            connection.settimeout(SERVER_TIMEOUT_S)
            if connection.recv(len(token)) == token.encode():
                connection_count -= 1
                connection.sendall(ACKNOWLEDGEMENT)
                _discard_payload(connection)
                connection.sendall(ACKNOWLEDGEMENT)


def _discard_payload(connection: socket.socket) -> None:
    buffer = bytearray(CHUNK_BYTES)
    total_bytes = 0
    while total_bytes <= MAX_SAMPLE_BYTES and (byte_count := connection.recv_into(buffer)):
        total_bytes += byte_count


@contextmanager
def acquire_connection(address: str, port: int, token: str, *, is_first: bool) -> Iterator[socket.socket]:
    """Block until the master serves this worker. Only the first connection waits for it to listen."""
    deadline = time.monotonic() + START_TIMEOUT_S
    while True:
        try:
            connection = socket.create_connection((address, port), START_TIMEOUT_S)
            break
        except ConnectionRefusedError:
            if not is_first or time.monotonic() > deadline:
                raise
            time.sleep(0.1)
    with connection:
        connection.settimeout(QUEUE_TIMEOUT_S)
        connection.sendall(token.encode())
        _receive_acknowledgement(connection)
        yield connection


def measure_network_mb_per_s(connection: socket.socket) -> float:
    """Send data and time it until the master acknowledges all bytes. This ends the connection."""
    chunk = bytes(CHUNK_BYTES)
    sent_bytes = 0
    start = time.perf_counter()
    while not sent_bytes or (
        sent_bytes < MAX_SAMPLE_BYTES and time.perf_counter() - start < SAMPLE_DURATION_S
    ):
        connection.sendall(chunk)
        sent_bytes += CHUNK_BYTES
    connection.shutdown(socket.SHUT_WR)
    _receive_acknowledgement(connection)
    return sent_bytes / (time.perf_counter() - start) / 1e6


def _receive_acknowledgement(connection: socket.socket) -> None:
    if connection.recv(1) != ACKNOWLEDGEMENT:
        raise ConnectionError("the master did not acknowledge")


if __name__ == "__main__":
    try:
        with socket.create_server((sys.argv[1], int(sys.argv[2]))) as server_socket:
            serve_workers(server_socket, sys.argv[3], int(sys.argv[4]))
    except OSError as error:
        sys.exit(f"Cannot listen on {sys.argv[1]}:{sys.argv[2]}: {error}")
