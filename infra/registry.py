"""The registry of machine providers.

To add a provider, write a module with a `ClusterSpec` subclass and a `providers.base.MachineProvider`, and
add one entry to `PROVIDERS`. The classes are imported on first use, because cloud SDKs are slow to import.
"""

from pkgutil import resolve_name
from typing import NamedTuple

from infra.spec import ClusterSpec


class ProviderEntry(NamedTuple):
    """The import paths of a provider's classes, as "module:Class"."""

    spec_class: str
    provider_class: str


# The keys are the values of `provider` in a cluster file.
PROVIDERS = {
    "openstack": ProviderEntry(
        "infra.spec:OpenStackSpec", "infra.providers.openstack.provider:OpenStackProvider"
    ),
    "hosts": ProviderEntry("infra.spec:HostsSpec", "infra.providers.hosts:HostsProvider"),
}

# Used when neither a state file nor a cluster file names the provider.
DEFAULT_PROVIDER = "openstack"


def load_spec_class(provider_name: str) -> type[ClusterSpec]:
    """Return the model of the cluster files of `provider_name`, a key of `PROVIDERS`."""
    spec_class: type[ClusterSpec] = resolve_name(PROVIDERS[provider_name].spec_class)
    return spec_class
