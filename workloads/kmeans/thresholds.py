"""The defaults of `tol` and `width`, which follow the data's scale so that its unit cannot change a fit."""

import numpy as np
from scipy.spatial.distance import pdist

from workloads.data.dataset import Dataset
from workloads.kmeans import KMeansParams

RELATIVE_TOL = 1e-4
RELATIVE_WIDTH = 0.01

SAMPLE_VALUES = 2**20
MIN_SAMPLE_ROWS = 16
MAX_SAMPLE_ROWS = 256
DISTANCE_QUANTILE = 0.1


class ScaledParams(KMeansParams):
    """Parameters whose `tol` and `width` are both set, in the data's units."""

    tol: float
    width: float

    def get_thresholds(self) -> dict[str, float]:
        """Return the values that the algorithm uses, for a result row."""
        if self.algorithm == "sampler":
            return {"tol": self.tol, "width": self.width}
        return {"tol": self.tol}


def apply_scale(params: KMeansParams, data: Dataset) -> ScaledParams:
    """Fill in an unset `tol` or `width` from the data's scale. Explicit values are kept."""
    values = dict(params)
    if params.tol is None or params.width is None:
        scale = estimate_scale(data)
        if params.tol is None:
            values["tol"] = RELATIVE_TOL * scale
        if params.width is None:
            values["width"] = RELATIVE_WIDTH * scale
    return ScaledParams.model_construct(**values)


def estimate_scale(data: Dataset) -> float:
    """Return a low quantile of the RMS difference between distinct rows of an evenly spaced sample.

    It is not the variance, which one outlier or distant cluster inflates enough to end a fit early.
    """
    feature_count = data.item_shape[0]
    row_count = data.count // data.copies  # so that every size of a weak-scaling case gets the same value
    sample_size = min(row_count, np.clip(SAMPLE_VALUES // feature_count, MIN_SAMPLE_ROWS, MAX_SAMPLE_ROWS))
    distances = pdist(data.take(np.linspace(0, row_count - 1, sample_size).astype(int)))
    if not distances.any():
        return float(data.maximum - data.minimum) or 1.0
    return float(np.quantile(distances[distances > 0], DISTANCE_QUANTILE) / np.sqrt(feature_count))
