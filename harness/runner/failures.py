"""The runner's exceptions, and the one-line cause that the journal stores for a failed attempt."""

import re
import traceback
from collections.abc import Mapping

from harness.runner.metrics import SamplesByNode

DISK_FULL_PATTERN = re.compile(r"No space left on device|Disk quota exceeded")
# Spark's JVM exits with code 52 on an OutOfMemoryError.
OUT_OF_MEMORY_PATTERN = re.compile(r"\w*MemoryError|Cannot allocate memory|exited with code 52\b")
PYTHON_ERROR_PATTERN = re.compile(r"Traceback \(most recent call last\):\n(?:[ \t].*\n)+(.+)")
SPARK_ERROR_PATTERN = re.compile(r"(?:most recent failure|Caused by|Exception): (.+)")
WRAPPER_EXCEPTIONS = ("py4j.", "pyspark.errors.exceptions.captured.PythonException")
MIN_FREE_BYTES = 2**22  # a disk with less counts as full
MAX_CAUSE_LENGTH = 500


class InvalidAttemptError(Exception):
    """The cluster did not match the cell, so the attempt's times are invalid and it is retried."""

    def __init__(self, cause: str, unresponsive_node: str | None = None) -> None:
        super().__init__(cause)
        self.unresponsive_node = unresponsive_node  # Spark may still list this node as alive


class ScriptFailedError(Exception):
    """A `spark-submit` script exited with a non-zero status."""

    def __init__(self, exit_status: int, log_tail: str) -> None:
        super().__init__(f"the script ended with status {exit_status}\n{log_tail}")


def find_source_location(error: Exception, custom_files: Mapping[str, str]) -> str:
    """Return "FILE, line N: " for the innermost driver or worker frame in a user's file, or "".

    `custom_files` maps path suffixes to the file names to show.
    """
    traceback_text = "".join(traceback.format_exception(error, chain=False))
    locations = [
        f"{name}, line {line_number}: "
        for path, line_number in re.findall(r'File "(.+)", line (\d+)', traceback_text)
        for suffix, name in custom_files.items()
        if path.endswith(suffix)
    ]
    return locations[-1] if locations else ""


def describe_error(error: Exception) -> str:
    """Return the root cause in one line. Spark wraps a worker's error in Python and Java stack traces."""
    if isinstance(error, InvalidAttemptError | ScriptFailedError):
        text = str(error)
    else:
        text = f"{type(error).__name__}: {error}"
    causes = [line for line in PYTHON_ERROR_PATTERN.findall(text) if not line.startswith(WRAPPER_EXCEPTIONS)]
    causes += SPARK_ERROR_PATTERN.findall(text)
    cause: str = causes[0] if causes else text.partition("\n")[0]
    return cause[:MAX_CAUSE_LENGTH]


def diagnose_failure(
    error: Exception,
    workers_by_executor: Mapping[str, str],
    before: SamplesByNode,
    after: SamplesByNode,
    failed_worker: str | None = None,
) -> str:
    """Return the cause of `error`, prefixed with its node and with any shortage of disk space or memory.

    A process that the OOM killer ends, or whose mapped file cannot grow, prints no error. So shortages are
    also detected in the nodes' metrics from `before` and `after` the failure.
    """
    text = str(error) if isinstance(error, InvalidAttemptError) else f"{error!r} {error}"
    cause = describe_error(error)
    executor_match = re.search(r"\bexecutor (\d+)", text)  # a Python task's error may name no executor
    node = workers_by_executor.get(executor_match[1]) if executor_match else failed_worker
    disk_full_nodes = [name for name, sample in after.items() if sample["free_bytes"] < MIN_FREE_BYTES]
    oom_nodes = [
        name
        for name, sample in after.items()
        if name in before and sample["process_exited"] and sample["oom_kills"] > before[name]["oom_kills"]
    ]
    for shortage, pattern, affected_nodes in (
        ("disk full", DISK_FULL_PATTERN, disk_full_nodes),
        ("out of memory", OUT_OF_MEMORY_PATTERN, oom_nodes),
    ):
        if affected_nodes or pattern.search(text):
            location = node if node in affected_nodes or not affected_nodes else ", ".join(affected_nodes)
            return f"{shortage} on {location}: {cause}" if location else f"{shortage}: {cause}"
    return f"{node}: {cause}" if node else cause
