"""Querying the providers for existing clusters, with or without a local state file."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from infra.cluster import LogFunction
from infra.errors import PreconditionError
from infra.providers.base import load_provider
from infra.registry import DEFAULT_PROVIDER, PROVIDERS
from infra.resources import CloudReport, CloudSelector, ClusterResources
from infra.spec import ClusterSpec
from infra.state import ClusterState, ClusterStateDirectory


def find_resources(
    directory: ClusterStateDirectory, spec: ClusterSpec | None, selector: CloudSelector, log: LogFunction
) -> ClusterResources:
    """Return a cluster's resources, located by its state file, else by `spec`, else by `selector`.

    Raises `PreconditionError` if `spec` contradicts the state file or the cluster cannot be located.
    """
    state = directory.load_state()
    if state and spec and state.spec.provider != spec.provider:
        raise PreconditionError(
            f"provider: the cluster file names {spec.provider}, but cluster {directory.name} is on "
            f"{state.spec.provider}. Pass the cluster's name instead of the file."
        )
    effective_spec = state.spec if state else spec
    provider = load_provider(effective_spec.provider if effective_spec else DEFAULT_PROVIDER)
    return provider.find_resources(directory, state, spec, selector, log)


def inspect_cloud(selector: CloudSelector) -> CloudReport | None:
    """Return what the selected or default cloud offers, or None if no cloud is configured."""
    return load_provider(DEFAULT_PROVIDER).inspect_cloud(selector)


@dataclass
class ClusterDiscovery:
    """Lists the clusters with a state file, and the user's others in their clouds and the selected one."""

    selector: CloudSelector
    log: LogFunction
    errors: list[str] = field(default_factory=list)  # why the listing may be incomplete

    def list_clusters(self) -> Iterator[ClusterResources]:
        """Yield each cluster's resources. `errors` is complete once the iterator is exhausted."""
        states = self._load_states()
        for provider_name in sorted(PROVIDERS):
            provider_states = [state for state in states if state.spec.provider == provider_name]
            provider = load_provider(provider_name)
            yield from provider.list_clusters(provider_states, self.selector, self.log, self.errors)

    def _load_states(self) -> list[ClusterState]:
        states = []
        for directory in ClusterStateDirectory.list_all():
            try:
                state = directory.load_state()
                if state and state.spec.name == directory.name:  # a copy has the original's `spec.name`
                    states.append(state)
            except PreconditionError as error:
                self.errors.append(str(error))
        return states
