"""The check of the k-means workload, with one module for each algorithm."""

from collections.abc import Mapping

import numpy as np

from workloads.common.cluster_scores import score_clusters
from workloads.contract import LABEL_MAP_FILE, Findings, Judge, Values, Wrong, require_array
from workloads.data.dataset import Array, Dataset
from workloads.kmeans import KMeansParams
from workloads.kmeans.check.lloyd import LloydChecker, RoundingTolerance, iter_row_chunks
from workloads.kmeans.check.minibatch import check_minibatch
from workloads.kmeans.check.minus_plus import check_minus_plus
from workloads.kmeans.check.sampler import check_sampler, count_above_mean
from workloads.kmeans.thresholds import ScaledParams, apply_scale


class KMeansJudge(Judge[ScaledParams]):
    """Checks that each label is the nearest centre, and that the centres follow from the algorithm.

    An answer has `centers`, `start` (the best restart's initial centres), `iterations` (one for each
    restart), `best` (that restart's index) and `labels`. Algorithms other than Lloyd's need more evidence.
    """

    def __init__(self, data: Dataset, params: KMeansParams) -> None:
        super().__init__(data, apply_scale(params, data))

    def oracle(self) -> dict[str, Array]:
        data = self.data
        mean = np.sum([rows.sum(axis=0, dtype=float) for _, rows in data.pieces()], axis=0) / data.count
        scatter = sum(np.sum((rows - mean) ** 2) for _, rows in iter_row_chunks(data))
        oracle = {"mean": mean, "scatter": np.array(scatter)}
        if self.params.algorithm == "sampler":
            oracle["above"] = count_above_mean((rows for _, rows in iter_row_chunks(data)), mean)
        return oracle

    def check(self, answer: Values, oracle: Mapping[str, Array]) -> Findings:
        params = self.params
        data = self.data
        iterations = require_array(answer, "iterations", (params.restarts,))
        labels = require_array(answer, "labels", (data.count,))
        centers = self._require_centers(answer, "centers")
        start = self._require_centers(answer, "start")
        if not 1 <= iterations.min() <= iterations.max() <= params.max_iter:
            raise Wrong(f"the iterations {iterations.tolist()} are not all from 1 to {params.max_iter}")
        if answer.get("best") not in range(params.restarts):
            raise Wrong(f"the best restart, {answer.get('best')}, is not one of the {params.restarts}")
        if labels.dtype.kind not in "iu" or not 0 <= labels.min() <= labels.max() < len(centers):
            raise Wrong(f"the labels are not all integers from 0 to {len(centers) - 1}")

        labels = labels.astype(np.int64)
        tolerance = RoundingTolerance.from_precision(answer.get("precision", "float64"), data.count, oracle)
        lloyd = LloydChecker(data, params, oracle["mean"], tolerance)
        assignment = lloyd.assign_rows(centers, labels)
        sse = assignment.sse
        iteration_count = int(iterations[answer["best"]])
        if len(centers) < params.k and sse > tolerance.sse:
            raise Wrong(f"there are {len(centers)} centres, not {params.k}")

        start = np.array(params.centers or start)
        algorithm_values = {}
        if params.algorithm == "lloyd":
            relocates_empty = not answer.get("keeps_empty_clusters")
            lloyd.check_convergence(assignment, start, iteration_count, relocates_empty)
        elif not len(start) == len(centers) == params.k:
            raise Wrong(f"{params.algorithm} must start and end with {params.k} centres")
        elif params.algorithm == "sampler":
            algorithm_values = check_sampler(data, params, answer, start, iteration_count, oracle)
        elif params.algorithm == "minibatch":
            check_minibatch(data, params, answer, start, iteration_count)
        else:
            algorithm_values = check_minus_plus(data, params, answer, start, iteration_count, lloyd)

        recorded = {"sse": sse, "iterations": iteration_count, "restart_iterations": iterations.tolist()}
        outputs = {"centers.npy": centers, LABEL_MAP_FILE: data.on_grid(labels.astype(np.int32))}
        scores, details, tables = score_clusters(data, labels, params.k)
        return Findings(recorded | algorithm_values | scores, outputs | tables, details)

    def _require_centers(self, answer: Values, name: str) -> Array:
        centers = np.asarray(answer.get(name), float)
        k = self.params.k
        if centers.shape[1:] != self.data.item_shape or not 0 < len(centers) <= k:
            raise Wrong(f"'{name}' should have the shape {(k, *self.data.item_shape)}, not {centers.shape}")
        if not np.isfinite(centers).all():
            raise Wrong(f"'{name}' is not all finite")
        return centers
