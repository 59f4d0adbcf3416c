"""The event logs of a script's runs. A shell script replaces `spark-submit`."""

import gzip
from contextlib import nullcontext
from unittest.mock import Mock

import pytest

from harness.runner.failures import ScriptFailedError
from harness.runner.job import JobDirectory
from harness.runner.logs import save_logs
from harness.runner.script_runner import ScriptRunner
from infra.system.redaction import Redactor

# Its arguments name the event logs to write. It fails if it leaves one in progress.
LAUNCHER_SOURCE = """#!/bin/sh
for name; do
    case $name in --*) continue;; esac
    echo "$name" > "$EVENTS/$name"
    touch "$EVENTS/.$name.crc"
    case $name in *.inprogress) exit 3;; esac
done
"""
RUNNER_LOG = "app-20261025025959-0007"
# Daylight saving time ends after the runner's application has started.
LOGS_BY_SEED = [
    ["app-20261025020010-0008"],
    ["app-20261025020020-0009", "local-1792890030000"],
    ["app-20261025020040-0010.inprogress"],
]


def test_event_logs_of_every_script_run_are_saved(tmp_path, monkeypatch, capsys):
    job = JobDirectory(tmp_path)
    launcher = tmp_path / "bin/spark-submit"
    for directory in (job.events, job.logs, launcher.parent):
        directory.mkdir()
    launcher.write_text(LAUNCHER_SOURCE)
    launcher.chmod(0o755)
    monkeypatch.setenv("SPARK_HOME", str(tmp_path))
    monkeypatch.setenv("EVENTS", str(job.events))
    (job.events / RUNNER_LOG).write_text(f"{RUNNER_LOG}\n")
    runner = ScriptRunner(LOGS_BY_SEED.__getitem__, {}, job.events, Mock(work_interval_ms=None))

    for seed in (0, 1):
        assert runner.run(seed, nullcontext).details == {"spark_app_ids": LOGS_BY_SEED[seed]}
    with pytest.raises(ScriptFailedError):
        runner.run(2, nullcontext)
    assert "seed 2: app-20261025020040-0010\n" in capsys.readouterr().err

    save_logs(job, "name", "", Redactor([]))
    saved_logs = {
        path.name: gzip.decompress(path.read_bytes()).decode().strip() for path in job.logs.glob("*.gz")
    }
    assert saved_logs == {
        "name.events.gz": RUNNER_LOG,
        "name.app-20261025020010-0008.events.gz": "app-20261025020010-0008",
        "name.app-20261025020020-0009.events.gz": "app-20261025020020-0009",
        "name.local-1792890030000.events.gz": "local-1792890030000",
        "name.app-20261025020040-0010.events.gz": "app-20261025020040-0010.inprogress",
    }
