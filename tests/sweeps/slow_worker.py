"""A workload file of sleeping tasks, which take 30% longer on the local worker that has `slow_core`."""

import os
import time

from workloads.contract import Engine, Params, Workload

WORKLOAD = Workload(kind=None)


class Settings(Params):
    slow_core: int


class SlowWorker(Engine):
    def fit(self, seed):
        slow_core = self.params.slow_core
        task_s = 2 / self.team.size
        self.team.map(lambda _: time.sleep(task_s * (1.3 if slow_core in os.sched_getaffinity(0) else 1)))
        return {"done": 1}

    def predict(self, model):
        return {"count": len(self.team.map(lambda _: 0))}
