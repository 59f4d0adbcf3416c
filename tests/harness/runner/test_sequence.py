"""Automatic warm-up and the repetition of contended runs, on synthetic times."""

import numpy as np
import pytest

from harness.runner.job import AttemptResult
from harness.runner.sequence import MAX_WARMUP_COUNT, MAX_WARMUP_S, execute_batch
from harness.schedule import Cell, schedule_batches

CURVES = {
    "fast exponential": lambda index: 1 + 1.05 * 0.7**index,
    "slow exponential": lambda index: 1 + 0.7 * 0.85**index,
    "hyperbolic": lambda index: 1 + 0.8 / (index + 1),
    "linear": lambda index: 1 + 0.5 * max(0, 1 - index / 15),
    "step": lambda index: 1.5 if index < 5 else 1,
}


@pytest.fixture(autouse=True)
def skip_contention_delay(monkeypatch):
    monkeypatch.setattr("harness.runner.sequence.CONTENTION_DELAY_S", 0)


def simulate_batch(get_fields, warmups="auto", run_count=5):
    """Run one batch. `get_fields` maps the index of an attempt to the fields of its result."""
    [batch] = schedule_batches(
        [Cell("a", "e", 1, 1, True)], round_ends=[run_count], warmups={"a": warmups}, seed=0
    )
    attempted = []

    def simulate_run(run):
        attempted.append(run)
        return AttemptResult(
            **{"status": "ok", "fit_s": 1, "predict_s": 0.1} | get_fields(len(attempted) - 1)
        )

    return list(execute_batch(batch, simulate_run))


def count_warmups(attempts):
    return sum(run.warmup for run, _ in attempts)


@pytest.mark.parametrize("phase", ["fit_s", "predict_s"])
@pytest.mark.parametrize("curve", CURVES)
def test_a_warm_up_curve_is_measured_within_3_percent_of_its_steady_time(curve, phase):
    rng = np.random.default_rng(0)
    means = []
    for _ in range(10):
        attempts = simulate_batch(lambda index: {phase: 0.5 * CURVES[curve](index) * rng.lognormal(0, 0.02)})
        means.append(np.mean([getattr(result, phase) for run, result in attempts if not run.warmup]))
    assert np.mean(means) == pytest.approx(0.5, rel=0.03)


def test_level_times_need_seven_warm_ups_with_one_seed():
    attempts = simulate_batch(lambda _: {})
    assert [run.number for run, _ in attempts] == [-1, -2, -3, -4, -5, -6, -7, 0, 1, 2, 3, 4]
    assert len({run.seed for run, _ in attempts if run.warmup}) == 1


@pytest.mark.parametrize("factor", [0.5, 2])
@pytest.mark.parametrize("outlier_index", range(1, 12))
def test_one_outlier_does_not_end_the_warm_up_of_falling_times(outlier_index, factor):
    attempts = simulate_batch(
        lambda index: {"fit_s": 0.97**index * (factor if index == outlier_index else 1)}
    )
    assert count_warmups(attempts) == MAX_WARMUP_COUNT


def test_warm_ups_after_the_first_stay_within_the_time_limit():
    attempts = simulate_batch(lambda index: {"fit_s": 25 * 0.97**index})
    extra_s = [result.fit_s + result.predict_s for run, result in attempts if run.number < -1]
    assert MAX_WARMUP_S - 25 < sum(extra_s) <= MAX_WARMUP_S


@pytest.mark.parametrize("fit_s", [14, 30, 55])
def test_level_runs_past_the_usual_limit_need_five_warm_ups(fit_s):
    assert count_warmups(simulate_batch(lambda _: {"fit_s": fit_s})) == 5


def test_runs_of_10_s_that_are_still_falling_continue_past_the_usual_limit():
    attempts = simulate_batch(lambda index: {"fit_s": 10 * CURVES["slow exponential"](index)})
    assert np.mean([result.fit_s for run, result in attempts if not run.warmup]) == pytest.approx(
        10, rel=0.03
    )


@pytest.mark.parametrize("steady_s", [10, 20, 30, 40])
@pytest.mark.parametrize("factor", [0.7, 1, 1.3])
@pytest.mark.parametrize("outlier_index", range(1, 6))
def test_falling_runs_under_a_minute_continue_despite_one_outlier(steady_s, factor, outlier_index):
    attempts = simulate_batch(
        lambda index: {"fit_s": steady_s * 0.96**index * (factor if index == outlier_index else 1)}
    )
    extra_s = [result.fit_s + result.predict_s for run, result in attempts if run.number < -1]
    assert len(extra_s) == MAX_WARMUP_COUNT - 1 or sum(extra_s) + extra_s[-1] >= MAX_WARMUP_S


def test_runs_of_a_minute_need_one_warm_up():
    attempts = simulate_batch(lambda index: {"fit_s": 90 if index == 0 else 60})
    assert [run.number for run, _ in attempts] == [-1, 0, 1, 2, 3, 4]


def test_a_minute_of_compilation_is_not_mistaken_for_a_long_run():
    attempts = simulate_batch(lambda index: {"fit_s": 80 if index == 0 else CURVES["step"](index)})
    assert [result.fit_s for run, result in attempts if not run.warmup] == [1] * 5
    assert [run.number for run, _ in attempts][:3] == [-1, -2, -3]


def test_a_wrong_warm_up_is_not_repeated():
    assert count_warmups(simulate_batch(lambda _: {"status": "wrong", "fit_s": None, "predict_s": None})) == 1


def test_an_explicit_count_is_kept_whatever_the_times():
    attempts = simulate_batch(lambda index: {"fit_s": 0.9**index}, warmups=2, run_count=2)
    assert [run.number for run, _ in attempts] == [-2, -1, 0, 1]


@pytest.mark.parametrize(
    ("contended_indices", "expected"),
    [
        ({0}, [(0, False), (1, False), (2, False)]),
        ({2}, [(0, False), (1, True), (1, False), (2, False)]),
        (range(99), [(0, True), (0, True), (0, False), (1, False), (2, False)]),
        ({1, 2, 3, 5}, [(0, True), (0, True), (0, False), (1, False), (2, True), (2, False)]),
    ],
    ids=["in a warm-up", "once", "throughout", "again after a clean run"],
)
def test_a_contended_run_is_repeated_until_the_load_has_persisted(contended_indices, expected):
    attempts = simulate_batch(lambda index: {"contended": index in contended_indices}, warmups=1, run_count=3)
    assert [(run.number, result.will_repeat) for run, result in attempts[1:]] == expected


def test_one_phase_job_warms_up_until_its_fit_has_levelled():
    level = simulate_batch(lambda index: {"predict_s": None})
    falling = simulate_batch(lambda index: {"predict_s": None, "fit_s": CURVES["linear"](index)})
    assert count_warmups(level) == 7
    assert count_warmups(falling) > 15
