"""The steps that all spectral engines share."""

from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from math import ceil
from typing import NamedTuple

import numpy as np

from workloads.contract import Engine, Values
from workloads.data.dataset import Array, Dataset
from workloads.lsh.hashing import ShardSubset, hash_images
from workloads.parallel.base import R, Shard, Team
from workloads.span.reference import NumPySpan
from workloads.spectral import SpectralParams
from workloads.spectral.embedding import compute_embedding
from workloads.spectral.ward import merge_groups


class SerialTeam(Team):
    """One shard in the calling thread, so that a task can call code that requires a team."""

    def __init__(self, data: Dataset) -> None:
        super().__init__(data, 1)
        self._shard = Shard(data, 0, data.count)

    def map(self, task: Callable[[Shard], R]) -> list[R]:
        return [task(self._shard)]


class PartResult(NamedTuple):
    """The clustering of one part."""

    vectors: Array  # the embedding, as images x k
    groups: Array  # each image's group, numbered from 0 within the part
    sums: Array  # the sum of each group's images


class SpectralEngine(Engine[SpectralParams, Team]):
    """Base class of the spectral engines, which supply the span engine, k-means and the distances."""

    span_engine_class: type[NumPySpan]

    @abstractmethod
    def run_kmeans(self, points: Array, rng: np.random.Generator) -> Array:
        """Return the labels of the best restart. The points have unit length."""

    @staticmethod
    @abstractmethod
    def compute_mean_distances(means: Array, shard: Shard) -> Array:
        """Return the Euclidean distances as images x means."""

    def load(self) -> None:
        # Every task preloads all of the images, because a part may contain any of them.
        self.team.map(lambda shard: SerialTeam(shard.data).preload_data())

    def fit(self, seed: int) -> Values:
        k = self.params.k
        model = hash_images(self.team, self.span_engine_class, self.params, seed)
        parts = _split_buckets(model["buckets"], self.params.part_size)
        results = _map_parts(self.team, partial(self._cluster_part, seed), parts)
        vectors = np.empty((self.data.count, k))
        groups = np.empty(self.data.count, np.int64)
        group_sums: list[Array] = []
        for part, result in zip(parts, results, strict=True):
            vectors[part] = result.vectors
            groups[part] = len(group_sums) + result.groups
            group_sums.extend(result.sums)
        sums = np.array(group_sums)
        sizes = np.bincount(groups)
        clusters, merges = merge_groups(sums / sizes[:, None], sizes, k)
        means = [
            sums[clusters == cluster].sum(axis=0) / sizes[clusters == cluster].sum() for cluster in range(k)
        ]
        return model | {
            "vectors": vectors,
            "groups": groups,
            "merges": merges,
            "labels": clusters[groups],
            "means": np.reshape(means, (k, *self.data.item_shape)),
        }

    def predict(self, model: Values) -> Values:
        distances = self.team.map(partial(self.compute_mean_distances, model["means"]))
        return {"distances": np.concatenate(distances)}

    def _cluster_part(self, seed: int, part_index: int, part: Array) -> PartResult:
        k = self.params.k
        subset = ShardSubset(self.data, 0, self.data.count, indices=part)
        images = np.array([image.ravel() for _, image in subset.pieces()])
        if len(part) <= k:
            return PartResult(np.zeros((len(part), k)), np.arange(len(part)), images.astype(np.float64))
        vectors = compute_embedding(images, k)
        points = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
        rng = np.random.default_rng([seed, part_index + 1])  # [seed, 0] is the stream of the hash
        groups = self.run_kmeans(points, rng)
        sums = [images[groups == group].sum(axis=0, dtype=np.float64) for group in range(k)]
        return PartResult(vectors, groups, np.array(sums))


def _split_buckets(buckets: Array, max_size: int) -> list[Array]:
    """Return each part's image indices. A bucket is split evenly into as few parts as `max_size` allows."""
    bucket_indices = np.split(np.argsort(buckets, kind="stable"), np.bincount(buckets).cumsum()[:-1])
    return [
        part for indices in bucket_indices for part in np.array_split(indices, ceil(len(indices) / max_size))
    ]


def _map_parts(team: Team, task: Callable[[int, Array], R], parts: list[Array]) -> list[R]:
    """Run `task(index, part)` for all parts in one job.

    Parts are assigned largest first to the least loaded shard. Every worker has every block, so any
    shard's task can process any part.
    """
    shard_starts = [shard.start for shard in Shard.split_dataset(team.data, team.size)]
    assignments: dict[int, list[int]] = {start: [] for start in shard_starts}
    loads = dict.fromkeys(shard_starts, 0)
    for index in sorted(range(len(parts)), key=lambda index: -len(parts[index])):
        start = min(shard_starts, key=loads.__getitem__)
        assignments[start].append(index)
        loads[start] += len(parts[index]) ** 2
    shard_results = team.map(
        lambda shard: {index: task(index, parts[index]) for index in assignments[shard.start]}
    )
    results = {index: result for shard_result in shard_results for index, result in shard_result.items()}
    return [results[index] for index in range(len(parts))]
