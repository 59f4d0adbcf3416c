"""Preparing a sweep's data as blocks, and recording it in the result set."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

from harness.config.yaml_loader import translate_validation_errors
from harness.execution.input_recording import record_inputs
from harness.execution.listener import ProgressListener
from harness.execution.shared_storage import prepare_remote_data
from harness.planning.cases import Case
from harness.planning.custom_workloads import translate_user_errors
from harness.planning.manifest_builder import with_data
from harness.planning.resume import validate_data_unchanged
from harness.planning.sweep import Sweep
from harness.results.directory import ResultDirectory
from harness.runner.prepare_data import PrepareRequest
from infra.cluster import ClusterProvider
from infra.system.files import get_cache_directory, write_atomic
from workloads.data.dataset import Dataset
from workloads.data.prepare import prepare_dataset
from workloads.data.selection import format_setting
from workloads.data.sources import Source
from workloads.errors import InputError


def prepare_sweep_data(
    sweep: Sweep, provider: ClusterProvider, results: ResultDirectory, listener: ProgressListener
) -> dict[str, Dataset]:
    """Prepare each case's data and return it by case. Store the checksums, ground truth and user's inputs.

    Raise InputError if the values do not suit a case, or differ from those that a resumed sweep began with.
    """
    manifest = results.read_manifest()
    blocks_directory = get_cache_directory().absolute() / "blocks"
    prepare_remote = cache(partial(prepare_remote_data, provider, blocks_directory=blocks_directory))
    datasets = {}
    for case in sweep.cases:
        if case.workload.kind:
            listener.on_stage(f"Preparing {case.data_info.name} for {case.name}")
        datasets[case.name] = _prepare_case_data(case, prepare_remote)
    validate_data_unchanged(manifest, datasets)
    # A renamed file is still the same data set.
    datasets = {name: replace(dataset, name=manifest.data[name].name) for name, dataset in datasets.items()}
    results.write_manifest(with_data(manifest, datasets))
    for case in sweep.cases:
        results.write_ground_truth(case.name, replace(datasets[case.name], directory=blocks_directory))
        if workload_file := case.workload.file:
            for name, source in workload_file.sources.items():
                write_atomic(results.outputs / case.name / name, source)
    if any(isinstance(case.source, Source) and case.source.files for case in sweep.cases):
        listener.on_stage("Computing the data files' checksums")
    record_inputs(sweep.cases, sweep.plan.requirements or [], results.path)
    return datasets


def _prepare_case_data(case: Case, prepare_remote: Callable[[PrepareRequest], Dataset]) -> Dataset:
    with translate_validation_errors(f"case '{case.name}': "), translate_user_errors(case.workload_name):
        if isinstance(case.source, PrepareRequest):
            dataset = prepare_remote(case.source)
        else:
            dataset = prepare_dataset(case.source, case.workload.view, get_cache_directory())
        _validate_value_range(case, dataset)
        if not case.uses_shared_storage:  # otherwise the first application does this, on the cluster
            case.params.validate_data(dataset)
    return dataset


def _validate_value_range(case: Case, dataset: Dataset) -> None:
    extreme_value = max(dataset.minimum, dataset.maximum, key=abs)
    for engine in case.engines:
        max_value = case.workload.engines[engine].max_value
        if abs(extreme_value) > max_value:
            raise InputError(
                f"{dataset.name} contains the value {extreme_value}, and {engine} supports magnitudes "
                f"up to {max_value}. If it marks missing data, "
                f"declare it with {format_setting('nodata', extreme_value)}."
            )
