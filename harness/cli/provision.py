"""`bench provision`."""

from pathlib import Path

from harness.cli.console import format_titled_table, print_status
from harness.execution.provisioning import provision_cluster
from harness.formatting import format_expiry
from infra.resources import TextTable


def run_provision(cluster_file: Path, *, dry_run: bool, keep_on_failure: bool) -> None:
    """Provision the cluster of `cluster_file`, and print how to use and remove it."""

    def print_table(table: TextTable) -> None:
        text = format_titled_table(table.title, table.rows)
        if dry_run:  # the planned changes are then the command's result
            print(text)
        else:
            print_status(text)

    result = provision_cluster(
        cluster_file,
        log=print_status,
        show_table=print_table,
        dry_run=dry_run,
        keep_on_failure=keep_on_failure,
    )
    state = result.state
    if state is None:
        print("Nothing was changed." if result.has_changes else "No machine would be added or removed.")
        return
    name = state.spec.name
    outcome = "is ready" if result.has_changes else "is ready, and nothing had to change"
    master_address = state.nodes[0].route[-1].address
    workers = f"{result.capacity.nodes} x {result.capacity.cores_per_node} cores"
    print(f"Cluster {name} {outcome}: a master at {master_address} and {workers}.")
    print(f"Expires:  {format_expiry(state.expires_at)}. Only a teardown deletes it.")
    print(f"Run:      bench run --cluster {name}")
    print(f"Remove:   bench teardown {name}")
