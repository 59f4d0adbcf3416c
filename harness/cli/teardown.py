"""`bench teardown`."""

import sys
from dataclasses import dataclass

from harness.cli.console import print_status
from harness.execution.listener import TeardownListener
from harness.execution.teardown import Teardown
from harness.formatting import format_expiry
from infra.cluster import LOCAL_CLUSTER_NAME
from infra.errors import ClusterError
from infra.resources import CloudSelector, ClusterResources
from workloads.errors import InputError


def run_teardown(
    name_or_file: str | None,
    selector: CloudSelector,
    *,
    expired_only: bool,
    dry_run: bool,
    assume_yes: bool,
    force: bool,
) -> None:
    """Tear down the named cluster. Without a name: the only cluster, or all expired ones."""
    teardown = Teardown(selector, expired_only, dry_run, force, _TerminalListener(dry_run, assume_yes))
    if name_or_file == LOCAL_CLUSTER_NAME:
        print("The local cluster lasts only as long as a sweep, so there is nothing to tear down.")
    elif name_or_file is not None:
        teardown.delete_named(name_or_file)
    elif teardown.delete_discovered() == 0:
        print("No cluster has expired." if expired_only else "No cluster was found.")


@dataclass
class _TerminalListener(TeardownListener):
    dry_run: bool
    assume_yes: bool

    def on_message(self, message: str) -> None:
        print_status(message)

    def on_selected(self, resources: ClusterResources) -> None:
        title = f"Cluster {resources.name}, {resources.location}:"
        if resources.descriptions:
            listing = "\n  ".join([title, *resources.descriptions])
        else:
            listing = f"{title} nothing was found."
        if self.dry_run:
            print(listing, "Nothing was deleted.", sep="\n")
            return
        print_status(listing)
        if resources.descriptions and not self.assume_yes:
            _confirm_deletion(resources)

    def on_unexpired(self, resources: ClusterResources) -> None:
        print(f"Cluster {resources.name} stays. It expires: {format_expiry(resources.expires_at)}.")
        print_status(f"Remove it sooner with: {resources.teardown_command}")

    def on_deleted(self, resources: ClusterResources) -> None:
        print(f"Nothing of cluster {resources.name} is left {resources.location}.")


def _confirm_deletion(resources: ClusterResources) -> None:
    if not sys.stdin.isatty():
        raise InputError("Nothing was deleted: there is no terminal to ask on. Add --yes.")
    print("Delete all of this? [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise ClusterError(f"Nothing was deleted. It stays up until you run: {resources.teardown_command}")
