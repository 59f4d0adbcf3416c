"""The single-machine reference engine: scikit-learn, with its faster exact solvers."""

import numpy as np
import sklearn
from scipy.sparse import csr_array
from sklearn.decomposition import PCA
from sklearn.manifold import Isomap, LocallyLinearEmbedding, spectral_embedding
from sklearn.neighbors import NearestNeighbors, sort_graph_by_row_values

from workloads.contract import Values
from workloads.parallel.base import Team
from workloads.reduce.classify import Reducer
from workloads.reduce.graph import build_connected_graph, compute_heat_weights, compute_length_scale
from workloads.reduce.points import load_centred_points


class ScikitLearnReducer(Reducer[Team]):
    """PCA, Isomap, LLE and Laplacian eigenmaps from scikit-learn."""

    def load(self) -> None:
        self.points = load_centred_points(self.data, self.params.metric)

    def get_settings(self) -> Values:
        """scikit-learn's Isomap has no landmark option: every item is a landmark."""
        return {"landmarks": self.data.count} if self.params.method == "isomap" else {}

    def fit(self, seed: int) -> Values:
        fit_method = {
            "pca": self._fit_pca,
            "isomap": self._fit_isomap,
            "lle": self._fit_lle,
            "eigenmaps": self._fit_eigenmaps,
        }[self.params.method]
        with sklearn.config_context(assume_finite=True):
            return fit_method(seed) | {"seed": seed}

    def get_evidence(self) -> Values:
        if self.params.method != "lle":
            return {}
        # LocallyLinearEmbedding does not keep its neighbours, so its query is repeated here.
        search = NearestNeighbors(n_neighbors=self.params.neighbors + 1, n_jobs=self.team.size)
        return {"neighbours": search.fit(self.points).kneighbors(self.points, return_distance=False)[:, 1:]}

    def _build_graph(self) -> tuple[csr_array, Values]:
        search = NearestNeighbors(n_neighbors=self.params.neighbors, n_jobs=self.team.size)
        neighbours = search.fit(self.points).kneighbors(return_distance=False)
        graph, bridges = build_connected_graph(self.points, neighbours, self.params.metric)
        return graph, {"neighbours": neighbours, "bridges": bridges}

    def _fit_pca(self, seed: int) -> Values:
        item_count, feature_count = self.points.shape
        solver = "covariance_eigh" if item_count >= feature_count else "full"
        model = PCA(self.params.dimensions, svd_solver=solver)
        return {"embedding": model.fit_transform(self.points), "axes": model.components_.T}

    def _fit_isomap(self, seed: int) -> Values:
        # The graph is precomputed, because Isomap has no spectral-angle metric. The radius keeps every edge.
        graph, model = self._build_graph()
        length_scale = compute_length_scale(graph)
        graph = graph / length_scale
        isomap = Isomap(
            n_neighbors=None,
            radius=2 * graph.data.max(),
            n_components=self.params.dimensions,
            metric="precomputed",
            eigen_solver="arpack",
            path_method="D",
        )
        graph = sort_graph_by_row_values(graph, warn_when_not_sorted=False)
        embedding = length_scale * isomap.fit_transform(graph)
        return model | {"embedding": embedding, "landmarks": np.arange(self.data.count)}

    def _fit_lle(self, seed: int) -> Values:
        lle = LocallyLinearEmbedding(
            n_neighbors=self.params.neighbors,
            n_components=self.params.dimensions,
            eigen_solver="arpack",
            random_state=seed,
            n_jobs=self.team.size,
        )
        try:
            return {"embedding": lle.fit_transform(self.points)}
        except ValueError:  # ARPACK failed on an exactly singular matrix; scikit-learn recommends "dense"
            return {"embedding": lle.set_params(eigen_solver="dense").fit_transform(self.points)}

    def _fit_eigenmaps(self, seed: int) -> Values:
        graph, model = self._build_graph()
        embedding = spectral_embedding(
            compute_heat_weights(graph),
            n_components=self.params.dimensions,
            eigen_solver="arpack",
            random_state=seed,
        )
        return model | {"embedding": embedding}
