"""Retries, resuming and extending a sweep, the changes that prevent a resume, and estimates."""

import json
from collections import Counter
from contextlib import suppress
from pathlib import Path
from random import Random
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness import load_results
from harness.planning.resume import extend_rounds
from harness.results import CorruptResultsError
from harness.schedule import compute_round_ends
from infra.system.host_facts import collect_host_facts
from tests.harness.fake_cluster import FakeCluster, SimulatedCrash
from tests.sweeps.bench import read_journal
from tests.sweeps.fault_injection import assert_exactly_planned

OUT = Path("out")
PLAN = """\
nodes: 1-2
runs: 4
rounds: 2
patience: 0
cases:
- {workload: span, data: cube.npy, engines: spark-tuned, params: {top: 3}}
"""


@pytest.fixture
def cluster(bench, monkeypatch):
    np.save("cube.npy", np.arange(80).reshape(4, 4, 5))
    Path("plan.yaml").write_text(PLAN)
    return FakeCluster().install(monkeypatch)


@pytest.fixture
def start(bench, cluster):
    return lambda *options: bench("plan.yaml", "--out", "out", *options)


@pytest.fixture
def resume(bench, cluster):
    def resume_without_faults(*options):
        cluster.get_status = FakeCluster.get_status
        cluster.absent_workers = set()
        cluster.timed_runs = []
        return bench("--resume", "out", *options)

    return resume_without_faults


def test_runs_of_a_streamed_cell_are_marked_as_spilled(start, monkeypatch):
    monkeypatch.setattr(
        "harness.planning.sweep.describe_memory_overflow",
        lambda case, cell, _: "overflow" if cell.nodes == 1 else None,
    )
    assert start().exit_code == 0
    assert load_results(OUT).summary["spilled"].tolist() == [True, False]


@pytest.fixture
def incomplete_sweep(start, cluster):
    cluster.get_status = lambda cell, run: "failed" if run.number == 3 else "ok"
    with patch("harness.execution.sweeps._write_report"):  # a resume does not read the tables
        assert start().exit_code == 1


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_random_crashes_and_failures_end_in_exactly_the_planned_rows(bench, start, cluster, seed):
    rng = Random(seed)
    stored_attempts = []
    status = None
    cluster.get_status = lambda cell, run: rng.choice(["ok"] * 5 + ["failed", "timeout", None])
    while status != 0:
        with suppress(SimulatedCrash):
            status = (bench("--resume", "out") if OUT.exists() else start()).exit_code
        assert read_journal(OUT)[: len(stored_attempts)] == stored_attempts
        stored_attempts = read_journal(OUT)
    assert_exactly_planned(OUT, [1, 2], 4)
    assert Counter(cluster.timed_runs) == Counter(
        (attempt["nodes"], attempt["run"])
        for attempt in stored_attempts
        if not attempt["warmup"] and attempt["fit_s"]
    )


def test_a_run_gets_three_attempts_and_a_resume_repeats_only_failed_runs(start, resume, cluster):
    cluster.get_status = lambda cell, run: {(2, 1): "failed", (1, 2): "wrong"}.get(
        (cell.nodes, run.number), "ok"
    )
    first = start()
    assert (first.exit_code, first.stderr.splitlines()[-1].endswith("bench run --resume out")) == (1, True)
    assert Counter(cluster.timed_runs) == {(nodes, run): 1 for nodes in (1, 2) for run in range(4)} | {
        (2, 1): 3
    }
    second = resume()
    assert (cluster.timed_runs, second.exit_code) == ([(2, 1)], 1)  # a wrong answer is not retried
    assert "--resume" not in second.stderr
    assert load_results(OUT).runs.query("nodes == 2 and run == 1")["attempt"].tolist() == [4]


def test_an_absent_worker_blocks_only_its_own_cells(start, resume, cluster):
    cluster.absent_workers = {"node-2"}
    assert "Waiting up to 0 s for node-2" in start().stderr
    assert cluster.timed_runs == [(1, 0), (1, 1)]  # the round on node-1
    assert load_results(OUT).runs.query("nodes == 2")["cause"].tolist() == ["node-2 did not re-register"] * 4
    assert resume().exit_code == 0
    assert sorted(cluster.timed_runs) == [(1, 2), (1, 3), *((2, run) for run in range(4))]


@pytest.mark.parametrize("has_sweep_id", [True, False])
def test_a_journal_with_attempts_of_another_sweep_is_rejected(bench, start, resume, has_sweep_id):
    start()
    bench("plan.yaml", "--out", "other")
    with (OUT / "runs.jsonl").open("a") as file:
        for line in read_journal(Path("other")):
            print(json.dumps(line if has_sweep_id else line | {"sweep_id": None}), file=file)
    with pytest.raises(CorruptResultsError, match="sweep_id" if has_sweep_id else "two different attempts"):
        load_results(OUT)
    result = resume()
    assert (result.exit_code, "sweep" in result.stderr) == (2, True)


def test_a_superseded_failed_warmup_is_excluded(start):
    start()
    warmup, timed = read_journal(OUT)[:2]
    with (OUT / "runs.jsonl").open("a") as file:
        print(json.dumps(warmup | {"run": -9, "status": "failed"}), file=file, flush=True)
        assert "failed" in set(load_results(OUT).runs["status"])
        print(json.dumps(timed | {"attempt": 2}), file=file)
    assert set(load_results(OUT).runs["status"]) == {"ok"}


def test_resuming_a_finished_sweep_only_rewrites_its_tables(start, resume, cluster):
    start()
    (OUT / "summary.csv").unlink()
    Path("cube.npy").unlink()
    assert "8 of 8 runs checked and ok" in resume().stdout
    assert (cluster.timed_runs, (OUT / "summary.csv").exists()) == ([], True)


def test_an_extended_sweep_has_the_seeds_of_a_sweep_planned_at_that_size(bench, start, resume, cluster):
    start()
    assert resume("--runs", "7").exit_code == 0
    assert sorted(cluster.timed_runs) == [(nodes, run) for nodes in (1, 2) for run in (4, 5, 6)]
    bench("plan.yaml", "--runs", "7", "--out", "whole")
    seeds = [
        {(attempt["nodes"], attempt["run"], attempt["seed"]) for attempt in read_journal(directory)}
        for directory in (OUT, Path("whole"))
    ]
    assert seeds[0] == seeds[1]
    assert resume().exit_code == 0
    assert_exactly_planned(OUT, [1, 2], 7)


@given(st.integers(1, 60), st.integers(1, 12), st.integers(0, 60))
def test_an_extension_keeps_the_existing_rounds(runs, rounds, added_runs):
    before = compute_round_ends(runs, min(rounds, runs))
    after = extend_rounds(before, runs + added_runs)
    assert (after[: len(before)], after[-1]) == (before, runs + added_runs)
    assert after == sorted(set(after))


@pytest.mark.parametrize(
    "truncate", [lambda line: line[:-40], lambda line: line[:9] + b"\0" * 500, lambda _: b"\xe2"]
)
def test_a_truncated_last_line_loses_only_that_attempt(start, resume, cluster, truncate):
    start()
    *lines, last = (OUT / "runs.jsonl").read_bytes().splitlines(keepends=True)
    (OUT / "runs.jsonl").write_bytes(b"".join([*lines, truncate(last)]))
    assert resume().exit_code == 0
    assert cluster.timed_runs == [(json.loads(last)["nodes"], json.loads(last)["run"])]
    assert_exactly_planned(OUT, [1, 2], 4)


def test_a_last_line_without_a_newline_is_kept(incomplete_sweep, resume):
    before = read_journal(OUT)
    (OUT / "runs.jsonl").write_bytes((OUT / "runs.jsonl").read_bytes().rstrip())
    assert resume().exit_code == 0
    assert read_journal(OUT)[: len(before)] == before


def test_resuming_on_another_machine_increments_cluster_build(incomplete_sweep, resume, cluster):
    cluster.machine = "two"
    assert "# includes runs from a rebuilt cluster" in resume().stdout
    runs = load_results(OUT).runs.query("not warmup")
    assert dict(zip(runs["run"], runs["cluster_build"], strict=True)) == {0: 1, 1: 1, 2: 1, 3: 2}
    resume("--runs", "5")
    assert len(load_results(OUT).manifest["rebuilds"]) == 1


def edit_file(path, old, new):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new, 1))


def change_code_checksum():
    manifest = json.loads((OUT / "manifest.json").read_text())
    manifest["timed_code"]["workloads/span/tuned.py"] = "other"
    (OUT / "manifest.json").write_text(json.dumps(manifest))


@pytest.mark.parametrize(
    ("change", "options", "fragments"),
    [
        (
            lambda: edit_file("plan.yaml", "top: 3", "top: 4"),
            [],
            ["plan.yaml", "params.top was 3, and is now 4"],
        ),
        (lambda: edit_file("plan.yaml", "runs: 4", "runs: 9"), [], ["add --runs 9"]),
        (lambda: np.save("cube.npy", np.ones((4, 4, 5), int)), [], ["data of case 'span'", "checksum"]),
        (lambda: np.save("cube.npy", np.ones((5, 4, 5), int)), [], ["data of case 'span'", "shape"]),
        (change_code_checksum, [], ["workload code has changed", "workloads/span/tuned.py"]),
        (
            lambda: edit_file(OUT / "manifest.json", '"worker cores": 1', '"worker cores": 2'),
            [],
            ["another shape"],
        ),
        (lambda: edit_file(OUT / "runs.jsonl", '"case"', '"cas"'), [], ["line 1", "delete that line"]),
        (
            lambda: edit_file(OUT / "manifest.json", '"round_ends"', '"ends"'),
            [],
            ["damaged: round_ends is missing"],
        ),
        (
            lambda: edit_file(OUT / "manifest.json", '"name": "local"', '"name": "gone"'),
            [],
            ["gone", "--provision"],
        ),
        (list, ["--seed", "1"], ["seed was 0, and is now 1"]),
        (list, ["-p", "top=5"], ["params.top was 3, and is now 5"]),
        (list, ["--nodes", "1"], ["nodes was [1, 2], and is now [1]"]),
        (list, ["--runs", "3"], ["--runs: 3", "only be extended"]),
        (list, ["--out", "elsewhere"], ["its own directory"]),
        (list, ["--detach"], ["--detach", "local"]),
    ],
)
def test_a_change_is_rejected_by_name_and_leaves_the_results_unchanged(
    incomplete_sweep, resume, cluster, change, options, fragments
):
    change()
    before = [(OUT / name).read_bytes() for name in ("manifest.json", "runs.jsonl")]
    result = resume(*options)
    assert (result.exit_code, result.stdout, cluster.timed_runs) == (2, "", [])
    assert [fragment for fragment in fragments if fragment not in result.stderr] == []
    assert [(OUT / name).read_bytes() for name in ("manifest.json", "runs.jsonl")] == before


@pytest.mark.parametrize(
    ("change", "options"),
    [
        (lambda: edit_file("plan.yaml", "nodes: 1-2", "# the same\nnodes: [2, 1]"), []),
        (lambda: edit_file("plan.yaml", "patience: 0", "patience: 9\ntimeout: 9"), []),
        (lambda: Path("plan.yaml").unlink(), []),
        (lambda: Path("cube.npy").rename("moved.npy"), ["--data", "moved.npy"]),
        (list, ["plan.yaml", "--nodes", "1-2", "-p", "top=3", "--timeout", "5", "--out", "out"]),
    ],
)
def test_changes_that_affect_no_measurement_are_accepted(incomplete_sweep, resume, change, options):
    change()
    assert resume(*options).exit_code == 0
    assert_exactly_planned(OUT, [1, 2], 4)
    assert set(load_results(OUT).runs["dataset"]) == {"cube.npy"}


def test_data_option_relocates_only_the_missing_file(start, resume, cluster):
    np.save("other.npy", np.arange(100).reshape(4, 5, 5))
    np.save("labels.npy", np.arange(4))
    second = "- {name: b, workload: span, data: other.npy, labels: labels.npy, engines: spark-tuned}\n"
    Path("plan.yaml").write_text(PLAN + second)
    start()
    Path("other.npy").rename("moved.npy")
    assert resume("--data", "moved.npy", "--runs", "5").exit_code == 0


def test_a_cell_is_skipped_after_consecutive_failures(start, cluster):
    cluster.get_status = lambda cell, run: "timeout" if cell.nodes == 2 and not run.warmup else "ok"
    start("--runs", "40")
    assert Counter(nodes for nodes, _ in cluster.timed_runs) == {1: 40, 2: 6}
    assert load_results(OUT).runs.query("nodes == 2 and not warmup")["status"].tolist() == ["timeout"] * 40


def test_a_rejected_extension_leaves_the_stored_plan_unchanged(start, resume, monkeypatch):
    start()
    monkeypatch.setattr("infra.providers.local.host.LocalHost.get_free_bytes", lambda _: 0)
    assert "is too full: it has 0 MB free" in resume("--runs", "500").stderr
    assert load_results(OUT).manifest["plan"]["runs"] == 4


def test_a_complete_but_invalid_last_line_is_not_truncated(start, resume):
    start()
    array = json.dumps(read_journal(OUT))
    (OUT / "runs.jsonl").write_text(array)
    assert (resume().exit_code, (OUT / "runs.jsonl").read_text()) == (2, array)


def test_a_journal_that_is_emptied_during_the_sweep_is_restored(start, monkeypatch):
    faults = iter([lambda: (OUT / "runs.jsonl").write_text("")])
    monkeypatch.setattr("harness.cli.progress.ProgressDisplay.on_attempt", lambda *_: next(faults, list)())
    assert start().exit_code == 0
    assert_exactly_planned(OUT, [1, 2], 4)


def test_host_facts_do_not_depend_on_library_load_order(monkeypatch):
    libraries = [{"filepath": name, "version": name} for name in "ab"]
    monkeypatch.setattr("infra.system.host_facts.threadpool_info", lambda: libraries)
    before = collect_host_facts()
    libraries.reverse()
    assert collect_host_facts() == before


def test_a_dry_run_prints_the_pending_run_count(incomplete_sweep, resume, cluster):
    assert "Pending runs: 4 of 10" in resume("--dry-run", "--runs", "5").stderr
    assert (cluster.timed_runs, load_results(OUT).manifest["plan"]["runs"]) == ([], 4)


def test_estimate_matches_a_manual_calculation(bench, cluster):
    """A cell has 2 batches of 3 attempts of 10 s. 8 s of each are parallel, and so is the 1 s load."""
    stdout = bench("plan.yaml", "--estimate").stdout
    assert cluster.timed_runs == [(1, 0)]
    assert "0:01:35 to 0:02:00 for 2 cells x 4 runs" in stdout  # 120 - (6 * 8 + 2 * 1) / 2
    assert "0.05 to 0.07 on 2 workers; 0.08 to 0.10 with the master" in stdout


def test_a_failed_pilot_gives_no_estimate(bench, cluster):
    cluster.get_status = lambda cell, run: "ok" if run.warmup else "wrong"
    result = bench("plan.yaml", "--estimate")
    assert (result.exit_code, result.stdout) == (1, "")
