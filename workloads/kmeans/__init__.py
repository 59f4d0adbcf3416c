"""K-means clustering of pixels or rows, as in Haut et al. (2016). A fit returns the best of several restarts.

`algorithms` holds the internals of the tuned engines, and `check` the judge.
"""

from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field

from workloads.common.value_range import validate_squarable
from workloads.contract import EngineSpec, Params, Workload
from workloads.data.dataset import Dataset, DatasetInfo
from workloads.data.locations import resolve_path
from workloads.data.sources import read_table
from workloads.errors import InputError, format_suggestion
from workloads.kmeans import requirements
from workloads.kmeans.scaling import choose_scaling, compute_block_extrema

INIT_METHODS = ("k-means||", "k-means++", "random")
MAX_VALUE = 1e17  # scikit-learn squares values in float32
# The parameters that apply to only one algorithm.
ALGORITHM_BY_PARAMETER = {"confidence": "sampler", "width": "sampler", "batch_size": "minibatch"}


class KMeansParams(Params):
    """The parameters of k-means. docs/workloads.md describes each."""

    k: int = Field(16, ge=1, le=4096)
    init: str = "k-means||"  # one of INIT_METHODS, or the path of a file of centres
    init_steps: int = Field(2, ge=1, le=100)
    restarts: int = Field(10, ge=1, le=1000)
    max_iter: int = Field(300, ge=1, le=1_000_000)
    # Stop when no centre moves farther than this, in the data's units. None derives it from the data's scale.
    tol: float | None = Field(None, ge=0, le=MAX_VALUE)
    algorithm: Literal["lloyd", "sampler", "minibatch", "minus-plus"] = "lloyd"
    confidence: float = Field(0.95, ge=0.01, lt=1)
    # The full width of a centre's confidence interval, in the data's units. None derives it from the data's
    # scale, and is the sampler's default (see `resolve`). Stored plans of the other algorithms hold 0.01,
    # so that remains their default.
    width: float | None = Field(0.01, gt=0, le=MAX_VALUE)
    batch_size: int = Field(1024, ge=1)
    centers: list[list[float]] | None = None  # the contents of the `init` file, so a manifest is complete

    def resolve(self, data: DatasetInfo, base_directory: Path) -> Self:
        for name in self._list_unused_parameters():
            if getattr(self, name) != type(self).model_fields[name].default:
                raise InputError(
                    f"{name}: it applies only to algorithm: {ALGORITHM_BY_PARAMETER[name]}, "
                    f"not to {self.algorithm}. Remove it, or change the algorithm."
                )
        params = self
        if self.init not in INIT_METHODS or self.centers is not None:
            params = self._resolve_centers(data, base_directory)
        if params.k > data.count:
            raise InputError(f"k: {params.k} is more than the {data.count} rows of {data.name}.")
        if params.algorithm == "sampler" and "width" not in self.model_fields_set:
            return params.model_copy(update={"width": None})
        if params.algorithm == "minibatch":  # the fixed-point sums could overflow with more terms than rows
            return params.model_copy(update={"batch_size": min(params.batch_size, data.count)})
        return params

    def _list_unused_parameters(self) -> list[str]:
        return [name for name, algorithm in ALGORITHM_BY_PARAMETER.items() if algorithm != self.algorithm]

    def _resolve_centers(self, data: DatasetInfo, base_directory: Path) -> Self:
        if self.centers is not None and self.init != "file":
            raise InputError(f"centers: they require init: file, but init is '{self.init}'.")
        centers = self.centers or self._read_centers(base_directory)
        k = self.k if "k" in self.model_fields_set else len(centers)
        feature_count = data.item_shape[0]
        if len(centers) != k or any(len(center) != feature_count for center in centers):
            raise InputError(
                f"init: '{self.init}' holds {len(centers)} x {len(centers[0])} values, "
                f"but k x features is {k} x {feature_count}."
            )
        if not np.abs(centers).max() <= MAX_VALUE:  # negated, so that NaN fails
            raise InputError(f"init: '{self.init}' must hold finite values up to {MAX_VALUE:g} in magnitude.")
        # All restarts from the same centres would be identical.
        return self.model_validate(
            self.model_dump() | {"init": "file", "centers": centers, "k": k, "restarts": 1}
        )

    def _read_centers(self, base_directory: Path) -> list[list[float]]:
        path = resolve_path(self.init, base_directory)
        if not path.suffix:
            suggestion = format_suggestion(self.init, INIT_METHODS)
            raise InputError(f"init: '{self.init}' is neither a method nor a file. {suggestion}")
        try:
            return list(read_table(path).tolist())
        except InputError as error:
            raise InputError(f"init: {error}") from None

    def validate_engines(self, engines: list[str]) -> None:
        reference_engines = [engine for engine in engines if engine in ("spark-reference", "reference")]
        if self.algorithm != "lloyd" and reference_engines:
            raise InputError(
                f"algorithm: {' and '.join(reference_engines)} can run only lloyd, not {self.algorithm}. "
                "Choose the engine spark-tuned or tuned."
            )
        if self.k == 1 and "spark-reference" in engines:
            raise InputError("k: MLlib needs at least 2 clusters. Raise k, or leave out spark-reference.")

    def validate_data(self, data: Dataset) -> None:
        validate_squarable(data)
        choose_scaling(data, compute_block_extrema(data.pieces()), self.centers)  # rejects extreme outliers

    def to_columns(self) -> dict[str, Any]:
        return self.model_dump(exclude={"centers", *self._list_unused_parameters()})


WORKLOAD = Workload(
    kind="scene",
    view="rows",
    params=KMeansParams,
    engines={
        "spark-reference": EngineSpec(
            "workloads.kmeans.spark_reference:MLlibKMeans",
            max_value=MAX_VALUE,
            estimate_requirements=requirements.estimate_mllib,
            uses_partitions=True,
        ),
        "spark-tuned": EngineSpec(
            "workloads.kmeans.tuned:TunedKMeans",
            max_value=MAX_VALUE,
            estimate_requirements=requirements.estimate_tuned,
            all_python=True,
        ),
        "reference": EngineSpec(
            "workloads.kmeans.reference:ScikitLearnKMeans",
            on_cluster=False,
            max_value=MAX_VALUE,
            estimate_requirements=requirements.estimate_scikit_learn,
        ),
        "tuned": EngineSpec(
            "workloads.kmeans.tuned:TunedKMeans",
            on_cluster=False,
            max_value=MAX_VALUE,
            estimate_requirements=requirements.estimate_tuned,
        ),
    },
    judge="workloads.kmeans.check:KMeansJudge",
    estimate_judge_bytes=requirements.estimate_judge_bytes,
)
