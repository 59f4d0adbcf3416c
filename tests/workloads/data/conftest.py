import h5py
import numpy as np
import pytest

from workloads.data import prepare
from workloads.data.sources import open_source


@pytest.fixture
def home(tmp_path):
    return tmp_path / "home"


@pytest.fixture
def prepare_dataset(tmp_path, home):
    """Prepare a spec whose paths are relative to the test's temporary directory."""
    return lambda spec, view="rows", **options: prepare.prepare_dataset(
        open_source(spec, base=tmp_path, home=home, **options), view, home
    )


@pytest.fixture(scope="session")
def load_items():
    """Load and concatenate all blocks of a data set."""
    return lambda dataset: np.concatenate(
        [np.load(dataset.get_path(block.checksum)) for block in dataset.blocks]
    )


@pytest.fixture
def set_block_bytes(monkeypatch):
    return lambda size: monkeypatch.setattr("workloads.data.prepare.BLOCK_BYTES", size)


@pytest.fixture(scope="session")
def save_v73():
    """Write variables the way MATLAB's `save -v7.3` does."""

    def save_variables(path, variables):
        with h5py.File(path, "w", userblock_size=512) as file:
            file.create_group("#refs#")
            for name, value in variables.items():
                if isinstance(value, str):
                    values = np.array([list(value.encode())], np.uint16)
                    matlab_class = "char"
                else:
                    values = np.atleast_2d(value)
                    matlab_class = values.dtype.name.replace("float64", "double").replace("float32", "single")
                file[name] = values.T
                file[name].attrs["MATLAB_class"] = np.bytes_(matlab_class)
        with path.open("r+b") as file:
            file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")

    return save_variables


@pytest.fixture
def skip_clock_tick_wait(monkeypatch):
    """For tests that never rewrite a file, and so need not wait for the clock's next tick."""
    monkeypatch.setattr("workloads.data.files._wait_for_clock_tick", lambda _: None)
