"""Data sets that are opened by name.

`BUILTIN_DATASETS` holds those that need no download: to add one, write a module and add an entry.
`catalog` holds the published data sets that `bench data fetch` downloads.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from workloads.data.cache import compute_checksum
from workloads.data.dataset import Kind
from workloads.data.datasets import indian_pines, synthetic_mixture, synthetic_particles, synthetic_scene
from workloads.data.lazy_array import LazyArray
from workloads.data.locations import IntegerOption


@dataclass(frozen=True)
class BuiltinDataset:
    """A data set that is generated, or installed with a dependency."""

    kind: Kind
    open: Callable[
        ..., tuple[LazyArray, LazyArray]
    ]  # takes the options by keyword; returns values and labels
    options: dict[str, IntegerOption]
    synthetic: bool
    description: str
    credit: str = ""
    list_input_files: Callable[[], list[Path]] = list

    def compute_fingerprint(self) -> list[str]:
        """Return the NumPy version (its random streams may change) and the source and input checksums."""
        files = [Path(inspect.getfile(self.open)), *self.list_input_files()]
        return [np.__version__, *map(compute_checksum, files)]


BUILTIN_DATASETS = {
    "indian-pines": BuiltinDataset(
        "scene",
        indian_pines.open_indian_pines,
        {},
        synthetic=False,
        description="145 x 145 x 200; 16 classes",
        credit=indian_pines.CREDIT,
        list_input_files=indian_pines.list_files,
    ),
    "synthetic-scene": BuiltinDataset(
        "scene",
        synthetic_scene.generate_scene,
        synthetic_scene.OPTIONS,
        synthetic=True,
        description="rows x columns x 200; 16 classes",
        credit=synthetic_scene.CREDIT,
        list_input_files=indian_pines.list_files,
    ),
    "synthetic-particles": BuiltinDataset(
        "images",
        synthetic_particles.generate_particles,
        synthetic_particles.OPTIONS,
        synthetic=True,
        description="count x height x width; labelled by orientation",
    ),
    "synthetic-mixture": BuiltinDataset(
        "table",
        synthetic_mixture.generate_mixture,
        synthetic_mixture.OPTIONS,
        synthetic=True,
        description="count x dimensions; labelled by cluster",
    ),
}
