"""The typed model of manifest.json, which records how a result set was produced.

The manifest is written before the cluster starts, so that a sweep can be resumed at any point. Fields that
are known only later are optional. `harness.planning.manifest_builder` fills them in.
"""

import json
from pathlib import Path
from typing import Any, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    ModelWrapValidatorHandler,
    PrivateAttr,
    SerializerFunctionWrapHandler,
    StrictBool,
    StrictInt,
    ValidationError,
    model_serializer,
    model_validator,
)

from harness.results import FORMAT_VERSION, MANIFEST_FILE, CorruptResultsError
from harness.schedule import Cell, RunBatch, Warmups, schedule_batches
from workloads.data.selection import Selection

SELECTION_KEYS = tuple(Selection.model_fields)  # undeclared keys of a `CaseRecord`

FactsByHost = dict[str, dict[str, Any]]


class StoredModel(BaseModel):
    """An immutable JSON object that round-trips with its undeclared keys and key order, and no defaults."""

    model_config = ConfigDict(extra="allow", frozen=True)

    _key_order: tuple[str, ...] = PrivateAttr(())

    @model_validator(mode="wrap")
    @classmethod
    def _record_key_order(cls, value: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        model = validate(value)
        if isinstance(value, dict):
            model._key_order = tuple(value)
        return model

    @model_serializer(mode="wrap")
    def _restore_key_order(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        content: dict[str, Any] = serialize(self)
        return {key: content[key] for key in self._key_order if key in content} | content

    def to_dict(self) -> dict[str, Any]:
        """Return the stored keys and values as plain data."""
        return self.model_dump(exclude_unset=True)

    def replace(self, **changes: Any) -> Self:
        """Return a validated copy with `changes` applied. A value may be a model or plain data."""
        return self.model_validate(self.to_dict() | changes)


class Versions(StoredModel):
    """The version of the code that ran the sweep."""

    sparksweep: str
    code: str | None = None  # the checksum of the uploaded code


class DatasetRecord(StoredModel):
    """A case's data set. `checksum` is set once the data has been prepared."""

    name: str
    synthetic: StrictBool
    shape: list[int] | None = None  # as stored
    used_shape: list[int] | None = None  # after cleaning
    dtype: str | None = None
    notes: list[str] = []
    georef: dict[str, Any] | None = None
    checksum: str | None = None


class PriceRecord(StoredModel):
    """Hourly prices."""

    worker: float
    baseline: float
    cluster: float  # all machines, including the master
    currency: str


class WorkerRecord(StoredModel):
    """A Spark worker, and the host that it ran on."""

    name: str
    host: str


class ClusterRecord(StoredModel):
    """The cluster. The fields after `price` are set once it has started."""

    name: str
    provider: str
    shape: dict[str, Any]  # what another cluster must match to resume the sweep
    held: StrictInt  # the number of workers that are billed, idle or not
    price: PriceRecord | None
    workers: list[WorkerRecord] = []
    baseline: WorkerRecord | None = None
    shared_hypervisors: list[list[str]] = []
    spark: dict[str, Any] = {}


class RebuildRecord(StoredModel):
    """A cluster with different machines or software, on which the sweep was resumed."""

    hosts: FactsByHost


class CaseRecord(StoredModel):
    """A resolved case. Only the keys that are read back are declared; see `harness.config.plan`."""

    name: str
    workload: str
    data: str | None = None
    params: dict[str, Any]
    warmups: Warmups
    published: dict[str, Any] | None = None
    stands_in_for: str | None = None
    spark: dict[str, str] | None = None
    display_name: str | None = None
    class_names: dict[str, str] | None = None  # by label


class PlanRecord(StoredModel):
    """The resolved plan. Only the keys that are read back are declared; see `harness.config.plan`."""

    runs: StrictInt
    precision: float | None = None
    scaling: str = "strong"
    seed: StrictInt
    note: str | None = None
    cases: list[CaseRecord]
    overviews: list[dict[str, Any]] = []
    engine_names: dict[str, str] | None = None  # display names, by engine

    @property
    def is_weak_scaling(self) -> bool:
        return self.scaling == "weak"

    def get_case(self, name: str) -> CaseRecord:
        """Return the case called `name`. Raise KeyError if there is none."""
        for case in self.cases:
            if case.name == name:
                return case
        raise KeyError(name)


class CellRecord(StoredModel):
    """A stored `Cell`. The fields that have a default in `Cell` may be absent."""

    case: str
    engine: str
    nodes: StrictInt
    cores: StrictInt
    on_cluster: StrictBool
    shared_cores: StrictBool


class WorkerFingerprint(StoredModel):
    """One worker's micro-benchmark results. Each metric is an undeclared key with a list of samples."""

    host: str
    machine: Any
    cores: StrictInt
    is_dedicated_baseline: StrictBool

    def get_samples(self, metric_key: str) -> list[float]:
        """Return the samples of a metric, or an empty list if it was not measured."""
        return (self.model_extra or {}).get(metric_key) or []


class Fingerprint(StoredModel):
    """The micro-benchmark results of all workers, at one point in time."""

    phase: str  # "before" or "after" the runs of `job`
    at: str
    job: str
    cluster_build: StrictInt
    workers: dict[str, WorkerFingerprint]
    errors: list[str]


class SizeSettings(StoredModel):
    """The effective settings that are specific to one size of an engine."""

    nodes: StrictInt
    cores: StrictInt
    settings: dict[str, Any]


class EngineSettings(StoredModel):
    """An engine's effective Spark and JVM settings: those common to all sizes, and the rest by size."""

    common: dict[str, Any]
    by_size: list[SizeSettings]


class Manifest(StoredModel):
    """The content of manifest.json. The field names are the stored keys."""

    format: StrictInt
    id: str
    name: str
    started_at: str
    versions: Versions
    caveats: list[str]
    data: dict[str, DatasetRecord]  # by case
    cluster: ClusterRecord
    hosts: FactsByHost  # of the first cluster build
    rebuilds: list[RebuildRecord]
    timed_code: dict[str, str]  # checksums by source file
    files: dict[str, dict[str, str]] = {}  # checksums of the files that parameters name, by case and path
    plan: PlanRecord
    plan_file: dict[str, Any] | None  # its `path`, and its unresolved `plan`
    round_ends: list[StrictInt]  # the cumulative run count at the end of each round
    cells: list[CellRecord]
    one_phase_engines: dict[str, list[str]] = {}  # those without `predict`, by case
    fingerprints: list[Fingerprint] = []
    effective_settings: dict[str, dict[str, EngineSettings]] = {}  # by case and engine

    @model_validator(mode="after")
    def _validate_cells(self) -> Self:
        try:
            cells = self.get_cells()
        except TypeError as error:
            raise ValueError(f"cells: {error}") from None
        case_names = {case.name for case in self.plan.cases}
        for cell in cells:
            if cell.case not in case_names:
                raise ValueError(f"cells refers to case '{cell.case}', which is not in plan.cases")
            if cell.case not in self.data:
                raise ValueError(f"data.{cell.case} is missing")
        return self

    @property
    def build_count(self) -> int:
        """The number of cluster builds, which is also the `cluster_build` of the latest one."""
        return len(self.rebuilds) + 1

    def get_hosts_by_build(self) -> dict[int, FactsByHost]:
        """Return the host facts of each cluster build, by its `cluster_build` number."""
        return dict(enumerate([self.hosts, *(rebuild.hosts for rebuild in self.rebuilds)], start=1))

    def has_predict(self, case: str, engine: str) -> bool:
        """Return whether `engine` has a predict phase. Release 0.1.0 did not list its scripts here."""
        return engine not in self.one_phase_engines.get(case, [])

    def get_cells(self) -> list[Cell]:
        """Return the sweep's cells, in the order of the plan."""
        return [Cell(**record.to_dict()) for record in self.cells]

    def build_schedule(self) -> list[RunBatch]:
        """Return all planned batches of runs, in execution order."""
        warmups = {case.name: case.warmups for case in self.plan.cases}
        return schedule_batches(
            self.get_cells(), round_ends=self.round_ends, warmups=warmups, seed=self.plan.seed
        )

    def to_json(self) -> bytes:
        """Return the content of manifest.json."""
        return json.dumps(self.to_dict(), indent=2).encode() + b"\n"


def read_manifest(directory: Path) -> Manifest:
    """Read the manifest of the result set in `directory`.

    Raise FileNotFoundError if there is none, and CorruptResultsError if it is invalid.
    """
    path = directory / MANIFEST_FILE
    if not path.is_file():
        raise FileNotFoundError(f"'{directory}' is not a result set: it has no {MANIFEST_FILE}.")
    return parse_manifest(path.read_bytes(), path)


def parse_manifest(content: bytes, path: Path) -> Manifest:
    """Parse the `content` of the manifest at `path`. Raise CorruptResultsError if invalid or too new."""
    try:
        document = json.loads(content)
    except ValueError as error:
        raise CorruptResultsError(f"'{path}' is damaged: {error}") from None
    version = document.get("format") if isinstance(document, dict) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise CorruptResultsError(
            f"'{path.parent}' has format {version}; upgrade sparksweep, which reads format {FORMAT_VERSION}."
        )
    try:
        return Manifest.model_validate(document)
    except ValidationError as error:
        raise CorruptResultsError(f"'{path}' is damaged: {_describe_first_error(error)}.") from None


def _describe_first_error(error: ValidationError) -> str:
    details = error.errors()[0]
    location = ".".join(map(str, details["loc"]))
    if details["type"] == "missing":
        return f"{location} is missing"
    if details["type"] == "value_error":
        return str(details["ctx"]["error"])
    return f"{location}: {details['msg']}" if location else details["msg"]
