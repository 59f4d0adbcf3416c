"""Scenes that are saved as a bands x pixels matrix."""

import numpy as np
import pytest
from scipy.io import savemat

from workloads.errors import InputError

pytestmark = pytest.mark.usefixtures("skip_clock_tick_wait")

CUBE = (np.arange(2400.0) % 97).reshape(12, 10, 20)
MATRIX = CUBE.reshape(120, 20, order="F").T
GRID = {"nRow": 12, "nCol": 10}


@pytest.mark.parametrize("version", ["5", "7.3"])
@pytest.mark.parametrize(
    "variables",
    [{"V": MATRIX, "nBand": 20}, {"Y": MATRIX, "nBand": 224, "SlectBands": np.arange(20.0)[:, None]}],
    ids=["samson", "jasper-ridge"],
)
def test_matrix_is_a_column_major_scene(
    tmp_path, prepare_dataset, load_items, save_v73, set_block_bytes, version, variables
):
    set_block_bytes(2000)
    save = savemat if version == "5" else save_v73
    save(tmp_path / "a.mat", variables | GRID)
    dataset = prepare_dataset("a.mat")
    assert (dataset.kind, dataset.shape, load_items(dataset).sum()) == ("scene", (12, 10, 20), 114300)
    np.testing.assert_array_equal(load_items(dataset), CUBE.reshape(120, 20))
    np.testing.assert_array_equal(load_items(prepare_dataset("a.mat", "images")), CUBE.transpose(2, 0, 1))
    assert prepare_dataset("a.mat", kind="table").shape == (20, 120)


def test_pixels_by_bands_is_a_table_unless_a_scene_is_requested(tmp_path, prepare_dataset, load_items):
    savemat(tmp_path / "a.mat", {"V": MATRIX.T} | GRID)
    savemat(tmp_path / "gt.mat", {"gt": np.arange(120) // 7} | GRID)
    table = prepare_dataset("a.mat", labels="gt.mat")
    assert (table.shape, table.labels().tolist()) == ((120, 20), (np.arange(120) // 7).tolist())
    np.testing.assert_array_equal(load_items(prepare_dataset("a.mat", kind="scene")), CUBE.reshape(120, 20))


def test_dimensions_under_other_names_need_an_option(tmp_path, prepare_dataset, load_items):
    savemat(tmp_path / "a.mat", {"Y": MATRIX, "H": 12, "W": 10})
    with pytest.raises(InputError, match=r"H x W is 12 x 10.*size=ROWSxCOLUMNS.*--kind table"):
        prepare_dataset("a.mat")
    with pytest.raises(InputError, match="an axis of 132 pixels"):
        prepare_dataset("a.mat:size=12x11")
    np.testing.assert_array_equal(load_items(prepare_dataset("a.mat:size=12x10")), CUBE.reshape(120, 20))
    assert prepare_dataset("a.mat", kind="table").shape == (20, 120)


def test_flat_labels_must_state_their_order(tmp_path, prepare_dataset):
    label_map = np.arange(120).reshape(12, 10) // 7
    savemat(tmp_path / "a.mat", {"V": MATRIX} | GRID)
    savemat(tmp_path / "flat.mat", {"gt": label_map.ravel("F")})
    savemat(tmp_path / "stated.mat", {"gt": label_map.ravel("F")} | GRID)
    savemat(tmp_path / "map.mat", {"gt": label_map} | GRID)
    with pytest.raises(InputError, match="size=12x10"):
        prepare_dataset("a.mat", labels="flat.mat")
    for labels in ("flat.mat:size=12x10", "stated.mat", "map.mat"):
        assert prepare_dataset("a.mat", labels=labels).labels().tolist() == label_map.ravel().tolist()


def test_pixel_count_that_contradicts_the_grid_is_rejected(tmp_path, prepare_dataset):
    savemat(tmp_path / "a.mat", {"V": MATRIX[:, :108]} | GRID)
    with pytest.raises(InputError, match=r"20 x 108 array, and nRow x nCol is 12 x 10.*--kind table"):
        prepare_dataset("a.mat")
    assert prepare_dataset("a.mat:size=12x9").shape == (12, 9, 20)
    assert prepare_dataset("a.mat", kind="table").shape == (20, 108)


@pytest.mark.parametrize(
    ("shape", "grid"), [((4, 9), (4, 9)), ((4, 9), (9, 4)), ((1, 9), (1, 9)), ((6, 9), (2, 3))]
)
def test_table_that_is_consistent_with_the_grid_is_a_table(tmp_path, prepare_dataset, shape, grid):
    savemat(tmp_path / "a.mat", {"X": np.ones(shape), "nRow": grid[0], "nCol": grid[1]})
    assert prepare_dataset("a.mat").shape == shape


def test_scene_of_one_row(tmp_path, prepare_dataset, load_items):
    savemat(tmp_path / "a.mat", {"V": MATRIX, "nRow": 1, "nCol": 120})
    dataset = prepare_dataset("a.mat")
    assert dataset.shape == (1, 120, 20)
    np.testing.assert_array_equal(load_items(dataset), MATRIX.T)


def test_matrix_read_as_one_image_is_noted(tmp_path, prepare_dataset):
    savemat(tmp_path / "a.mat", {"V": MATRIX} | GRID)
    dataset = prepare_dataset("a.mat", "images", kind="images")
    assert dataset.shape == (1, 20, 120)
    assert "Omit --kind" in dataset.notes[0]
