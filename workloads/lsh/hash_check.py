"""Checks the hash against its definition, in pure Python. All but the pixel sampling must match exactly."""

from collections import Counter
from math import fsum

import numpy as np

from workloads.contract import Findings, Values, Wrong, require_array
from workloads.data.dataset import Array, Dataset
from workloads.lsh import HISTOGRAM_BINS, HashParams
from workloads.span import SpanParams
from workloads.span.check import SpanJudge

SAMPLING_TOLERANCE = 1e-9  # relative to the sum of the spans


def compute_exact_spans(data: Dataset) -> Array:
    """Return each pixel's range across the images, from the span workload's oracle."""
    return SpanJudge(data, SpanParams(top=1)).oracle()["span"]


def check_hash(data: Dataset, params: HashParams, answer: Values, spans: Array) -> Findings:
    """Return the bucket sizes and the hash outputs. Raises `Wrong` unless they follow from the seed."""
    bits = min(params.bits, int(np.count_nonzero(spans)))
    pixels = require_array(answer, "pixels", (bits,)).tolist()
    thresholds = require_array(answer, "thresholds", (bits,)).tolist()
    _check_sampled_pixels(spans.astype(float).ravel().tolist(), pixels, answer["seed"])
    compute_threshold = (
        _compute_balanced_threshold if params.threshold == "balanced" else _compute_published_threshold
    )
    signatures = [0] * data.count
    for bit, (pixel, threshold) in enumerate(zip(pixels, thresholds, strict=True)):
        values = [float(image.flat[pixel]) for _, images in data.pieces() for image in images]
        expected = compute_threshold(values)
        if threshold != expected:
            raise Wrong(f"the threshold of pixel {pixel} is {threshold}, not {expected}")
        signatures = [
            signature + 2**bit * (value > expected)
            for signature, value in zip(signatures, values, strict=True)
        ]
    bucket_by_signature = _assign_buckets(set(signatures), bits if params.merge else 0)
    buckets = require_array(answer, "buckets", (data.count,))
    expected_buckets = [bucket_by_signature[signature] for signature in signatures]
    if mismatch_count := np.count_nonzero(buckets != expected_buckets):
        raise Wrong(f"{mismatch_count} of {data.count} images are in the wrong bucket")

    sizes = np.bincount(buckets)
    rows, columns = np.unravel_index(np.array(pixels, int), data.item_shape)
    return Findings(
        {"buckets": len(sizes), "smallest_bucket": int(sizes.min()), "largest_bucket": int(sizes.max())},
        {
            "buckets.npy": data.on_grid(buckets),
            "bucket_sizes.csv": {"bucket": np.arange(len(sizes)), "images": sizes},
            "hash.csv": {"row": rows, "column": columns, "threshold": answer["thresholds"]},
        },
        {"bucket_sizes": sizes.tolist()},
    )


def _check_sampled_pixels(spans: list[float], pixels: list[int], seed: int) -> None:
    """Each uniform variate must fall in its pixel's interval of the cumulative distribution of the spans."""
    for pixel, variate in zip(pixels, np.random.default_rng(seed).random(len(pixels)), strict=True):
        if not 0 <= pixel < len(spans) or not spans[pixel]:
            raise Wrong(f"pixel {pixel} does not vary, or was sampled twice")
        lower = fsum(spans[:pixel]) / fsum(spans)
        upper = fsum(spans[: pixel + 1]) / fsum(spans)
        if not lower - SAMPLING_TOLERANCE <= variate <= upper + SAMPLING_TOLERANCE:
            raise Wrong(f"pixel {pixel} is not the one that span-weighted sampling gives for this seed")
        spans[pixel] = 0


def _compute_balanced_threshold(values: list[float]) -> float:
    cumulative_counts = {value: rank for rank, value in enumerate(sorted(values), 1)}
    return min(cumulative_counts, key=lambda value: abs(cumulative_counts[value] - len(values) / 2))


def _compute_published_threshold(values: list[float]) -> float:
    minimum, maximum = min(values), max(values)
    lower_edges = [minimum + index * (maximum - minimum) / HISTOGRAM_BINS for index in range(HISTOGRAM_BINS)]
    counts = Counter(sum(edge <= value for edge in lower_edges) - 1 for value in values)
    return lower_edges[min(range(HISTOGRAM_BINS), key=lambda index: counts[index])]


def _assign_buckets(signatures: set[int], mergeable_bits: int) -> dict[int, int]:
    bucket_by_signature: dict[int, int] = {}
    bucket_count = 0
    for signature in sorted(signatures):
        if signature in bucket_by_signature:
            continue
        adjacent = {signature ^ 2**bit for bit in range(mergeable_bits)} & signatures
        merged = min((other for other in adjacent if other not in bucket_by_signature), default=signature)
        bucket_by_signature[signature] = bucket_by_signature[merged] = bucket_count
        bucket_count += 1
    return bucket_by_signature
