"""Memory requirements of the reduce engines and check. Sparse LU fill-in is unpredictable and not counted."""

from math import prod
from typing import TYPE_CHECKING

from workloads.data.dataset import DatasetInfo
from workloads.requirements import CellSize, ResourceRequirements, compute_stored_bytes, estimate_cached_bytes

if TYPE_CHECKING:
    from workloads.reduce import ReduceParams


def estimate_mllib(data: DatasetInfo, params: "ReduceParams", size: CellSize) -> ResourceRequirements:
    """Return the requirements of `spark-reference`."""
    return ResourceRequirements(
        heap_bytes=size.cores * _compute_covariance_bytes(data) // 2,  # one triangular matrix per task
        cache_bytes=estimate_cached_bytes(data) // size.nodes,
        driver_bytes=max(_compute_covariance_bytes(data), 2 * _compute_embedding_bytes(data, params)),
    )


def estimate_scikit_learn(data: DatasetInfo, params: "ReduceParams", size: CellSize) -> ResourceRequirements:
    """Return the requirements of `reference`."""
    points_bytes = _compute_points_bytes(data)
    if params.method == "isomap":
        # The engine holds all path lengths and their squares. The check, on the driver, needs one matrix.
        matrix_bytes = 8 * data.count**2
        return ResourceRequirements(
            resident_bytes=points_bytes, working_bytes=2 * matrix_bytes, driver_bytes=matrix_bytes
        )
    return ResourceRequirements(
        resident_bytes=points_bytes, working_bytes=_compute_embedding_bytes(data, params)
    )


def estimate_tuned(data: DatasetInfo, params: "ReduceParams", size: CellSize) -> ResourceRequirements:
    """Return the requirements of `tuned` and `spark-tuned`."""
    result_bytes = 2 * _compute_embedding_bytes(data, params)  # the shards' results and their concatenation
    if params.method == "pca":
        return ResourceRequirements(
            resident_bytes=compute_stored_bytes(data) // size.nodes,
            working_bytes=2 * size.cores * _compute_covariance_bytes(data),
            driver_bytes=result_bytes,
        )
    return ResourceRequirements(
        resident_bytes=_compute_points_bytes(data),
        working_bytes=max(result_bytes, _compute_graph_bytes(data, params)),
    )


def estimate_judge_bytes(data: DatasetInfo, params: "ReduceParams") -> int:
    """Return the minimum memory of the check."""
    input_bytes = _compute_covariance_bytes(data) if params.method == "pca" else _compute_points_bytes(data)
    return _compute_embedding_bytes(data, params) + input_bytes + _compute_graph_bytes(data, params)


def _compute_graph_bytes(data: DatasetInfo, params: "ReduceParams") -> int:
    """Count the neighbour indices and distances, and the path lengths from the landmarks."""
    if not params.has_graph:
        return 0
    landmark_count = params.get_landmark_count(data.count) if params.method == "isomap" else 0
    return 8 * data.count * (2 * params.neighbors + landmark_count)


def _compute_points_bytes(data: DatasetInfo) -> int:
    return 8 * prod(data.used_shape)


def _compute_covariance_bytes(data: DatasetInfo) -> int:
    return 8 * data.item_shape[0] ** 2


def _compute_embedding_bytes(data: DatasetInfo, params: "ReduceParams") -> int:
    return 8 * data.count * params.dimensions
