"""A breakdown of the wall time of a 50-run sweep, at 2 s per run."""

import gzip
import json

from harness.results import JOURNAL_FILE
from harness.results.journal import Journal
from tests.speed.sweep_helpers import run_sweep, time_bench
from tests.speed.timing_helpers import Row

MAX_OVERHEAD = 0.05
CASE = {"workload": "calibrate", "params": {"serial_s": 1, "parallel_s": 1}}


def run_benchmarks():
    results, timeline = run_sweep(CASE, nodes=1, runs=50)
    durations = _compute_stage_durations(results, timeline)
    for stage, seconds in durations.items():
        yield Row(stage, f"{seconds:.1f} s", result=f"{seconds / timeline.total_s:.1%}")
    overhead_s = timeline.total_s - sum(durations.values())
    overhead = overhead_s / timeline.total_s
    first_jobs_s = sum(map(_read_first_job_duration, results.path.glob("logs/*.events.gz")))
    yield Row(
        "all else",
        f"{overhead_s:.1f} s",
        f"the whole sweep {timeline.total_s:.0f} s",
        f"{overhead:.1%}",
        f"under {MAX_OVERHEAD:.0%}",
        overhead < MAX_OVERHEAD,
        f"{first_jobs_s:.1f} s of it is each application's first job, in which Spark starts Python",
    )
    plan_path = results.path / "report" / "plan.yaml"
    for option, path in [("--estimate", plan_path), ("--resume", results.path)]:
        seconds = time_bench("run", option, path).total_s
        yield Row(f"`bench run {option}` of the finished sweep", f"{seconds:.1f} s")


def _compute_stage_durations(results, timeline):
    runs = results.runs
    timed_runs = runs[~runs["warmup"]]
    warmups = runs[runs["warmup"]]
    all_details = [attempt.details for attempt in Journal(results.path / JOURNAL_FILE).read()]
    find_time = timeline.find_time
    durations = {
        "load": warmups["load_s"].sum(),
        "fit": timed_runs["fit_s"].sum(),
        "predict": timed_runs["predict_s"].sum(),
        "warm-ups": warmups["fit_s"].sum() + warmups["predict_s"].sum(),
        "checks": runs["check_s"].sum() + sum(details.get("oracle_s", 0) for details in all_details),
        "starting Spark's daemons": find_time("Checking the machines") - find_time("Starting Spark"),
        "starting its applications": sum(details.get("spark_start_s", 0) for details in all_details),
    }
    if any(line.startswith("Archiving") for _, line in timeline.lines):
        archiving_s = find_time("Fingerprinting") - find_time("Archiving")
        durations["archiving its classes, once per machine"] = archiving_s
    return durations


def _read_first_job_duration(event_log_path):
    with gzip.open(event_log_path) as lines:
        start, end = [event for event in map(json.loads, lines) if event.get("Job ID") == 0]
    return (end["Completion Time"] - start["Submission Time"]) / 1000
