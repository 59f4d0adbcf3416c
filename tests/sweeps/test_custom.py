"""Custom workloads and scripts, on real Spark."""

from pkgutil import resolve_name

import numpy as np
import pytest

from harness.analysis.trace import read_timelines, select_run
from harness.runner.timing import time_run
from tests.docs.manual import find_code_blocks
from tests.sweeps.custom import (
    MANUAL,
    SCRIPT,
    assert_example_in_report,
    write_example,
    write_local_package,
    write_manual_cases,
)
from workloads.custom.loader import load_custom_workload
from workloads.data.prepare import prepare_dataset
from workloads.data.sources import open_source
from workloads.parallel.threads import ThreadTeam

# It has no judge, and fails in its third call. Its `holdout` differs from that of the manual's forest.py.
UNCHECKED_FILES = {
    "my count.py": "from engines import Count",
    "engines.py": """\
from workloads.contract import Engine

class Count(Engine):
    def fit(self, seed):
        return {"rows": sum(self.team.map(lambda shard: shard.count + self.data.count * 0))}

    def predict(self, model):
        def divide(shard):
            import holdout
            return holdout.divide_offset(self.calls - 3)

        self.calls = getattr(self, "calls", 0) + 1
        quotients = self.team.map(divide)
        fraction = float(self.team.context.getConf().get("spark.memory.fraction"))
        return {"fraction": fraction, "offset": min(quotients) * (self.calls - 3)}
""",
    "holdout/__init__.py": """\
from importlib.resources import files
from labtools import VALUE

def divide_offset(divisor):
    return (VALUE + int(files("holdout").joinpath("offset.txt").read_text())) / divisor
""",
    "holdout/offset.txt": "2",
}
DRIVER_SLEEP_S = 3
# The script's own timer starts when it has its session. The sleeps are driver-side work before the first job
# and after the last, which `work_s` must include.
TIMER_START = f"import time\nstart = time.perf_counter()\ntime.sleep({DRIVER_SLEEP_S})\n"
TIMER_STOP = f"time.sleep({DRIVER_SLEEP_S})\nprint(f'sparksweep: timer_s={{time.perf_counter() - start}}')\n"


def test_manual_example_passes_its_own_check_on_threads(tmp_path):
    write_example(tmp_path)
    workload = load_custom_workload(tmp_path / "rx.py")
    data = prepare_dataset(open_source(str(tmp_path / "scene.hdr")), workload.view, tmp_path)
    params = workload.params()
    engine = resolve_name(workload.engines["rx"].target)(ThreadTeam(data, 2), params)
    judge = resolve_name(workload.judge)(data, params)
    answer = time_run(engine, 0).answer
    assert np.nanargmax(judge.check(answer, judge.oracle()).outputs["scores.npy"]) == 7 * 30 + 9
    with pytest.raises(AssertionError):
        judge.check(answer | {"scores": 2 * answer["scores"]}, judge.oracle())


@pytest.fixture(scope="module")
def sweep(bench, tmp_path_factory):
    """One sweep of the manual's examples, and of a workload with helper modules and a local package."""
    directory = tmp_path_factory.mktemp("custom")
    write_example(directory)
    forest, revenue, word_count = write_manual_cases(directory)
    [record_line] = [block for block in find_code_blocks(MANUAL, "python") if "sparksweep:" in block]
    script = (directory / "wordcount.py").read_text().replace("lines =", f"{TIMER_START}lines =")
    (directory / "wordcount.py").write_text(
        script.replace("spark.stop", f"{record_line}{TIMER_STOP}spark.stop")
    )
    for name, source in UNCHECKED_FILES.items():
        (directory / "other" / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / "other" / name).write_text(source)
    write_local_package(directory / "my package", 40)
    (directory / "requirements.txt").write_text("-e ./my package\n")
    cases = [
        {"workload": "rx.py", "data": "scene.hdr"},
        {"workload": "other/my count.py", "data": "scene.hdr", "spark": {"spark.memory.fraction": 0.55}},
        forest | {"every": 5},
        revenue,
        word_count,
    ]
    plan = {"nodes": 2, "runs": 2, "requirements": "requirements.txt", "cases": cases}
    sweep = bench.run(directory, plan=plan)
    assert sweep.exit_status == 0, sweep.stderr
    return sweep


def get_summary_row(sweep, case):
    return sweep.load_results().summary.set_index("case").loc[case]


@pytest.mark.slow
def test_numpy_example_is_in_the_report(sweep):
    assert_example_in_report(sweep.output_directory, [2])
    assert sweep.load_results().summary.query("unchecked")["case"].tolist() == ["my count"]
    assert sweep.list_leaked_resources() == []


@pytest.mark.slow
def test_tasks_import_their_own_cases_helpers_and_a_local_package(sweep):
    row = get_summary_row(sweep, "my count")
    assert (row["rows_mean"], row["offset_mean"], row["fraction_mean"]) == (1199, 42, 0.55)
    [cause] = [attempt["cause"] for attempt in sweep.read_journal() if attempt["cause"]]
    assert cause.startswith("holdout/__init__.py, line 5: ")
    assert "ZeroDivisionError" in cause
    settings = sweep.load_results().manifest["effective_settings"]
    assert settings["my count"]["count"]["common"]["spark.memory.fraction"] == "0.55"


@pytest.mark.slow
def test_mllib_example_classifies_better_than_the_largest_class(sweep):
    labels = np.load(sweep.output_directory / "outputs/forest/forest/labels.npy")
    truth = np.load(sweep.output_directory / "outputs/forest/truth.npy")
    is_used = labels >= 0
    assert np.mean(labels[is_used] == truth[is_used]) > 0.5  # the largest class has 24% of the pixels
    assert 0.5 < get_summary_row(sweep, "forest")["accuracy_mean"] < 1


@pytest.mark.slow
def test_sql_example_has_one_phase_and_repeats_its_shuffle_in_every_run(sweep):
    assert get_summary_row(sweep, "revenue")["total_revenue_mean"] == 8 * 45
    results = sweep.load_results()
    assert results.manifest["one_phase_engines"] == {"revenue": ["revenue"], "wordcount": ["script"]}
    attempts = [attempt for attempt in results.attempts if attempt.case == "revenue"]
    assert [attempt.predict_s for attempt in attempts] == [None] * 3
    [(task_count, shuffle_bytes)] = {
        (entry.usage.tasks, entry.usage.shuffle_write_bytes) for entry in attempts
    }
    assert task_count > 2
    assert shuffle_bytes > 0
    assert list(read_timelines(results, select_run(results, "revenue"))) == ["fit"]


@pytest.mark.slow
def test_script_example_records_numbers_and_has_a_work_time(sweep):
    results = sweep.load_results()
    runs = results.runs.query("engine == 'script'")
    columns = ["nodes_used", "words", "distinct_words", "top_count"]
    assert runs[columns].to_numpy().tolist() == [[2, 150, 2, 100]] * 3
    assert runs[["predict_s", "peak_memory_mb"]].isna().all(axis=None)
    assert list(runs["work_s"]) == pytest.approx(list(runs["timer_s"]), abs=1)
    script_run = select_run(results, "wordcount")
    [timeline] = read_timelines(results, script_run).values()
    assert {worker for worker, _ in timeline.tasks_by_slot} == set(script_run.workers)
    assert 0 < script_run.breakdown["fit"].compute_s < script_run.fit_s
    [log] = sweep.output_directory.glob(f"logs/{runs['application'].iloc[0]}.driver.log")
    assert log.read_text().count("words: 150\n") == 3
    settings = results.manifest["effective_settings"]["wordcount"]["script"]["common"]
    assert settings["spark.scheduler.minRegisteredResourcesRatio"] == "1"


@pytest.mark.soak
@pytest.mark.parametrize(
    ("replacement", "status", "cause"),
    [
        (('appName="words"', '"local"'), "wrong", "the script ran nothing on the cluster"),
        (("int(sys.argv[2])", "1"), "failed", "the script left cores idle on node-"),
        (("line.split()", "line / 2"), "failed", "job.py, line 9: TypeError: unsupported operand"),
    ],
)
def test_script_that_fails_or_skips_a_node_is_not_timed(bench, tmp_path, replacement, status, cause):
    (tmp_path / "job.py").write_text(SCRIPT.read_text().replace(*replacement))
    params = {"script": "job.py", "input": "job.py", "arguments": "{input} {slots}"}
    sweep = bench.run(
        tmp_path, plan={"nodes": 2, "runs": 1, "cases": [{"workload": "spark-submit", "params": params}]}
    )
    assert (sweep.exit_status, sweep.read_journal()[0]["status"]) == (1, status)
    assert sweep.read_journal()[0]["cause"].startswith(cause)
    assert sweep.load_results().summary["runs"].tolist() == [0]


MLLIB_SOURCE = """\
import numba
from pyspark.ml.feature import PCA
from workloads.contract import Engine, EngineSpec, Workload
from workloads.mllib import cached_vectors

class Threads(Engine):
    def fit(self, seed):
        return {"threads": numba.get_num_threads()}

    def predict(self, model):
        return {"rows": sum(self.team.map(lambda shard: shard.count + self.data.count * 0))}

class Components(Threads):
    def fit(self, seed):
        self.frame = cached_vectors(self.team)
        self.model = PCA(k=2, inputCol="features").fit(self.frame)
        self.frame.unpersist()
        return {"axes": self.model.pc.toArray()}

WORKLOAD = Workload(engines={"mllib": EngineSpec("Components"), "threads": EngineSpec("Threads", False)})
"""


@pytest.mark.soak
def test_engine_can_hold_an_mllib_model_and_numba_threads_equal_cores(bench, tmp_path):
    write_example(tmp_path)
    (tmp_path / "pca.py").write_text(MLLIB_SOURCE)
    case = {"workload": "pca.py", "data": "scene.hdr"}
    sweep = bench.run(tmp_path, plan={"nodes": 1, "cores": [1, 2], "runs": 1, "cases": [case]})
    assert sweep.exit_status == 0, sweep.stderr
    summary = sweep.load_results().summary
    assert summary["rows_mean"].tolist() == [1199] * 3
    assert summary["threads_mean"].tolist()[1:] == [1, 2]
