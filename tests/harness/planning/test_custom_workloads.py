"""Custom workloads, scripts, grids and Spark settings, without starting Spark."""

import json
import re
import sys
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from harness import load_results
from harness.analysis.diagnostics import collect_warnings
from harness.cli.compare import run_compare
from harness.planning.attachments import list_attachment_files
from harness.planning.request import RunOptions, build_request
from harness.planning.sweep import plan_sweep
from harness.report import write_report
from harness.runner.checking import save_outputs
from harness.runner.failures import (
    InvalidAttemptError,
    ScriptFailedError,
    describe_error,
    find_source_location,
)
from harness.runner.job import Deployment
from harness.runner.script_runner import ScriptRunner
from harness.runner.spark_settings import build_spark_settings
from harness.schedule import Cell
from infra.cluster import SparkTopology, Worker
from infra.errors import PreconditionError
from infra.providers.local.provider import LocalProvider
from infra.system.pip_install import get_package_versions, install_requirements
from tests.harness.fake_cluster import FakeCluster
from tests.harness.simulated import make_cell, write_results
from tests.sweeps.custom import write_wheel
from workloads.contract import EngineSpec, Findings
from workloads.errors import InputError
from workloads.registry import WORKLOAD_NAMES, find_workload
from workloads.spark_submit import ScriptParams, build_submit_arguments

HEADER = "from pathlib import Path\nfrom workloads.contract import *\n"
ENGINE = "class Mine(Engine):\n  def fit(self, seed): ...\n  def predict(self, model): ...\n"
JUDGE = "class Strict(Judge):\n  def check(self, answer, oracle): ...\n"
PERCENT = (
    "import pydantic, typing\nclass P(Params):\n"
    "  share: typing.Annotated[float, pydantic.AfterValidator(lambda percent: percent / 100)] = 50"
)
RUN_ARGUMENTS = ("--workload", "mine.py", "--data", "table.npy", "--nodes", "1")


@pytest.fixture
def write_workload(bench):
    """Writes mine.py, in which the given text starts on line 3."""
    np.save("table.npy", np.arange(40).reshape(10, 4))
    return lambda text: Path("mine.py").write_text(HEADER + text)


def plan_locally(*name, **options):
    return plan_sweep(build_request(RunOptions(*name, **options)), LocalProvider(Path("home")))


def write_plan(*cases, file="plan.yaml", **extra):
    Path(file).parent.mkdir(exist_ok=True)
    Path(file).write_text(json.dumps({"nodes": 1, "runs": 1, "cases": cases} | extra))
    return file


def test_a_workload_is_inferred_from_the_classes_in_a_file(write_workload):
    extra = (
        "class FarFaster(Mine): ...\nclass _Private(Mine): ...\nclass CustomParams(Params):\n  k: int = 3\n"
    )
    write_workload(ENGINE + JUDGE + extra)
    sweep = plan_locally(workload="mine.py", data="table.npy", nodes="1", params=["k=5"])
    assert [(entry.case, entry.engine, entry.on_cluster, entry.unchecked) for entry in sweep.cells] == [
        ("mine", "mine", True, False),
        ("mine", "far-faster", True, False),
    ]
    assert (sweep.name, sweep.plan.cases[0].params) == ("mine", {"k": 5})


def test_parameters_support_aliases_and_boolean_unions(write_workload):
    fields = (
        "  penalty: float = Field(1, alias='lambda')\n  whiten: bool | str = 'auto'\n  on: list[bool] = []"
    )
    write_workload(f"from pydantic import Field\n{ENGINE}class P(Params):\n{fields}")
    params = {"lambda": 2, "whiten": True, "on": [False]}
    [case] = plan_locally(
        write_plan({"workload": "mine.py", "data": "table.npy", "params": params})
    ).plan.cases
    assert case.params == {"penalty": 2, "whiten": True, "on": [False]}
    for key in ("lambda", "penalty"):
        assert plan_locally("plan.yaml", params=[f"{key}=7"]).plan.cases[0].params["penalty"] == 7


def test_shared_paths_and_weak_scaling_without_data_get_caveats(write_workload):
    write_workload(
        ENGINE + "class P(Params):\n  library: Path = 'cluster:/lab/a'\nWORKLOAD = Workload(kind=None)"
    )
    checksum_caveat, scaling_caveat = plan_locally(
        write_plan({"workload": "mine.py"}, scaling="weak")
    ).caveats[-2:]
    assert checksum_caveat.startswith("mine: cluster:/lab/a is read from shared storage and has no checksum")
    assert scaling_caveat.startswith("mine: it has no data that could grow")


def test_an_explicit_workload_takes_precedence_and_may_use_builtin_parts(write_workload):
    write_workload(
        f"from workloads.kmeans import KMeansParams\n{ENGINE}WORKLOAD = Workload(params=KMeansParams, "
        "engines={'alone': EngineSpec('Mine', False)}, judge='workloads.kmeans.check:KMeansJudge')"
    )
    [cell] = plan_locally(workload="mine.py", data="table.npy", params=["k=2"]).cells
    assert (cell.engine, cell.on_cluster, cell.unchecked) == ("alone", False, False)


@pytest.mark.parametrize(
    ("text", "fragment"),
    [
        ("def broken(:", "mine.py, line 3: SyntaxError"),
        (ENGINE + "1 / 0", "mine.py, line 6: ZeroDivisionError: division by zero"),
        (ENGINE + "raise SystemExit(0)", "mine.py, line 6: SystemExit"),
        ("import absent\n" + ENGINE, "line 3: ModuleNotFoundError: No module named 'absent'. Put it"),
        (ENGINE + "class P(Params):\n  def resolve(self, *_): return self.k", "line 7: AttributeError"),
        ("import mine\n" + ENGINE, "mine.py cannot be imported"),
        (ENGINE + "WORKLOAD = Workload(view='pixels')", "line 6: ValueError: kind must be one of"),
        ("open('started', 'w')", "use the workload spark-submit with script=mine.py"),
        ("class Other: ...", "it has no engine"),
        (ENGINE.replace("predict", "predcit"), "Mine.predcit would not be timed"),
        (ENGINE.replace("fit", "train"), "Mine does not implement fit"),
        (ENGINE + "  def check(self): ...", "`check` would never be called"),
        (ENGINE + "def check(answer): ...", "`check` would never be called"),
        (ENGINE + JUDGE + JUDGE.replace("Strict", "Lax"), "it has Strict and Lax"),
        (ENGINE + "WORKLOAD = Workload(engines={'a': EngineSpec('Yours')})", "'Yours' is not the name"),
        (ENGINE + "WORKLOAD = Workload(engines={'../a': EngineSpec('Mine')})", "is used as a directory name"),
        (ENGINE + "class P(Params):\n  library: Path = Path('gone.npy')", "'gone.npy' was not found"),
        (ENGINE + "class P(Params):\n  library: Path = 'gone.npy'", "'gone.npy' was not found"),
        (
            ENGINE + "class P(Params):\n  sets: dict[str, tuple[Path]] = {'a': ['gone']}",
            "'gone' was not found",
        ),
        (ENGINE + "class P(Params):\n  limit: float = float('inf')", "limit: inf is not valid"),
        (ENGINE + "class P(Params):\n  k: int = None", "k: None is not valid"),
        (ENGINE + PERCENT, "share: 0.5 would reach the cluster as 0.005"),
        (
            ENGINE + "import pydantic\nclass P(Params):\n  key: pydantic.SecretStr = 'x'",
            "cannot hold secrets",
        ),
    ],
)
def test_an_error_in_the_file_is_reported_with_its_line(bench, write_workload, text, fragment):
    write_workload(text)
    result = bench(*RUN_ARGUMENTS)
    assert (result.exit_code, Path("started").exists()) == (2, False)
    assert fragment in result.stderr


def test_a_sweep_stores_the_workload_file_and_resumes_only_with_the_same_content(
    bench, write_workload, monkeypatch
):
    write_workload(
        ENGINE + "class P(Params):\n  library: Path\n  seed: str = 'mine'\n  note: str | None = 'x'"
    )
    Path("plans").mkdir()
    Path("plans/library.txt").write_text("one")
    case = {
        "workload": "../mine.py",
        "data": "../table.npy",
        "params": {"library": "library.txt", "note": None},
    }
    cluster = FakeCluster().install(monkeypatch)
    result = bench(write_plan(case, file="plans/own.yaml"), "--out", "out")
    assert "1 of 1 run ok, 1 of them unchecked" in result.stdout, result.stderr
    assert Path("out/outputs/mine/mine.py").read_text() == Path("mine.py").read_text()
    [uploaded] = Path("home/files").glob("*/library.txt")
    assert (uploaded.read_text(), len(list(Path("home/sources").glob("*/own_*.py")))) == ("one", 1)
    row = load_results("out").runs.iloc[-1]
    assert row[["workload", "library", "param_seed", "unchecked"]].tolist() == [
        "mine.py",
        "library.txt",
        "mine",
        True,
    ]

    resume_arguments = ("--resume", "out", "--runs", "2")
    Path("plans/library.txt").write_text("two")
    assert (
        "a file has changed:\n  " + str(Path("plans/library.txt").absolute())
        in bench(*resume_arguments).stderr
    )
    Path("plans/library.txt").write_text("one")
    Path("mine.py").write_text(Path("mine.py").read_text() + "\n# edited")
    assert "code has changed:\n  mine: mine.py" in bench(*resume_arguments).stderr
    result = bench(*resume_arguments, "--workload", "out/outputs/mine/mine.py")
    assert result.exit_code == 0, result.stderr
    assert (cluster.timed_runs, load_results("out").runs["note"].isna().all()) == ([(1, 0), (1, 1)], True)


def test_workload_column_names_do_not_collide_with_builtin_columns(tmp_path):
    def override_fields(cell, run):
        return {"params": {"nodes": 9, "k": [1, "a"][run]}, "recorded": {"fit": 7, "fit_s": 8, "k": 5}}

    results = write_results(tmp_path, {make_cell(1): [2, 4]}, override_fields=override_fields)
    statistics = results.summary.iloc[0]
    assert statistics[["nodes", "fit_mean", "recorded_fit_mean", "recorded_fit_s_mean"]].tolist() == [
        1,
        3,
        7,
        8,
    ]
    assert results.runs[["param_nodes", "k", "recorded_k"]].to_numpy().tolist() == [[9, "1", 5], [9, "a", 5]]
    assert results.runs.to_parquet()


def test_a_value_that_is_not_finite_in_some_runs_has_no_mean(tmp_path):
    def override_fields(cell, run):
        return {"recorded": {"loss": [1, np.nan, np.inf][run] if cell.nodes == 2 else run}}

    results = write_results(
        tmp_path, {make_cell(1): [2, 2, 2], make_cell(2): [1, 1, 1]}, override_fields=override_fields
    )
    np.testing.assert_array_equal(results.summary[["loss_mean", "loss_std"]], [[1, 1], [np.nan, np.nan]])
    assert [remark.text for remark in collect_warnings(results) if remark.kind == "missing-values"] == [
        "spark-tuned, 2 nodes: loss is NaN, infinite or missing in 2 of 3 runs, so it has no mean."
    ]


def test_an_outputs_format_follows_its_file_name(tmp_path):
    square = np.array([[1, 2], [3, 4]])
    table = {"a": [1, 2], "b": [3, 4]}
    outputs = {
        "map": square,
        "map.csv": square,
        "line.csv": [5, 6],
        "frame.csv": pd.DataFrame(table),
        "t": table,
    }
    save_outputs(Findings({}, outputs), tmp_path)
    assert np.load(tmp_path / "map.npy").tolist() == square.tolist()
    assert {path.stem: path.read_text().split() for path in tmp_path.glob("*.csv")} == {
        "map": ["1,2", "3,4"],
        "line": ["5", "6"],
        "frame": ["a,b", "1,3", "2,4"],
        "t": ["a,b", "1,3", "2,4"],
    }
    with pytest.raises(TypeError, match="takes dicts"):
        Findings(0.9)


def test_an_error_is_located_at_the_deepest_line_of_the_users_file():
    stderr = (
        'Traceback (most recent call last):\n  File "/f/1/job.py", line 9, in <module>\n    go()\n'
        "py4j.protocol.Py4JJavaError: An error occurred\n: org.apache.spark.SparkException: Job aborted: "
        'Traceback (most recent call last):\n  File "/f/1/job.py", line 4, in task\n    x[5]\n'
        '  File "/numpy/core.py", line 77, in get\n    raise\nIndexError: no such item\n'
    )
    error = ScriptFailedError(1, stderr)
    assert (
        find_source_location(error, {"/job.py": "job.py"}) + describe_error(error)
        == "job.py, line 4: IndexError: no such item"
    )
    assert (find_source_location(error, {}), describe_error(ScriptFailedError(3, "bye"))) == (
        "",
        "the script ended with status 3",
    )


def test_an_attached_directory_is_listed_completely_or_rejected(tmp_path):
    for name in ("corpus/a.txt", "elsewhere/b.txt"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).touch()
    corpus = tmp_path / "corpus"
    (corpus / "more").symlink_to("../elsewhere")
    assert list(map(str, list_attachment_files(corpus))) == ["corpus/a.txt", "corpus/more/b.txt"]
    for target, fragment in (("gone", "cannot be read"), (".", "one of its parent directories")):
        (corpus / "link").symlink_to(target)
        with pytest.raises(InputError, match=fragment):
            list_attachment_files(corpus)
        (corpus / "link").unlink()


def test_script_arguments_are_not_shell_expanded():
    params = ScriptParams(
        script="/a #1.py", input="/in put", arguments="{input} '{x} $HOME' -n={slots},{seed}"
    )
    assert build_submit_arguments(params, seed=7, nodes=2, slots=4) == [
        "file:///a%20%231.py",
        "/in put",
        "{x} $HOME",
        "-n=4,7",
    ]


@pytest.mark.parametrize(
    ("event", "seconds", "fragment"), [("", 30, "had no executor"), ("ExecutorAdded", 0.2, "status 3")]
)
def test_a_script_is_killed_only_if_it_gets_no_executor(tmp_path, monkeypatch, event, seconds, fragment):
    launcher = tmp_path / "bin/spark-submit"
    launcher.parent.mkdir()
    launcher.write_text(
        f"#!/bin/sh\necho SparkListener{event} > '{tmp_path}/app-1'\n"
        f"exec '{sys.executable}' -Sc 'import sys, time; time.sleep({seconds}); sys.exit(3)'\n"
    )
    launcher.chmod(0o755)
    monkeypatch.setenv("SPARK_HOME", str(tmp_path))
    monkeypatch.setattr("harness.runner.script_runner.EXECUTOR_TIMEOUT_S", 0.1)
    with pytest.raises((InvalidAttemptError, ScriptFailedError), match=fragment):
        ScriptRunner(lambda seed: [], {}, tmp_path, None).run(0, nullcontext)


def test_a_grid_expands_to_a_case_for_each_combination(write_workload):
    grid = {"k": [2, 3], "spark.memory.fraction": [0.4, 0.6]}
    case = {"workload": "kmeans", "data": "table.npy", "grid": grid, "spark": {"spark.rdd.compress": True}}
    cases = plan_locally(write_plan(case)).plan.cases
    assert [(entry.name, entry.params["k"], entry.spark) for entry in cases] == [
        (f"kmeans-k={k}-memory.fraction={f}", k, {"spark.rdd.compress": "true", "spark.memory.fraction": f})
        for k in (2, 3)
        for f in ("0.4", "0.6")
    ]
    assert [entry.params["k"] for entry in plan_locally("plan.yaml", params=["k=5"]).plan.cases] == [5, 5]
    Path("job.py").touch()
    script = {"workload": "spark-submit", "params": {"script": "job.py"}, "grid": {"arguments": ["a/b", "c"]}}
    assert [entry.name for entry in plan_locally(write_plan(script)).cases] == [
        "spark-submit-1",
        "spark-submit-2",
    ]


@pytest.mark.parametrize(
    ("extra", "fragment"),
    [
        ({"grid": {"k": 3}}, "grid.k: 3 is not valid: it should be a valid list"),
        ({"grid": {"k": []}}, "at least 1 item"),
        ({"grid": {"k": [2, 2]}}, "k has 2 twice"),
        ({"grid": {"k": [2]}, "params": {"k": 3}}, "k also has a single value"),
        ({"grid": {"kk": [2]}}, "Did you mean 'k'"),
        ({"grid": {key: list(range(99)) for key in "abcdefghijkl"}}, "the limit is 1,000"),
        ({"grid": {"spark.cores.max": [1, 2]}}, "it decides which cores"),
        ({"spark": {"spark.speculation": True}}, "hide a fault"),
        ({"spark": {"spark.hadoop.fs.s3a.secret.key": "hunter2"}}, "published with its results"),
        ({"spark": {"spark.hadoop.fs.azure.account.key.lab": "hunter2"}}, "published with its results"),
        ({"grid": {"spark.executorEnv.WANDB_API_KEY": ["hunter2"]}}, "published with its results"),
        ({"spark": {"spark.jars": "https://me:hunter2@localhost/a.jar"}}, "it holds a secret"),
        ({"spark": {"spark.driver.extraJavaOptions": "-Ddb.password=hunter2"}}, "it holds a secret"),
        ({"spark": {"spark.executorEnv.OMP_NUM_THREADS": 8}}, "it decides which cores"),
        ({"spark": {"spark.executor.extraJavaOptions": "-XX:ActiveProcessorCount=8"}}, "which cores"),
        ({"spark": {"executor": {"memory": "1g"}}}, "by its full name"),
        ({"spark": {"spark.executor.memory": "1.5g"}}, "as in 1500m"),
        ({"spark": {"spark.executor.memory": "9t"}, "params": {"k": 2}}, "a smaller spark.executor.memory"),
    ],
)
def test_an_invalid_grid_or_setting_is_rejected(bench, write_workload, extra, fragment):
    result = bench(write_plan({"workload": "kmeans", "data": "table.npy"} | extra))
    assert (result.exit_code, "hunter2" in result.stderr) == (2, False)
    assert fragment in result.stderr


def test_case_settings_override_defaults_but_keep_the_core_limit(monkeypatch):
    monkeypatch.setenv("SPARK_HOME", "/spark")
    topology = SparkTopology("spark://localhost", 0, Path(), (Worker("one", "localhost", 2, 2048),), None)
    deployment = Deployment(
        topology=topology, code_directory="/code", class_archive=None, packages_directory="/packages"
    )
    case_settings = {"spark.executor.memory": "1g", "spark.executor.extraJavaOptions": "-Xss4m"}
    settings = build_spark_settings(
        Cell("a", "e", 1, 2, True),
        deployment.topology.workers,
        deployment,
        Path(),
        case_settings,
        EngineSpec("Mine"),
    )
    assert [settings[key] for key in [*case_settings, "spark.executorEnv.PYTHONPATH"]] == [
        "1g",
        "-XX:ActiveProcessorCount=2 -Xss4m",
        "/code:/packages",
    ]
    assert settings["spark.executorEnv.NUMBA_NUM_THREADS"] == "1"


def test_spark_references_scripts_and_users_engines_keep_the_optimising_compiler(monkeypatch):
    monkeypatch.setenv("SPARK_HOME", "/spark")
    worker = Worker("one", "localhost", 2, 2048)
    deployment = Deployment(
        topology=SparkTopology("spark://localhost", 0, Path(), (worker,), worker),
        code_directory="/code",
        class_archive=None,
    )

    def is_optimised(engine):
        cell = Cell("a", "e", 1, 2, engine.on_cluster)
        settings = build_spark_settings(cell, deployment.topology.workers, deployment, Path(), {}, engine)
        return "TieredStopAtLevel" not in settings["spark.executor.extraJavaOptions"]

    assert is_optimised(EngineSpec("CustomEngine"))
    assert {
        (workload, name)
        for workload in WORKLOAD_NAMES
        for name, engine in find_workload(workload).engines.items()
        if is_optimised(engine)
    } == {(workload, "spark-reference") for workload in ("kmeans", "reduce", "span", "svd-denoise")} | {
        ("spark-submit", "script")
    }


@pytest.mark.parametrize("requirement", ["--index-url=x", "a b", "a @ https://me:word@localhost/a.whl"])
def test_a_requirement_must_be_a_package_specifier(bench, requirement):
    result = bench("calibrate", f"--require={requirement}")
    assert (result.exit_code, "requirements[0]" in result.stderr, "word" in result.stderr) == (2, True, False)


@pytest.mark.slow
def test_requirements_are_installed_without_a_second_numpy(bench, write_workload, tmp_path, monkeypatch):
    write_wheel(tmp_path, "upper", ["lower", "numpy"])
    write_wheel(tmp_path, "lower")
    write_wheel(tmp_path, "old", ["numpy<1"])
    monkeypatch.setenv("PIP_CONFIG_FILE", "/dev/null")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    write_workload("import upper\n" + ENGINE)
    assert bench(*RUN_ARGUMENTS, "--require", "upper", "--dry-run").exit_code == 0
    [directory] = Path("home/requirements").iterdir()
    assert get_package_versions([str(directory)]) == {"lower": "1.5", "upper": "1.5"}
    with pytest.raises(PreconditionError, match=r"old 1\.5 depends on numpy<1"):
        install_requirements(tmp_path / "home", ["old"])
    assert list(Path("home/requirements").iterdir()) == [directory]


def test_a_script_has_statistics_and_a_report_without_a_predict(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("harness.report.figures.add_footer", lambda *_: None)
    monkeypatch.setattr("harness.report.builder.export_figure", lambda _: {"png": b""})
    cells = {make_cell(n, unchecked=True): np.repeat([0.99, 1.01], 5) * 3600 / n for n in (1, 2, 4)}
    results = write_results(
        tmp_path, cells, override_fields=lambda *_: {"predict_s": None, "unchecked": True}
    )
    assert results.summary["node_hours"].tolist() == pytest.approx([1, 1, 1])
    assert results.scaling["phase"].tolist() == ["fit"]
    assert ["span-map" in problem for problem in write_report([results], tmp_path)] == [True]
    assert [len(list(tmp_path.glob(f"report/*{phase}*"))) for phase in ("fit", "predict")] == [3, 0]
    assert (
        "Unchecked: nothing has checked" in (tmp_path / "report/a_table_speed-up_spark-tuned.tex").read_text()
    )
    assert run_compare(tmp_path, tmp_path, "1%")
    assert re.findall(r"^a\? .* (fit|predict) ", capsys.readouterr().out, re.MULTILINE) == ["fit"] * 3
