"""`provision_cluster`: a cluster that lasts as long as a `with` block."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from os import PathLike
from pathlib import Path
from typing import Any

from harness.api.arguments import parse_cluster_spec
from harness.api.listener import CallListener
from harness.execution.cluster_lease import lease_cluster
from harness.execution.interrupts import handle_interrupts
from harness.results import CorruptResultsError
from harness.results.directory import ResultDirectory

LOSS_NOTE_PREFIX = "note: Results may be lost."  # see `ResultRecovery`

# Every result set that `run_sweep` has written in this process. A teardown checks which await a fetch.
result_directories: set[Path] = set()


@dataclass(frozen=True)
class ProvisionedCluster:
    """The value of `provision_cluster`. Pass it to `run_sweep` as `cluster`."""

    name: str
    nodes: int  # the workers
    cores_per_node: int
    master_address: str
    expires_at: datetime  # the end of its `ttl`


@contextmanager
def provision_cluster(
    spec: str | PathLike[str] | Mapping[str, Any], *, progress: bool | None = None
) -> Iterator[ProvisionedCluster]:
    """Create the cluster of `spec`, a cluster file's path or its content, and tear it down after the block.

    The teardown also follows an exception, SIGINT, SIGTERM or SIGHUP. It stops a running sweep and fetches
    its results first. `progress` prints each step; by default, that is done only in Jupyter.

    Raise InputError for an invalid `spec`, and PreconditionError if the cluster exists or cannot be created.
    Raise ClusterError if provisioning or the teardown fails, or if results that this process awaits cannot
    be fetched. If any resource remains, the exception says so and gives the command that removes it.
    """
    listener = CallListener(progress)
    cluster_file = parse_cluster_spec(spec, "spec")
    try:
        with handle_interrupts(), lease_cluster(cluster_file, _are_results_fetched, listener) as provisioned:
            state, capacity = provisioned
            yield ProvisionedCluster(
                name=state.spec.name,
                nodes=capacity.nodes,
                cores_per_node=capacity.cores_per_node,
                master_address=state.nodes[0].route[-1].address,
                expires_at=state.expires_at,
            )
    finally:
        # Only now: a warning can be configured to raise, which must not prevent the teardown.
        for message in listener.messages:
            if message.startswith(LOSS_NOTE_PREFIX) and not listener.is_visible:
                warnings.warn(message.removeprefix("note: "), RuntimeWarning, stacklevel=3)


def _are_results_fetched(cluster_name: str) -> bool:
    try:
        remote_jobs = [ResultDirectory(path).read_remote_job() for path in list(result_directories)]
    except (CorruptResultsError, OSError):
        return False
    return all(job.cluster != cluster_name for job in remote_jobs if job)
