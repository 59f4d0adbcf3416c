"""Fixed-point sums, which do not depend on the order of their terms.

Floating-point partial sums would differ in their last bits between cluster sizes, and k-means can amplify
such a difference into another answer. So terms are scaled by a power of two, rounded, and added as 64-bit
integers. This is exact for integer data, and keeps 62 - log2(term_count) bits of other data.
"""

import numpy as np
from numpy.typing import ArrayLike

from workloads.data.dataset import Array


def compute_scale(max_magnitude: ArrayLike, term_count: int) -> Array:
    """Return the largest power of two at which `term_count` terms up to `max_magnitude` cannot overflow."""
    _, exponent = np.frexp(np.asarray(max_magnitude, np.float64) * term_count)
    return np.asarray(np.ldexp(1.0, np.minimum(62 - exponent, 1000)))
