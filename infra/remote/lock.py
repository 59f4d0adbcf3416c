"""A cluster lock that is stored on the master, so that it excludes commands from every machine.

A command holds the lock while its connection is alive. A running sweep also counts as holding it.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from paramiko import Channel

from infra.errors import PreconditionError
from infra.remote import paths
from infra.ssh.connection import SshConnection
from infra.system.files import describe_lock_holder

RENEWAL_INTERVAL_S = 15
LEASE_TIMEOUT_S = 90  # releases the lock if the connection dies without closing

LOCK_SCRIPT = f"""
exec 9>>{paths.LOCK_FILE}
flock --wait 3 9 || {{ echo "held $(cat {paths.LOCK_FILE})"; exit; }}
[ -z "$(ls {paths.RUNNING_DIRECTORY} 2>/dev/null)" ] || {{ echo "running $(cat {paths.LOCK_FILE})"; exit; }}
printf %s "$1" >{paths.LOCK_FILE}
echo acquired
while read -r -t {LEASE_TIMEOUT_S}; do :; done
"""


@contextmanager
def acquire_cluster_lock(master: SshConnection, cluster_name: str, command: str) -> Iterator[None]:
    """Hold the lock for `bench COMMAND`. Raise `PreconditionError` if a command or a sweep holds it."""
    lock_command = ["sudo", "-n", "bash", "-c", LOCK_SCRIPT, "bash", describe_lock_holder(command)]
    channel = master.start_command(lock_command)
    released = threading.Event()
    try:
        with master.translate_errors():
            status, _, holder = channel.makefile().readline().strip().partition(" ")
            if not status:
                raise OSError(channel.makefile_stderr().readline().strip() or "it could not be locked")
        if status == "running":
            raise PreconditionError(
                f"A sweep is still running on cluster {cluster_name}, started by {holder}. "
                f"`bench status {cluster_name} --follow` shows its progress and how to stop it."
            )
        if status == "held":
            raise PreconditionError(
                f"Cluster {cluster_name} is in use by {holder}. Wait for that, or stop it."
            )
        threading.Thread(target=_renew_lease, args=(channel, released), daemon=True).start()
        yield
    finally:
        released.set()
        with suppress(OSError, EOFError):
            channel.close()


def _renew_lease(channel: Channel, released: threading.Event) -> None:
    with suppress(OSError, EOFError):
        while not released.wait(RENEWAL_INTERVAL_S):
            channel.sendall(b"\n")
