"""The protocol of a provider of machines. Installing Spark and running sweeps are common to all providers."""

from collections.abc import Iterator, Sequence
from pkgutil import resolve_name
from typing import Any, Protocol, TypeVar

from infra.cluster import LogFunction
from infra.registry import PROVIDERS
from infra.resources import CloudReport, CloudSelector, ClusterResources, ProvisionPlan
from infra.spec import ClusterSpec
from infra.ssh.known_hosts import KnownHosts
from infra.state import ClusterState, ClusterStateDirectory

SpecT_contra = TypeVar("SpecT_contra", bound=ClusterSpec, contravariant=True)


class MachineProvider(Protocol[SpecT_contra]):
    """Plans, finds and lists clusters. The constructor takes no arguments and does no I/O.

    No method changes a resource. They raise `PreconditionError` for an invalid request or credentials, and
    `ClusterError` if the provider fails. `infra.providers.hosts` is the shortest implementation.
    """

    def plan_changes(
        self,
        spec: SpecT_contra,
        directory: ClusterStateDirectory,
        previous_state: ClusterState | None,
        known_hosts: KnownHosts,
        log: LogFunction,
        *,
        unattended_teardown: bool = False,
    ) -> ProvisionPlan:
        """Validate `spec` and return the changes that make the machines match it.

        With `unattended_teardown`, the credentials must also remain valid until the `ttl` ends.
        """

    def find_resources(
        self,
        directory: ClusterStateDirectory,
        state: ClusterState | None,
        spec: SpecT_contra | None,
        selector: CloudSelector,
        log: LogFunction,
    ) -> ClusterResources:
        """Return the resources of one cluster. Only `DEFAULT_PROVIDER` gets neither `state` nor `spec`."""

    def list_clusters(
        self, states: Sequence[ClusterState], selector: CloudSelector, log: LogFunction, errors: list[str]
    ) -> Iterator[ClusterResources]:
        """Yield the clusters in `states`, which are this provider's, and the user's other clusters.

        If part of the listing fails, append the reason to `errors` and continue.
        """

    def inspect_cloud(self, selector: CloudSelector) -> CloudReport | None:
        """Return what the selected cloud offers, or None if no cloud is configured."""


def load_provider(provider_name: str) -> MachineProvider[Any]:
    """Import and instantiate the provider registered as `provider_name`."""
    provider: MachineProvider[Any] = resolve_name(PROVIDERS[provider_name].provider_class)()
    return provider
