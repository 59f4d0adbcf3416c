"""A case's Python code: its workload file, or its script and that script's judge."""

from pathlib import Path

from harness.planning.attachments import list_attachments
from harness.planning.cases import Case
from harness.planning.custom_workloads import import_user_file
from harness.runner.job import CLUSTER_PATH_PREFIX
from workloads.contract import WorkloadFile
from workloads.custom.loader import load_judge_file
from workloads.custom.sources import read_sources
from workloads.errors import InputError


def list_code_files(case: Case) -> list[WorkloadFile]:
    """Return the user's Python files that `case` executes, each with the local modules that it imports."""
    return [file for file in (case.workload.file, read_script(case), read_judge(case)) if file]


def read_script(case: Case) -> WorkloadFile | None:
    """Return the case's Python script, or None if it has none on this machine."""
    return _read_attachment(case, case.workload.get_script_path(case.params))


def read_judge(case: Case) -> WorkloadFile | None:
    """Return the file of the judge that the case's parameters name, or None."""
    return _read_attachment(case, case.workload.get_judge_path(case.params))


def validate_script_code(case: Case, requirements: list[str]) -> None:
    """Raise InputError if the modules of the case's script cannot be uploaded, or its judge is invalid."""
    read_script(case)
    if path := case.workload.get_judge_path(case.params):
        if path not in list_attachments(case.params):
            raise InputError(f"judge: it must be a file on this machine, without {CLUSTER_PATH_PREFIX}")
        import_user_file(path, load_judge_file, requirements)


def _read_attachment(case: Case, path: Path | None) -> WorkloadFile | None:
    return read_sources(path) if path and path in list_attachments(case.params) else None
