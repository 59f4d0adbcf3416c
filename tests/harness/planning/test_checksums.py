"""The checksums of the timed code, and which changes `--resume` rejects and `compare` lists."""

import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from harness.analysis.manifest_diff import diff_manifests
from harness.cli import app
from harness.diff import diff_trees
from harness.planning import checksums
from harness.planning.checksums import PACKAGES, UNTIMED_PATHS, WORKLOAD_PLOTS_FILE, compute_code_checksums
from tests.harness.fake_cluster import FakeCluster
from tests.harness.simulated import make_cell, write_results
from workloads.registry import WORKLOAD_NAMES, find_workload, get_package_name

ROOT = Path(__file__).parents[3]
TIMER_FILES = [
    "harness/runner/application.py",
    "harness/runner/engine_runners.py",
    "harness/runner/script_runner.py",
    "harness/runner/spark_settings.py",
    "harness/runner/timing.py",
    "workloads/contract.py",
    "workloads/parallel/spark.py",
    "workloads/parallel/threads.py",
]
PARAMETER_NAMES = ["timeout", "patience", "runs", "data", "labels", "published"]
WORKLOAD = """
from workloads.contract import Engine, EngineSpec, Params, Workload

class Settings(Params):
    {name}: int = 1

class Idle(Engine):
    def fit(self, seed):
        return {{}}

    def predict(self, model):
        return {{}}

WORKLOAD = Workload(kind=None, params=Settings, engines={{"spark": EngineSpec(f"{{__name__}}:Idle")}})
"""


@pytest.fixture
def cluster(bench, monkeypatch):
    return FakeCluster().install(monkeypatch)


@pytest.fixture
def checkout(bench, tmp_path, monkeypatch):
    """A copy of the source, which is checksummed instead of the real one, and without `bench`'s caches."""
    directory = tmp_path / "checkout"
    for package in (*PACKAGES, "playbooks"):
        shutil.copytree(ROOT / package, directory / package, ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setattr(checksums, "files", lambda package: directory / package)
    for name in ("_list_timed_files", "compute_checksum"):
        monkeypatch.setattr(checksums, name, getattr(checksums, name).__wrapped__)
    return directory


def append_line(path, line="# edited"):
    path.parent.mkdir(exist_ok=True)
    with path.open("a") as file:
        print(line, file=file)


@pytest.mark.parametrize("name", TIMER_FILES)
def test_every_timer_file_exists_and_has_a_checksum(name):
    assert (ROOT / name).is_file()
    assert name in compute_code_checksums([])


def test_every_untimed_path_exists():
    """A renamed path would match nothing, and editing a report would then prevent a resume."""
    assert [name for name in UNTIMED_PATHS if not (ROOT / name).exists()] == []
    assert list(ROOT.glob(f"workloads/*/{WORKLOAD_PLOTS_FILE}"))


@pytest.mark.parametrize(
    ("workload", "expected_packages"),
    [("span", {"span"}), ("spectral", {"spectral", "lsh", "span", "kmeans"})],
)
def test_timed_code_includes_the_workloads_dependencies_and_the_common_kernels(workload, expected_packages):
    case = SimpleNamespace(workload_name=workload, workload=find_workload(workload), params=None)
    packages = {
        name.split("/")[1] for name in compute_code_checksums([case]) if name.startswith("workloads/")
    }
    assert packages & set(map(get_package_name, WORKLOAD_NAMES)) == expected_packages
    assert {"common", "data", "parallel"} <= packages


def test_an_ignored_path_matches_only_at_its_depth():
    old = {"timeout": 1, "cases": [{"data": "a", "params": {"timeout": 1, "data": "a"}}]}
    new = {"timeout": 2, "cases": [{"data": "b", "params": {"timeout": 2, "data": "b"}}]}
    changes = diff_trees(old, new, ignored_paths=[("timeout",), ("cases", ..., "data")])
    assert [change.path for change in changes] == [("cases", 0, "params", key) for key in ("timeout", "data")]


@pytest.mark.parametrize("name", PARAMETER_NAMES)
def test_resume_rejects_a_changed_parameter_named_like_a_plan_key(bench, cluster, name):
    def write_plan(value):
        plan = f"nodes: 1\nruns: 1\ncases: [{{workload: idle.py, params: {{{name}: {value}}}}}]"
        Path("plan.yaml").write_text(plan)

    Path("idle.py").write_text(WORKLOAD.format(name=name))
    write_plan(1)
    assert bench("plan.yaml", "--out", "out").exit_code == 0
    by_option = bench("--resume", "out", "--runs", "2", "-p", f"{name}=2")
    write_plan(2)
    by_file = bench("--resume", "out", "--runs", "2")
    for result in (by_option, by_file):
        assert result.exit_code == 2
        assert f"cases[0].params.{name} was 1, and is now 2" in result.stderr
    assert cluster.timed_runs == [(1, 0)]


def test_resume_rejects_edited_and_added_files_by_name(bench, cluster, checkout):
    assert bench("calibrate", "--nodes", "1", "--runs", "1", "--out", "out").exit_code == 0
    names = [
        "harness/runner/application.py",
        "harness/runner/spark_session.py",
        "harness/runner/added.py",
        "harness/schedule.py",
        "infra/spark.py",
        "infra/added/module.py",
        "playbooks/roles/daemons/templates/spark.service.j2",
    ]
    for name in names:
        append_line(checkout / name)
    result = bench("--resume", "out", "--runs", "2")
    assert (result.exit_code, cluster.timed_runs) == (2, [(1, 0)])
    assert {line.strip() for line in result.stderr.splitlines() if line.startswith("  ")} == set(names)


def test_resume_accepts_changes_that_affect_no_time(bench, cluster, checkout):
    assert bench("calibrate", "--nodes", "1", "--runs", "1", "--out", "out").exit_code == 0
    for name in (
        "harness/cli/run.py",
        "harness/report/charts.py",
        "harness/analysis/comparison.py",
        "infra/providers/openstack/quota.py",
        "workloads/calibrate/plots.py",
        "workloads/lsh/tuned.py",
        "playbooks/spark.yml~",
    ):
        append_line(checkout / name)
    assert bench("--resume", "out", "--runs", "2").exit_code == 0
    assert cluster.timed_runs == [(1, 0), (1, 1)]


@pytest.mark.parametrize(
    "statement",
    [
        "import harness.stats.added",
        "from harness.stats.added import name",
        "from harness.stats import (\n    intervals,\n    added,\n)",
    ],
)
def test_a_module_in_an_excluded_directory_counts_once_the_runner_imports_it(checkout, statement):
    append_line(checkout / "harness/stats/added.py")
    assert "harness/stats/added.py" not in compute_code_checksums([])
    append_line(checkout / "harness/schedule.py", statement)
    assert "harness/stats/added.py" in compute_code_checksums([])


@pytest.mark.parametrize("name", ["memory_mb", "cache_memory", "worker memory (MB)"])
def test_compare_lists_a_small_change_of_a_memory_parameter(bench, name):
    for directory, value in (("old", 100), ("new", 101)):
        case = {"name": "a", "workload": "span", "params": {name: value}, "warmups": 1}
        write_results(Path(directory), {make_cell(1): [10] * 10}, plan={"cases": [case]})
    assert (
        f"params.{name} was 100, and is now 101" in CliRunner().invoke(app, ["compare", "old", "new"]).stdout
    )


@pytest.mark.parametrize(("memory_mb", "change_count"), [(1010, 0), (2000, 2)])
def test_only_a_large_change_of_machine_memory_is_listed(tmp_path, memory_mb, change_count):
    manifests = [
        write_results(
            tmp_path / str(size),
            {make_cell(1): [10]},
            hosts={"master": {"memory_mb": size}},
            cluster={"shape": {"worker memory (MB)": size}},
        ).parsed_manifest
        for size in (1000, memory_mb)
    ]
    assert len(diff_manifests(*manifests).get("hardware", [])) == change_count
