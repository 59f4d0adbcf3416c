"""The reference engine."""

import numpy as np
from sklearn.cluster import KMeans
from threadpoolctl import ThreadpoolController

from workloads.common.images import compute_distances, iter_images
from workloads.data.dataset import Array
from workloads.parallel.base import Shard
from workloads.span.reference import NumPySpan
from workloads.spectral import KMEANS_MAX_ITER
from workloads.spectral.base import SpectralEngine

_OPENMP = ThreadpoolController().select(user_api="openmp")


class ScikitLearnSpectral(SpectralEngine):
    """NumPy's spans and scikit-learn's k-means, with the parts divided among the threads."""

    span_engine_class = NumPySpan

    def run_kmeans(self, points: Array, rng: np.random.Generator) -> Array:
        seed = int(rng.integers(2**31))
        model = KMeans(
            self.params.k, n_init=self.params.restarts, max_iter=KMEANS_MAX_ITER, tol=0, random_state=seed
        )
        with _OPENMP.limit(limits=1):  # the team's threads already use all cores
            return np.asarray(model.fit_predict(points))

    @staticmethod
    def compute_mean_distances(means: Array, shard: Shard) -> Array:
        return compute_distances(means, iter_images(shard))
