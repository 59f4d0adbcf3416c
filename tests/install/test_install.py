"""The installed package works outside its checkout."""

import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from harness import load_results
from tests.install.notebook import execute_notebook, install_scene

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]


def build_wheel(directory):
    subprocess.run(
        [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", directory, ROOT], check=True
    )
    return next(directory.glob("sparksweep-*.whl"))


def get_git_url(directory):
    return f"git+{ROOT.as_uri()}"


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """Both installation methods share one environment, because installing the dependencies takes minutes."""
    directory = tmp_path_factory.mktemp("installed")
    subprocess.run([sys.executable, "-m", "venv", directory / "my env"], check=True)
    return directory


@pytest.fixture(scope="module", params=[build_wheel, get_git_url])
def scripts(request, directory):
    pip = [directory / "my env/bin/python", "-m", "pip", "-q"]
    subprocess.run([*pip, "uninstall", "-y", "sparksweep"], check=True)
    # Most installed modules are never imported, so compiling them all would only cost time.
    options = ["--no-compile", "-c", ROOT / "requirements.lock"]
    subprocess.run([*pip, "install", *options, request.param(directory), "ipykernel"], check=True)
    return directory / "my env/bin"


def test_bench_runs_a_shipped_plan(scripts, directory, tmp_path):
    command = [scripts / "bench", "run", "--engine", "spark-tuned", "--nodes", "1", "--runs", "1"]
    command += ["--warmups", "1"]
    subprocess.run(
        command, cwd=tmp_path, env=os.environ | {"BENCH_HOME": str(directory / "home")}, check=True
    )
    runs = pd.read_csv(next(tmp_path.glob("results/quick-*/runs.csv")))
    assert set(runs["workload"]) == {"kmeans", "svd-denoise", "span"}
    assert set(runs["status"]) == {"ok"}


@pytest.mark.parametrize("scripts", [build_wheel], indirect=True)
def test_example_notebook_runs_in_a_kernel(scripts, directory, tmp_path):
    data = install_scene(directory / "home")
    outputs = execute_notebook(scripts / "python", tmp_path, directory / "home", data)
    assert Path(outputs["package"][0].text).is_relative_to(scripts.parent)
    assert [output for cell in outputs.values() for output in cell if output.get("name") == "stderr"] == []

    results = load_results(next(tmp_path.glob("results/*")))
    assert results.manifest["data"]["forest"]["name"] == data
    assert list(zip(results.summary["nodes"], results.summary["runs"], strict=True)) == [(1, 2), (2, 2)]
    assert results.summary["accuracy_mean"].min() > {"salinas-a": 0.95, "indian-pines": 0.6}[data]
    assert list(results.path.rglob("holdout.py"))

    bar, table = (output.data["text/html"] for output in outputs["run"] if "data" in output)
    assert bar.startswith('<progress value="4" max="4">')
    assert "<table>" in table
    assert "4 of 4 runs checked and ok" in table
    assert "image/png" in outputs["restyle"][0].data
    assert (tmp_path / "speedup.pdf").read_bytes().startswith(b"%PDF")


def test_installation_includes_the_playbooks_and_ansible(scripts, tmp_path):
    script = "import infra.provisioning, infra.providers.openstack.provider, infra.remote.paths as paths;"
    script += "print(paths.PLAYBOOK_DIRECTORY)"
    installed = Path(
        subprocess.check_output([scripts / "python", "-c", script], cwd=tmp_path, text=True).strip()
    )
    assert installed.is_relative_to(scripts.parent)
    tracked = subprocess.check_output(["git", "ls-files"], cwd=ROOT / "playbooks", text=True).split()
    assert [name for name in tracked if not (installed / name).is_file()] == []
    assert (scripts / "ansible-playbook").exists()
