"""Opening and preparing, on the master, a data set on storage that the nodes share.

Usage: `prepare_data REQUEST_JSON`. It prints a `PrepareResponse`.
"""

import sys
import tempfile
from pathlib import Path

from pydantic import BaseModel

from harness.runner.job import CLUSTER_PATH_PREFIX
from workloads.data.cleaning import describe_source
from workloads.data.dataset import Dataset, DatasetInfo, Kind, View
from workloads.data.locations import resolve_location
from workloads.data.prepare import prepare_dataset
from workloads.data.selection import Selection
from workloads.data.sources import open_source
from workloads.errors import InputError

DEFAULT_CACHE_NAME = ".sparksweep"


class PrepareRequest(BaseModel, frozen=True):
    """The data to open. Its locations are as in the plan, including CLUSTER_PATH_PREFIX."""

    location: str
    labels_location: str | None
    kind: Kind | None
    default_kind: Kind | None
    selection: Selection
    view: View
    cache_directory: str | None  # default: DEFAULT_CACHE_NAME beside the data
    prepare: bool = False  # also write the blocks, and return the `Dataset`


class PrepareResponse(BaseModel):
    """Either the message of an InputError, or the description of the data."""

    error: str | None = None
    info: DatasetInfo | None = None
    dataset: Dataset | None = None


def handle_request(request: PrepareRequest) -> PrepareResponse:
    """Describe the data, and prepare it if requested. Raises InputError."""
    location = request.location.removeprefix(CLUSTER_PATH_PREFIX)
    labels_location = (request.labels_location or "").removeprefix(CLUSTER_PATH_PREFIX)
    cache_directory = Path(request.cache_directory or _get_default_cache_directory(location))
    _create_writable_directory(cache_directory)
    source = open_source(
        location,
        labels=labels_location or None,
        kind=request.kind,
        default_kind=request.default_kind,
        home=cache_directory,
        selection=request.selection,
    )
    dataset = prepare_dataset(source, request.view, cache_directory) if request.prepare else None
    return PrepareResponse(info=describe_source(source, request.view), dataset=dataset)


def _get_default_cache_directory(location: str) -> Path:
    path = resolve_location(location, Path())[0]
    return next(filter(Path.is_dir, path.parents)) / DEFAULT_CACHE_NAME


def _create_writable_directory(directory: Path) -> None:
    try:
        directory.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=directory).close()
    except OSError as error:
        raise InputError(
            f"The cluster's user cannot write the prepared data to {directory}: {error.strerror}. "
            "Grant it write access, or set the plan's `shared_cache` to another shared directory."
        ) from None


if __name__ == "__main__":
    try:
        response = handle_request(PrepareRequest.model_validate_json(sys.argv[1]))
    except InputError as input_error:
        response = PrepareResponse(error=str(input_error))
    print(response.model_dump_json())
