"""The check of the SVD denoising workload."""

from collections.abc import Iterator, Mapping

import numpy as np
from numpy.linalg import norm
from threadpoolctl import threadpool_limits

from workloads.contract import Findings, Judge, Values, Wrong, require_array
from workloads.data.dataset import Array
from workloads.svd_denoise import DenoiseParams

# A mean may differ from the oracle's by the largest of these, in the Frobenius norm.
TRUNCATION_RTOL = 1e-3  # relative to the truncation error at its rank
MEAN_RTOL = 1e-9  # relative to the plain mean
IMAGE_RTOL = 1e-13  # relative to the largest image; it matters only if the images cancel to a zero mean


class DenoiseJudge(Judge[DenoiseParams]):
    """Compares the means and distances with those from a full float64 SVD of every image."""

    def oracle(self) -> dict[str, Array]:
        # If a rank falls among equal singular values, LAPACK's choice of vectors varies with its thread
        # count. The engines factorise each image on one thread.
        with threadpool_limits(limits=1, user_api="blas"):
            return self._compute_oracle()

    def _compute_oracle(self) -> dict[str, Array]:
        ranks = self.params.ranks
        image_count = self.data.count
        mean = np.zeros(self.data.item_shape)
        rank_means = np.zeros((len(ranks), *self.data.item_shape))
        max_norm = 0.0
        for image in self._iter_images():
            u, s, vt = np.linalg.svd(image, full_matrices=False)
            mean += image / image_count
            max_norm = max(max_norm, float(norm(s)))
            for rank_mean, k in zip(rank_means, ranks, strict=True):
                rank_mean += u[:, :k] @ (s[:k, None] / image_count * vt[:k])
        distances = np.array([norm(rank_means - image, axis=(1, 2)) for image in self._iter_images()])
        return {"mean": mean, "rank_means": rank_means, "distances": distances, "largest": np.array(max_norm)}

    def _iter_images(self) -> Iterator[Array]:
        return (image.astype(np.float64) for _, images in self.data.pieces() for image in images)

    def check(self, answer: Values, oracle: Mapping[str, Array]) -> Findings:
        mean, rank_means, distances = (
            require_array(answer, name, oracle[name].shape) for name in ("mean", "rank_means", "distances")
        )
        min_tolerance = max(MEAN_RTOL * norm(oracle["mean"]), IMAGE_RTOL * oracle["largest"])
        error = norm(mean - oracle["mean"])
        if not error <= min_tolerance:  # negated, so that NaN fails
            raise Wrong(f"the plain mean is off by {error:.3g}, and {min_tolerance:.3g} is allowed")
        recorded = {}
        outputs = {"mean.npy": mean}
        for index, rank in enumerate(self.params.ranks):
            expected_mean = oracle["rank_means"][index]
            tolerance = max(TRUNCATION_RTOL * norm(oracle["mean"] - expected_mean), min_tolerance)
            error = norm(rank_means[index] - expected_mean)
            if not error <= tolerance:
                raise Wrong(f"the mean at rank {rank} is off by {error:.3g}, and {tolerance:.3g} is allowed")
            # By the triangle inequality, a distance can differ by no more than the two means do.
            expected_distances = oracle["distances"][:, index]
            if not np.allclose(
                distances[:, index], expected_distances, rtol=1e-9, atol=error + min_tolerance
            ):
                raise Wrong(f"the images' distances to the mean at rank {rank} are incorrect")
            recorded[f"error_rank{rank}"] = float(norm(mean - rank_means[index]))
            outputs[f"mean_rank{rank}.npy"] = rank_means[index]
        return Findings(recorded, outputs)
