import ast
import gc
import sys
import threading
from concurrent.futures import ThreadPoolExecutor, wait

import numba
import numpy as np
import pytest

from workloads.data.dataset import _load_mapped_array


@pytest.fixture
def call_with_concurrent_parse(tmp_path):
    """Call a function. While it is in `ast.parse`, a GC callback makes another thread load an array."""
    np.save(tmp_path / "other.npy", 7)
    pool = ThreadPoolExecutor(1)
    futures = []

    def start_concurrent_parse(*_):
        is_parsing = sys._getframe(1).f_code.co_filename == ast.__file__
        if (
            is_parsing
            and threading.current_thread() is threading.main_thread()
            and all(future.done() for future in futures)
        ):
            futures.append(pool.submit(np.load, tmp_path / "other.npy"))
            wait(futures, 0.1)

    def call_function(function, *arguments):
        thresholds = gc.get_threshold()
        gc.callbacks.append(start_concurrent_parse)
        gc.set_threshold(1, 10**9)
        try:
            result = function(*arguments)
        finally:
            gc.set_threshold(*thresholds)
            gc.callbacks.remove(start_concurrent_parse)
            pool.shutdown()
        assert {int(future.result()) for future in futures} == {7}
        return result

    return call_function


def test_two_threads_open_blocks_concurrently(make_dataset, call_with_concurrent_parse):
    _load_mapped_array.cache_clear()  # another test may have opened the same block
    assert call_with_concurrent_parse(
        make_dataset([[1.0, 2.0], [3.0, 4.0]]).take, np.array([1])
    ).tolist() == [[3, 4]]


def test_kernel_compiles_while_another_thread_opens_a_block(call_with_concurrent_parse):
    def compute_double(values):
        return 2 * values  # numba parses for each expression on arrays

    assert call_with_concurrent_parse(numba.njit(compute_double), np.array([21])).tolist() == [42]
