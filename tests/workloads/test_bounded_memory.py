import tracemalloc

import numpy as np
import pytest

from tests.workloads.engine_driver import WorkloadCase


@pytest.mark.parametrize("engine", ["tuned", "reference"])
@pytest.mark.parametrize(("workload", "params"), [("span", {}), ("svd-denoise", {"ranks": [2]})])
def test_engines_and_judges_allocate_far_less_than_the_data_size(make_dataset, workload, params, engine):
    """The data is float16, because each such block is copied to float32 when it is read."""
    values = np.random.default_rng(0).random((400, 4, 1024)).astype(np.float16)
    WorkloadCase(workload, make_dataset(values[:2]), **params).compute_answer(engine)  # compiles
    case = WorkloadCase(workload, make_dataset(values, per_block=8), **params)
    tracemalloc.start()
    try:
        case.check(case.compute_answer(engine))
        assert tracemalloc.get_traced_memory()[1] < values.nbytes / 2
    finally:
        tracemalloc.stop()
