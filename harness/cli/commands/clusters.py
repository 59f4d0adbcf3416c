"""The flags of the commands that manage clusters."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from harness.cli import options
from harness.cli.console import handle_errors
from harness.cli.options import expand_home, format_examples, parse_path

app = typer.Typer()


@app.command("doctor", epilog=format_examples("bench doctor", "bench doctor --cloud science"))
def doctor_command(cloud: options.CloudName = None, region: options.Region = None) -> None:
    """Check this machine and a cloud, and suggest a cluster file."""
    with handle_errors():
        from harness.cli.doctor import run_doctor
        from infra.resources import CloudSelector

        if not run_doctor(CloudSelector(cloud, region)):
            raise typer.Exit(1)


@app.command(
    "provision", epilog=format_examples("bench provision cloud.yaml --dry-run", "bench provision cloud.yaml")
)
def provision_command(
    cluster_file: Annotated[Path, Argument(metavar="CLUSTER.yaml", parser=parse_path)],
    dry_run: Annotated[
        bool, Option("--dry-run", help="Validate everything, and print what would change.")
    ] = False,
    keep_on_failure: Annotated[
        bool, Option("--keep-on-failure", help="After a failure, keep the created resources for debugging.")
    ] = False,
) -> None:
    """Create or update a cluster, and test every worker."""
    with handle_errors():
        from harness.cli.provision import run_provision

        run_provision(cluster_file, dry_run=dry_run, keep_on_failure=keep_on_failure)


@app.command(
    "status", epilog=format_examples("bench status", "bench status paper", "bench status paper --follow")
)
def status_command(
    name: Annotated[
        str | None, Argument(metavar="NAME", help="Show this cluster's nodes and resources.")
    ] = None,
    follow: Annotated[
        bool, Option("--follow", "-f", help="Show its sweep's progress. Ctrl-C only disconnects.")
    ] = False,
    cloud: options.CloudName = None,
    region: options.Region = None,
) -> None:
    """List your clusters, and when each expires."""
    with handle_errors():
        from harness.cli.status import follow_sweep, print_cluster, print_clusters
        from infra.resources import CloudSelector

        if follow:
            follow_sweep(name)
        elif name:
            print_cluster(name, CloudSelector(cloud, region))
        else:
            print_clusters(CloudSelector(cloud, region))


@app.command(
    "ssh",
    epilog=format_examples(
        "bench ssh paper", "bench ssh paper --node worker-1 -- uptime", "bench ssh paper --ui"
    ),
)
def ssh_command(
    name: options.ClusterName = None,
    command: Annotated[list[str] | None, Argument(metavar="[-- COMMAND...]", show_default=False)] = None,
    node_name: options.NodeName = "master",
    ui: Annotated[bool, Option("--ui", help="Open a tunnel to the Spark master's web UI instead.")] = False,
    port: Annotated[
        int, Option("--port", metavar="N", min=1, max=65535, help="The tunnel's local port.")
    ] = 8080,
) -> None:
    """Log in to a node, or run a command on it."""
    with handle_errors():
        from harness.cli.ssh import open_shell, open_ui_tunnel

        if ui:
            open_ui_tunnel(name, port)
        else:
            open_shell(name, node_name, command or [])


@app.command(
    "logs", epilog=format_examples("bench logs paper --follow", "bench logs paper --node worker-1 --console")
)
def logs_command(
    name: options.ClusterName = None,
    node_name: options.NodeName = "master",
    line_count: Annotated[int, Option("--lines", metavar="N", min=1, help="Print the last N lines.")] = 100,
    follow: Annotated[bool, Option("--follow", "-f", help="Keep printing new lines.")] = False,
    show_console: Annotated[
        bool, Option("--console", help="Print the server's boot log instead. Needs no SSH.")
    ] = False,
) -> None:
    """Print a node's logs: Spark daemon, runner and last executor."""
    with handle_errors():
        from harness.cli.ssh import print_console_log, print_logs

        if show_console:
            print_console_log(name, node_name, line_count)
        else:
            print_logs(name, node_name, line_count, follow=follow)


@app.command(
    "teardown",
    epilog=format_examples(
        "bench teardown paper --dry-run", "bench teardown paper", "bench teardown --expired --yes"
    ),
)
def teardown_command(
    name: Annotated[
        str | None,
        Argument(
            metavar="NAME",
            parser=expand_home,
            help="A cluster's name or its file. Optional if there is only one cluster.",
        ),
    ] = None,
    expired: Annotated[bool, Option("--expired", help="Delete only clusters whose ttl has passed.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Print what would be deleted.")] = False,
    yes: options.AssumeYes = False,
    force: Annotated[
        bool, Option("--force", help="Stop a running sweep, and delete even if results cannot be fetched.")
    ] = False,
    cloud: options.CloudName = None,
    region: options.Region = None,
) -> None:
    """Fetch a cluster's results, delete it, and verify the deletion."""
    with handle_errors():
        from harness.cli.teardown import run_teardown
        from infra.resources import CloudSelector

        selector = CloudSelector(cloud, region)
        run_teardown(name, selector, expired_only=expired, dry_run=dry_run, assume_yes=yes, force=force)
