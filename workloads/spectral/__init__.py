"""Approximate spectral clustering of images: hash them, cluster each bucket, and merge the clusters.

Each bucket is split into *parts* of at most `part_size` images. The clusters within a part are *groups*,
and Ward's method merges all groups into the k final clusters.
"""

from math import ceil
from pathlib import Path
from typing import Self

from pydantic import Field

from workloads.common.value_range import MAX_SQUARABLE_VALUE
from workloads.contract import EngineSpec, Workload
from workloads.data.dataset import DatasetInfo
from workloads.errors import InputError
from workloads.lsh import HashParams
from workloads.spectral import requirements

MAX_GROUPS = 4096  # merging needs a dense matrix of all pairs
MAX_DISTANCE_IN_BANDWIDTHS = 8  # between two images of a part, so that no affinity is negligible
KMEANS_MAX_ITER = 1000


class SpectralParams(HashParams):
    """The hash parameters, and those of the clustering within each part."""

    k: int = Field(4, ge=1, le=256)
    part_size: int = Field(1000, ge=2, le=10_000)  # the maximum size of an affinity matrix
    restarts: int = Field(10, ge=1, le=100)

    def resolve(self, data: DatasetInfo, base_directory: Path) -> Self:
        params = super().resolve(data, base_directory)
        k = self.k
        if k >= data.count:
            raise InputError(f"k: {k} must be less than the {data.count} images of {data.name}.")
        if k * 2**params.bits >= data.count:
            raise InputError(
                f"bits: {params.bits} leaves at most k = {k} of the {data.count} images of {data.name} in "
                "the average bucket, so there is nothing to cluster. Lower bits or k."
            )
        if "part_size" not in self.model_fields_set:  # by default, no part contains all of the images
            part_size = min(self.part_size, max(k + 1, ceil(data.count / 2)))
            params = params.model_copy(update={"part_size": part_size})
        if params.part_size <= k:
            raise InputError(f"part_size: {params.part_size} must be more than k, which is {k}.")
        group_count = requirements.compute_max_groups(data, params)
        if group_count > MAX_GROUPS:
            raise InputError(
                f"k: the buckets of {data.name} may give {group_count:,} groups, and at most {MAX_GROUPS:,} "
                "can be merged. Lower k or bits, or raise part_size."
            )
        return params


WORKLOAD = Workload(
    kind="images",
    view="images",
    params=SpectralParams,
    engines={
        "spark-tuned": EngineSpec(
            "workloads.spectral.tuned:TunedSpectral",
            max_value=MAX_SQUARABLE_VALUE,
            estimate_requirements=requirements.estimate_engine,
            all_python=True,
        ),
        "reference": EngineSpec(
            "workloads.spectral.reference:ScikitLearnSpectral",
            on_cluster=False,
            max_value=MAX_SQUARABLE_VALUE,
            estimate_requirements=requirements.estimate_engine,
        ),
        "tuned": EngineSpec(
            "workloads.spectral.tuned:TunedSpectral",
            on_cluster=False,
            max_value=MAX_SQUARABLE_VALUE,
            estimate_requirements=requirements.estimate_engine,
        ),
    },
    judge="workloads.spectral.check:SpectralJudge",
    estimate_judge_bytes=requirements.estimate_judge_bytes,
    depends_on=("kmeans", "lsh", "span"),
)
