"""The regression gate of `bench compare --fail-slower`. It passes only on evidence about every cell."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from harness.analysis.cell_matching import CellMatching
from harness.analysis.comparison import Comparison, index_measured_points
from harness.analysis.series import CELL_KEY_COLUMNS, CellKey, get_cell_key
from harness.analysis.tables import Results
from harness.formatting import format_count, format_percent
from harness.schedule import Cell

STATUS_LABELS = {"wrong": "wrong", "failed": "failed or timed out", "timeout": "failed or timed out"}


@dataclass(frozen=True)
class GateResult:
    """One message for each problem. The gate passes if both lists are empty."""

    regressions: list[str]
    inconclusive: list[str]


def evaluate_gate(old: Results, new: Results, comparison: Comparison, max_slowdown: float) -> GateResult:
    """List the regressions and the inconclusive cells. `max_slowdown` is a fraction of the old time."""
    regressions = [
        f"{change.cell}: {change.phase} is {format_percent(change.ratio.value - 1)} slower."
        for change in comparison.changes
        if change.is_slower_by(max_slowdown)
    ]
    regressions += _find_new_failures(old, new, comparison.matching)
    inconclusive = [
        *_find_unmeasured_cells(old, new, comparison.matching),
        *_find_inconclusive(comparison, max_slowdown),
    ]
    return GateResult(regressions, list(dict.fromkeys(inconclusive)))


def _find_new_failures(old: Results, new: Results, matching: CellMatching) -> Iterator[str]:
    """Compare failure rates, since the means exclude failed runs and the run counts may differ."""
    old_counts = _count_runs(old)
    new_counts = _count_runs(new)
    for old_cell, cell in _list_all_pairs(matching):
        if cell is None:
            continue
        for kind in ("warm-up", "run"):
            old_labels = old_counts[get_cell_key(old_cell), kind] if old_cell else Counter()
            new_labels = new_counts[get_cell_key(cell), kind]
            for label, new_count in new_labels.items():
                old_count = old_labels[label]
                is_more_frequent = new_count * old_labels.total() > old_count * new_labels.total()
                if label != "ok" and (not old_count or is_more_frequent):
                    yield (
                        f"{cell}: {new_count} of {format_count(new_labels.total(), kind)} {label} in the new "
                        f"sweep, against {old_count} of {old_labels.total()} in the old."
                    )


def _count_runs(results: Results) -> dict[tuple[CellKey, str], Counter[str]]:
    """Count the runs with each status label, by cell and kind. A cell without runs has an empty counter."""
    counts: dict[tuple[CellKey, str], Counter[str]] = defaultdict(Counter)
    rows = results.runs[[*CELL_KEY_COLUMNS, "warmup", "status"]].itertuples(index=False, name=None)
    for case, engine, nodes, cores, is_warmup, status in rows:
        kind = "warm-up" if is_warmup else "run"
        counts[(case, engine, nodes, cores), kind][STATUS_LABELS.get(status, status)] += 1
    return counts


def _find_unmeasured_cells(old: Results, new: Results, matching: CellMatching) -> Iterator[str]:
    old_points = index_measured_points(old)
    new_points = index_measured_points(new)
    for old_cell, cell in _list_all_pairs(matching):
        is_measured = {"old": old_cell in old_points, "new": cell in new_points}
        if sides := " or the ".join(side for side in is_measured if not is_measured[side]):
            subject = old_cell if old_cell and not is_measured["old"] else cell or old_cell
            yield f"{subject}: no counted run in the {sides} sweep."


def _find_inconclusive(comparison: Comparison, max_slowdown: float) -> Iterator[str]:
    for change in comparison.changes:
        if change.is_slower_by(max_slowdown):
            continue
        # Two cases that the user chose to compare are expected to differ.
        if change.has_different_inputs and change.old_cell.case == change.cell.case:
            yield f"{change.cell.case}: the data or the parameters differ between the sweeps."
        elif not change.ratio.has_interval:
            yield f"{change.cell}: no interval, since a sweep has fewer than 2 rounds."
        elif not change.upper_bound <= 1 + max_slowdown:
            yield (
                f"{change.cell}: {change.phase} may be up to {format_percent(change.upper_bound - 1)} slower "
                f"(new/old is {change.ratio.value:.3f})."
            )


def _list_all_pairs(matching: CellMatching) -> list[tuple[Cell | None, Cell | None]]:
    """Return each selected cell with its counterpart, or with None if it has none."""
    return [
        *matching.pairs,
        *((cell, None) for cell in matching.only_old),
        *((None, cell) for cell in matching.only_new),
    ]
