"""Locality-sensitive hashing of images by a few high-span pixels, and each bucket's denoised mean."""

from math import prod
from pathlib import Path
from typing import Literal, Self

from pydantic import Field

from workloads.common.value_range import MAX_SQUARABLE_VALUE, validate_squarable
from workloads.contract import EngineSpec, Params, Workload
from workloads.data.dataset import Dataset, DatasetInfo
from workloads.errors import InputError
from workloads.lsh import requirements

MAX_BITS = 12
HISTOGRAM_BINS = 20  # for threshold=published


class HashParams(Params):
    """The parameters of the hash, which `spectral` shares."""

    bits: int = Field(0, ge=0, le=MAX_BITS)  # if unset, `resolve` derives it from the image count
    threshold: Literal["balanced", "published"] = "balanced"
    merge: bool = False  # merge pairs of buckets whose signatures differ in one bit

    def resolve(self, data: DatasetInfo, base_directory: Path) -> Self:
        pixel_count = prod(data.item_shape)
        if "bits" not in self.model_fields_set:
            published_bits = (data.count.bit_length() - 1) // 2 - 1  # floor(log2(N) / 2) - 1
            return self.model_copy(update={"bits": min(max(published_bits, 1), pixel_count, MAX_BITS)})
        if self.bits > pixel_count:
            raise InputError(
                f"bits: {self.bits} is more than the {pixel_count} pixels in an image of {data.name}."
            )
        return self

    def validate_data(self, data: Dataset) -> None:
        validate_squarable(data)


class LshParams(HashParams):
    """The hash parameters, and the rank to which each image is truncated."""

    rank: int = Field(10, ge=1, le=1_000_000)  # at the image's shorter side or above, nothing is truncated


WORKLOAD = Workload(
    kind="images",
    view="images",
    params=LshParams,
    engines={
        "spark-tuned": EngineSpec(
            "workloads.lsh.tuned:TunedLsh",
            max_value=MAX_SQUARABLE_VALUE,
            estimate_requirements=requirements.estimate_engine,
            all_python=True,
        ),
        "reference": EngineSpec(
            "workloads.lsh.reference:NumPyLsh",
            on_cluster=False,
            max_value=MAX_SQUARABLE_VALUE,
            estimate_requirements=requirements.estimate_engine,
        ),
        "tuned": EngineSpec(
            "workloads.lsh.tuned:TunedLsh",
            on_cluster=False,
            max_value=MAX_SQUARABLE_VALUE,
            estimate_requirements=requirements.estimate_engine,
        ),
    },
    judge="workloads.lsh.check:LshJudge",
    estimate_judge_bytes=requirements.estimate_judge_bytes,
    depends_on=("span",),
)
