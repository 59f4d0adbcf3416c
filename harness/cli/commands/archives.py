"""The flags of `bench archive` and `bench reproduce`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from harness.cli import options
from harness.cli.console import handle_errors
from harness.cli.options import format_examples, parse_path

app = typer.Typer()


@app.command(
    "archive",
    epilog=format_examples(
        "bench archive results/paper --out study.zip", "bench archive results/paper --max-data 0"
    ),
)
def archive_command(
    directory: Annotated[Path, Argument(metavar="DIR", parser=parse_path)],
    archive_path: Annotated[
        Path | None,
        Option("--out", metavar="FILE", parser=parse_path, help="A new zip file. Default: DIR.zip."),
    ] = None,
    max_data: Annotated[
        str | None,
        Option(
            "--max-data",
            metavar="SIZE",
            help="Pack this much data, and only checksums of the rest. Default: 1GB.",
        ),
    ] = None,
    data_paths: Annotated[
        list[Path] | None,
        Option("--data", metavar="PATH", parser=parse_path, help="Where data has moved to. May be repeated."),
    ] = None,
) -> None:
    """Pack a result set with its plan, code and data, for others to reproduce."""
    with handle_errors():
        from harness.cli.archive import run_archive

        run_archive(directory, archive_path, max_data, data_paths or [])


@app.command(
    "reproduce",
    epilog=format_examples(
        "bench reproduce study.zip --dry-run",
        "bench reproduce study.zip --provision cloud.yaml --out results/again",
        "bench reproduce study.zip --resume results/again --tolerance 20%",
    ),
)
def reproduce_command(
    archive_path: Annotated[Path, Argument(metavar="ARCHIVE.zip", parser=parse_path)],
    cluster_name: options.SweepCluster = None,
    cluster_file: options.SweepClusterFile = None,
    data_locations: Annotated[
        list[str] | None,
        Option(
            "--data", metavar="PATH", help="Data that the archive lacks, or its directory. May be repeated."
        ),
    ] = None,
    tolerance: Annotated[
        str | None,
        Option("--tolerance", metavar="10%", help="A speed-up agrees within this factor. Default: 10%."),
    ] = None,
    score_tolerance: Annotated[
        str | None, Option("--score-tolerance", metavar="1%", help="The same for a score. Default: 1%.")
    ] = None,
    runs: Annotated[
        int | None, Option("--runs", metavar="N", help="Timed runs of each cell. Default: as archived.")
    ] = None,
    output_directory: Annotated[
        Path | None,
        Option(
            "--out", metavar="DIR", parser=parse_path, help="A new directory. Default: results/ARCHIVE-TIME."
        ),
    ] = None,
    resume_directory: Annotated[
        Path | None,
        Option("--resume", metavar="DIR", parser=parse_path, help="Finish this reproduction, and judge it."),
    ] = None,
    yes: options.AssumeYes = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Verify the archive, and run none of its code.")
    ] = False,
) -> None:
    """Run an archive's code again, and judge each speed-up and score against the original."""
    with handle_errors():
        from harness.cli.reproduce import parse_tolerances, run_reproduce
        from harness.execution.cluster_lease import ClusterLease

        is_successful = run_reproduce(
            archive_path,
            ClusterLease(cluster_name, cluster_file),
            parse_tolerances(tolerance, score_tolerance),
            output_directory=output_directory,
            resume_directory=resume_directory,
            data_locations=data_locations or [],
            runs=runs,
            dry_run=dry_run,
            assume_yes=yes,
        )
        if not is_successful:
            raise typer.Exit(1)
