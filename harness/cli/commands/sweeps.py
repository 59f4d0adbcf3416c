"""The flags of `bench run`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from harness.cli import options
from harness.cli.console import handle_errors
from harness.cli.options import format_examples, parse_path

app = typer.Typer()


@app.command(
    "run",
    epilog=format_examples(
        "bench run scaling --dry-run",
        "bench run --workload kmeans --data indian-pines -p k=16 --nodes 1-2",
        "bench run plan.yaml --cluster paper --out results/paper",
        "bench run plan.yaml --provision cloud.yaml",
        "bench run --resume results/paper --runs 100",
    ),
)
def run_command(
    context: typer.Context,
    plan: Annotated[
        str | None,
        Argument(metavar="PLAN", help="A YAML file, or a built-in plan: quick (the default), scaling..."),
    ] = None,
    cluster_name: options.SweepCluster = None,
    cluster_file: options.SweepClusterFile = None,
    nodes: Annotated[
        str | None, Option("--nodes", metavar="1-4", help="Node counts for the Spark engines.")
    ] = None,
    cores: Annotated[
        str | None, Option("--cores", metavar="1,2", help="Core counts for the single-worker engines.")
    ] = None,
    runs: Annotated[int | None, Option("--runs", metavar="N", help="Timed runs of each cell.")] = None,
    precision: Annotated[
        str | None,
        Option(
            "--precision", metavar="2%", help="Make only the runs that this precision of the means needs."
        ),
    ] = None,
    rounds: Annotated[
        int | None,
        Option("--rounds", metavar="N", help="Spark applications that each cell's runs are split between."),
    ] = None,
    warmups: Annotated[
        str | None,
        Option(
            "--warmups",
            metavar="N|auto",
            help="Uncounted runs at the start of each round. Default: until the times are steady.",
        ),
    ] = None,
    seed: Annotated[
        int | None, Option("--seed", metavar="N", help="Determines the runs' seeds and order.")
    ] = None,
    engines: Annotated[
        list[str] | None,
        Option(
            "--engine", metavar="E", help="spark-reference, spark-tuned, reference or tuned. May be repeated."
        ),
    ] = None,
    workload: Annotated[
        str | None,
        Option(
            "--workload",
            metavar="W",
            help="Instead of a plan: kmeans, svd-denoise, span, another built-in workload, or FILE.py.",
        ),
    ] = None,
    requirements: Annotated[
        list[str] | None,
        Option(
            "--require",
            metavar="PACKAGE",
            help="Install a specifier, local package or requirements.txt for the sweep. May be repeated.",
        ),
    ] = None,
    data: Annotated[str | None, Option("--data", metavar="NAME_OR_PATH", help="Run on this data.")] = None,
    labels: options.Labels = None,
    kind: options.Kind = None,
    drop_bands: options.DropBands = None,
    nodata: options.NoData = None,
    fill: options.Fill = None,
    labelled_only: options.LabelledOnly = None,
    every: options.Every = None,
    first: options.First = None,
    standardise: options.Standardise = None,
    stand_in: Annotated[
        bool, Option("--stand-in", help="Use the plan's small substitute data sets, which need no download.")
    ] = False,
    params: Annotated[
        list[str] | None,
        Option("-p", "--param", metavar="KEY=VALUE", help="A workload parameter, in YAML. May be repeated."),
    ] = None,
    output_directory: Annotated[
        Path | None,
        Option(
            "--out",
            metavar="DIR",
            parser=parse_path,
            help="A new directory for the results. Default: results/PLAN-TIME.",
        ),
    ] = None,
    timeout: Annotated[
        float | None, Option("--timeout", metavar="SECONDS", help="The timeout of one fit and predict.")
    ] = None,
    resume_directory: Annotated[
        Path | None,
        Option(
            "--resume",
            metavar="DIR",
            parser=parse_path,
            help="Continue this result set. A larger --runs extends it.",
        ),
    ] = None,
    detach: Annotated[
        bool, Option("--detach", help="Start the sweep on the cluster, and exit while it runs.")
    ] = False,
    estimate: Annotated[
        bool, Option("--estimate", help="Make pilot runs, and print the projected time and node-hours.")
    ] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Print the cells, and start nothing.")] = False,
) -> None:
    """Run a sweep, check every answer, and write a result set."""
    with handle_errors():
        from harness.cli.run import run_sweep
        from harness.execution.cluster_lease import ClusterLease
        from harness.planning.request import RunOptions

        run_options = RunOptions(
            plan=plan,
            workload=workload,
            data=data,
            labels=labels,
            kind=kind,
            params=params or [],
            engines=engines or [],
            nodes=nodes,
            cores=cores,
            runs=runs,
            seed=seed,
            warmups=warmups,
            timeout=timeout,
            precision=precision,
            requirements=requirements or [],
            selection=options.collect_selection(context.params),
            stand_in=stand_in,
            rounds=rounds,
        )
        is_successful = run_sweep(
            run_options,
            ClusterLease(cluster_name, cluster_file, detach),
            output_directory=output_directory,
            resume_directory=resume_directory,
            estimate=estimate,
            dry_run=dry_run,
        )
        if not is_successful:
            raise typer.Exit(1)
