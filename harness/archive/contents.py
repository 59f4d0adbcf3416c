"""Opening an unpacked archive. Its manifest and plan are untrusted, and none of its code is imported."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from packaging.requirements import Requirement

from harness.analysis.tables import Results, read_results
from harness.archive.verdicts import Tolerances, judge_reproduction
from harness.archive.zip_file import ArchiveError, is_safe_name
from harness.config.plan import CasePlan, Plan, read_plan
from harness.config.validators import is_path_requirement
from harness.config.yaml_loader import MAX_FILE_BYTES, translate_validation_errors
from harness.planning.attachments import list_attachments
from harness.results import INPUTS_DIRECTORY, INPUTS_FILE, JOURNAL_FILE, MANIFEST_FILE
from harness.results.inputs import InputRecord, Inputs, read_inputs
from harness.results.journal import Journal
from harness.results.manifest import Manifest, read_manifest
from harness.results.report_files import REPORT_DIRECTORY
from harness.runner.job import CLUSTER_PATH_PREFIX
from workloads.custom.loader import is_custom_workload
from workloads.data.datasets import BUILTIN_DATASETS
from workloads.data.datasets.catalog import CATALOG
from workloads.errors import InputError
from workloads.registry import find_workload

PLAN_FILE = f"{REPORT_DIRECTORY}/plan.yaml"


@dataclass(frozen=True)
class Archive:
    """A verified archive: a result set whose plan names only its own inputs."""

    results: Results
    records: list[InputRecord]

    @property
    def directory(self) -> Path:
        return self.results.path

    @property
    def manifest(self) -> Manifest:
        return self.results.parsed_manifest

    @property
    def code_files(self) -> list[str]:
        """The paths of the author's code, relative to `directory`."""
        return sorted({path for record in self.records if record.is_code for path in record.files_by_path})

    @property
    def index_requirements(self) -> list[str]:
        """The plan's requirements that pip downloads."""
        locations = {record.location for record in self.records}
        return [
            text for text in self.manifest.plan.to_dict().get("requirements") or [] if text not in locations
        ]


def open_archive(directory: Path, checksums: Mapping[str, str]) -> Archive:
    """Validate the archive in `directory`, whose members have `checksums`. Raises ArchiveError."""
    for name in (MANIFEST_FILE, JOURNAL_FILE, INPUTS_FILE, PLAN_FILE):
        if name not in checksums:
            raise ArchiveError(f"it has no {name}")
    try:
        manifest = read_manifest(directory)
        records = (read_inputs(directory) or Inputs()).records
        _validate_records(records, checksums)
        _validate_plan(manifest, records, directory)
        _validate_schedule(manifest, directory)
        results = read_results(directory)
        judge_reproduction(results, results, Tolerances())  # so that it cannot fail after the sweep
    except (InputError, ValueError, LookupError, TypeError, ArithmeticError, RecursionError) as error:
        raise ArchiveError(str(error).replace(f"{directory}/", "").rstrip(".")) from None
    return Archive(results, records)


def _validate_records(records: list[InputRecord], checksums: Mapping[str, str]) -> None:
    for record in records:
        names = [record.name, *record.files, *filter(None, [record.labels_name])]
        is_relative = record.location == record.portable_location and record.origin is None
        if not is_relative or not all(map(_is_inside, names)) or not all(map(is_safe_name, record.files)):
            raise ArchiveError(f"{INPUTS_FILE}: {record.location!r} points outside the archive")
        if not record.files or (record.is_named and record.location.partition(":")[0] not in CATALOG):
            raise ArchiveError(f"{INPUTS_FILE}: {record.location!r} has no files, or is an unknown data set")
        for path, file in record.files_by_path.items():
            if checksums.get(path, None if record.is_code else file.sha256) != file.sha256:
                raise ArchiveError(f"{path!r} is missing, or is not the file that the sweep used")
    recorded_paths = {path for record in records for path in record.files_by_path}
    for path in checksums:
        if path.casefold().startswith(f"{INPUTS_DIRECTORY}/") and path not in recorded_paths:
            raise ArchiveError(f"{path!r} is not an input of the sweep")
    # A link to supplied data must not become the directory of another file.
    all_paths = recorded_paths | checksums.keys()
    if collisions := all_paths & {
        str(parent) for path in all_paths for parent in PurePosixPath(path).parents
    }:
        raise ArchiveError(f"{min(collisions)!r} is both a file and a directory")


def _is_inside(name: str) -> bool:
    """Like `is_safe_name`, but reader options may contain any character."""
    return not name.startswith("/") and ".." not in name.replace(":", "/").split("/")


def _validate_plan(manifest: Manifest, records: list[InputRecord], directory: Path) -> None:
    content = manifest.plan.to_dict()
    with translate_validation_errors(f"{MANIFEST_FILE}: plan.", Plan):
        plan = Plan.model_validate(content)
    locations = {record.location for record in records}
    code_locations = {record.location for record in records if record.is_code}
    outside_locations = [
        *(
            case.workload
            for case in plan.cases
            if is_custom_workload(case.workload) and case.workload not in code_locations
        ),
        *(text for case in plan.cases for text in _list_file_locations(case) if text not in locations),
        *(path for paths in manifest.files.values() for path in paths if path not in locations),
        *(
            text
            for text in plan.requirements or []
            if text not in code_locations and not _is_remote_requirement(text)
        ),
    ]
    if outside_locations:
        raise ArchiveError(f"its plan names {outside_locations[0]!r}, which is not in the archive")
    # The manifest's plan is the one that runs, and plan.yaml is the one that a reviewer reads.
    if (directory / PLAN_FILE).stat().st_size <= MAX_FILE_BYTES:
        shown_plan = Plan.model_validate(Inputs(records=records).relocate_plan(content, "../"))
        if read_plan(directory / PLAN_FILE).model_dump_json() != shown_plan.model_dump_json():
            raise ArchiveError(f"{PLAN_FILE} differs from the plan in {MANIFEST_FILE}")


def _list_file_locations(case: CasePlan) -> Iterator[str]:
    """Yield the data, labels and parameters that are known to be local files without importing user code."""
    if case.grid or case.stand_in:
        raise ArchiveError(f"case '{case.title}' has a grid or a stand_in, which no stored plan has")
    is_named = (case.data or "").partition(":")[0] in (*BUILTIN_DATASETS, *CATALOG) and _is_inside(
        case.data or ""
    )
    for location in (None if is_named else case.data, case.labels):
        if location and not location.startswith(CLUSTER_PATH_PREFIX):
            yield location
    if not is_custom_workload(case.workload):
        params_class = find_workload(case.workload).params
        with translate_validation_errors(f"case '{case.title}': ", params_class):
            yield from map(str, list_attachments(params_class.model_validate(case.params)))


def _is_remote_requirement(text: str) -> bool:
    if is_path_requirement(text):
        return False
    url = Requirement(text).url
    return not url or url.partition("://")[0].rpartition("+")[2] in ("http", "https", "ssh")


def _validate_schedule(manifest: Manifest, directory: Path) -> None:
    """The analysis allocates memory in proportion to these numbers."""
    run_count = manifest.plan.runs
    numbers = [*manifest.round_ends, len(manifest.round_ends)]
    numbers += [attempt.round for attempt in Journal(directory / JOURNAL_FILE).read()]
    if not all(0 <= number <= run_count for number in numbers):
        raise ArchiveError(f"its rounds do not match its plan's {run_count} runs")
