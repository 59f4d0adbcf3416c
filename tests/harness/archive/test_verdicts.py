"""The verdicts on simulated result sets."""

from dataclasses import replace
from math import nan

import numpy as np
import pytest

from harness.archive.verdicts import Tolerances, judge_reproduction
from tests.harness.simulated import DATASET, make_cell, simulate_times, write_results


@pytest.fixture
def write_sweep(tmp_path):
    """Returns a function that writes nodes 1 and 2. `get_fields(cell, run, fit_s)` overrides attempts."""
    rng = np.random.default_rng(0)

    def write(means=(6, 3), runs=20, cells=None, get_fields=lambda *_: {}, **manifest_changes):
        cells = cells or [make_cell(1), make_cell(2)]
        times = {
            cell: simulate_times(rng, mean, 0.03, 0.01, runs) for cell, mean in zip(cells, means, strict=True)
        }
        directory = tmp_path / str(len(list(tmp_path.iterdir())))
        return write_results(
            directory,
            times,
            override_fields=lambda cell, run: get_fields(cell, run, times[cell][run]),
            **manifest_changes,
        )

    return write


def get_verdict(original, reproduced, quantity):
    """Return the verdict on two nodes, followed by its reason."""
    [judgement] = [
        judgement
        for judgement in judge_reproduction(original, reproduced, Tolerances())
        if (judgement.cell.nodes, judgement.quantity) == (2, quantity)
    ]
    return f"{judgement.verdict} {judgement.reason}".strip()


def record_score(get_score, name="score"):
    return lambda cell, run, fit_s: {"recorded": {name: get_score(run, fit_s)}}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"means": (18, 9)}, "agrees"),
        ({"means": (6, 3.9)}, "differs"),
        ({"means": (6, 2.2)}, "differs"),
        ({"means": (6, 3.3)}, "cannot be judged the interval is too wide"),
        ({"means": (6, 6), "runs": 5}, "cannot be judged a sweep has fewer than 2 rounds"),
        (
            {"means": (6, 6), "cells": [make_cell(1), make_cell(2, shared_cores=True)]},
            "cannot be judged nodes shared cores in the reproduction",
        ),
        (
            {"means": (6, 6), "get_fields": lambda cell, run, _: {"contended": cell.nodes == 1}},
            "cannot be judged other processes used the cores in the reproduction",
        ),
        (
            {"means": (60, 3), "get_fields": lambda cell, run, _: {"spilled": cell.nodes == 1}},
            "cannot be judged the data fit in memory in only one sweep",
        ),
        (
            {"data": {"a": DATASET | {"checksum": "1"}}},
            "cannot be judged the prepared data has another checksum",
        ),
    ],
)
def test_speedup(write_sweep, options, expected):
    assert get_verdict(write_sweep(), write_sweep(**options), "fit speed-up") == expected


@pytest.mark.parametrize(
    ("workload", "expected"),
    [("span", "differs"), ("mine.py", "cannot be judged with fewer sizes, it had 4 partitions instead of 8")],
)
def test_skipped_sizes_change_only_engines_that_may_use_partitions(write_sweep, workload, expected):
    plan = {"cases": [{"name": "a", "workload": workload, "params": {}, "warmups": 1}]}
    original = write_sweep((6, 3, 2), cells=[make_cell(size, partitions=8) for size in (1, 2, 4)], plan=plan)
    reproduced = write_sweep((6, 5), cells=[make_cell(size, partitions=4) for size in (1, 2)], plan=plan)
    assert get_verdict(original, reproduced, "fit speed-up") == expected


def test_nodes_with_other_core_counts_are_compared(write_sweep):
    cells = [replace(make_cell(size), cores=8) for size in (1, 2)]
    assert get_verdict(write_sweep(), write_sweep(cells=cells), "fit speed-up") == "agrees"


@pytest.mark.parametrize("runs", [1, 3])
@pytest.mark.parametrize(
    ("get_old", "get_new", "expected"),
    [
        (lambda run, _: 0.5 + run / 10, lambda run, _: 0.5 + run / 10, "agrees"),
        (lambda run, _: 0.5 + run / 10, lambda run, _: 0.504 + run / 10, "agrees"),
        (lambda run, _: 0.5 + run / 10, lambda run, _: 0.48 - run / 10, "differs"),
        (lambda run, _: 1e-14, lambda run, _: 5e-13, "agrees"),
        (lambda run, _: 0, lambda run, _: 2, "differs"),
        (lambda run, _: 1, lambda run, _: nan, "cannot be judged it is missing or not finite in a run"),
    ],
)
def test_score_that_depends_only_on_the_seed_needs_no_interval(write_sweep, runs, get_old, get_new, expected):
    original, reproduced = (
        write_sweep(runs=runs, get_fields=record_score(get)) for get in (get_old, get_new)
    )
    assert get_verdict(original, reproduced, "score") == expected


@pytest.mark.parametrize(
    ("shift", "noise", "expected"),
    [(0, 0.003, "agrees"), (-0.05, 0.003, "differs"), (0, 0.05, "cannot be judged the interval is too wide")],
)
def test_noisy_score_when_the_time_changes_by_a_similar_factor(write_sweep, shift, noise, expected):
    rng = np.random.default_rng(1)
    original = write_sweep(get_fields=record_score(lambda *_: rng.normal(0.9, noise)))
    reproduced = write_sweep((6.36, 3.18), get_fields=record_score(lambda *_: rng.normal(0.9 + shift, noise)))
    assert get_verdict(original, reproduced, "score") == expected


@pytest.mark.parametrize(
    ("name", "get_score", "fragment"),
    [
        ("query_s", lambda _, fit_s: fit_s / 2, "it is a time or a rate"),
        ("rows_per_second", lambda _, fit_s: 100 / fit_s, "it is a time or a rate"),
        ("join", lambda _, fit_s: fit_s / 2, "it changed with the fit time"),
        ("speed", lambda _, fit_s: 100 / fit_s, "it changed with the fit time"),
    ],
)
def test_score_that_is_a_time_does_not_differ_on_a_slower_machine(write_sweep, name, get_score, fragment):
    get_fields = record_score(get_score, name)
    verdict = get_verdict(
        write_sweep(get_fields=get_fields), write_sweep((12, 6), get_fields=get_fields), name
    )
    assert verdict.startswith(f"cannot be judged {fragment}")
