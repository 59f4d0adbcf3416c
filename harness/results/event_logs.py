"""Reading the Spark event logs that a result set keeps."""

import glob
import gzip
import json
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from harness.results.journal import Attempt
from harness.timeline import Event

EVENT_LOG_SUFFIX = ".events.gz"
CLUSTER_APP_PREFIX = "app-"  # the id of an application in local mode starts with "local-"
MAX_EVENT_NAME_OFFSET = 100  # the name is an event's first field


def find_event_logs(log_directory: Path, attempt: Attempt) -> list[Path]:
    """Return the existing event logs of the application that made the successful `attempt`.

    A script has one for each run of that application, after the runner's own, which is omitted.
    """
    pattern = glob.escape(str(attempt.application)) + (".*" if attempt.is_script else "") + EVENT_LOG_SUFFIX
    return sorted(log_directory.glob(pattern))


def find_run_event_logs(log_directory: Path, attempt: Attempt) -> list[Path]:
    """Like `find_event_logs`, but for a script only the logs of this run's applications on the cluster."""
    paths = find_event_logs(log_directory, attempt)
    if not attempt.is_script:
        return paths
    app_ids = {app_id for app_id in attempt.details["spark_app_ids"] if app_id.startswith(CLUSTER_APP_PREFIX)}
    return [path for path in paths if app_ids.intersection(path.name.split("."))]


def read_events(path: Path, *event_names: str) -> Iterator[Event]:
    """Yield the events named "SparkListener" and one of `event_names`, up to any damage in the log."""
    markers = [f'SparkListener{name}"'.encode() for name in event_names]
    with suppress(OSError, EOFError, ValueError, zlib.error), gzip.open(path) as lines:
        for line in lines:
            if any(marker in line[:MAX_EVENT_NAME_OFFSET] for marker in markers):
                yield json.loads(line)
