"""Provisioning a cluster from its file, and verifying that it can run a job."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from harness.config.cluster_file import read_cluster_file
from harness.execution.upload import upload_code
from harness.runner.job import Deployment
from infra.cluster import Capacity, Cluster, LogFunction
from infra.provisioning import prepare_provisioning
from infra.resources import ProvisionPlan, TextTable
from infra.state import ClusterState, ClusterStateDirectory


@dataclass(frozen=True)
class ProvisionResult:
    """What `provision_cluster` did, or on a dry run would do."""

    capacity: Capacity
    has_changes: bool  # a dry run knows only of machines, and not of their software
    state: ClusterState | None  # None after a dry run


def provision_cluster(
    cluster_file: Path,
    *,
    log: LogFunction,
    show_table: Callable[[TextTable], None],
    dry_run: bool = False,
    keep_on_failure: bool = False,
) -> ProvisionResult:
    """Make a persistent cluster match `cluster_file`. `show_table` receives the planned changes first.

    After a failure, the resources that this call created are deleted, unless `keep_on_failure`.
    """
    spec = read_cluster_file(cluster_file)
    directory = ClusterStateDirectory(spec.name)
    with nullcontext() if dry_run else directory.acquire_lock("provision"):
        provisioner = prepare_provisioning(spec, directory, log)
        review_provision_plan(provisioner.plan, show_table)
        state = None if dry_run else provisioner.apply_plan(run_smoke_test, keep_on_failure=keep_on_failure)
    has_changes = not provisioner.plan.is_converged or provisioner.change_count > 0
    return ProvisionResult(provisioner.plan.capacity, has_changes, state)


def review_provision_plan(plan: ProvisionPlan, show_table: Callable[[TextTable], None]) -> None:
    """Show the planned changes, then raise PreconditionError if the quota that they list is too small."""
    for table in plan.describe_changes():
        show_table(table)
    plan.validate_quota()


def run_smoke_test(cluster: Cluster) -> None:
    """Run a Spark job on every worker. Raise ClusterError if one fails."""
    topology = cluster.topology
    deployment = Deployment(topology=topology, code_directory=upload_code(cluster), class_archive=None)
    targets = ["cluster"] if topology.baseline in topology.workers else ["cluster", "baseline"]
    for target in targets:
        cluster.master.run_module(
            "harness.runner.smoke_test", deployment.model_dump_json(), target, env=deployment.environment
        )
