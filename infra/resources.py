"""The objects that a machine provider returns: change plans, existing resources and cloud reports."""

from dataclasses import dataclass
from datetime import datetime
from typing import Protocol

from infra.cluster import Capacity
from infra.state import Account, Node


@dataclass(frozen=True)
class CloudSelector:
    """The values of --cloud and --region."""

    cloud: str | None = None
    region: str | None = None


@dataclass(frozen=True)
class TextTable:
    """A titled table for the CLI to print. The first row holds the column headers."""

    title: str
    rows: list[list[str]]


class ClusterResources(Protocol):
    """The existing resources of one cluster, as its provider reports them."""

    name: str
    location: str  # a phrase such as "in cloud science"
    teardown_command: str
    worker_count: int
    account: Account | None
    expires_at: datetime | None
    descriptions: list[str]  # one per resource that exists or may exist; empty only if nothing is left

    def may_hold_results(self) -> bool:
        """Return whether the master may have unfetched results, as far as is known without logging in."""

    def get_master(self) -> Node | None:
        """Return the master, or None if this machine has no SSH route to it."""

    def read_console(self, node_name: str) -> str:
        """Return a node's console log. Raise `PreconditionError` or `ClusterError` if there is none."""

    def validate_unattended_teardown(self) -> None:
        """Raise `PreconditionError` if the credentials may expire before an unattended `delete`."""

    def delete(self) -> None:
        """Delete all resources and confirm the deletion. Raise `ClusterError` if any remain."""


class ProvisionPlan(Protocol):
    """The changes that make a cluster's machines match its cluster file."""

    capacity: Capacity
    account: Account | None
    is_new: bool  # no resource of the cluster exists
    is_converged: bool  # there is nothing to create or delete
    touched_nodes: list[Node]  # the machines that are known so far
    login_advice: str  # appended to the error if SSH cannot connect

    def describe_changes(self) -> list[TextTable]:
        """Return the plan as tables."""

    def validate_quota(self) -> None:
        """Raise `PreconditionError` if the quota shown by `describe_changes` is insufficient."""

    def create_missing(self, expires_at: datetime) -> list[Node]:
        """Create the missing resources and return all nodes, starting with the master."""

    def delete_surplus(self) -> None:
        """Delete the resources that are no longer needed. It runs last, so a failure deletes none of them."""

    def roll_back(self) -> None:
        """Delete the resources that this plan created, and none that existed before."""

    def list_resources(self) -> ClusterResources:
        """Query the provider for the cluster's current resources."""


class CloudReport(Protocol):
    """What a cloud offers to the user, for `bench doctor`."""

    def describe_cloud(self) -> list[TextTable]:
        """Return the usable images, flavors, networks and quota as tables."""

    def find_problems(self) -> list[str]:
        """Return the reasons why no cluster can be provisioned."""

    def suggest_cluster_file(self, region: str | None) -> dict[str, object]:
        """Return the settings of a cluster file that fits the cloud. Valid only if there are no problems."""
