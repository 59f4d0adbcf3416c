"""Benchmarks the workers of one host, and prints each one's samples as JSON.

Usage: `agent REQUEST_JSON`, which holds the arguments of `measure_workers`.
"""

import json
import os
import sys
from collections import defaultdict
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

from harness.runner.fingerprint import benchmarks
from harness.runner.fingerprint.network import acquire_connection, measure_network_mb_per_s

Samples = dict[str, list[float]]  # by metric


def measure_workers(
    workers: list[dict[str, Any]],
    sample_count: int,
    duration_s: float,
    directory: str,
    server: dict[str, Any] | None,
) -> dict[str, Samples]:
    """Return `sample_count` samples of each metric, by worker name.

    A memory sample takes `duration_s`, and a matrix product sample twice as long. The disk benchmark writes
    to `directory`. `server` holds the arguments of `acquire_connection`, or is None on a single machine.
    """
    # Workers that share their CPUs are measured once.
    cpu_sets = {worker["name"]: (worker["cores"], tuple(worker["cpus"])) for worker in workers}
    by_cpu_set: dict[tuple[int, tuple[int, ...]], Samples] = {
        cpu_set: defaultdict(list) for cpu_set in cpu_sets.values()
    }
    host_samples: Samples = defaultdict(list)
    buffers = benchmarks.allocate_copy_buffers(max(cores for cores, _ in by_cpu_set))
    for index in range(sample_count):
        with acquire_connection(**server, is_first=index == 0) if server else nullcontext() as connection:
            for (cores, cpus), samples in by_cpu_set.items():
                if cpus and sys.platform == "linux":
                    os.sched_setaffinity(0, cpus)  # new threads inherit it
                # The copy comes first, and uses up the CPU quota that an idle worker has left in its period.
                samples["memory_gb_per_s"].append(
                    benchmarks.measure_memory_gb_per_s(buffers, cores, duration_s)
                )
                samples["matmul_gflops"].append(benchmarks.measure_matmul_gflops(cores, 2 * duration_s))
            with suppress(OSError):  # a full disk omits only this metric
                disk_rate = benchmarks.measure_disk_mb_per_s(Path(directory))
                host_samples["disk_mb_per_s"].append(disk_rate)
            if connection:
                host_samples["network_mb_per_s"].append(measure_network_mb_per_s(connection))
    return {name: _round_samples(by_cpu_set[cpu_set] | host_samples) for name, cpu_set in cpu_sets.items()}


def _round_samples(samples: Samples) -> Samples:
    return {metric: [float(f"{value:.4g}") for value in values] for metric, values in samples.items()}


if __name__ == "__main__":
    request = json.loads(sys.argv[1])
    try:
        print(json.dumps(measure_workers(**request)))
    except OSError as error:
        sys.exit(f"{type(error).__name__}: {error}")
