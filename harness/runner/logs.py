"""Saving an application's driver log and event logs into the result set, with secrets redacted."""

import gzip
import re
import shutil
from pathlib import Path

from harness.results.event_logs import CLUSTER_APP_PREFIX, EVENT_LOG_SUFFIX
from harness.runner.job import JobDirectory
from infra.cluster import SparkTopology
from infra.system.files import open_atomic, write_atomic
from infra.system.redaction import Redactor


def create_redactor(topology: SparkTopology) -> Redactor:
    """Return a redactor that also removes the cluster's authentication secret."""
    settings = (topology.spark_conf_dir / "spark-defaults.conf").read_text()
    return Redactor(re.findall(r"^spark.authenticate.secret (\S+)", settings, re.MULTILINE))


def save_logs(directory: JobDirectory, application: str, driver_log: str, redactor: Redactor) -> None:
    """Write `driver_log` and move the event logs to `directory.logs`, named after `application`."""
    write_atomic(directory.logs / f"{application}.driver.log", redactor.redact(driver_log).encode())
    event_logs = list_event_logs(directory.events)
    # The runner's Spark application registers first. Any others belong to a script.
    runner_log = min(filter(is_cluster_event_log, event_logs), key=_get_app_number, default=None)
    for event_log in event_logs:
        stem = application if event_log == runner_log else f"{application}.{get_app_id(event_log)}"
        _compress_event_log(event_log, directory.logs / f"{stem}{EVENT_LOG_SUFFIX}", redactor)
    shutil.rmtree(directory.events, ignore_errors=True)


def list_event_logs(directory: Path) -> list[Path]:
    """Return one file per Spark application, in cluster or local mode. Hidden files are checksums."""
    return sorted(path for path in directory.glob("[!.]*") if path.is_file())


def is_cluster_event_log(event_log: Path) -> bool:
    """Return whether the log's application ran on the cluster rather than in local mode."""
    return event_log.name.startswith(CLUSTER_APP_PREFIX)


def get_app_id(event_log: Path) -> str:
    """Return Spark's application id. The file name has a suffix until the application has stopped."""
    return event_log.name.partition(".")[0]


def _get_app_number(event_log: Path) -> int:
    """Return the master's counter from `app-<local time>-<counter>`."""
    return int(get_app_id(event_log).rpartition("-")[2])


def _compress_event_log(source: Path, target: Path, redactor: Redactor) -> None:
    with (
        source.open(encoding="utf-8", errors="replace") as lines,
        open_atomic(target) as file,
        gzip.open(file, "wt", compresslevel=3, encoding="utf-8") as compressed_file,
    ):
        compressed_file.writelines(redactor.redact_values(line) for line in lines if line.endswith("\n"))
