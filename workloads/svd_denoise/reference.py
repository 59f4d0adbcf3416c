"""The NumPy denoising engine."""

from functools import partial

import numpy as np

from workloads.common.images import compute_distances, iter_images, sum_reconstructions
from workloads.contract import Engine, Values
from workloads.parallel.base import Team
from workloads.svd_denoise import DenoiseParams


class NumPyDenoiser(Engine[DenoiseParams, Team]):
    """A full float64 SVD of each image. One image for each thread is faster than a multithreaded SVD."""

    def fit(self, seed: int) -> Values:
        sum_images = partial(sum_reconstructions, self.params.ranks, self.data.item_shape)
        means = np.sum(self.team.map(lambda shard: sum_images(iter_images(shard))), axis=0) / self.data.count
        return {"mean": means[0], "rank_means": means[1:]}

    def predict(self, model: Values) -> Values:
        distances = self.team.map(lambda shard: compute_distances(model["rank_means"], iter_images(shard)))
        return {"distances": np.concatenate(distances)}
