"""The engines against a float64 SVD of each image, and the judge against incorrect answers."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.linalg import norm
from numpy.testing import assert_allclose
from scipy.linalg import block_diag
from sklearn.utils.extmath import randomized_svd

from tests.workloads.engine_driver import (
    ENGINES,
    WorkloadCase,
    assert_identical,
    get_threadpool_controller,
    load_items,
    run_engine,
)
from workloads.common.eigen import PartialEigensolver
from workloads.common.low_rank import factorize_images
from workloads.contract import Wrong

SEEDS = st.integers(0, 2**32 - 1)


def make_denoise_case(data, ranks):
    return WorkloadCase("svd-denoise", data, ranks=ranks)


def compute_rank_means(images, ranks):
    # Among equal singular values, LAPACK's choice of vectors varies with its thread count.
    with get_threadpool_controller().limit(limits=1):
        u, s, vt = np.linalg.svd(images.astype(float), full_matrices=False)
    return np.array([((u[..., :k] * s[:, None, :k]) @ vt[:, :k]).mean(axis=0) for k in ranks])


def assert_equals_svd(case, images, engines=ENGINES):
    mean = images.mean(axis=0, dtype=float)
    expected = compute_rank_means(images, case.params.ranks)
    min_tolerance = 1e-9 * norm(mean)
    for engine in engines:
        answer = case.compute_answer(engine, team=min(2, len(images)))
        recorded = case.check(answer).recorded
        assert norm(answer["mean"] - mean) <= min_tolerance
        for index, (rank, expected_mean) in enumerate(zip(case.params.ranks, expected, strict=True)):
            actual = answer["rank_means"][index]
            error = norm(mean - expected_mean)
            assert norm(actual - expected_mean) <= max(1e-3 * error, min_tolerance)
            assert recorded[f"error_rank{rank}"] == pytest.approx(error, rel=1e-3, abs=min_tolerance)
            assert_allclose(answer["distances"][:, index], norm(images - actual, axis=(1, 2)), rtol=1e-12)


def make_noise(rng, shape):
    return rng.normal(128, 30, shape).clip(0, 255).astype(np.uint8)


def make_with_singular_values(rng, shape, values):
    u, _, vt = np.linalg.svd(rng.normal(size=shape), full_matrices=False)
    return (u * values) @ vt


def make_smooth(rng, shape):
    y, x = np.meshgrid(*(np.linspace(-1, 1, side) for side in shape), indexing="ij")
    return np.exp(-((x - rng.random()) ** 2) - y**2 - rng.random() * x * y)


def make_block_diagonal(rng, shape):
    return block_diag(*[rng.normal(size=(3, 3))] * max(shape))[: shape[0], : shape[1]]


IMAGES = {
    "8-bit noise": make_noise,
    "blank": lambda rng, shape: np.zeros(shape),
    "constant": lambda rng, shape: np.full(shape, rng.normal()),
    "some blank": lambda rng, shape: rng.normal(size=shape) * rng.integers(2),
    "rank 3": lambda rng, shape: rng.normal(size=(shape[0], 3)) @ rng.normal(size=(3, shape[1])),
    "smooth": make_smooth,
    "smooth in float32": lambda rng, shape: make_smooth(rng, shape).astype(np.float32),
    "smooth in 16 bits": lambda rng, shape: (20_000 * make_smooth(rng, shape)).astype(np.uint16),
    "graded values": lambda rng, shape: make_with_singular_values(
        rng, shape, rng.uniform(0.01, 0.9) ** np.arange(min(shape))
    ),
    "repeated values": lambda rng, shape: make_with_singular_values(
        rng, shape, rng.integers(0, 4, min(shape))
    ),
    "close values": lambda rng, shape: make_with_singular_values(
        rng, shape, 1 + rng.random(min(shape)) / 10 ** rng.uniform(2, 15)
    ),
    "diagonal": lambda rng, shape: np.eye(*shape) * rng.normal(size=shape[1]),
    "repeated diagonal": lambda rng, shape: np.eye(*shape) * rng.integers(0, 4, shape[1]),
    "equal blocks": make_block_diagonal,
    "sparse counts": lambda rng, shape: rng.poisson(0.03, shape).astype(np.uint8),
    "16-bit offset": lambda rng, shape: rng.normal(60_000, 3, shape).astype(np.uint16),
    "tiny": lambda rng, shape: rng.normal(size=shape) * 1e-120,
    "huge": lambda rng, shape: rng.normal(size=shape) * 1e99,
}


@pytest.mark.parametrize("engine", ENGINES)
def test_two_diagonal_images_match_a_hand_calculation(make_dataset, engine):
    case = make_denoise_case(
        make_dataset(np.array([np.diag([6.0, 4, 2]), np.diag([2.0, 8, -4])])), [1, 2, 3, 9]
    )
    answer = case.compute_answer(engine)
    expected = [np.diag(diagonal) for diagonal in ([3, 4, 0], [3, 6, -2], [4, 6, -1], [4, 6, -1])]
    assert_allclose(answer["rank_means"], expected, atol=1e-12)
    assert_allclose(answer["distances"] ** 2, [[13, 29, 17, 17], [33, 9, 17, 17]])
    errors = {"error_rank1": 6**0.5, "error_rank2": 2**0.5, "error_rank3": 0, "error_rank9": 0}
    assert case.check(answer).recorded == pytest.approx(errors)


@pytest.mark.parametrize("kind", IMAGES)
@settings(max_examples=5)
@given(SEEDS)
def test_means_equal_a_float64_svd(make_dataset, kind, seed):
    rng = np.random.default_rng(seed)
    shape = tuple(rng.integers(1, 45, 2))
    ranks = rng.integers(1, rng.choice([5, 20, 50]), 2).tolist()
    images = np.array([IMAGES[kind](rng, shape) for _ in range(rng.integers(1, 5))])
    assert_equals_svd(make_denoise_case(make_dataset(images, per_block=3), ranks), images)


@pytest.mark.parametrize("shape", [(1, 1), (1, 40), (40, 1), (2, 300), (300, 2), (90, 50), (50, 90)], ids=str)
def test_any_shape_is_correct_up_to_full_rank_and_beyond(make_dataset, shape):
    images = make_noise(np.random.default_rng(0), (3, *shape))
    side = min(shape)
    assert_equals_svd(
        make_denoise_case(make_dataset(images), [1, max(1, side - 1), side, side + 1, 1000]), images
    )


@pytest.mark.slow
def test_rank_among_equal_singular_values_passes_on_an_image_large_enough_for_blas_threads(make_dataset):
    images = IMAGES["repeated values"](np.random.default_rng(0), (900, 900))[None]
    assert_equals_svd(make_denoise_case(make_dataset(images), [10]), images, ["tuned"])


def test_rank_after_equal_singular_values_needs_no_svd(make_dataset, monkeypatch):
    images = np.array(
        [make_with_singular_values(np.random.default_rng(0), (50, 50), np.repeat([3, 2, 1], [10, 10, 30]))]
    )
    case = make_denoise_case(make_dataset(images), [10, 20])
    expected = compute_rank_means(images, [10, 20])
    monkeypatch.delattr(np.linalg, "svd")
    assert_allclose(case.compute_answer()["rank_means"], expected, atol=1e-12)


@pytest.mark.parametrize("shape", [(420, 420), (130, 300), (300, 130)], ids=str)
def test_noise_needs_no_svd(make_dataset, monkeypatch, shape):
    images = make_noise(np.random.default_rng(0), (3, *shape))
    case = make_denoise_case(make_dataset(images), [10, 50, 100])
    expected = compute_rank_means(images, [10, 50, 100])
    monkeypatch.delattr(np.linalg, "svd")
    assert_allclose(case.compute_answer()["rank_means"], expected, atol=1e-6)


@pytest.mark.parametrize("kind", IMAGES)
@settings(max_examples=8)
@given(SEEDS)
def test_gram_factorization_matches_the_truncated_svd(kind, seed):
    rng = np.random.default_rng(seed)
    images = IMAGES[kind](rng, tuple(rng.integers(40, 70, 2)))[None].astype(float)
    ranks = np.unique(rng.integers(1, 40, 3)).tolist()
    with get_threadpool_controller().limit(limits=1):
        [left], [right] = factorize_images(images, ranks)
    for rank, expected in zip(ranks, compute_rank_means(images, ranks), strict=True):
        assert norm(left[:, :rank] @ right[:rank] - expected) <= 5e-10 * norm(images)


@pytest.mark.parametrize("kind", [kind for kind in IMAGES if "smooth" in kind] + ["blank", "constant"])
def test_smooth_and_flat_images_need_no_svd(make_dataset, monkeypatch, kind):
    images = IMAGES[kind](np.random.default_rng(0), (90, 120))[None]
    case = make_denoise_case(make_dataset(images), [2, 10, 50])
    expected = compute_rank_means(images, [2, 10, 50])
    monkeypatch.delattr(np.linalg, "svd")
    assert norm(case.compute_answer()["rank_means"] - expected) <= 1e-10 * norm(images.astype(float))


def test_small_images_are_batched_with_a_remainder(make_dataset):
    images = make_noise(np.random.default_rng(0), (150, 24, 20))
    assert_equals_svd(make_denoise_case(make_dataset(images), [3, 8]), images, ["tuned"])


def test_svd_is_the_fallback_if_an_eigenvector_does_not_converge(make_dataset, monkeypatch):
    def raise_convergence_error(*_):
        raise np.linalg.LinAlgError

    monkeypatch.setattr(PartialEigensolver, "compute_eigenvectors", raise_convergence_error)
    images = make_noise(np.random.default_rng(0), (2, 49, 47))
    assert_equals_svd(make_denoise_case(make_dataset(images), [2]), images, ["tuned"])


@pytest.mark.parametrize("engine", ENGINES)
def test_images_that_cancel_pass(make_dataset, engine):
    one, other = np.random.default_rng(0).normal(size=(2, 20, 20))
    case = make_denoise_case(make_dataset(np.array([one, other, -one, -other])), [3, 20])
    assert case.check(case.compute_answer(engine)).recorded == pytest.approx(
        {"error_rank3": 0, "error_rank20": 0}
    )


@pytest.mark.parametrize("shape", [(71, 67), (21, 17)], ids=str)
@pytest.mark.parametrize("kind", ["8-bit noise", "smooth", "repeated values"])
def test_answer_is_identical_at_any_team_size_and_block_size_and_after_earlier_runs(
    make_dataset, kind, shape
):
    rng = np.random.default_rng(0)
    images = np.array([IMAGES[kind](rng, shape) for _ in range(7)])
    expected = make_denoise_case(make_dataset(images), [2, 9, 67]).compute_answer()
    for size, per_block in [(2, 7), (3, 2), (7, 1)]:
        engine = make_denoise_case(make_dataset(images, per_block), [2, 9, 67]).load_engine(team=size)
        assert_identical(run_engine(engine, 1), expected)
        assert_identical(run_engine(engine, 2), expected)


def test_scene_bands_are_treated_as_images(make_dataset):
    cube = make_noise(np.random.default_rng(0), (12, 9, 5))
    assert_equals_svd(make_denoise_case(make_dataset(cube, kind="scene"), [2]), cube.transpose(2, 0, 1))


@pytest.mark.slow
def test_indian_pines_equals_a_float64_svd(open_dataset):
    data = open_dataset("indian-pines", "images")
    assert_equals_svd(make_denoise_case(data, [10, 50, 100]), load_items(data), ["tuned"])


@pytest.mark.slow
def test_real_files_equal_a_float64_svd(real_stack):
    data = real_stack
    assert_equals_svd(make_denoise_case(data, [10, 50, 100]), load_items(data))


NOISE = make_noise(np.random.default_rng(1), (20, 80, 80))
RANKS = [5, 10]


def build_answer(means, mean=None):
    distances = np.array([norm(NOISE - rank_mean, axis=(1, 2)) for rank_mean in means]).T
    return {"mean": NOISE.mean(axis=0) if mean is None else mean, "rank_means": means, "distances": distances}


def compute_randomized_means():
    factors = [[randomized_svd(image.astype(float), k, random_state=0) for image in NOISE] for k in RANKS]
    return np.array([np.mean([(u * s) @ vt for u, s, vt in rank], axis=0) for rank in factors])


def perturb_means(means, fraction):
    return means + fraction * (means - NOISE.mean(axis=0))


INCORRECT_ANSWERS = {
    "a randomized SVD": lambda answer: build_answer(compute_randomized_means()),
    "a skipped image": lambda answer: build_answer(compute_rank_means(NOISE[1:], RANKS)),
    "a skipped image in the plain mean": lambda answer: build_answer(
        answer["rank_means"], NOISE[1:].mean(axis=0)
    ),
    "a rank too few": lambda answer: build_answer(compute_rank_means(NOISE, [5, 9])),
    "a rank too many": lambda answer: build_answer(compute_rank_means(NOISE, [6, 10])),
    "the SVD of the mean": lambda answer: build_answer(compute_rank_means(answer["mean"][None], RANKS)),
    "twice the error allowed": lambda answer: build_answer(perturb_means(answer["rank_means"], 2e-3)),
    "distances out of order": lambda answer: answer | {"distances": answer["distances"][::-1]},
    "squared distances": lambda answer: answer | {"distances": answer["distances"] ** 2},
    "distances a millionth off": lambda answer: answer | {"distances": answer["distances"] * (1 + 1e-6)},
    "a missing distance": lambda answer: answer | {"distances": answer["distances"][1:]},
    "a missing rank": lambda answer: build_answer(answer["rank_means"][:1]),
    "NaN in the mean": lambda answer: answer | {"mean": answer["mean"] * np.nan},
    "NaN at a rank": lambda answer: answer | {"rank_means": answer["rank_means"] * np.nan},
    "NaN distances": lambda answer: answer | {"distances": answer["distances"] * np.nan},
}


@pytest.fixture(scope="module")
def noise_case(make_dataset):
    return make_denoise_case(make_dataset(NOISE), RANKS)


@pytest.mark.parametrize("fault", INCORRECT_ANSWERS)
def test_incorrect_answer_fails_the_check(noise_case, fault):
    correct = build_answer(compute_rank_means(NOISE, RANKS))
    noise_case.check(correct)
    with pytest.raises(Wrong):
        noise_case.check(INCORRECT_ANSWERS[fault](correct))


def test_incorrect_distances_fail_even_if_the_means_are_within_tolerance(noise_case):
    answer = build_answer(perturb_means(compute_rank_means(NOISE, RANKS), 5e-4))
    assert noise_case.check(answer).recorded.keys() == {"error_rank5", "error_rank10"}
    with pytest.raises(Wrong, match="distances"):
        noise_case.check(answer | {"distances": answer["distances"] + 1})
