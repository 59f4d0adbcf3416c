"""Invalid input exits with status 2 and a message that names the fix, before Spark starts."""

import shlex
from pathlib import Path

import numpy as np
import pytest

CASE = "cases:\n- {workload: kmeans, data: indian-pines}\n"
PINES = "--workload kmeans --data indian-pines"


@pytest.fixture(autouse=True)
def data_files(bench):
    np.save("cube.npy", np.arange(60).reshape(3, 4, 5))
    np.save("table.npy", np.arange(40.0).reshape(20, 2))
    np.save("missing.npy", np.full((20, 2), np.nan))
    np.save("filled.npy", np.full((20, 2), -3.4e38, np.float32))
    np.save("spiked.npy", np.append(np.arange(39) / 7, 1e16).reshape(20, 2))
    np.save("faint.npy", np.full((3, 4, 5), 1e-200))
    np.save("huge.npy", np.full((3, 4, 5), 2**60))


def assert_rejected(result, *fragments):
    assert result.exit_code == 2
    for fragment in fragments:
        assert fragment in result.stderr
    assert not list(Path().glob("results/*"))


@pytest.mark.parametrize(
    ("options", "fragments"),
    [
        ("scalign", ["plan: 'scalign'", "Did you mean 'scaling'?"]),
        ("--engine spark-tunde", ["--engine: 'spark-tunde'", "Did you mean 'spark-tuned'?"]),
        ("--workload kmean --data indian-pines", ["workload: 'kmean'", "Did you mean 'kmeans'?"]),
        ("--workload kmeans", ["--workload needs --data"]),
        ("--labels cube.npy", ["--labels needs --data"]),
        (f"quick {PINES}", ["not both"]),
        ("--data indian-pine", ["indian-pine", "Did you mean 'indian-pines'?"]),
        ("--data cubes.npy", ["cubes.npy", "cube.npy"]),
        ("--data cube.npy", ["--kind"]),
        ("--data cube.npy --kind image", ["--kind: 'image'", "Did you mean 'images'?"]),
        ("--workload span --data table.npy", ["case 'span'", "table"]),
        ("--workload kmeans --data table.npy -p k=21", ["k: 21", "20 rows"]),
        ("--workload kmeans --data missing.npy", ["missing.npy", "NaN"]),
        ("--workload kmeans --data filled.npy --nodata none", ["the value -3.39", "missing data"]),
        ("--workload kmeans --data spiked.npy", ["outliers 1e+16"]),
        ("--workload svd-denoise --data faint.npy", ["1e-200", "Scale it up"]),
        ("--workload span --data huge.npy", ["spark-reference", "up to 9007199254740992"]),
        ("--workload span --data cube.npy -p top=21", ["top: 21", "20 pixels"]),
        ("--workload span --data cube.npy --nodes 4", ["4 nodes", "too few images (3)"]),
        (f"{PINES} -p restart=2", ["'restart'", "Did you mean 'restarts'?"]),
        (f"{PINES} -p k", ["KEY=VALUE"]),
        (f"{PINES} -p k=0", ["k: 0", "greater than or equal to 1"]),
        (f"{PINES} -p k=true", ["k: True", "neither true nor false"]),
        (f"{PINES} -p k=[1", ["-p k=[1", "YAML"]),
        (f"{PINES} -p tol=.nan", ["tol: nan"]),
        (f"{PINES} -p init=kmeans++", ["init: 'kmeans++'", "Did you mean 'k-means++'?"]),
        (f"{PINES} -p init=table.npy", ["20 x 2", "20 x 200"]),
        (f"{PINES} -p algorithm=loyd", ["algorithm: 'loyd'", "Did you mean 'lloyd'?"]),
        (f"{PINES} --cores 3", ["cores: 3", "at most 2"]),
        ("-p ranks=[5,0]", ["case 'svd-denoise'", "ranks[1]: 0"]),
        ("--nodes 4-1", ["--nodes: '4-1'", "1-4"]),
        ("--nodes 1-999999999", ["--nodes", "1024"]),
        ("--nodes 1000 --workload kmeans --data indian-pines", ["nodes: 1000", "memory"]),
        (f"{PINES} -p k=1", ["k: MLlib needs at least 2"]),
        ("~nobody-at-all/plan.yaml", ["neither a file nor a built-in plan"]),
        ("--warmups 0", ["--warmups: '0'", "auto"]),
        ("--rounds 0", ["--rounds: 0"]),
        ("--runs 0", ["--runs: 0"]),
        ("--cluster paper", ["'paper'", "local"]),
        ("--out cube.npy", ["never overwritten"]),
        ("--out cube.npy/results", ["--out", "Not a directory"]),
    ],
)
def test_an_invalid_option_is_rejected(bench, options, fragments):
    assert_rejected(bench(*shlex.split(options)), *fragments)


@pytest.mark.parametrize(
    ("text", "fragments"),
    [
        ("", ["plan.yaml", "`cases`"]),
        ("runs: 5\n", ["cases is missing"]),
        ("node: [1]\n" + CASE, ["node is unknown", "Did you mean 'nodes'?"]),
        ("runs: many\n" + CASE, ["runs: 'many'"]),
        ("runs: 5\nruns: 6\n" + CASE, ["line 2", "duplicate key"]),
        ("cases:\n\t- workload: span\n", ["line 2", "YAML"]),
        (
            "cases:\n- {workload: span, data: x, engine: tuned}\n",
            ["cases[0].engine", "Did you mean 'engines'?"],
        ),
        ("cases:\n- {workload: span, data: x, engines: [tunned]}\n", ["'tunned'", "Did you mean 'tuned'?"]),
        ("cases:\n- {workload: span, data: x, params: {tops: 1}}\n", ["tops", "Did you mean 'top'?"]),
        ("cases:\n- {name: ../up, workload: span, data: x}\n", ["cases[0].name: '../up'"]),
        (CASE + "- {name: KMeans, workload: span, data: x}\n", ["2 cases are called 'kmeans'"]),
        ("cases: !!python/object/apply:os.getcwd []\n", ["YAML"]),
    ],
)
def test_an_invalid_plan_is_rejected(bench, text, fragments):
    Path("plan.yaml").write_text(text)
    assert_rejected(bench("plan.yaml"), *fragments)


def test_a_result_set_is_never_overwritten(bench):
    Path("old").mkdir()
    Path("old/runs.jsonl").write_text("existing")
    assert_rejected(bench("--out", "old"), "'old'", "never overwritten")
    assert Path("old/runs.jsonl").read_text() == "existing"


def test_without_java_a_dry_run_works_and_a_sweep_gives_installation_advice(bench, monkeypatch):
    monkeypatch.setattr("infra.providers.local.provider.find_java_home", lambda: None)
    assert bench("--dry-run").exit_code == 0
    assert_rejected(bench("--workload", "span", "--data", "cube.npy"), "Java 17", "Install it")
