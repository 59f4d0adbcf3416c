"""The split of a phase's time into parts, on hand-solved and on random event logs."""

from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.timeline import PARTS, PYTHON_TIME_METRIC, TimelineRecorder
from tests.harness.spark_events import make_executor_event, make_job_events, make_task_event

NO_TIME = dict.fromkeys(PARTS, 0)


def build_timeline(events, start_ms=0, duration_s=1, slots_per_worker=1):
    recorder = TimelineRecorder()
    for event in [make_executor_event("0", "a"), make_executor_event("1", "b"), *events]:
        recorder.process_event(event)
    return recorder.build_timeline(start_ms, duration_s, slots_per_worker)


def test_each_part_of_a_hand_solved_phase():
    slow_task = make_task_event(
        "0",
        200,
        800,
        deserialize_ms=20,
        run_ms=500,
        fetch_wait_ms=60,
        write_ns=40_000_000,
        serialize_ms=10,
        **{"Getting Result Time": 750},
    )
    fast_task = make_task_event("1", 300, 500, run_ms=190)
    timeline = build_timeline([*make_job_events(0, 100, 850), slow_task, fast_task])
    assert timeline.split_duration(2) == {
        "driver": 100 + 150,
        "compute": (400 + 190) / 2,
        "shuffle": (60 + 40) / 2,
        "serialization": (20 + 10 + 50) / 2,
        "scheduling": (20 + 10) / 2 + 100 + 50,
        "imbalance": (100 + 300) / 2,
    }
    assert timeline.list_driver_intervals() == [(0, 100), (850, 1000)]


def test_concurrent_jobs_count_once():
    jobs = [*make_job_events(0, 0, 600), *make_job_events(1, 100, 200), *make_job_events(2, 500, 900)]
    assert build_timeline(jobs).split_duration(2) == NO_TIME | {"driver": 100, "scheduling": 900}


def test_jobs_and_tasks_outside_the_timer_are_ignored():
    events = []
    for job_id, start_ms in enumerate([0, 1000, 2000]):
        events += make_job_events(job_id, start_ms, start_ms + 400)
        events.append(make_task_event("0", start_ms, start_ms + 400, run_ms=400))
    timeline = build_timeline(events, start_ms=1000)
    assert [job.job_id for job in timeline.jobs] == [1]
    assert timeline.split_duration(1) == NO_TIME | {"driver": 600, "compute": 400}


def test_slot_is_reused_before_the_driver_has_processed_its_result():
    """The second task left its slot first, although Spark gives it the later finish time."""
    tasks = [
        make_task_event("0", 0, 505, run_ms=500),
        make_task_event("0", 1, 600, run_ms=400),
        make_task_event("0", 410, 1000, run_ms=590),
    ]
    timeline = build_timeline([*make_job_events(0, 0, 1000), *tasks], slots_per_worker=2)
    intervals = {
        slot: [(task.start_ms, task.end_ms) for task in tasks]
        for slot, tasks in timeline.tasks_by_slot.items()
    }
    assert intervals == {("a", 0): [(0, 505)], ("a", 1): [(1, 410), (410, 1000)]}
    assert timeline.split_duration(2) == NO_TIME | {"compute": 745, "scheduling": 7, "imbalance": 248}


def test_python_time_is_unknown_unless_an_operator_reports_it():
    accumulables = [{"Name": PYTHON_TIME_METRIC, "Update": text} for text in ("70", "90")] + [{"ID": 5}]
    tasks = [make_task_event("0", 0, 100, Accumulables=accumulables), make_task_event("1", 0, 100)]
    assert [task.python_ms for task in build_timeline(tasks).tasks] == [90, None]


DURATIONS = st.integers(0, 600)
TASK_EVENTS = st.builds(
    lambda executor, start_ms, duration_ms, fetch_start_ms, **metrics: make_task_event(
        executor, start_ms, start_ms + duration_ms, **metrics, **{"Getting Result Time": fetch_start_ms}
    ),
    st.sampled_from("01"),
    st.integers(0, 1100),
    DURATIONS,
    DURATIONS,
    run_ms=DURATIONS,
    deserialize_ms=DURATIONS,
    fetch_wait_ms=DURATIONS,
)


@given(st.lists(TASK_EVENTS, max_size=8), st.lists(st.tuples(DURATIONS, DURATIONS), max_size=3))
def test_parts_are_non_negative_and_sum_to_the_duration(tasks, jobs):
    job_events = [
        event
        for job_id, (start_ms, duration_ms) in enumerate(jobs)
        for event in make_job_events(job_id, start_ms, start_ms + duration_ms)
    ]
    timeline = build_timeline([*job_events, *tasks], slots_per_worker=2)
    parts = timeline.split_duration(4)
    assert min(parts.values()) >= 0
    assert sum(parts.values()) == pytest.approx(1000)
    for slot_tasks in timeline.tasks_by_slot.values():
        assert all(first.end_ms <= second.start_ms for first, second in pairwise(slot_tasks))
