"""A cell-by-cell comparison of two result sets, or of two selections of cells."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from harness.analysis.cell_matching import CellMatching, Selector, SelectorError, match_cells
from harness.analysis.flags import FLAGS
from harness.analysis.manifest_diff import has_different_inputs
from harness.analysis.series import CELL_KEY_COLUMNS, Point, Timer, get_cell_key, list_measured_points
from harness.analysis.tables import Results
from harness.schedule import Cell
from harness.stats.intervals import Estimate, estimate_contrast
from harness.stats.sample import Sample


@dataclass(frozen=True)
class Change:
    """The change of the mean of one timer, from `old_cell` to `cell`."""

    old_cell: Cell
    cell: Cell
    phase: Timer
    old_s: float
    new_s: float
    ratio: Estimate  # new / old. All intervals of a comparison hold jointly at 95%
    upper_bound: float  # of this ratio's uncorrected 95% interval; NaN without one
    has_different_inputs: bool
    flags: dict[str, bool]  # a flag is set if either cell has it

    @property
    def verdict(self) -> str:
        if self.ratio.low > 1:
            return "slower"
        return "faster" if self.ratio.high < 1 else "no evidence"

    def is_slower_by(self, fraction: float) -> bool:
        """Whether the slowdown is significant, and its estimate exceeds `fraction` of the old time."""
        return self.verdict == "slower" and self.ratio.value > 1 + fraction


@dataclass(frozen=True)
class Comparison:
    """The changes in the pairs of cells that are both measured, and the other measured cells."""

    changes: list[Change]
    only_old: list[Cell]
    only_new: list[Cell]
    matching: CellMatching  # of the planned cells, measured or not


def compare_results(
    old: Results, new: Results, old_selector: Selector | None = None, new_selector: Selector | None = None
) -> Comparison:
    """Compare the matching cells that have counted runs; see `match_cells`. `old` may be `new`.

    Raise SelectorError if a selector matches no cell, or if both select the same cells of one result set.
    """
    old_manifest = old.parsed_manifest
    new_manifest = new.parsed_manifest
    old_cells = old_manifest.get_cells()
    matching = match_cells(old_cells, new_manifest.get_cells(), old_selector or {}, new_selector or {})
    is_one_sweep = old.path.resolve() == new.path.resolve()
    if is_one_sweep and (old_selector or new_selector) and any(a == b for a, b in matching.pairs):
        raise SelectorError("--old and --new select the same cells. Give each its own case, engine or size.")

    old_points = index_measured_points(old)
    new_points = index_measured_points(new)
    pairs = [pair for pair in matching.pairs if pair[0] in old_points and pair[1] in new_points]
    timers_by_pair = {pair: _list_shared_timers(old_points[pair[0]], new_points[pair[1]]) for pair in pairs}
    comparison_count = sum(map(len, timers_by_pair.values()))
    old_rows = _index_summary(old)
    new_rows = _index_summary(new)
    changes = []
    for (old_cell, cell), timers in timers_by_pair.items():
        # Two shapes in two sweeps ran on different machines. Only the unpaired interval includes the
        # variance between workers of a cell that uses them all.
        has_same_shape = (old_cell.nodes, old_cell.cores) == (cell.nodes, cell.cores)
        can_pair = is_one_sweep or (has_same_shape and old_manifest.plan.seed == new_manifest.plan.seed)
        inputs_differ = old_cell.copies != cell.copies or has_different_inputs(
            old_manifest, new_manifest, old_cell.case, cell.case
        )
        rows = (old_rows[get_cell_key(old_cell)], new_rows[get_cell_key(cell)])
        flags = {flag: any(row[flag] for row in rows) for flag in FLAGS}
        for timer in timers:
            samples = (old_points[old_cell].samples[timer], new_points[cell].samples[timer])
            contrast = estimate_contrast(
                *samples, same_seeds=can_pair, same_sweep=is_one_sweep, comparison_count=comparison_count
            )
            upper_bound = _compute_upper_bound(*samples, same_seeds=can_pair, same_sweep=is_one_sweep)
            changes.append(Change(old_cell, cell, timer, *contrast, upper_bound, inputs_differ, flags))

    unmeasured_pairs = [pair for pair in matching.pairs if pair not in timers_by_pair]
    unpaired_old = {*matching.only_old, *(old_cell for old_cell, _ in unmeasured_pairs)}
    unpaired_new = {*matching.only_new, *(cell for _, cell in unmeasured_pairs)}
    return Comparison(
        changes,
        only_old=[cell for cell in old_points if cell in unpaired_old],
        only_new=[cell for cell in new_points if cell in unpaired_new],
        matching=matching,
    )


def index_measured_points(results: Results) -> dict[Cell, Point]:
    """Return the points of `results` that have a counted run, by cell."""
    return {point.cell: point for point in list_measured_points(results.series)}


def _list_shared_timers(old: Point, new: Point) -> list[Timer]:
    return [timer for timer in new.timers if old.samples[timer] and new.samples[timer]]


def _index_summary(results: Results) -> dict[Any, Any]:
    return results.summary.set_index(CELL_KEY_COLUMNS).to_dict("index")


def _compute_upper_bound(old: Sample, new: Sample, *, same_seeds: bool, same_sweep: bool) -> float:
    """A gate needs every bound to pass, so none needs a Bonferroni correction (intersection-union test)."""
    # Pairing drops the new runs that the old side lacks, and those may be the slow ones.
    can_pair = same_seeds and bool(np.isin(new.runs, old.runs).all())
    return estimate_contrast(old, new, same_seeds=can_pair, same_sweep=same_sweep).ratio.high
