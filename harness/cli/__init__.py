"""The `bench` command. `commands` declares its subcommands, and the other modules implement them."""

import atexit
import gc
import sys
from io import TextIOWrapper
from typing import Annotated

import typer
from typer import Option

from harness.cli.commands import archives, clusters, data, result_sets, sweeps
from harness.cli.options import format_examples

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    epilog=format_examples(
        "bench run                             # a short sweep on this machine",
        "bench doctor                          # suggest a cluster file",
        "bench provision cloud.yaml            # create that cluster",
        "bench run scaling --cluster paper     # run a sweep on it",
        "bench teardown paper                  # fetch the results and delete it",
    ),
)
for group in (sweeps, result_sets, archives, clusters):
    app.add_typer(group.app)
app.add_typer(data.app, name="data")


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(f"sparksweep {version('sparksweep')}")
        raise typer.Exit


@app.callback()
def main(
    show_version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Print the version and exit.")
    ] = False,
) -> None:
    """Measure how workloads scale on Spark clusters, and check every answer.

    Exit status: 0 success, 1 the work failed, 2 invalid input (nothing was started), 130 interrupted.
    """
    # Garbage collection during imports and at exit would take a third of a short command's time.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # an ASCII terminal must not fail a sweep over "±"
