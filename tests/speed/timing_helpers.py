"""Interleaved timing, memory tracing, and the rows of the result table."""

import time
import tracemalloc
from dataclasses import dataclass
from statistics import median

COOLDOWN_S = 0.15  # idle BLAS and OpenMP threads busy-wait for less than this


@dataclass(frozen=True)
class Row:
    """One line of the result table. `is_met` is None if there is no target."""

    benchmark: str
    measured: str
    baseline: str = ""
    result: str = ""
    target: str = ""
    is_met: bool | None = None
    note: str = ""


def time_call(function):
    """Return the result of `function` and its duration in seconds."""
    start = time.perf_counter()
    result = function()
    return result, time.perf_counter() - start


def trace_peak_memory(function):
    """Return the result of `function` and the peak MiB that NumPy, numba and Python allocated for it."""
    tracemalloc.start()
    try:
        result = function()
        return result, tracemalloc.get_traced_memory()[1] / 2**20
    finally:
        tracemalloc.stop()


def time_after_cooldown(function, repeat_below_s=COOLDOWN_S):
    """Return the duration of `function` once other thread pools have stopped busy-waiting.

    A call shorter than `repeat_below_s` is timed again, to exclude the wake-up of its threads.
    """
    time.sleep(COOLDOWN_S)
    _, seconds = time_call(function)
    if seconds <= repeat_below_s:
        _, seconds = time_call(function)
    return seconds


def time_interleaved(functions, repeats=5):
    """Call `functions` round robin, and return each one's median seconds by key, excluding one warm-up."""
    times = {name: [] for name in functions}
    for _ in range(1 + repeats):
        for name, function in functions.items():
            times[name].append(time_after_cooldown(function))
    return {name: median(seconds[1:]) for name, seconds in times.items()}


def make_speedup_row(benchmark, measured_s, peer, peer_s, target=None, note=""):
    """Return a row with the speed-up `peer_s / measured_s`, which must be at least `target`."""
    speedup = peer_s / measured_s
    return Row(
        benchmark,
        f"{measured_s:.3g} s",
        f"{peer} {peer_s:.3g} s",
        f"{speedup:.1f}x",
        f"{target:g}x" if target else "",
        bool(speedup >= target) if target else None,
        note,
    )


def make_growth_row(benchmark, base, large, unit, max_growth, note=""):
    """Return a row with the growth `large / base`, which must be at most `max_growth`."""
    growth = large / base
    return Row(
        benchmark,
        f"{large:.3g} {unit}",
        f"{base:.3g} {unit} at the base size",
        f"{growth:.1f}x",
        f"at most {max_growth:.3g}x",
        growth <= max_growth,
        note,
    )
