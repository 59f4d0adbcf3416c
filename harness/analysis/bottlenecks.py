"""The sentence that says why the fit of each case did not scale, and what usually helps."""

from collections.abc import Mapping
from math import isnan
from typing import Any, NamedTuple

from harness.analysis.breakdown import MIN_PART_LOSS, MIN_TOTAL_LOSS
from harness.analysis.conclusions import format_interval
from harness.analysis.remarks import Remark
from harness.analysis.tables import Results
from harness.formatting import format_count, format_seconds
from harness.stats.intervals import Estimate
from harness.timeline import PARTS

BreakdownRow = Mapping[Any, Any]

# Spark's fixed cost per job is spread over these parts, so often none of them is the bottleneck.
OVERHEAD_PARTS = ("driver", "serialization", "scheduling")
MAX_JOB_OVERHEAD_S = 0.25  # an empty job takes about 0.1 s on a slow machine; more comes from the workload


class PartDescription(NamedTuple):
    """How a sentence names a part's loss, and the advice if that part is the bottleneck."""

    name: str
    advice: str


PART_DESCRIPTIONS = {
    "driver": PartDescription(
        "driver time",
        "No job runs during it, so more nodes cannot shorten it: move that work into tasks, collect less "
        "data, or start fewer jobs.",
    ),
    "compute": PartDescription(
        "additional compute time",
        "The tasks' total work grew: look for work that every task repeats, and for nodes that share "
        "cores or memory bandwidth.",
    ),
    "shuffle": PartDescription(
        "shuffle time",
        "It usually helps to aggregate before the shuffle, to broadcast the smaller side of a join, or to "
        "use fewer shuffle partitions.",
    ),
    "serialization": PartDescription(
        "serialization time",
        "It usually helps to send large values once as broadcast variables, to run fewer and longer tasks, "
        "or to return smaller results.",
    ),
    "scheduling": PartDescription(
        "scheduling time",
        "It usually helps to run fewer jobs of longer tasks, with smaller closures and results.",
    ),
    "imbalance": PartDescription(
        "load imbalance",
        "Slots wait for the slowest task: check the timeline for a slow worker or a large partition, and "
        "split the data into more or more equal partitions.",
    ),
}
SCRIPT_DRIVER_ADVICE = "For a script this includes Spark's start-up, which more nodes cannot shorten."
SHORT_JOBS_ADVICE = "The jobs are too short for this many nodes: use more data, or start fewer jobs."
# With one of these flags on either size, a part's loss may not come from the workload.
CAVEATS = {
    "shared_cores": "Nodes share cores, so every part includes waiting for a core.",
    "contended": "Other processes used the cores, so every part may include waiting for a core.",
    "spilled": "The data did not fit in memory, so compute time includes reading it from disk.",
}


def describe_bottlenecks(results: Results) -> list[Remark]:
    """Explain the fit's lost efficiency at the largest size of each case and cluster engine."""
    remarks = []
    series_by_key = {(series.case, series.engine): series for series in results.series}
    for _, rows in results.breakdown.groupby(["case", "engine"], sort=False):
        fit_rows = rows[rows["phase"] == "fit"].to_dict("records")
        base = fit_rows[0]
        largest = fit_rows[-1]
        if isnan(largest["loss"]):
            continue
        series = series_by_key[largest["case"], largest["engine"]]
        caveats = [text for flag, text in CAVEATS.items() if base[flag] or largest[flag]]
        sentences = [_describe_loss(largest), *caveats]
        if largest["bottleneck"] == "driver" and "work" in series.timers:
            sentences.append(SCRIPT_DRIVER_ADVICE)
        advice = _find_advice(largest)
        if advice and not caveats:
            sentences.append(advice)
        kind = "bottleneck" if advice else "no-bottleneck"
        remarks.append(Remark(largest["case"], kind, f"{series.engine_name}: {' '.join(sentences)}"))
    return remarks


def _find_advice(row: BreakdownRow) -> str | None:
    if row["bottleneck"]:
        return PART_DESCRIPTIONS[row["bottleneck"]].advice
    return SHORT_JOBS_ADVICE if _has_short_jobs(row) else None


def _describe_loss(row: BreakdownRow) -> str:
    size = format_count(row["nodes"], "node")
    if row["loss"] < MIN_TOTAL_LOSS:
        return _describe_small_loss(row, size)
    if not row["bottleneck"] and _has_short_jobs(row):
        return _describe_job_overhead(row, size)
    largest, second, *_ = sorted(PARTS, key=lambda part: -row[f"{part}_loss"])
    sentence = f"Of the {row['loss']:.0%} lost on {size}, {_format_part_loss(row, largest)}"
    if not row["bottleneck"] and row[f"{second}_loss"] >= MIN_PART_LOSS / 2:
        sentence += f", and {_format_part_loss(row, second)}"
    if sum(min(0, row[f"{part}_loss"]) for part in PARTS) < -MIN_PART_LOSS:
        sentence += ", while other parts scale better than linearly"
    if row["bottleneck"]:
        return f"{sentence}."
    if row[f"{largest}_loss"] < MIN_PART_LOSS:
        return f"{sentence}. No part is large enough to be a bottleneck."
    if isnan(row["loss_ci_low"]):
        return f"{sentence}. One round gives no interval, so no bottleneck is named."
    return f"{sentence}. These runs do not decide which part is the bottleneck."


def _has_short_jobs(row: BreakdownRow) -> bool:
    """Whether Spark's fixed cost per job is certainly a loss, and is most of a large one."""
    is_large = row["loss"] >= MIN_TOTAL_LOSS and _sum_overhead(row, "loss") > row["loss"] / 2
    is_fixed_cost = _sum_overhead(row, "s") <= MAX_JOB_OVERHEAD_S * row["jobs"]
    return bool(is_large and is_fixed_cost and _sum_overhead(row, "loss_ci_low") > 0)


def _sum_overhead(row: BreakdownRow, column_suffix: str) -> float:
    return float(sum(row[f"{part}_{column_suffix}"] for part in OVERHEAD_PARTS))


def _describe_job_overhead(row: BreakdownRow, size: str) -> str:
    driver, serialization, scheduling = (_format_part_loss(row, part) for part in OVERHEAD_PARTS)
    job_overhead_s = _sum_overhead(row, "s") / row["jobs"]
    return (
        f"Of the {row['loss']:.0%} lost on {size}, {driver}, {serialization}, and {scheduling}. These are "
        f"Spark's fixed cost, which is {format_seconds(job_overhead_s)} of a job's "
        f"{format_seconds(row['total_s'] / row['jobs'])}."
    )


def _describe_small_loss(row: BreakdownRow, size: str) -> str:
    efficiency = Estimate(1 - row["loss"], 1 - row["loss_ci_high"], 1 - row["loss_ci_low"])
    return (
        f"The efficiency on {size} is {efficiency.value:.0%} "
        f"({format_interval(efficiency, '{:.0%}'.format)}), too high to name a bottleneck."
    )


def _format_part_loss(row: BreakdownRow, part: str) -> str:
    points = round(100 * row[f"{part}_loss"])
    text = format_count(points, "point")
    if not isnan(row[f"{part}_loss_ci_low"]):
        low, high = (round(100 * row[f"{part}_loss_ci_{bound}"]) for bound in ("low", "high"))
        text += f" ({low} to {high})"
    return f"{text} {'is' if points == 1 else 'are'} {PART_DESCRIPTIONS[part].name}"
