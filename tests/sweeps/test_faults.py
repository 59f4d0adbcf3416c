"""Wrong, lazy and broken engines never contribute a time to the statistics."""

import re

import numpy as np
import pytest

from infra.providers.local.cores import count_cores
from tests.sweeps.bench import copy_source_with_faulty_workload

pytestmark = pytest.mark.slow

ENGINES = ("Misbehaving", "LosesAnExecutorOnce", "HangsOnce", "Broken", "OnOneWorker")
CORES = min(2, count_cores())


@pytest.fixture(scope="module")
def sweep(bench, tmp_path_factory):
    directory = tmp_path_factory.mktemp("faults")
    np.save(directory / "table.npy", np.arange(12).reshape(6, 2))
    cases = [
        {
            "name": engine,
            "workload": "faulty",
            "data": "table.npy",
            "engines": engine,
            "params": {"fault_marker": str(directory / engine)},
        }
        for engine in ENGINES
    ]
    plan = {"nodes": 2, "cores": CORES, "runs": 6, "rounds": 1, "timeout": 8, "cases": cases}
    return bench.run(
        directory, plan=plan, source_directory=copy_source_with_faulty_workload(directory / "source")
    )


def get_attempts(sweep, engine, run):
    return [
        attempt for attempt in sweep.read_journal() if (attempt["engine"], attempt["run"]) == (engine, run)
    ]


@pytest.mark.parametrize(
    ("engine", "run", "cause"),
    [
        ("Misbehaving", 1, "the total is not 66"),
        ("Misbehaving", 2, "predict is lazy: its 'rows' is a PipelinedRDD"),
        ("Misbehaving", 3, "fit is lazy: Spark ran no task"),
        ("Misbehaving", 4, "predict is lazy: Spark ran no task"),
        ("OnOneWorker", 1, "predict is lazy: its 'rows' is a map"),
    ],
)
def test_wrong_or_lazy_run_is_stored_as_wrong_and_not_retried(sweep, engine, run, cause):
    [attempt] = get_attempts(sweep, engine, run)
    assert attempt["status"] == "wrong"
    assert cause in attempt["cause"]
    assert cause in sweep.stderr


@pytest.mark.parametrize(
    ("engine", "run", "status", "cause"),
    [
        ("Misbehaving", 5, "failed", "fit left cores idle on node-"),
        ("LosesAnExecutorOnce", 1, "failed", r"^node-\d(: .*ExecutorLostFailure| died)"),
        ("HangsOnce", 1, "timeout", "fit and predict took more than 8 s"),
    ],
)
def test_failed_attempt_is_stored_and_retried_after_a_new_warmup(sweep, engine, run, status, cause):
    first, second = get_attempts(sweep, engine, run)
    assert (first["status"], first["fit_s"]) == (status, None)
    assert re.search(cause, first["cause"])
    assert (second["status"], second["attempt"], second["seed"]) == ("ok", 2, first["seed"])
    assert [attempt["status"] for attempt in get_attempts(sweep, engine, -1)] == ["ok", "ok"]


def test_engine_that_cannot_load_fails_all_runs_with_its_error(sweep):
    assert [re.sub(r"\d", "N", attempt["cause"]) for attempt in get_attempts(sweep, "Broken", -1)] == [
        "node-N: ZeroDivisionError: division by zero"
    ] * 3
    runs = sweep.load_results().runs.query("engine == 'Broken' and not warmup")
    assert runs["status"].tolist() == ["failed"] * 6


def test_tables_and_exit_status_use_the_last_attempt_of_each_run(sweep):
    results = sweep.load_results()
    assert dict(zip(results.summary["engine"], results.summary["runs"], strict=True)) == {
        "Misbehaving": 2,
        "LosesAnExecutorOnce": 6,
        "HangsOnce": 6,
        "Broken": 0,
        "OnOneWorker": 5,
    }
    assert len(results.runs) == len(ENGINES) * 7
    assert sweep.exit_status == 1
    assert "19 of 30 runs checked and ok" in sweep.stdout
    assert "Traceback" not in sweep.stderr
    assert sweep.list_leaked_resources() == []


def test_single_worker_engine_gets_all_cores_and_thread_limits(sweep):
    [params] = [attempt["params"] for attempt in get_attempts(sweep, "OnOneWorker", 0)]
    assert (params["task_cpus"], params["team_size"], params["blas_threads"]) == (CORES, CORES, CORES)


def test_cache_on_disk_is_flagged_as_spilled(sweep):
    assert [
        (attempt["engine"], attempt["run"]) for attempt in sweep.read_journal() if attempt["spilled"]
    ] == [("Misbehaving", 5)]
    assert "! the data did not fit in memory" in sweep.stdout
