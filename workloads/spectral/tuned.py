"""The tuned engines, built on the compiled span, k-means and distance kernels."""

from collections.abc import Iterator
from functools import reduce
from typing import cast

import numpy as np

from workloads.common.fixed_point import compute_scale
from workloads.common.image_kernels import compute_shard_distances
from workloads.data.dataset import Array, Dataset
from workloads.kmeans import KMeansParams
from workloads.kmeans.algorithms.kernels import find_nearest
from workloads.kmeans.algorithms.lloyd import run_lloyd
from workloads.kmeans.algorithms.seeding import choose_initial_centers
from workloads.kmeans.scaling import CoordinateScaling
from workloads.parallel.base import Shard
from workloads.span.tuned import TunedSpan
from workloads.spectral import KMEANS_MAX_ITER
from workloads.spectral.base import SerialTeam, SpectralEngine


class TunedSpectral(SpectralEngine):
    """Each part is clustered by one task on one thread, so the result is independent of team size."""

    span_engine_class = TunedSpan

    def run_kmeans(self, points: Array, rng: np.random.Generator) -> Array:
        k = self.params.k
        data = _InMemoryDataset(points)
        team = SerialTeam(cast(Dataset, data))
        scaling = CoordinateScaling(np.zeros(k), 0.5, compute_scale(np.ones(k), len(points)))
        kmeans_params = KMeansParams(k=k, init="k-means++")
        initial_centers = choose_initial_centers(team, scaling, kmeans_params, self.params.restarts, rng)
        fits = run_lloyd(team, scaling, initial_centers, KMEANS_MAX_ITER, 0.0, True)
        best_fit = reduce(lambda best, fit: fit if fit.is_better_than(best) else best, fits)
        return find_nearest(data.values, best_fit.centers, scaling, False)[0]

    @staticmethod
    def compute_mean_distances(means: Array, shard: Shard) -> Array:
        return compute_shard_distances(means, shard)


class _InMemoryDataset:
    """The part of the `Dataset` interface that the k-means algorithms use, over an array."""

    def __init__(self, values: Array) -> None:
        self.count = len(values)
        self.values = values.view()
        self.values.flags.writeable = False  # like a block, or numba would compile a second specialisation

    def pieces(self, start: int, stop: int) -> Iterator[tuple[int, Array]]:
        yield start, self.values[start:stop]

    def take(self, indices: Array) -> Array:
        return self.values.take(indices, axis=0)
