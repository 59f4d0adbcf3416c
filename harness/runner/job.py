"""The runner's input (job.json), and the messages between the supervisor and its applications."""

import sys
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from harness.results import JOURNAL_FILE, LOGS_DIRECTORY, MANIFEST_FILE, OUTPUTS_DIRECTORY
from harness.results.journal import PhaseBreakdown, Status, Usage
from harness.schedule import Cell, Run, RunBatch
from infra.cluster import SparkTopology
from workloads.contract import Params, Workload
from workloads.custom.loader import build_workload, find_judge
from workloads.data.dataset import Dataset
from workloads.registry import find_workload

CLUSTER_PATH_PREFIX = "cluster:"  # marks a path on storage that the nodes share


class _StoredModel(BaseModel):
    """A part of job.json. The aliases are its keys, which a later release must still be able to read."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)


class JobCase(_StoredModel):
    """A case, with its paths as they are on the cluster."""

    workload: str
    module: str | None = None  # the module name of a custom workload's file
    params: dict[str, Any]
    columns: dict[str, Any]  # `params` as result columns, so that the supervisor imports no user code
    data: Dataset
    is_data_validated: bool = Field(True, alias="admitted")  # whether `Params.validate_data` has run
    spark: dict[str, str] = {}
    # Maps the suffix of each user file's path on the cluster to its original name, for error messages.
    custom_files: dict[str, str] = Field({}, alias="own_files")
    source_directory: Path | None = None  # holds the workload file or the script, and what it imports
    judge_path: Path | None = None  # the file of a script's judge, beside what it imports

    def load_workload(self) -> Workload:
        """Import and return the case's workload."""
        if self.module and self.source_directory:
            return build_workload(_import_file(self.source_directory / f"{self.module}.py"))
        workload = find_workload(self.workload)
        if self.judge_path:
            return replace(workload, judge=find_judge(_import_file(self.judge_path)))
        return workload

    def parse_params(self) -> Params:
        """Return `params` as an instance of the workload's parameter class."""
        return self.load_workload().params.model_validate(self.params)


def _import_file(path: Path) -> ModuleType:
    """An application runs only one case, so the directory of `path` can stay on `sys.path`."""
    if str(path.parent) not in sys.path:
        sys.path.insert(0, str(path.parent))
    return import_module(path.stem)


class Deployment(_StoredModel):
    """A cluster's topology, and the paths of what has been uploaded to its nodes."""

    topology: SparkTopology = Field(alias="layout")
    code_directory: Path = Field(alias="code")
    class_archive: Path | None
    packages_directory: Path | None = Field(None, alias="packages")  # holds the plan's `requirements`

    @property
    def environment(self) -> dict[str, str]:
        """The environment variables with which a process imports the uploaded code and packages."""
        directories = (self.code_directory, self.packages_directory)
        return {"PYTHONPATH": ":".join(str(directory) for directory in directories if directory)}


class Job(_StoredModel):
    """The content of job.json."""

    deployment: Deployment = Field(alias="site")
    cases: dict[str, JobCase]
    batches: list[RunBatch] = Field(alias="visits")  # the full schedule, finished runs included
    precision: float | None
    run_timeout_s: float = Field(alias="timeout")
    worker_timeout_s: float = Field(alias="patience")
    cluster_build: int
    result_directory: Path = Field(alias="results")  # on the machine that started the job

    def is_smallest_cell(self, cell: Cell) -> bool:
        """Return whether no cell of the same case and engine has fewer slots than `cell`."""
        return all(
            cell.slots <= batch.cell.slots
            for batch in self.batches
            if (batch.cell.case, batch.cell.engine) == (cell.case, cell.engine)
        )


class JobDirectory:
    """A job's paths on the master. It holds a complete result set, which can be recovered from there."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.job_file = path / "job.json"
        self.manifest = path / MANIFEST_FILE
        self.journal = path / JOURNAL_FILE
        self.outputs = path / OUTPUTS_DIRECTORY
        self.logs = path / LOGS_DIRECTORY
        self.events = path / "events"  # the event logs of the running application
        self.notices = path / "notices"  # status lines for the command that follows the sweep
        self.done_file = path / "done"  # written when the runner has reached the end of the schedule


class ApplicationSpec(BaseModel):
    """The input of one application process."""

    deployment: Deployment
    case: JobCase
    batch: RunBatch
    oracle_path: Path  # shared by all applications of the case
    event_log_directory: Path  # must not exist yet
    output_directory: Path | None  # for the outputs of run 0; None except at the smallest size


class AttemptResult(BaseModel):
    """The result of one attempt at a run. The supervisor turns it into a journal record."""

    status: Status
    cause: str | None = None
    load_s: float | None = None
    fit_s: float | None = None
    predict_s: float | None = None
    work_s: float | None = None
    check_s: float | None = None
    elapsed_s: float | None = None  # since the previous result, or since the application started
    nodes_used: int | None = None
    usage: Usage | None = None
    breakdown: dict[str, PhaseBreakdown] = {}
    spilled: bool = False
    contended: bool = False  # other processes used a node's cores inside a timer
    will_repeat: bool = False  # the application attempts this run again
    settings: dict[str, Any] = {}
    recorded: dict[str, Any] = {}
    details: dict[str, Any] = {}
    unresponsive_node: str | None = None


class ApplicationMessage(BaseModel):
    """One line from an application to the supervisor: either a stage that starts, or a result."""

    stage: str = ""
    run: Run | None = None
    result: AttemptResult | None = None
