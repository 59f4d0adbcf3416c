"""The journal, runs.jsonl: one JSON line per attempt, synced to disk as the attempt ends.

All result tables are derived from it.
"""

import codecs
import json
import os
from collections import defaultdict
from collections.abc import Iterable
from math import inf
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from harness.results import MANIFEST_FILE, CorruptResultsError
from harness.results.manifest import Manifest
from harness.schedule import RunKey
from harness.timeline import PARTS

Status = Literal["ok", "failed", "wrong", "timeout"]

# How far the sum of a breakdown's parts may be from its phase's time.
BREAKDOWN_RELATIVE_TOLERANCE = 0.01
BREAKDOWN_ABSOLUTE_TOLERANCE_S = 0.005


class NodeUsage(BaseModel):
    """The resource usage of one node during a run's fit and predict."""

    cpu_use: float | None
    cpu_steal: float | None
    cpu_iowait: float | None = None
    cpu_foreign: float | None = None
    peak_memory_mb: int | None
    sent_bytes: int
    received_bytes: int


class Usage(BaseModel):
    """The resource usage of all nodes during a run's fit and predict."""

    cpu_use: float | None
    cpu_steal: float
    cpu_iowait: float | None = None
    cpu_foreign: float | None = None
    peak_memory_mb: int | None
    network_bytes: int
    tasks: int
    task_s: float
    gc_s: float
    shuffle_read_bytes: int
    shuffle_write_bytes: int
    by_node: dict[str, NodeUsage]


class PhaseBreakdown(BaseModel):
    """Where the time of one phase of a run went. All durations are averages over the task slots."""

    start_ms: int  # the timer's start, since the Unix epoch; it locates the phase in the event log
    # These sum to the phase's time.
    driver_s: float = 0
    compute_s: float = 0
    shuffle_s: float = 0
    serialization_s: float = 0
    scheduling_s: float = 0
    imbalance_s: float = 0
    # These overlap the parts above, and are None if they were not measured.
    gc_s: float | None = None
    python_s: float | None = None
    network_bytes: int | None = None
    jobs: int | None = None
    tasks: int | None = None

    def sums_to(self, phase_s: float) -> bool:
        """Return whether the parts add up to `phase_s`, the time of the phase."""
        total_s: float = sum(getattr(self, f"{part}_s") for part in PARTS)
        return (
            abs(total_s - phase_s) <= BREAKDOWN_RELATIVE_TOLERANCE * phase_s + BREAKDOWN_ABSOLUTE_TOLERANCE_S
        )


class Attempt(BaseModel):
    """One execution of a run. The field names are stored, and their order is that of runs.csv."""

    case: str
    workload: str
    engine: str
    dataset: str
    nodes: int
    cores: int
    round: int
    run: int
    warmup: bool
    seed: int
    status: Status
    load_s: float | None = None
    fit_s: float | None = None
    predict_s: float | None = None
    work_s: float | None = None  # a script's `fit_s` without Spark's start-up and shutdown
    nodes_used: int | None = None
    workers: list[str] | None = None
    params: dict[str, Any]
    sweep_id: str | None = None
    will_repeat: bool = False  # it was contended, and its application made another attempt
    recorded: dict[str, Any] = {}
    usage: Usage | None = None
    breakdown: dict[str, PhaseBreakdown] = {}  # by phase; release 0.1.0 has none
    details: dict[str, Any] = {}
    shared_cores: bool
    synthetic: bool
    unchecked: bool = False
    spilled: bool = False
    contended: bool = False
    cluster_build: int = 1
    attempt: int
    check_s: float | None = None
    elapsed_s: float | None = None
    finished_at: str
    application: str | None = None
    cause: str | None = None

    @property
    def key(self) -> RunKey:
        return self.case, self.engine, self.nodes, self.cores, self.round, self.run

    @property
    def is_script(self) -> bool:
        """Whether this successful attempt ran `spark-submit`. Release 0.1.0 recorded no application ids."""
        return "spark_app_ids" in self.details or (self.load_s is None and self.predict_s is None)

    @property
    def is_final(self) -> bool:
        """Whether the run is finished, and will not be retried."""
        return self.status in ("ok", "wrong") and not self.will_repeat


class Journal:
    """The append-only file of attempts at `path`. A crash may leave a partial last line, which is ignored."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def get_size(self) -> int:
        """Return the file's size in bytes, or 0 if it does not exist."""
        return self.path.stat().st_size if self.path.exists() else 0

    def append(self, *attempts: Attempt) -> None:
        """Append `attempts` and sync the file."""
        # With `exclude_unset`, a fetched line keeps exactly the fields that its runner wrote.
        lines = (attempt.model_dump_json(exclude_unset=True) + "\n" for attempt in attempts)
        self._append_bytes("".join(lines).encode())

    def read(self) -> list[Attempt]:
        """Return all attempts. Raise CorruptResultsError if the file is missing or has an invalid line."""
        return parse_attempts(self._read_complete_lines(), self.path)

    def read_and_repair(self) -> list[Attempt]:
        """Like `read`, but also truncate a partial last line, so that the file can be appended to."""
        content = self._read_complete_lines()
        attempts = parse_attempts(content, self.path)
        if len(content) < self.get_size():
            os.truncate(self.path, len(content))
        if content and not content.endswith(b"\n"):
            self._append_bytes(b"\n")
        return attempts

    def _read_complete_lines(self) -> bytes:
        if not self.path.is_file():
            raise CorruptResultsError(f"'{self.path}' is missing.")
        content = self.path.read_bytes()
        body = content.rstrip()
        last_line_start = max(body.rfind(b"\n"), body.rfind(b"\r")) + 1
        try:
            # A line that holds a complete JSON value is not partial, even if it is an invalid record.
            json.JSONDecoder().raw_decode(body[last_line_start:].decode("utf-8-sig").lstrip())
        except ValueError:
            return content[:last_line_start]
        return content.rstrip(b"\0")

    def _append_bytes(self, content: bytes) -> None:
        try:
            with self.path.open("ab") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            error.filename = str(self.path)  # the error of a failed write has no filename
            raise


def parse_attempts(content: bytes, path: Path) -> list[Attempt]:
    """Parse complete lines of the journal at `path`. Raise CorruptResultsError for an invalid line."""
    attempts = []
    for line_number, line in enumerate(content.removeprefix(codecs.BOM_UTF8).splitlines(), start=1):
        if not line.strip():
            continue
        try:
            attempts.append(Attempt.model_validate_json(line))
        except ValidationError:
            raise CorruptResultsError(
                f"'{path}', line {line_number}, is not a valid UTF-8 JSON record. "
                "If you delete that line, --resume repeats its run."
            ) from None
    return attempts


def get_last_attempts(attempts: Iterable[Attempt]) -> dict[RunKey, Attempt]:
    """Return the last attempt of each run, in journal order.

    A failed warm-up is omitted once a later application has finished a timed run of its cell and round:
    that application may have needed fewer warm-ups, and so never have repeated it.
    """
    last_attempts: dict[RunKey, Attempt] = {}
    failed_warmups_by_batch: dict[object, list[RunKey]] = defaultdict(list)
    for attempt in attempts:
        key = attempt.key
        batch_key = key[:-1]
        if attempt.attempt >= last_attempts.get(key, attempt).attempt:
            last_attempts.pop(key, None)
            last_attempts[key] = attempt
        if attempt.warmup and not attempt.is_final:
            failed_warmups_by_batch[batch_key].append(key)
        elif not attempt.warmup and attempt.is_final:
            for warmup_key in failed_warmups_by_batch.pop(batch_key, []):
                if warmup_key in last_attempts and not last_attempts[warmup_key].is_final:
                    del last_attempts[warmup_key]
    return last_attempts


def validate_attempts(attempts: Iterable[Attempt], manifest: Manifest, path: Path) -> None:
    """Raise CorruptResultsError if the journal at `path` has a foreign record, or one with invalid times."""
    cell_keys = {(cell.case, cell.engine, cell.nodes, cell.cores) for cell in manifest.cells}
    first_records: dict[tuple[RunKey, int], Attempt] = {}
    for attempt in attempts:
        # Records of release 0.1.0 have no sweep_id, but two sweeps use the same attempt numbers.
        first_record = first_records.setdefault((attempt.key, attempt.attempt), attempt)
        if attempt.key[:4] not in cell_keys:
            problem = f"matches no cell in {MANIFEST_FILE}. Check that both files belong to the same sweep."
        elif attempt.sweep_id not in (None, manifest.id):
            problem = f"has sweep_id {attempt.sweep_id}, not {manifest.id}. Remove that sweep's lines."
        elif first_record.finished_at != attempt.finished_at:
            problem = (
                f"has two different attempts numbered {attempt.attempt}, finished at "
                f"{first_record.finished_at} and {attempt.finished_at}. Remove the other sweep's lines."
            )
        elif attempt.status == "ok" and (time_problem := _describe_invalid_times(attempt, manifest)):
            problem = time_problem
        else:
            continue
        fields = ("case", "engine", "nodes", "cores", "run")
        record = ", ".join(f"{name} {getattr(attempt, name)}" for name in fields)
        raise CorruptResultsError(f"'{path}' is damaged: the record with {record} {problem}")


def _describe_invalid_times(attempt: Attempt, manifest: Manifest) -> str | None:
    if "one_phase_engines" in manifest.model_fields_set:
        has_predict = manifest.has_predict(attempt.case, attempt.engine)
    else:  # in release 0.1.0 only scripts had no predict phase, and they were all unchecked
        has_predict = attempt.predict_s is not None or not attempt.unchecked
    times = {"fit": attempt.fit_s or 0}
    if has_predict:
        times["predict"] = attempt.predict_s or 0
    elif attempt.predict_s is not None:
        return f"has a predict_s, but {MANIFEST_FILE} lists its engine in one_phase_engines."
    if not all(0 < seconds < inf for seconds in times.values()):
        return "has status ok, but its fit_s or predict_s is not a positive number."
    if attempt.work_s is not None and not 0 < attempt.work_s <= times["fit"]:
        return "has a work_s that is not between 0 and its fit_s."
    if attempt.breakdown and attempt.breakdown.keys() != times.keys():
        return "has a breakdown for other phases than those that it has times for."
    for phase, breakdown in attempt.breakdown.items():
        if not breakdown.sums_to(times[phase]):
            return f"has a breakdown whose parts do not add up to its {phase}_s."
    return None
