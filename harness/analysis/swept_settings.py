"""The Spark settings and data keys that differ between the cases of a sweep. Every table shows them."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from harness.paths import shorten_locations, strip_directories
from harness.results.manifest import SELECTION_KEYS

DATA_KEYS = ("data", "labels", *SELECTION_KEYS)
ITEMS_KEY = "items"
PATH_PATTERN = re.compile(r"(cluster:)?/.*")  # a resolved plan's paths are absolute
NUMBER_PATTERN = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]*[1-9]|\.0)?")  # not 007 or 1.10

Record = Mapping[str, Any]
Columns = dict[str, list[Any]]  # by key, a value for each case
SettingsByCase = dict[str, dict[str, Any]]


def find_swept_settings(cases: Sequence[Record], datasets: Mapping[str, Record]) -> SettingsByCase:
    """Return the values of the swept keys for each of the resolved `cases`, with None where one is not set.

    `datasets` is keyed by case name. A data key or a path parameter counts only if it differs between the
    cases of one workload, since different workloads take different data anyway. With a data key, the item
    count is included.
    """
    columns = _select_swept_columns(cases, {key: [case.get(key) for case in cases] for key in DATA_KEYS})
    for key in {"data", "labels"} & columns.keys():
        columns[key] = _shorten_column(columns[key])
    for key in {"labelled_only", "standardise"} & columns.keys():  # a resolved plan omits false
        columns[key] = list(map(bool, columns[key]))
    for index, case in enumerate(cases):
        dataset = datasets[case["name"]]
        if "data" in columns and dataset["synthetic"]:  # its location also lists every default option
            columns["data"][index] = dataset["name"]
    if columns:
        columns[ITEMS_KEY] = [get_item_count(case, datasets[case["name"]]) for case in cases]

    for key, paths in _select_swept_columns(cases, _collect_path_params(cases)).items():
        columns[f"params.{key}"] = _shorten_column(paths)

    spark_settings = [case.get("spark") or {} for case in cases]
    for key in dict.fromkeys(key for settings in spark_settings for key in settings):
        values = [settings.get(key) for settings in spark_settings]
        if len(set(values)) > 1:
            columns[key] = _parse_spark_values(values)
    return {
        case["name"]: {key: values[index] for key, values in columns.items()}
        for index, case in enumerate(cases)
    }


def get_item_count(case: Record, dataset: Record) -> int | None:
    """Return the number of items that `case` uses, or None if it takes no data or did not record it."""
    used_shape = dataset.get("used_shape")
    return used_shape[0] if case.get("data") and used_shape else None


def format_setting(value: object) -> str:
    """Format a value of `find_swept_settings` for a table."""
    if value is None:
        return "-"
    return str(value).lower() if isinstance(value, bool) else str(value)


def _select_swept_columns(cases: Sequence[Record], columns: Columns) -> Columns:
    """Return those of `columns` that have several values within one workload."""
    workloads = [case["workload"] for case in cases]
    return {
        key: values
        for key, values in columns.items()
        if len(set(zip(workloads, values, strict=True))) > len(set(workloads))
    }


def _collect_path_params(cases: Sequence[Record]) -> Columns:
    """Return the parameters that name a file, such as a script's `input`. They are that job's data."""
    columns: Columns = defaultdict(lambda: [None] * len(cases))
    for index, case in enumerate(cases):
        for key, value in case["params"].items():
            if isinstance(value, str) and PATH_PATTERN.fullmatch(value):
                columns[key][index] = value
    return columns


def _shorten_column(locations: Sequence[str | None]) -> list[str | None]:
    short_names = shorten_locations(filter(None, locations))
    return [location and short_names[location] for location in locations]


def _parse_spark_values(values: Sequence[str | None]) -> list[Any]:
    """Spark's values are text. They become numbers if all are numeric, so that they sort and plot as such."""
    texts = [value for value in values if value is not None]
    converted: dict[str | None, Any]
    if all(map(NUMBER_PATTERN.fullmatch, texts)):
        converted = {text: float(text) if "." in text else int(text) for text in texts}
    else:
        short_paths = shorten_locations(text for text in texts if re.fullmatch(r"/[^,:]+", text))
        converted = {text: short_paths.get(text) or strip_directories(text) for text in texts}
    return list(map(converted.get, values))
