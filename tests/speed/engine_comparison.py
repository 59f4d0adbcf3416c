"""Timing a tuned engine against its reference engine, both on threads in this process."""

import os
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from threadpoolctl import threadpool_limits

from tests.speed.timing_helpers import make_speedup_row, time_call, time_interleaved
from workloads.data.cache import get_temporary_home
from workloads.data.prepare import prepare_dataset
from workloads.data.selection import Selection
from workloads.data.sources import open_source
from workloads.parallel.threads import ThreadTeam

CORE_COUNT = min(2, os.cpu_count())
SLOW_PEER_S = 2  # a slower peer gets three repetitions instead of five


def prepare_named_dataset(spec, view, **selection):
    return prepare_dataset(open_source(spec, selection=Selection(**selection)), view, get_temporary_home())


def prepare_array(values, labels=None):
    """Return a dataset of images for 3-D `values`, and otherwise a table with optional `labels`."""
    with TemporaryDirectory() as directory:
        values_path = f"{directory}/values.npy"
        np.save(values_path, values)
        if values.ndim == 3:
            return prepare_dataset(open_source(values_path, kind="images"), "images", get_temporary_home())
        labels_path = None
        if labels is not None:
            labels_path = str(Path(directory, "labels.npy"))
            np.save(labels_path, labels)
        return prepare_dataset(open_source(values_path, labels=labels_path), "rows", get_temporary_home())


def load_engine(case, engine_name, core_count=CORE_COUNT):
    return case.load_engine(engine_name, ThreadTeam(case.data, core_count))


def fit_and_predict(engine):
    """Run both phases without the runner's copy of the answer, which would add time and memory."""
    engine.predict(engine.fit(0))


def time_pair(tuned, peer):
    """Return the results of both functions, and their median durations."""
    tuned_result = tuned()
    peer_result, first_peer_s = time_call(peer)
    times = time_interleaved({"tuned": tuned, "peer": peer}, 3 if first_peer_s > SLOW_PEER_S else 5)
    return (tuned_result, peer_result), (times["tuned"], times["peer"])


def compare_engines(
    benchmark, case, peer, compare_answers, *, fit_target=1, predict_target=1, core_count=CORE_COUNT
):
    """Yield a row for each phase that has a target speed-up.

    `compare_answers(tuned_answer, reference_answer)` returns whether the first is acceptable, and a note.
    """
    tuned = load_engine(case, "tuned", core_count)
    reference = load_engine(case, "reference", core_count)
    with threadpool_limits(core_count):
        (tuned_model, reference_model), fit_times = time_pair(lambda: tuned.fit(0), lambda: reference.fit(0))
        (tuned_prediction, reference_prediction), predict_times = time_pair(
            lambda: tuned.predict(tuned_model), lambda: reference.predict(reference_model)
        )
        is_acceptable, fit_note = compare_answers(
            tuned_model | tuned_prediction, reference_model | reference_prediction
        )
    for phase, target, (tuned_s, peer_s), note in [
        ("fit", fit_target, fit_times, fit_note),
        ("predict", predict_target, predict_times, ""),
    ]:
        if target:
            row = make_speedup_row(f"{benchmark}: {phase}", tuned_s, peer, peer_s, target, note)
            yield replace(row, is_met=row.is_met and bool(is_acceptable))
