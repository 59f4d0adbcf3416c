"""`bench compare` and its regression gate."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from harness.analysis.comparison import compare_results
from harness.cli import app
from tests.harness.simulated import make_cell, simulate_times, write_results

REFERENCE = Path(__file__).parents[3] / "results" / "reference"


@pytest.fixture
def run_compare(bench, tmp_path):
    rng = np.random.default_rng(0)

    def run_compare(old, new, *options, runs=50, **changes):
        for name, means, manifest in (("old", old, {}), ("new", new, changes)):
            times = {cell: simulate_times(rng, mean, 0.01, 0.002, runs) for cell, mean in means.items()}
            write_results(tmp_path / name, times, **manifest)
        return CliRunner().invoke(app, ["compare", "old", "new", *options], catch_exceptions=False)

    return run_compare


def test_shared_cells_get_a_verdict_and_other_cells_are_listed(run_compare):
    result = run_compare(
        {make_cell(n): 10 for n in (1, 2, 3, 4)},
        {make_cell(1): 10, make_cell(2): 12, make_cell(3): 8, make_cell(5): 1},
    )
    verdicts = [line.split("  ")[-1] for line in result.stdout.splitlines() if " fit " in line]
    assert (result.exit_code, verdicts) == (0, ["no evidence", "slower", "faster"])
    assert (
        "Only in the old\n  a, spark-tuned, 4 nodes\n\nOnly in the new\n  a, spark-tuned, 5 nodes"
        in result.stdout
    )
    assert "Differs" not in result.stdout


@pytest.mark.parametrize(
    ("mean", "max_slowdown", "status"),
    [
        (11, "5%", 1),
        (11, "0.05", 1),
        (10.3, "5%", 0),
        (10.3, "0%", 1),
        (10.3, " 2,5 %", 1),
        (5, "5%", 0),
        (11, "5", 2),
    ],
)
def test_fail_slower_sets_the_exit_status(run_compare, mean, max_slowdown, status):
    result = run_compare({make_cell(1): 10}, {make_cell(1): mean}, "--fail-slower", max_slowdown)
    assert result.exit_code == status
    assert ("a, spark-tuned, 1 node: fit is" in result.stderr) == (status == 1)


def test_cell_that_now_times_out_fails_the_gate(run_compare):
    def time_out_on_two_nodes(cell, run):
        return {"status": "timeout"} if cell.nodes == 2 else {}

    cells = {make_cell(1): 10, make_cell(2): 5}
    result = run_compare(
        cells | {make_cell(3): 4},
        cells,
        "--fail-slower",
        "5%",
        runs=10,
        override_fields=time_out_on_two_nodes,
    )
    assert (result.exit_code, result.stderr.count("error")) == (1, 1)
    assert "2 nodes: 10 of 10 runs failed or timed out in the new sweep" in result.stderr
    assert "New: 10 of 20 planned runs completed; 10 timeout." in result.stdout


def test_slowdown_is_detected_by_pairing_despite_a_missing_run(tmp_path):
    rng = np.random.default_rng(0)
    work = rng.lognormal(0, 0.5, 50)
    old = write_results(tmp_path / "old", {make_cell(1): work})
    new = write_results(
        tmp_path / "new", {make_cell(1): work[:49] * simulate_times(rng, 1.1, 0.001, 0.001, 49)}
    )
    change = compare_results(old, new).changes[0]
    assert (change.verdict, change.old_s) == ("slower", pytest.approx(work[:49].mean()))
    assert [change.ratio.value, change.new_s / change.old_s] == pytest.approx([1.1, 1.1], rel=0.002)


def test_flags_of_both_sweeps_and_changed_partitions_are_shown(run_compare):
    old = make_cell(4, "spark-reference", shared_cores=True, partitions=24)
    new = make_cell(4, "spark-reference", partitions=8)
    stdout = run_compare(
        {old: 10}, {new: 10}, runs=10, data={"a": {"name": "generated", "synthetic": True}}
    ).stdout
    assert stdout.splitlines()[2].split()[:3] == ["a*~", "spark-reference", "4+"]
    assert "* synthetic data\n+ nodes share cores" in stdout
    assert "a: partitions was 24, and is now 8" in stdout


def test_plan_note_is_shown_with_its_sweep(run_compare):
    result = run_compare({make_cell(1): 10}, {make_cell(1): 10}, plan={"note": "On a busy\ncloud."})
    assert "\nNew: On a busy cloud.\n" in result.stdout


def test_one_round_gives_no_verdict(run_compare):
    result = run_compare({make_cell(1): 10}, {make_cell(1): 20}, runs=5)
    assert "Too few runs for an interval in 1 cell" in result.stdout
    assert "slower" not in result.stdout


def test_differences_are_listed_by_topic(run_compare):
    case = {"name": "a", "workload": "span", "params": {"top": 3}, "warmups": 1}
    stdout = run_compare(
        {make_cell(1): 10},
        {make_cell(1): 10},
        hosts={"master": {"cpu": "Xeon", "java": "21", "machine": "another"}},
        data={
            "a": {
                "name": "cube.npy",
                "shape": [4, 5, 6],
                "dtype": "uint8",
                "checksum": "1",
                "synthetic": False,
            }
        },
        plan={"cases": [case]},
    ).stdout
    for expected in (
        "a~ ",
        "Differs in hardware\n  cpu was 'EPYC', and is now 'Xeon'\n\n",
        "Differs in versions\n  java was not set, and is now '21'\n\n",
        "Differs in data\n  a: checksum was '0', and is now '1'\n\n",
        "Differs in parameters\n  a: params.top was not set, and is now 3\n",
    ):
        assert expected in stdout


def test_no_shared_cell_is_an_error(run_compare):
    result = run_compare({make_cell(1): 10}, {make_cell(1, case="b"): 10}, "--fail-slower", "5%")
    assert (result.exit_code, "'b, spark-tuned, 1 node' with 2 cores" in result.stderr) == (2, True)
    result = CliRunner().invoke(app, ["compare", ".", "new"])
    assert (result.exit_code, "is not a result set" in result.stderr) == (2, True)


def run_gate(old="old", new="new"):
    arguments = ["compare", str(old), str(new), "--fail-slower", "5%"]
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


def mark_later_runs_wrong(row):
    return row | {"status": "wrong"} if row["run"] >= 2 else row


def make_one_round_slower(row):
    return row | {"fit_s": row["fit_s"] * 10} if row["round"] == 3 else row


def keep_one_cell(row):
    return row if (row["case"], row["nodes"]) == ("kmeans", 1) else None


@pytest.mark.parametrize(
    ("edit_row", "status", "message", "message_count"),
    [
        (dict, 0, "\n", 0),
        (mark_later_runs_wrong, 1, "48 of 50 runs wrong in the new sweep, against 0 of 50", 12),
        (make_one_round_slower, 2, "fit may be up to", 12),
        (keep_one_cell, 2, "no counted run in the new sweep", 11),
    ],
)
def test_gate_on_an_edited_copy_of_the_reference_set(bench, edit_row, status, message, message_count):
    Path("new").mkdir()
    shutil.copy(REFERENCE / "manifest.json", "new")
    rows = (edit_row(json.loads(line)) for line in (REFERENCE / "runs.jsonl").read_text().splitlines())
    Path("new/runs.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows if row))
    result = run_gate(old=REFERENCE)
    assert (result.exit_code, result.stderr.count(message)) == (status, message_count)


@pytest.mark.parametrize(
    ("old_statuses", "new_statuses", "status"),
    [
        ({}, {7: "wrong"}, 1),
        ({}, {7: "failed"}, 1),
        ({}, dict.fromkeys(range(20), "wrong"), 1),
        ({7: "failed"}, {7: "wrong"}, 1),
        ({7: "wrong"}, {7: "wrong", 8: "wrong"}, 1),
        ({7: "wrong"}, {7: "wrong"}, 0),
        ({7: "failed"}, {7: "timeout"}, 0),
        ({7: "wrong"}, {}, 0),
        (dict.fromkeys(range(20), "failed"), {}, 2),
    ],
)
def test_gate_fails_only_for_new_failures(bench, old_statuses, new_statuses, status):
    for name, statuses in (("old", old_statuses), ("new", new_statuses)):
        write_results(
            Path(name),
            {make_cell(1): [10] * 20},
            override_fields=lambda _, run, s=statuses: {"status": s.get(run, "ok")},
        )
    assert run_gate().exit_code == status


def test_gate_fails_for_a_wrong_warmup(bench):
    def make_wrong_warmup(_, run):
        return {"run": -1, "round": 0, "warmup": True, "status": "wrong"} if run == 19 else {}

    write_results(Path("old"), {make_cell(1): [10] * 20})
    write_results(Path("new"), {make_cell(1): [10] * 20}, override_fields=make_wrong_warmup)
    result = run_gate()
    assert (result.exit_code, "1 of 1 warm-up wrong" in result.stderr) == (1, True)


@pytest.mark.parametrize(
    ("new_times", "plan", "message"),
    [
        ({make_cell(1): [10] * 5}, {}, "1 node: no interval"),
        ({make_cell(1): [10] * 20, make_cell(2): [5] * 20}, {}, "2 nodes: no counted run in the old sweep"),
        ({make_cell(1): [10] * 20 + [100] * 5}, {}, "1 node: fit may be up to"),
        ({make_cell(1): [1] * 20}, {"scaling": "weak"}, "a: the data or the parameters differ"),
    ],
)
def test_gate_is_inconclusive_without_evidence(bench, new_times, plan, message):
    write_results(Path("old"), {make_cell(1): [10] * 20})
    write_results(Path("new"), new_times, plan=plan)
    result = run_gate()
    assert (result.exit_code, message in result.stderr) == (2, True)
    assert CliRunner().invoke(app, ["compare", "old", "new"]).exit_code == 0
