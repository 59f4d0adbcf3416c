"""Real files, compared with reference values from independent readers."""

import json

import numpy as np
import pytest

from workloads.data.files import open_file
from workloads.data.lazy_array import get_full_slices
from workloads.errors import InputError


@pytest.fixture
def expected(real_data):
    return json.loads((real_data / "expected.json").read_text())


def assert_matches(values, reference):
    assert (list(values.shape), values.dtype.name) == (reference["shape"], reference["dtype"])
    assert values.sum(dtype=np.float64) == pytest.approx(reference["sum"], rel=1e-10)
    assert values[(0,) * (values.ndim - 1)][:5].tolist() == reference["first"]
    assert values[tuple(reference["probe_index"])][:5].tolist() == reference["probe"]


@pytest.mark.parametrize(
    "name",
    [
        "cryoem/clean70SRibosome_vol_65p.mrc",
        "cryoem/empiar_10076_7.mrc",
        "cryoem/ribosome_tilt_particles_220.mrcs",
        "formats/images/nir_16bit.png",
        "formats/matlab/test3dmatrix_6.1_SOL2.mat",
        "formats/matlab/test3dmatrix_7.4_GLNX86.mat",
        "formats/mrc/EMD-3197.map",
        "formats/mrc/mode6_Custom_movie.mrc",
        "indian_pines/Indian_pines_gt.mat",
        "scenes/KSC_gt.mat",
        "scenes/SalinasA_corrected.mat",
        "scenes/Salinas_gt.mat",
    ],
)
def test_blocks_hold_the_stored_values(
    real_data, expected, prepare_dataset, load_items, set_block_bytes, name
):
    set_block_bytes(2**19)
    dataset = prepare_dataset(str(real_data / name))
    reference = expected[name]
    values = load_items(dataset).reshape(dataset.shape)
    assert_matches(values[0] if name.endswith(".png") else values, reference)
    assert (dataset.minimum, dataset.maximum) == (reference["min"], reference["max"])


def test_v73_is_read_in_matlab_order(real_data, expected, prepare_dataset):
    name = "formats/matlab/v73_testfile14.mat"
    array = open_file(real_data / name).values
    assert_matches(array.read(get_full_slices(array.shape)), expected[name])
    with pytest.raises(InputError, match=r"4-D \(3 x 1 x 4 x 2\)"):
        prepare_dataset(str(real_data / name))


def test_salinas_keeps_its_class_numbers(real_data, expected, prepare_dataset):
    name = "scenes/SalinasA_gt.mat"
    labels = prepare_dataset(
        str(real_data / "scenes/SalinasA_corrected.mat"), labels=str(real_data / name)
    ).labels()
    counts = {str(label): count for label, count in enumerate(np.bincount(labels)) if count}
    assert counts == expected[name]["class_counts"]
    assert labels.reshape(83, 86)[41, :5].tolist() == expected[name]["probe"]


def test_packaged_labels_equal_published_labels(real_data, prepare_dataset):
    published = prepare_dataset("indian-pines", labels=str(real_data / "indian_pines/Indian_pines_gt.mat"))
    assert published.labels_checksum == prepare_dataset("indian-pines").labels_checksum
