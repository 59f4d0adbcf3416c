"""What exists of a cluster in a cloud, for `bench status`, `bench logs` and `bench teardown`."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from infra.cluster import LogFunction
from infra.errors import ClusterError, PreconditionError
from infra.providers.openstack.boot import is_from_first_boot, read_console_log
from infra.providers.openstack.client import CloudClient
from infra.providers.openstack.deletion import delete_resources
from infra.providers.openstack.inventory import (
    CloudResource,
    IncompleteListingError,
    ListingErrors,
    ResourceType,
    describe_listing_errors,
    index_by_role,
    list_all_owned,
    list_owned,
)
from infra.remote.console import parse_unfetched_count
from infra.spec import BASELINE, MASTER
from infra.state import Account, ClusterStateDirectory, Node

MIN_AGE_FOR_RESULTS = timedelta(minutes=1)  # a newer server cannot have installed Spark and run a sweep


class OpenStackResources:
    """Implements `ClusterResources` for the cluster `name`, from a listing that may include others."""

    def __init__(
        self,
        client: CloudClient,
        name: str,
        resources: Iterable[CloudResource],
        listing_errors: ListingErrors,
        log: LogFunction,
    ) -> None:
        resources = [resource for resource in resources if resource.cluster_name == name]
        self._client = client
        self._log = log
        self._servers = index_by_role(resources, ResourceType.SERVER)
        self.name = name
        self.location = f"in cloud {client.name}"
        self.teardown_command = format_teardown_command(client, name)
        self.account: Account | None = client.account
        self.descriptions = [*map(str, resources), *describe_listing_errors(listing_errors)]
        self.worker_count = len(self._servers.keys() - {MASTER, BASELINE})
        # Only the master's tag is updated when the ttl changes.
        masters = [resource for resource in resources if resource.key == (ResourceType.SERVER, MASTER)]
        expiry_times = (resource.expires_at for resource in masters or resources)
        self.expires_at = max(filter(None, expiry_times), default=None)

    def may_hold_results(self) -> bool:
        """Return whether the master may have unfetched results, judging by its console log or its age."""
        master = self._servers.get(MASTER)
        if master is None or not master.launched_at:
            return False
        console = read_console_log(self._client, master.id)
        if not console:
            # Nova omits the time zone.
            launched_at = datetime.fromisoformat(master.launched_at).replace(tzinfo=UTC)
            return datetime.now(UTC) - launched_at > MIN_AGE_FOR_RESULTS
        unfetched_count = parse_unfetched_count(console)
        if unfetched_count is None:
            return not is_from_first_boot(console)
        return unfetched_count > 0

    def get_master(self) -> Node | None:
        """Return the master from this machine's state file, if that describes the same server."""
        state = ClusterStateDirectory(self.name).load_state()
        if not state or not state.nodes or MASTER not in self._servers:
            return None
        master = state.nodes[0]
        return master if master.route[-1].alias == self._servers[MASTER].id else None

    def validate_unattended_teardown(self) -> None:
        """Raise `PreconditionError` if the login may expire before an unattended `delete`."""
        try:
            self._client.validate_login_until(self.expires_at or datetime.now(UTC))
        except PreconditionError as error:
            error.add_note(f"Or fetch the results and remove the cluster now: {self.teardown_command}")
            raise

    def delete(self) -> None:
        """Delete all of the cluster's resources. Raise `ClusterError` if any may remain."""
        delete_resources(self._client, self.name, lambda _: True, self._log)

    def read_console(self, node_name: str) -> str:
        """Return the console log of a node's server."""
        if node_name not in self._servers:
            raise PreconditionError(
                f"--node: there is no server for '{node_name}'. There are: {', '.join(self._servers)}."
            )
        console = read_console_log(self._client, self._servers[node_name].id)
        if console is None:
            raise ClusterError("This cloud offers no console log.")
        return console


def fetch_cluster_resources(client: CloudClient, cluster_name: str, log: LogFunction) -> OpenStackResources:
    """List one cluster's resources. Raise `ClusterError` if its servers cannot be listed."""
    resources, listing_errors = list_all_owned(client, cluster_name)
    return OpenStackResources(client, cluster_name, resources, listing_errors, log)


def fetch_all_clusters(
    client: CloudClient, known_names: Iterable[str], log: LogFunction, errors: list[str]
) -> list[OpenStackResources]:
    """List this user's clusters by name. Those in `known_names` are included even if they are empty.

    If a Nova cell is down, add that to `errors`, and omit the clusters that may have a server in it.
    """
    try:
        resources, listing_errors = list_all_owned(client)
    except IncompleteListingError as error:
        errors.append(str(error))
        return _fetch_unaffected_clusters(client, known_names, log)
    if not resources:
        # An empty result is unreliable if a listing failed. Cinder is exempt: most clusters have no volumes.
        for resource_type, message in listing_errors.items():
            if resource_type != ResourceType.VOLUME:
                raise ClusterError(message)
    names = {*known_names, *(resource.cluster_name for resource in resources)}
    return [OpenStackResources(client, name, resources, listing_errors, log) for name in sorted(names)]


def _fetch_unaffected_clusters(
    client: CloudClient, known_names: Iterable[str], log: LogFunction
) -> list[OpenStackResources]:
    """List each cluster separately, so that a down cell does not keep the others billed past their ttl."""
    # A cluster's key pair is created first and deleted last.
    names = {*known_names, *(key_pair.cluster_name for key_pair in list_owned(client, ResourceType.KEY_PAIR))}
    clusters = []
    for name in sorted(names):
        with suppress(IncompleteListingError):
            clusters.append(fetch_cluster_resources(client, name, log))
    return clusters


def format_teardown_command(client: CloudClient, cluster_name: str) -> str:
    """Return a `bench teardown` command that finds the cluster without its state directory."""
    command = f"bench teardown {cluster_name}"
    if client.account.cloud:
        command += f" --cloud {client.account.cloud}"
    if client.other_regions and client.account.region:
        command += f" --region {client.account.region}"
    return command
