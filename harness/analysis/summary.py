"""The summary table, with one row per cell, and the scaling table, with one row per fit of Amdahl's law."""

from collections.abc import Mapping, Sequence
from math import nan
from typing import Any

import numpy as np
import pandas as pd

from harness.analysis.cost import get_hourly_price
from harness.analysis.flags import FLAGS
from harness.analysis.hardware import has_mixed_hardware
from harness.analysis.series import CELL_KEY_COLUMNS, Point, Series, Timer, find_trends, merge_timers
from harness.results.manifest import Manifest
from harness.schedule import Cell
from harness.stats.intervals import Estimate, estimate_mean
from harness.stats.sample import Sample
from harness.stats.scaling_laws import compute_karp_flatt

PERCENTILES = {"median": 50, "p5": 5, "p25": 25, "p75": 75, "p95": 95}
SCALING_COLUMNS = [
    *("case", "engine", "phase"),
    *("serial_fraction", "serial_fraction_ci_low", "serial_fraction_ci_high"),
    *("serial_s", "parallel_s", "misfit"),
]


def build_summary(
    all_series: Sequence[Series],
    score_columns: Sequence[str],
    planned_counts: Mapping[Cell, int],
    manifest: Manifest,
) -> pd.DataFrame:
    """Return one row per point of `all_series`. Each of the runs' `score_columns` gets a mean and a std."""
    stand_in_cases = {case.name for case in manifest.plan.cases if case.stands_in_for is not None}
    trends = find_trends(all_series)
    mixed_hardware = has_mixed_hardware(manifest)
    timers = merge_timers(series.timers for series in all_series)
    rows = []
    for series in all_series:
        for point in series.points:
            cell = point.cell
            runs = point.runs
            row: dict[str, Any] = {name: getattr(cell, name) for name in CELL_KEY_COLUMNS}
            row |= {
                "runs": len(runs),
                "planned": planned_counts[cell],
                "rounds": runs["round"].nunique(),
                "copies": cell.copies,
                "base": series.base.cell.size_name,
                "load_mean": _compute_load_mean(point),
            }
            for timer in timers:
                row |= {
                    f"{timer}_{name}": value for name, value in _summarize_timer(series, point, timer).items()
                }
            hours = sum(row[f"{phase}_mean"] for phase in point.phases) / 3600
            row["node_hours"] = hours * cell.nodes
            row["cost"] = hours * get_hourly_price(cell, manifest)
            for name in score_columns:
                # Skipping the runs whose score is NaN would bias the mean towards the successful ones.
                scores = runs[name].astype(float)
                row[f"{name}_mean"] = scores.mean(skipna=False)
                row[f"{name}_std"] = scores.std(skipna=False)
            row |= {
                "shared_cores": cell.shared_cores,
                "synthetic": manifest.data[cell.case].synthetic,
                "stand_in": cell.case in stand_in_cases,
                "unchecked": cell.unchecked,
                "spilled": bool(runs["spilled"].any()),
                "rebuilt": bool((runs["cluster_build"] > 1).any()),
                "contended": bool(runs["contended"].any()),
                "trend": point in trends,
                "mixed_hardware": mixed_hardware,
            }
            rows.append(row)
    return pd.DataFrame(rows)


def _compute_load_mean(point: Point) -> float:
    """The data is loaded once per round, so rounds, not runs, have equal weight within a position."""
    load_times = point.runs.groupby("round")["load_s"].mean().dropna()
    if load_times.empty:
        return nan
    rounds = load_times.index.to_numpy(int)
    sample = Sample(load_times.to_numpy(float), runs=rounds, rounds=rounds, rotation=point.cell.rotation)
    return sample.mean


def _summarize_timer(series: Series, point: Point, timer: Timer) -> dict[str, float]:
    sample = point.samples[timer]
    size_ratio = series.get_size_ratio(point)
    mean = estimate_mean(sample)
    speedup = series.estimate_speedup(point, timer)
    efficiency = speedup.apply_monotonic(lambda value: value / size_ratio)
    karp_flatt = Estimate(nan) if series.is_weak_scaling else compute_karp_flatt(speedup, size_ratio)
    percentiles = np.percentile(sample.times if sample else [nan], list(PERCENTILES.values()))
    return {
        "mean": mean.value,
        "std": float(sample.times.std(ddof=1)) if len(sample) > 1 else nan,
        **dict(zip(PERCENTILES, percentiles, strict=True)),
        "ci_low": mean.low,
        "ci_high": mean.high,
        **speedup.to_columns("speedup"),
        **efficiency.to_columns("efficiency"),
        **karp_flatt.to_columns("karp_flatt"),
    }


def build_scaling_table(all_series: Sequence[Series], summary: pd.DataFrame) -> pd.DataFrame:
    """Return one row per fit of Amdahl's law, with every flag that any of its cells has in `summary`."""
    rows = [
        [series.case, series.engine, timer, *fit.serial_fraction, fit.serial_s, fit.parallel_s, fit.misfit]
        for series in all_series
        for timer in series.timers
        if (fit := series.fit_amdahl(timer))
    ]
    flags = summary.groupby(["case", "engine"])[list(FLAGS)].any()
    return pd.DataFrame(rows, columns=SCALING_COLUMNS).join(flags, on=["case", "engine"])
