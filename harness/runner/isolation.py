"""Resetting a Spark application to its state after `load`, so that no run reuses the work of another.

Spark has no public API for most of this, so it uses internals of the pinned version. It starts no job.
"""

import gc
import time
from typing import Any, cast
from weakref import WeakKeyDictionary, WeakSet

from pyspark import RDD, SparkContext
from pyspark.sql import SparkSession
from pyspark.sql.classic.dataframe import DataFrame

from harness.runner.failures import InvalidAttemptError
from workloads.contract import Wrong

BLOCK_REMOVAL_TIMEOUT_S = 120


class LoadSnapshot:
    """The caches, shuffle outputs and query plans that exist when `load` has returned."""

    def __init__(self, context: SparkContext) -> None:
        self._rdds = _RddCaches(context)
        self._queries = _QueryCaches(self._rdds.first_run_id)
        self._shuffles = _Shuffles(context)
        self._wrappers = _PythonWrappers()

    def record_run(self) -> None:
        """Call after each run and before `gc.freeze`, which hides the run's DataFrames and RDDs."""
        self._wrappers.track_new()

    def restore_state(self) -> None:
        """Drop what Spark has stored since `load`, and block until the executors have done so.

        Raises Wrong if a run has checkpointed an RDD of `load`, which cannot be undone.
        """
        self._rdds.check_lineage()
        self._queries.restore_state()
        self._rdds.restore_state()
        self._shuffles.restore_state()
        self._wrappers.restore_state()


class _RddCaches:
    """Persisted RDDs and their blocks. A DataFrame's cache and a local checkpoint are stored in one too."""

    def __init__(self, context: SparkContext) -> None:
        self._context = context
        self._jvm = cast(Any, context._jvm)
        self._scala_context = context._jsc.sc()
        self._block_manager = _get_scheduler_service(context, "blockManagerMaster")
        self.first_run_id: int = self._scala_context.newRddId()
        self._rdds = self._get_persisted_rdds()
        self._levels = {rdd_id: rdd.getStorageLevel() for rdd_id, rdd in self._rdds.items()}
        self._blocks = self._list_blocks()
        self._checkpoint_ids = self._list_checkpoints()
        self._complete_ids = {
            rdd_id
            for rdd_id, rdd in self._rdds.items()
            if all(f"rdd_{rdd_id}_{index}" in self._blocks for index in range(rdd.getNumPartitions()))
        }
        for rdd in self._rdds.values():
            if rdd.isLocallyCheckpointed() and not rdd.isCheckpointed():
                # The first run would truncate its lineage. As a plain cache, every run can recompute it.
                getattr(rdd, "checkpointData_$eq")(self._jvm.scala.Option.empty())

    def check_lineage(self) -> None:
        # A checkpoint of an RDD that `load` has fully cached saves no work.
        new_ids = self._list_checkpoints() - self._checkpoint_ids - self._complete_ids
        if any(rdd_id < self.first_run_id for rdd_id in new_ids):
            raise Wrong(
                "an earlier run checkpointed an RDD or DataFrame that load created, and this run would reuse "
                "the result. Complete the checkpoint in load with an action such as count(), or create the "
                "RDD or DataFrame in fit"
            )

    def restore_state(self) -> None:
        persisted = self._get_persisted_rdds()
        for rdd_id in persisted.keys() - self._rdds.keys():
            persisted[rdd_id].unpersist(True)
        for rdd_id in self._rdds.keys() - persisted.keys():
            self._rdds[rdd_id].persist(self._levels[rdd_id])
        if self._rdds.keys() - self._complete_ids:
            self._remove_new_blocks()

    def _remove_new_blocks(self) -> None:
        """Empty the partitions that `load` marked for caching but did not compute."""
        for name in self._list_blocks() - self._blocks:
            self._block_manager.removeBlock(self._jvm.org.apache.spark.storage.BlockId.apply(name))
        # removeBlock does not wait. An executor reports each block once it has removed it.
        deadline = time.monotonic() + BLOCK_REMOVAL_TIMEOUT_S
        while remaining := self._list_blocks() - self._blocks:
            if time.monotonic() > deadline:
                raise InvalidAttemptError(
                    f"{len(remaining)} cached blocks of the previous run were not removed "
                    f"within {BLOCK_REMOVAL_TIMEOUT_S} s"
                )
            time.sleep(0.005)

    def _get_persisted_rdds(self) -> dict[int, Any]:
        rdds = self._scala_context.getPersistentRDDs()  # an immutable copy
        return {int(key): rdds.apply(int(key)) for key in _list_keys(rdds)}

    def _list_blocks(self) -> set[str]:
        executors = self._block_manager.getStorageStatus()
        return {name for executor in executors for name in _list_keys(executor.rddBlocks())}

    def _list_checkpoints(self) -> set[int]:
        persisted_ids = {rdd_id for rdd_id, rdd in self._get_persisted_rdds().items() if rdd.isCheckpointed()}
        return persisted_ids | self._list_reliable_checkpoints()

    def _list_reliable_checkpoints(self) -> set[int]:
        """The ids of the RDDs that are stored in the checkpoint directory, each as `rdd-<id>`."""
        if (directory := self._context.getCheckpointDir()) is None:
            return set()
        pattern = self._jvm.org.apache.hadoop.fs.Path(directory, "rdd-*")
        entries = pattern.getFileSystem(self._scala_context.hadoopConfiguration()).globStatus(pattern)
        return {int(entry.getPath().getName().removeprefix("rdd-")) for entry in entries or []}


class _QueryCaches:
    """The entries of Spark SQL's CacheManager, which it substitutes into every query that matches one."""

    def __init__(self, first_run_id: int) -> None:
        self._first_run_id = first_run_id
        manager = _get_cache_manager()
        self._entries = [] if manager is None else _list_cache_entries(manager)

    def restore_state(self) -> None:
        if (manager := _get_cache_manager()) is None:
            return
        for entry in _list_cache_entries(manager):
            if not self._was_built_by_load(entry):
                entry.cachedRepresentation().cacheBuilder().clearCache(True)
        built = [entry for entry in self._entries if self._was_built_by_load(entry)]
        # uncacheQuery would also clear the partly built entries of `load` that contain the removed plan.
        jvm: Any = SparkContext._jvm
        _get_private_field(manager, "cachedData").set(manager, jvm.PythonUtils.toSeq(built).toIndexedSeq())
        # An entry's physical plan keeps its broadcasts and subquery results, so it is planned again.
        # The oldest goes first, because a later entry may read it.
        for entry in reversed(self._entries):
            if not self._was_built_by_load(entry):
                builder = entry.cachedRepresentation().cacheBuilder()
                session = builder.cachedPlan().session()
                manager.cacheQuery(session, entry.plan(), builder.tableName(), builder.storageLevel())

    def _was_built_by_load(self, entry: Any) -> bool:
        builder = entry.cachedRepresentation().cacheBuilder()
        rdd = _get_private_field(builder, "_cachedColumnBuffers").get(builder)  # its getter would build it
        return rdd is not None and rdd.id() < self._first_run_id


class _Shuffles:
    """Spark skips a map stage whose output is still registered, even if nothing is cached."""

    def __init__(self, context: SparkContext) -> None:
        self._storage = context._jsc.sc().shuffleDriverComponents()
        self._tracker = _get_scheduler_service(context, "mapOutputTracker")
        self._written_ids = {
            shuffle_id for shuffle_id in self._list_ids() if self._tracker.getNumAvailableOutputs(shuffle_id)
        }

    def restore_state(self) -> None:
        for shuffle_id in self._list_ids() - self._written_ids:
            self._storage.removeShuffle(shuffle_id, True)
            self._tracker.unregisterShuffle(shuffle_id)

    def _list_ids(self) -> set[int]:
        return set(map(int, _list_keys(self._tracker.shuffleStatuses())))


class _PythonWrappers:
    """PySpark's DataFrame and RDD objects, wherever an engine keeps them.

    A DataFrame keeps its physical plan, with the finished adaptive query stages, broadcasts and subquery
    results. Both classes also keep flags such as `is_cached`, and JVM objects that they create on first use.
    """

    def __init__(self) -> None:
        self._wrappers = WeakSet(_find_wrappers())
        self._attributes = WeakKeyDictionary({wrapper: dict(vars(wrapper)) for wrapper in self._wrappers})
        self._executed = WeakSet(filter(_is_executed_dataframe, self._wrappers))

    def track_new(self) -> None:
        self._wrappers.update(_find_wrappers())

    def restore_state(self) -> None:
        for wrapper in list(self._wrappers):
            if wrapper in self._attributes:
                vars(wrapper).clear()
                vars(wrapper).update(self._attributes[wrapper])
            else:
                vars(wrapper).pop("rdd", None)
                wrapper.is_cached = False
            if isinstance(wrapper, DataFrame):
                self._replace_dataset(wrapper)

    def _replace_dataset(self, frame: DataFrame) -> None:
        dataset = frame._jdf
        if frame in self._executed:
            # This keeps the plan that `load` executed, but not the separate one of `Dataset.rdd`.
            frame._jdf = dataset.toDF()
        else:
            jvm: Any = SparkContext._jvm
            factory = getattr(jvm, "org.apache.spark.sql.classic.Dataset")
            frame._jdf = factory.ofRows(dataset.sparkSession(), dataset.logicalPlan())


def _find_wrappers() -> list["DataFrame | RDD[Any]"]:
    # isinstance would evaluate the `__class__` of every lazy proxy in the process.
    objects = gc.get_objects()
    classes = {cls for cls in set(map(type, objects)) if issubclass(cls, DataFrame | RDD)}
    return [item for item in objects if type(item) in classes and "is_cached" in vars(item)]


def _is_executed_dataframe(wrapper: object) -> bool:
    """Reading `DataFrame.rdd` also executes a plan, except for its last stage."""
    return isinstance(wrapper, DataFrame) and (
        "rdd" in vars(wrapper) or not wrapper._jdf.queryExecution().firstExecution().get()
    )


def _get_cache_manager() -> Any:
    """None if the engine has not used Spark SQL, which takes seconds to initialise."""
    session = SparkSession._instantiatedSession
    return None if session is None else session._jsparkSession.sharedState().cacheManager()


def _list_cache_entries(manager: Any) -> list[Any]:
    """The newest comes first."""
    entries = _get_private_field(manager, "cachedData").get(manager)
    return [entries.apply(index) for index in range(entries.size())]


def _get_scheduler_service(context: SparkContext, name: str) -> Any:
    """Py4J cannot call the getters of SparkEnv, which refers to a class that PySpark does not ship."""
    scheduler = context._jsc.sc().dagScheduler()
    return _get_private_field(scheduler, name).get(scheduler)


def _get_private_field(java_object: Any, name: str) -> Any:
    field = java_object.getClass().getDeclaredField(name)
    field.setAccessible(True)
    return field


def _list_keys(scala_map: Any) -> list[str]:
    """Fetch all keys as one string, since iterating takes a Py4J round trip for each."""
    return str(scala_map.keys().mkString(" ")).split()
