"""The event log validator, on synthetic logs of faulty clusters."""

import json

import pytest

from harness.runner.event_log import EventLogValidator
from harness.runner.failures import InvalidAttemptError
from infra.cluster import Worker
from tests.harness.spark_events import make_executor_event, make_job_events, make_task_event
from workloads.contract import Wrong

EXECUTORS = [make_executor_event("0", "a"), make_executor_event("1", "b")]
TASKS = [make_task_event("0"), make_task_event("0"), make_task_event("1"), make_task_event("1")]
LOST_TASK = {key: value for key, value in make_task_event("1", Failed=True).items() if key != "Task Metrics"}
EXECUTOR_REMOVED = {"Event": "SparkListenerExecutorRemoved", "Executor ID": "1", "Removed Reason": "killed"}


def make_validator(*events):
    validator = EventLogValidator(
        [Worker("a", "host", 2, 1024), Worker("b", "host", 2, 1024)], slots_per_worker=2
    )
    validator.process_events(json.dumps(event).encode() for event in events)
    return validator


def test_each_phase_must_run_its_own_tasks():
    validator = make_validator(*EXECUTORS, *TASKS)
    assert validator.validate_phase("fit") == 2
    with pytest.raises(Wrong, match="predict is lazy"):
        validator.validate_phase("predict")


def test_executors_are_counted_from_the_log_start():
    log_start = {"Event": "SparkListenerLogStart"}
    application_start = {"Event": "SparkListenerApplicationStart"}
    assert make_validator(log_start, EXECUTORS[0], application_start, EXECUTORS[1]).has_all_executors()
    assert not make_validator(log_start, EXECUTORS[0], log_start, EXECUTORS[1]).has_all_executors()


def test_has_all_executors_requires_every_worker():
    assert not make_validator(EXECUTORS[0]).has_all_executors()
    assert make_validator(*EXECUTORS).has_all_executors()


def test_job_still_running_after_the_timer_is_lazy():
    with pytest.raises(Wrong, match="still running"):
        make_validator(*EXECUTORS, *TASKS, make_job_events(4, 0, 1)[0]).validate_phase("fit")


@pytest.mark.parametrize(
    ("events", "cause"),
    [
        ([*EXECUTORS, *TASKS[:3]], "idle on b"),
        ([*EXECUTORS, *TASKS, make_task_event("1", Attempt=1)], "retried"),
        ([*EXECUTORS, *TASKS, make_task_event("1", stage_attempt=1)], "retried"),
        ([*EXECUTORS, *TASKS, make_task_event("1", Failed=True)], "on b failed"),
        ([*EXECUTORS, *TASKS, LOST_TASK], "on b failed"),
        ([*EXECUTORS, *TASKS, EXECUTOR_REMOVED, make_executor_event("2", "b")], "b lost its executor"),
        ([*EXECUTORS, make_executor_event("2", "c"), *TASKS], "executors"),
        ([make_executor_event("0", "a"), make_executor_event("1", "a"), *TASKS], "executors"),
        ([make_executor_event("0", "a"), make_executor_event("1", "b", cores=1), *TASKS], "executors"),
    ],
)
def test_faults_and_unexpected_executors_invalidate_the_attempt(events, cause):
    with pytest.raises(InvalidAttemptError, match=cause):
        make_validator(*events).validate_phase("fit")


def test_task_totals_cover_only_tasks_since_the_reset():
    task_event = make_task_event("0", run_ms=1500, gc_ms=20)
    validator = make_validator(*EXECUTORS, task_event)
    validator.reset_task_counts()
    validator.process_events([json.dumps(task_event).encode()] * 2)
    assert validator.task_totals == {
        "tasks": 2,
        "task_s": 3,
        "gc_s": 0.04,
        "shuffle_read_bytes": 14,
        "shuffle_write_bytes": 18,
    }
