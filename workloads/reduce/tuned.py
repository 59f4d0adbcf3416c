"""The tuned engines, which dispatch to `methods`."""

from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController

from workloads.contract import Values
from workloads.data.dataset import Array
from workloads.parallel.base import Team
from workloads.reduce.classify import Classifier, Reducer
from workloads.reduce.graph import build_connected_graph, compute_heat_weights
from workloads.reduce.methods import eigenmaps, isomap, lle, nlm, pca
from workloads.reduce.nearest import NeighbourIndex
from workloads.reduce.points import load_centred_points

_get_threadpool_controller = cache(ThreadpoolController)


class TunedReducer(Reducer[Team]):
    """All five methods. Only PCA works shard by shard, so only PCA also runs on Spark."""

    def load(self) -> None:
        self.transform = pca.fit_point_transform(self.team, self.params.metric)
        if self.params.method != "pca":
            self.points = load_centred_points(self.data, self.params.metric)

    def get_settings(self) -> Values:
        if self.params.method == "isomap":
            return {"landmarks": self.params.get_landmark_count(self.data.count)}
        return {}

    def fit(self, seed: int) -> Values:
        # BLAS rounding depends on its thread count, and the result must not.
        with _get_threadpool_controller().limit(limits=1, user_api="blas"):
            return self._fit_method(seed) | {"seed": seed}

    def train_nearest_neighbour(self, embedding: Array, train: Array, labels: Array) -> Classifier:
        index = NeighbourIndex(embedding, train)
        return lambda items: labels[index.find_neighbours(items, 1)[:, 0]]

    def _fit_method(self, seed: int) -> Values:
        params = self.params
        rng = np.random.default_rng([seed, 1])  # `default_rng(seed)` is the stream of the train/test split
        if params.has_graph:
            neighbours = self._find_neighbours()
            return {"neighbours": neighbours} | self._fit_graph_method(neighbours, rng)
        pca_model = pca.compute_embedding(self.team, self.transform, params.dimensions)
        if params.method == "nlm":
            embedding = nlm.compute_embedding(self.team, self.points, pca_model["embedding"], params, rng)
            return {"embedding": embedding}
        return pca_model

    def _find_neighbours(self) -> Array:
        k = self.params.neighbors
        index = NeighbourIndex(self.points, np.arange(self.data.count))
        return np.concatenate(
            self.team.map(lambda shard: index.find_neighbours(np.arange(shard.start, shard.stop), k))
        )

    def _fit_graph_method(self, neighbours: Array, rng: np.random.Generator) -> Values:
        params = self.params
        if params.method == "lle":
            return {"embedding": lle.compute_embedding(self.team, self.points, neighbours, params.dimensions)}
        graph, bridges = build_connected_graph(self.points, neighbours, params.metric)
        if params.method == "eigenmaps":
            embedding = eigenmaps.compute_embedding(compute_heat_weights(graph), params.dimensions)
            return {"embedding": embedding, "bridges": bridges}
        count = self.data.count
        landmarks = np.sort(rng.choice(count, params.get_landmark_count(count), replace=False))
        embedding = isomap.compute_embedding(self.team, graph, landmarks, params.dimensions)
        return {"embedding": embedding, "bridges": bridges, "landmarks": landmarks}
