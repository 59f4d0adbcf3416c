"""Sweeps of workloads, scripts and judges that have helper modules, on the fake cluster."""

import json
from pathlib import Path

import pytest

from harness import load_results
from tests.harness.fake_cluster import FakeCluster
from tests.workloads.custom.files import write_files

HEADER = "from workloads.contract import *\n"
ENGINE = "class Query(Engine):\n  def fit(self, seed): ...\n"
LAZY_PARAMS = """\
class Settings(Params):
  k: int = 0
  def resolve(self, *_):
    import helper
    return self.model_copy(update={"k": helper.get_k()})
"""
JUDGE = f"{HEADER}import helper\nclass Strict(Judge):\n  def check(self, answer, oracle): ...\n"


@pytest.fixture
def run_cases(bench, monkeypatch):
    FakeCluster().install(monkeypatch)

    def run(*cases):
        Path("plan.yaml").write_text(json.dumps({"nodes": 1, "runs": 1, "cases": cases}))
        return bench("plan.yaml", "--out", "out")

    return run


def make_script_case(**params):
    return {"name": "job", "workload": "spark-submit", "params": {"script": "a/job.py"} | params}


def test_each_case_gets_its_own_helper_and_a_resume_detects_an_edit(bench, run_cases):
    for name, k in (("a", 1), ("b", 2)):
        write_files(name, {"job.py": HEADER + ENGINE + LAZY_PARAMS, "helper.py": f"def get_k(): return {k}"})
    result = run_cases(*({"name": name, "workload": f"{name}/job.py"} for name in "ab"))
    assert result.exit_code == 0, result.stderr
    results = load_results("out")
    assert dict(zip(results.runs["case"], results.runs["k"], strict=True)) == {"a": 1, "b": 2}
    assert results.manifest["one_phase_engines"] == {"a": ["query"], "b": ["query"]}
    assert sorted(path.read_text()[-1] for path in Path("home/sources").glob("*/helper.py")) == ["1", "2"]
    write_files("b", {"helper.py": "def get_k(): return 2  # edited"})
    result = bench("--resume", "out", "--runs", "2")
    assert "has changed:\n  b: helper.py (imported by job.py)\n" in result.stderr


def test_workload_that_reads_no_data_needs_none(bench):
    write_files(".", {"sql.py": HEADER + ENGINE, "rows.py": HEADER + ENGINE.replace("...", "self.dataframe")})
    assert bench("--workload", "sql.py", "--dry-run").exit_code == 0
    assert "needs --data" in bench("--workload", "rows.py", "--dry-run").stderr


@pytest.mark.parametrize(
    ("helper", "fragment"),
    [
        ("\ndef broken(:", "helper.py, line 2: SyntaxError"),
        ("\n\n1 / 0", "helper.py, line 3: ZeroDivisionError"),
        ("def get_k():\n  return [][0]", "helper.py, line 2: IndexError"),
        ("import absent", "helper.py, line 1: ModuleNotFoundError: No module named 'absent'. Put it beside"),
        ("__import__('hid' + 'den')", "Local code is found only if"),
    ],
)
def test_error_in_a_helper_is_reported_with_its_file_and_line(run_cases, helper, fragment):
    write_files("a", {"job.py": HEADER + ENGINE + LAZY_PARAMS, "helper.py": helper, "hidden.py": ""})
    result = run_cases({"workload": "a/job.py"})
    assert result.exit_code == 2
    assert fragment in result.stderr


def test_script_and_its_judge_are_uploaded_with_their_own_helpers(bench, run_cases):
    write_files("a", {"job.py": "import helper\nopen('started', 'w')", "helper.py": "'script'"})
    write_files("b", {"check.py": JUDGE, "helper.py": "'judge'"})
    result = run_cases(make_script_case(judge="b/check.py"), make_script_case() | {"name": "plain"})
    assert (result.exit_code, Path("started").exists()) == (0, False), result.stderr
    assert load_results("out").summary["unchecked"].tolist() == [False, True]
    uploaded = {
        path.with_name("helper.py").read_text(): path.read_text()
        for path in Path("home/sources").glob("*/own_*.py")
    }
    assert uploaded == {"'script'": Path("a/job.py").read_text(), "'judge'": JUDGE}
    write_files("a", {"helper.py": "'edited'"})
    assert "job: helper.py (imported by job.py)" in bench("--resume", "out", "--runs", "2").stderr


@pytest.mark.parametrize(
    ("judge", "source", "fragment"),
    [
        ("check.py", "open('started', 'w')", "has no subclass of workloads.contract.Judge"),
        ("check.py", HEADER + ENGINE, "has no subclass of workloads.contract.Judge"),
        ("check.py", HEADER + "class Strict(Judge): ...", "Strict does not implement check"),
        ("check.py", JUDGE, "check.py, line 2: ModuleNotFoundError"),
        ("check.txt", "", "is not a .py file"),
        ("cluster:/check.py", "", "must be a file on this machine"),
    ],
)
def test_invalid_judge_is_rejected_before_the_sweep(run_cases, judge, source, fragment):
    write_files(".", {"a/job.py": "", "check.py": source})
    result = run_cases(make_script_case(judge=judge))
    assert (result.exit_code, Path("started").exists()) == (2, False)
    assert fragment in result.stderr
