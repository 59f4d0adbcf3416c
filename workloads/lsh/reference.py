"""The reference engine, which also defines the steps of the tuned engines."""

from functools import partial

import numpy as np

from workloads.common.images import compute_distances, iter_images, sum_reconstructions
from workloads.contract import Engine, Values
from workloads.data.dataset import Array
from workloads.lsh import LshParams
from workloads.lsh.hashing import hash_images, iter_bucket_subsets
from workloads.parallel.base import Shard, Team
from workloads.span.reference import NumPySpan


class NumPyLsh(Engine[LshParams, Team]):
    """NumPy's spans and a float64 SVD of each image, with the images divided among the threads."""

    span_engine_class = NumPySpan

    def sum_denoised_images(self, shard: Shard) -> Array:
        """Return the sum of the shard's rank-truncated images, multiplied by `get_sum_scale()`."""
        sums = sum_reconstructions([self.params.rank], self.data.item_shape, iter_images(shard))
        return np.array(sums[-1])

    def get_sum_scale(self) -> float:
        """Return the fixed-point scale of `sum_denoised_images`."""
        return 1.0

    @staticmethod
    def compute_mean_distances(means: Array, shard: Shard) -> Array:
        """Return the Euclidean distances as images x means."""
        return compute_distances(means, iter_images(shard))

    def fit(self, seed: int) -> Values:
        model = hash_images(self.team, self.span_engine_class, self.params, seed)
        shard_sums = self.team.map(partial(self._sum_by_bucket, model["buckets"]))
        means = [
            sum(sums[bucket] for sums in shard_sums if bucket in sums) / self.get_sum_scale() / size
            for bucket, size in enumerate(np.bincount(model["buckets"]))
        ]
        return model | {"means": np.array(means)}

    def predict(self, model: Values) -> Values:
        distances = self.team.map(partial(self._predict_shard, model["buckets"], model["means"]))
        return {"distances": np.concatenate(distances)}

    def _sum_by_bucket(self, buckets: Array, shard: Shard) -> dict[int, Array]:
        return {
            bucket: self.sum_denoised_images(subset) for bucket, subset in iter_bucket_subsets(buckets, shard)
        }

    def _predict_shard(self, buckets: Array, means: Array, shard: Shard) -> Array:
        distances = np.empty(shard.count)
        for bucket, subset in iter_bucket_subsets(buckets, shard):
            bucket_distances = self.compute_mean_distances(means[bucket : bucket + 1], subset)
            distances[subset.indices - shard.start] = bucket_distances[:, 0]
        return distances
