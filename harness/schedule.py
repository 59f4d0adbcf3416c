"""The order of a sweep's runs: a pure function of the cells, the run counts and the seed."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha256
from itertools import pairwise
from math import ceil
from typing import Literal

MAX_PARTITIONS = 60  # each partition is one task in every Spark job

RunKey = tuple[str, str, int, int, int, int]  # case, engine, nodes, cores, round and run number
Warmups = int | Literal["auto"]


@dataclass(frozen=True)
class Cell:
    """One case on one engine at one size. Manifests and job.json store these field names."""

    case: str
    engine: str
    nodes: int
    cores: int  # per node, or the thread count of a single-worker engine
    on_cluster: bool
    shared_cores: bool = False
    partitions: int = 1  # Spark partitions, for an engine that distributes its items through Spark
    copies: int = 1  # copies of the data set; in weak scaling it grows with the size
    unchecked: bool = False  # the workload has no judge
    streamed: bool = False  # the data does not fit in memory
    rotation: int = 1  # the number of workers that the rounds rotate over

    @property
    def slots(self) -> int:
        """The total core count."""
        return self.nodes * self.cores

    @property
    def size(self) -> int:
        """The node count of a cluster engine, or the core count of a single-worker engine."""
        return self.nodes if self.on_cluster else self.cores

    @property
    def size_name(self) -> str:
        """The size with its unit, such as "2 nodes" or "1 core"."""
        unit = "node" if self.on_cluster else "core"
        return f"{self.size} {unit}s" if self.size > 1 else f"{self.size} {unit}"

    def get_worker_indices(self, round_index: int) -> list[int]:
        """Return the indices of `nodes` consecutive workers. The first advances by one in each round."""
        if self.nodes >= self.rotation:
            return list(range(self.nodes))
        return sorted((round_index + offset) % self.rotation for offset in range(self.nodes))

    def __str__(self) -> str:
        return f"{self.case}, {self.engine}, {self.size_name}"


@dataclass(frozen=True)
class Run:
    """One fit and one predict."""

    number: int  # counts from 0 across all rounds; negative for a warm-up
    seed: int

    @property
    def warmup(self) -> bool:
        return self.number < 0


@dataclass(frozen=True)
class RunBatch:
    """The runs of one cell in one round, warm-ups first. One Spark application executes them."""

    cell: Cell
    round: int
    runs: tuple[Run, ...]
    auto_warmup: bool = False  # `runs` then holds only warm-up -1, and the application adds -2, -3, ...

    @property
    def timed_runs(self) -> list[Run]:
        return [run for run in self.runs if not run.warmup]

    def get_run_key(self, run: Run) -> RunKey:
        """Return the key that identifies `run` in the journal."""
        return self.cell.case, self.cell.engine, self.cell.nodes, self.cell.cores, self.round, run.number


def get_cluster_size(cells: Sequence[Cell]) -> dict[str, int]:
    """Return the worker count that `cells` rotate over, and the cores that single-worker engines need."""
    node_counts = [cell.nodes for cell in cells if cell.on_cluster]
    rotations = [cell.rotation for cell in cells if cell.rotation > 1]
    return {
        "nodes": max(node_counts + rotations, default=0),
        "baseline_cores": max((cell.cores for cell in cells if not cell.on_cluster), default=0),
    }


def choose_partition_count(slot_counts: Sequence[int], item_count: int) -> int:
    """Return the smallest partition count that minimises the worst imbalance over `slot_counts`."""
    max_count = min(item_count, max(MAX_PARTITIONS, 2 * max(slot_counts)))
    return min(
        range(max(slot_counts), max_count + 1),
        key=lambda count: max(compute_imbalance(count, slot_count) for slot_count in slot_counts),
    )


def compute_imbalance(partition_count: int, slot_count: int) -> float:
    """Return the fraction by which the busiest slot's partition count exceeds the mean."""
    return ceil(partition_count / slot_count) * slot_count / partition_count - 1


def derive_run_seed(seed: int, run_number: int) -> int:
    """Return a run's 31-bit seed. It is a hash, so that plans with consecutive seeds share no run."""
    return int.from_bytes(sha256(f"{seed} {run_number}".encode()).digest()[:4]) >> 1


def compute_round_ends(run_count: int, round_count: int, previous_ends: Sequence[int] = ()) -> list[int]:
    """Return the cumulative run count at the end of each round.

    The `round_count` new rounds follow `previous_ends`, which are unchanged, and end at `run_count`.
    """
    start = max(previous_ends, default=0)
    new_ends = [start + (run_count - start) * (index + 1) // round_count for index in range(round_count)]
    return [*previous_ends, *new_ends]


def schedule_batches(
    cells: Sequence[Cell], *, round_ends: Sequence[int], warmups: Mapping[str, Warmups], seed: int
) -> list[RunBatch]:
    """Return one batch per cell and round, in execution order. `warmups` is keyed by case name.

    Each round shuffles the cells again, so that drift over time is not confounded with the size.
    """
    rng = random.Random(seed)
    batches = []
    for round_index, (start, end) in enumerate(pairwise([0, *round_ends])):
        for cell in rng.sample(cells, len(cells)):
            warmup_count = warmups[cell.case]
            first_number = -1 if warmup_count == "auto" else -warmup_count
            numbers = [*range(first_number, 0), *range(start, end)]
            runs = tuple(Run(number, derive_run_seed(seed, number)) for number in numbers)
            batches.append(RunBatch(cell, round_index, runs, auto_warmup=warmup_count == "auto"))
    return batches
