"""Judging each speed-up and score of an original sweep against its reproduction."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import exp, inf, isfinite, isnan, log, log1p, nan

import numpy as np

from harness.analysis.flags import FLAGS
from harness.analysis.series import CELL_KEY_COLUMNS, Point, Series, Timer, get_cell_key
from harness.analysis.tables import Results
from harness.schedule import Cell
from harness.stats.equivalence import (
    EXACT,
    Difference,
    Verdict,
    decide_equivalence,
    estimate_mean_difference,
    estimate_speedup_change,
)
from harness.stats.intervals import MAX_EXPONENT, Estimate
from workloads.custom.loader import is_custom_workload
from workloads.registry import find_workload

ROUNDING_ERROR = 1e-9  # scores that are this close are equal, even if they are near zero
# Matches the name of a score that is a duration or a rate, such as `query_s` or `rows_per_second`.
TIME_SCORE_NAME = re.compile(
    r"[\W_][mun]?s\W?$|(^|[\W_])(secs?|(milli)?seconds?|(run)?time|duration|elapsed|latency|throughput)([\W_]|$)",
    re.IGNORECASE,
)
# A score that is a time or a rate varies as this power of the fit time, or as its inverse.
MIN_TIME_EXPONENT = 0.5
MAX_TIME_EXPONENT = 1.5
MIN_TIME_CORRELATION = 0.8  # of the logarithms

ScoresByRun = dict[int, float]


@dataclass(frozen=True)
class Tolerances:
    """The largest relative changes that still agree."""

    speedup: float = 0.10
    score: float = 0.01


@dataclass(frozen=True)
class Judgement:
    """The verdict on one speed-up or score of an original cell."""

    cell: Cell
    quantity: str  # such as "fit speed-up", or a score's name
    is_speedup: bool
    flags: frozenset[str]  # those that either sweep has
    original: float
    reproduced: float = nan
    change: Estimate = Estimate(nan)  # noqa: RUF009  (reproduced / original - 1, with its 90% interval)
    verdict: Verdict = "cannot be judged"
    reason: str = ""  # why it cannot be judged


@dataclass(frozen=True)
class _PendingTest:
    """A judgement whose verdict depends on the number of other tests."""

    judgement: Judgement
    difference: Difference
    margin: float
    caveat: str = ""  # if set, the reason why a difference would not count


def judge_reproduction(original: Results, reproduced: Results, tolerances: Tolerances) -> list[Judgement]:
    """Return a verdict for every speed-up, and then for every score, that `original` has measured."""
    comparer = _Comparer(_IndexedResults(original), _IndexedResults(reproduced), tolerances)
    speedups = [entry for series in original.series for entry in comparer.compare_speedups(series)]
    scores = [entry for series in original.series for entry in comparer.compare_scores(series)]
    return [*_decide_tests(speedups), *_decide_tests(scores)]


def _decide_tests(entries: list[Judgement | _PendingTest]) -> Iterator[Judgement]:
    test_count = sum(
        isinstance(entry, _PendingTest) and entry.difference.variance.value > 0 for entry in entries
    )
    for entry in entries:
        if isinstance(entry, Judgement):
            yield entry
            continue
        verdict = decide_equivalence(entry.difference, entry.margin, test_count)
        if verdict != "agrees" and entry.caveat:
            yield replace(entry.judgement, reason=entry.caveat)
        elif verdict != "cannot be judged":
            yield replace(entry.judgement, verdict=verdict)
        elif isnan(entry.difference.variance.value):
            unit = "rounds" if entry.judgement.is_speedup else "runs"
            yield replace(entry.judgement, reason=f"a sweep has fewer than 2 {unit}")
        else:
            yield replace(entry.judgement, reason="the interval is too wide")


class _IndexedResults:
    """A result set's points, flags and scores. Cells are looked up by size, whatever a node's core count."""

    def __init__(self, results: Results) -> None:
        self.manifest = results.parsed_manifest
        self._series = {(series.case, series.engine): series for series in results.series}
        self._summary = results.summary.set_index(CELL_KEY_COLUMNS).to_dict("index")
        self._scores: dict[object, dict[str, ScoresByRun]] = defaultdict(lambda: defaultdict(dict))
        for attempt in results.attempts:
            if attempt.status == "ok" and not attempt.warmup:
                for name, value in attempt.recorded.items():
                    if isinstance(value, int | float | None):  # the journal stores NaN as null
                        self._scores[attempt.key[:4]][name][attempt.run] = (
                            nan if value is None else float(value)
                        )

    def get_series(self, cell: Cell) -> Series:
        return self._series[cell.case, cell.engine]

    def find_point(self, cell: Cell) -> Point | None:
        series = self._series.get((cell.case, cell.engine))
        points = series.points if series else []
        return next((point for point in points if point.cell.size == cell.size), None)

    def get_flags(self, *points: Point) -> frozenset[str]:
        rows = [self._summary[get_cell_key(point.cell)] for point in points]
        return frozenset(name for name in FLAGS for row in rows if row[name])

    def get_scores(self, point: Point) -> dict[str, ScoresByRun]:
        return self._scores[get_cell_key(point.cell)]

    def is_deterministic(self, point: Point, name: str) -> bool:
        """Whether the score is seen to depend only on the seed: it is constant, or equal at every size."""
        scores = self.get_scores(point)[name]
        if len(scores) > 1 and _are_equal(list(scores.values())):
            return True
        by_size = [self.get_scores(other).get(name, {}) for other in self.get_series(point.cell).points]
        repeats = [[by_run[run] for by_run in by_size if run in by_run] for run in scores]
        return max(map(len, repeats)) > 1 and all(map(_are_equal, repeats))

    def is_time_dependent(self, point: Point, name: str) -> bool:
        """Whether the score follows the fit time over all runs of the series of `point`."""
        pairs = [
            (fit_s, self.get_scores(other).get(name, {}).get(run, nan))
            for other in self.get_series(point.cell).points
            for run, fit_s in zip(other.samples["fit"].runs, other.samples["fit"].times, strict=True)
        ]
        if len(pairs) < 2 or not all(0 < score < inf for _, score in pairs):
            return False
        (time_variance, covariance), (_, score_variance) = np.cov(np.log(pairs).T)
        is_correlated = covariance**2 > MIN_TIME_CORRELATION**2 * time_variance * score_variance
        return bool(is_correlated and abs(covariance) > MIN_TIME_EXPONENT * time_variance)


@dataclass(frozen=True)
class _Comparer:
    original: _IndexedResults
    reproduced: _IndexedResults
    tolerances: Tolerances

    def compare_speedups(self, series: Series) -> Iterator[Judgement | _PendingTest]:
        for point in series.points[1:]:
            for timer in point.timers:
                speedup = series.estimate_speedup(point, timer).value
                if not isnan(speedup):
                    flags = self.original.get_flags(series.base, point)
                    judgement = Judgement(point.cell, f"{timer} speed-up", True, flags, speedup)
                    yield self._compare_speedup(judgement, series.base, point, timer)

    def compare_scores(self, series: Series) -> Iterator[Judgement | _PendingTest]:
        for point in series.points:
            for name, scores in self.original.get_scores(point).items():
                if any(map(isfinite, scores.values())):
                    mean = sum(scores.values()) / len(scores)
                    judgement = Judgement(point.cell, name, False, self.original.get_flags(point), mean)
                    yield self._compare_score(judgement, point)

    def _compare_speedup(
        self, judgement: Judgement, base: Point, point: Point, timer: Timer
    ) -> Judgement | _PendingTest:
        new_base = self._match_point(base.cell)
        new_point = self._match_point(point.cell)
        if isinstance(new_point, str):
            return replace(judgement, reason=new_point)
        if isinstance(new_base, str):
            return replace(judgement, reason=new_base)
        if timer not in new_point.timers:
            return replace(judgement, reason=f"the reproduction has no {timer} time")
        difference = estimate_speedup_change(
            (base.samples[timer], point.samples[timer]), (new_base.samples[timer], new_point.samples[timer])
        )
        new_flags = self.reproduced.get_flags(new_base, new_point)
        reason = _explain_flags(judgement.flags, new_flags)
        judgement = replace(
            judgement,
            flags=judgement.flags | new_flags,
            reproduced=self.reproduced.get_series(point.cell)
            .estimate_speedup(new_point, timer, new_base)
            .value,
            change=Estimate(
                *(exp(min(value, MAX_EXPONENT)) - 1 for value in (difference.value, *difference.bounds))
            ),
            reason=reason,
        )
        if reason:
            return judgement
        caveat = self._explain_changed_partitions(point, new_point)
        return _PendingTest(judgement, difference, log1p(self.tolerances.speedup), caveat)

    def _compare_score(self, judgement: Judgement, point: Point) -> Judgement | _PendingTest:
        new_point = self._match_point(point.cell)
        if isinstance(new_point, str):
            return replace(judgement, reason=new_point)
        name = judgement.quantity
        old_scores = self.original.get_scores(point)[name]
        new_scores = self.reproduced.get_scores(new_point).get(name, {})
        # A run has the same seed in both sweeps, so only the runs that both have are compared.
        runs = sorted(old_scores.keys() & new_scores.keys())
        old_values = np.array([old_scores[run] for run in runs])
        new_values = np.array([new_scores[run] for run in runs])
        if not runs or not np.isfinite([old_values, new_values]).all():
            return replace(judgement, reason="it is missing or not finite in a run")
        old_mean = float(old_values.mean())
        new_mean = float(new_values.mean())
        difference = estimate_mean_difference(new_values - old_values)
        is_exact = all(map(_are_equal, map(list, zip(old_values, new_values, strict=True)))) or (
            self.original.is_deterministic(point, name) and self.reproduced.is_deterministic(new_point, name)
        )
        if is_exact:
            difference = Difference(difference.value, EXACT)
        caveat = self._explain_changed_partitions(point, new_point)
        if TIME_SCORE_NAME.search(name):
            caveat = "it is a time or a rate, which depends on the machine"
        elif (
            not is_exact
            and self.original.is_time_dependent(point, name)
            and _has_changed_like_time(old_mean, new_mean, point, new_point)
        ):
            caveat = "it changed with the fit time, so it may be a time or a rate"
        judgement = replace(
            judgement,
            flags=judgement.flags | self.reproduced.get_flags(new_point),
            original=old_mean,
            reproduced=new_mean,
            change=Estimate(
                *(value / (abs(old_mean) or nan) for value in (difference.value, *difference.bounds))
            ),
        )
        return _PendingTest(
            judgement, difference, max(self.tolerances.score * abs(old_mean), ROUNDING_ERROR), caveat
        )

    def _explain_changed_partitions(self, point: Point, new_point: Point) -> str:
        """The partition count depends on all sizes of a sweep, so skipping sizes can change a cell's work."""
        cell = point.cell
        has_all_sizes = len(self.reproduced.get_series(cell).points) == len(
            self.original.get_series(cell).points
        )
        if has_all_sizes or cell.partitions == new_point.cell.partitions:
            return ""
        workload = self.original.manifest.plan.get_case(cell.case).workload
        if (
            not is_custom_workload(workload)
            and not find_workload(workload).engines[cell.engine].uses_partitions
        ):
            return ""
        return f"with fewer sizes, it had {new_point.cell.partitions} partitions instead of {cell.partitions}"

    def _match_point(self, cell: Cell) -> Point | str:
        """Return the reproduction's point for `cell`, or the reason why it has no comparable one."""
        point = self.reproduced.find_point(cell)
        if point is None:
            return f"the cluster is too small for {cell.size_name}"
        if point.runs.empty:
            return f"no run succeeded on {cell.size_name}"
        if (
            self.original.manifest.data[cell.case].checksum
            != self.reproduced.manifest.data[cell.case].checksum
        ):
            return "the prepared data has another checksum"
        return point


def _explain_flags(old_flags: frozenset[str], new_flags: frozenset[str]) -> str:
    """Return why speed-ups with these flags are not comparable, or "" if they are."""
    for flags, sweep in ((old_flags, "original"), (new_flags, "reproduction")):
        if "shared_cores" in flags:
            return f"nodes shared cores in the {sweep}"
        if "contended" in flags:
            return f"other processes used the cores in the {sweep}"
    return "the data fit in memory in only one sweep" if "spilled" in old_flags ^ new_flags else ""


def _are_equal(values: list[float]) -> bool:
    return max(values) - min(values) <= ROUNDING_ERROR * max(1, abs(values[0]))


def _has_changed_like_time(old_score: float, new_score: float, old_point: Point, new_point: Point) -> bool:
    """Whether a score changed by about the same factor as the fit time, or by its inverse."""
    if min(old_score, new_score) <= 0:
        return False
    score_change = abs(log(new_score / old_score))
    time_change = abs(log(new_point.samples["fit"].mean / old_point.samples["fit"].mean))
    return MIN_TIME_EXPONENT * time_change < score_change < MAX_TIME_EXPONENT * time_change
