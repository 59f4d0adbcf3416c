"""How the time and memory of k-means and its check grow with the row count.

The large input repeats the base input's blocks, so the work per row is the same at both sizes.
"""

from functools import partial

from threadpoolctl import threadpool_limits

from tests.speed.engine_comparison import CORE_COUNT, fit_and_predict, prepare_named_dataset
from tests.speed.timing_helpers import make_growth_row, time_interleaved, trace_peak_memory
from tests.workloads.engine_driver import WorkloadCase

SCALE_FACTOR = 10
NOISE_FACTOR = 1.1  # two timings of the same work differ by about 10%


def run_benchmarks():
    with threadpool_limits(CORE_COUNT):
        yield from _measure_growth(prepare_named_dataset("synthetic-scene:rows=800,columns=500", "rows"))


def _measure_growth(data):
    cases = {
        size: WorkloadCase("kmeans", data.with_copies(copy_count), k=58, restarts=1, max_iter=20, tol=0)
        for size, copy_count in [("base", 1), ("large", SCALE_FACTOR)]
    }
    _load_and_run(cases["base"])  # excludes JIT compilation from the peaks
    engine_peaks = {size: trace_peak_memory(partial(_load_and_run, case))[1] for size, case in cases.items()}
    checks = {size: partial(case.check, case.compute_answer(team=CORE_COUNT)) for size, case in cases.items()}
    check_peaks = {size: trace_peak_memory(check)[1] for size, check in checks.items()}
    runs = {size: partial(fit_and_predict, case.load_engine(team=CORE_COUNT)) for size, case in cases.items()}
    note = f"{SCALE_FACTOR * data.count:,} rows against {data.count:,}"
    for benchmark, values, unit, max_growth in [
        ("`tuned` fit and predict", time_interleaved(runs, 3), "s", SCALE_FACTOR * NOISE_FACTOR),
        ("`tuned` peak memory, excluding the blocks", engine_peaks, "MB", SCALE_FACTOR),
        ("the check", time_interleaved(checks, 1), "s", SCALE_FACTOR * NOISE_FACTOR),
        ("the check's peak memory, excluding the blocks", check_peaks, "MB", SCALE_FACTOR),
    ]:
        yield make_growth_row(benchmark, values["base"], values["large"], unit, max_growth, note)


def _load_and_run(case):
    fit_and_predict(case.load_engine(team=CORE_COUNT))
