"""`bench compare`."""

from collections.abc import Sequence
from pathlib import Path

from harness.analysis.cell_matching import SelectorError, format_pair, parse_selector
from harness.analysis.comparison import Change, Comparison, compare_results
from harness.analysis.diagnostics import describe_missing_runs
from harness.analysis.flags import format_case_flags, format_cell_flags, format_legend
from harness.analysis.gate import GateResult, evaluate_gate
from harness.analysis.manifest_diff import diff_manifests
from harness.analysis.swept_settings import format_setting
from harness.analysis.tables import Results
from harness.cli.console import format_table, print_status
from harness.cli.results import open_results
from harness.config.plan import parse_percentage
from harness.formatting import format_count, format_number, format_ratio
from harness.schedule import Cell
from workloads.errors import InputError

TEXT_HEADERS = {"case", "engine", "data", "labels", "phase", "verdict"}
DIFFERENT_INPUTS_FLAG = "~"


def run_compare(
    old_directory: Path,
    new_directory: Path | None,
    fail_slower: str | None,
    old_selectors: Sequence[str] = (),
    new_selectors: Sequence[str] = (),
) -> bool:
    """Print the comparison, and return False for a regression beyond `fail_slower`.

    Raise InputError if the sides have no cell in common, or if the gate is inconclusive.
    """
    if new_directory is None and not (old_selectors and new_selectors):
        raise InputError(
            "Name a second result set, or select cells of this one with --old and --new, "
            "as in --old CASE --new OTHER_CASE."
        )
    try:
        max_slowdown = None if fail_slower is None else parse_percentage(fail_slower)
    except ValueError as error:
        raise InputError(f"--fail-slower: '{fail_slower}' is not valid: {error}.") from None
    old = open_results(old_directory)
    new = old if new_directory is None else open_results(new_directory)
    try:
        old_selector = parse_selector(old_selectors, "--old")
        new_selector = parse_selector(new_selectors, "--new")
        comparison = compare_results(old, new, old_selector, new_selector)
    except SelectorError as error:
        raise InputError(str(error)) from None
    gate = GateResult([], []) if max_slowdown is None else evaluate_gate(old, new, comparison, max_slowdown)
    if comparison.changes:
        _print_changes(old, new, comparison.changes)
        _print_setup_differences(old, new, comparison, has_selectors=bool(old_selector or new_selector))
    elif not gate.regressions:
        raise InputError(
            "No cell has counted runs in both. Cells are matched by case name, engine, nodes and cores: "
            f"the old one begins with {_describe_first_cell(comparison.only_old)}, "
            f"and the new one with {_describe_first_cell(comparison.only_new)}. "
            "To compare different cases, engines or sizes, select them with --old and --new."
        )
    for message in gate.inconclusive:
        print_status(f"inconclusive: {message}")
    for message in gate.regressions:
        print_status(f"error: {message}")
    if gate.inconclusive and not gate.regressions:
        raise InputError(
            f"--fail-slower {fail_slower}: a larger slowdown cannot be ruled out. Both sweeps need the same "
            "cells, data and parameters. To finish a sweep or add rounds: bench run --resume DIR --runs N"
        )
    return not gate.regressions


def _describe_first_cell(cells: Sequence[Cell]) -> str:
    return f"'{cells[0]}' with {format_count(cells[0].cores, 'core')}" if cells else "no counted run"


def _print_changes(old: Results, new: Results, changes: Sequence[Change]) -> None:
    rows = [_format_change_row(old, new, change) for change in changes]
    headers = list(rows[0])
    print(format_table(headers, [list(row.values()) for row in rows], set(headers) - TEXT_HEADERS))
    for line in format_legend(change.flags for change in changes):
        print(line)
    if any(change.has_different_inputs for change in changes):
        print(f"{DIFFERENT_INPUTS_FLAG} has other data or parameters, so the two did not do the same work")
    print(f"The intervals have 95% simultaneous coverage, over {format_count(len(rows), 'row')}.")
    cells_without_interval = {change.cell for change in changes if not change.ratio.has_interval}
    if cells_without_interval:
        print(
            f"Too few runs for an interval in {format_count(len(cells_without_interval), 'cell')}: "
            "each side needs two rounds."
        )


def _print_setup_differences(
    old: Results, new: Results, comparison: Comparison, *, has_selectors: bool
) -> None:
    for side, results in ({"Sweep": old} if old is new else {"Old": old, "New": new}).items():
        if note := results.parsed_manifest.plan.note:
            print(f"{side}:", *note.split())
        for remark in describe_missing_runs(results):
            print(f"{side}: {remark.text}")
    cell_pairs = comparison.matching.pairs if has_selectors else None
    for topic, differences in diff_manifests(old.parsed_manifest, new.parsed_manifest, cell_pairs).items():
        _print_section(f"Differs in {topic}", differences)
    _print_section("Only in the old", comparison.only_old)
    _print_section("Only in the new", comparison.only_new)


def _print_section(title: str, entries: Sequence[object]) -> None:
    if entries:
        print("", title, *(f"  {entry}" for entry in entries), sep="\n")


def _format_change_row(old: Results, new: Results, change: Change) -> dict[str, str]:
    old_cell = change.old_cell
    cell = change.cell
    ratio = change.ratio
    case_label = format_pair(old_cell.case, cell.case) + format_case_flags(change.flags)
    if change.has_different_inputs:
        case_label += DIFFERENT_INPUTS_FLAG
    old_settings = old.swept_settings[old_cell.case]
    new_settings = new.swept_settings[cell.case]
    format_value = "{:.3f}".format if 0.1 < ratio.low <= ratio.high < 10 else format_ratio
    return {
        "case": case_label,
        "engine": format_pair(old_cell.engine, cell.engine),
        "nodes": format_pair(old_cell.nodes, cell.nodes) + format_cell_flags(change.flags),
        "cores": format_pair(old_cell.cores, cell.cores),
        **{
            key: format_pair(format_setting(old_settings[key]), format_setting(value))
            for key, value in new_settings.items()
            if key in old_settings
        },
        "phase": change.phase,
        "old (s)": format_number(change.old_s),
        "new (s)": format_number(change.new_s),
        "new/old": format_value(ratio.value),
        "interval": f"{format_value(ratio.low)} to {format_value(ratio.high)}" if ratio.has_interval else "-",
        "verdict": change.verdict,
    }
