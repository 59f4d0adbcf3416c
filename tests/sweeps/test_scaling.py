"""A sweep over nodes on the real Indian Pines, and the result set that it writes."""

import json
import os
import re
import shlex
from collections import Counter

import numpy as np
import pandas as pd
import pytest

from harness.results.event_logs import read_events
from harness.timeline import PARTS
from infra.providers.local.cores import count_cores
from tests.sweeps.fault_injection import read_all_bytes

SPARK_ENGINES = ["spark-reference", "spark-tuned"]
PLAN = {
    "nodes": [1, 2],
    "runs": 2,
    "seed": 7,
    "cases": [
        {
            "name": "pines",
            "workload": "kmeans",
            "data": "indian-pines",
            "engines": SPARK_ENGINES,
            "params": {"k": 5, "init": "k-means++", "restarts": 2, "max_iter": 3, "tol": 0},
        },
        {
            "workload": "svd-denoise",
            "data": "synthetic-particles:count=5,height=40,width=30",
            "engines": "spark-tuned",
            "params": {"ranks": [2, 30]},
        },
    ],
}


@pytest.fixture(scope="module")
def sweep(bench, tmp_path_factory):
    sweep = bench.run(tmp_path_factory.mktemp("scaling"), plan=PLAN)
    assert sweep.exit_status == 0, sweep.stderr
    return sweep


def test_every_run_is_ok_on_exactly_its_nodes(sweep):
    runs = pd.read_csv(sweep.output_directory / "runs.csv")
    assert (
        " ".join(runs.columns[:11]) == "case workload engine dataset nodes cores round run warmup seed status"
    )
    assert " ".join(runs.columns[11:15]) == "load_s fit_s predict_s nodes_used"
    assert sorted(runs["run"]) == [-1] * 6 + [0] * 6 + [1] * 6
    assert (runs["warmup"] == (runs["run"] < 0)).all()
    assert set(runs["status"]) == {"ok"}
    assert (runs["nodes_used"] == runs["nodes"]).all()
    assert (runs[["load_s", "fit_s", "predict_s"]] > 0).all(axis=None)
    assert (runs["synthetic"] == (runs["case"] == "svd-denoise")).all()
    assert (runs["shared_cores"] == (runs["nodes"] > count_cores())).all()
    pd.testing.assert_frame_equal(
        pd.read_parquet(sweep.output_directory / "runs.parquet"), sweep.load_results().runs
    )
    assert sweep.list_leaked_resources() == []


def test_every_size_does_the_same_work(sweep):
    runs = sweep.load_results().runs
    assert (runs.groupby("run")["seed"].nunique() == 1).all()
    by_size = runs.query("case == 'pines'").pivot(index=["engine", "run"], columns="nodes", values="sse")
    assert by_size[1]["spark-tuned"].tolist() == by_size[2]["spark-tuned"].tolist()
    np.testing.assert_allclose(by_size[1], by_size[2], rtol=1e-9)
    assert by_size[1].nunique() == 6
    assert runs["error_rank2"].nunique() == 1


def test_each_engine_records_its_init_and_the_iterations_per_restart(sweep):
    runs = sweep.load_results().runs.query("case == 'pines'")
    assert dict(zip(runs["engine"], runs["init"], strict=True)) == {
        "spark-reference": "k-means||",
        "spark-tuned": "k-means++",
    }
    assert set(runs["restart_iterations"]) == {"[3, 3]"}


@pytest.mark.parametrize("engine", SPARK_ENGINES)
def test_saved_outputs_are_those_of_run_0_with_the_ground_truth(sweep, engine):
    outputs = sweep.output_directory / "outputs" / "pines"
    labels = np.load(outputs / engine / "labels.npy")
    truth = np.load(outputs / "truth.npy")
    assert labels.shape == truth.shape == (145, 145)
    assert np.load(outputs / engine / "centers.npy").shape == (5, 200)
    confusion = pd.crosstab(truth[truth > 0], labels[truth > 0]).reindex(columns=range(5), fill_value=0)
    [attempt] = [
        record
        for record in sweep.read_journal()
        if (record["case"], record["engine"], record["nodes"], record["run"]) == ("pines", engine, 1, 0)
    ]
    assert attempt["details"]["confusion"] == confusion.to_numpy().tolist()
    assert pd.read_csv(outputs / engine / "confusion.csv", index_col=0).to_numpy().sum() == 10_249


def test_printed_table_matches_the_summary_and_flags_synthetic_data(sweep):
    runs = sweep.load_results().runs.query("case == 'pines' and engine == 'spark-reference' and not warmup")
    summary = pd.read_csv(sweep.output_directory / "summary.csv")
    fits = runs.groupby("nodes")["fit_s"]
    assert summary["fit_mean"][:2].tolist() == pytest.approx(fits.mean().tolist())
    second_row = sweep.stdout.splitlines()[3].split()
    assert second_row[8] == f"{fits.mean()[1] / fits.mean()[2]:.2f}"
    assert "svd-denoise*" in sweep.stdout
    assert "* synthetic data" in sweep.stdout


def test_parts_sum_to_the_time_of_each_run(sweep):
    for record in sweep.read_journal():
        breakdown = record["breakdown"]
        for phase in ("fit", "predict"):
            total_s = sum(breakdown[phase][f"{part}_s"] for part in PARTS)
            assert total_s == pytest.approx(record[f"{phase}_s"], abs=1e-5)
        assert breakdown["fit"]["tasks"] + breakdown["predict"]["tasks"] == record["usage"]["tasks"]
    assert len(pd.read_csv(sweep.output_directory / "breakdown.csv")) == 2 * len(sweep.load_results().summary)


def test_jobs_are_tagged_with_their_case_run_and_phase(sweep):
    for record in sweep.read_journal():
        events = read_events(sweep.output_directory / f"logs/{record['application']}.events.gz", "JobStart")
        job_counts = Counter(
            tuple(event["Properties"].get(f"spark.sparksweep.{key}") for key in ("case", "run", "phase"))
            for event in events
        )
        for phase, breakdown in record["breakdown"].items():
            assert job_counts[record["case"], str(record["run"]), phase] == breakdown["jobs"] > 0


def test_progress_shows_the_remaining_time(sweep):
    remaining_times = re.findall(r"^\[\d/6\] .*: done, (\d+:\d\d:\d\d) left$", sweep.stderr, re.MULTILINE)
    assert len(remaining_times) == 6
    assert remaining_times[0] != "0:00:00"
    assert remaining_times[-1] == "0:00:00"


def test_executors_start_from_the_class_archive(sweep, bench):
    assert f"-XX:SharedArchiveFile={bench.home / 'java'}/".encode() in read_all_bytes(
        sweep.output_directory / "logs"
    )


def test_each_node_is_fingerprinted_before_and_after_the_sweep(sweep):
    before, after = sweep.load_results().manifest["fingerprints"]
    assert (before["phase"], after["phase"]) == ("before", "after")
    for fingerprint in (before, after):
        assert fingerprint["errors"] == []
        assert list(fingerprint["workers"]) == ["node-1", "node-2"]
        for worker in fingerprint["workers"].values():
            assert min(worker["matmul_gflops"] + worker["memory_gb_per_s"] + worker["disk_mb_per_s"]) > 0
            assert "network_mb_per_s" not in worker
    assert "Worker fingerprints after the sweep" in (sweep.output_directory / "report.html").read_text()


@pytest.mark.parametrize("engine", SPARK_ENGINES)
def test_effective_settings_match_the_executor_command_lines(sweep, engine):
    entry = sweep.load_results().manifest["effective_settings"]["pines"][engine]
    assert [size["nodes"] for size in entry["by_size"]] == [1, 2]
    logs = read_all_bytes(sweep.output_directory / "logs").decode(errors="replace")
    commands = [line for line in logs.splitlines() if line.startswith("Spark Executor Command:")]
    inherited_options = set(os.environ["JDK_JAVA_OPTIONS"].split())
    for size in entry["by_size"]:
        settings = entry["common"] | size["settings"]
        assert settings["spark.cores.max"] == str(size["nodes"])
        assert settings["spark.authenticate"] == "true"  # from spark-defaults.conf
        assert inherited_options <= set(settings["driver_jvm_options"]) & set(
            settings["executor_jvm_options"]
        )
        options = set(settings["executor_jvm_options"]) - inherited_options - {"-XX:-UsePerfData"}
        options.add(f"-Xmx{settings['executor_heap_mb']}M")
        assert any(options <= set(shlex.split(command)) for command in commands)


def test_plan_in_the_manifest_reproduces_the_sweep(sweep, bench, tmp_path):
    manifest = json.loads((sweep.output_directory / "manifest.json").read_text())
    assert manifest["format"] == 1
    assert manifest["data"]["pines"]["shape"] == [145, 145, 200]
    assert manifest["hosts"]["localhost"]["packages"]["pyspark"] == "4.3.0"
    dry_run = bench.run(tmp_path, "--dry-run", plan=manifest["plan"])
    assert "6 cells x 2 runs, in 1 round" in dry_run.stdout
