"""A script's work time and recorded numbers, with a shell script in place of `spark-submit`."""

import json
from contextlib import nullcontext
from math import isnan

import pytest

from harness.runner.event_log import EventLogValidator
from harness.runner.script_output import parse_recorded_numbers
from harness.runner.script_runner import ScriptRunner, compute_work_time
from infra.cluster import Worker
from tests.harness.spark_events import make_executor_event
from workloads.contract import Wrong

LAUNCHER = """\
#!/bin/sh
cp "$SPARK_HOME"/app-* "$SPARK_HOME/events"
printf 'sparksweep: rows=3'; echo 'INFO a log line' >&2; echo ' loss=0.5'
sleep 0.1
"""


def format_event_log(executor_times_ms, end_ms):
    events = [
        {"Event": "SparkListenerLogStart"},
        {"Event": "SparkListenerApplicationStart", "Timestamp": 0},
        *(
            make_executor_event(name, name) | {"Timestamp": time_ms}
            for name, time_ms in zip("ab", executor_times_ms, strict=True)
        ),
    ]
    if end_ms:
        events.append({"Event": "SparkListenerApplicationEnd", "Timestamp": end_ms})
    return "".join(f"{json.dumps(event)}\n" for event in events)


@pytest.fixture
def run_script(tmp_path, monkeypatch):
    def run(*event_logs, has_judge=False):
        for directory in ("bin", "events"):
            (tmp_path / directory).mkdir()
        (tmp_path / "bin/spark-submit").write_text(LAUNCHER)
        (tmp_path / "bin/spark-submit").chmod(0o755)
        for index, event_log in enumerate(event_logs):
            (tmp_path / f"app-{index}").write_text(event_log)
        monkeypatch.setenv("SPARK_HOME", str(tmp_path))
        validator = EventLogValidator([Worker(name, "host", 2, 1024) for name in "ab"], 2)
        runner = ScriptRunner(lambda seed: [], {}, tmp_path / "events", validator, has_judge=has_judge)
        return runner.run(0, nullcontext)

    return run


def test_work_time_is_summed_over_applications_from_their_last_executor(run_script):
    timed_run = run_script(format_event_log([5000, 7000], 7030), format_event_log([9000, 9500], 9520))
    assert timed_run.work_s == pytest.approx(0.05)


def test_work_time_excludes_the_creation_of_sessions():
    """The first session also creates the context. The second is created after some RDD jobs."""
    assert compute_work_time([(5000, 9000), (20000, 23000)], ["1000.5 6000\n", "21000 21500\n"]) == 5.5


@pytest.mark.parametrize("end_ms", [None, 6000, 10**9], ids=["no end", "clock set back", "clock set forward"])
def test_work_time_is_missing_if_the_log_cannot_give_it(run_script, end_ms):
    assert run_script(format_event_log([5000, 7000], end_ms)).work_s is None


@pytest.mark.parametrize("has_judge", [False, True])
def test_log_line_cannot_split_a_recorded_line(run_script, has_judge):
    timed_run = run_script(format_event_log([1, 2], 3), has_judge=has_judge)
    assert timed_run.recorded == {"rows": 3, "loss": 0.5}
    judge_answer = {"rows": 3, "loss": 0.5, "stdout": "sparksweep: rows=3 loss=0.5\n"}
    assert timed_run.answer == (judge_answer if has_judge else {})


def test_recorded_name_keeps_its_last_value():
    lines = [b"sparksweep: a=1 b=1e-3\r\n", b"not sparksweep: a=2\n", b"\xff\n", b"sparksweep:a=-7 c=nan"]
    numbers = parse_recorded_numbers(lines)
    assert isnan(numbers.pop("c"))
    assert repr(numbers) == "{'a': -7, 'b': 0.001}"


@pytest.mark.parametrize("text", ["a", "a=", "a = 1", "a=one", "a=1,5", "{'a': 1}", "2a=1", "stdout=1"])
def test_malformed_record_is_wrong(text):
    with pytest.raises(Wrong, match="Write NAME=NUMBER"):
        parse_recorded_numbers([f"sparksweep: {text}".encode()])


def test_number_of_recorded_names_is_limited():
    with pytest.raises(Wrong, match="more than 100"):
        parse_recorded_numbers(f"sparksweep: loss_{index}=1".encode() for index in range(101))
