"""The reduce check: the embedding against its method's definition, and the classes against the embedding."""

from collections.abc import Mapping

import numpy as np

from workloads.contract import Findings, Judge, Values, Wrong, require_array
from workloads.data.dataset import Array, Dataset
from workloads.reduce import ReduceParams
from workloads.reduce.check.base import MethodCheck
from workloads.reduce.check.classes import check_classes
from workloads.reduce.check.eigenmaps import EigenmapsCheck
from workloads.reduce.check.isomap import IsomapCheck
from workloads.reduce.check.lle import LLECheck
from workloads.reduce.check.nlm import NLMCheck
from workloads.reduce.check.pca import PCACheck

METHOD_CHECKS: dict[str, type[MethodCheck]] = {
    "pca": PCACheck,
    "nlm": NLMCheck,
    "isomap": IsomapCheck,
    "lle": LLECheck,
    "eigenmaps": EigenmapsCheck,
}


class ReduceJudge(Judge[ReduceParams]):
    """Runs the method's `MethodCheck`, then checks and scores the predicted classes."""

    def __init__(self, data: Dataset, params: ReduceParams) -> None:
        super().__init__(data, params)
        self._method_check = METHOD_CHECKS[params.method](data, params)

    def oracle(self) -> dict[str, Array]:
        return self._method_check.oracle()

    def check(self, answer: Values, oracle: Mapping[str, Array]) -> Findings:
        embedding = require_array(answer, "embedding", (self.data.count, self.params.dimensions))
        if non_finite_count := np.count_nonzero(~np.isfinite(embedding).all(axis=1)):
            raise Wrong(f"{non_finite_count:,} items have non-finite coordinates in the embedding")
        recorded = self._method_check.check(embedding, answer, oracle)
        scores, outputs = check_classes(self.data, self.params, embedding, answer)
        # For a scene, each axis becomes a map.
        axis_maps = np.stack([self.data.on_grid(axis) for axis in embedding.T], axis=-1)
        return Findings(scores | recorded, {"embedding.npy": axis_maps, **outputs})
