"""NumPy's `.npy` format, in C or Fortran order."""

from pathlib import Path

from numpy.lib.format import open_memmap

from workloads.data.lazy_array import LazyArray, wrap_memory_map


def open_npy(path: Path) -> LazyArray:
    """Memory-map a `.npy` file. Unlike `np.load`, this rejects a renamed pickle or `.npz` file."""
    return wrap_memory_map(lambda: open_memmap(path, mode="r"))
