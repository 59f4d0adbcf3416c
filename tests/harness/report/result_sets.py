"""Result sets for the report's tests."""

import numpy as np

from harness.report.model import group_cases, label_results
from tests.harness.simulated import DATASET, make_cell, write_breakdown_results, write_results

SPECIAL_CHARACTERS = "<img src=x onerror=alert(1)> $x^$ _%&#{|}~`*[é]日本"
# The fit times by node count in Haut et al. (2016), Table 2.
PAPER_TIMES_S = {1: 336.0076, 2: 191.1449, 3: 122.8018, 4: 95.9846}


def make_times(mean):
    """Return two rounds, 1% below and above `mean`, so that the interval's half-width is 12.706% of it."""
    return mean * np.repeat([0.99, 1.01], 5)


def write_paper_results(directory, **options):
    fit_times = {make_cell(size): make_times(mean) for size, mean in PAPER_TIMES_S.items()}
    return write_results(directory, fit_times, **options)


def write_planted_results(directory, sizes=(1, 2, 4), **options):
    """Write a result set whose fit has 1 s of driver time and 8 s of perfectly parallel compute time."""
    parts = {make_cell(size): {"driver": make_times(1), "compute": np.full(10, 8 / size)} for size in sizes}
    return write_breakdown_results(directory, parts, **options)


def write_special_character_results(directory):
    """Write a result set with flags, a failed run, and special characters in every user-supplied text."""
    name = SPECIAL_CHARACTERS + '\\input{x}"\n\x07--'

    def get_fields(cell, run):
        failure = {"status": "failed", "cause": name} if run == 3 else {}
        return {"spilled": True, "cluster_build": 2} | failure

    return write_results(
        directory / name,
        {
            make_cell(size, case=SPECIAL_CHARACTERS, shared_cores=size > 1): make_times(8 / size)
            for size in (1, 2)
        },
        override_fields=get_fields,
        name=name,
        plan={"note": f"Noted: {name}"},
        data={SPECIAL_CHARACTERS: {"name": name, "credit": name, "synthetic": True}},
        cluster={"name": name, "price": {"cluster": 5, "worker": 1, "baseline": 1, "currency": f"€{name}"}},
    )


def write_named_results(directory, case_name="Pines", engine_name="Ours"):
    """Write a grid over the data's size and a Spark setting, with display names and a failed run."""
    settings = {f"first={first}-p={count}": (first, count) for first in (1000, 100000) for count in (8, 200)}
    cases = [
        {
            "name": name,
            "display_name": f"{case_name} {index}",
            "workload": "span",
            "data": "/home/jane/cube.npy",
            "first": first,
            "spark": {"spark.sql.shuffle.partitions": str(count)},
            "params": {},
            "warmups": 1,
        }
        for index, (name, (first, count)) in enumerate(settings.items())
    ]
    parts = {
        make_cell(size, engine, name): {
            "driver": make_times(count / 100),
            "compute": make_times(first / 1000 / size),
        }
        for name, (first, count) in settings.items()
        for engine, sizes in (("spark-tuned", (1, 2, 4)), ("tuned", (1,)))
        for size in sizes
    }
    failure = {"status": "failed", "cause": "/home/jane/job.py, line 3: KeyError"}
    return write_breakdown_results(
        directory,
        parts,
        override_fields=lambda cell, run: failure if cell.engine == "tuned" and run == 3 else {},
        plan={"cases": cases, "engine_names": {"spark-tuned": engine_name, "tuned": "Baseline"}},
        data={name: DATASET | {"used_shape": [first, 6]} for name, (first, _) in settings.items()},
    )


def write_script_results(directory):
    """Write a script whose fit is 10 s of start-up and 8 s of parallel work."""
    work_times = {make_cell(size, "spark-script"): make_times(8 / size) for size in (1, 2, 4)}
    return write_results(
        directory,
        {cell: 10 + times for cell, times in work_times.items()},
        override_fields=lambda cell, run: {
            "predict_s": None,
            "work_s": work_times[cell][run],
            "recorded": {"rows": 12},
        },
        one_phase_engines={"a": ["spark-script"]},
        plan={"cases": [{"name": "a", "workload": "spark-submit", "params": {}, "warmups": 1}]},
    )


def get_single_case(*result_sets):
    [case] = group_cases(label_results(result_sets))
    return case
