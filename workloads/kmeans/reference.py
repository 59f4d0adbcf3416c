"""The scikit-learn k-means engine."""

from typing import Any

import numpy as np
import sklearn
from scipy.spatial.distance import pdist, squareform
from sklearn.cluster import KMeans, kmeans_plusplus
from threadpoolctl import ThreadpoolController

from workloads.contract import Engine, Values
from workloads.data.dataset import Array
from workloads.kmeans.requirements import should_use_elkan
from workloads.kmeans.thresholds import ScaledParams, apply_scale
from workloads.parallel.base import Team

# A squared distance in float32 has an error of 1e-7 of the row's squared norm. The squared distance to the
# row's nearest neighbour must be at least this fraction of that norm.
MIN_RELATIVE_DISTANCE = 1e-5
# Squares in this range can be summed in float32 without underflow or overflow.
MIN_FLOAT32_SQUARE = 1e-20
MAX_FLOAT32_SQUARE = 1e24


class ScikitLearnKMeans(Engine[ScaledParams, Team]):
    """scikit-learn's `KMeans` on one machine."""

    def load(self) -> None:
        data = self.data
        self.params = apply_scale(self.params, data)
        self._threadpool_controller = ThreadpoolController()
        # The rows are centred, because a large offset would cancel the distances in float32.
        block_sums = [rows.sum(axis=0, dtype=float) for _, rows in data.pieces()]
        self.origin = np.sum(block_sums, axis=0) / data.count
        self.rows = np.empty((data.count, *data.item_shape), self._choose_dtype())
        scatter = 0.0
        for start, rows in data.pieces():
            centered = rows - self.origin
            self.rows[start : start + len(rows)] = centered
            scatter += np.vdot(centered, centered)
        # scikit-learn's `tol` bounds the sum of all squared centre shifts, in units of the mean variance. If
        # that sum is within our tol squared, so is each shift: it never stops before MLlib would.
        self.tol = min(self.params.tol**2 * self.rows.size / float(scatter), 1e12) if scatter else 0.0

    def _choose_dtype(self) -> str:
        """Return float32, unless it cannot represent the stored values or distinguish neighbouring rows."""
        data = self.data
        if not np.can_cast(data.dtype, np.float32) or (data.maximum - data.minimum) ** 2 > MAX_FLOAT32_SQUARE:
            return "float64"
        sample_size = np.clip(2**20 // len(self.origin), 16, 256)
        sample = data.take(np.linspace(0, data.count - 1, sample_size).astype(int)) - self.origin
        distances = squareform(pdist(sample, "sqeuclidean"))
        nearest_distances = distances.min(axis=1, where=distances > 0, initial=np.inf)
        min_distances = MIN_RELATIVE_DISTANCE * (sample**2).sum(axis=1) + MIN_FLOAT32_SQUARE
        return "float64" if (nearest_distances < min_distances).mean() > 0.25 else "float32"

    def get_settings(self) -> dict[str, Any]:
        return {
            "init": "k-means++" if self.params.init == "k-means||" else self.params.init,
            "solver": self._choose_solver(),
            "precision": self.rows.dtype.name,
            "tol": self.params.tol,
        }

    def get_evidence(self) -> Values:
        return {"precision": self.rows.dtype.name}

    def _choose_solver(self) -> str:
        return "elkan" if should_use_elkan(self.data, self.params) else "lloyd"

    def fit(self, seed: int) -> Values:
        params = self.params
        rng = np.random.RandomState(seed)
        iterations: list[int] = []
        with sklearn.config_context(assume_finite=True):
            starts = [self._choose_initial_centers(rng) for _ in range(params.restarts)]
        # Elkan's iterations would wake the BLAS threads, which then spin-wait on the cores that OpenMP needs.
        with (
            sklearn.config_context(assume_finite=True),
            self._threadpool_controller.limit(limits=1, user_api="blas"),
        ):
            # An explicit loop, because `n_init` would report only the best restart's iteration count.
            for restart, start in enumerate(starts):
                model = KMeans(
                    params.k,
                    init=start,
                    max_iter=params.max_iter,
                    tol=self.tol,
                    algorithm=self._choose_solver(),
                    copy_x=False,
                ).fit(self.rows)
                iterations.append(model.n_iter_)
                if restart == 0 or model.inertia_ < self.model.inertia_:
                    self.model: KMeans = model
                    best_restart = restart
        return {
            "centers": self.model.cluster_centers_ + self.origin,
            "start": np.array(params.centers) if params.centers else starts[best_restart] + self.origin,
            "iterations": np.array(iterations),
            "best": best_restart,
        }

    def _choose_initial_centers(self, rng: np.random.RandomState) -> Array:
        if self.params.centers is not None:
            return np.asarray(self.params.centers - self.origin)
        if self.params.init == "random":
            return self.rows[rng.choice(len(self.rows), self.params.k, replace=False)]
        return np.asarray(kmeans_plusplus(self.rows, self.params.k, random_state=rng)[0])

    def predict(self, model: Values) -> Values:
        with sklearn.config_context(assume_finite=True):
            return {"labels": self.model.predict(self.rows)}
