"""The breakdown table: where the time of each cell and phase went, and which part lost the efficiency."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import nan
from typing import Any

import numpy as np
import pandas as pd

from harness.analysis.flags import FLAGS
from harness.analysis.series import CELL_KEY_COLUMNS, Phase, Point, Series
from harness.results.journal import Attempt
from harness.stats.intervals import Estimate, estimate_mean, estimate_paired_ratio, estimate_paired_share
from harness.stats.sample import Array, Sample
from harness.timeline import PARTS

# Spark's fixed cost per job is always a measurable loss, so smaller losses are not called a bottleneck.
MIN_TOTAL_LOSS = 0.1
MIN_PART_LOSS = 0.05

OVERLAPPING_COLUMNS = ("gc_s", "python_s", "network_bytes", "jobs", "tasks")
ESTIMATE_NAMES = (*(f"{part}_s" for part in PARTS), "loss", *(f"{part}_loss" for part in PARTS))
BREAKDOWN_COLUMNS = [
    *(*CELL_KEY_COLUMNS, "phase", "bottleneck", "runs", "total_s"),
    *(column for name in ESTIMATE_NAMES for column in Estimate(nan).to_columns(name)),
    *OVERLAPPING_COLUMNS,
    *FLAGS,
]


@dataclass(frozen=True)
class PhaseSplit:
    """The counted runs of one cell and phase that have a breakdown."""

    total: Sample
    values: dict[str, Array]  # by field of `PhaseBreakdown`; NaN where it was not measured

    def get_sample(self, field: str, scale: float = 1) -> Sample:
        """Return the sample of `field`, multiplied by `scale`."""
        return replace(self.total, times=scale * self.values[field])

    def get_difference(self, part: str, other_part: str, scale: float = 1) -> Sample:
        """Return the sample of `part` minus `other_part`, multiplied by `scale`."""
        return replace(self.total, times=scale * (self.values[f"{part}_s"] - self.values[f"{other_part}_s"]))


@dataclass(frozen=True)
class EfficiencyLoss:
    """One minus the efficiency of `split` relative to `base`, which is the sum of the parts' losses."""

    base: PhaseSplit
    split: PhaseSplit
    ideal_ratio: float  # of the time of `split` to that of `base`, at an efficiency of 100%

    def estimate_total(self) -> Estimate:
        """Return the loss of all parts together."""
        speedup = estimate_paired_ratio(self.base.total, self.split.total)
        return speedup.apply_monotonic(lambda value: 1 - value * self.ideal_ratio)

    def estimate_part(self, part: str) -> Estimate:
        """Return the time of `part` beyond its ideal time, as a fraction of the phase's time."""
        ideal = self.base.get_sample(f"{part}_s", self.ideal_ratio)
        return estimate_paired_share(self.split.get_sample(f"{part}_s"), ideal, self.split.total)

    def find_bottleneck(self) -> str | None:
        """Return the part with the largest loss, if that is large and significantly above every other."""
        losses = {part: self.estimate_part(part) for part in PARTS}
        largest = max(PARTS, key=lambda part: losses[part].value)
        is_large = self.estimate_total().value >= MIN_TOTAL_LOSS and losses[largest].value >= MIN_PART_LOSS
        is_significant = losses[largest].low > 0 and all(
            self._estimate_lead(largest, part).low > 0 for part in PARTS if part != largest
        )
        return largest if is_large and is_significant else None

    def _estimate_lead(self, part: str, other_part: str) -> Estimate:
        ideal = self.base.get_difference(part, other_part, self.ideal_ratio)
        return estimate_paired_share(self.split.get_difference(part, other_part), ideal, self.split.total)


def build_breakdown_table(
    all_series: Sequence[Series], attempts: Sequence[Attempt], summary: pd.DataFrame
) -> pd.DataFrame:
    """Return one row for each cell and phase whose runs have a breakdown, with its flags from `summary`.

    `attempts` has the record of each row of the runs table from which `all_series` was built.
    """
    summary_rows = iter(summary.to_dict("records"))  # in the order of the series' points
    rows = []
    for series in all_series:
        base_splits = _split_phases(series.base, attempts)
        for point in series.points:
            summary_row = next(summary_rows)
            ideal_ratio = point.cell.copies / series.base.cell.copies / series.get_size_ratio(point)
            for phase, split in _split_phases(point, attempts).items():
                row: dict[Any, Any] = summary_row | {"phase": phase} | _summarize_parts(split)
                # Spark cannot see inside the one task of a single-worker engine.
                if point.cell.on_cluster and point is not series.base and phase in base_splits:
                    row |= _summarize_loss(EfficiencyLoss(base_splits[phase], split, ideal_ratio))
                rows.append(row)
    table = pd.DataFrame(rows, columns=BREAKDOWN_COLUMNS)
    table["bottleneck"] = pd.Series([row.get("bottleneck") for row in rows], dtype=object)
    return table


def _split_phases(point: Point, attempts: Sequence[Attempt]) -> dict[Phase, PhaseSplit]:
    """A run has no breakdown if release 0.1.0 made it, or if the master's clock was set during it."""
    splits = {}
    breakdowns = [attempts[index].breakdown for index in point.runs.index]
    for phase in point.phases:
        records = [vars(breakdown[phase]) for breakdown in breakdowns if phase in breakdown]
        if records:
            total = point.samples[phase].select_runs(np.array([phase in item for item in breakdowns]))
            values = {name: np.array([record[name] for record in records], float) for name in records[0]}
            # The variance between workers is that of the total, and says nothing about a part.
            splits[phase] = PhaseSplit(replace(total, worker_variance=None), values)
    return splits


def _summarize_parts(split: PhaseSplit) -> dict[str, Any]:
    row: dict[str, Any] = {"runs": len(split.total), "total_s": split.total.mean}
    for part in PARTS:
        mean = estimate_mean(split.get_sample(f"{part}_s"))
        row |= mean.apply_monotonic(lambda seconds: max(seconds, 0.0)).to_columns(f"{part}_s")
    return row | {name: split.get_sample(name).mean for name in OVERLAPPING_COLUMNS}


def _summarize_loss(loss: EfficiencyLoss) -> dict[str, Any]:
    row: dict[str, Any] = {"bottleneck": loss.find_bottleneck(), **loss.estimate_total().to_columns("loss")}
    for part in PARTS:
        row |= loss.estimate_part(part).to_columns(f"{part}_loss")
    return row
