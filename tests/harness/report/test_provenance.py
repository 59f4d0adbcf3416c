"""Fingerprints and effective settings in the provenance section."""

from harness.report.builder import build_report
from harness.report.effective_settings import build_settings_sections
from tests.harness.simulated import make_cell, write_results


def make_entry(fraction="0.6", heaps=(4096, 2048)):
    common = {
        "driver_heap_mb": None,
        "driver_jvm_options": ["-Dname=a b", "--add-opens=a", "--add-opens=b", "-Ddriver"],
        "executor_jvm_options": ["-Dexecutor"],
        "spark.executorEnv.OMP_NUM_THREADS": "1",
        "spark.memory.fraction": fraction,
    }
    by_size = [
        {"nodes": nodes, "cores": 2, "settings": {"executor_heap_mb": heap_mb}}
        for nodes, heap_mb in enumerate(heaps, 1)
    ]
    return {"common": common, "by_size": by_size}


def test_shared_settings_are_shown_once_and_identical_engines_are_grouped(tmp_path):
    settings = {"a": {"x": make_entry(), "y": make_entry("0.5")}, "b": {"x": make_entry()}}
    results = write_results(tmp_path, {make_cell(1): [1.0]}, effective_settings=settings)
    first, second, shared = build_settings_sections(results.parsed_manifest)
    assert first.heading == "Effective settings of a, x; b, x"
    assert second.values == {
        "driver heap (MiB)": "unknown",
        "driver JVM options": "'-Dname=a b' [2 x --add-opens] -Ddriver",
        "executor JVM options": "-Dexecutor",
        "spark.memory.fraction": "0.5",
    }
    assert first.columns == ["nodes", "cores", "executor heap (MiB)"]
    assert first.rows == [["1", "2", "4096"], ["2", "2", "2048"]]
    assert shared.values == {"spark.executorEnv.OMP_NUM_THREADS": "1"}


def test_the_page_shows_fingerprints_and_settings_as_text(tmp_path, monkeypatch):
    monkeypatch.setattr("harness.report.contents.list_figures", lambda *_: [])
    worker = {"host": "node-1", "machine": None, "cores": 2, "is_dedicated_baseline": False}
    fingerprint = {
        "phase": "after",
        "at": "noon",
        "job": "j",
        "cluster_build": 1,
        "errors": ["node-2: <lost>"],
    }
    fingerprint["workers"] = {"node-1": worker | {"matmul_gflops": [30, 10, 20]}}
    results = write_results(
        tmp_path,
        {make_cell(1): [1.0]},
        fingerprints=[fingerprint],
        effective_settings={"a": {"spark-tuned": make_entry("<b>")}},
    )
    page = build_report([results]).page.decode()
    assert "Worker fingerprints after the sweep, at noon" in page
    assert "<td>node-1</td><td>2</td><td>20.0 (10.0 to 30.0)</td>" in page
    assert "Not measured: node-2: &lt;lost&gt;" in page
    assert "<dt>spark.memory.fraction</dt><dd>&lt;b&gt;</dd>" in page
    assert "<td>2</td><td>2</td><td>2048</td>" in page
