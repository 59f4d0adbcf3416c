"""The NumPy span engine, and the ranking that ends every span engine's fit."""

from functools import partial, reduce

import numpy as np

from workloads.contract import Engine, Values
from workloads.data.dataset import Array
from workloads.parallel.base import Shard, Team
from workloads.span import SpanParams


class NumPySpan(Engine[SpanParams, Team]):
    """NumPy's minimum and maximum, as in `numpy.ptp`, over one shard of the images in each thread."""

    @staticmethod
    def compute_extrema(shard: Shard) -> tuple[Array, Array]:
        """Return each pixel's minimum and maximum over the shard."""
        block_extrema = ((images.min(axis=0), images.max(axis=0)) for _, images in shard.pieces())
        return reduce(_merge_extrema, block_extrema)

    def fit(self, seed: int) -> Values:
        minima, maxima = reduce(_merge_extrema, self.team.map(self.compute_extrema))
        return rank_spans(minima, maxima, self.params.top)

    def predict(self, model: Values) -> Values:
        return {"values": np.concatenate(self.team.map(partial(_select_pixels, model["top"])))}


def rank_spans(minima: Array, maxima: Array, top: int) -> Values:
    """Return each pixel's span, and the row-major indices of the `top` largest. Ties are ranked by index."""
    if minima.dtype.kind == "f":
        span = maxima.astype(np.float64) - minima
    else:  # the difference may overflow a signed dtype, but wraps to the correct unsigned value
        span = (maxima - minima).view(f"u{minima.itemsize}")
    flat = span.ravel()
    promoted = flat.astype(np.promote_types(flat.dtype, np.uint32))  # NumPy partitions bytes much more slowly
    threshold = np.partition(promoted, -top)[-top].astype(flat.dtype)
    above = np.flatnonzero(flat > threshold)
    sort_keys = flat.max() - flat[above] if flat.dtype.kind == "u" else -flat[above]
    above = above[np.argsort(sort_keys, kind="stable")]
    tied = np.flatnonzero(flat == threshold)[: top - len(above)]
    return {"span": span, "top": np.concatenate([above, tied])}


def _merge_extrema(left: tuple[Array, Array], right: tuple[Array, Array]) -> tuple[Array, Array]:
    return np.minimum(left[0], right[0]), np.maximum(left[1], right[1])


def _select_pixels(indices: Array, shard: Shard) -> Array:
    return np.concatenate([images.reshape(len(images), -1)[:, indices] for _, images in shard.pieces()])
