"""Recording the inputs of a result set that has no inputs.json: one of release 0.1.0, or a recovered one."""

from pathlib import Path

from pydantic import TypeAdapter

from harness.config.plan import Plan
from harness.config.yaml_loader import translate_validation_errors
from harness.execution.input_recording import record_inputs
from harness.planning.attachments import compute_attachment_checksum
from harness.planning.cases import Case, resolve_cases
from harness.planning.checksums import compute_code_checksums
from harness.planning.custom_workloads import import_workloads
from harness.planning.manifest_builder import describe_dataset
from harness.planning.request import Request
from harness.results import MANIFEST_FILE, OUTPUTS_DIRECTORY
from harness.results.inputs import Inputs
from harness.results.manifest import Manifest
from harness.runner.prepare_data import PrepareRequest
from infra.system.files import get_cache_directory
from workloads.custom.loader import is_custom_workload
from workloads.data.dataset import DatasetInfo
from workloads.data.prepare import prepare_dataset
from workloads.data.sources import Source
from workloads.errors import InputError


def rebuild_inputs(manifest: Manifest, result_directory: Path, target: Path) -> Inputs:
    """Record the files that the manifest's plan names in `target`. This imports its workload files.

    Raise InputError if one is missing, or differs from the manifest's checksums.
    """
    with translate_validation_errors(f"{MANIFEST_FILE}: plan.", Plan):
        plan = Plan.model_validate(manifest.plan.to_dict())
    copies = {  # the original may have been edited since
        case.workload: str(copy.absolute())
        for case in plan.cases
        if is_custom_workload(case.workload)
        and (copy := result_directory / OUTPUTS_DIRECTORY / case.title / Path(case.workload).name).is_file()
    }
    case_plans = [
        case.model_copy(update={"workload": copies.get(case.workload, case.workload)}) for case in plan.cases
    ]
    plan = plan.model_copy(update={"cases": case_plans})
    import_workloads(plan)

    def describe_remote_data(request: PrepareRequest) -> DatasetInfo:
        name = next(case.title for case in plan.cases if case.data == request.location)
        return TypeAdapter(DatasetInfo).validate_python(manifest.data[name].to_dict())

    cases = resolve_cases(
        Request(manifest.name, plan, Path(), Path(), nodes_are_default=False), describe_remote_data
    )
    for name, checksum in compute_code_checksums(cases, plan.requirements).items():
        if ": " in name and manifest.timed_code.get(name, checksum) != checksum:  # only the user's files
            raise InputError(f"'{name}' has changed since the sweep. Restore it.")
    for case in cases:
        if changed_input := _find_changed_input(case, manifest):
            raise InputError(f"'{changed_input}' has changed since the sweep. Restore it.")
    inputs = record_inputs(cases, plan.requirements or [], target)
    originals = {copy: original for original, copy in copies.items()}
    records = [
        record.model_copy(update={"location": originals.get(record.location, record.location)})
        for record in inputs.records
    ]
    return Inputs(records=records)  # without this process's packages, which are not the sweep's


def _find_changed_input(case: Case, manifest: Manifest) -> str | None:
    for path, checksum in manifest.files.get(case.name, {}).items():
        if compute_attachment_checksum(Path(path)) != checksum:
            return path
    if isinstance(case.source, Source) and case.source.files:
        dataset = prepare_dataset(case.source, case.workload.view, get_cache_directory())
        if describe_dataset(dataset)["checksum"] != manifest.data[case.name].checksum:
            return "' or '".join(file.location for file in case.source.files)
    return None
