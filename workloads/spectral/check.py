"""The spectral check: each step against its definition, given the engine's result of the previous step.

Eigenvectors, k-means and tied merges each have several correct results, so none is compared with a reference.
"""

from collections.abc import Iterator, Mapping
from math import ceil

import numpy as np
from numpy.linalg import norm
from scipy.linalg import eigvalsh
from scipy.sparse.csgraph import laplacian
from scipy.spatial.distance import cdist, squareform
from sklearn.metrics.pairwise import euclidean_distances

from workloads.common.cluster_scores import score_clusters
from workloads.contract import LABEL_MAP_FILE, Findings, Judge, Values, Wrong, require_array
from workloads.data.dataset import Array
from workloads.lsh.check import iter_flat_images
from workloads.lsh.hash_check import check_hash, compute_exact_spans
from workloads.spectral import MAX_DISTANCE_IN_BANDWIDTHS, SpectralParams
from workloads.spectral.requirements import TILE_PIXELS

EIGENVECTOR_TOLERANCE = 1e-9  # the normalised affinity matrix has norm 1
TIE_TOLERANCE = 1e-7  # of a distance: the square root of the rounding error in a difference of squares
MEAN_TOLERANCE = 1e-12  # relative to the largest possible norm of an image


class SpectralJudge(Judge[SpectralParams]):
    """Checks the hash, each part's eigenvectors and groups, the merges, the means and the distances."""

    def oracle(self) -> dict[str, Array]:
        return {"spans": compute_exact_spans(self.data)}

    def check(self, answer: Values, oracle: Mapping[str, Array]) -> Findings:
        data = self.data
        k = self.params.k
        hash_findings = check_hash(data, self.params, answer, oracle["spans"])
        parts = list(self._iter_parts(answer["buckets"]))
        group_means = self._check_parts(parts, answer)
        tolerance = MEAN_TOLERANCE * max(-data.minimum, data.maximum) * group_means.shape[1] ** 0.5
        merges = require_array(answer, "merges", (len(group_means) - k, 2))
        clusters, expected_means = _replay_merges(
            merges, group_means, np.bincount(answer["groups"]), tolerance
        )
        labels = require_array(answer, "labels", (data.count,))
        means = require_array(answer, "means", (k, *data.item_shape))
        if mismatch_count := np.count_nonzero(labels != clusters[answer["groups"]]):
            raise Wrong(f"{mismatch_count} of {data.count} images are not in their group's cluster")
        mean_error = norm(means.reshape(k, -1) - expected_means)
        if not mean_error <= tolerance:
            raise Wrong(f"the clusters' means are off by {mean_error:.3g}")
        expected_distances = [norm(expected_means - image, axis=1) for image in iter_flat_images(data)]
        distance_error = np.abs(
            require_array(answer, "distances", (data.count, k)) - expected_distances
        ).max()
        if not distance_error <= 2 * tolerance:
            raise Wrong(f"a distance to a cluster's mean is off by {distance_error:.3g}")

        scores, details, tables = score_clusters(data, labels, k)
        sizes = {"cluster": np.arange(k), "images": np.bincount(labels)}
        outputs = {LABEL_MAP_FILE: data.on_grid(labels), "cluster_means.npy": means}
        return Findings(
            hash_findings.recorded | {"parts": len(parts), "largest_part": max(map(len, parts))} | scores,
            {**hash_findings.outputs, **outputs, "cluster_sizes.csv": sizes, **tables},
            hash_findings.details | details,
        )

    def _iter_parts(self, buckets: Array) -> Iterator[Array]:
        for bucket in range(buckets.max() + 1):
            remaining = np.flatnonzero(buckets == bucket)
            for remaining_parts in range(ceil(len(remaining) / self.params.part_size), 0, -1):
                part, remaining = np.split(remaining, [ceil(len(remaining) / remaining_parts)])
                yield part

    def _check_parts(self, parts: list[Array], answer: Values) -> Array:
        """Check each part's eigenvectors and groups, and return every group's mean image."""
        k = self.params.k
        vectors = require_array(answer, "vectors", (self.data.count, k))
        groups = require_array(answer, "groups", (self.data.count,))
        means: list[Array] = []
        for part_index, part in enumerate(parts):
            local_groups = groups[part] - len(means)
            group_count = min(k, len(part))
            if set(local_groups.tolist()) != set(range(group_count)):
                raise Wrong(f"part {part_index} does not have {group_count} groups of its own")
            images = self._load_images(part)
            if len(part) > k:
                _check_eigenvectors(part_index, _compute_normalised_affinity(images), vectors[part])
                _check_kmeans_converged(part_index, vectors[part], local_groups)
            means.extend(
                images[local_groups == group].mean(axis=0, dtype=np.float64) for group in range(group_count)
            )
        return np.array(means)

    def _load_images(self, part: Array) -> Array:
        blocks = [
            images[part[(start <= part) & (part < start + len(images))] - start]
            for start, images in self.data.pieces()
        ]
        return np.concatenate(blocks).reshape(len(part), -1)


def _compute_normalised_affinity(images: Array) -> Array:
    """Return D^-1/2 A D^-1/2, which is the identity minus SciPy's normalised Laplacian."""
    starts = range(0, images.shape[1], TILE_PIXELS)
    tiles = (images[:, start : start + TILE_PIXELS].astype(float) for start in starts)
    squared_distances = sum(euclidean_distances(tile - tile[-1], squared=True) for tile in tiles)
    condensed = squareform(squared_distances, checks=False)
    if condensed.any():
        condensed /= max(np.median(condensed), condensed.max() / MAX_DISTANCE_IN_BANDWIDTHS**2)
    return np.asarray(np.eye(len(images)) - laplacian(squareform(np.exp(-condensed / 2)), normed=True))


def _check_eigenvectors(part_index: int, matrix: Array, vectors: Array) -> None:
    k = vectors.shape[1]
    eigenvalues = eigvalsh(matrix)[::-1][:k]
    if not np.abs(vectors.T @ vectors - np.eye(k)).max() <= EIGENVECTOR_TOLERANCE:
        raise Wrong(f"the vectors of part {part_index} are not orthonormal")
    residual = norm(matrix @ vectors - vectors * eigenvalues, axis=0).max()
    if not residual <= EIGENVECTOR_TOLERANCE:
        raise Wrong(
            f"the vectors of part {part_index} are not its leading eigenvectors (residual {residual:.3g})"
        )


def _check_kmeans_converged(part_index: int, vectors: Array, groups: Array) -> None:
    points = vectors / norm(vectors, axis=1)[:, None]
    distances = cdist(points, [points[groups == group].mean(axis=0) for group in range(vectors.shape[1])])
    is_nearest = distances[np.arange(len(points)), groups] <= distances.min(axis=1) + TIE_TOLERANCE
    if reassigned_count := np.count_nonzero(~is_nearest):
        raise Wrong(f"a k-means step would reassign {reassigned_count} images of part {part_index}")


def _replay_merges(merges: Array, means: Array, sizes: Array, tolerance: float) -> tuple[Array, Array]:
    """Return each group's cluster and each cluster's mean. Raises `Wrong` if a merge was not the cheapest."""
    members = {group: [group] for group in range(len(means))}
    means = means.copy()
    sizes = sizes.copy()
    costs = np.full((len(means), len(means)), np.inf)  # the square root of a merge's increase in SSE

    def update_costs(group: int, others: list[int]) -> None:
        weights = sizes[group] * sizes[others] / (sizes[group] + sizes[others])
        distances = np.array([norm(means[group] - means[other]) for other in others])
        costs[group, others] = costs[others, group] = distances * weights**0.5

    for group in members:
        update_costs(group, list(range(group)))
    slack = tolerance * sizes.sum() ** 0.5 + TIE_TOLERANCE * costs.max(initial=0, where=np.isfinite(costs))
    for target, source in merges.tolist():
        if target not in members or source not in members or not costs[target, source] <= costs.min() + slack:
            raise Wrong(f"merging groups {target} and {source} was not the cheapest merge")
        means[target] += (means[source] - means[target]) * (sizes[source] / (sizes[target] + sizes[source]))
        sizes[target] += sizes[source]
        members[target] += members.pop(source)
        costs[source] = costs[:, source] = np.inf
        update_costs(target, [other for other in members if other != target])
    clusters = np.empty(len(means), int)
    for cluster, groups in enumerate(members.values()):
        clusters[groups] = cluster
    return clusters, means[list(members)]
