"""Checking answers with the workload's judge, and saving the outputs of a checked answer."""

import codecs
import csv
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np
from pydantic_core import to_jsonable_python

from harness.runner.job import JobCase
from infra.system.files import open_atomic
from workloads.contract import Findings, Judge, Values
from workloads.custom.unchecked import UncheckedJudge
from workloads.spreadsheets import escape_formula


class AnswerChecker:
    """A case's judge and oracle. The first application saves the oracle at `oracle_path` for the others."""

    def __init__(self, case: JobCase, oracle_path: Path) -> None:
        self._case = case
        self._judge: Judge[Any] | None = None
        if not oracle_path.exists():
            if not case.is_data_validated:
                case.parse_params().validate_data(case.data)
            with open_atomic(oracle_path) as file:
                np.savez(file, allow_pickle=False, **self.load_judge().oracle())
        with np.load(oracle_path) as arrays:
            self._oracle = dict(arrays)

    def load_judge(self) -> Judge[Any]:
        """Return the judge. It is created on first use, because its imports can take a second."""
        if self._judge is None:
            target = self._case.load_workload().judge
            judge_class = resolve_name(target) if target else UncheckedJudge
            self._judge = judge_class(self._case.data, self._case.parse_params())
        return self._judge

    def check(self, answer: Values) -> Findings:
        """Return the judge's findings for `answer`. The judge raises Wrong if the answer is incorrect."""
        findings = self.load_judge().check(answer, self._oracle)
        if not isinstance(findings, Findings | None):  # returning False must not count as a passed check
            raise TypeError(
                f"check returned {findings!r:.40}. It must raise Wrong, or return Findings or None"
            )
        return findings or Findings({})


def to_json_values(values: dict[str, Any]) -> dict[str, Any]:
    """Return `values` with NumPy arrays and scalars converted to Python lists and numbers."""
    return dict(to_jsonable_python(values, fallback=lambda value: value.tolist()))


def save_outputs(findings: Findings, output_directory: Path) -> None:
    """Write each of `findings.outputs` to a CSV file if it is a table, and otherwise to a .npy file."""
    for name, output in findings.outputs.items():
        rows = _to_csv_rows(output, name)
        suffix = ".npy" if rows is None else ".csv"
        file_name = Path(name).name.removesuffix(suffix) + suffix
        with open_atomic(output_directory / file_name) as file:
            if rows is None:
                np.save(file, np.asanyarray(output))
            else:
                writer = csv.writer(codecs.getwriter("utf-8")(file), lineterminator="\n")
                writer.writerows(map(escape_formula, row) for row in rows)


def _to_csv_rows(output: Any, name: str) -> list[Any] | None:
    """Return the rows of a dict, a DataFrame, or an array whose `name` ends in .csv; otherwise None."""
    if hasattr(output, "columns") or isinstance(output, dict):
        columns = (np.atleast_1d(output[heading]).tolist() for heading in output)
        return [list(output), *zip(*columns, strict=True)]
    if name.endswith(".csv") and np.ndim(output) <= 2:
        return list(np.column_stack([output]).tolist())
    return None
