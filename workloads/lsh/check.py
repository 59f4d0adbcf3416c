"""The lsh check: the buckets, and their means against a float64 SVD of every image.

Each seed gives different buckets, and an SVD of every image for every run would take longer than the sweep.
So the oracle stores a few random projections of each denoised image. Their means are the projections of
the bucket's mean, and the root mean square of an error's projections estimates its Frobenius norm.
"""

from collections.abc import Iterator, Mapping

import numpy as np
from numpy.linalg import norm
from threadpoolctl import threadpool_limits

from workloads.contract import Findings, Judge, Values, Wrong, require_array
from workloads.data.dataset import Array, Dataset
from workloads.lsh import LshParams
from workloads.lsh.hash_check import check_hash, compute_exact_spans
from workloads.lsh.requirements import PROJECTION_COUNT

# Relative to the largest image norm. The tuned engines' relative error on each image is below 1e-10.
RELATIVE_TOLERANCE = 1e-9


def iter_flat_images(data: Dataset) -> Iterator[Array]:
    """Yield each image as a float64 vector."""
    return (image.astype(np.float64).ravel() for _, images in data.pieces() for image in images)


class LshJudge(Judge[LshParams]):
    """Checks the hash, each bucket's mean, and each image's distance to that mean."""

    def oracle(self) -> dict[str, Array]:
        shape = self.data.item_shape
        rank = self.params.rank
        probes = np.random.default_rng(0).standard_normal((np.prod(shape), PROJECTION_COUNT))
        projections = []
        max_norm = 0.0
        # One thread, as in the engines: for equal singular values, LAPACK's result depends on the count.
        with threadpool_limits(limits=1, user_api="blas"):
            for image in iter_flat_images(self.data):
                u, s, vt = np.linalg.svd(image.reshape(shape), full_matrices=False)
                projections.append((u[:, :rank] @ (s[:rank, None] * vt[:rank])).ravel() @ probes)
                max_norm = max(max_norm, float(norm(s)))
        return {
            "spans": compute_exact_spans(self.data),
            "probes": probes,
            "projections": np.array(projections),
            "largest": np.array(max_norm),
        }

    def check(self, answer: Values, oracle: Mapping[str, Array]) -> Findings:
        hash_findings = check_hash(self.data, self.params, answer, oracle["spans"])
        buckets = answer["buckets"]
        means = require_array(answer, "means", (hash_findings.recorded["buckets"], *self.data.item_shape))
        flat_means = means.reshape(len(means), -1)
        tolerance = RELATIVE_TOLERANCE * oracle["largest"]
        for bucket, projection in enumerate(flat_means @ oracle["probes"]):
            expected_projection = oracle["projections"][buckets == bucket].mean(axis=0)
            error = norm(projection - expected_projection) / PROJECTION_COUNT**0.5
            if not error <= tolerance:
                raise Wrong(f"the mean of bucket {bucket} is off by about {error:.3g}")
        distances = require_array(answer, "distances", (self.data.count,))
        expected_distances = [
            norm(image - flat_means[bucket])
            for image, bucket in zip(iter_flat_images(self.data), buckets, strict=True)
        ]
        error = np.abs(distances - expected_distances).max()
        if not error <= tolerance:
            raise Wrong(f"a distance to a bucket's mean is off by {error:.3g}")
        return Findings(
            hash_findings.recorded | {"mean_distance": float(distances.mean())},
            {**hash_findings.outputs, "bucket_means.npy": means},
            hash_findings.details,
        )
