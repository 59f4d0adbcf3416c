"""Each reader, with an empty cache, against its library, which loads all values and validates nothing."""

import json
import shutil
import warnings
from functools import partial
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import numpy as np

from tests.speed.processes import BENCH, CommandRunner, build_python_command
from tests.speed.samples import SAMPLES
from tests.speed.timing_helpers import make_speedup_row, time_interleaved
from workloads.data.prepare import prepare_dataset
from workloads.data.sources import open_source

SMALL_BYTES = 10**6
LARGE_BYTES = 10**8
STATISTICS_SCRIPT = """
import sys, numpy as np
path = sys.argv[1]
{}
print([values.min().item(), values.max().item(), values.sum(dtype=values.dtype.kind + "8").item()])
"""


def run_benchmarks():
    for format_name, sample in SAMPLES.items():
        for byte_count in (SMALL_BYTES, LARGE_BYTES):
            with TemporaryDirectory() as directory:
                path = Path(directory, sample.file_name)
                values = sample.generate(byte_count)
                sample.write(path, values)
                name = f"{format_name}, {byte_count // 10**6} MB"
                yield _compare_data_info(name, sample, path, with_memory=byte_count == LARGE_BYTES)
                yield _compare_preparation(name, sample, path, values)


def _compare_data_info(name, sample, path, with_memory):
    """Time whole processes, including their imports."""
    runner = CommandRunner(path.parent)
    outputs = {}
    commands = {
        "bench": (BENCH, "data", "info", path, "--json"),
        "peer": build_python_command(STATISTICS_SCRIPT.format(sample.read_code), path),
    }

    def run_command(key):
        outputs[key] = json.loads(runner.run_command(*commands[key], home=_create_home(path)))

    times = time_interleaved({key: partial(run_command, key) for key in commands}, repeats=2)
    statistics = [outputs["bench"][key] for key in ("min", "max", "sum")]
    np.testing.assert_allclose(statistics, outputs["peer"], rtol=1e-12)
    note = ""
    if with_memory:
        peaks = (runner.measure_peak_mb(*command, home=_create_home(path)) for command in commands.values())
        note = "peak {:.0f} MB against {:.0f}".format(*peaks)
    shutil.rmtree(path.with_name("homes"))
    return make_speedup_row(
        f"`bench data info`: {name}", times["bench"], sample.library, times["peer"], note=note
    )


def _compare_preparation(name, sample, path, values):
    """Time writing the items to disk in C order, with their checksum and range, excluding imports."""
    datasets = []

    def prepare_with_reader():
        home = _create_home(path)
        source = open_source(str(path), default_kind="scene", home=home)
        datasets.append(prepare_dataset(source, sample.view, home))

    def prepare_with_library():
        namespace = {"np": np, "path": str(path)}
        with warnings.catch_warnings(action="ignore"):  # rasterio warns that a scene is not georeferenced
            exec(sample.read_code, namespace)
        items = np.ascontiguousarray(namespace["values"])
        np.save(_create_home(path) / sha256(items).hexdigest(), items)
        return items.min(), items.max()

    times = time_interleaved({"reader": prepare_with_reader, "peer": prepare_with_library}, repeats=2)
    items = np.concatenate([block for _, block in datasets[-1].pieces()])
    assert items.dtype == values.dtype
    assert np.array_equal(items.ravel(), values.ravel())
    return make_speedup_row(f"preparing: {name}", times["reader"], sample.library, times["peer"])


def _create_home(path):
    """Return a new, empty cache directory next to `path`."""
    parent = path.with_name("homes")
    parent.mkdir(exist_ok=True)
    return Path(mkdtemp(dir=parent))
