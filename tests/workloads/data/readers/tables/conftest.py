from types import SimpleNamespace

import pytest

from workloads.data.files import open_file
from workloads.data.lazy_array import get_full_slices


@pytest.fixture
def read_table(tmp_path, skip_clock_tick_wait):
    """Write `content` to a new file if it is given, then open the table and read all of it."""
    written_names = []

    def read_table(content=None, options="", name="t.csv"):
        if content is not None:
            name = f"{len(written_names)}{name}"  # unique, so that file signatures never collide
            written_names.append(name)
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        lazy_array = open_file(tmp_path / name, options, tmp_path / "home").values
        values = lazy_array.read(get_full_slices(lazy_array.shape))
        labels = lazy_array.labels
        return SimpleNamespace(
            lazy_array=lazy_array,
            array=values,
            values=values.tolist(),
            dtype=values.dtype.name,
            labels=labels and labels.read(get_full_slices(labels.shape)).tolist(),
            notes=" ".join(lazy_array.notes),
        )

    return read_table


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr("workloads.data.readers.tables.csv_records.BLOCK_CHARACTERS", 200)
