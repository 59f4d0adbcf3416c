"""Looking up clusters in the local state directory, without network I/O.

The imports are lazy, so that a local sweep does not load paramiko, cryptography or the cluster file models.
"""

from contextlib import suppress
from typing import TYPE_CHECKING

from infra.cluster import LOCAL_CLUSTER_NAME, ReconnectableProvider
from infra.errors import PreconditionError
from infra.providers.local.provider import LocalProvider
from infra.system.files import get_cache_directory

if TYPE_CHECKING:
    from infra.state import ClusterStateDirectory


def is_known_cluster(cluster_name: str) -> bool:
    """Return whether the cluster is local or has a state file, which only a complete teardown deletes."""
    return cluster_name == LOCAL_CLUSTER_NAME or cluster_name in _list_state_directories()


def find_provider(cluster_name: str) -> ReconnectableProvider:
    """Return the provider of a cluster. Raise `PreconditionError` if it is unknown or unfinished."""
    if cluster_name == LOCAL_CLUSTER_NAME:
        return LocalProvider(get_cache_directory())
    from infra.remote.provider import ProvisionedClusterProvider

    directories = _list_state_directories()
    if cluster_name in directories and (state := directories[cluster_name].load_state()):
        return ProvisionedClusterProvider(directories[cluster_name], state)
    choices = ", ".join([LOCAL_CLUSTER_NAME, *directories])
    raise PreconditionError(f"--cluster: there is no cluster named '{cluster_name}'. Choose from: {choices}.")


def find_ephemeral_clusters(sweep_id: str) -> dict[str, bool]:
    """Map each cluster that `--provision` created for `sweep_id` to whether its provisioning finished."""
    is_provisioned_by_name = {}
    for name, directory in _list_state_directories().items():
        with suppress(PreconditionError):  # another cluster's invalid state file must not stop this sweep
            state = directory.load_state()
            if state and state.made_for == sweep_id:
                is_provisioned_by_name[name] = bool(state.nodes)
    return is_provisioned_by_name


def _list_state_directories() -> "dict[str, ClusterStateDirectory]":
    from infra.state import ClusterStateDirectory

    return {directory.name: directory for directory in ClusterStateDirectory.list_all()}
