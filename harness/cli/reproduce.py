"""`bench reproduce`."""

import shlex
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from math import isfinite
from pathlib import Path

from harness.analysis.flags import format_case_flags, format_cell_flags, format_legend
from harness.archive.contents import Archive
from harness.archive.documents import describe_effort
from harness.archive.reproduction import (
    VERDICTS_FILE,
    Reproduction,
    reproduce_archive,
    resume_reproduction,
    verify_archive,
)
from harness.archive.verdicts import Judgement, Tolerances
from harness.cli.console import format_table, print_on_exit, print_status
from harness.cli.run import ConsoleListener
from harness.config.plan import parse_percentage
from harness.execution.cluster_lease import ClusterLease
from harness.formatting import format_count, format_number, truncate_list
from harness.results import MANIFEST_FILE
from harness.results.directory import ResultDirectory
from infra.errors import format_teardown_reminder
from workloads.errors import InputError

HEADERS = [
    "case",
    "engine",
    "size",
    "quantity",
    "original",
    "reproduced",
    "change",
    "90% interval",
    "verdict",
]
NUMERIC_HEADERS = {"original", "reproduced", "change", "90% interval"}
MAX_LISTED_FILES = 20


def parse_tolerances(speedup: str | None, score: str | None) -> Tolerances:
    """Parse --tolerance and --score-tolerance. Raises InputError."""
    values = {}
    for name, flag, text in (("speedup", "--tolerance", speedup), ("score", "--score-tolerance", score)):
        try:
            if text is not None:
                values[name] = parse_percentage(text)
        except ValueError as error:
            raise InputError(f"{flag}: '{text}' is not valid: {error}.") from None
    return Tolerances(**values)


def run_reproduce(
    archive_path: Path,
    lease: ClusterLease,
    tolerances: Tolerances,
    *,
    output_directory: Path | None,
    resume_directory: Path | None,
    data_locations: Sequence[str],
    runs: int | None,
    dry_run: bool,
    assume_yes: bool,
) -> bool:
    """Start or resume a reproduction, print its verdicts, and return whether it succeeded."""
    if lease.cluster_name and lease.cluster_file:
        raise InputError("Omit --cluster or --provision: --provision creates the cluster to run on.")
    if resume_directory and (dry_run or output_directory not in (None, resume_directory)):
        raise InputError("--resume continues in its own directory, and takes neither --out nor --dry-run.")
    if dry_run:
        verify_archive(archive_path, lease, data_locations=data_locations, confirm=_describe_archive)
        print("The archive is intact. Nothing was run.")
        return True
    confirm = partial(_confirm_execution, assume_yes=assume_yes)
    listener = _ReproductionListener(runs, lease.cluster_file, archive_path, tolerances)
    with print_on_exit(lambda: map(format_teardown_reminder, lease.list_running_clusters())):
        if resume_directory:
            reproduction = resume_reproduction(
                archive_path,
                resume_directory,
                lease,
                runs=runs,
                tolerances=tolerances,
                confirm=confirm,
                listener=listener,
            )
        else:
            reproduction = reproduce_archive(
                archive_path,
                lease,
                output_directory=output_directory,
                data_locations=data_locations,
                runs=runs,
                tolerances=tolerances,
                confirm=confirm,
                listener=listener,
            )
        _print_reproduction(reproduction, tolerances)
    return reproduction.is_successful


@dataclass
class _ReproductionListener(ConsoleListener):
    archive_path: Path
    tolerances: Tolerances

    def on_exit(self, results: ResultDirectory, error: BaseException | None) -> None:
        super().on_exit(results, error)
        if (
            error
            and (results.path / MANIFEST_FILE).exists()
            and (results.journal.get_size() or not results.is_fetched())
        ):
            command = ["bench", "reproduce", str(self.archive_path), "--resume", str(results.path)]
            command += ["--provision", str(self.cluster_file)] if self.cluster_file else []
            if self.tolerances != Tolerances():
                command += ["--tolerance", f"{self.tolerances.speedup * 100:g}%"]
                command += ["--score-tolerance", f"{self.tolerances.score * 100:g}%"]
            error.add_note(f"To finish the sweep and get the verdicts, run instead: {shlex.join(command)}")


def _describe_archive(archive: Archive) -> None:
    manifest = archive.manifest
    print_status(
        f"The checksums match. '{manifest.name}' has {format_count(len(manifest.cells), 'cell')}, "
        f"and ran with sparksweep {manifest.versions.sparksweep}. "
        f"Its runs took {describe_effort(archive.results)}."
    )
    print_status("Reproducing it will run the archive's code with your permissions, here and on the cluster:")
    settings = (f"{key}={value}" for case in manifest.plan.cases for key, value in (case.spark or {}).items())
    entries = {
        "file": archive.code_files,
        "pip install": archive.index_requirements,
        "Spark setting": list(dict.fromkeys(settings)),
    }
    for label, items in entries.items():
        for text in truncate_list(items, MAX_LISTED_FILES):
            print_status(f"  {label}: {text}")
    if not any(entries.values()):
        print_status("  only its plan, which uses built-in workloads")


def _confirm_execution(archive: Archive, assume_yes: bool) -> None:
    _describe_archive(archive)
    if assume_yes or not (sys.stdin and sys.stdin.isatty()):
        return
    print(f"It is unpacked in '{archive.directory}'. Run it? [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise InputError("Nothing was run.")


def _print_reproduction(reproduction: Reproduction, tolerances: Tolerances) -> None:
    for topic, differences in reproduction.setup_differences.items():
        print("", f"The set-up differs in {topic}", *(f"  {text}" for text in differences), sep="\n")
    judgements = reproduction.judgements
    print()
    if judgements:
        print(format_table(HEADERS, map(_format_row, judgements), right_aligned=NUMERIC_HEADERS))
    for line in format_legend([dict.fromkeys(judgement.flags, True) for judgement in judgements]):
        print(line)
    print(
        f"The tolerance is {tolerances.speedup * 100:g}% for a speed-up, "
        f"and {tolerances.score * 100:g}% for a score."
    )
    counts = Counter(judgement.verdict for judgement in judgements)
    print(
        f"Agreeing: {counts['agrees']}. Differing: {counts['differs']}. "
        f"Not judged: {counts['cannot be judged']}. Verdicts: {reproduction.directory / VERDICTS_FILE}"
    )
    if not counts["agrees"] and not counts["differs"]:
        print_status("note: Nothing could be judged, so this neither confirms nor contradicts the study.")
    if not reproduction.are_runs_ok:
        print_status("error: Not every run of the reproduction succeeded.")


def _format_row(judgement: Judgement) -> list[str]:
    flags = dict.fromkeys(judgement.flags, True)
    change, low, high = (f"{value:+.1%}" if isfinite(value) else "-" for value in judgement.change)
    return [
        judgement.cell.case + format_case_flags(flags),
        judgement.cell.engine,
        judgement.cell.size_name + format_cell_flags(flags),
        judgement.quantity,
        *(
            format_number(value) if isfinite(value) else "-"
            for value in (judgement.original, judgement.reproduced)
        ),
        change,
        f"{low} to {high}" if low != high else "-",
        f"{judgement.verdict}: {judgement.reason}" if judgement.reason else judgement.verdict,
    ]
