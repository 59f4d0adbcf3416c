"""The plain PySpark denoising engine."""

from functools import partial

import numpy as np
from pyspark import StorageLevel

from workloads.common.images import compute_distances, iter_images, sum_reconstructions
from workloads.contract import Engine, Values
from workloads.parallel.spark import SparkTeam
from workloads.svd_denoise import DenoiseParams


class RDDDenoiser(Engine[DenoiseParams, SparkTeam]):
    """A full NumPy SVD of each image in a cached RDD."""

    def load(self) -> None:
        self.images = self.team.partitions().flatMap(iter_images).persist(StorageLevel.MEMORY_AND_DISK)
        self.images.count()

    def fit(self, seed: int) -> Values:
        sum_images = partial(sum_reconstructions, self.params.ranks, self.data.item_shape)
        sums = self.images.mapPartitions(lambda images: [sum_images(images)]).reduce(np.add)
        means = sums / self.data.count
        return {"mean": means[0], "rank_means": means[1:]}

    def predict(self, model: Values) -> Values:
        measure_images = partial(compute_distances, model["rank_means"])
        distances = self.images.mapPartitions(lambda images: [measure_images(images)]).collect()
        return {"distances": np.concatenate(distances)}
