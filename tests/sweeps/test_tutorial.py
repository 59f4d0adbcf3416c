"""The local part of docs/tutorial.md, command by command."""

import os
import subprocess
import sys

import pytest

from tests.docs.manual import ROOT, find_code_blocks, find_commands, limit_warmups, read_tutorial_parts

pytestmark = pytest.mark.slow


def test_local_study(bench, tmp_path, monkeypatch, capsys):
    local_part, _ = read_tutorial_parts()
    [plan] = find_code_blocks(local_part, "yaml")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "study.yaml").write_text(plan)
    env = os.environ | {"BENCH_HOME": str(bench.home), "PYTHONPATH": str(ROOT)}
    for arguments in find_commands(local_part):
        subprocess.run([sys.executable, "-m", "harness.cli", *limit_warmups(arguments)], env=env, check=True)

    namespace = {}
    [summary_example] = find_code_blocks(local_part, "python")
    exec(summary_example, namespace)
    assert namespace["summary"][["nodes", "runs"]].to_numpy().tolist() == [[1, 15], [2, 15]]
    assert (tmp_path / "results/local/report.html").is_file()

    _, settings_example = find_code_blocks((ROOT / "docs/results.md").read_text(), "python")
    exec(settings_example, namespace)
    assert "-XX:TieredStopAtLevel=1" in capsys.readouterr().out
