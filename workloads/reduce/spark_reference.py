"""The Spark reference engine."""

from pyspark.ml.feature import PCA, Normalizer
from pyspark.ml.functions import vector_to_array

from workloads.contract import Values
from workloads.mllib import cached_vectors, get_executor_blas
from workloads.parallel.spark import SparkTeam
from workloads.reduce.classify import Reducer


class MLlibReducer(Reducer[SparkTeam]):
    """MLlib's PCA on a cached DataFrame. MLlib has neither classifier, so tasks apply scikit-learn's."""

    def load(self) -> None:
        self.vectors = raw_vectors = cached_vectors(self.team)
        if self.params.metric == "sam":
            normalised = Normalizer(inputCol="features", outputCol="unit").transform(raw_vectors)
            self.vectors = normalised.select(normalised["unit"].alias("features")).cache()
            self.vectors.count()
            raw_vectors.unpersist()

    def get_settings(self) -> Values:
        return {"blas": get_executor_blas(self.vectors)}

    def fit(self, seed: int) -> Values:
        model = PCA(k=self.params.dimensions, inputCol="features", outputCol="projection").fit(self.vectors)
        projected = model.transform(self.vectors)
        column = projected.select(vector_to_array(projected["projection"])).toArrow()[0]
        embedding = column.combine_chunks().flatten().to_numpy().reshape(self.data.count, -1)
        # MLlib projects without centring.
        return {"embedding": embedding - embedding.mean(axis=0), "axes": model.pc.toArray(), "seed": seed}
