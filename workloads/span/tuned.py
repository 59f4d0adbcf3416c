"""The tuned span engine."""

from workloads.common.compiled import compile_kernel
from workloads.data.dataset import Array
from workloads.parallel.base import Shard
from workloads.span.reference import NumPySpan


class TunedSpan(NumPySpan):
    """Finds minima and maxima in one pass over the stored values. The other steps take negligible time."""

    @staticmethod
    def compute_extrema(shard: Shard) -> tuple[Array, Array]:
        _, first_block = next(shard.pieces())
        minima = first_block[0].copy()
        maxima = first_block[0].copy()
        for _, images in shard.pieces():
            _update_extrema(images.reshape(len(images), -1), minima.reshape(-1), maxima.reshape(-1))
        return minima, maxima


@compile_kernel
def _update_extrema(images: Array, minima: Array, maxima: Array) -> None:
    last = len(images) - 1
    for i in range(0, len(images), 4):  # four images for each pass over `minima` and `maxima`
        a, b, c, d = images[i], images[min(i + 1, last)], images[min(i + 2, last)], images[min(i + 3, last)]
        for p in range(len(minima)):
            w, x, y, z = a[p], b[p], c[p], d[p]
            minima[p] = min(minima[p], min(min(w, x), min(y, z)))
            maxima[p] = max(maxima[p], max(max(w, x), max(y, z)))
