"""The CPU, memory and disk benchmarks. Each `measure_` function returns one sample of a rate."""

import os
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from time import perf_counter

import numpy as np
from numpy.typing import NDArray

MATRIX_SIZE = 256  # fits a core's cache, so the product does not depend on memory bandwidth
MIN_COPY_BYTES = 64 * 2**20
COPY_BYTES_PER_THREAD = 8 * 2**20
DISK_BYTES = 4 * 2**20


def measure_matmul_gflops(thread_count: int, duration_s: float) -> float:
    """Multiply matrices in `thread_count` Python threads. BLAS must be limited to one thread."""
    matrices = np.ones((thread_count, 3, MATRIX_SIZE, MATRIX_SIZE))
    operations = [partial(np.matmul, left, right, out=product) for left, right, product in matrices]
    return _measure_calls_per_s(operations, duration_s) * 2 * MATRIX_SIZE**3 / 1e9


def allocate_copy_buffers(thread_count: int) -> NDArray[np.uint8]:
    """Return a source and a destination row. They are filled, so that no page fault is timed."""
    return np.ones((2, max(MIN_COPY_BYTES, COPY_BYTES_PER_THREAD * thread_count)), np.uint8)


def measure_memory_gb_per_s(buffers: NDArray[np.uint8], thread_count: int, duration_s: float) -> float:
    """Copy between the rows of `buffers` in `thread_count` threads. Each copied byte counts once."""
    parts = np.array_split(buffers, thread_count, axis=1)
    operations = [partial(np.copyto, destination, source) for source, destination in parts]
    bytes_per_call: float = buffers.shape[1] / thread_count
    return _measure_calls_per_s(operations, duration_s) * bytes_per_call / 1e9


def measure_disk_mb_per_s(directory: Path) -> float:
    """Write and fsync a temporary file in `directory`."""
    content = os.urandom(DISK_BYTES)  # incompressible
    with tempfile.TemporaryFile(dir=directory) as file:
        start = perf_counter()
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
        return DISK_BYTES / (perf_counter() - start) / 1e6


def _measure_calls_per_s(operations: Sequence[Callable[[], object]], duration_s: float) -> float:
    """Repeat each operation in its own thread, at least once. NumPy releases the GIL during them."""
    start = perf_counter()

    def count_calls(operation: Callable[[], object]) -> int:
        call_count = 0
        while call_count == 0 or perf_counter() - start < duration_s:
            operation()
            call_count += 1
        return call_count

    with ThreadPoolExecutor(len(operations)) as pool:
        return sum(pool.map(count_calls, operations)) / (perf_counter() - start)
