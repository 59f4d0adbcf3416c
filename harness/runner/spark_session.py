"""A new Spark application whose executors are exactly a cell's workers."""

import os
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from pkgutil import resolve_name
from subprocess import TimeoutExpired
from typing import Any

from pyspark import SparkConf, SparkContext

from harness.results.event_logs import CLUSTER_APP_PREFIX
from harness.runner.engine_runners import ClusterEngineRunner, EngineRunner, SingleWorkerEngineRunner
from harness.runner.event_log import EventLogValidator
from harness.runner.failures import MIN_FREE_BYTES, InvalidAttemptError
from harness.runner.job import Deployment, JobCase
from harness.runner.line_buffer import LineBuffer
from harness.runner.metrics import get_free_bytes
from harness.runner.script_runner import ScriptRunner
from harness.runner.spark_settings import build_spark_settings, select_workers
from harness.schedule import Cell
from workloads.contract import EngineSpec
from workloads.parallel.spark import SparkTeam

EXECUTOR_START_TIMEOUT_S = 120
EXECUTOR_POLL_INTERVAL_S = 0.03
LISTENER_BUS_TIMEOUT_MS = 60_000


def has_driver_jvm_exited() -> bool:
    """Return whether the driver's JVM has exited, which Py4J reports only as a refused connection."""
    with suppress(TimeoutExpired):
        return bool(SparkContext._gateway and SparkContext._gateway.proc.wait(0.5) is not None)
    return False


class CellSession:
    """Starts a SparkContext on the workers that `cell` uses in round `round_index`."""

    def __init__(
        self,
        cell: Cell,
        round_index: int,
        deployment: Deployment,
        event_log_directory: Path,
        case_settings: Mapping[str, str],
        engine: EngineSpec,
        source_directory: Path | None = None,
    ) -> None:
        self._cell = cell
        self._engine = engine
        self._event_log_directory = event_log_directory
        self._workers = select_workers(cell, round_index, deployment.topology)
        event_log_directory.mkdir()
        self._settings = build_spark_settings(
            cell, self._workers, deployment, event_log_directory, case_settings, engine, source_directory
        )
        os.environ["SPARK_CONF_DIR"] = str(deployment.topology.spark_conf_dir)  # it holds the secret
        self._start_time = time.monotonic()
        self.startup_s: float | None = None  # the time until all executors had started
        self.context = SparkContext(conf=SparkConf().setAll(list(self._settings.items())))
        self._validator = EventLogValidator(self._workers, cell.cores if cell.on_cluster else 1)
        self._event_log = next(event_log_directory.glob(f"{CLUSTER_APP_PREFIX}*")).open("rb")
        self._line_buffer = LineBuffer()

    def update_validator(self) -> EventLogValidator:
        """Flush Spark's pending events, pass them to the validator, and return the validator."""
        self.context._jsc.sc().listenerBus().waitUntilEmpty(LISTENER_BUS_TIMEOUT_MS)
        if get_free_bytes([self._event_log_directory]) < MIN_FREE_BYTES:  # Spark drops events silently
            raise InvalidAttemptError("No space left on device for the master's event log")
        self._validator.process_events(self._line_buffer.split_lines(self._event_log.read()))
        return self._validator

    def set_job_tags(self, tags: Mapping[str, str]) -> None:
        """Add `tags` to the properties of the jobs that this thread starts from now on."""
        for key, value in tags.items():
            self.context.setLocalProperty(key, value)

    def has_spilled(self) -> bool:
        """Return whether any executor has cached blocks on disk."""
        return any(cache.diskSize() for cache in self.context._jsc.sc().getRDDStorageInfo())

    def wait_for_executors(self) -> None:
        """Block until all executors have started, since Spark would schedule tasks without them."""
        deadline = time.monotonic() + EXECUTOR_START_TIMEOUT_S
        while not self.update_validator().has_all_executors():
            if time.monotonic() > deadline:
                name = self._validator.get_missing_worker()
                cause = f"{name} had not started an executor after {EXECUTOR_START_TIMEOUT_S} s"
                raise InvalidAttemptError(cause, unresponsive_node=name)
            time.sleep(EXECUTOR_POLL_INTERVAL_S)
        if self.startup_s is None:
            self.startup_s = round(time.monotonic() - self._start_time, 3)

    def run_on_all_cores(self, task: Callable[[Any], object]) -> None:
        """Run `task` once per slot. A single-worker engine has one slot, which holds all the cores."""
        self.wait_for_executors()
        task_count = self._cell.slots if self._cell.on_cluster else 1
        self.context.parallelize(range(task_count), task_count).map(task).count()

    def create_engine_runner(self, case: JobCase) -> EngineRunner:
        """Return a runner for the cell's engine, which has not loaded its data yet."""
        cell = self._cell
        engine = self._engine
        if not cell.on_cluster:
            return SingleWorkerEngineRunner(self.context, engine, case.data, case.parse_params(), cell.cores)
        team = SparkTeam(self.context, case.data, cell.slots, cell.partitions)
        return ClusterEngineRunner(team, engine, case.parse_params())

    def create_script_runner(self, case: JobCase) -> ScriptRunner:
        """Stop this Spark application, and return a runner for a script, which starts its own."""
        cell = self._cell
        params = case.parse_params()
        build_arguments = resolve_name(self._engine.target)
        self.context.stop()
        return ScriptRunner(
            lambda seed: build_arguments(params, seed=seed, nodes=cell.nodes, slots=cell.slots),
            self._settings,
            self._event_log_directory,
            EventLogValidator(self._workers, cell.cores),
            has_judge=not cell.unchecked,
        )
