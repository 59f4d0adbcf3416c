"""Escaping of spreadsheet formulas in CSV files, and of control characters on the terminal."""

import csv
import re
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from harness.cli import app
from harness.cli.console import format_table
from harness.cli.escaping import escape_controls
from harness.report import write_tables
from harness.runner.checking import save_outputs
from infra.remote.cluster import SHOW_LOGS_SCRIPT
from infra.remote.paths import HOME_DIRECTORY
from tests.harness.fake_cluster import FakeCluster
from tests.harness.simulated import make_cell, write_results
from workloads.contract import Findings
from workloads.plotting import PlotInput

FORMULAS = ["=1+1", "+1+1", "-1+1", "@SUM(A1)", "\t=1+1", " =1+1", "'=1+1"]
SET_TITLE = "\x1b]0;title\x07"
ESCAPED_TITLE = r"\x1b]0;title\x07"


def read_csv_rows(path):
    with Path(path).open(newline="") as file:
        return list(csv.reader(file))


@pytest.mark.parametrize("text", FORMULAS)
def test_table_headers_and_cells_are_escaped(tmp_path, text):
    fields = {"recorded": {text: -2.5, "label": text}, "params": {"offset": -1}}
    write_results(tmp_path, {make_cell(1): [1, 1]}, override_fields=lambda *_: fields)
    write_tables(tmp_path)
    header, row, _ = read_csv_rows(tmp_path / "runs.csv")
    run = dict(zip(header, row, strict=True))
    assert (run[f"'{text}"], run["label"], run["offset"], run["cause"]) == ("-2.5", f"'{text}", "-1", "")
    assert f"'{text}_mean" in read_csv_rows(tmp_path / "summary.csv")[0]
    assert pd.read_parquet(tmp_path / "runs.parquet")[[text, "label"]].iloc[0].tolist() == [-2.5, text]


@pytest.mark.parametrize("make_table", [dict, pd.DataFrame])
def test_outputs_are_escaped_and_the_report_reads_the_original_text(tmp_path, make_table):
    columns = {"=name": FORMULAS, "value": [-1.5] * len(FORMULAS)}
    save_outputs(Findings({}, {"table.csv": make_table(columns)}), tmp_path)
    expected = [["'=name", "value"], *([f"'{text}", "-1.5"] for text in FORMULAS)]
    assert read_csv_rows(tmp_path / "table.csv") == expected
    assert PlotInput(tmp_path, {}, {}, pd.DataFrame()).load_table("table.csv").to_dict("list") == columns


def test_a_text_array_keeps_its_numbers_and_its_rows(tmp_path):
    save_outputs(Findings({}, {"array.csv": np.array([["=A1", -1.5e-7], ["a\r=A1", "+1"]])}), tmp_path)
    assert read_csv_rows(tmp_path / "array.csv") == [["'=A1", "-1.5e-07"], ["a\n=A1", "+1"]]


def test_control_characters_are_escaped_and_other_text_is_kept():
    assert escape_controls("\x00\x08\r\x1b\x7f\x9b\u202e") == r"\x00\x08\r\x1b\x7f\x9b\u202e"
    assert escape_controls("± é 測\t\\\r\n") == "± é 測\t\\\n"


def test_escaped_cells_stay_aligned():
    lines = format_table(["a", "b"], [[SET_TITLE, "|"], ["plain", "|"]]).splitlines()
    assert lines[2].startswith(ESCAPED_TITLE)
    assert lines[2].index("|") == lines[3].index("|")


@pytest.mark.parametrize("is_terminal", [False, True])
def test_a_note_and_a_failure_cause_are_escaped(bench, monkeypatch, is_terminal):
    monkeypatch.setenv("TTY_COMPATIBLE", str(int(is_terminal)))
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    cluster = FakeCluster(get_status=lambda cell, run: "wrong" if run.number == 1 else "ok").install(
        monkeypatch
    )
    monkeypatch.setattr(
        "harness.runner.supervisor.run_application",
        lambda *arguments: (
            (run, result.model_copy(update={"cause": SET_TITLE}))
            for run, result in cluster.run_application(*arguments)
        ),
    )
    Path("plan.yaml").write_text('nodes: 1\nruns: 2\nnote: "\\e]0;title\\a"\ncases: [{workload: calibrate}]')
    run = bench("plan.yaml", "--out", "out")
    compare = CliRunner().invoke(app, ["compare", "out", "out"])
    for output in (run.stdout, run.stderr, compare.stdout):
        assert ESCAPED_TITLE in output
        assert not re.search("\x1b]|\x07", output)
    assert r"run 1: \x1b]0;title" in run.stderr  # rich drops the bell
    assert ("\x1b[31m" in run.stderr) == is_terminal  # the progress display keeps its own colours
    assert r"\x1b[" not in run.output


def test_an_error_message_is_escaped(bench):
    result = bench("--workload", "span", "--data", SET_TITLE)
    assert (result.exit_code, ESCAPED_TITLE in result.stderr, "\x1b" in result.stderr) == (2, True, False)


def test_an_executor_log_is_escaped_on_its_node(tmp_path):
    """`bench logs` replaces itself with ssh, so no Python code sees that output."""
    log = tmp_path / "work/app/0/stderr"
    log.parent.mkdir(parents=True)
    log.write_text(f"é\t{SET_TITLE}")
    script = SHOW_LOGS_SCRIPT.replace(str(HOME_DIRECTORY), str(tmp_path)).replace("exec journalctl", "true")
    output = subprocess.check_output(["sh", "-c", script, "sh", "10"], text=True)
    assert ("é\t?]0;title?" in output, "\x1b" in output) == (True, False)
