"""The leading eigenpairs of a symmetric matrix.

These are the steps of LAPACK's dsyevx, except for its bisection, which finds one eigenvalue at a time and
dominates its running time. LAPACK is called through ctypes, because SciPy's wrappers hold the GIL.
"""

import ctypes
from collections.abc import Callable
from functools import cache

import numpy as np
from numba.extending import get_cython_function_address

from workloads.common.compiled import compile_kernel
from workloads.data.dataset import Array


class PartialEigensolver:
    """Finds the `count` largest eigenvalues of a nonzero positive semi-definite matrix, which it overwrites.

    `eigenvalues` holds them in descending order. Eigenvectors are computed on request.
    """

    def __init__(self, matrix: Array, count: int) -> None:
        n = len(matrix)
        diagonal = np.empty(n)
        off_diagonal = np.zeros(n)
        tau = np.empty(n)
        self._workspace = np.empty(64 * (n + 66))
        _call_lapack("dsytrd", b"L", n, matrix, n, diagonal, off_diagonal, tau, self._workspace, 12 * n)
        self._order = n
        self._reflectors = (matrix, n, tau)  # the Householder reflectors, as dormtr takes them
        scale = diagonal.max()
        self._tridiagonal = (diagonal / scale, off_diagonal / scale)
        self._scaled_ascending = _find_eigenvalues_by_bisection(*self._tridiagonal, count)
        self.eigenvalues = self._scaled_ascending[::-1] * scale

    def compute_eigenvectors(self, count: int) -> Array:
        """Return the first `count` eigenvectors as rows. Raises LinAlgError if one does not converge.

        Vectors whose eigenvalues are below the rounding error of the largest may not be orthogonal.
        """
        n = self._order
        work = self._workspace
        values = self._scaled_ascending[-count:]
        vectors = np.empty((count, n))
        # The names are those of dstein's documentation. The matrix is one block, which ends at row n.
        iblock, isplit, iwork, ifail = np.ones((4, n), np.int32)
        isplit[0] = n
        _call_lapack(
            "dstein", n, *self._tridiagonal, count, values, iblock, isplit, vectors, n, work, iwork, ifail
        )
        _call_lapack("dormtr", b"L", b"L", b"N", n, count, *self._reflectors, vectors, n, work, len(work))
        return vectors[::-1].copy()


@compile_kernel
def _find_eigenvalues_by_bisection(diagonal: Array, off_diagonal: Array, count: int) -> Array:
    """Return the `count` largest eigenvalues, ascending, of a tridiagonal matrix with entries up to 1.

    All are bisected simultaneously, one in each SIMD lane.
    """
    n = len(diagonal)
    lane_count = (count + 31) // 32 * 32  # full SIMD vectors: a scalar remainder loop would cost more
    # The Gershgorin discs lie within [-2, 3], and the eigenvalues are above -1.
    low = np.full(lane_count, -1.0)
    width = 4.0
    pivots = np.empty(lane_count)
    negative_counts = np.empty(lane_count)
    for _ in range(56):
        width /= 2
        pivots[:] = 1.0
        negative_counts[:] = 0.0
        for i in range(n):
            entry = diagonal[i]
            coupling = off_diagonal[i - 1] ** 2 if i else 0.0
            # Sturm count: the number of eigenvalues below a shift equals the number of negative pivots.
            for j in range(lane_count):
                pivot = entry - (low[j] + width) - coupling / pivots[j]
                pivot = -1e-290 if abs(pivot) < 1e-290 else pivot
                pivots[j] = pivot
                negative_counts[j] += 1.0 if pivot < 0 else 0.0
        for j in range(lane_count):
            low[j] += width if negative_counts[j] <= n - count + j else 0.0
    return np.sort(low[:count])


def _call_lapack(name: str, *arguments: bytes | int | Array) -> None:
    info = ctypes.c_int()
    _load_routine(name, len(arguments) + 1)(*map(_to_pointer, arguments), ctypes.byref(info))
    if info.value:
        raise np.linalg.LinAlgError(f"LAPACK's {name} failed with info={info.value}")


def _to_pointer(argument: bytes | int | Array) -> object:
    if isinstance(argument, bytes):
        return argument
    if isinstance(argument, int):
        return ctypes.byref(ctypes.c_int(argument))
    return ctypes.byref(ctypes.c_char.from_buffer(argument.data))


@cache
def _load_routine(name: str, argument_count: int) -> Callable[..., None]:
    address = get_cython_function_address("scipy.linalg.cython_lapack", name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * argument_count)(address)
