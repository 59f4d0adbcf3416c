"""The flags of the commands that read result sets."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from harness.cli.console import handle_errors
from harness.cli.options import format_examples, parse_path

app = typer.Typer()


@app.command(
    "report",
    epilog=format_examples("bench report results/paper", "bench report results/old results/new --out both"),
)
def report_command(
    directories: Annotated[list[Path], Argument(metavar="DIR...", parser=parse_path)],
    output_directory: Annotated[
        Path | None,
        Option(
            "--out",
            metavar="DIR",
            parser=parse_path,
            help="Default: the result set itself, or report-TIME for several.",
        ),
    ] = None,
    case_names: Annotated[
        list[str] | None,
        Option("--case", metavar="NAME", help="Plot this case instead of the first cases. May be repeated."),
    ] = None,
) -> None:
    """Write the report of one result set, or of several side by side."""
    with handle_errors():
        from harness.cli.results import run_report

        run_report(directories, output_directory, case_names or [])


@app.command(
    "compare",
    epilog=format_examples(
        "bench compare results/old results/new",
        "bench compare results/old results/new --fail-slower 5%",
        "bench compare results/sweep --old pines-k=8 --new pines-k=16",
        "bench compare results/small results/large --old 4x2 --new 2x4",
    ),
)
def compare_command(
    old_directory: Annotated[Path, Argument(metavar="OLD", parser=parse_path)],
    new_directory: Annotated[
        Path | None,
        Argument(metavar="[NEW]", parser=parse_path, help="Default: OLD, to compare cells of one sweep."),
    ] = None,
    fail_slower: Annotated[
        str | None,
        Option(
            "--fail-slower", metavar="5%", help="Exit 1 if a cell is significantly slower, by more than this."
        ),
    ] = None,
    old_selectors: Annotated[
        list[str] | None,
        Option(
            "--old",
            metavar="SELECTOR",
            help="The old cells: a case, NODESxCORES, or case=, engine=, nodes= and cores= with commas.",
        ),
    ] = None,
    new_selectors: Annotated[
        list[str] | None, Option("--new", metavar="SELECTOR", help="The new cells, in the same syntax.")
    ] = None,
) -> None:
    """Compare the times and the set-up of two result sets, or of two cases or shapes."""
    with handle_errors():
        from harness.cli.compare import run_compare

        if not run_compare(
            old_directory, new_directory, fail_slower, old_selectors or [], new_selectors or []
        ):
            raise typer.Exit(1)


@app.command(
    "trace",
    epilog=format_examples(
        "bench trace results/paper", "bench trace results/paper --case kmeans --nodes 2 --out run.json"
    ),
)
def trace_command(
    directory: Annotated[Path, Argument(metavar="DIR", parser=parse_path)],
    case: Annotated[str | None, Option("--case", metavar="NAME", help="Default: the first.")] = None,
    engine: Annotated[
        str | None, Option("--engine", metavar="E", help="Default: the case's first Spark engine.")
    ] = None,
    nodes: Annotated[int | None, Option("--nodes", metavar="N", help="Default: the largest size.")] = None,
    run: Annotated[
        int | None, Option("--run", metavar="N", help="Default: the run with the median fit time.")
    ] = None,
    output_path: Annotated[
        Path | None,
        Option("--out", metavar="FILE", parser=parse_path, help="Default: a file in DIR/traces."),
    ] = None,
) -> None:
    """Export one run's jobs and tasks as a Chrome trace, for Perfetto."""
    with handle_errors():
        from harness.cli.trace import run_trace

        run_trace(directory, output_path, case, engine, nodes, run)


@app.command(
    "forecast",
    epilog=format_examples(
        "bench forecast results/paper --nodes 8",
        "bench forecast results/paper --nodes 5-8 --json",
        "bench forecast results/small results/large --deadline 90s",
    ),
)
def forecast_command(
    directories: Annotated[list[Path], Argument(metavar="DIR...", parser=parse_path)],
    nodes: Annotated[
        str | None,
        Option(
            "--nodes",
            metavar="5-8",
            help="Node counts. Default: twice the largest measured; with --deadline, all up to that.",
        ),
    ] = None,
    deadline: Annotated[
        str | None,
        Option(
            "--deadline",
            metavar="90s",
            help="Name the cheapest cluster whose fit takes at most this long. Exit 1 if there is none.",
        ),
    ] = None,
    output_directory: Annotated[
        Path | None,
        Option(
            "--out",
            metavar="DIR",
            parser=parse_path,
            help="The directory for the figures of --deadline. Default: forecast-TIME.",
        ),
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Forecast the fit time and cost at sizes that were not run."""
    with handle_errors():
        from harness.cli.forecast import run_forecast

        if not run_forecast(directories, nodes, deadline, output_directory, as_json=as_json):
            raise typer.Exit(1)
