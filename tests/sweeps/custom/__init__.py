"""A user's files: the manual's examples with inputs for them, a script and a local package."""

import re
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
from ruamel.yaml import YAML

from tests.docs.manual import ROOT, find_code_blocks, read_example_files, write_example_files
from workloads.data.lazy_array import get_full_slices
from workloads.data.sources import open_source

SCRIPT = Path(__file__).with_name("words.py")
MANUAL = (ROOT / "docs/own.md").read_text()
EXAMPLE = read_example_files()["rx.py"]
BUILD_BACKEND = """\
import zipfile

def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    name = "labtools-1-py3-none-any.whl"
    with zipfile.ZipFile(f"{wheel_directory}/{name}", "w") as wheel:
        wheel.write("src/labtools.py", "labtools.py")
        metadata = "Metadata-Version: 2.1\\nName: labtools\\nVersion: 1\\n"
        wheel.writestr("labtools-1.dist-info/METADATA", metadata)
        wheel.writestr("labtools-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n")
        wheel.writestr("labtools-1.dist-info/RECORD", "")
    return name
"""
ENVI_HEADER = (
    "ENVI\nsamples = 30\nlines = 40\nbands = 20\ndata type = 2\ninterleave = bil\ndata ignore value = -1\n"
)


def write_example(directory):
    """Write rx.py and scene.hdr: a crop of Indian Pines, with no data at (0, 1) and an outlier at (7, 9)."""
    pines = open_source("indian-pines").values
    cube = np.array(pines.read(get_full_slices(pines.shape))[:40, :30, ::10], "<i2")
    cube[0, 1] = -1
    cube[7, 9] = cube[7, 9, ::-1].copy()
    cube.transpose(0, 2, 1).tofile(directory / "scene.bil")
    (directory / "scene.hdr").write_text(ENVI_HEADER)
    (directory / "rx.py").write_text(EXAMPLE)


def assert_example_in_report(output_directory, sizes):
    scores = np.load(output_directory / "outputs/rx/rx/scores.npy")
    assert scores.shape == (40, 30)
    assert np.argwhere(np.isnan(scores)).tolist() == [[0, 1]]
    assert np.nanargmax(scores) == 7 * 30 + 9
    table = (output_directory / "report/rx_table_rx.tex").read_text()
    assert re.findall(rf"^(\d) & .*& {np.nanmax(scores):.0f} ", table, re.MULTILINE) == list(map(str, sizes))


def write_manual_cases(directory):
    """Write the manual's MLlib, SQL and script examples with their inputs, and return their cases."""
    write_example_files(directory)
    (directory / "corpus.txt").write_text("One two\none\n" * 50)
    customers = pd.DataFrame({"customer_id": range(10), "region": ["north", "south"] * 5})
    customers.to_parquet(directory / "customers.parquet")
    (directory / "orders").mkdir()
    for index in range(8):  # customers 10 and 11 do not exist, so each file adds 0 + 1 + ... + 9 = 45
        orders = pd.DataFrame({"customer_id": range(12), "amount": range(12)})
        orders.to_parquet(directory / f"orders/part-{index}.parquet")
    plans = [YAML(typ="safe").load(block) for block in find_code_blocks(MANUAL, "yaml")]
    return [case for plan in plans for case in plan.get("cases", [])]


def write_local_package(directory, value):
    """Write the project `labtools`, with `VALUE = value`. Its build backend needs no package index."""
    (directory / "src").mkdir(parents=True, exist_ok=True)
    (directory / "src/labtools.py").write_text(f"VALUE = {value}\n")
    (directory / "backend.py").write_text(BUILD_BACKEND)
    (directory / "pyproject.toml").write_text(
        '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    )


def write_wheel(directory, name, requirements=(), version="1.5"):
    with zipfile.ZipFile(directory / f"{name}-{version}-py3-none-any.whl", "w") as file:
        metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        metadata += "".join(f"Requires-Dist: {requirement}\n" for requirement in requirements)
        file.writestr(f"{name}.py", "VALUE = 42\n")
        file.writestr(f"{name}-{version}.dist-info/METADATA", metadata)
        file.writestr(f"{name}-{version}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        file.writestr(f"{name}-{version}.dist-info/RECORD", "")
