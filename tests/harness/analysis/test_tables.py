"""Tables from hand-written journals."""

import pandas as pd
import pytest

from harness import load_results
from harness.cli.run_output import print_results
from harness.report import write_tables
from harness.results.journal import Attempt, Journal
from harness.schedule import Cell
from tests.harness.simulated import write_results

CASE = "=1+1 [red]"


@pytest.fixture
def append_and_load(tmp_path):
    """Return a function that appends (nodes, run, fit_s, status) tuples and loads the results."""
    cells = {Cell(CASE, "e", nodes, 1, True, shared_cores=nodes > 2): [] for nodes in (2, 4)}
    write_results(tmp_path, cells, plan={"runs": 4}, caveats=["An example caveat."])
    journal = Journal(tmp_path / "runs.jsonl")

    def append_and_load(*attempts):
        for nodes, run, fit_s, status in attempts:
            names = {"case": CASE, "workload": "w", "engine": "e", "dataset": "d", "finished_at": ""}
            key = {"nodes": nodes, "cores": 1, "round": max(run, 0) // 2, "run": run, "warmup": run < 0}
            values = {"params": {"ranks": [1, 2]}, "recorded": {"score": run} if status == "ok" else {}}
            times = {"load_s": 1, "fit_s": fit_s, "predict_s": 1}
            state = {"seed": run, "status": status, "attempt": 1, "shared_cores": False, "synthetic": False}
            journal.append(Attempt(**names, **key, **values, **times, **state))
        return load_results(tmp_path)

    return append_and_load


def make_ok_runs(nodes, *times):
    return [(nodes, run, time, "ok") for run, time in enumerate(times)]


def test_summary_matches_hand_calculation(append_and_load):
    base, larger = append_and_load(
        (2, -1, 99, "ok"), *make_ok_runs(2, 9, 11, 11, 13), *make_ok_runs(4, 8, 8, 8, 8)
    ).summary.itertuples()
    assert (base.runs, base.fit_mean, base.fit_median) == (4, 11, 11)
    assert (base.fit_speedup, base.score_mean) == (1, 1.5)
    assert base.fit_std == pytest.approx((8 / 3) ** 0.5)
    # The rounds' means are 10 and 12: a standard error of 1, and t is 12.706 with one degree of freedom.
    assert (base.fit_ci_low, base.fit_ci_high) == pytest.approx((11 - 12.7062, 11 + 12.7062), abs=1e-4)
    assert (larger.fit_speedup, larger.fit_efficiency) == (11 / 8, 11 / 16)


def test_one_round_gives_no_interval(append_and_load):
    assert append_and_load(*make_ok_runs(2, 1, 2)).summary["fit_ci_low"].isna().all()


def test_only_last_attempts_with_status_ok_count(append_and_load):
    results = append_and_load(
        (2, 0, 50, "failed"), (2, 0, 1, "ok"), (2, 1, 50, "wrong"), (2, 2, 50, "timeout")
    )
    assert results.runs["status"].tolist() == ["ok", "wrong", "timeout"]
    assert results.summary["runs"].tolist() == [1, 0]
    assert results.summary["fit_mean"][0] == 1


def test_speedup_uses_only_the_seeds_that_both_sizes_ran(append_and_load):
    assert append_and_load(*make_ok_runs(2, 2, 100), *make_ok_runs(4, 1)).summary["fit_speedup"][1] == 2


def test_missing_base_size_gives_no_speedup(append_and_load):
    assert append_and_load(*make_ok_runs(4, 1)).summary["fit_speedup"].isna().all()


def test_empty_journal_and_partial_last_line_are_accepted(append_and_load, tmp_path):
    assert append_and_load().summary["runs"].tolist() == [0, 0]
    append_and_load(*make_ok_runs(2, 1))
    with (tmp_path / "runs.jsonl").open("a") as journal:
        journal.write('{"case": "')
    assert len(load_results(tmp_path).runs) == 1


def test_table_files_escape_formulas_and_keep_integers(append_and_load, tmp_path, capsys):
    results = append_and_load(*make_ok_runs(2, 1.2345, 1.3), (2, 2, None, "failed"))
    write_tables(tmp_path)
    as_text = pd.read_csv(tmp_path / "runs.csv", dtype=str, keep_default_na=False)
    assert as_text[["case", "ranks"]].iloc[0].tolist() == ["'" + CASE, "[1, 2]"]
    assert as_text["score"].tolist() == ["0", "1", ""]
    assert pd.read_parquet(tmp_path / "runs.parquet")["case"][0] == CASE
    print_results(results, tmp_path)
    stdout = capsys.readouterr().out
    assert CASE in stdout
    assert "1.27 ± 0.05" in stdout
    assert "4+" in stdout
    assert "An example caveat." in stdout
