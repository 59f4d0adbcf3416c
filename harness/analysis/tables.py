"""Loading a result set as pandas DataFrames."""

import json
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from harness.analysis.breakdown import build_breakdown_table
from harness.analysis.cost import ResourceCost, compute_cost
from harness.analysis.series import (
    CELL_KEY_COLUMNS,
    PHASES,
    TIMERS,
    Series,
    Timer,
    build_series,
    find_timers,
    merge_timers,
)
from harness.analysis.summary import build_scaling_table, build_summary
from harness.analysis.swept_settings import ITEMS_KEY, SettingsByCase, find_swept_settings, get_item_count
from harness.paths import strip_directories
from harness.results import JOURNAL_FILE
from harness.results.journal import Attempt, Journal, NodeUsage, Usage, get_last_attempts, validate_attempts
from harness.results.manifest import Manifest, read_manifest
from harness.results.pending_runs import select_required_batches
from harness.schedule import Cell

ATTEMPT_FIELDS = list(Attempt.model_fields)
# In the runs table, the workload's columns and USAGE_COLUMNS come between these two groups.
LEADING_COLUMNS = ATTEMPT_FIELDS[: ATTEMPT_FIELDS.index("params")]
TRAILING_COLUMNS = ATTEMPT_FIELDS[ATTEMPT_FIELDS.index("details") + 1 :]
USAGE_COLUMNS = [name for name in Usage.model_fields if name != "by_node"]
CPU_FRACTION_COLUMNS = ("cpu_use", "cpu_steal", "cpu_iowait", "cpu_foreign")
RUN_COLUMNS = [*CELL_KEY_COLUMNS, "round", "run", "warmup", "status"]  # repeated in the nodes table
RESERVED_NAMES = {*ATTEMPT_FIELDS, *Usage.model_fields, *NodeUsage.model_fields, "node", "load", *PHASES}
RESERVED_NAMES -= {"breakdown", "work_s"}  # the first is not a column, and only scripts have the second


@dataclass(frozen=True)
class Results:
    """A loaded result set. docs/results.md describes the columns of the tables."""

    path: Path
    parsed_manifest: Manifest
    runs: pd.DataFrame  # the last attempt of each run, in order of completion
    nodes: pd.DataFrame  # each node's resource usage in each of those attempts
    summary: pd.DataFrame  # one row per cell
    scaling: pd.DataFrame  # Amdahl's law for each case, engine and phase
    attempts: list[Attempt]  # the journal's record for each row of `runs`
    series: list[Series]  # the counted runs
    spent: ResourceCost  # by all attempts, including Spark's start-up and the checks
    swept_settings: SettingsByCase  # by case and column: the Spark settings and data keys that differ
    case_columns: pd.DataFrame  # those and the item count, indexed by case; every table includes them

    @property
    def timers(self) -> tuple[Timer, ...]:
        """The timers that any engine has. Only these have columns in the tables."""
        return merge_timers(series.timers for series in self.series)

    @cached_property
    def manifest(self) -> dict[str, Any]:
        """The content of manifest.json as plain data."""
        return self.parsed_manifest.to_dict()

    @cached_property
    def breakdown(self) -> pd.DataFrame:
        """Where the time of each cell and phase went. It has no rows for the runs of release 0.1.0."""
        table = build_breakdown_table(self.series, self.attempts, self.summary)
        return _insert_case_columns(table, self.case_columns, after="phase")


def read_results(directory: str | PathLike[str]) -> Results:
    """Compute the tables of the result set in `directory` from its manifest and journal.

    Raise FileNotFoundError if it has no manifest, and CorruptResultsError if either file is invalid.
    """
    path = Path(directory).expanduser()
    manifest = read_manifest(path)
    all_attempts = Journal(path / JOURNAL_FILE).read()
    validate_attempts(all_attempts, manifest, path / JOURNAL_FILE)
    attempts = list(get_last_attempts(all_attempts).values())

    timers_by_series = find_timers(attempts, manifest)
    timers = merge_timers(timers_by_series.values())
    reserved_names = {*RESERVED_NAMES, *timers, *(f"{timer}_s" for timer in timers)}
    param_columns = _assign_column_names((attempt.params for attempt in attempts), "param", reserved_names)
    reserved_names.update(param_columns.values())
    recorded_columns = _assign_column_names(
        (attempt.recorded for attempt in attempts), "recorded", reserved_names
    )
    reserved_names.update(recorded_columns.values())
    swept_settings, case_columns = _build_case_columns(manifest, reserved_names)

    runs = _build_runs_table(attempts, timers, param_columns, recorded_columns)
    runs = _insert_case_columns(runs, case_columns, after="workers")
    series = build_series(runs, manifest, timers_by_series)
    score_columns = [name for name in recorded_columns.values() if pd.api.types.is_numeric_dtype(runs[name])]
    summary = build_summary(series, score_columns, _count_planned_runs(manifest, all_attempts), manifest)
    return Results(
        path=path,
        parsed_manifest=manifest,
        runs=runs,
        nodes=_insert_case_columns(_build_nodes_table(attempts), case_columns, after="cores"),
        summary=_insert_case_columns(summary, case_columns, after="cores"),
        scaling=_insert_case_columns(build_scaling_table(series, summary), case_columns, after="phase"),
        attempts=attempts,
        series=series,
        spent=compute_cost(sum(attempt.elapsed_s or 0 for attempt in all_attempts), manifest),
        swept_settings=swept_settings,
        case_columns=case_columns,
    )


def _assign_column_names(
    rows: Iterable[dict[str, Any]], prefix: str, reserved: Container[str]
) -> dict[str, str]:
    """Map each key of `rows` to a unique column name. A `reserved` key such as `seed` gets `prefix`."""
    columns = {key: key for row in rows for key in row}
    for key in columns:
        while columns[key] in reserved or (columns[key] != key and columns[key] in columns):
            columns[key] = f"{prefix}_{columns[key]}"
    return columns


def _build_case_columns(manifest: Manifest, reserved: Container[str]) -> tuple[SettingsByCase, pd.DataFrame]:
    """Return `Results.swept_settings` and `Results.case_columns`."""
    cases = [case.to_dict() for case in manifest.plan.cases if case.name in manifest.data]
    datasets = {name: dataset.to_dict() for name, dataset in manifest.data.items()}
    settings = find_swept_settings(cases, datasets)
    rows = [
        settings[case["name"]] | {ITEMS_KEY: get_item_count(case, datasets[case["name"]])} for case in cases
    ]
    columns = _assign_column_names(rows, "data", reserved)
    frame = _build_frame(rows, list(columns)).astype({ITEMS_KEY: "Int64"}).rename(columns=columns)
    renamed_settings = {
        case: {columns[key]: value for key, value in values.items()} for case, values in settings.items()
    }
    return renamed_settings, frame.set_axis(list(settings))


def _insert_case_columns(table: pd.DataFrame, case_columns: pd.DataFrame, after: str) -> pd.DataFrame:
    """Return `table` with the `case_columns` of each row's case, following the column `after`."""
    split_index = list(table.columns).index(after) + 1
    inserted = case_columns.loc[table["case"].tolist()].set_axis(table.index)
    return pd.concat([table.iloc[:, :split_index], inserted, table.iloc[:, split_index:]], axis=1)


def _count_planned_runs(manifest: Manifest, attempts: Sequence[Attempt]) -> dict[Cell, int]:
    if manifest.plan.precision is None:
        return dict.fromkeys(manifest.get_cells(), manifest.plan.runs)
    batches = select_required_batches(manifest.build_schedule(), attempts, manifest.plan.precision)
    return {batch.cell: batch.runs[-1].number + 1 for batch in batches}


def _build_runs_table(
    attempts: Sequence[Attempt],
    timers: Sequence[Timer],
    param_columns: dict[str, str],
    recorded_columns: dict[str, str],
) -> pd.DataFrame:
    unused_columns = {f"{timer}_s" for timer in TIMERS if timer not in timers}
    leading_columns = [name for name in LEADING_COLUMNS if name not in unused_columns]
    rows = [
        vars(attempt)
        | (vars(attempt.usage) if attempt.usage else {})
        | {param_columns[key]: value for key, value in attempt.params.items()}
        | {recorded_columns[key]: value for key, value in attempt.recorded.items()}
        for attempt in attempts
    ]
    workload_columns = [*param_columns.values(), *recorded_columns.values()]
    return _build_frame(rows, [*leading_columns, *workload_columns, *USAGE_COLUMNS, *TRAILING_COLUMNS])


def _build_nodes_table(attempts: Sequence[Attempt]) -> pd.DataFrame:
    rows = [
        {name: getattr(attempt, name) for name in RUN_COLUMNS} | vars(node_usage) | {"node": node}
        for attempt in attempts
        if attempt.usage
        for node, node_usage in attempt.usage.by_node.items()
    ]
    return _build_frame(rows, [*RUN_COLUMNS, "node", *NodeUsage.model_fields])


def _build_frame(rows: list[dict[str, Any]], columns: list[str]) -> pd.DataFrame:
    return pd.DataFrame({name: _build_column(name, [row.get(name) for row in rows]) for name in columns})


def _build_column(name: str, values: list[Any]) -> "pd.Series[Any]":
    """Choose a dtype that Parquet can store. Values of mixed or nested types become JSON text.

    Tables are published, so the paths in any text lose their directories. The journal keeps them.
    """
    types = set(map(type, values))
    is_numeric = types <= {int, float, type(None)}
    if is_numeric and (name.endswith("_s") or name in CPU_FRACTION_COLUMNS):
        return pd.Series(values, dtype=float)
    if types == {int, type(None)} or name == "nodes_used":  # a nullable dtype keeps integers exact
        needs_unsigned = any((value or 0) >= 2**63 for value in values)
        return pd.Series(values, dtype="UInt64" if needs_unsigned else "Int64")
    if is_numeric or types <= {bool, type(None)}:
        return pd.Series(values)
    texts = [value if isinstance(value, str | None) else json.dumps(value) for value in values]
    strip_cached = cache(strip_directories)
    return pd.Series([text and strip_cached(text) for text in texts])
