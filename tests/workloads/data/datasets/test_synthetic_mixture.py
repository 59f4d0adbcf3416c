import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.workloads.engine_driver import load_items
from workloads.data.lazy_array import get_full_slices
from workloads.data.sources import open_source
from workloads.errors import InputError


@pytest.mark.parametrize(
    ("options", "centers"),
    [
        ("dimensions=1", [[0], [4], [8], [12]]),
        ("dimensions=2,clusters=5,apart=9,ordered=1", [[0, 0], [9, 0], [18, 0], [0, 9], [9, 9]]),
        ("dimensions=4", [[0, 0, 0, 0], [4, 0, 0, 0], [0, 4, 0, 0], [4, 4, 0, 0]]),
    ],
)
def test_clusters_have_equal_sizes_and_unit_variance_on_a_lattice(open_dataset, options, centers):
    data = open_dataset(f"synthetic-mixture:count=60000,{options}", "rows")
    rows, labels = load_items(data), data.labels()
    assert (data.kind, data.synthetic, (np.diff(labels) >= 0).all()) == ("table", True, "ordered" in options)
    assert np.bincount(labels).tolist() == [60000 // len(centers)] * len(centers)
    for label, center in enumerate(centers):
        assert_allclose(rows[labels == label].mean(axis=0), center, atol=0.04)
        assert_allclose(np.cov(rows[labels == label].T), np.eye(len(center)), atol=0.05)


def test_slices_match_the_full_array_and_depend_only_on_the_seed():
    values, other = (open_source(f"synthetic-mixture:count=50000,seed={seed}").values for seed in (0, 1))
    all_rows = values.read(get_full_slices(values.shape))
    assert len(np.unique(all_rows, axis=0)) == 50000
    assert (other.read(get_full_slices(values.shape)) != all_rows).mean() > 0.99
    for slices in [np.s_[5:9, 0:4], np.s_[16383:16385, 1:3], np.s_[16384:50000, 3:4]]:
        assert_array_equal(values.read(slices), all_rows[slices])


def test_last_rows_of_a_huge_table_are_generated_without_the_rest():
    source = open_source("synthetic-mixture:count=119000000,ordered=1")
    last = slice(118_999_000, 119_000_000)
    assert_allclose(source.values.read((last, slice(0, 4))).mean(axis=0), [4, 4, 0, 0], atol=0.15)
    assert set(source.labels.read((last,))) == {3}


def test_more_clusters_than_rows_are_rejected():
    with pytest.raises(InputError, match="clusters=4 needs a count of at least 4"):
        open_source("synthetic-mixture:count=3")
