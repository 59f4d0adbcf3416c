"""The entry point of the `openstack` provider: which clouds to connect to for each operation."""

from collections.abc import Iterator, Sequence

from infra.cluster import LogFunction
from infra.errors import ClusterError, PreconditionError
from infra.providers.openstack.change_plan import OpenStackPlan, build_plan
from infra.providers.openstack.client import CloudClient, connect
from infra.providers.openstack.credentials import list_clouds
from infra.providers.openstack.doctor import CloudCapabilities, fetch_capabilities
from infra.providers.openstack.resources import (
    OpenStackResources,
    fetch_all_clusters,
    fetch_cluster_resources,
)
from infra.resources import CloudSelector
from infra.spec import OpenStackSpec
from infra.ssh.known_hosts import KnownHosts
from infra.state import Account, ClusterState, ClusterStateDirectory, describe_known_clusters


class OpenStackProvider:
    """Implements `MachineProvider` with the servers of an OpenStack project."""

    def plan_changes(
        self,
        spec: OpenStackSpec,
        directory: ClusterStateDirectory,
        previous_state: ClusterState | None,
        known_hosts: KnownHosts,
        log: LogFunction,
        *,
        unattended_teardown: bool = False,
    ) -> OpenStackPlan:
        """Validate `spec`, and return the changes that make the project match it."""
        return build_plan(
            spec, directory, previous_state, known_hosts, log, unattended_teardown=unattended_teardown
        )

    def find_resources(
        self,
        directory: ClusterStateDirectory,
        state: ClusterState | None,
        spec: OpenStackSpec | None,
        selector: CloudSelector,
        log: LogFunction,
    ) -> OpenStackResources:
        """List a cluster's resources in the cloud that `selector`, `spec` or `state` names, in that order.

        Raise `PreconditionError` where an empty result could mean the wrong account or region.
        """
        if spec:
            selector = CloudSelector(selector.cloud or spec.cloud, selector.region or spec.region)
        try:
            client = _connect_cloud(selector, state.account if state else None)
        except PreconditionError as error:
            if state or spec or selector.cloud:
                raise
            raise PreconditionError(
                f"There is no record of a cluster {directory.name}. {describe_known_clusters()}\n{error}"
            ) from None
        if state:
            client.validate_account(state)
        resources = fetch_cluster_resources(client, directory.name, log)
        if client.other_regions and not (resources.descriptions or state or selector.region):
            raise PreconditionError(
                f"There is no cluster {directory.name} {resources.location}. It may be in another region, "
                f"which --region names: {', '.join(client.other_regions)}."
            )
        return resources

    def list_clusters(
        self, states: Sequence[ClusterState], selector: CloudSelector, log: LogFunction, errors: list[str]
    ) -> Iterator[OpenStackResources]:
        """Yield the user's clusters in the accounts of `states` and in the default cloud.

        A cloud that cannot be listed adds a message to `errors`. With `selector.cloud`, only that cloud is
        listed, and its failure is raised.
        """
        try:
            cloud_names, default_cloud = list_clouds()
        except PreconditionError as error:
            errors.append(str(error))
            return
        states_by_account: dict[Account, list[ClusterState]] = {}
        for state in states:
            if state.account:
                states_by_account.setdefault(state.account, []).append(state)
        listed_accounts: set[Account] = set()

        def get_cluster_names(account: Account) -> list[str]:
            return [state.spec.name for state in states_by_account.get(account, [])]

        def list_account(client: CloudClient) -> list[OpenStackResources]:
            if client.account in listed_accounts:
                return []
            listed_accounts.add(client.account)
            if client.other_regions and not selector.region:
                other_regions = ", ".join(client.other_regions)
                log(f"note: Searching {client.name}. With --cloud, --region names another: {other_regions}.")
            return fetch_all_clusters(client, get_cluster_names(client.account), log, errors)

        if selector.cloud:
            yield from list_account(connect(selector.cloud, selector.region))
            return
        for account, account_states in states_by_account.items():
            try:
                client = connect(account.cloud, account.region)
                client.validate_account(account_states[0])
                yield from list_account(client)
            except (PreconditionError, ClusterError) as error:
                errors.append(f"{', '.join(get_cluster_names(account))}: {error}")
        if default_cloud:
            try:
                yield from list_account(connect(selector.cloud, selector.region))
            except (PreconditionError, ClusterError) as error:
                errors.append(f"{default_cloud}: {error}")
        searched_clouds = {default_cloud, *(account.cloud for account in states_by_account)}
        skipped_clouds = sorted(set(cloud_names) - searched_clouds)
        if skipped_clouds:
            log(f"note: These clouds were not searched; --cloud selects one: {', '.join(skipped_clouds)}.")

    def inspect_cloud(self, selector: CloudSelector) -> CloudCapabilities | None:
        """Return what the selected cloud provides, or None if no cloud is selected or configured."""
        if not selector.cloud and list_clouds() == ([], None):
            return None
        return fetch_capabilities(connect(selector.cloud, selector.region))


def _connect_cloud(selector: CloudSelector, account: Account | None) -> CloudClient:
    if account:
        return connect(selector.cloud or account.cloud, selector.region or account.region)
    return connect(selector.cloud, selector.region)
