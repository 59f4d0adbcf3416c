"""The numba options of all kernels."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])


def compile_kernel(function: F) -> F:
    """Decorator: JIT-compile `function` with an on-disk cache, and without the GIL for use in threads.

    The data is finite, so sums may be reassociated and comparisons may ignore NaN. Both allow vectorisation.
    """
    fastmath_flags = {"reassoc", "contract", "nnan", "ninf", "nsz"}
    return cast(F, numba.njit(function, cache=True, nogil=True, fastmath=fastmath_flags, error_model="numpy"))
