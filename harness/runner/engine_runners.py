"""Hosting and timing an engine: on the driver for a cluster engine, or in one task for a single worker."""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any, Protocol, TypeVar

from pyspark import SparkContext

from harness.runner.isolation import LoadSnapshot
from harness.runner.timing import PhaseContext, TimedRun, get_timed_stage, time_load, time_run
from workloads.contract import Engine, EngineSpec, Params, Wrong
from workloads.data.dataset import Dataset
from workloads.parallel.spark import SparkTeam

R = TypeVar("R")


class EngineRunner(Protocol):
    """The interface through which an application runs an engine or a script."""

    def load(self) -> tuple[float | None, dict[str, Any]]:
        """Load the data, and return the time that it took and the engine's settings."""

    def run(self, seed: int, phase_context: PhaseContext) -> TimedRun:
        """Time one run. Each timed piece of Spark work runs inside `phase_context`."""

    def run_on_all_workers(self, task: Callable[[Any], object]) -> object:
        """Run `task` in each Python worker process that the engine uses."""


class ClusterEngineRunner:
    """Runs an engine on the driver, and resets Spark's state before each run."""

    def __init__(self, team: SparkTeam, spec: EngineSpec, params: Params) -> None:
        self._team = team
        self._uses_dataframe = spec.uses_dataframe
        target = spec.target
        team.map(lambda _: bool(resolve_name(target)))  # keeps the workers' imports out of the load time
        self._engine: Engine[Any, Any] = resolve_name(target)(team, params)

    def load(self) -> tuple[float, dict[str, Any]]:
        load_s, settings = time_load(self._engine, cache_dataframe=self._uses_dataframe)
        self._team.is_loaded = True
        self._snapshot = LoadSnapshot(self._team.context)
        return load_s, settings

    def run(self, seed: int, phase_context: PhaseContext) -> TimedRun:
        self._snapshot.restore_state()  # before the first run too, so that all runs start in the same state
        try:
            return time_run(self._engine, seed, phase_context)
        finally:
            self._snapshot.record_run()

    def run_on_all_workers(self, task: Callable[[Any], object]) -> object:
        return self._team.map(task)


class SingleWorkerEngineRunner:
    """Runs each call as one task that holds all cores of the executor. The timers run inside the task."""

    def __init__(
        self, context: SparkContext, spec: EngineSpec, data: Dataset, params: Params, thread_count: int
    ) -> None:
        self._single_partition = context.parallelize([0], 1)
        self._load_arguments = (spec.target, data, params, thread_count)
        self._stage = get_timed_stage(spec)

    def load(self) -> tuple[float, dict[str, Any]]:
        arguments = self._load_arguments  # the closure must not capture `self`, which holds an RDD
        return self.run_on_all_workers(lambda _: _load_resident_engine(*arguments))

    def run(self, seed: int, phase_context: PhaseContext) -> TimedRun:
        with phase_context(self._stage):
            result = self.run_on_all_workers(lambda _: _run_resident_engine(seed))
        if isinstance(result, Wrong):
            raise result
        return result

    def run_on_all_workers(self, task: Callable[[Any], R]) -> R:
        return self._single_partition.map(task).collect()[0]


# With one slot, Spark runs every task in the same Python worker process, which keeps the loaded engine.
_resident_engine: Engine[Any, Any] | None = None


def _load_resident_engine(
    target: str, data: Dataset, params: Params, thread_count: int
) -> tuple[float, dict[str, Any]]:
    from workloads.parallel.threads import ThreadTeam  # imports SciPy, which the driver does not need

    global _resident_engine
    engine = _resident_engine = resolve_name(target)(ThreadTeam(data, thread_count), params)
    return time_load(engine)


def _run_resident_engine(seed: int) -> TimedRun | Wrong:
    if _resident_engine is None:
        raise RuntimeError("the Python process that held the loaded data was replaced")
    try:
        return time_run(_resident_engine, seed)
    except Wrong as error:  # if raised, it would reach the driver as a failed task, and the run be retried
        return error
