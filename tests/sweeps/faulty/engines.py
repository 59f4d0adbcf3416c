import os
import time
from pathlib import Path

import psutil
from pyspark import StorageLevel, TaskContext
from threadpoolctl import threadpool_info

from harness.schedule import derive_run_seed
from workloads.contract import Engine


def sum_shard(shard):
    return sum(int(rows.sum()) for _, rows in shard.pieces())


def is_run(number, seed):
    return seed == derive_run_seed(0, number)


class Correct(Engine):
    def load(self):
        pass

    def fit(self, seed):
        self.seed = seed
        return {"total": sum(self.team.map(sum_shard))}

    def predict(self, model):
        return {"rows": sum(self.team.map(lambda shard: shard.count))}

    def acquire_fault_marker(self):
        """Return True on the first call only, across all applications."""
        is_first = not Path(self.params.fault_marker).exists()
        Path(self.params.fault_marker).touch()
        return is_first


class Misbehaving(Correct):
    """Runs 1 to 4 are each wrong or lazy. Run 5 leaves a node idle in its first attempt, and then spills."""

    def fit(self, seed):
        if is_run(3, seed):
            return self.previous_model
        if is_run(5, seed) and self.acquire_fault_marker():
            [total] = self.team.context.parallelize([0], 1).map(lambda _: 0).collect()
            return {"total": total}
        self.previous_model = super().fit(seed)
        return {"total": self.previous_model["total"] + is_run(1, seed)}

    def predict(self, model):
        if is_run(2, self.seed):
            return {"rows": self.team.partitions().map(sum_shard)}
        if is_run(5, self.seed):
            self.on_disk = self.team.partitions().persist(StorageLevel.DISK_ONLY)
            self.on_disk.count()
        if is_run(4, self.seed):
            self.team.partitions().map(sum_shard)
            return {"rows": self.data.count}
        return super().predict(model)


class LosesAnExecutorOnce(Correct):
    def fit(self, seed):
        if is_run(1, seed) and self.acquire_fault_marker():
            # A task's process is a child of PySpark's daemon, which is a child of the executor.
            self.team.map(lambda shard: shard.start or psutil.Process(os.getppid()).parent().kill())
        return super().fit(seed)


class HangsOnce(Correct):
    def fit(self, seed):
        if is_run(1, seed) and self.acquire_fault_marker():
            self.team.map(lambda shard: time.sleep(600))
        return super().fit(seed)


class Broken(Correct):
    def load(self):
        self.team.map(lambda shard: 1 / 0)


class RunsOutOfHeap(Correct):
    def load(self):
        """An array of two billion longs cannot be spilled."""
        from pyspark.sql import SparkSession

        spark = SparkSession(self.team.context)
        spark.range(2, numPartitions=1).selectExpr("size(array_repeat(id, 2000000000 + int(id)))").collect()


class FillsItsDisk(Correct):
    def load(self):
        self.team.map(lambda shard: Path("/dev/full").write_text("more"))


class Sleeping(Correct):
    """It spends nearly all of its time inside a timer, so an injected fault occurs there."""

    def fit(self, seed):
        seconds = self.params.seconds
        self.team.map(lambda shard: time.sleep(seconds))
        return super().fit(seed)

    def get_evidence(self):
        if self.params.seed_log:
            with Path(self.params.seed_log).open("a") as file:
                print(self.seed, file=file)
        return {}


class OnOneWorker(Correct):
    def get_settings(self):
        return {
            "task_cpus": TaskContext.get().cpus(),
            "team_size": self.team.size,
            "blas_threads": max(library["num_threads"] for library in threadpool_info()),
        }

    def predict(self, model):
        return {"rows": map(sum_shard, [])} if is_run(1, self.seed) else super().predict(model)
