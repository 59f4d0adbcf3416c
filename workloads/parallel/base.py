"""`Team`, which runs a task on every `Shard` of the data in parallel.

A tuned engine is written once, against `Team`. As in OpenMP, a team is a fixed set of workers, and each
always processes the same contiguous shard of the items.
"""

import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from workloads.data.dataset import Array, Dataset

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

R = TypeVar("R")

PAGE_BYTES = 4096


def generate_state_id() -> int:
    """Return a new id for `Shard.begin_step`.

    It is independent of the run's seed, so that no run can continue from another run's state.
    """
    return secrets.randbits(62) + 1


@dataclass(frozen=True)
class Shard:
    """The items `start` to `stop` of a data set, and the working arrays that belong to them."""

    data: Dataset
    start: int
    stop: int
    _arrays: dict[object, Array] = field(default_factory=dict)

    @classmethod
    def split_dataset(cls, data: Dataset, shard_count: int) -> list["Shard"]:
        """Return contiguous shards whose sizes differ by at most one item."""
        edges = [data.count * index // shard_count for index in range(shard_count + 1)]
        return [cls(data, edges[index], edges[index + 1]) for index in range(shard_count)]

    @property
    def count(self) -> int:
        return self.stop - self.start

    def pieces(self) -> Iterator[tuple[int, Array]]:
        """Yield the items one block at a time, each block with its offset in this shard."""
        return ((start - self.start, items) for start, items in self.data.pieces(self.start, self.stop))

    def floats(self) -> Array:
        """Return all the items in a new float64 array."""
        return np.concatenate([items for _, items in self.pieces()], dtype=np.float64)

    def get_array(self, name: str, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        """Return a working array that starts as zeros and usually persists until the next task.

        Use `begin_step` to find out whether its contents are valid.
        """
        key = (name, shape, np.dtype(dtype))
        if key not in self._arrays:
            self._arrays[key] = np.zeros(shape, dtype)
        return self._arrays[key]

    @contextmanager
    def begin_step(self, state_id: int, step_number: int) -> Iterator[bool]:
        """Yield whether the working arrays are as step `step_number - 1` of `state_id` left them.

        If not, the task must rebuild them. That happens in a new run, on another worker, and after a task
        that failed part-way.
        """
        stamp = self.get_array("stamp", (2,), np.int64)
        is_state_valid = stamp.tolist() == [state_id, step_number - 1]
        stamp[:] = 0
        yield is_state_valid
        stamp[:] = state_id, step_number


class Team(ABC):
    """Runs tasks on `size` shards of `data`."""

    def __init__(self, data: Dataset, size: int) -> None:
        self.data = data
        self.size = size

    @abstractmethod
    def map(self, task: Callable[[Shard], R]) -> list[R]:
        """Run `task` on every shard in parallel, and return the results in item order."""

    def preload_data(self) -> None:
        """Read every page of the items once, to bring them into the page cache as far as they fit."""
        self.map(_touch_pages)

    def get_spark_session(self) -> "SparkSession":
        """Implements `Engine.spark`."""
        raise RuntimeError("self.spark is not available in a single-worker engine (on_cluster=False)")

    def cache_dataframe(self) -> "DataFrame":
        """Implements `Engine.dataframe`."""
        raise RuntimeError("self.dataframe is not available in a single-worker engine (on_cluster=False)")


def _touch_pages(shard: Shard) -> None:
    for _, items in shard.pieces():
        items.reshape(-1)[:: PAGE_BYTES // items.itemsize].max()
