"""The span (maximum minus minimum) of each pixel across a set of images, and the pixels of largest span."""

from math import prod
from pathlib import Path
from typing import Self

from pydantic import Field

from workloads.contract import EngineSpec, Params, Workload
from workloads.data.dataset import DatasetInfo
from workloads.errors import InputError
from workloads.span import requirements

MAX_VALUE = 8e307  # a span of twice this still fits in float64
MAX_EXACT_FLOAT64_INTEGER = 2**53  # MLlib converts all values to float64


class SpanParams(Params):
    """`top` is the number of pixels of largest span to select."""

    top: int = Field(10, ge=1)

    def resolve(self, data: DatasetInfo, base_directory: Path) -> Self:
        pixel_count = prod(data.item_shape)
        if self.top > pixel_count and "top" in self.model_fields_set:
            raise InputError(
                f"top: {self.top} is more than the {pixel_count} pixels in an image of {data.name}."
            )
        return self.model_copy(update={"top": min(self.top, pixel_count)})


WORKLOAD = Workload(
    kind="images",
    view="images",
    params=SpanParams,
    engines={
        "spark-reference": EngineSpec(
            "workloads.span.spark_reference:MLlibSpan",
            max_value=MAX_EXACT_FLOAT64_INTEGER,
            estimate_requirements=requirements.estimate_mllib,
            uses_partitions=True,
        ),
        "spark-tuned": EngineSpec(
            "workloads.span.tuned:TunedSpan",
            max_value=MAX_VALUE,
            estimate_requirements=requirements.estimate_streaming,
            all_python=True,
        ),
        "reference": EngineSpec(
            "workloads.span.reference:NumPySpan",
            on_cluster=False,
            max_value=MAX_VALUE,
            estimate_requirements=requirements.estimate_streaming,
        ),
        "tuned": EngineSpec(
            "workloads.span.tuned:TunedSpan",
            on_cluster=False,
            max_value=MAX_VALUE,
            estimate_requirements=requirements.estimate_streaming,
        ),
    },
    judge="workloads.span.check:SpanJudge",
    estimate_judge_bytes=requirements.estimate_judge_bytes,
)
