"""Streaming minimum, maximum and sum of a `LazyArray`, for `bench data info`."""

from dataclasses import dataclass
from math import inf

import numpy as np

from workloads.data.chunking import choose_window_shape, iter_tiles
from workloads.data.lazy_array import WINDOW_BYTES, LazyArray, get_full_slices


@dataclass
class ValueStatistics:
    """Statistics of the finite values, including no-data values."""

    minimum: float = inf
    maximum: float = -inf
    total: float = 0
    non_finite_count: int = 0

    def update(self, array: LazyArray) -> None:
        """Read all of `array` and add its values to the statistics."""
        window_shape = choose_window_shape(array, WINDOW_BYTES // array.dtype.itemsize)
        for slices in iter_tiles(get_full_slices(array.shape), window_shape):
            values = array.read(slices)
            if values.dtype.kind == "b":
                values = values.astype(np.uint8)
            if values.dtype.kind == "f" and not (is_finite := np.isfinite(values)).all():
                self.non_finite_count += values.size - int(np.count_nonzero(is_finite))
                values = values[is_finite]
            if not values.size:
                continue
            self.minimum = min(self.minimum, values.min().item())
            self.maximum = max(self.maximum, values.max().item())
            sum_fits_int64 = values.dtype.kind != "f" and values.itemsize < 8
            with np.errstate(over="ignore", invalid="ignore"):
                self.total += values.sum(dtype=np.int64 if sum_fits_int64 else np.float64).item()
