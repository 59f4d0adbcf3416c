"""Effective settings, from synthetic logs in Spark's formats."""

import gzip
import json
from types import SimpleNamespace

import pytest

from harness.execution.effective_settings import read_effective_settings
from harness.execution.jvm_options import SPARK_REDACTED
from harness.planning.manifest_builder import with_effective_settings
from tests.harness.simulated import make_cell, write_results

BUILTIN = "-Dbuiltin=1 --enable-native-access=ALL-UNNAMED"
LAUNCH = "SparkSubmit --conf spark.driver.memory=2g --conf spark.driver.extraJavaOptions=-XX:+UseSerialGC"


def write_event_log(log_directory, name, spark=(), command=f"{LAUNCH} pyspark-shell", sql=None):
    properties = {
        "spark.app.id": f"app-{name}",
        "spark.driver.port": name,
        "spark.eventLog.dir": f"/jobs/{name}",
        "spark.driver.memory": "2g",
        "spark.executor.memory": "1024m",
        "spark.driver.extraJavaOptions": f"{BUILTIN} -XX:+UseSerialGC",
        "spark.executor.extraJavaOptions": f"{BUILTIN} -XX:ActiveProcessorCount=2",
    }
    events = [
        {"Event": "SparkListenerLogStart"},
        {
            "Event": "SparkListenerEnvironmentUpdate",
            "Spark Properties": properties | dict(spark),
            "System Properties": {"sun.java.command": command, "user.dir": f"/tmp/{name}"},
        },
        {
            "Event": "org.apache.spark.sql.execution.ui.SparkListenerSQLExecutionStart",
            "modifiedConfigs": sql or {},
        },
    ]
    (log_directory / f"{name}.events.gz").write_bytes(
        gzip.compress("\n".join(map(json.dumps, events)).encode())
    )


def make_attempt(application, **changes):
    fields = {"case": "a", "engine": "e", "nodes": 1, "cores": 2, "status": "ok", "is_script": False}
    return SimpleNamespace(application=application, **fields | changes)


def read_entry(log_directory, *attempts):
    return read_effective_settings(log_directory, attempts)["a"]["e"]


def test_only_settings_that_differ_are_listed_by_size(tmp_path):
    for name, memory in {"1": "2g", "2": "2g", "3": "1024"}.items():
        write_event_log(tmp_path, name, {"spark.executor.memory": memory, "spark.out": f"/tmp/{name}/out"})
    entry = read_entry(tmp_path, make_attempt("3", nodes=2), make_attempt("1"), make_attempt("2"))
    assert entry["common"] == {
        "driver_heap_mb": 2048,
        "driver_jvm_options": ["-XX:+UseSerialGC", *BUILTIN.split()],
        "executor_jvm_options": [*BUILTIN.split(), "-XX:ActiveProcessorCount=2"],
        "spark.driver.memory": "2g",
        "spark.out": "[working directory]/out",
    }
    assert entry["by_size"] == [
        {"nodes": 1, "cores": 2, "settings": {"executor_heap_mb": 2048, "spark.executor.memory": "2g"}},
        {"nodes": 2, "cores": 2, "settings": {"executor_heap_mb": 1024, "spark.executor.memory": "1024"}},
    ]


def test_options_from_the_environment_are_in_the_order_that_the_jvm_reads_them(tmp_path):
    write_event_log(tmp_path, "1")
    write_event_log(tmp_path, "2")  # its executor's log is missing
    (tmp_path / "1.driver.log").write_text(
        'NOTE: Picked up JDK_JAVA_OPTIONS: -Xmx9g -Dname="a b"\n'
        'Picked up JAVA_TOOL_OPTIONS: -Djava.io.tmpdir="/tmp/x y" -XX:-UsePerfData\n'
    )
    (tmp_path / "job.node-1.log").write_text(
        "NOTE: Picked up JDK_JAVA_OPTIONS: -Ddaemon\n"
        "==> work/app-1/0/stderr <==\nSpark Executor Command: java\n"
        "NOTE: Picked up JDK_JAVA_OPTIONS: -Xss2m\nPicked up _JAVA_OPTIONS: -Xmx600m\n"
    )
    settings = read_entry(tmp_path, make_attempt("1"))["common"]
    assert settings["driver_jvm_options"][:3] == ["-XX:-UsePerfData", "-Dname=a b", "-XX:+UseSerialGC"]
    assert settings["executor_jvm_options"][:2] == ["-Xss2m", "-Dbuiltin=1"]
    assert (settings["driver_heap_mb"], settings["executor_heap_mb"]) == (2048, 600)
    assert read_entry(tmp_path, make_attempt("2"))["common"]["executor_heap_mb"] == 600


def test_a_scripts_settings_count_except_those_that_come_too_late_for_the_driver(tmp_path):
    write_event_log(tmp_path, "1")  # the runner's own application
    spark = {
        "spark.executor.memory": "900m",
        "spark.driver.memory": "7g",
        "spark.driver.extraJavaOptions": f"{BUILTIN} -Dlate",
    }
    write_event_log(
        tmp_path, "1.app-2", spark, f"{LAUNCH} job.py -v", sql={"spark.sql.shuffle.partitions": "3"}
    )
    settings = read_entry(tmp_path, make_attempt("1", is_script=True))["common"]
    assert (settings["driver_heap_mb"], settings["executor_heap_mb"]) == (2048, 900)
    assert settings["spark.driver.memory"] == "2g"
    assert settings["driver_jvm_options"] == ["-XX:+UseSerialGC", *BUILTIN.split()]
    assert settings["sql_overrides"] == ["spark.sql.shuffle.partitions=3"]


def test_a_scripts_driver_heap_is_unknown_if_spark_redacted_its_command(tmp_path):
    write_event_log(tmp_path, "1.app-2", {"spark.driver.memory": "7g"}, SPARK_REDACTED)
    assert read_entry(tmp_path, make_attempt("1", is_script=True))["common"]["driver_heap_mb"] is None


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("spark.my.api.key", "hunter2"),
        ("spark.hadoop.fs.azure.account.key.store", "hunter2"),
        ("spark.my.url", "jdbc:x://user:hunter2@host/db"),
        ("spark.my.url", "https://host/file?sig=hunter2"),
        ("spark.executor.extraJavaOptions", '-Dapi.key="two words,hunter2"'),
        ("spark.executor.extraJavaOptions", "-Daccount.key=hunter2"),
        ("spark.my.value", "hunter2-from-the-environment"),
    ],
)
def test_secrets_are_removed(tmp_path, monkeypatch, key, value):
    monkeypatch.setenv("MY_TOKEN", "hunter2-from-the-environment")
    write_event_log(tmp_path, "1", {key: value}, sql={key: value})
    text = json.dumps(read_entry(tmp_path, make_attempt("1")))
    assert "hunter2" not in text
    assert "[removed]" in text


def test_damaged_missing_and_failed_applications_are_skipped(tmp_path):
    write_event_log(tmp_path, "failed")
    (tmp_path / "text.events.gz").write_text("not gzip")
    (tmp_path / "truncated.events.gz").write_bytes((tmp_path / "failed.events.gz").read_bytes()[:60])
    attempts = [
        make_attempt("failed", status="failed"),
        *map(make_attempt, ["text", "truncated", "gone", None]),
    ]
    assert read_effective_settings(tmp_path, attempts) == {}


def test_an_engine_whose_logs_were_deleted_keeps_its_settings(tmp_path):
    old = {"common": {"version": 1}, "by_size": []}
    new = {"common": {"version": 2}, "by_size": []}
    manifest = write_results(tmp_path, {make_cell(1): [1.0]}).parsed_manifest
    manifest = manifest.replace(effective_settings={"a": {"kept": old, "updated": old}})
    updated = with_effective_settings(manifest, {"a": {"updated": new}, "b": {"added": new}})
    assert updated.to_dict()["effective_settings"] == {
        "a": {"kept": old, "updated": new},
        "b": {"added": new},
    }
