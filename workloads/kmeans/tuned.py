"""The tuned k-means engine, which runs on threads or on Spark."""

from functools import partial

import numpy as np

from workloads.contract import Engine, Values
from workloads.data.dataset import Array
from workloads.kmeans.algorithms import kernels
from workloads.kmeans.algorithms.assignment import take_rows
from workloads.kmeans.algorithms.lloyd import RestartResult, fit_lloyd
from workloads.kmeans.algorithms.minibatch import fit_minibatch
from workloads.kmeans.algorithms.minus_plus import fit_minus_plus
from workloads.kmeans.algorithms.sampler import fit_sampler
from workloads.kmeans.algorithms.seeding import choose_initial_centers
from workloads.kmeans.algorithms.sketch import add_sketch_axes, get_sketch
from workloads.kmeans.requirements import count_restart_batches, count_sketch_axes
from workloads.kmeans.scaling import CoordinateScaling, choose_scaling, compute_block_extrema
from workloads.kmeans.thresholds import ScaledParams, apply_scale
from workloads.parallel.base import Shard, Team

# Each takes the initial centres of a batch of restarts, and returns a `RestartResult` for each restart.
ALGORITHMS = {
    "lloyd": fit_lloyd,
    "sampler": fit_sampler,
    "minibatch": fit_minibatch,
    "minus-plus": fit_minus_plus,
}


class TunedKMeans(Engine[ScaledParams, Team]):
    """Runs restarts in batches, because the overhead of a Spark job exceeds the cost of a small iteration."""

    def load(self) -> None:
        self.params = apply_scale(self.params, self.data)
        extrema = np.concatenate(self.team.map(lambda shard: compute_block_extrema(shard.pieces())))
        scaling = choose_scaling(self.data, extrema, self.params.centers)
        scaling = add_sketch_axes(scaling, self.data, count_sketch_axes(self.data, self.params))
        self.scaling = scaling
        self.team.map(lambda shard: len(get_sketch(scaling, shard)))  # builds it without collecting it

    def get_settings(self) -> Values:
        return self.params.get_thresholds()

    def fit(self, seed: int) -> Values:
        params = self.params
        rng = np.random.default_rng(seed)
        iterations = []
        model = {}
        best: RestartResult | None = None
        for restarts in np.array_split(np.arange(params.restarts), count_restart_batches(self.data, params)):
            starts = choose_initial_centers(self.team, self.scaling, params, len(restarts), rng)
            results = ALGORITHMS[params.algorithm](self.team, self.scaling, starts, params, rng)
            for restart, start, result in zip(restarts, starts, results, strict=True):
                iterations.append(result.fit.iterations)
                if best is None or result.fit.is_better_than(best.fit):
                    best = result
                    model = {"centers": result.fit.centers, "start": start, "best": restart}
                    self._build_evidence = result.build_evidence
        return model | {"iterations": np.array(iterations)}

    def get_evidence(self) -> Values:
        return self._build_evidence()

    def predict(self, model: Values) -> Values:
        labels = self.team.map(partial(_label_shard, self.scaling, model["centers"]))
        return {"labels": np.concatenate(labels)}


def _label_shard(scaling: CoordinateScaling, centers: Array, shard: Shard) -> Array:
    tiles = get_sketch(scaling, shard)
    block_labels = []
    for offset, rows in shard.pieces():
        if len(tiles):
            labels = kernels.find_nearest_by_sketch(rows, offset, centers, scaling, tiles)
            ambiguous = np.flatnonzero(labels == kernels.AMBIGUOUS)
            labels[ambiguous], _ = kernels.find_nearest(take_rows(rows, ambiguous), centers, scaling, False)
        else:
            labels, _ = kernels.find_nearest(rows, centers, scaling, False)
        block_labels.append(labels)
    return np.concatenate(block_labels).astype(np.min_scalar_type(len(centers)))
