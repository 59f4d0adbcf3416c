"""The tuned engines."""

import numpy as np

from workloads.common.image_kernels import compute_image_scale, compute_shard_distances, sum_rank_layers
from workloads.data.dataset import Array
from workloads.lsh.reference import NumPyLsh
from workloads.parallel.base import Shard
from workloads.span.tuned import TunedSpan


class TunedLsh(NumPyLsh):
    """The reference steps on compiled kernels. Fixed-point sums make the result independent of team size."""

    span_engine_class = TunedSpan

    def sum_denoised_images(self, shard: Shard) -> Array:
        truncated_ranks = [self.params.rank] if self.params.rank < min(self.data.item_shape) else []
        return np.array(sum_rank_layers(truncated_ranks, self.get_sum_scale(), shard)[-1])

    def get_sum_scale(self) -> float:
        return compute_image_scale(self.data)

    @staticmethod
    def compute_mean_distances(means: Array, shard: Shard) -> Array:
        return compute_shard_distances(means, shard)
