"""The MLlib span engine."""

import numpy as np
from pyspark.ml.feature import VectorSlicer
from pyspark.ml.functions import vector_to_array
from pyspark.ml.stat import Summarizer

from workloads.contract import Engine, Values
from workloads.mllib import cached_vectors
from workloads.parallel.spark import SparkTeam
from workloads.span import SpanParams
from workloads.span.reference import rank_spans


class MLlibSpan(Engine[SpanParams, SparkTeam]):
    """MLlib's `Summarizer` on a cached DataFrame."""

    def load(self) -> None:
        self.vectors = cached_vectors(self.team)

    def fit(self, seed: int) -> Values:
        summary = Summarizer.metrics("min", "max").summary(self.vectors["features"])
        extrema = self.vectors.select(summary).collect()[0][0]
        minima, maxima = (
            vector.toArray().astype(self.data.dtype).reshape(self.data.item_shape) for vector in extrema
        )
        return rank_spans(minima, maxima, self.params.top)

    def predict(self, model: Values) -> Values:
        slicer = VectorSlicer(inputCol="features", outputCol="top", indices=model["top"].tolist())
        sliced = slicer.transform(self.vectors)
        values = sliced.select(vector_to_array(sliced["top"])).toArrow()[0].combine_chunks().flatten()
        return {"values": np.asarray(values).astype(self.data.dtype).reshape(self.data.count, -1)}
