"""Requirements files and local packages."""

import json
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

from harness import load_results
from harness.planning.local_packages import build_wheels, list_package_files
from harness.planning.requirements import list_local_packages, resolve_requirements
from infra.system.pip_install import install_requirements
from tests.harness.fake_cluster import FakeCluster
from tests.sweeps.custom import write_local_package, write_wheel
from tests.workloads.custom.files import write_files
from workloads.errors import InputError

REQUIREMENTS_FILE = """\
# pinned
xgboost==3.0.2  # a comment
shapely>=2, \\
    <3 ; python_version >= "3.11"

sparksweep==0.2.0
-r more/extra.txt
-e .
tool @ https://localhost/tool.zip#sha256=0
"""
WORKLOAD = """\
import labtools
from workloads.contract import Engine, Params

class Settings(Params):
    k: int = labtools.VALUE

class Query(Engine):
    def fit(self, seed): ...
"""


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
def test_requirements_file_is_expanded(tmp_path, encoding, newline):
    extra = "--requirement=../requirements.txt\nxgboost==3.0.2\nlab-1.tar.gz"
    write_files(tmp_path, {"more/extra.txt": extra, "more/lab-1.tar.gz": "", "setup.py": ""})
    (tmp_path / "requirements.txt").write_text(REQUIREMENTS_FILE, encoding=encoding, newline=newline)
    requirements = resolve_requirements(["natsort", "requirements.txt"], tmp_path)
    assert requirements == [
        "natsort",
        "xgboost==3.0.2",
        'shapely>=2,     <3 ; python_version >= "3.11"',
        str(tmp_path / "more/lab-1.tar.gz"),
        str(tmp_path),
        "tool @ https://localhost/tool.zip#sha256=0",
    ]
    assert list_local_packages(requirements) == [tmp_path / "more/lab-1.tar.gz", tmp_path]
    assert resolve_requirements(requirements, Path("elsewhere")) == requirements


@pytest.mark.parametrize(
    ("line", "fragment"),
    [
        ("--index-url https://me:hunter2@localhost/simple", "--index-url is not supported"),
        ("-c constraints.txt", "-c is not supported"),
        ("a==1 --hash=sha256:0", "--hash is not supported"),
        ("-e git+https://me:hunter2@localhost/a.git", "-e is not supported"),
        ("git+https://me:hunter2@localhost/a.git", "NAME @ URL"),
        ("a @ https://me:hunter2@localhost/a.whl", "must not contain credentials"),
        ("a @ file:///a", "write a local package as its path"),
        ("-r absent.txt", "absent.txt' was not found"),
        ("./project[fast]", "cannot have extras"),
        ("./plain", "has no pyproject.toml or setup.py"),
        ("project/setup.py", "name the directory"),
        ("project", "Write ./project to install that"),
        ("a b", "write a pip requirement specifier"),
    ],
)
def test_unsupported_line_is_rejected_with_its_location(tmp_path, line, fragment):
    write_files(tmp_path, {"requirements.txt": f"natsort\n{line}", "project/setup.py": "", "plain/a.py": ""})
    with pytest.raises(InputError, match=r"requirements\.txt, line 2: ") as caught:
        resolve_requirements(["requirements.txt"], tmp_path)
    assert fragment in str(caught.value)
    assert "hunter2" not in str(caught.value)


def test_package_directory_is_listed_without_generated_files(tmp_path, monkeypatch):
    monkeypatch.setenv("BENCH_HOME", str(tmp_path / "lab/cache"))
    expected = ["lab/setup.py", "lab/src/build/a.py", "lab/src/manifest.json"]
    omitted = ".git/HEAD build/a.py a.egg-info/a env/pyvenv.cfg out/manifest.json out/runs.jsonl cache/a"
    write_files(tmp_path, dict.fromkeys([*expected, *(f"lab/{name}" for name in omitted.split())], ""))
    assert list(map(str, list_package_files(tmp_path / "lab"))) == expected
    with (tmp_path / "lab/scene.npy").open("wb") as file:
        file.truncate(2**36)  # sparse
    with pytest.raises(InputError, match="exceeds 200 MB"):
        list_package_files(tmp_path / "lab")


@pytest.mark.slow
def test_edited_package_is_used_by_the_next_sweep_and_prevents_a_resume(bench, monkeypatch):
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    FakeCluster().install(monkeypatch)
    plan = {"nodes": 1, "runs": 1, "requirements": "./lab", "cases": [{"workload": "job.py"}]}
    write_files(".", {"job.py": WORKLOAD, "plan.yaml": json.dumps(plan)})
    for value in (1, 2):
        write_local_package(Path("lab"), value)
        result = bench("plan.yaml", "--out", f"out{value}")
        assert result.exit_code == 0, result.stderr
        assert set(load_results(f"out{value}").runs["k"]) == {value}
    assert "labtools" not in sys.modules
    assert sorted(path.name for path in Path("lab").iterdir()) == ["backend.py", "pyproject.toml", "src"]
    assert "requirements: labtools-1-py3-none-any.whl" in bench("--resume", "out1", "--runs", "2").stderr
    write_files("lab", {"backend.py": "raise ValueError('cannot build')"})
    result = bench("plan.yaml", "--dry-run")
    assert (result.exit_code, "cannot build" in result.stderr) == (2, True)


@pytest.mark.slow
def test_local_wheel_replaces_an_installed_package_of_the_same_version(tmp_path, monkeypatch):
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    write_wheel(tmp_path, "natsort", version=version("natsort"))
    directory = install_requirements(tmp_path, [str(*tmp_path.glob("*.whl"))])
    assert (directory / "natsort.py").read_text() == "VALUE = 42\n"


@pytest.mark.slow
def test_local_package_cannot_depend_on_sparksweep(tmp_path, monkeypatch):
    monkeypatch.setenv("BENCH_HOME", str(tmp_path / "home"))
    write_wheel(tmp_path, "lab", ["sparksweep>=0.2"])
    with pytest.raises(InputError, match="depends on sparksweep"):
        build_wheels([str(*tmp_path.glob("*.whl"))])
