"""What all commands share: status lines, text tables, signal handling, and exit statuses."""

import errno
import os
import sys
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress

import typer

from harness.cli.escaping import EscapingStream, escape_controls
from harness.execution.interrupts import install_interrupt_handlers
from harness.results import CorruptResultsError
from infra.errors import ClusterError, PreconditionError
from workloads.errors import InputError

EXIT_FAILURE = 1
EXIT_INVALID_INPUT = 2
EXIT_INTERRUPTED = 130


def print_status(line: str) -> None:
    """Print to stderr. Never raise: servers must still be deleted after the terminal or pipe has closed."""
    with suppress(OSError):
        sys.stdout.flush()  # keeps the order of the two streams when they go to one file
    try:
        print(escape_controls(line), file=sys.stderr, flush=True)
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())


def print_closing_lines(lines: Iterable[str], error: BaseException | None) -> None:
    """Print `lines` now, or attach them to `error` so that `handle_errors` prints them after its message."""
    for line in lines:
        if error is None:
            print_status(line)
        else:
            error.add_note(line)


@contextmanager
def print_on_exit(get_lines: Callable[[], Iterable[str]]) -> Iterator[None]:
    """Print the result of `get_lines` however the block ends, and after its error message if it has one."""
    try:
        yield
    except BaseException as error:
        print_closing_lines(get_lines(), error)
        raise
    print_closing_lines(get_lines(), None)


@contextmanager
def handle_errors() -> Iterator[None]:
    """Run a command: escape its output, turn signals into exceptions, and exceptions into exit statuses."""
    install_interrupt_handlers()
    try:
        with redirect_stdout(EscapingStream(sys.stdout)), redirect_stderr(EscapingStream(sys.stderr)):
            yield
    except KeyboardInterrupt as interrupt:
        _print_error("Interrupted.", interrupt)
        raise typer.Exit(EXIT_INTERRUPTED) from None
    except (InputError, PreconditionError, CorruptResultsError) as error:
        _print_error(_format_error(error), error)
        raise typer.Exit(EXIT_INVALID_INPUT) from None
    except (ClusterError, OSError) as error:
        _print_error(_format_error(error), error)
        raise typer.Exit(EXIT_FAILURE) from None


def format_table(
    headers: Sequence[str], rows: Iterable[Sequence[str]], right_aligned: Container[str] = ()
) -> str:
    """Lay out a table as plain text. `right_aligned` contains headers."""
    from rich import box  # slow to import, and not needed to report invalid input
    from rich.console import Console
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1))
    for header in headers:
        table.add_column(header, justify="right" if header in right_aligned else "left")
    for row in rows:
        table.add_row(*map(escape_controls, row))  # before the layout, which measures the cells
    # Wide enough that no value is truncated.
    console = Console(markup=False, highlight=False, emoji=False, color_system=None, width=1000)
    with console.capture() as capture:
        console.print(table)
    return "\n".join(line.rstrip() for line in capture.get().splitlines())


def format_titled_table(title: str, rows: Sequence[Sequence[str]]) -> str:
    """Lay out a table under `title`. The first of `rows` has the headers."""
    body = format_table(rows[0], rows[1:]) if len(rows) > 1 else "(none)"
    return f"{title}\n{body}\n"


def _print_error(message: str, error: BaseException) -> None:
    for line in [message, *getattr(error, "__notes__", [])]:
        print_status(line)


def _format_error(error: Exception) -> str:
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT) and error.filename:
        return f"error: The disk is full: '{error.filename}' cannot be written ({error.strerror})."
    return f"error: {error}"
