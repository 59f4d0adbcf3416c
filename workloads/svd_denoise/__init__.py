"""The mean of a set of images, each denoised by a truncated SVD."""

from typing import Annotated, Any

from pydantic import Field, field_validator

from workloads.common.value_range import MAX_SQUARABLE_VALUE, validate_squarable
from workloads.contract import EngineSpec, Params, Workload
from workloads.data.dataset import Dataset
from workloads.svd_denoise import requirements


class DenoiseParams(Params):
    """`ranks` are the truncation ranks. A rank of at least the image's shorter side leaves it unchanged."""

    ranks: list[Annotated[int, Field(ge=1, le=1_000_000)]] = Field(
        [10, 50, 100], min_length=1, max_length=100
    )

    @field_validator("ranks", mode="before")
    @classmethod
    def _wrap_single_rank(cls, ranks: Any) -> Any:
        return [ranks] if isinstance(ranks, int) else ranks

    @field_validator("ranks")
    @classmethod
    def _sort_ranks(cls, ranks: list[int]) -> list[int]:
        return sorted(set(ranks))

    def validate_data(self, data: Dataset) -> None:
        validate_squarable(data)


WORKLOAD = Workload(
    kind="images",
    view="images",
    params=DenoiseParams,
    engines={
        "spark-reference": EngineSpec(
            "workloads.svd_denoise.spark_reference:RDDDenoiser",
            max_value=MAX_SQUARABLE_VALUE,
            estimate_requirements=requirements.estimate_rdd,
            uses_partitions=True,
        ),
        "spark-tuned": EngineSpec(
            "workloads.svd_denoise.tuned:TunedDenoiser",
            max_value=MAX_SQUARABLE_VALUE,
            estimate_requirements=requirements.estimate_tuned,
            all_python=True,
        ),
        "reference": EngineSpec(
            "workloads.svd_denoise.reference:NumPyDenoiser",
            on_cluster=False,
            max_value=MAX_SQUARABLE_VALUE,
            estimate_requirements=requirements.estimate_numpy,
        ),
        "tuned": EngineSpec(
            "workloads.svd_denoise.tuned:TunedDenoiser",
            on_cluster=False,
            max_value=MAX_SQUARABLE_VALUE,
            estimate_requirements=requirements.estimate_tuned,
        ),
    },
    judge="workloads.svd_denoise.check:DenoiseJudge",
    estimate_judge_bytes=requirements.estimate_judge_bytes,
)
