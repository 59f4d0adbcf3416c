"""The check of sampler k-means."""

from collections.abc import Iterable, Mapping

import numpy as np
from scipy.special import erfinv

from workloads.contract import Values, Wrong, require_array
from workloads.data.dataset import Array, Dataset
from workloads.kmeans.check.center_updates import (
    ClusterAccumulator,
    compute_square_tolerance,
    iter_chunks,
    require_finite_array,
)
from workloads.kmeans.thresholds import ScaledParams

FALSE_POSITIVE_RATE = 1e-12  # the probability that an unbiased sample is rejected


def check_sampler(
    data: Dataset,
    params: ScaledParams,
    answer: Values,
    start: Array,
    iteration_count: int,
    oracle: Mapping[str, Array],
) -> dict[str, float]:
    """Return the values to record, or raise `Wrong`.

    Each iteration must be a Lloyd step on an unbiased sample of the required size. One on all rows follows.
    """
    history = require_finite_array(answer, "center_history", (iteration_count, *start.shape))
    sizes = require_array(answer, "sample_sizes", (iteration_count,))
    sample = require_array(answer, "sample", (sizes[-1],))
    initial_size = min(data.count, max(1000, 20 * params.k))
    if sizes[0] != initial_size or (np.diff(sizes) < 0).any():
        raise Wrong(f"the sample must start with {initial_size} rows and never shrink")
    if sample.min() < 0 or sample.max() >= data.count or not np.diff(np.sort(sample)).all():
        raise Wrong("the sample does not consist of distinct rows of the data")
    for size in np.unique(sizes):
        _check_unbiased(data, sample[:size], oracle["mean"], oracle["above"])

    square_tolerance = compute_square_tolerance(data, start)
    for number, (before, after, size) in enumerate(zip([start, *history], history, sizes, strict=False), 1):
        clusters = ClusterAccumulator(data, before)
        clusters.add_rows(iter_chunks(data, params.k, sample[:size]))
        max_shift = clusters.move_centers(after, f"iteration {number}")
        shifts = np.abs(after - before)
        size_range = _compute_size_range(clusters, shifts, square_tolerance, size, data.count, params)
        min_size, max_size = np.clip(size_range, size, 10 * size)
        if number < iteration_count and not min_size <= sizes[number] <= max_size:
            raise Wrong(f"iteration {number} requires {min_size:.0f} rows, not {sizes[number]}")
        is_unconverged = size < min_size or max_shift > params.tol * (1 + 1e-9)
        if number == iteration_count < params.max_iter and is_unconverged:
            raise Wrong(f"it stopped at iteration {number}, before the centres and the sample size converged")

    clusters = ClusterAccumulator(data, history[-1])
    clusters.add_rows(iter_chunks(data, params.k))
    clusters.move_centers(answer["centers"], "the step on every row")
    return {"sampled_share": len(sample) / data.count}


def count_above_mean(chunks: Iterable[Array], mean: Array) -> Array:
    """Return, for each feature, the number of rows above its mean."""
    return np.asarray(sum((rows > mean).sum(axis=0) for rows in chunks))


def _check_unbiased(data: Dataset, sample: Array, mean: Array, counts_above_mean: Array) -> None:
    """Compare two fractions between the sample and the data, within Hoeffding's bound.

    They are the fraction of rows before any given index, and the fraction above each feature's mean.
    """
    size = len(sample)
    index_bias = np.arange(1, size + 1) / size - (np.sort(sample) + 1) / data.count
    value_bias = count_above_mean(iter_chunks(data, 1, sample), mean) / size - counts_above_mean / data.count
    bound = np.sqrt(np.log(2 * (len(mean) + 1) / FALSE_POSITIVE_RATE) / (2 * size))
    bias = max(np.abs(index_bias).max(), np.abs(value_bias).max())
    if bias > bound:
        raise Wrong(f"the sample of {size} rows is biased: it differs from the data by {bias:.1%}")


def _compute_size_range(
    clusters: ClusterAccumulator,
    shifts: Array,
    square_tolerance: float,
    sample_size: int,
    row_count: int,
    params: ScaledParams,
) -> tuple[float, float]:
    """Return the minimum and maximum sample size that the formula may require, given ties and rounding."""
    z = np.sqrt(2) * erfinv(params.confidence)
    counts = clusters.counts
    rounding = clusters.rounding_tolerance
    variances = clusters.square_sums / (counts + clusters.tied_counts).clip(1)[:, None]
    error = 1e-11 * (variances + shifts**2) + 2 * rounding * (shifts + rounding) + square_tolerance

    def compute_size(variances: Array) -> float:
        sigmas = np.sqrt(variances.max(axis=1).clip(0))
        with np.errstate(divide="ignore", over="ignore"):
            cluster_sizes = 1 / (sample_size / (row_count * counts) + (params.width / (2 * z * sigmas)) ** 2)
        return float(cluster_sizes.sum())

    # The engine rounds each cluster's size up, which adds at most k.
    max_size = row_count if clusters.tied_counts.any() else compute_size(variances + error) + params.k
    return compute_size(variances - error) * (1 - 1e-9), min(max_size, row_count)
