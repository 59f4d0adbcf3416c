"""Spark's master and worker daemons on this machine, bound to the loopback interface."""

import json
import os
import secrets
import socket
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from infra import spark
from infra.cluster import ROOT_PID_VARIABLE, SparkTopology, Worker
from infra.errors import ClusterError
from infra.system.process import SupervisedProcess, create_private_directory
from infra.system.redaction import Redactor

LOOPBACK = "127.0.0.1"
START_TIMEOUT_S = 180

# The user's own Spark or Hadoop configuration must not affect the measured cluster.
EXCLUDED_VARIABLE_PREFIXES = ("SPARK_", "PYSPARK_", "HADOOP_", "YARN_", "_JAVA_OPTIONS", "JAVA_TOOL_OPTIONS")


def build_spark_environment(java_home: Path) -> dict[str, str]:
    """Return the environment variables for the local cluster's daemons and jobs."""
    pyspark = find_spec("pyspark")
    assert pyspark is not None
    assert pyspark.origin is not None
    inherited = {
        name: value for name, value in os.environ.items() if not name.startswith(EXCLUDED_VARIABLE_PREFIXES)
    }
    return inherited | {
        "JAVA_HOME": str(java_home),
        "SPARK_HOME": str(Path(pyspark.origin).parent),
        "SPARK_LOCAL_IP": LOOPBACK,
        "SPARK_LOCAL_HOSTNAME": LOOPBACK,
        "PYSPARK_PYTHON": sys.executable,
        ROOT_PID_VARIABLE: os.environ.get(ROOT_PID_VARIABLE, str(os.getpid())),
    }


@dataclass(frozen=True)
class SparkDaemons:
    """The running daemons."""

    topology: SparkTopology
    read_logs: Callable[[], dict[str, str]]  # returns the redacted logs by daemon name


@contextmanager
def start_spark_daemons(
    workers: Sequence[Worker], baseline: Worker | None, environment: Mapping[str, str]
) -> Iterator[SparkDaemons]:
    """Run a master and the workers for the duration of the context. Raise `ClusterError` if one fails."""
    tags_by_worker = spark.assign_worker_tags(workers, baseline)
    secret = secrets.token_hex(32)
    master_port, ui_port = _find_free_ports()
    master_url = f"spark://{LOOPBACK}:{master_port}"
    with ExitStack() as stack:
        master = _Daemon("master", secret, environment)
        master.start(stack, "master.Master", ["--port", master_port, "--webui-port", ui_port])
        daemons = [master]
        _wait_for_workers(0, ui_port, daemons)  # a worker that finds no master has a long retry delay
        for worker, tags in tags_by_worker.items():
            daemon = _Daemon(worker.name, secret, environment)
            daemon.configure_tags(worker, tags)
            size_options = ["--cores", worker.cores, "--memory", f"{worker.memory_mb}m"]
            options = [*size_options, "--webui-port", 0, "--work-dir", daemon.directory / "work"]
            daemon.start(stack, "worker.Worker", [*options, master_url], cpus=worker.cpus)
            daemons.append(daemon)
        _wait_for_workers(len(tags_by_worker), ui_port, daemons)
        redactor = Redactor([secret])
        yield SparkDaemons(
            SparkTopology(master_url, ui_port, master.directory, tuple(workers), baseline),
            lambda: {daemon.name: redactor.redact(daemon.read_logs()) for daemon in daemons},
        )


class _Daemon:
    """One daemon, with a private directory for its configuration, log and scratch files."""

    def __init__(self, name: str, secret: str, environment: Mapping[str, str]) -> None:
        self.name = name
        self.directory = create_private_directory()
        self._settings = spark.DAEMON_SETTINGS | {"spark.authenticate.secret": secret}
        self._environment = {
            **environment,
            "SPARK_CONF_DIR": str(self.directory),
            "SPARK_LOCAL_DIRS": str(self.directory),
            **spark.DAEMON_ENVIRONMENT,
        }

    def configure_tags(self, worker: Worker, tags: Sequence[str]) -> None:
        resources = spark.build_tag_resources(worker, tags)
        (self.directory / spark.RESOURCES_FILE).write_text(json.dumps(resources))
        self._settings |= spark.build_tag_settings(tags)

    def start(
        self, stack: ExitStack, class_name: str, arguments: Sequence[object], cpus: Sequence[int] = ()
    ) -> None:
        lines = (f"{key} {value}\n" for key, value in self._settings.items())
        (self.directory / "spark-defaults.conf").write_text("".join(lines))
        (self.directory / "log4j2.properties").write_text(spark.LOG4J_PROPERTIES)
        launcher = Path(self._environment["SPARK_HOME"], "bin", "spark-class")
        command = [launcher, f"org.apache.spark.deploy.{class_name}", "--host", LOOPBACK, *arguments]
        process = SupervisedProcess(
            list(map(str, command)), env=self._environment, directory=self.directory, cpus=cpus, restart=True
        )
        self.process = stack.enter_context(process)

    def read_logs(self) -> str:
        """Return the daemon's log, followed by those of its executors."""
        sections = [self.process.read_log()]
        for path in sorted(self.directory.glob("work/*/*/stderr")):
            sections += [f"==> {path.relative_to(self.directory)} <==", path.read_text(errors="replace")]
        return "\n".join(sections)


def _find_free_ports() -> tuple[int, int]:
    with socket.create_server((LOOPBACK, 0)) as first, socket.create_server((LOOPBACK, 0)) as second:
        return first.getsockname()[1], second.getsockname()[1]


def _wait_for_workers(worker_count: int, ui_port: int, daemons: Sequence[_Daemon]) -> None:
    deadline = time.monotonic() + START_TIMEOUT_S
    while True:
        alive_workers = spark.parse_alive_workers(spark.fetch_master_status(ui_port))
        if alive_workers is not None and len(alive_workers) == worker_count:
            return
        for daemon in daemons:
            if daemon.process.poll() is not None:
                log_tail = daemon.process.read_log_tail()
                raise ClusterError(f"Spark's {daemon.name} exited during start-up:\n{log_tail}")
        if time.monotonic() > deadline:
            log_tail = daemons[-1].process.read_log_tail()
            raise ClusterError(f"Spark did not start within {START_TIMEOUT_S} s:\n{log_tail}")
        time.sleep(0.2)
