"""The tuned denoising engine."""

from functools import partial

import numpy as np

from workloads.common.image_kernels import compute_image_scale, compute_shard_distances, sum_rank_layers
from workloads.contract import Engine, Values
from workloads.parallel.base import Team
from workloads.svd_denoise import DenoiseParams


class TunedDenoiser(Engine[DenoiseParams, Team]):
    """Factorises each image only up to the highest rank, and sums in fixed point."""

    def fit(self, seed: int) -> Values:
        data = self.data
        truncating_ranks = [rank for rank in self.params.ranks if rank < min(data.item_shape)]
        full_rank_count = len(self.params.ranks) - len(truncating_ranks)
        scale = compute_image_scale(data)
        sums = np.sum(self.team.map(partial(sum_rank_layers, truncating_ranks, scale)), axis=0)
        image_sum = sums[0]
        rank_sums = np.array([*sums[1:].cumsum(axis=0), *[image_sum] * full_rank_count])
        return {"mean": image_sum / scale / data.count, "rank_means": rank_sums / scale / data.count}

    def predict(self, model: Values) -> Values:
        distances = self.team.map(partial(compute_shard_distances, model["rank_means"]))
        return {"distances": np.concatenate(distances)}
