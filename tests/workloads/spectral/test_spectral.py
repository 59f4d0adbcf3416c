"""The engines against hand-computed results and planted classes, and the check against injected faults."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.cluster.hierarchy import fcluster, ward
from sklearn.metrics import adjusted_rand_score

from tests.workloads.engine_driver import ENGINES, WorkloadCase, assert_identical
from workloads.contract import Wrong
from workloads.errors import InputError
from workloads.spectral import base, embedding
from workloads.spectral.ward import merge_groups

PARTICLES = "synthetic-particles:height=32,width=32"


@pytest.fixture(scope="module")
def case(open_dataset):
    return WorkloadCase(
        "spectral", open_dataset("synthetic-particles:count=90,height=12,width=12", "images"), k=3, bits=1
    )


@pytest.mark.parametrize("engine", ENGINES)
def test_two_pairs_match_the_hand_computed_result(make_dataset, engine):
    # The distances are 0 twice and 5 four times, so the affinities are 1 within a pair and e^-1/2 across.
    images = np.array([[[0, 0]], [[3, 4]], [[0, 0]], [[3, 4]]], np.uint8)
    case = WorkloadCase("spectral", make_dataset(images, labels=[1, 2, 1, 2]), k=2, bits=0, part_size=4)
    answer = case.compute_answer(engine, 2)
    assert_allclose(answer["vectors"] / answer["vectors"][0], [[1, 1], [1, -1], [1, 1], [1, -1]])
    assert answer["means"][answer["labels"]].tolist() == images.tolist()
    assert np.sort(answer["distances"]).tolist() == [[0, 5]] * 4
    assert case.check(answer).recorded["ari"] == 1


def test_merging_groups_equals_wards_method_on_their_images():
    rng = np.random.default_rng(0)
    means = rng.normal(size=(30, 3))
    sizes = rng.integers(1, 20, 30)
    expected = fcluster(ward(means.repeat(sizes, axis=0)), 5, "maxclust")
    assert adjusted_rand_score(expected, merge_groups(means, sizes, 5)[0].repeat(sizes)) == 1


@pytest.mark.parametrize("seed", [*range(10), 62])  # in 62, half of a part's pairs are copies
def test_random_images_pass_and_the_result_is_independent_of_team_size(make_dataset, monkeypatch, seed):
    monkeypatch.setattr(embedding, "TILE_PIXELS", 7)
    rng = np.random.default_rng(seed)
    count = int(rng.integers(17, 50))
    k = int(rng.integers(1, 5))
    noise = rng.normal(size=(count, *rng.integers(2, 6, 2)))
    images = {
        0: noise * 10.0 ** rng.integers(-50, 50),
        1: noise + 1e9,
        2: noise[rng.integers(3, size=count)],  # copies
        3: noise * np.where(np.arange(count) == 5, 1e6, 1)[:, None, None],  # an outlier
        4: np.full(noise.shape, 7, np.uint8),
    }[seed % 5]
    case = WorkloadCase(
        "spectral",
        make_dataset(images, int(rng.integers(1, count))),
        k=k,
        bits=int(rng.integers(3)),
        part_size=int(rng.integers(k + 1, count)),
        threshold=("balanced", "published")[seed % 2],
        restarts=2,
    )
    answer = case.compute_answer("tuned", 1, seed)
    case.check(answer)
    case.check(case.compute_answer("reference", 2, seed))
    assert_identical(answer, case.compute_answer("tuned", 3, seed))


@pytest.mark.parametrize("options", ["noise=1,count=200", "noise=23"])
def test_planted_orientations_are_recovered(open_dataset, options):
    case = WorkloadCase("spectral", open_dataset(f"{PARTICLES},{options}", "images"))
    assert np.median([case.check(case.compute_answer(seed=seed)).recorded["ari"] for seed in range(3)]) >= 0.9


def test_oversized_bucket_is_split_into_parts(open_dataset, monkeypatch):
    part_sizes = []
    monkeypatch.setattr(
        base,
        "compute_embedding",
        lambda images, k: part_sizes.append(len(images)) or embedding.compute_embedding(images, k),
    )
    case = WorkloadCase("spectral", open_dataset(f"{PARTICLES},noise=23", "images"), threshold="published")
    recorded = case.check(case.compute_answer()).recorded
    assert recorded["largest_bucket"] > 950
    assert max(part_sizes) == recorded["largest_part"] <= 500
    assert recorded["ari"] >= 0.9


@pytest.mark.parametrize(
    ("count", "params", "message"),
    [
        (9, {"k": 9}, "less than the 9 images"),
        (32, {"bits": 3}, "nothing to cluster"),
        (32, {"part_size": 4}, "more than k"),
        (6000, {"part_size": 5}, "4,928 groups"),
    ],
)
def test_parameters_incompatible_with_the_data_are_rejected(make_dataset, count, params, message):
    with pytest.raises(InputError, match=message):
        WorkloadCase("spectral", make_dataset(np.ones((count, 3, 3))), **params)


def compute_unnormalised_embedding(images, k):
    affinity = embedding._compute_affinity(embedding._compute_squared_distances(images))
    return np.linalg.eigh(affinity).eigenvectors[:, : -k - 1 : -1].copy()


def compute_too_wide_affinity(squares, compute_affinity=embedding._compute_affinity):
    return compute_affinity(squares) ** 0.99


STEP_FAULTS = {
    "no normalisation": ("eigenvectors", "base.compute_embedding", compute_unnormalised_embedding),
    "the wrong vectors": (
        "eigenvectors",
        "base.compute_embedding",
        lambda images, k: embedding.compute_embedding(images, k + 1)[:, 1:].copy(),
    ),
    "another bandwidth": ("eigenvectors", "embedding._compute_affinity", compute_too_wide_affinity),
    "no k-means": (
        "k-means",
        "tuned.TunedSpectral.run_kmeans",
        lambda _, points, rng: np.arange(len(points)) % 3,
    ),
    "arbitrary merges": (
        "cheapest",
        "base.merge_groups",
        lambda means, sizes, k: merge_groups(means[::-1], sizes, k),
    ),
}
ANSWER_FAULTS = {
    "another seed": ("span-weighted sampling", lambda answer: {"seed": 1}),
    "no vectors": ("orthonormal", lambda answer: {"vectors": 0 * answer["vectors"]}),
    "one group": ("groups of its own", lambda answer: {"groups": 0 * answer["groups"]}),
    "a merge twice": ("cheapest", lambda answer: {"merges": answer["merges"][[0, 0, 2]]}),
    "labels out of order": ("group's cluster", lambda answer: {"labels": answer["labels"][::-1]}),
    "float32 means": ("means are off", lambda answer: {"means": answer["means"].astype(np.float32)}),
    "NaN distances": ("distance", lambda answer: {"distances": answer["distances"] * np.nan}),
}


@pytest.mark.parametrize("fault", STEP_FAULTS)
def test_check_rejects_a_faulty_step(case, monkeypatch, fault):
    message, name, step = STEP_FAULTS[fault]
    monkeypatch.setattr(f"workloads.spectral.{name}", step)
    with pytest.raises(Wrong, match=message):
        case.check(case.compute_answer())


@pytest.mark.parametrize("fault", ANSWER_FAULTS)
def test_check_rejects_a_corrupted_answer(case, fault):
    answer = case.compute_answer()
    message, corrupt = ANSWER_FAULTS[fault]
    case.check(answer)
    with pytest.raises(Wrong, match=message):
        case.check(answer | corrupt(answer))
