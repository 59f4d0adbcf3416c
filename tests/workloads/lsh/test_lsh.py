"""The engines against hand-computed results, and the check against corrupted answers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.workloads.engine_driver import ENGINES, WorkloadCase, assert_identical, load_items
from workloads.contract import Wrong
from workloads.errors import InputError
from workloads.lsh.hashing import (
    _find_balanced_threshold,
    _find_emptiest_bin,
    _merge_adjacent_signatures,
    _sample_pixels,
)

PARTICLES = "synthetic-particles:count=256,height=8,width=6"


@pytest.fixture(scope="module")
def case(open_dataset):
    return WorkloadCase("lsh", open_dataset(PARTICLES, "images"), rank=2)


@pytest.mark.parametrize("engine", ENGINES)
def test_diagonal_images_match_the_hand_computed_result(make_dataset, engine):
    # One pixel varies, and rank 1 keeps the larger entry of the diagonal.
    images = np.array([np.diag([first, 5]) for first in (9, 1, 7, 3)], np.uint8)
    case = WorkloadCase("lsh", make_dataset(images), bits=2, rank=1)
    answer = case.compute_answer(engine, 2)
    assert (answer["pixels"].tolist(), answer["thresholds"].tolist()) == ([0], [3])
    assert answer["buckets"].tolist() == [1, 0, 1, 0]
    assert_allclose(answer["means"], [np.diag([0, 5]), np.diag([8, 0])], atol=1e-12)
    assert_allclose(answer["distances"], [26**0.5, 1, 26**0.5, 3])
    assert case.check(answer).details == {"bucket_sizes": [2, 2]}


def test_pixels_are_sampled_by_span_without_replacement():
    spans = np.array([[1, 0], [3, 4]])
    first_pixels = [_sample_pixels(spans, np.array([variate]))[0] for variate in np.arange(16) / 16]
    assert np.bincount(first_pixels).tolist() == [2, 0, 6, 8]
    assert _sample_pixels(spans, np.full(4, 0.9)).tolist() == [3, 2, 0]


def test_thresholds_match_hand_computed_values():
    assert _find_balanced_threshold(np.array([1.0, 2, 9, 9, 9])) == 2  # nothing lies above the median
    assert _find_emptiest_bin(np.delete(np.arange(100.0, 141), [14, 15])) == 114


def test_bucket_merging_is_not_transitive():
    assert _merge_adjacent_signatures(np.array([0b000, 0b001, 0b010, 0b110, 0b101, 0b001])).tolist() == [
        0,
        0,
        2,
        2,
        5,
        0,
    ]


@pytest.mark.parametrize("seed", range(16))
def test_random_images_pass_and_the_result_is_independent_of_team_size(make_dataset, seed):
    rng = np.random.default_rng(seed)
    count = int(rng.integers(3, 40))
    images = rng.normal(100, 30, (count, *rng.integers(2, 8, 2))).clip(0, 255)
    images = (images.astype(np.uint8), images * 10.0 ** rng.integers(-50, 50))[seed % 2]
    case = WorkloadCase(
        "lsh",
        make_dataset(images, int(rng.integers(1, count))),
        bits=int(rng.integers(5)),
        rank=int(rng.integers(1, 5)),
        threshold=("balanced", "published")[seed // 2 % 2],
        merge=bool(seed // 4 % 2),
    )
    answer = case.compute_answer("tuned", 1, seed)
    case.check(answer)
    case.check(case.compute_answer("reference", 2, seed))
    assert_identical(answer, case.compute_answer("tuned", 3, seed))


@pytest.mark.parametrize("engine", ENGINES)
def test_identical_images_share_one_bucket(make_dataset, engine):
    case = WorkloadCase("lsh", make_dataset(np.full((5, 3, 3), 7, np.uint8)), merge=True)
    assert case.check(case.compute_answer(engine)).details == {"bucket_sizes": [5]}


def test_only_balanced_thresholds_spread_noisy_images(case):
    def compute_median_largest_bucket(case):
        return np.median([np.bincount(case.compute_answer(seed=seed)["buckets"]).max() for seed in range(5)])

    assert compute_median_largest_bucket(case) < 1.5 * 256 / 8
    assert compute_median_largest_bucket(WorkloadCase("lsh", case.data, threshold="published")) > 0.9 * 256


@pytest.mark.parametrize(("count", "bits"), [(1, 1), (255, 2), (256, 3), (1000, 3), (1024, 4)])
def test_default_bits_depend_on_the_image_count(make_dataset, count, bits):
    assert WorkloadCase("lsh", make_dataset(np.ones((count, 2, 2)))).params.bits == bits


def test_more_bits_than_pixels_are_rejected(make_dataset):
    with pytest.raises(InputError, match="more than the 4 pixels"):
        WorkloadCase("lsh", make_dataset(np.ones((3, 2, 2))), bits=5)


def compute_answer_with(case, **params):
    return WorkloadCase("lsh", case.data, **{"rank": 2} | params).compute_answer()


ANSWER_FAULTS = {
    "another seed": ("span-weighted sampling", lambda case, answer: {"seed": 1}),
    "a pixel twice": ("twice", lambda case, answer: {"pixels": answer["pixels"][[0, 0, 2]]}),
    "too few bits": ("pixels", lambda case, answer: compute_answer_with(case, bits=2)),
    "the other rule": ("threshold", lambda case, answer: compute_answer_with(case, threshold="published")),
    "merged buckets": ("wrong bucket", lambda case, answer: compute_answer_with(case, merge=True)),
    "images out of order": ("wrong bucket", lambda case, answer: {"buckets": answer["buckets"][::-1]}),
    "another rank": ("mean of bucket", lambda case, answer: compute_answer_with(case, rank=3)),
    "no denoising": ("mean of bucket", lambda case, answer: compute_answer_with(case, rank=6)),
    "float32 means": ("mean of bucket", lambda case, answer: {"means": answer["means"].astype(np.float32)}),
    "NaN means": ("mean of bucket", lambda case, answer: {"means": answer["means"] * np.nan}),
    "distances out of order": ("distance", lambda case, answer: {"distances": answer["distances"][::-1]}),
}


@pytest.mark.parametrize("fault", ANSWER_FAULTS)
def test_check_rejects_a_corrupted_answer(case, fault):
    answer = case.compute_answer()
    message, corrupt = ANSWER_FAULTS[fault]
    case.check(answer)
    with pytest.raises(Wrong, match=message):
        case.check(answer | corrupt(case, answer))


def test_noise_option_is_a_standard_deviation_in_grey_levels(open_dataset):
    default, clean, five, thirty = (
        load_items(open_dataset(PARTICLES + option, "images"))
        for option in ("", ",noise=0", ",noise=5", ",noise=30")
    )
    assert (default == thirty).all()
    assert (clean[:4] == clean[4:8]).all()
    assert (five.astype(float) - clean).std() == pytest.approx(5, rel=0.03)
