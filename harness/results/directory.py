"""Write access to the directory of a new or a resumed result set."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from pydantic import BaseModel, FiniteFloat, ValidationError

from harness.results import (
    CHECKSUMS_FILE,
    CLUSTER_FILE,
    INPUTS_DIRECTORY,
    INPUTS_FILE,
    JOURNAL_FILE,
    LOGS_DIRECTORY,
    MANIFEST_FILE,
    ORIGINAL_DIRECTORY,
    OUTPUTS_DIRECTORY,
    CorruptResultsError,
)
from harness.results.journal import Journal
from harness.results.manifest import Manifest, read_manifest
from harness.results.report_files import remove_report
from infra.system.files import acquire_file_lock, open_atomic, write_atomic
from workloads.data.dataset import EXCLUDED_LABEL, Dataset
from workloads.errors import InputError
from workloads.spreadsheets import escape_formula

if TYPE_CHECKING:
    import pandas as pd

UNFETCHED_FILE = "unfetched.json"
LOCK_FILE = ".lock"
TABLE_NAMES = ("runs", "nodes", "summary", "scaling", "breakdown")
TABLE_FILES = ("runs.parquet", *(f"{name}.csv" for name in TABLE_NAMES))


class RemoteJobRef(BaseModel):
    """The content of unfetched.json: a submitted job whose results may exist only on the master."""

    cluster: str
    job: str
    since: FiniteFloat


class ResultDirectory:
    """The files of the result set at `path`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.journal = Journal(path / JOURNAL_FILE)
        self.outputs = path / OUTPUTS_DIRECTORY
        self.logs = path / LOGS_DIRECTORY
        self._has_remote_job = False  # also kept in memory, since the directory may be deleted meanwhile

    def acquire_lock(self, command: str, timeout_s: float = 0) -> AbstractContextManager[None]:
        """Lock the result set for `command`, waiting up to `timeout_s` for another writer."""

        def format_error(holder: str) -> str:
            return f"The results in '{self.path}' are being written by {holder}. Wait for that, or stop it."

        return acquire_file_lock(self.path / LOCK_FILE, command, format_error, timeout_s)

    @contextmanager
    def create_result_set(self, manifest: Manifest, command: str = "run") -> Iterator[None]:
        """Create the result set and hold its lock. Undo the creation if the sweep ends before any attempt.

        Raise InputError if the directory is not empty or not writable.
        """
        with ExitStack() as stack:
            if not self.path.exists():
                stack.callback(self._remove_if_empty)
            try:
                stack.enter_context(self.acquire_lock(command))
                validate_output_directory(self.path)
                stack.callback(self._clear_if_unused)
                self.journal.path.touch()
                self.write_manifest(manifest)
            except OSError as error:
                raise InputError(
                    f"--out: cannot write a result set in '{self.path}': {error.strerror}."
                ) from None
            yield

    def _clear_if_unused(self) -> None:
        if self.journal.get_size() or self.read_remote_job():
            return
        for directory in (self.outputs, self.logs, self.path / INPUTS_DIRECTORY):
            shutil.rmtree(directory, ignore_errors=True)
        remove_report(self.path)
        for name in (INPUTS_FILE, CLUSTER_FILE, MANIFEST_FILE, JOURNAL_FILE):
            (self.path / name).unlink(missing_ok=True)

    def _remove_if_empty(self) -> None:
        with suppress(OSError):
            self.path.rmdir()

    def read_manifest(self) -> Manifest:
        """Read manifest.json. Raise FileNotFoundError or CorruptResultsError if that fails."""
        return read_manifest(self.path)

    def write_manifest(self, manifest: Manifest) -> None:
        """Replace manifest.json atomically."""
        write_atomic(self.path / MANIFEST_FILE, manifest.to_json())

    def read_remote_job(self) -> RemoteJobRef | None:
        """Return the job with unfetched results, if any. Raise CorruptResultsError if its file is invalid."""
        path = self.path / UNFETCHED_FILE
        try:
            return RemoteJobRef.model_validate_json(path.read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            return None
        except ValidationError:
            raise CorruptResultsError(
                f"'{path}' is damaged. Delete it; `bench teardown` still fetches the remaining results."
            ) from None

    def record_remote_job(self, remote_job: RemoteJobRef) -> None:
        """Write unfetched.json, and delete the tables and the report, which the job will make stale."""
        write_atomic(self.path / UNFETCHED_FILE, remote_job.model_dump_json().encode())
        self._has_remote_job = True
        for name in TABLE_FILES:
            (self.path / name).unlink(missing_ok=True)
        remove_report(self.path)

    def is_fetched(self) -> bool:
        """Whether no results remain only on a master."""
        return not self._has_remote_job and not (self.path / UNFETCHED_FILE).exists()

    def mark_fetched(self) -> None:
        """Record that all results of the remote job have been fetched."""
        (self.path / UNFETCHED_FILE).unlink(missing_ok=True)
        self._has_remote_job = False

    def write_ground_truth(self, case: str, dataset: Dataset) -> None:
        """Store the labels of `dataset`, if it has any, so that the report's plots never need the data."""
        labels = dataset.labels()
        if labels is None:
            return
        fill_value = 0 if dataset.kind == "scene" else EXCLUDED_LABEL
        with open_atomic(self.outputs / case / "truth.npy") as file:
            np.save(file, dataset.on_grid(labels, fill_value))

    def write_table_files(self, tables: Mapping[str, "pd.DataFrame"]) -> None:
        """Write each of TABLE_NAMES in `tables` as CSV, and `runs` also as Parquet."""
        write_atomic(self.path / "runs.parquet", tables["runs"].to_parquet(index=False))
        for name in TABLE_NAMES:
            write_atomic(self.path / f"{name}.csv", encode_csv(tables[name]))


def validate_output_directory(path: Path) -> None:
    """Raise InputError unless `path` is absent or an empty directory."""
    if (path / MANIFEST_FILE).exists():
        raise InputError(
            f"--out: '{path}' holds results, which are never overwritten. --resume continues them."
        )
    if path.exists() and (not path.is_dir() or not all(map(_is_ignorable, path.iterdir()))):
        raise InputError(
            f"--out: '{path}' exists and is not an empty directory. Results are never overwritten."
        )


def _is_ignorable(entry: Path) -> bool:
    """Whether `entry` was left by the macOS Finder, or by a command killed before it wrote the manifest."""
    if entry.name == ORIGINAL_DIRECTORY:  # `bench reproduce` unpacks its archive before the sweep starts
        return (entry / CHECKSUMS_FILE).is_file()
    if entry.name == JOURNAL_FILE:
        return not entry.stat().st_size
    return entry.name in (".DS_Store", LOCK_FILE, f".{MANIFEST_FILE}.partial")


def encode_csv(frame: "pd.DataFrame") -> bytes:
    """Return `frame` as CSV, in which a spreadsheet evaluates no text as a formula."""
    escaped = frame.copy()
    for name in frame.select_dtypes(exclude=["number", "bool"]):
        escaped[name] = frame[name].map(escape_formula, na_action="ignore")
    return escaped.rename(columns=escape_formula).to_csv(index=False).encode()
