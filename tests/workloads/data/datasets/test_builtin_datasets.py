import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist, pdist

from workloads.data.cleaning import describe_source
from workloads.data.datasets import indian_pines
from workloads.data.lazy_array import get_full_slices
from workloads.data.sources import open_source

SMALL_SPECS = ["synthetic-scene:rows=9,columns=7", "synthetic-particles:count=9,height=6,width=5"]


def test_indian_pines_has_the_published_values(prepare_dataset, load_items):
    dataset = prepare_dataset("indian-pines")
    assert (dataset.shape, dataset.dtype, dataset.synthetic) == ((145, 145, 200), "uint16", False)
    assert (dataset.minimum, dataset.maximum, load_items(dataset).sum()) == (955, 9604, 11_153_296_207)
    assert load_items(dataset)[0, :5].tolist() == [3172, 4142, 4506, 4279, 4782]
    assert np.count_nonzero(dataset.labels()) == 10_249
    assert "CC BY 3.0" in dataset.credit


@pytest.mark.parametrize(
    ("name", "shape", "dtype", "has_credit"),
    [
        ("synthetic-scene", (800, 500, 200), "uint16", True),
        ("synthetic-particles", (1000, 420, 420), "uint8", False),
    ],
)
def test_generators_are_synthetic_and_labelled(name, shape, dtype, has_credit):
    source = open_source(name)
    info = describe_source(source, "rows")
    assert (info.name, info.shape, info.dtype) == (name, shape, dtype)
    assert (info.synthetic, "CC BY 3.0" in info.credit) == (True, has_credit)
    assert source.labels is not None


@pytest.mark.parametrize("spec", SMALL_SPECS)
@settings(derandomize=True, deadline=None, database=None, max_examples=20)
@given(data=st.data())
def test_slices_match_the_full_array(spec, data):
    source = open_source(spec)
    for array in (source.values, source.labels):
        starts = [data.draw(st.integers(0, length - 1)) for length in array.shape]
        slices = tuple(
            slice(start, data.draw(st.integers(start + 1, length)))
            for start, length in zip(starts, array.shape, strict=True)
        )
        np.testing.assert_array_equal(array.read(slices), array.read(get_full_slices(array.shape))[slices])


@pytest.mark.parametrize("spec", SMALL_SPECS)
def test_values_depend_on_seed_and_not_on_block_size(prepare_dataset, load_items, set_block_bytes, spec):
    first = load_items(prepare_dataset(spec))
    assert (load_items(prepare_dataset(f"{spec},seed=1")) != first).mean() > 0.9
    set_block_bytes(100)
    np.testing.assert_array_equal(load_items(prepare_dataset(spec)), first)


def test_changed_generator_invalidates_the_cache(prepare_dataset, home, monkeypatch):
    prepare_dataset(SMALL_SPECS[1])
    monkeypatch.setattr("workloads.data.datasets.compute_checksum", lambda path: f"edited {path.name}")
    prepare_dataset(SMALL_SPECS[1])
    assert len(list(home.glob("datasets/*"))) == 2


def test_synthetic_scene_mixes_neighbouring_source_pixels(prepare_dataset, load_items):
    cube, label_map = (np.load(path) for path in indian_pines.list_files())
    dataset = prepare_dataset("synthetic-scene:rows=290,columns=145")
    np.testing.assert_array_equal(dataset.labels().reshape(290, 145), label_map.repeat(2, axis=0))
    scene = load_items(dataset).reshape(290, 145, 200).astype(float)
    for row, column in [(1, 1), (30, 100), (143, 7)]:
        neighbourhood = cube[row - 1 : row + 2, column - 1 : column + 2].reshape(9, 200).astype(float)
        directions = np.delete(neighbourhood, 4, axis=0) - neighbourhood[4]
        displacement = scene[2 * row, column] - neighbourhood[4]
        weights = (directions @ displacement / (directions**2).sum(axis=1)).clip(0, 0.5)
        assert 6 < (displacement - weights[:, None] * directions).std(axis=1).min() < 10


def test_particle_orientations_are_separable_under_noise(prepare_dataset, load_items):
    dataset = prepare_dataset("synthetic-particles:count=120,height=48,width=48,orientations=3")
    images = load_items(dataset).astype(float)
    labels = dataset.labels()
    assert np.bincount(labels).tolist() == [0, 40, 40, 40]
    means = np.array([images[:90][labels[:90] == label].mean(axis=0) for label in (1, 2, 3)])
    assert (cdist(images[90:], means).argmin(axis=1) + 1 == labels[90:]).mean() > 0.9
    assert (images - means[labels - 1]).std() == pytest.approx(30, rel=0.05)
    assert pdist(means).max() < 0.5 * pdist(images).min()
