"""The check of principal component analysis."""

from collections.abc import Iterator

import numpy as np

from workloads.contract import Values, Wrong, require_array
from workloads.data.dataset import Array
from workloads.reduce.check.base import MethodCheck, Oracle, require_eigenvectors

RELATIVE_TOLERANCE = 1e-6  # of each variance
TOLERANCE_FLOOR = 1e-11  # of the largest variance
PROJECTION_TOLERANCE = 1e-6  # of the largest standard deviation


class PCACheck(MethodCheck):
    """The axes must be the covariance's leading eigenvectors, and the embedding the projection onto them."""

    def oracle(self) -> dict[str, Array]:
        count = self.data.count
        mean = np.sum([rows.sum(axis=0) for rows in self._iter_shifted_blocks()], axis=0) / count
        covariance = np.zeros((len(mean), len(mean)))
        for rows in self._iter_shifted_blocks():
            covariance += (rows - mean).T @ (rows - mean) / count
        variances, axes = np.linalg.eigh(covariance)
        leading = slice(-1, -1 - self.params.dimensions, -1)
        return {
            "mean": mean,
            "covariance": covariance,
            "variances": variances[leading],
            "axes": axes[:, leading],
        }

    def check(self, embedding: Array, answer: Values, oracle: Oracle) -> dict[str, float]:
        axes = require_array(answer, "axes", oracle["axes"].shape)
        variances = oracle["variances"]
        tolerance = RELATIVE_TOLERANCE * variances + TOLERANCE_FLOOR * variances[0]
        require_eigenvectors(axes, oracle["covariance"] @ axes, variances, tolerance, "the covariance")
        projected = np.vstack([(rows - oracle["mean"]) @ axes for rows in self._iter_shifted_blocks()])
        if not np.abs(embedding - projected).max() <= PROJECTION_TOLERANCE * variances[0] ** 0.5:
            raise Wrong("the embedding is not the items' projection on the axes")
        return {"variance_kept": float(variances.sum() / oracle["covariance"].trace())}

    def _iter_shifted_blocks(self) -> Iterator[Array]:
        """Subtract the first item, because a mean far from zero would cancel the digits being checked."""
        first_item = next(self.iter_blocks())[0].copy()
        return (rows - first_item for rows in self.iter_blocks())
