"""Dimensionality reduction of hyperspectral pixels, scored by classification, after Myasnikov."""

from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field

from workloads.contract import EngineSpec, Params, Workload
from workloads.data.dataset import Dataset, DatasetInfo
from workloads.errors import InputError
from workloads.reduce import requirements

Method = Literal["pca", "nlm", "isomap", "lle", "eigenmaps"]
Metric = Literal["euclidean", "sam"]

ENGINES_BY_METHOD = {
    "pca": ("spark-reference", "spark-tuned", "reference", "tuned"),
    "nlm": ("tuned",),
    "isomap": ("reference", "tuned"),
    "lle": ("reference", "tuned"),
    "eigenmaps": ("reference", "tuned"),
}
# The check computes fourth powers, which must neither overflow nor underflow.
MAX_VALUE = 1e60
MIN_SPREAD = 1e-60
MIN_ANGLE = 1e-7  # below this, spectra differ only by float32 rounding
MAX_FEATURES = 4096  # the covariance matrix is decomposed as a dense matrix
MAX_ITEMS = 120_000  # for the methods whose cost is quadratic in the item count
MAX_ITEMS_LLE = 60_000  # limited by the fill-in of the sparse LU factors
MAX_LABELLED_ITEMS_SVM = 120_000
MIN_LABELLED_ITEMS = 5


class ReduceParams(Params):
    """The reduction method, its settings, and the classifier that scores the embedding."""

    method: Method = "pca"
    metric: Metric = "euclidean"
    dimensions: int = Field(10, ge=1, le=1000)
    iterations: int = Field(100, ge=100, le=100_000)  # nlm only; it does not converge in fewer than 100
    neighbors: int = Field(12, ge=2, le=1000)
    landmarks: float = Field(300, gt=0)  # isomap only: a count, or a fraction of the items if at most 1
    classifier: Literal["1-nn", "svm"] = "1-nn"
    svm_c: float = Field(100, ge=1e-3, le=1e6)

    @property
    def has_graph(self) -> bool:
        """Whether the method works on a k-nearest-neighbour graph."""
        return self.method not in ("pca", "nlm")

    def get_landmark_count(self, item_count: int) -> int:
        """Return `landmarks` as a count of at most `item_count`."""
        return min(item_count, round(self.landmarks * item_count if self.landmarks <= 1 else self.landmarks))

    def resolve(self, data: DatasetInfo, base_directory: Path) -> Self:
        [feature_count] = data.item_shape
        max_items = MAX_ITEMS_LLE if self.method == "lle" else MAX_ITEMS
        if self.method != "pca" and data.count > max_items:
            raise InputError(
                f"method: {self.method} takes at most {max_items:,} items, and {data.name} has "
                f"{data.count:,}. Select fewer with `labelled_only` or `every`, or use pca."
            )
        if feature_count > MAX_FEATURES:
            raise InputError(
                f"{data.name} has {feature_count:,} features, and reduce takes {MAX_FEATURES:,} at most."
            )
        if self.dimensions > feature_count or self.dimensions > data.count - 2:
            raise InputError(
                f"dimensions: {self.dimensions} is too many for {data.name}. It can be at most its "
                f"{feature_count} features, and must be at least 2 below its {data.count:,} items."
            )
        if self.has_graph and self.neighbors >= data.count:
            raise InputError(
                f"neighbors: {self.neighbors} must be below the {data.count} items of {data.name}."
            )
        if self.landmarks > 1 and self.landmarks % 1:
            raise InputError(f"landmarks: {self.landmarks} is neither an integer nor a fraction up to 1.")
        landmark_count = self.get_landmark_count(data.count)
        min_landmarks = self.dimensions + 2
        if self.method == "isomap" and landmark_count < min_landmarks:
            raise InputError(
                f"landmarks: {self.dimensions} dimensions need at least {min_landmarks}, "
                f"not {landmark_count}."
            )
        return self

    def select_default_engines(self, engines: list[str]) -> list[str]:
        return [engine for engine in engines if engine in ENGINES_BY_METHOD[self.method]]

    def validate_engines(self, engines: list[str]) -> None:
        supported = ENGINES_BY_METHOD[self.method]
        for engine in engines:
            if engine not in supported:
                raise InputError(
                    f"engines: {engine} has no {self.method}. Choose from: {', '.join(supported)}."
                )

    def validate_data(self, data: Dataset) -> None:
        self._validate_labels(data)
        minima, maxima = np.inf, -np.inf
        distinct_rows: set[bytes] = set()
        for _, block in data.pieces():
            rows = block.astype(np.float64)
            if self.metric == "sam":
                norms = np.linalg.norm(rows, axis=1, keepdims=True)
                if norms.min() < MIN_SPREAD:
                    raise InputError(
                        f"metric: {data.name} has an item that is all zeros, which has no spectral angle. "
                        "Exclude it with `nodata` or `labelled_only`, or use euclidean."
                    )
                rows /= norms
            if self.has_graph and len(distinct_rows) <= self.dimensions:
                distinct_rows.update(row.tobytes() for row in rows)
            minima = np.minimum(minima, rows.min(axis=0))
            maxima = np.maximum(maxima, rows.max(axis=0))
        min_spread = MIN_ANGLE if self.metric == "sam" else MIN_SPREAD
        if np.max(maxima - minima) < min_spread:
            raise InputError(
                f"With metric={self.metric}, the items of {data.name} differ by less than {min_spread:g}."
            )
        # Any further axis could only separate identical items.
        if self.has_graph and len(distinct_rows) <= self.dimensions:
            raise InputError(
                f"dimensions: {self.dimensions} must be below the {len(distinct_rows)} distinct items of "
                f"{data.name}, or {self.method} has no unique solution."
            )

    def _validate_labels(self, data: Dataset) -> None:
        labels = data.labels()
        if labels is None:
            raise InputError(
                f"reduce is scored by classification, and {data.name} has no labels. Give `labels`."
            )
        if data.kind == "scene":
            labels = labels[labels != 0]
        class_count = len(np.unique(labels))
        if class_count < 2 or len(labels) < MIN_LABELLED_ITEMS:
            raise InputError(
                f"labels: reduce needs at least {MIN_LABELLED_ITEMS} labelled items of 2 classes, "
                f"and {data.name} has {len(labels):,} of {class_count}."
            )
        if self.classifier == "svm" and len(labels) // data.copies > MAX_LABELLED_ITEMS_SVM:
            raise InputError(
                f"classifier: svm takes at most {MAX_LABELLED_ITEMS_SVM:,} labelled items, and {data.name} "
                f"has {len(labels):,}. Select fewer with `every`, or use 1-nn."
            )

    def to_columns(self) -> dict[str, Any]:
        """Omit the parameters that the method and the classifier do not use."""
        is_used = {
            "iterations": self.method == "nlm",
            "neighbors": self.has_graph,
            "landmarks": self.method == "isomap",
            "svm_c": self.classifier == "svm",
        }
        return {name: value for name, value in self if is_used.get(name, True)}


WORKLOAD = Workload(
    kind="scene",
    view="rows",
    params=ReduceParams,
    engines={
        "spark-reference": EngineSpec(
            "workloads.reduce.spark_reference:MLlibReducer",
            max_value=MAX_VALUE,
            estimate_requirements=requirements.estimate_mllib,
            uses_partitions=True,
        ),
        "spark-tuned": EngineSpec(
            "workloads.reduce.tuned:TunedReducer",
            max_value=MAX_VALUE,
            estimate_requirements=requirements.estimate_tuned,
            all_python=True,
        ),
        "reference": EngineSpec(
            "workloads.reduce.reference:ScikitLearnReducer",
            on_cluster=False,
            max_value=MAX_VALUE,
            estimate_requirements=requirements.estimate_scikit_learn,
        ),
        "tuned": EngineSpec(
            "workloads.reduce.tuned:TunedReducer",
            on_cluster=False,
            max_value=MAX_VALUE,
            estimate_requirements=requirements.estimate_tuned,
        ),
    },
    judge="workloads.reduce.check:ReduceJudge",
    estimate_judge_bytes=requirements.estimate_judge_bytes,
)
