"""The flags of `bench data`."""

from typing import Annotated

import typer
from typer import Argument, Option

from harness.cli import options
from harness.cli.console import handle_errors
from harness.cli.options import format_examples

app = typer.Typer(
    help="Describe, list and fetch data sets.",
    no_args_is_help=True,
    rich_markup_mode=None,
    epilog=format_examples("bench data list", "bench data fetch salinas", "bench data info salinas"),
)


@app.command(
    "info",
    epilog=format_examples(
        "bench data info indian-pines", "bench data info scene.tif --drop-bands 1-3 --json"
    ),
)
def data_info_command(
    context: typer.Context,
    data: Annotated[str, Argument(metavar="NAME_OR_PATH")],
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
    labels: options.Labels = None,
    kind: options.Kind = None,
    drop_bands: options.DropBands = None,
    nodata: options.NoData = None,
    fill: options.Fill = None,
    labelled_only: options.LabelledOnly = None,
    every: options.Every = None,
    first: options.First = None,
    standardise: options.Standardise = None,
) -> None:
    """Describe a data set, as stored and as workloads receive it."""
    with handle_errors():
        from harness.cli.data_info import print_data_info

        print_data_info(data, labels, kind, options.collect_selection(context.params), as_json=as_json)


@app.command("list")
def data_list_command() -> None:
    """List the named data sets."""
    with handle_errors():
        from harness.cli.datasets import print_datasets

        print_datasets()


@app.command("fetch")
def data_fetch_command(name: Annotated[str, Argument(metavar="NAME")]) -> None:
    """Download a named data set, and verify its checksum."""
    with handle_errors():
        from harness.cli.datasets import fetch_dataset

        fetch_dataset(name)
