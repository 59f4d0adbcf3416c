from fractions import Fraction

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from workloads.common.fixed_point import compute_scale


@given(st.floats(1e-250, 1e250), st.integers(1, 2**40))
def test_sum_uses_the_int64_range_without_overflow(max_magnitude, term_count):
    scale = float(compute_scale(max_magnitude, term_count))
    assert np.frexp(scale)[0] == 0.5
    assert Fraction(max_magnitude) * Fraction(scale) * term_count > 2**60
    assert round(max_magnitude * scale) * term_count < 2**63


def test_zero_and_the_smallest_float_have_a_finite_scale():
    assert np.isfinite(compute_scale([0, 5e-324], 10)).all()
