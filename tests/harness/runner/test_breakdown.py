"""A run's breakdown as the journal stores it."""

from harness.runner.breakdown import is_complete, measure_breakdown
from harness.runner.timing import TimedRun
from harness.timeline import TimelineRecorder
from tests.harness.simulated import make_cell
from tests.harness.spark_events import make_executor_event, make_job_events, make_task_event

RUN = TimedRun(fit_s=1, predict_s=0.5, answer={})
SAMPLES = [
    [{"a": {"sent_bytes": count, "received_bytes": count}} for count in (0, total)] for total in (3, 5)
]


def measure_run(cell, starts_ms):
    recorder = TimelineRecorder()
    events = [make_executor_event("0", "a")]
    for job_id, start_ms in enumerate([100, 2100]):
        events += make_job_events(job_id, start_ms, start_ms + 400)
        events += [make_task_event("0", start_ms, start_ms + 400, run_ms=400, gc_ms=30)] * 2
    for event in events:
        recorder.process_event(event)
    return measure_breakdown(cell, RUN, starts_ms, SAMPLES, recorder)


def test_each_phase_has_its_own_tasks_and_traffic():
    breakdown = measure_run(make_cell(1), [0, 2000])
    assert [
        (phase.driver_s, phase.compute_s, phase.gc_s, phase.python_s, phase.network_bytes, phase.tasks)
        for phase in breakdown.values()
    ] == [(0.6, 0.4, 0.03, None, 6, 2), (0.1, 0.4, 0.03, None, 10, 2)]
    assert is_complete(breakdown, task_count=4)


def test_clock_step_makes_the_breakdown_incomplete():
    assert not is_complete(measure_run(make_cell(1), [-5000, 2000]), task_count=4)


def test_single_worker_engine_has_only_compute_time():
    breakdown = measure_run(make_cell(2, "tuned"), [0])
    assert [(phase.compute_s, phase.driver_s) for phase in breakdown.values()] == [(1, 0), (0.5, 0)]
    assert is_complete(breakdown, task_count=1)
