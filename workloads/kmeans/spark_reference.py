"""The MLlib k-means engine."""

from typing import Any

import numpy as np
from pyspark.ml.clustering import KMeans, KMeansModel
from pyspark.mllib.common import _py2java
from pyspark.mllib.linalg import DenseVector

from workloads.contract import Engine, Values
from workloads.kmeans.thresholds import ScaledParams, apply_scale
from workloads.mllib import cached_vectors, get_executor_blas
from workloads.parallel.spark import SparkTeam


class MLlibKMeans(Engine[ScaledParams, SparkTeam]):
    """MLlib's `KMeans` on a cached DataFrame. MLlib has no restarts, so they run in a loop."""

    def load(self) -> None:
        self.params = apply_scale(self.params, self.data)
        self.vectors = cached_vectors(self.team)
        if self.params.centers is not None:
            # Only the RDD-based API accepts initial centres. Its input is also cached in the JVM.
            rows = self.vectors.rdd.map(lambda row: DenseVector(row.features.toArray()))
            self.java_rows = _py2java(self.team.context, rows).cache()
            self.java_rows.count()

    def get_settings(self) -> dict[str, Any]:
        return {
            "init": self._choose_init_mode(),
            "solver": self._choose_solver(),
            "blas": get_executor_blas(self.vectors),
            "tol": self.params.tol,
        }

    def _choose_init_mode(self) -> str:
        return "k-means||" if self.params.init == "k-means++" else self.params.init

    def _choose_solver(self) -> str:
        return "row" if self.params.init == "file" else "block"

    def fit(self, seed: int) -> Values:
        if self.params.centers is not None:
            self.model, iterations = self._fit_from_centers(self.params.centers)
            best_restart = 0
        else:
            seeds = np.random.default_rng(seed).integers(2**31, size=self.params.restarts).tolist()
            models = [self._build_estimator(restart_seed).fit(self.vectors) for restart_seed in seeds]
            iterations = [model.summary.numIter for model in models]
            best_restart = int(np.argmin([model.summary.trainingCost for model in models]))
            self.model = models[best_restart]
            self.best_seed = seeds[best_restart]
        return {
            "centers": np.array(self.model.clusterCenters()),
            "iterations": np.array(iterations),
            "best": best_restart,
        }

    def _build_estimator(self, seed: int) -> KMeans:
        params = self.params
        return KMeans(
            k=params.k,
            initMode=self._choose_init_mode(),
            initSteps=params.init_steps,
            maxIter=params.max_iter,
            tol=params.tol,
            solver=self._choose_solver(),
            seed=seed,
        )

    def _fit_from_centers(self, centers: list[list[float]]) -> tuple[KMeansModel, list[int]]:
        params = self.params
        context = self.team.context
        jvm: Any = context._jvm
        rdd_api = jvm.org.apache.spark.mllib.clustering
        dataframe_api = jvm.org.apache.spark.ml.clustering
        initial_model = rdd_api.KMeansModel(_py2java(context, [DenseVector(center) for center in centers]))
        estimator = rdd_api.KMeans().setK(params.k).setMaxIterations(params.max_iter).setEpsilon(params.tol)
        fitted = estimator.setInitialModel(initial_model).run(self.java_rows.rdd())
        return KMeansModel(dataframe_api.KMeansModel("given", fitted)), [fitted.numIter()]

    def get_evidence(self) -> Values:
        # MLlib does not expose its initial centres, but a fit of zero iterations returns them.
        start = (
            self.params.centers
            or self._build_estimator(self.best_seed).setMaxIter(0).fit(self.vectors).clusterCenters()
        )
        return {"start": np.array(start), "keeps_empty_clusters": True}

    def predict(self, model: Values) -> Values:
        # `transform` is lazy, and `count` would optimise the prediction away, so collect every label.
        return {"labels": self.model.transform(self.vectors).select("prediction").toArrow()[0].to_numpy()}
