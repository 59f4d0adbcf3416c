import numpy as np
import pytest
from scipy.io import savemat

from workloads.errors import InputError

LABEL_MAP = np.array([[0, 10, 3], [14, 3, 0]])


@pytest.fixture(autouse=True)
def cube(tmp_path, monkeypatch):
    monkeypatch.setattr("workloads.data.labels.WINDOW_BYTES", 24)
    np.save(tmp_path / "cube.npy", np.ones((2, 3, 4)))


@pytest.mark.parametrize(
    "labels",
    [
        LABEL_MAP,
        np.where(LABEL_MAP, LABEL_MAP, np.nan),
        LABEL_MAP.astype(">f4", order="F"),
        LABEL_MAP[..., None],
        LABEL_MAP.ravel(),
        LABEL_MAP.reshape(6, 1),
        LABEL_MAP.reshape(1, 6),
    ],
)
def test_scene_labels_are_flattened_in_row_major_order(tmp_path, prepare_dataset, labels):
    np.save(tmp_path / "labels.npy", labels)
    actual = prepare_dataset("cube.npy", kind="scene", labels="labels.npy").labels()
    assert (actual.dtype, actual.tolist()) == (np.int64, [0, 10, 3, 14, 3, 0])


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (LABEL_MAP.T, "shape 3 x 2, but cube.npy needs 2 x 3.*transposed"),
        (np.ones(5), "shape 5, but cube.npy needs 2 x 3"),
        (np.ones((2, 3, 2)), "shape 2 x 3 x 2"),
        (np.where(LABEL_MAP == 14, 1.5, LABEL_MAP), r"1\.5 at index \[1, 0\]"),
        (np.full((2, 3), 2.0**63), "fit 64 bits"),
        (np.full((2, 3), 2**63, np.uint64), "fit 64 bits"),
        (LABEL_MAP.astype(str), "strings"),
    ],
)
def test_invalid_labels_are_rejected(tmp_path, prepare_dataset, labels, message):
    np.save(tmp_path / "labels.npy", labels)
    with pytest.raises(InputError, match=message):
        prepare_dataset("cube.npy", kind="scene", labels="labels.npy")


@pytest.mark.parametrize("view", ["rows", "images"])
def test_image_sets_have_one_label_per_image(tmp_path, prepare_dataset, view):
    savemat(tmp_path / "labels.mat", {"y": [7.0, 2.0]})
    assert prepare_dataset("cube.npy", view, kind="images", labels="labels.mat").labels().tolist() == [7, 2]


def test_bands_have_no_labels(prepare_dataset):
    assert prepare_dataset("synthetic-scene:rows=2,columns=3", "images").labels() is None


def test_label_file_overrides_builtin_labels_and_invalidates_the_cache(tmp_path, prepare_dataset):
    spec = "synthetic-particles:count=2,height=4,width=4"
    assert prepare_dataset(spec).labels().tolist() == [1, 2]
    for labels in ([5, 6], [6, 5]):
        np.save(tmp_path / "labels.npy", labels)
        assert prepare_dataset(spec, labels="labels.npy").labels().tolist() == labels
