"""The tuned engines' initial centres."""

from collections import Counter
from itertools import permutations

import numpy as np
import pytest
from scipy.stats import chisquare

from tests.workloads.kmeans import helpers
from tests.workloads.kmeans.helpers import INITS, make_blobs, make_kmeans_case
from workloads.kmeans.algorithms import seeding
from workloads.kmeans.algorithms.random_draws import sample_weighted

POINTS = np.array([[0.0], [1], [3], [4], [7]])


def choose_starts(data, restarts, **params):
    engine = make_kmeans_case(data, **params).load_engine(team=2)
    return seeding.choose_initial_centers(
        engine.team, engine.scaling, engine.params, restarts, np.random.default_rng(0)
    )


def assert_distribution(probabilities, draws):
    counts = Counter(map(tuple, draws))
    assert counts.keys() <= probabilities.keys()
    expected = np.array(list(probabilities.values())) * len(draws)
    assert chisquare([counts[outcome] for outcome in probabilities], expected).pvalue > 1e-3


def test_random_starts_are_distinct_rows_and_equally_likely(make_dataset):
    probabilities = dict.fromkeys(permutations(POINTS.ravel(), 2), 1 / 20)
    assert_distribution(probabilities, choose_starts(make_dataset(POINTS), 2000, k=2, init="random")[..., 0])


def test_kmeans_plus_plus_draws_by_squared_distance_to_the_nearest_center(make_dataset):
    probabilities = {}
    for order in permutations(range(5), 3):
        probability = 1 / 5
        for drawn_count in (1, 2):
            costs = helpers.compute_squared_distances(POINTS, POINTS[list(order[:drawn_count])]).min(axis=1)
            probability *= costs[order[drawn_count]] / costs.sum()
        probabilities[tuple(POINTS[list(order), 0])] = probability
    assert_distribution(
        probabilities, choose_starts(make_dataset(POINTS, 2), 6000, k=3, init="k-means++")[..., 0]
    )


def test_several_rows_are_drawn_by_weight_without_replacement():
    costs = np.array([1, 0, 2, 3, 4], np.float32)
    probabilities = {
        (i, j): float(costs[i]) / 10 * float(costs[j]) / (10 - float(costs[i]))
        for i, j in permutations([0, 2, 3, 4], 2)
    }
    streams = np.random.default_rng(0).integers(2**64, size=10_000, dtype=np.uint64)
    samples = (sample_weighted(costs, 0, stream, 2) for stream in streams)
    assert_distribution(probabilities, [rows[keys.argsort()] for keys, rows in samples])


@pytest.mark.parametrize("steps", [1, 2, 5])
def test_kmeans_parallel_draws_2k_candidates_per_step_weighted_by_row_count(make_dataset, monkeypatch, steps):
    rows = make_blobs(0)
    cluster_candidates = seeding._cluster_candidates
    calls = []

    def record_call(data, indices, weights, *arguments):
        calls.append((indices, weights))
        return cluster_candidates(data, indices, weights, *arguments)

    monkeypatch.setattr(seeding, "_cluster_candidates", record_call)
    assert choose_starts(make_dataset(rows, 70), 3, k=4, init_steps=steps).shape == (3, 4, 3)
    assert len(calls) == 3
    for indices, weights in calls:
        assert len(set(indices)) == len(indices) == 1 + 8 * steps
        assert weights.tolist() == np.bincount(helpers.find_nearest(rows, rows[indices])).tolist()


@pytest.mark.parametrize("init", INITS[1:])
def test_weighted_starts_find_every_distant_group_however_small(make_dataset, init):
    groups = np.repeat(np.arange(5), [200, 50, 5, 2, 1])
    rows = 1e4 * np.eye(5)[groups] + np.random.default_rng(0).normal(size=(len(groups), 5))
    for start in choose_starts(make_dataset(rows), 20, k=5, init=init, init_steps=4):
        assert sorted(start.argmax(axis=1)) == [0, 1, 2, 3, 4]
