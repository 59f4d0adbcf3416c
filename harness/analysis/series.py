"""A result set's counted runs, grouped by case, engine and size. A run counts if it is timed and `ok`."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Literal

import numpy as np
import pandas as pd

from harness.results.journal import Attempt
from harness.results.manifest import Manifest
from harness.schedule import Cell
from harness.stats.anomalies import detect_trend
from harness.stats.intervals import Estimate, estimate_paired_ratio, estimate_worker_variance
from harness.stats.sample import CONFIDENCE_LEVEL, Sample, get_bonferroni_level
from harness.stats.scaling_laws import AmdahlFit, fit_amdahl

Phase = Literal["fit", "predict"]
PHASES: tuple[Phase, ...] = ("fit", "predict")
# `work` is the part of a script's fit between Spark's start-up and its shutdown, so it is not a phase.
Timer = Literal["fit", "predict", "work"]
TIMERS: tuple[Timer, ...] = (*PHASES, "work")
TimersBySeries = Mapping[tuple[str, str], tuple[Timer, ...]]  # by case and engine
CellKey = tuple[str, str, int, int]
CELL_KEY_COLUMNS = ["case", "engine", "nodes", "cores"]
MIN_TREND_WARMUPS = 3


def get_cell_key(cell: Cell) -> CellKey:
    """Return the values of CELL_KEY_COLUMNS, which identify `cell` in the tables and across sweeps."""
    return cell.case, cell.engine, cell.nodes, cell.cores


@dataclass(frozen=True, eq=False)
class Point:
    """The measurements of one cell."""

    cell: Cell
    runs: pd.DataFrame  # the counted runs, sorted by run number
    samples: dict[Timer, Sample]  # empty for a timer that is not in `timers`
    warmups: pd.DataFrame  # the ok warm-ups of the counted runs' applications, in time order
    timers: tuple[Timer, ...]
    engine_name: str  # the display name

    @property
    def phases(self) -> tuple[Phase, ...]:
        """The engine's phases. A script or a one-phase job has no predict phase."""
        return tuple(phase for phase in PHASES if phase in self.timers)


@dataclass(frozen=True)
class Series:
    """The points of one case on one engine, in order of increasing size."""

    case: str
    engine: str
    points: list[Point]
    is_weak_scaling: bool

    @property
    def base(self) -> Point:
        """The smallest size, to which speed-ups refer."""
        return self.points[0]

    @property
    def timers(self) -> tuple[Timer, ...]:
        return self.base.timers

    @property
    def engine_name(self) -> str:
        """The engine's display name."""
        return self.base.engine_name

    @property
    def measured_points(self) -> list[Point]:
        """The points that have a counted run."""
        return [point for point in self.points if len(point.runs)]

    def get_size_ratio(self, point: Point) -> float:
        """Return the slots of `point` divided by those of the base, which is also its ideal speed-up."""
        return point.cell.slots / self.base.cell.slots

    def estimate_speedup(
        self, point: Point, timer: Timer, reference: Point | None = None, level: float = CONFIDENCE_LEVEL
    ) -> Estimate:
        """Return the throughput of `point` relative to `reference`, which defaults to the base.

        In weak scaling this is Gustafson's scaled speed-up.
        """
        reference = reference or self.base
        work_ratio = point.cell.copies / reference.cell.copies
        time_ratio = estimate_paired_ratio(reference.samples[timer], point.samples[timer], level)
        return time_ratio.apply_monotonic(lambda ratio: ratio * work_ratio)

    def fit_amdahl(self, timer: Timer) -> AmdahlFit | None:
        """Fit Amdahl's law. Return None in weak scaling, without a base, or with too few sizes."""
        if self.is_weak_scaling or not self.base.samples[timer]:
            return None
        points = self.measured_points
        return fit_amdahl(list(map(self.get_size_ratio, points)), [point.samples[timer] for point in points])


def find_timers(attempts: Sequence[Attempt], manifest: Manifest) -> TimersBySeries:
    """Return the timers of each case and engine."""
    ok_attempts = defaultdict(list)
    for attempt in attempts:
        if attempt.status == "ok":
            ok_attempts[attempt.case, attempt.engine].append(attempt)
    timers = {}
    for key in dict.fromkeys((cell.case, cell.engine) for cell in manifest.cells):
        is_timed = {
            "fit": True,
            # The scripts of release 0.1.0 are recognisable only by their attempts.
            "predict": manifest.has_predict(*key) and all(attempt.predict_s for attempt in ok_attempts[key]),
            "work": any(attempt.work_s for attempt in ok_attempts[key]),
        }
        timers[key] = tuple(timer for timer in TIMERS if is_timed[timer])
    return timers


def merge_timers(timer_groups: Iterable[Sequence[Timer]]) -> tuple[Timer, ...]:
    """Return the timers that are in any of `timer_groups`, in the order of TIMERS."""
    used_timers = {timer for timers in timer_groups for timer in timers}
    return tuple(timer for timer in TIMERS if timer in used_timers)


def build_series(runs: pd.DataFrame, manifest: Manifest, timers: TimersBySeries) -> list[Series]:
    """Group the `runs` table into one series for each case and engine, in the manifest's order."""
    is_ok = runs["status"] == "ok"
    is_warmup = runs["warmup"].astype(bool)
    counted_runs = runs[is_ok & ~is_warmup].sort_values("run")
    warmups = runs[is_ok & is_warmup]
    runs_by_cell = dict(iter(counted_runs.groupby(CELL_KEY_COLUMNS)))
    warmups_by_cell = dict(iter(warmups.groupby(CELL_KEY_COLUMNS)))
    no_runs = runs.iloc[:0]
    two_stage = manifest.plan.precision is not None
    engine_names = manifest.plan.engine_names or {}

    all_series = []
    for (case, engine), cells in groupby(manifest.get_cells(), lambda cell: (cell.case, cell.engine)):
        points = []
        for cell in cells:
            key = get_cell_key(cell)
            cell_runs = runs_by_cell.get(key, no_runs)
            cell_warmups = warmups_by_cell.get(key, no_runs)
            point = Point(
                cell,
                cell_runs,
                samples=_build_samples(cell, cell_runs, timers[case, engine], two_stage),
                warmups=cell_warmups[cell_warmups["application"].isin(cell_runs["application"])],
                timers=timers[case, engine],
                engine_name=engine_names.get(engine, engine),
            )
            points.append(point)
        all_series.append(Series(case, engine, _add_worker_variance(points), manifest.plan.is_weak_scaling))
    return all_series


def _build_samples(
    cell: Cell, runs: pd.DataFrame, timers: Sequence[Timer], two_stage: bool
) -> dict[Timer, Sample]:
    run_numbers = runs["run"].to_numpy(int)
    round_numbers = runs["round"].to_numpy(int)
    samples = {}
    for timer in TIMERS:
        times = runs[f"{timer}_s"].to_numpy(float) if timer in timers else np.full(len(runs), np.nan)
        sample = Sample(times, run_numbers, round_numbers, two_stage, cell.rotation, cell.nodes)
        samples[timer] = sample.select_runs(times > 0)
    return samples


def _add_worker_variance(points: list[Point]) -> list[Point]:
    """Give each multi-node cell the variance between workers that the smallest size shows."""
    base = points[0]
    updated_points = []
    for point in points:
        samples = dict(point.samples)
        if point.cell.nodes > 1:
            for timer in point.timers:
                variance = estimate_worker_variance(base.samples[timer], point.cell.nodes)
                samples[timer] = replace(samples[timer], worker_variance=variance)
        updated_points.append(replace(point, samples=samples))
    return updated_points


def list_measured_points(all_series: Sequence[Series]) -> list[Point]:
    """Return the points of `all_series` that have a counted run."""
    return [point for series in all_series for point in series.measured_points]


def get_anomaly_level(all_series: Sequence[Series]) -> float:
    """Return the confidence level of a test that is applied to every cell and phase of a sweep.

    Without this Bonferroni correction, a clean sweep of many cells would almost always get a warning.
    """
    return get_bonferroni_level(sum(len(point.phases) for point in list_measured_points(all_series)))


def find_trends(all_series: Sequence[Series]) -> dict[Point, dict[Phase, float]]:
    """Return the relative change within a round for each point and phase that is not in a steady state.

    Rounds of one run cannot show a trend, so there a decline over the last warm-ups is used instead.
    """
    level = get_anomaly_level(all_series)
    trends: dict[Point, dict[Phase, float]] = {}
    for point in list_measured_points(all_series):
        for phase in point.phases:
            if point.runs["round"].is_unique:
                change = min(0, detect_trend(_sample_last_warmups(point, phase), level) or 0)
            else:
                change = detect_trend(point.samples[phase], level) or 0
            if change:
                trends.setdefault(point, {})[phase] = change
    return trends


def _sample_last_warmups(point: Point, phase: Phase) -> Sample:
    """Return the last third of each round's warm-ups, numbered in time order."""
    by_round = point.warmups.groupby("round")
    indices = by_round.cumcount()
    counts = by_round["run"].transform("size")
    is_selected = (indices > 0) & (indices >= counts - np.maximum(MIN_TREND_WARMUPS, counts // 3))
    selected = point.warmups[is_selected]
    return Sample(
        selected[f"{phase}_s"].to_numpy(float),
        indices[is_selected].to_numpy(int),
        selected["round"].to_numpy(int),
    )
