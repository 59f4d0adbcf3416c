"""The image workloads against their reference engines, and with ten times the images."""

from functools import partial

import numpy as np
from numpy.linalg import norm

from tests.speed.engine_comparison import (
    compare_engines,
    fit_and_predict,
    load_engine,
    prepare_array,
    prepare_named_dataset,
    time_pair,
)
from tests.speed.timing_helpers import (
    make_growth_row,
    make_speedup_row,
    time_call,
    time_interleaved,
    trace_peak_memory,
)
from tests.workloads.engine_driver import WorkloadCase, load_items

BASE_NAME = "1,000 images of 420 x 420"
SCALE_FACTOR = 10
NOISE_FACTOR = 1.15  # the allowance for timing noise in the growth of a time


def run_benchmarks():
    base = prepare_named_dataset("synthetic-particles", "images")
    yield from _compare_denoise(BASE_NAME, base, [10], 4)
    yield from _compare_denoise(BASE_NAME, base, [10, 50, 100], 2)
    yield from _compare_span(BASE_NAME, base, 2)
    yield _compare_span_on_one_core(base)
    large_images = prepare_named_dataset("synthetic-particles:count=300", "images")
    yield from _compare_hashing("300 images of 420 x 420", large_images)
    for name, images, ranks in _generate_inputs():
        data = prepare_array(images)
        yield from _compare_denoise(name, data, ranks, 1)
        yield from _compare_span(name, data, 1)
    small_images = prepare_named_dataset("synthetic-particles:count=4000,height=28,width=28", "images")
    yield from _compare_hashing("4,000 of 28 x 28", small_images)
    yield from _measure_growth("svd-denoise", base, ranks=[10])
    yield from _measure_growth("span", base)


def _generate_inputs():
    """Yield the name, images and ranks of inputs with other shapes, dtypes and spectra."""
    rng = np.random.default_rng(0)
    yield "100 int16 of 150 x 900", rng.normal(0, 3000, (100, 150, 900)).astype(np.int16), [5, 40]
    yield "10 float32 of 1,200 x 700", rng.random((10, 1200, 700), np.float32), [20, 300]
    yield "10,000 of 28 x 28", rng.integers(0, 256, (10_000, 28, 28), np.uint8), [3, 10]
    yield "2,000 float32 of 64 x 48", rng.random((2000, 64, 48), np.float32), [10]
    y, x = np.ogrid[-1:1:300j, -1:1:400j]
    smooth = np.array([np.exp(-((x - a) ** 2) - y**2 - b * x * y) for a, b in rng.random((60, 2))])
    yield "60 smooth float32 of 300 x 400", smooth.astype(np.float32), [10, 50, 100]
    yield "60 smooth uint16 of 300 x 400", (20_000 * smooth).astype(np.uint16), [10, 50, 100]
    permutations = np.array([rng.permutation(np.eye(300, dtype=np.uint8)) for _ in range(60)])
    yield "60 of 300 x 300 whose singular values are all equal", permutations, [10]


def _compare_arrays(keys, actual, expected):
    """Compare with the reference engine's answer, because the judge's oracle would double the time."""
    error = max(
        norm(np.subtract(actual[key], expected[key], dtype=float)) / norm(expected[key]) for key in keys
    )
    return error <= 1e-9, f"answers differ by {error:.0e}" if error else "equal answers"


def _compare_denoise(name, data, ranks, target):
    case = WorkloadCase("svd-denoise", data, ranks=ranks)
    compare_answers = partial(_compare_arrays, ["mean", "rank_means", "distances"])
    return compare_engines(
        f"svd-denoise of {name}, ranks {ranks}", case, "NumPy", compare_answers, fit_target=target
    )


def _compare_span(name, data, target):
    """Predict has no target, because both engines use the same code for it."""
    case = WorkloadCase("span", data)
    compare_answers = partial(_compare_arrays, ["span", "top", "values"])
    return compare_engines(
        f"span of {name}", case, "NumPy on threads", compare_answers, fit_target=target, predict_target=None
    )


def _compare_span_on_one_core(data):
    engine = load_engine(WorkloadCase("span", data), "tuned", 1)
    images = load_items(data)
    (model, spans), (tuned_s, peer_s) = time_pair(lambda: engine.fit(0), lambda: np.ptp(images, axis=0))
    np.testing.assert_array_equal(model["span"], spans)
    return make_speedup_row(f"span of {BASE_NAME}, one core: fit", tuned_s, "`numpy.ptp`", peer_s, 2)


def _compare_hashing(name, data):
    compare_means = partial(_compare_arrays, ["means", "distances"])
    yield from compare_engines(f"lsh of {name}", WorkloadCase("lsh", data), "NumPy", compare_means)
    case = WorkloadCase("spectral", data)

    def check_answer(answer, _):
        case.check(answer)
        return True, "the check passed"

    yield from compare_engines(f"spectral of {name}", case, "NumPy and scikit-learn", check_answer)


def _measure_growth(workload, data, **params):
    """The large input repeats the images. They far exceed the CPU caches, so repetition saves no time."""
    base_engine = load_engine(WorkloadCase(workload, data, **params), "tuned")
    large_engine = load_engine(WorkloadCase(workload, data.with_copies(SCALE_FACTOR), **params), "tuned")
    base_s, base_mb = _measure_run(base_engine)
    large_s, large_mb = _measure_run(large_engine)
    benchmark = f"{workload} of {SCALE_FACTOR} times {BASE_NAME}"
    yield make_growth_row(f"{benchmark}: fit and predict", base_s, large_s, "s", SCALE_FACTOR * NOISE_FACTOR)
    note = "excluding the memory-mapped blocks"
    yield make_growth_row(f"{benchmark}: peak memory", base_mb, large_mb, "MB", SCALE_FACTOR, note)


def _measure_run(engine):
    """Return a run's seconds and peak allocated MB. Tracing slows both sizes equally."""
    run = partial(fit_and_predict, engine)
    (_, seconds), peak_mb = trace_peak_memory(partial(time_call, run))
    if seconds < 1:
        seconds = time_interleaved({"run": run})["run"]
    return seconds, peak_mb
