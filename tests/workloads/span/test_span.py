"""The engines against exact Python arithmetic, and the judge against incorrect answers."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from tests.workloads.engine_driver import ENGINES, WorkloadCase, load_items
from workloads.contract import Wrong
from workloads.errors import InputError
from workloads.span import MAX_VALUE

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]

# The spans are 5, 65535, 5 and 0, 7, 5.
SMALL = np.array([[[1, -32768, 0], [9, 3, -5]], [[6, 32767, 5], [9, -4, 0]]], np.int16)


def make_extreme_values(dtype):
    if dtype == "bool":
        return np.array([False, True])
    if dtype in INTEGERS:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        return np.array([low, low + 1, 0, 1, high // 2, high // 2 + 1, high - 1, high], dtype)
    largest = min(float(np.finfo(dtype).max), MAX_VALUE)
    smallest = np.finfo(dtype).smallest_subnormal
    return np.array([-largest, -1, -smallest, -0.0, 0, smallest, 0.1, largest], dtype)


def assert_exact(case, images, team):
    pixels = images.reshape(len(images), -1)
    spans = [max(values) - min(values) for values in pixels.T.tolist()]
    top = sorted(range(len(spans)), key=lambda pixel: -spans[pixel])[: case.params.top]
    for engine in ENGINES:
        answer = case.compute_answer(engine, team)
        assert answer["span"].shape == images.shape[1:]
        assert answer["span"].ravel().tolist() == spans
        assert answer["top"].tolist() == top
        assert_array_equal(answer["values"], pixels[:, top])
        assert case.check(answer).recorded == {"max_span": max(spans)}


@pytest.mark.parametrize("engine", ENGINES)
def test_two_small_images_match_a_hand_calculation(make_dataset, engine):
    case = WorkloadCase("span", make_dataset(SMALL), top=4)
    answer = case.compute_answer(engine)
    outputs = case.check(answer).outputs
    assert outputs["span.npy"].tolist() == [[5, 65535, 5], [0, 7, 5]]
    table = {name: column.tolist() for name, column in outputs["top_pixels.csv"].items()}
    assert table == {"row": [0, 1, 0, 0], "column": [1, 1, 0, 2], "span": [65535, 7, 5, 5]}
    assert answer["values"].tolist() == [[-32768, 3, 1, 0], [32767, -4, 6, 5]]


@pytest.mark.parametrize("dtype", [*INTEGERS, "float16", "float32", "float64", "bool"])
@settings(max_examples=10)
@given(st.integers(0, 2**32 - 1), st.integers(1, 11))
def test_spans_are_exact_at_the_extremes_and_ties_rank_by_index(make_dataset, dtype, seed, count):
    rng = np.random.default_rng(seed)
    values = rng.choice(make_extreme_values(dtype), rng.integers(2, 12))
    images = rng.choice(values, (count, *rng.integers(1, 14, 2)))
    top, team, per_block = (int(rng.integers(1, maximum + 1)) for maximum in (images[0].size, count, count))
    assert_exact(WorkloadCase("span", make_dataset(images, per_block), top=top), images, team)


@pytest.mark.parametrize("count", range(1, 10))
def test_every_image_affects_the_span(make_dataset, count):
    images = (np.eye(count)[:, None] * [[1], [-1]]).astype(np.int16)
    assert_exact(WorkloadCase("span", make_dataset(images)), images, 1)


def test_only_the_default_top_is_capped_at_the_pixel_count(make_dataset):
    assert WorkloadCase("span", make_dataset(SMALL)).compute_answer()["top"].tolist() == [1, 4, 0, 2, 5, 3]
    with pytest.raises(InputError, match="more than the 6 pixels"):
        WorkloadCase("span", make_dataset(SMALL), top=7)


def test_scene_bands_are_treated_as_images(make_dataset):
    assert_exact(WorkloadCase("span", make_dataset(SMALL.transpose(1, 2, 0), kind="scene")), SMALL, 2)


def test_indian_pines_is_exact(open_dataset):
    data = open_dataset("indian-pines", "images")
    assert_exact(WorkloadCase("span", data), load_items(data), 3)


def test_real_files_are_exact(real_stack):
    data = real_stack
    assert_exact(WorkloadCase("span", data), load_items(data), 3)


def build_ranking(top):
    return {"top": np.array(top), "values": SMALL.reshape(2, -1)[:, top]}


INCORRECT_ANSWERS = {
    "an overflowed span": lambda answer: {"span": np.ptp(SMALL, axis=0)},
    "a skipped image": lambda answer: {"span": np.ptp(SMALL[:1], axis=0)},
    "a flat span": lambda answer: {"span": answer["span"].ravel()},
    "NaN": lambda answer: {"span": answer["span"] * np.nan},
    "ties in the wrong order": lambda answer: build_ranking([1, 4, 2, 0]),
    "the wrong one of a tie": lambda answer: build_ranking([1, 4, 0, 5]),
    "too few pixels": lambda answer: build_ranking([1, 4, 0]),
    "images out of order": lambda answer: {"values": answer["values"][::-1]},
    "no values": lambda answer: {"values": None},
}


@pytest.mark.parametrize("fault", INCORRECT_ANSWERS)
def test_incorrect_answer_fails_the_check(make_dataset, fault):
    case = WorkloadCase("span", make_dataset(SMALL), top=4)
    answer = case.compute_answer()
    with pytest.raises(Wrong):
        case.check(answer | INCORRECT_ANSWERS[fault](answer))


@pytest.mark.parametrize("name", ["span", "values"])
def test_64_bit_integers_rounded_to_float64_fail_the_check(make_dataset, name):
    case = WorkloadCase("span", make_dataset(np.array([[[0]], [[2**60 + 1]]], np.int64)))
    answer = case.compute_answer()
    with pytest.raises(Wrong, match=name):
        case.check(answer | {name: answer[name].astype(float)})
