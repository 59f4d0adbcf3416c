"""Isolation between runs, on a real executor. All tests share one Spark application."""

import gc
import os
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pytest
from pyspark import SparkConf, SparkContext
from pyspark.sql import SparkSession

from harness.runner.engine_runners import ClusterEngineRunner
from harness.runner.isolation import _get_scheduler_service
from harness.runner.spark_settings import SPARK_SETTINGS
from harness.runner.timing import freeze_gc
from infra.cluster import Worker
from infra.prerequisites import find_java_home
from infra.providers.local.daemons import build_spark_environment, start_spark_daemons
from infra.providers.local.host import LocalHost
from tests.harness.runner import reusing_engines
from tests.harness.runner.reusing_engines import ROW_COUNT, TOTAL
from workloads.contract import EngineSpec, Params, Wrong
from workloads.data.prepare import prepare_dataset
from workloads.data.sources import open_source
from workloads.parallel.spark import SparkTeam

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    directory = tmp_path_factory.mktemp("isolation")
    environment = build_spark_environment(find_java_home())
    with start_spark_daemons([Worker("node", LocalHost.name, 2, 1024)], None, environment) as daemons:
        settings = SPARK_SETTINGS | {
            "spark.master": daemons.topology.master_url,
            "spark.app.name": "isolation",
            "spark.eventLog.dir": str(directory),
            "spark.executorEnv.PYTHONPATH": str(Path(__file__).parents[3]),
            "spark.python.unix.domain.socket.enabled": "false",  # it would create sockets in the checkout
            "spark.sql.shuffle.partitions": "2",
            "spark.sql.warehouse.dir": str(directory / "warehouse"),
        }
        environment["SPARK_CONF_DIR"] = str(daemons.topology.spark_conf_dir)
        with patch.dict(os.environ, environment, clear=True):
            context = SparkContext(conf=SparkConf().setAll(list(settings.items())))
        try:
            context.setCheckpointDir(str(directory / "checkpoints"))
            yield SparkTeam(context, SimpleNamespace(count=2), 2, 2)
        finally:
            SparkSession(context).stop()
            stop_driver_jvm()
            gc.unfreeze()


def stop_driver_jvm():
    gateway = SparkContext._gateway
    gateway.shutdown()
    gateway.proc.stdin.close()
    gateway.proc.wait()
    SparkContext._gateway = SparkContext._jvm = None


def load_engine_runner(team, engine):
    runner = ClusterEngineRunner(team, EngineSpec(f"{reusing_engines.__name__}:{engine}"), Params())
    runner.load()
    return runner


def count_jobs(team):
    return team.context._jsc.sc().dagScheduler().numTotalJobs()


def count_computed_rows(team, engine):
    """Return the count for each of three runs. Assert their answers, and that no job precedes a timer."""
    runner = load_engine_runner(team, engine)
    job_counts = {}

    @contextmanager
    def record_job_count(phase):
        job_counts[phase] = count_jobs(team)
        yield

    row_counts = []
    for seed in range(3):
        expected_job_count = count_jobs(team)
        answer = runner.run(seed, record_job_count).answer
        assert job_counts["fit"] == expected_job_count
        assert answer["total"] == TOTAL
        row_counts.append(answer["computed_rows"])
        if seed == 0:
            freeze_gc()  # as after a warm-up
    return row_counts


@pytest.mark.parametrize(
    "engine",
    [
        "RddCachedInFit",
        "RddShuffle",
        "LazyRddCache",
        "LazyRddCacheUnpersistedInPredict",
        "FrameCachedInFit",
        "FrameCachedInPredict",
        "LazyFrameCache",
        "LazyFrameCacheUnpersistedInPredict",
        "LazyCacheOfBroadcastJoin",
        "NestedLazyCaches",
        "LazyLocalCheckpoint",
        "LocalCheckpointInFit",
        "FrameShuffle",
        "FrameShuffleReadAsRdd",
        "BroadcastJoin",
        "BroadcastJoinInClosure",
        "BroadcastJoinFromFirstRun",
        "Subquery",
    ],
)
def test_every_run_computes_each_row_once(team, engine):
    assert count_computed_rows(team, engine) == [ROW_COUNT] * 3


@pytest.mark.parametrize("engine", ["FrameShuffle", "BroadcastJoin", "Subquery"])
def test_plans_without_adaptive_execution_are_reset_too(team, engine):
    conf = SparkSession(team.context).conf
    conf.set("spark.sql.adaptive.enabled", "false")
    try:
        assert count_computed_rows(team, engine) == [ROW_COUNT] * 3
    finally:
        conf.unset("spark.sql.adaptive.enabled")


@pytest.mark.parametrize("engine", ["HalfMaterialisedRdd", "HalfMaterialisedFrame"])
def test_only_the_partitions_that_load_computed_stay_cached(team, engine):
    assert count_computed_rows(team, engine) == [ROW_COUNT // 2] * 3


@pytest.mark.parametrize(
    "engine",
    [
        "MaterialisedRddCache",
        "MaterialisedFrameCache",
        "MaterialisedRddShuffle",
        "MaterialisedFrameShuffle",
        "MaterialisedLocalCheckpoint",
        "MaterialisedReliableCheckpoint",
    ],
)
def test_data_materialised_by_load_stays_cached(team, engine):
    assert count_computed_rows(team, engine) == [0] * 3


def list_stored_data(team):
    """Return the cached blocks that the executor has reported, and the shuffle files on its disk."""
    executors = _get_scheduler_service(team.context, "blockManagerMaster").getStorageStatus()
    blocks = {name for executor in executors for name in executor.rddBlocks().keys().mkString(" ").split()}
    [directory] = set(team.map(lambda _: os.environ["SPARK_LOCAL_DIRS"]))
    return blocks, {path.name for path in Path(directory).rglob("shuffle_*")}


def test_blocks_and_shuffle_files_are_removed_before_the_next_timer(team):
    runner = load_engine_runner(team, "LeavesCachesAndShuffles")
    loaded_blocks, loaded_files = list_stored_data(team)
    stored = []

    @contextmanager
    def record_stored_data(phase):
        blocks, files = list_stored_data(team)
        stored.append((phase, bool(blocks - loaded_blocks), bool(files - loaded_files)))
        yield

    for seed in range(2):
        runner.run(seed, record_stored_data)
    assert stored == [("fit", False, False), ("predict", True, True)] * 2


@pytest.mark.parametrize("engine", ["LazyReliableCheckpoint", "LocalCheckpointOfLoadedRdd"])
def test_runs_after_a_checkpoint_that_cannot_be_undone_are_wrong(team, engine):
    runner = load_engine_runner(team, engine)
    assert runner.run(0, nullcontext).answer["total"] == TOTAL
    for seed in (1, 2):
        with pytest.raises(Wrong, match="checkpointed an RDD or DataFrame that load created"):
            runner.run(seed, nullcontext)


def test_dataframe_holds_the_items_and_is_cached_once_in_load(team, tmp_path):
    items = np.arange(22).reshape(11, 2)
    labels = np.arange(11) % 3 + 1
    np.save(tmp_path / "items.npy", items)
    np.save(tmp_path / "labels.npy", labels)
    source = open_source(str(tmp_path / "items.npy"), labels=str(tmp_path / "labels.npy"))
    data = prepare_dataset(source, "rows", tmp_path).with_copies(2)
    spec = EngineSpec(f"{reusing_engines.__name__}:ReadsDataFrame", uses_dataframe=True)
    runner = ClusterEngineRunner(SparkTeam(team.context, data, 2, 4), spec, Params())
    earlier_blocks, _ = list_stored_data(team)
    runner.load()
    assert SparkSession(team.context).conf.get("spark.sql.inMemoryColumnarStorage.batchSize") == "10000"
    loaded_blocks = list_stored_data(team)[0] - earlier_blocks
    assert len(loaded_blocks) == 4
    for seed in range(2):
        answer = runner.run(seed, nullcontext).answer
        assert list_stored_data(team)[0] - earlier_blocks == loaded_blocks
        assert answer["is_read_from_cache"]
    assert answer["index"].tolist() == list(range(22))
    assert answer["features"].tolist() == items.tolist() * 2
    assert answer["label"].tolist() == labels.tolist() * 2
    assert np.bincount(answer["partition"]).tolist() == [5, 6, 5, 6]


def test_dataframe_cannot_be_built_inside_a_run(team):
    with pytest.raises(RuntimeError, match="first read in a run"):
        load_engine_runner(team, "ReadsDataFrame").run(0, nullcontext)


@pytest.mark.skipif(not hasattr(os, "memfd_create"), reason="this platform has no memfd")
def test_working_memory_passes_between_the_python_workers_of_an_executor(team):
    def run_step(shard, number):
        with shard.begin_step(7, number) as is_consecutive:
            return is_consecutive

    steps = [team.map(partial(run_step, number=number)) for number in range(1, 9)]
    assert steps == [[False, False]] + [[True, True]] * 7
