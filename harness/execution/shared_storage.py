"""Data on the cluster's shared storage. The master prepares it, and the nodes read its blocks in place."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib.metadata import requires
from pathlib import Path

from packaging.requirements import Requirement

from harness.execution.upload import install_packages, upload_code
from harness.runner.job import Deployment
from harness.runner.prepare_data import PrepareRequest, PrepareResponse
from infra.cluster import Cluster, ClusterProvider, map_parallel
from infra.errors import PreconditionError
from infra.system.files import write_atomic
from workloads.data.cache import is_intact
from workloads.data.dataset import Dataset, DatasetInfo
from workloads.errors import InputError

READER_PACKAGES = {"h5py", "imagecodecs", "mrcfile", "natsort", "pillow", "rasterio", "tifffile"}
PREPARE_TIMEOUT_S = 7 * 24 * 3600


def describe_remote_data(provider: ClusterProvider, request: PrepareRequest) -> DatasetInfo:
    """Open the data on the master and return its description. Raise InputError if it is invalid."""
    with _lock_cluster(provider) as cluster:
        data_info = _send_request(cluster, request).info
    assert data_info is not None
    return data_info


def prepare_remote_data(
    provider: ClusterProvider, request: PrepareRequest, blocks_directory: Path
) -> Dataset:
    """Prepare the data on the master. Download only its labels and mask, for the report.

    Raise PreconditionError if a host cannot see the prepared blocks.
    """
    with _lock_cluster(provider) as cluster:
        dataset = _send_request(cluster, request.model_copy(update={"prepare": True})).dataset
        assert dataset is not None
        _validate_blocks_are_shared(cluster, dataset)
        local_dataset = replace(dataset, directory=blocks_directory)
        for checksum in dataset.checksums[len(dataset.blocks) :]:
            local_path = local_dataset.get_path(checksum)
            if not is_intact(local_path):
                write_atomic(local_path, cluster.master.read_file(dataset.get_path(checksum)))
    return dataset


def _validate_blocks_are_shared(cluster: Cluster, dataset: Dataset) -> None:
    sample_paths = [dataset.get_path(block.checksum) for block in (dataset.blocks[0], dataset.blocks[-1])]
    missing_by_host = map_parallel(lambda host: host.find_missing_paths(sample_paths), cluster.hosts)
    host_names = [host.name for host, missing in zip(cluster.hosts, missing_by_host, strict=True) if missing]
    if host_names:
        raise PreconditionError(
            f"{dataset.directory} is not shared: {', '.join(host_names)} cannot see the master's files "
            "there. Mount it at that path on every node."
        )


@contextmanager
def _lock_cluster(provider: ClusterProvider) -> Iterator[Cluster]:
    """Open the cluster exclusively: reading the data would disturb another sweep's times."""
    if not provider.is_persistent and not provider.capacity.one_machine:
        raise InputError(
            "A new cluster has no shared storage. Create it with `bench provision`, mount the storage on "
            "every node, and run with --cluster."
        )
    with provider.open_cluster(nodes=0, baseline_cores=0) as cluster:
        yield cluster


def _send_request(cluster: Cluster, request: PrepareRequest) -> PrepareResponse:
    code_directory = upload_code(cluster)
    readers = [entry for entry in requires("sparksweep") or [] if Requirement(entry).name in READER_PACKAGES]
    deployment = Deployment(
        topology=cluster.topology,
        code_directory=code_directory,
        class_archive=None,
        packages_directory=install_packages(cluster, code_directory, readers, master_only=True),
    )
    output = cluster.master.run_module(
        "harness.runner.prepare_data",
        request.model_dump_json(),
        env=deployment.environment,
        timeout_s=PREPARE_TIMEOUT_S,
    )
    response = PrepareResponse.model_validate_json(output)
    if response.error:
        raise InputError(f"on {cluster.master.name}: {response.error}")
    return response
