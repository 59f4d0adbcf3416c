"""The check of nonlinear mapping."""

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.metrics import euclidean_distances

from workloads.contract import Values, Wrong
from workloads.data.dataset import Array
from workloads.reduce.check.base import MethodCheck, Oracle
from workloads.reduce.check.pca import PCACheck

SAMPLE_SIZE = 1000  # items whose distances to all other items are computed
# As a fraction of the stress. On real scenes it is up to 0.003 after 100 iterations, and 0.06 or more at PCA.
MAX_STEP_GAIN = 0.01
STRESS_TOLERANCE = 1e-12


class NLMCheck(MethodCheck):
    """The solution is not unique, so it must have at most PCA's stress and be close to a stationary point."""

    def oracle(self) -> dict[str, Array]:
        axes = PCACheck(self.data, self.params).oracle()["axes"]
        return {"start_stress": np.array(self._compute_stress(self.points @ axes)[0])}

    def check(self, embedding: Array, answer: Values, oracle: Oracle) -> dict[str, float]:
        stress, gain = self._compute_stress(embedding)
        initial_stress = float(oracle["start_stress"])
        if not stress <= initial_stress + STRESS_TOLERANCE:
            raise Wrong(f"the stress is {stress:.3g}, above the {initial_stress:.3g} of the initial PCA")
        if not gain <= MAX_STEP_GAIN * stress + STRESS_TOLERANCE:
            raise Wrong(
                f"the mapping has not converged: one more step cuts its stress by {gain / stress:.1%}"
            )
        return {"stress": stress, "start_stress": initial_stress}

    def _compute_stress(self, embedding: Array) -> tuple[float, float]:
        """Return the normalised stress, and a lower bound on its decrease in one Guttman step.

        The bound assumes that each sampled item moves while all other items are fixed.
        """
        count = self.data.count
        sample = np.random.default_rng(0).permutation(count)[:SAMPLE_SIZE]
        error = gain = total = 0.0
        for batch in np.array_split(sample, len(sample) // 64 + 1):
            targets = self.apply_metric(euclidean_distances(self.points[batch], self.points))
            targets[np.arange(len(batch)), batch] = 0
            distances = cdist(embedding[batch], embedding)
            relative_errors = np.divide(
                targets - distances,
                distances,
                out=np.zeros_like(distances),
                where=distances > 1e-9 * targets.max(),
            )
            steps = relative_errors.sum(axis=1)[:, None] * embedding[batch] - relative_errors @ embedding
            error += np.sum((targets - distances) ** 2)
            gain += np.sum(steps**2) / count
            total += np.sum(targets**2)
        return float(error / total), float(gain / total)
