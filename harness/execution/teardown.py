"""The Python API behind `bench teardown`: selects the clusters, and calls `fetch_and_tear_down` for each."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from harness.config.cluster_file import read_cluster_file
from harness.execution.cluster_lease import fetch_and_tear_down
from harness.execution.listener import TeardownListener
from infra.discovery import ClusterDiscovery, find_resources
from infra.errors import ClusterError, PreconditionError
from infra.resources import CloudSelector, ClusterResources
from infra.state import ClusterStateDirectory, is_valid_cluster_name
from workloads.errors import InputError


@dataclass(frozen=True)
class Teardown:
    """The options of a teardown. Its methods raise ClusterError if a selected cluster may remain."""

    selector: CloudSelector = field(default_factory=CloudSelector)
    expired_only: bool = False
    dry_run: bool = False
    force: bool = False  # see `fetch_and_tear_down`
    listener: TeardownListener = field(default_factory=TeardownListener)

    def delete_named(self, name_or_file: str) -> None:
        """Tear down the cluster with this name, or the one that this cluster file describes."""
        is_file = Path(name_or_file).is_file() and not is_valid_cluster_name(name_or_file)
        spec = read_cluster_file(Path(name_or_file)) if is_file else None
        directory = ClusterStateDirectory(spec.name if spec else name_or_file)
        with self._acquire_lock(directory):
            resources = find_resources(directory, spec, self.selector, self.listener.on_message)
            if not resources.descriptions and not directory.load_state():
                self._report_other_clusters()
            if self._is_selected(resources):
                self._delete_cluster(resources, directory)
            else:
                self.listener.on_unexpired(resources)

    def delete_discovered(self) -> int:
        """Tear down the only cluster, or all expired ones, and return their count.

        Without `expired_only`, raise InputError if there may be more than one cluster.
        """
        discovery = ClusterDiscovery(self.selector, self.listener.on_message)
        clusters = list(filter(self._is_selected, discovery.list_clusters()))
        errors = list(discovery.errors)
        if not self.expired_only and (len(clusters) > 1 or errors):
            choices = [f"{resources.name}, {resources.location}" for resources in clusters]
            raise InputError("\n  ".join(["Name the cluster to tear down:", *choices, *errors]))
        for resources in clusters:
            directory = ClusterStateDirectory(resources.name)
            try:
                with self._acquire_lock(directory):
                    self._delete_cluster(resources, directory)
            except (ClusterError, PreconditionError) as error:  # the other clusters must still be deleted
                errors.append(str(error))
        if errors:
            raise ClusterError("\n".join(errors))
        return len(clusters)

    def _is_selected(self, resources: ClusterResources) -> bool:
        if not self.expired_only:
            return True
        return resources.expires_at is not None and resources.expires_at <= datetime.now(UTC)

    def _delete_cluster(self, resources: ClusterResources, directory: ClusterStateDirectory) -> None:
        self.listener.on_selected(resources)
        if not self.dry_run:
            fetch_and_tear_down(resources, directory, self.listener.on_message, force=self.force)
            self.listener.on_deleted(resources)

    def _acquire_lock(self, directory: ClusterStateDirectory) -> AbstractContextManager[None]:
        return nullcontext() if self.dry_run else directory.acquire_lock("teardown")

    def _report_other_clusters(self) -> None:
        """After a mistyped name, the user must not conclude that the intended cluster is deleted."""
        discovery = ClusterDiscovery(self.selector, lambda _: None)
        if names := [resources.name for resources in discovery.list_clusters() if resources.descriptions]:
            self.listener.on_message(f"note: Your other clusters are still up: {', '.join(names)}.")
