"""Samples and result sets with chosen times, written in the format of a real sweep."""

import json
from dataclasses import asdict

import numpy as np

from harness import load_results
from harness.results.journal import Attempt, Journal
from harness.schedule import Cell, derive_run_seed
from harness.stats.sample import Sample

RUNS_PER_ROUND = 5
DATASET = {
    "name": "cube.npy",
    "shape": [4, 5, 6],
    "dtype": "uint8",
    "checksum": "0",
    "synthetic": False,
    "kind": "scene",
    "view": "rows",
    "used_shape": [20, 6],
    "credit": "",
}


def simulate_times(rng, mean, run_noise, round_noise, runs=50):
    """Return times with the expected value `mean`, and lognormal noise per run and per round."""

    def draw_factors(sigma):
        return rng.lognormal(-(sigma**2) / 2, sigma, runs)

    return mean * draw_factors(run_noise) * draw_factors(round_noise).take(np.arange(runs) // RUNS_PER_ROUND)


def simulate_rotation_times(cell, time_factors, rounds):
    """Return a time for each of `rounds`: its workers split 12 s of work, and wait for the slowest."""
    return np.array(
        [12 / cell.nodes * time_factors[cell.get_worker_indices(index)].max() for index in rounds]
    )


def make_sample(times, runs_per_round=RUNS_PER_ROUND, two_stage=False):
    runs = np.arange(len(times))
    return Sample(np.array(times, float), runs, runs // runs_per_round, two_stage)


def make_cell(size, engine="spark-tuned", case="a", **fields):
    """`size` is the node count of a Spark engine, whose nodes have 2 cores, or else the core count."""
    if engine.startswith("spark"):
        return Cell(case, engine, nodes=size, cores=2, on_cluster=True, **fields)
    return Cell(case, engine, nodes=1, cores=size, on_cluster=False, **fields)


def make_manifest_dict(cells, run_count, runs_per_round=RUNS_PER_ROUND):
    """Return the content of a minimal valid manifest.json."""
    cases = dict.fromkeys(cell.case for cell in cells)
    return {
        "format": 1,
        "id": "0",
        "name": "study",
        "started_at": "2027-01-01T00:00:00+00:00",
        "versions": {"sparksweep": "1"},
        "caveats": [],
        "data": dict.fromkeys(cases, DATASET),
        "cluster": {"name": "paper", "provider": "openstack", "shape": {}, "held": 4, "price": None},
        "hosts": {"master": {"cpu": "EPYC"}},
        "rebuilds": [],
        "timed_code": {},
        "plan_file": None,
        "plan": {
            "runs": run_count,
            "seed": 0,
            "cases": [{"name": name, "workload": "span", "params": {}, "warmups": 1} for name in cases],
        },
        "round_ends": [*range(runs_per_round, run_count, runs_per_round), run_count],
        "cells": list(map(asdict, cells)),
    }


def write_results(
    directory,
    fit_times,
    *,
    runs_per_round=RUNS_PER_ROUND,
    override_fields=lambda cell, run: {},
    **manifest_changes,
):
    """Write and load a result set with `fit_times` by cell.

    Each predict takes a tenth of its fit, except that the manifest's `one_phase_engines` have none.
    `override_fields` returns fields to replace in an attempt. A dictionary in `manifest_changes` is merged
    into the manifest's value for its key; any other value replaces it.
    """
    run_count = max(map(len, fit_times.values()))
    manifest = make_manifest_dict(fit_times, run_count, runs_per_round)
    for key, value in manifest_changes.items():
        manifest[key] = manifest.get(key, {}) | value if isinstance(value, dict) else value

    def make_attempt(cell, run, fit_s):
        fields = _make_attempt_fields(cell, run, fit_s, runs_per_round)
        if cell.engine in manifest.get("one_phase_engines", {}).get(cell.case, []):
            fields["predict_s"] = None
        return Attempt(**fields | override_fields(cell, run))

    attempts = [
        make_attempt(cell, run, times[run])
        for run in range(run_count)
        for cell, times in fit_times.items()
        if run < len(times)
    ]
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "manifest.json").write_text(json.dumps(manifest))
    (directory / "runs.jsonl").write_text("")
    Journal(directory / "runs.jsonl").append(*attempts)
    return load_results(directory)


def write_breakdown_results(
    directory, parts_by_cell, override_fields=lambda cell, run: {}, job_count=None, **options
):
    """Like `write_results`, from the fit times of each part by cell. A predict has a tenth of each part."""

    def get_fields(cell, run):
        breakdown = {
            phase: {"start_ms": 0, "gc_s": 0, "network_bytes": 10**6, "jobs": job_count}
            | {f"{part}_s": times[run] / divisor for part, times in parts_by_cell[cell].items()}
            for phase, divisor in (("fit", 1), ("predict", 10))
        }
        return {"breakdown": breakdown} | override_fields(cell, run)

    fit_times = {cell: sum(parts.values()) for cell, parts in parts_by_cell.items()}
    return write_results(directory, fit_times, override_fields=get_fields, **options)


def _make_attempt_fields(cell, run, fit_s, runs_per_round):
    return {
        **{name: getattr(cell, name) for name in ("case", "engine", "nodes", "cores", "shared_cores")},
        "workload": "span",
        "dataset": "cube.npy",
        "synthetic": False,
        "params": {},
        "round": run // runs_per_round,
        "run": run,
        "warmup": False,
        "seed": derive_run_seed(0, run),
        "status": "ok",
        "attempt": 1,
        "finished_at": f"2027-01-01T{run // 60:02}:{run % 60:02}:00+00:00",
        "load_s": 1,
        "fit_s": fit_s,
        "predict_s": fit_s / 10,
        "elapsed_s": 2 * fit_s,
    }
