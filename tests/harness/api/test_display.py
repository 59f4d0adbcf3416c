"""What Jupyter shows. tests/install executes the example notebook in a real kernel."""

import re
from pathlib import Path
from types import SimpleNamespace

import pytest

import harness
from harness import RunsFailedError, load_results, run_sweep
from tests.docs.manual import find_code_blocks
from tests.sweeps.bench import ROOT


@pytest.fixture
def bar_updates(monkeypatch):
    """Pretends that this process is a kernel, and collects the HTML of the progress bar."""
    updates = []
    handle = SimpleNamespace(update=lambda content, raw: updates.append(content["text/html"]))
    monkeypatch.setattr("IPython.get_ipython", lambda: SimpleNamespace(kernel=object()))
    monkeypatch.setattr("IPython.display.display", lambda *_, **__: handle)
    return updates


def test_the_bar_counts_the_runs_and_problems_are_printed(cluster, plan, bar_updates, capsys):
    plan["cases"][0]["name"] = "<b>"
    cluster.get_status = lambda cell, run: "wrong" if (cell.nodes, run.number) == (2, 1) else "ok"
    with pytest.raises(RunsFailedError):
        run_sweep(plan)
    counts = [int(re.match(r'<progress value="(\d)" max="4">', html)[1]) for html in bar_updates]
    assert counts == sorted(counts)
    assert {0, 2, 4} <= set(counts)
    assert "&lt;b&gt;" in "".join(bar_updates)
    assert "<b>" not in "".join(bar_updates)
    assert "wrong: <b>, spark-tuned, 2 nodes, run 1: injected fault\n" in capsys.readouterr().out


def test_the_bar_can_be_disabled(cluster, plan, bar_updates, capsys):
    run_sweep(plan, progress=False)
    assert (bar_updates, *capsys.readouterr()) == ([], "", "")


def test_the_table_has_the_times_and_their_flags_and_escapes_names(cluster, plan):
    plan["cases"][0] |= {"name": "<i>$a$&", "data": "synthetic-particles:count=4"}
    results = run_sweep(plan, out="out")
    html = results._repr_html_()
    _, *rows = (re.findall(r"<t[dh] .*?>(.*?)</t[dh]>", row) for row in re.findall("<tr>.*?</tr>", html))
    assert [row[0] for row in rows] == ["&lt;i&gt;<span>$</span>a<span>$</span>&amp;*"] * 2
    assert {"3.00 ± 0.00", "2.00"} <= set(rows[1])
    assert "* synthetic data" in html
    assert "<i>" not in html
    assert repr(results) == f"<Results of 4 of 4 runs in '{results.path}'>"


def test_a_result_set_without_runs_can_be_displayed(cluster, plan):
    directory = run_sweep(plan).path
    (directory / "runs.jsonl").write_text("")
    results = load_results(directory)
    assert "0 of 4 runs" in repr(results)
    assert "0 of 4 runs" in results._repr_html_()


def test_the_manuals_example_saves_a_restyled_figure(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("results").symlink_to(ROOT / "results")
    blocks = find_code_blocks((ROOT / "docs/python.md").read_text(), "python")
    namespace = {"harness": harness}
    exec(blocks[-1], namespace)
    assert namespace["results"].figures[namespace["name"]].axes[0].get_xlabel() == "Worker VMs"
    assert Path("speedup.pdf").read_bytes().startswith(b"%PDF")
