"""The workers, Spark properties and JVM options of an application."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from harness.runner.job import Deployment
from harness.schedule import Cell, Run
from infra.cluster import SparkTopology, Worker
from infra.spark import compute_local_heap_mb
from workloads.contract import EngineSpec

# The C1 compiler alone reaches a steady state sooner, and takes less CPU time from workers that share the
# driver's machine. MLlib is no slower with it.
C1_COMPILER_OPTIONS = "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=240m"
DRIVER_JAVA_OPTIONS = f"{C1_COMPILER_OPTIONS} -XX:+UseSerialGC"
# Much of Spark's code runs once per job, so it would be interpreted for 200 jobs. This adds 1 s to start-up.
EARLY_JIT_OPTION = "-XX:CompileThresholdScaling=0.03"

SPARK_SETTINGS = {
    # A run must not hide a fault: no task is retried, or moved away from its cached input.
    "spark.task.maxFailures": "1",
    "spark.stage.maxConsecutiveAttempts": "1",
    "spark.locality.wait.process": "1000h",
    # Runs are validated against the event log, which records the worker of every task.
    "spark.eventLog.enabled": "true",
    "spark.eventLog.compress": "false",
    "spark.eventLog.rolling.enabled": "false",
    "spark.scheduler.listenerbus.eventqueue.capacity": "1000000",
    # These reduce the overhead per job.
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.python.daemon.module": "harness.runner.python_daemon",
    "spark.python.unix.domain.socket.enabled": "true",
    "spark.python.unix.domain.socket.dir": ".",  # the length of a socket's path is limited
    "spark.broadcast.UDFCompressionThreshold": str(2**19),  # a file passes larger closures faster than Py4J
    "spark.task.maxDirectResultSize": "64m",
    "spark.driver.maxResultSize": "0",
    "spark.driver.memory": "2g",
}

THREAD_COUNT_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    # For libraries that a custom engine may use, and that ignore the variables above.
    "NUMBA_NUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "POLARS_MAX_THREADS",
    "RAYON_NUM_THREADS",
    "LOKY_MAX_CPU_COUNT",
)


def get_thread_variables(thread_count: int) -> dict[str, str]:
    """Return the environment variables that limit native thread pools to `thread_count`."""
    return dict.fromkeys(THREAD_COUNT_VARIABLES, str(thread_count))


def build_job_tags(cell: Cell, run: Run | None, phase: str) -> dict[str, str]:
    """Return the properties that identify the Spark jobs of `phase`. `run` is None before the first run."""
    description = f"{cell.case}, run {run.number}, {phase}" if run else f"{cell.case}, {phase}"
    return {
        "spark.sparksweep.case": cell.case,
        "spark.sparksweep.run": str(run.number) if run else "",
        "spark.sparksweep.phase": phase,
        "spark.job.description": description,  # Spark's web UI lists jobs by it
    }


def select_workers(cell: Cell, round_index: int, topology: SparkTopology) -> list[Worker]:
    """Return the workers that run `cell` in a round. A dedicated baseline runs all single-worker engines."""
    if not cell.on_cluster and topology.baseline and topology.baseline not in topology.workers:
        return [topology.baseline]
    return [topology.workers[index] for index in cell.get_worker_indices(round_index)]


def get_spark_class_path() -> str:
    """Return the class path of Spark's jars."""
    return str(Path(os.environ["SPARK_HOME"], "jars", "*"))


def build_spark_settings(
    cell: Cell,
    workers: Sequence[Worker],
    deployment: Deployment,
    event_log_directory: Path,
    case_settings: Mapping[str, str],
    engine: EngineSpec,
    source_directory: Path | None = None,
) -> dict[str, str]:
    """Return the Spark properties for one executor on each of `workers`, with all of its cores.

    `case_settings` override the defaults, except that they extend the class paths and the executors'
    Java options. Tasks can import the user's modules in `source_directory`.
    """
    worker = workers[0]
    topology = deployment.topology
    variables = deployment.environment | get_thread_variables(1 if cell.on_cluster else cell.cores)
    if source_directory:
        variables["PYTHONPATH"] = f"{source_directory}:{variables['PYTHONPATH']}"
    settings = {
        **SPARK_SETTINGS,
        **{f"spark.executorEnv.{name}": value for name, value in variables.items()},
        "spark.master": topology.master_url,
        "spark.app.name": f"sparksweep: {cell}",
        "spark.eventLog.dir": str(event_log_directory),
        **{f"spark.executor.resource.{tag}.amount": "1" for tag in topology.get_selection_tags(workers)},
        "spark.executor.cores": str(worker.cores),
        "spark.executor.memory": f"{_get_executor_heap_mb(cell, worker, topology)}m",
        "spark.cores.max": str(worker.cores * cell.nodes),
        "spark.task.cpus": "1" if cell.on_cluster else str(worker.cores),
        **case_settings,
    }

    archive_option = (
        f' "-XX:SharedArchiveFile={deployment.class_archive}"' if deployment.class_archive else ""
    )
    # A script's start-up is inside its timer, so its driver does not compile early.
    driver_options = DRIVER_JAVA_OPTIONS if engine.is_script else f"{DRIVER_JAVA_OPTIONS} {EARLY_JIT_OPTION}"
    driver_options = case_settings.get("spark.driver.extraJavaOptions", driver_options)
    settings["spark.driver.extraJavaOptions"] = driver_options + archive_option

    executor_options = f"-XX:ActiveProcessorCount={worker.cores}"
    if engine.all_python or not cell.on_cluster:
        # The executor's JVM only relays data, so the C2 compiler would take CPU time from Python for no gain.
        executor_options += f" {C1_COMPILER_OPTIONS} {EARLY_JIT_OPTION}"
    for key, required_value, separator in (
        ("spark.executor.extraJavaOptions", executor_options + archive_option, " "),
        # A class archive is only used if the class path starts with the one that it was created with.
        ("spark.driver.extraClassPath", get_spark_class_path(), ":"),
        ("spark.executor.extraClassPath", get_spark_class_path(), ":"),
    ):
        case_value = case_settings.get(key)
        settings[key] = f"{required_value}{separator}{case_value}" if case_value else required_value
    return settings


def _get_executor_heap_mb(cell: Cell, worker: Worker, topology: SparkTopology) -> int:
    if not topology.pooled_memory_mb:
        return worker.memory_mb
    return compute_local_heap_mb(topology.pooled_memory_mb, cell.nodes)
