import pytest

from workloads.data.files import open_file
from workloads.data.lazy_array import get_full_slices
from workloads.data.locations import resolve_location


@pytest.fixture(autouse=True)
def _chdir_to_tmp_path(tmp_path, monkeypatch, skip_clock_tick_wait):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def open_images(tmp_path, home):
    return lambda spec: open_file(*resolve_location(spec, tmp_path), home).values


@pytest.fixture
def read_images(open_images):
    def read_images(spec):
        array = open_images(spec)
        return array.read(get_full_slices(array.shape))

    return read_images
