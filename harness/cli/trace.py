"""`bench trace`."""

import json
from pathlib import Path

from harness.analysis.trace import TraceError, build_chrome_trace, select_run
from harness.cli.console import print_status
from harness.cli.results import open_results, reject_unwritable_directory
from harness.formatting import format_count
from harness.report.escaping import build_file_name
from infra.system.files import write_atomic
from workloads.errors import InputError

TRACE_DIRECTORY = "traces"
TRACE_PREFIX = b'{"traceEvents"'


def run_trace(
    directory: Path,
    output_path: Path | None,
    case: str | None,
    engine: str | None,
    nodes: int | None,
    run: int | None,
) -> None:
    """Write the Chrome trace of one run of the result set in `directory`, and print its path."""
    results = open_results(directory)
    try:
        attempt = select_run(results, case, engine, nodes, run)
        trace = build_chrome_trace(results, attempt)
    except TraceError as error:
        raise InputError(f"'{directory}' cannot be traced: {error}.") from None
    size = format_count(attempt.nodes, "node")
    file_name = build_file_name(attempt.case, attempt.engine, size, f"run {attempt.run}") + ".json"
    path = output_path or directory / TRACE_DIRECTORY / file_name
    if path.is_dir():
        path /= file_name
    with reject_unwritable_directory(path.parent, "trace"):
        _validate_output_path(path)
        write_atomic(path, json.dumps(trace).encode())
    print_status(
        f"Run {attempt.run} of {attempt.case}, {attempt.engine}, {size}. "
        "Open the file in Perfetto (ui.perfetto.dev) or in chrome://tracing."
    )
    print(f"Trace: {path}")


def _validate_output_path(path: Path) -> None:
    if path.is_file():
        with path.open("rb") as file:
            if TRACE_PREFIX.startswith(file.read(len(TRACE_PREFIX))):
                return
    if path.exists():
        raise InputError(f"--out: '{path}' exists and is not a trace. Name another file.")
