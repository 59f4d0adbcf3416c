"""Span-weighted hashing, in which each sampled pixel gives one bit of an image's signature."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from workloads.contract import Values
from workloads.data.dataset import Array
from workloads.lsh import HISTOGRAM_BINS, HashParams
from workloads.parallel.base import Shard, Team
from workloads.span import SpanParams
from workloads.span.reference import NumPySpan


@dataclass(frozen=True)
class ShardSubset(Shard):
    """Selected images of a shard, for the denoising kernels. Each piece is one image, to avoid copying."""

    indices: Array = field(kw_only=True)  # into the data set, in ascending order

    def pieces(self) -> Iterator[tuple[int, Array]]:
        for block_start, images in self.data.pieces(self.start, self.stop):
            start, stop = np.searchsorted(self.indices, [block_start, block_start + len(images)])
            for index in self.indices[start:stop].tolist():
                yield index - self.start, images[index - block_start : index - block_start + 1]


def iter_bucket_subsets(buckets: Array, shard: Shard) -> Iterator[tuple[int, ShardSubset]]:
    """Yield (bucket, its images in `shard`) for each bucket that has any."""
    shard_buckets = buckets[shard.start : shard.stop]
    for bucket in np.unique(shard_buckets).tolist():
        indices = shard.start + np.flatnonzero(shard_buckets == bucket)
        yield bucket, ShardSubset(shard.data, shard.start, shard.stop, indices=indices)


def hash_images(team: Team, span_engine_class: type[NumPySpan], params: HashParams, seed: int) -> Values:
    """Return each image's bucket, numbered in signature order, with the seed, pixels and thresholds."""
    span_engine = span_engine_class(team, SpanParams(top=1))
    pixels = _sample_pixels(span_engine.fit(seed)["span"], np.random.default_rng(seed).random(params.bits))
    values = span_engine.predict({"top": pixels})["values"].astype(np.float64)
    find_threshold = _find_balanced_threshold if params.threshold == "balanced" else _find_emptiest_bin
    thresholds = np.array([find_threshold(column) for column in values.T])
    signatures = ((values > thresholds) << np.arange(len(pixels))).sum(axis=1)
    if params.merge:
        signatures = _merge_adjacent_signatures(signatures)
    _, buckets = np.unique(signatures, return_inverse=True)
    return {"seed": seed, "pixels": pixels, "thresholds": thresholds, "buckets": buckets}


def _sample_pixels(span: Array, variates: Array) -> Array:
    """Sample one pixel per variate by span, without replacement, until no pixel with a span remains."""
    weights = span.astype(np.float64).ravel()
    pixels = []
    for variate in variates[: np.count_nonzero(weights)]:
        cumulative_weights = weights.cumsum()
        pixels.append(np.searchsorted(cumulative_weights / cumulative_weights[-1], variate, side="right"))
        weights[pixels[-1]] = 0
    return np.array(pixels, np.int64)


def _find_balanced_threshold(values: Array) -> float:
    """Return the most even split. No value exceeds the median if most values equal the maximum."""
    levels, counts = np.unique(values, return_counts=True)
    return float(levels[np.abs(2 * counts.cumsum() - len(values)).argmin()])


def _find_emptiest_bin(values: Array) -> float:
    """Return the lower edge of the histogram bin with the fewest values."""
    lower_edges = values.min() + np.arange(HISTOGRAM_BINS) * np.ptp(values) / HISTOGRAM_BINS
    counts = np.bincount(np.searchsorted(lower_edges, values, side="right") - 1, minlength=HISTOGRAM_BINS)
    return float(lower_edges[counts.argmin()])


def _merge_adjacent_signatures(signatures: Array) -> Array:
    """Merge pairs at Hamming distance 1. Each merges at most once: transitive merging could join them all."""
    mapping = np.arange(signatures.max() + 1)
    unmerged = np.unique(signatures).tolist()
    while unmerged:
        lowest = unmerged.pop(0)
        if adjacent := [other for other in unmerged if (lowest ^ other).bit_count() == 1]:
            unmerged.remove(adjacent[0])
            mapping[adjacent[0]] = lowest
    return np.asarray(mapping[signatures])
