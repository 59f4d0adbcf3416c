"""A `Team` of threads on one machine."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import scipy.linalg  # noqa: F401  (SciPy's BLAS must be loaded for ThreadpoolController to find it)
from threadpoolctl import ThreadpoolController

from workloads.data.dataset import Dataset
from workloads.parallel.base import R, Shard, Team


class ThreadTeam(Team):
    """Runs the first shard on the calling thread, and the others on a thread pool."""

    def __init__(self, data: Dataset, size: int) -> None:
        super().__init__(data, size)
        self._shards = Shard.split_dataset(data, size)
        self._pool = ThreadPoolExecutor(size)
        self._threadpool_controller = ThreadpoolController()

    def map(self, task: Callable[[Shard], R]) -> list[R]:
        # The team already has one thread for each core, so BLAS threads would oversubscribe them.
        with self._threadpool_controller.limit(limits=1, user_api="blas"):
            futures = [self._pool.submit(task, shard) for shard in self._shards[1:]]
            return [task(self._shards[0]), *(future.result() for future in futures)]
