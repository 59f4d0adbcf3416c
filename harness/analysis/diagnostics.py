"""Warnings about the reliability of a result set's numbers. Each needs evidence in the data."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import pandas as pd

from harness.analysis.flags import FLAGS
from harness.analysis.hardware import find_hardware_differences
from harness.analysis.remarks import Remark
from harness.analysis.series import (
    CELL_KEY_COLUMNS,
    Phase,
    Point,
    find_trends,
    get_anomaly_level,
    get_cell_key,
    list_measured_points,
)
from harness.analysis.tables import Results
from harness.formatting import format_count, format_percent, format_seconds
from harness.stats.anomalies import detect_cold_start, detect_drift, detect_outliers, find_slow_positions
from harness.stats.intervals import compute_required_rounds, estimate_mean
from harness.stats.sample import PILOT_ROUNDS, get_bonferroni_level

MAX_CPU_STEAL = 0.05
MIN_STEAL_RUN_S = 0.5  # in a shorter run, one tick of the kernel's clock is a large fraction
MAX_WARNINGS_PER_KIND = 3  # for one case
FLAGS_WITHOUT_DETECTOR = ("shared_cores", "spilled", "rebuilt")


class ScoredWarning(NamedTuple):
    """A warning about one cell. `severity` is comparable only between warnings of one kind."""

    severity: float
    text: str


def collect_warnings(results: Results) -> list[Remark]:
    """Return all warnings: about the whole sweep, then about each case, then about slow workers."""
    all_points = list_measured_points(results.series)
    level = get_anomaly_level(results.series)
    trends = find_trends(results.series)
    remarks = list(_describe_sweep(results))
    for case in dict.fromkeys(series.case for series in results.series):
        points = [point for point in all_points if point.cell.case == case]
        remarks += _describe_case(results, case)
        warnings_by_kind = {
            "drift": _describe_drift(points, level),
            "cold-start": _describe_cold_starts(points, level),
            "outlier": _describe_outliers(points),
            "steal": _describe_cpu_steal(points),
            "trend": _describe_trends(points, trends),
            "contended": _describe_contention(points),
            "missing-values": _describe_missing_values(points, results.summary),
        }
        for kind, warnings in warnings_by_kind.items():
            remarks += [Remark(case, kind, text) for text in _select_worst(warnings)]
        remarks += _describe_flags(case, points, results.summary)
    remarks += _describe_slow_workers(all_points)
    return remarks


def describe_missing_runs(results: Results) -> list[Remark]:
    """Return a warning that counts the planned runs that failed or were not started, or an empty list."""
    summary = results.summary
    missing_count = int((summary["planned"] - summary["runs"]).clip(0).sum())
    if not missing_count:
        return []
    timed_runs = results.runs[~results.runs["warmup"].astype(bool)]
    counts = timed_runs.loc[timed_runs["status"] != "ok", "status"].value_counts().to_dict()
    counts["not started"] = missing_count - sum(counts.values())
    reasons = ", ".join(f"{count} {status}" for status, count in counts.items() if count > 0)
    planned_count = summary["planned"].sum()
    completed_count = planned_count - missing_count
    text = f"{completed_count:,} of {format_count(planned_count, 'planned run')} completed; {reasons}."
    return [Remark(None, "incomplete", text)]


def _describe_sweep(results: Results) -> Iterator[Remark]:
    manifest = results.parsed_manifest
    yield from describe_missing_runs(results)
    single_round_count = int((results.summary["rounds"] == 1).sum())
    if single_round_count:
        cells = format_count(single_round_count, "cell")
        yield Remark(
            None, "too-few-runs", f"No confidence interval for {cells}: it requires at least 2 rounds."
        )
    for names in manifest.cluster.shared_hypervisors:
        yield Remark(
            None, "shared-hypervisor", f"These nodes share one physical machine: {', '.join(names)}."
        )
    yield from find_hardware_differences(manifest)
    for caveat in manifest.caveats:
        yield Remark(None, "caveat", caveat)


def _describe_case(results: Results, case: str) -> Iterator[Remark]:
    manifest = results.parsed_manifest
    points = [point for series in results.series if series.case == case for point in series.points]
    if manifest.data[case].synthetic:
        yield Remark(case, "synthetic", "The data is synthetic.")
    if any(point.cell.unchecked for point in points):
        yield Remark(
            case, "unchecked", "The answers were not checked, so these may be the times of wrong answers."
        )
    if manifest.plan.precision and (text := _describe_precision(points, manifest.plan.precision)):
        yield Remark(case, "precision", text)


def _describe_precision(points: Sequence[Point], requested: float) -> str | None:
    """Compare the widest relative interval of the mean fit times with the `requested` precision."""
    means = {point: estimate_mean(point.samples["fit"]) for point in points}
    samples = {point: point.samples["fit"] for point in points if means[point].has_interval}
    if not samples:
        return None
    achieved = max(means[point].high / means[point].value - 1 for point in samples)
    achieved_text = f"{achieved:.2%}" if requested < 0.01 else format_percent(achieved)
    text = f"The mean fit times are known to within {achieved_text}"
    if len(samples) < len(points):
        text += f", except in {format_count(len(points) - len(samples), 'cell')} with too few runs"
    text += f"; the requested precision is {100 * requested:g}%."
    if achieved > requested and any(point.cell.rotation > 1 for point in samples):
        text += " The intervals include the variance between workers, which only more workers reduce."
    # Use the pilot alone, as a resumed sweep would.
    required_rounds = {
        point: compute_required_rounds(sample.select_runs(sample.rounds < PILOT_ROUNDS), requested)
        for point, sample in samples.items()
    }
    noisiest = max(required_rounds, key=required_rounds.__getitem__)
    completed_rounds = len(samples[noisiest].round_means)
    if required_rounds[noisiest] > completed_rounds:
        required_runs = required_rounds[noisiest] * len(samples[noisiest]) / completed_rounds
        text += f" {_format_point(noisiest)} would need about {required_runs:,.0f} runs."
    return text


def _describe_drift(points: Sequence[Point], level: float) -> Iterator[ScoredWarning]:
    for point in points:
        for phase in point.phases:
            if change := detect_drift(point.samples[phase], level):
                direction = "rose" if change > 0 else "fell"
                yield ScoredWarning(
                    abs(change),
                    f"{_format_point(point)}, {phase}: times drifted. They {direction} by "
                    f"{format_percent(abs(change))} from the first round to the last.",
                )


def _describe_cold_starts(points: Sequence[Point], level: float) -> Iterator[ScoredWarning]:
    for point in points:
        for phase in point.phases:
            if excess := detect_cold_start(point.samples[phase], level):
                yield ScoredWarning(
                    excess,
                    f"{_format_point(point)}, {phase}: each round's first run is {format_percent(excess)} "
                    "slower than the rest. Set a larger --warmups.",
                )


def _describe_outliers(points: Sequence[Point]) -> Iterator[ScoredWarning]:
    for point in points:
        for phase in point.phases:
            outliers = detect_outliers(point.samples[phase])
            if not outliers:
                continue
            text = (
                f"{_format_point(point)}, {phase}: run {outliers.run} took {format_seconds(outliers.time_s)} "
                f"against a median of {format_seconds(outliers.median_s)}"
            )
            if outliers.total > 1:
                text += f", the worst of {outliers.total} outliers. All statistics include them."
            else:
                text += ". All statistics include this outlier."
            yield ScoredWarning(outliers.log_distance, text)


def _describe_cpu_steal(points: Sequence[Point]) -> Iterator[ScoredWarning]:
    for point in points:
        runs = point.runs
        run_times = runs[[f"{phase}_s" for phase in point.phases]].sum(axis=1)
        steal = runs.loc[run_times >= MIN_STEAL_RUN_S, "cpu_steal"]
        affected_count = int((steal > MAX_CPU_STEAL).sum())
        if affected_count:
            yield ScoredWarning(
                steal.max(),
                f"{_format_point(point)}: CPU steal on a node exceeded {MAX_CPU_STEAL:.0%} in "
                f"{affected_count} of {format_count(len(runs), 'run')}, "
                f"with a maximum of {format_percent(steal.max())}.",
            )


def _describe_trends(
    points: Sequence[Point], trends: Mapping[Point, dict[Phase, float]]
) -> Iterator[ScoredWarning]:
    for point in points:
        for phase, change in trends.get(point, {}).items():
            amount = format_percent(abs(change))
            if change < 0:
                text = f"times still fall by {amount} within each round. Set a larger --warmups."
            else:
                text = f"times rise by {amount} within each round, so the mean depends on its length."
            yield ScoredWarning(abs(change), f"{_format_point(point)}, {phase}: {text}")


def _describe_contention(points: Sequence[Point]) -> Iterator[ScoredWarning]:
    for point in points:
        contended_count = int(point.runs["contended"].sum())
        if contended_count:
            yield ScoredWarning(
                contended_count,
                f"{_format_point(point)}: other processes used the nodes' cores in {contended_count} of "
                f"{format_count(len(point.runs), 'run')}.",
            )


def _describe_missing_values(points: Sequence[Point], summary: pd.DataFrame) -> Iterator[ScoredWarning]:
    for point in points:
        for name, values in point.runs.items():
            if f"{name}_mean" not in summary:  # only recorded numbers have both a column and a mean
                continue
            missing_count = int(values.isna().sum())
            if 0 < missing_count < len(values):
                yield ScoredWarning(
                    missing_count,
                    f"{_format_point(point)}: {name} is NaN, infinite or missing in {missing_count} of "
                    f"{format_count(len(values), 'run')}, so it has no mean.",
                )


def _describe_flags(case: str, points: Sequence[Point], summary: pd.DataFrame) -> Iterator[Remark]:
    for flag in FLAGS_WITHOUT_DETECTOR:
        flagged_keys = set(summary.loc[summary[flag], CELL_KEY_COLUMNS].itertuples(index=False, name=None))
        names = [_format_point(point) for point in points if get_cell_key(point.cell) in flagged_keys]
        if names:
            yield Remark(case, flag.replace("_", "-"), f"{'; '.join(names)}: {FLAGS[flag].description}.")


def _describe_slow_workers(points: Sequence[Point]) -> Iterator[Remark]:
    """Compare the fit times of the workers in each cell that runs on one worker at a time."""
    single_worker_points = [point for point in points if point.cell.nodes == 1 and point.cell.rotation > 1]
    level = get_bonferroni_level(sum(point.cell.rotation for point in single_worker_points))
    for point in single_worker_points:
        for position, slowdown in find_slow_positions(point.samples["fit"], level).items():
            runs = point.runs[point.runs["round"] % point.cell.rotation == position]
            [worker] = json.loads(runs["workers"].iloc[0])
            yield Remark(
                point.cell.case,
                "slow-worker",
                f"{_format_point(point)}: {worker} is slower than the other workers. "
                f"A fit takes {format_percent(slowdown)} longer on it.",
            )


def _select_worst(warnings: Iterable[ScoredWarning]) -> list[str]:
    """Return the texts of the most severe warnings. The last one counts those that are omitted."""
    texts = [warning.text for warning in sorted(warnings, reverse=True)]
    omitted_count = len(texts) - MAX_WARNINGS_PER_KIND
    if omitted_count > 0:
        texts[MAX_WARNINGS_PER_KIND - 1] += f" ({omitted_count} more of this kind.)"
    return texts[:MAX_WARNINGS_PER_KIND]


def _format_point(point: Point) -> str:
    return f"{point.engine_name}, {point.cell.size_name}"
