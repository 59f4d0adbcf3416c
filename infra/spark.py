"""Configuration and status of Spark's daemons, common to all providers."""

import json
from collections.abc import Sequence
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException
from typing import Any

from infra.cluster import BASELINE_TAG, Worker, get_exclusion_tag, get_member_tag

MAX_LOCAL_HEAP_MB = 8192  # per executor of the local cluster
STATUS_PATH = "/json/"  # on the master's web UI
STATUS_TIMEOUT_S = 20
RESOURCES_FILE = "resources.json"  # in the daemon's working directory

DAEMON_SETTINGS = {
    "spark.authenticate": "true",
    "spark.master.rest.enabled": "false",  # enabled by default, and not protected by the secret
    "spark.ui.killEnabled": "false",
}

# Daemons only relay messages, so they are tuned for a fast start and a small footprint.
DAEMON_ENVIRONMENT = {
    "SPARK_DAEMON_MEMORY": "512m",
    "SPARK_DAEMON_JAVA_OPTS": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
}

# At the default level an executor logs a dozen lines per task, inside the timed phases.
LOG4J_PROPERTIES = """\
rootLogger.level = warn
rootLogger.appenderRef.stderr.ref = stderr
appender.stderr.type = Console
appender.stderr.name = stderr
appender.stderr.target = SYSTEM_ERR
appender.stderr.layout.type = PatternLayout
appender.stderr.layout.pattern = %d %p %c{1}: %m%n%ex
"""


def compute_heap_mb(memory_mb: int) -> int:
    """Return the total executor heap of a machine with `memory_mb` of memory."""
    # The other half is for the operating system and the Python workers, which hold the tuned engines' data.
    return memory_mb // 2


def compute_local_heap_mb(pooled_memory_mb: int, node_count: int) -> int:
    """Return the heap of each of `node_count` executors that share one machine.

    Every size gets the same total from the pool, so a cache that fits at one size fits at all sizes.
    """
    return min(pooled_memory_mb // node_count, MAX_LOCAL_HEAP_MB)


def assign_worker_tags(workers: Sequence[Worker], baseline: Worker | None) -> dict[Worker, list[str]]:
    """Return the tags that each worker advertises. `baseline` is one of `workers` or an additional worker."""
    count = len(workers)
    tags = {}
    for index, worker in enumerate(workers):
        exclusions = [get_exclusion_tag(other, count) for other in range(count) if other != index]
        tags[worker] = [get_member_tag(count), *exclusions]
    if baseline and baseline not in workers:
        tags[baseline] = [BASELINE_TAG]
    return tags


def build_tag_settings(tags: Sequence[str]) -> dict[str, str]:
    """Return the Spark settings with which a worker advertises `tags`."""
    amounts = {f"spark.worker.resource.{tag}.amount": "1" for tag in tags}
    return {"spark.worker.resourcesFile": RESOURCES_FILE, **amounts}


def build_tag_resources(worker: Worker, tags: Sequence[str]) -> list[object]:
    """Return the content of `RESOURCES_FILE`. Each address is the worker's name, for the event log."""
    return [
        {"id": {"componentName": "spark.worker", "resourceName": tag}, "addresses": [worker.name]}
        for tag in tags
    ]


def fetch_master_status(ui_port: int) -> str:
    """Return the status JSON of the master on this machine, or "" if it does not respond. Uses no proxy."""
    with (
        suppress(OSError, HTTPException),
        closing(HTTPConnection("127.0.0.1", ui_port, timeout=STATUS_TIMEOUT_S)) as connection,
    ):
        connection.request("GET", STATUS_PATH)
        return connection.getresponse().read().decode()
    return ""


def parse_alive_workers(status_json: str) -> list[dict[str, Any]] | None:
    """Return the workers in state ALIVE, or None if the master does not serve its status yet."""
    if not status_json.startswith("{"):
        return None
    return [worker for worker in json.loads(status_json)["workers"] if worker["state"] == "ALIVE"]
