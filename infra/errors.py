"""Exceptions raised by cluster operations, and parts of their messages."""


class PreconditionError(Exception):
    """The request cannot be served, and nothing was started. The CLI exits with status 2."""


class NameConflictError(PreconditionError):
    """Another command is creating a cluster of the same name, so its resources must not be deleted."""

    def __init__(self, cluster_name: str) -> None:
        super().__init__(
            f"Cluster {cluster_name} is being provisioned from another machine, or with another BENCH_HOME. "
            "This command created nothing."
        )


class ClusterError(Exception):
    """The cluster failed to start or stopped responding. The CLI exits with status 1."""


class DisconnectedError(ClusterError):
    """A machine is temporarily unreachable. Repeating the call opens a new connection."""


class HangupInterrupt(KeyboardInterrupt):
    """The command received SIGHUP because its terminal closed."""


def format_teardown_reminder(cluster_name: str) -> str:
    """Return the line that ends every command or exception that leaves a cluster running."""
    return f"Cluster {cluster_name} is still up. Remove it with: bench teardown {cluster_name}"


def get_last_lines(text: str, count: int = 12) -> str:
    """Return the last `count` lines of `text`, without leading and trailing whitespace."""
    return "\n".join(text.strip().splitlines()[-count:])
