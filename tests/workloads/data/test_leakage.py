"""A feature that copies the labels is rejected unless an option declares its role."""

import numpy as np
import pandas as pd
import pytest

from workloads.data.selection import Selection
from workloads.errors import InputError

pytestmark = pytest.mark.usefixtures("skip_clock_tick_wait")

CLASSES = np.arange(60) % 3 + 1
NOISE = np.random.default_rng(0).normal(size=(60, 2))


@pytest.fixture
def save_table(tmp_path):
    np.save(tmp_path / "labels.npy", CLASSES)

    def write_table(name, **columns):
        frame = pd.DataFrame({"a": NOISE[:, 0], "b": NOISE[:, 1], **columns})
        writer = frame.to_parquet if name.endswith(".parquet") else frame.to_csv
        writer(tmp_path / name, index=False)

    return write_table


@pytest.mark.parametrize("labels", [None, "labels.npy"])
@pytest.mark.parametrize(
    ("name", "column"),
    [("t.csv", "class"), ("t.csv", "Labels"), ("t.parquet", "target"), ("t.csv", "ground_truth")],
)
def test_column_with_a_label_like_name_requires_an_option(save_table, prepare_dataset, name, column, labels):
    save_table(name, **{column: CLASSES})
    with pytest.raises(InputError, match=f"label={column}.*drop={column}.*keep={column}"):
        prepare_dataset(name, labels=labels)
    shapes = [
        prepare_dataset(f"{name}:{key}={column}", labels=labels).used_shape
        for key in ("label", "drop", "keep")
    ]
    assert shapes == [(60, 2), (60, 2), (60, 3)]


def test_recoded_label_copy_is_detected_under_any_name(save_table, prepare_dataset):
    save_table("t.csv", species=np.array(["x", "y", "z"])[CLASSES - 1], code=100 - 10 * CLASSES)
    with pytest.raises(InputError, match=r"--drop-bands 3 .*keep=code"):
        prepare_dataset("t.csv:label=species")
    assert prepare_dataset("t.csv:label=species", selection=Selection(drop_bands=3)).used_shape == (60, 2)
    assert prepare_dataset("t.csv:label=species,keep=code").used_shape == (60, 3)


@pytest.mark.parametrize(("kind", "grid"), [("table", (60,)), ("scene", (6, 10))])
def test_label_copy_is_detected_despite_missing_values(tmp_path, prepare_dataset, monkeypatch, kind, grid):
    monkeypatch.setattr("workloads.data.leakage.CHUNK_VALUES", 30)
    rows = np.column_stack([NOISE, CLASSES])
    rows[0] = np.nan
    np.save(tmp_path / "a.npy", rows.reshape(*grid, 3))
    np.save(tmp_path / "labels.npy", CLASSES.reshape(grid))
    with pytest.raises(InputError, match="keep=3"):
        prepare_dataset("a.npy", labels="labels.npy", kind=kind)
    assert prepare_dataset("a.npy:keep=3", labels="labels.npy", kind=kind).used_shape == (59, 3)
    with pytest.raises(InputError, match="from 1 to 3, not '4'"):
        prepare_dataset("a.npy:keep=4", kind=kind)


def test_constant_and_correlated_features_are_accepted(save_table, prepare_dataset, monkeypatch):
    monkeypatch.setattr("workloads.data.leakage.CHUNK_VALUES", 30)
    nearly_equal = CLASSES.copy()
    nearly_equal[-1] = 1
    save_table("t.csv", constant=7, coarse=CLASSES // 2, nearly_equal=nearly_equal)
    assert prepare_dataset("t.csv", labels="labels.npy").used_shape == (60, 5)
