"""Opening the result sets that a user names, and `bench report`."""

import errno
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from harness.analysis.tables import Results, read_results
from harness.cli.console import print_status
from harness.report import write_report
from harness.results import MANIFEST_FILE
from harness.results.report_files import REPORT_DIRECTORY, REPORT_PAGE, has_foreign_report
from workloads.errors import InputError, format_suggestion

NOT_WRITABLE_ERRNOS = (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOTDIR, errno.EEXIST)


def open_results(directory: Path) -> Results:
    """Read a result set. Raise InputError if `directory` is not one, naming one inside it if possible."""
    try:
        return read_results(directory)
    except FileNotFoundError as error:
        nested_sets = sorted(str(path.parent) for path in directory.glob(f"*/{MANIFEST_FILE}"))
        hint = f" Its last result set is {nested_sets[-1]}." if nested_sets else ""
        raise InputError(f"{error}{hint}") from None


def open_result_sets(directories: Sequence[Path]) -> list[Results]:
    """Read the result sets in `directories`. One that is named twice is returned once."""
    return list({results.path.resolve(): results for results in map(open_results, directories)}.values())


@contextmanager
def reject_unwritable_directory(output_directory: Path, content_name: str) -> Iterator[None]:
    """Turn the OSError of an unwritable `output_directory` into an InputError that suggests --out."""
    try:
        yield
    except OSError as error:
        if error.errno not in NOT_WRITABLE_ERRNOS:
            raise
        raise InputError(
            f"The {content_name} cannot be written in '{output_directory}': {error.strerror}. "
            "Name another directory with --out."
        ) from None


def run_report(directories: Sequence[Path], output_directory: Path | None, case_names: Sequence[str]) -> None:
    """Write one report of the result sets in `directories`, and print its path."""
    result_sets = open_result_sets(directories)
    known_cases = dict.fromkeys(series.case for results in result_sets for series in results.series)
    for name in case_names:
        if name not in known_cases:
            raise InputError(f"--case: '{name}' is unknown. {format_suggestion(name, known_cases)}")
    only_set = result_sets[0].path if len(result_sets) == 1 else None
    output_directory = output_directory or only_set or Path(f"report-{datetime.now():%Y%m%d-%H%M%S}")
    with reject_unwritable_directory(output_directory, "report"):
        if not only_set or output_directory.resolve() != only_set.resolve():
            _validate_report_directory(output_directory)
        problems = write_report(result_sets, output_directory, case_names)
    for problem in problems:
        print_status(f"note: {problem}")
    print(f"Report: {output_directory / REPORT_PAGE}")


def _validate_report_directory(directory: Path) -> None:
    if (directory / MANIFEST_FILE).exists():
        raise InputError(
            f"--out: '{directory}' is a result set, which keeps a report of its own. Name another directory."
        )
    if has_foreign_report(directory):
        raise InputError(
            f"--out: '{directory}' has a {REPORT_PAGE} or a {REPORT_DIRECTORY} that `bench report` did not "
            "write. Name another directory."
        )
