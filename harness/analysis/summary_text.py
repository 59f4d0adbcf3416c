"""A result set's summary as text: the table that `bench run` prints and that Jupyter displays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import isnan
from typing import TYPE_CHECKING, Any

from harness.analysis.flags import describe_check_status, format_case_flags, format_cell_flags, format_legend
from harness.analysis.swept_settings import SettingsByCase, format_setting
from harness.formatting import count_decimals, format_count

if TYPE_CHECKING:
    from harness.analysis.tables import Results

TEXT_HEADERS = {"case", "engine", "data", "labels"}  # the other columns are right-aligned
# The table and its flags already show what the other kinds of remark say.
PRINTED_REMARK_KINDS = {
    "amdahl",
    "bottleneck",
    "break-even",
    "caveat",
    "cold-start",
    "contended",
    "drift",
    "missing-values",
    "mixed-hardware",
    "no-difference",
    "no-gain",
    "outlier",
    "precision",
    "shared-hypervisor",
    "slow-worker",
    "slower",
    "steal",
    "trend",
}

CellFields = Mapping[str, Any]  # a cell's identity and flags, and perhaps its statistics


@dataclass(frozen=True)
class SummaryText:
    """A formatted table with one row per cell."""

    headers: list[str]
    rows: list[list[str]]
    text_headers: set[str]  # of the left-aligned columns
    notes: list[str]  # the lines under the table; the last one counts the runs


def format_summary(results: "Results") -> SummaryText:
    """Format each cell's times and speed-ups, the main remarks, and the run counts."""
    cells: list[Any] = results.summary.to_dict("records")
    timers = results.timers
    rows = [
        format_cell_columns(cell, results.swept_settings)
        | {"runs": str(cell["runs"])}
        | {f"{timer} {name}": text for timer in timers for name, text in _format_timer(cell, timer).items()}
        for cell in cells
    ]
    headers = ["speed-up" if key.endswith(" speed-up") else key for key in rows[0]]
    unit = "in work per second, " if results.parsed_manifest.plan.is_weak_scaling else ""
    notes = [
        *format_legend(cells),
        f"Mean ± std. A speed-up is {unit}against the smallest size of that case and engine.",
    ]
    if "work" in timers:
        notes.append("A script's fit is its total time, and work omits Spark's start-up and shutdown.")
    notes += [*_list_remarks(results), _describe_run_counts(results, cells)]
    return SummaryText(headers, [list(row.values()) for row in rows], TEXT_HEADERS, notes)


def format_cell_columns(cell: CellFields, swept_settings: SettingsByCase) -> dict[str, str]:
    """Return the columns that identify `cell`, by header, with its flags and its case's swept settings."""
    return {
        "case": cell["case"] + format_case_flags(cell),
        "engine": cell["engine"],
        "nodes": f"{cell['nodes']}{format_cell_flags(cell)}",
        "cores": str(cell["cores"]),
        **{key: format_setting(value) for key, value in swept_settings[cell["case"]].items()},
    }


def _format_timer(cell: CellFields, timer: str) -> dict[str, str]:
    mean, std, speedup = (cell[f"{timer}_{statistic}"] for statistic in ("mean", "std", "speedup"))
    digits = max(1, count_decimals(mean))
    spread = "" if isnan(std) else f" ± {std:.{digits}f}"
    return {
        "(s)": "-" if isnan(mean) else f"{mean:.{digits}f}{spread}",
        "speed-up": "-" if isnan(speedup) else f"{speedup:.2f}",
    }


def _list_remarks(results: "Results") -> list[str]:
    # These import pandas, which is slow and which a dry run does not need.
    from harness.analysis.bottlenecks import describe_bottlenecks
    from harness.analysis.conclusions import describe_scaling
    from harness.analysis.diagnostics import collect_warnings

    remarks = [*describe_bottlenecks(results), *describe_scaling(results.series), *collect_warnings(results)]
    return [
        f"{remark.case}: {remark.text}" if remark.case else remark.text
        for remark in remarks
        if remark.kind in PRINTED_REMARK_KINDS
    ]


def _describe_run_counts(results: "Results", cells: Sequence[CellFields]) -> str:
    counted_runs = sum(cell["runs"] for cell in cells)
    planned_runs = sum(cell["planned"] for cell in cells)
    text = f"{counted_runs} of {format_count(planned_runs, 'run')} {describe_check_status(cells)}"
    status_counts = results.runs.loc[results.runs["status"] != "ok", "status"].value_counts()
    if len(status_counts):
        excluded = ", ".join(f"{count} {status}" for status, count in status_counts.items())
        text += f"; left out, warm-ups included: {excluded}"
    return f"{text}."
