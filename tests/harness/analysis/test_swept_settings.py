"""Swept settings and item counts as columns of every table."""

import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from harness.analysis.summary_text import format_summary
from harness.cli import app
from harness.report import write_tables
from harness.results.journal import NodeUsage, Usage
from tests.harness.simulated import DATASET, make_cell, write_breakdown_results

PARTITIONS = "spark.sql.shuffle.partitions"
USAGE = dict.fromkeys(Usage.model_fields, 0) | {"by_node": {"a": dict.fromkeys(NodeUsage.model_fields, 0)}}


def write_study(directory, keys_by_case, **fields):
    """Each case has sizes 1 to 3, and as many items as its `first`, or 20."""
    defaults = {"workload": "span", "data": "/home/me/cube.npy", "params": {}, "warmups": 1}
    cells = [make_cell(size, case=case) for case in keys_by_case for size in (1, 2, 3)]
    return write_breakdown_results(
        directory,
        {cell: {"compute": np.full(10, 6 / cell.nodes)} for cell in cells},
        lambda cell, run: {"usage": USAGE} | fields,
        plan={"cases": [defaults | {"name": case} | keys for case, keys in keys_by_case.items()]},
        data={
            case: DATASET | {"used_shape": [keys.get("first", 20), 6]} for case, keys in keys_by_case.items()
        },
    )


@pytest.fixture
def results(tmp_path):
    common = {"spark.rdd.compress": "true"}
    return write_study(
        tmp_path,
        {
            "a": {"first": 5, "spark": common | {PARTITIONS: "8"}},
            "b": {"spark": common | {PARTITIONS: "200"}},
        },
    )


@pytest.mark.parametrize("name", ["runs", "nodes", "summary", "scaling", "breakdown"])
def test_every_table_has_the_settings_that_differ(results, name):
    write_tables(results.path)
    table = pd.read_csv(results.path / f"{name}.csv", dtype=str, keep_default_na=False)
    rows = table[["case", "first", "items", PARTITIONS]].drop_duplicates().to_numpy().tolist()
    assert rows == [["a", "5", "5", "8"], ["b", "", "20", "200"]]
    assert {"spark.rdd.compress", "data"}.isdisjoint(table.columns)


def test_the_terminal_and_the_forecast_show_them(bench, results):
    expected = {"first": None, "items": 20, PARTITIONS: 200}
    assert results.swept_settings["b"] == expected
    summary = format_summary(results)
    assert (summary.headers[4:7], summary.rows[-1][4:7]) == (list(expected), ["-", "20", "200"])
    lines = CliRunner().invoke(app, ["forecast", str(results.path)]).stdout.splitlines()
    assert (lines[0].split()[3:6], lines[3].split()[3:6]) == (list(expected), ["-", "20", "200"])
    document = json.loads(CliRunner().invoke(app, ["forecast", str(results.path), "--json"]).stdout)
    assert document["forecasts"][1]["settings"] == expected


@pytest.mark.parametrize(
    ("first_keys", "second_keys", "expected"),
    [
        ({}, {"workload": "kmeans", "data": "other"}, {}),
        ({}, {"data": "/home/me/big/cube.npy"}, {"data": "big/cube.npy", "items": 20}),
        ({"standardise": True}, {}, {"standardise": False, "items": 20}),
        (
            {"params": {"script": "/home/me/job.py", "input": "/home/me/sf1/orders", "k": 1}},
            {"params": {"script": "/home/me/job.py", "input": "/home/me/sf10/orders", "k": 2}},
            {"params.input": "sf10/orders"},
        ),
        ({"spark": {"spark.x": "1.1"}}, {"spark": {"spark.x": "1.10"}}, {"spark.x": "1.10"}),
        ({"spark": {"spark.x": "/mnt/a/tmp"}}, {"spark": {"spark.x": "/mnt/b/tmp"}}, {"spark.x": "b/tmp"}),
    ],
)
def test_values_stay_distinct_and_have_no_needless_directory(tmp_path, first_keys, second_keys, expected):
    assert write_study(tmp_path, {"a": first_keys, "b": second_keys}).swept_settings["b"] == expected


def test_a_workloads_own_columns_keep_their_names(tmp_path):
    results = write_study(tmp_path, {"a": {"first": 5}, "b": {}}, params={"first": 1}, recorded={"items": 2})
    assert results.runs[["first", "items", "data_first", "data_items"]].iloc[0].tolist() == [1, 2, 5, 5]
    assert results.swept_settings["a"] == {"data_first": 5, "data_items": 5}


def test_a_case_without_data_has_no_item_count(tmp_path):
    summary = write_study(tmp_path, {"a": {}, "b": {"workload": "calibrate", "data": None}}).summary
    assert summary["items"].fillna(0).tolist() == [20] * 3 + [0] * 3


def test_tables_omit_the_directories_that_the_journal_has(tmp_path):
    params = {"stopwords": "/home/me/stop.txt", "arguments": ["--in", "/home/me/in.csv"]}
    results = write_study(tmp_path, {"a": {}}, params=params, cause="OSError: '/home/me/x' is locked")
    assert results.runs[["stopwords", "arguments", "cause"]].iloc[0].tolist() == [
        ".../stop.txt",
        '["--in", ".../in.csv"]',
        "OSError: '.../x' is locked",
    ]
    assert results.attempts[0].params == params
