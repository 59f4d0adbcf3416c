"""The page in a real browser, and the tables in real LaTeX. `make test-slow` installs both."""

import os
import re
import shutil
import subprocess

import numpy as np
import pytest

from harness.report import write_report
from harness.report.escaping import escape_latex
from harness.timeline import PARTS
from tests.harness.report.chromium import open_tab
from tests.harness.report.result_sets import (
    SPECIAL_CHARACTERS,
    make_times,
    write_named_results,
    write_paper_results,
    write_script_results,
    write_special_character_results,
)
from tests.harness.simulated import make_cell, write_breakdown_results

pytestmark = pytest.mark.slow


def find_executable(name):
    if not (path := shutil.which(name)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return path


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("report")
    write_report(
        [write_special_character_results(directory), write_paper_results(directory / "paper")], directory
    )
    return directory


def test_page_is_self_contained_and_escapes_names(directory, tmp_path):
    page_copy = shutil.copy(directory / "report.html", tmp_path / "copy.html")
    with open_tab(find_executable("chromium"), tmp_path / "profile") as tab:
        tab.send_command(
            "Emulation.setDeviceMetricsOverride", width=360, height=700, deviceScaleFactor=1, mobile=False
        )
        tab.open(page_copy)
        widths = tab.evaluate_script(
            "Promise.all([...document.images].map(i => i.decode().then(() => i.naturalWidth)))"
        )
        assert widths == [1020] * len(list(directory.glob("report/*.png"))) != []
        assert tab.evaluate_script("document.querySelector('h1').textContent").startswith(SPECIAL_CHARACTERS)
        assert f"failed. {SPECIAL_CHARACTERS}" in tab.evaluate_script("document.body.innerText")
        assert tab.evaluate_script("document.documentElement.scrollWidth") <= 360
        links = tab.evaluate_script("[...document.links].map(link => link.getAttribute('href'))")
        assert {(directory / link).is_file() for link in links} == {True}
        requested_urls = [event["request"]["url"] for event in tab.get_events("Network.requestWillBeSent")]
        assert [url for url in requested_urls if not url.startswith("data:")] == [page_copy.as_uri()]
        assert tab.get_events("Log.entryAdded", "Runtime.consoleAPICalled", "Runtime.exceptionThrown") == []


def list_two_column_overflows(directory, pattern):
    """Compile the report's tables that match `pattern`. Return their names, and LaTeX's overflow warnings."""
    names = sorted(path.stem for path in directory.glob(f"report/{pattern}.tex"))
    parts = [rf"\input{{report/{name}}}\clearpage" for name in names]
    preamble = r"\documentclass[twocolumn]{article}\usepackage{booktabs}\begin{document}"
    (directory / "two.tex").write_text("\n".join([preamble, *parts, r"\end{document}"]))
    command = [find_executable("pdflatex"), "-halt-on-error", "-interaction=nonstopmode", "-draftmode", "two"]
    process = subprocess.run(command, cwd=directory, capture_output=True, text=True, errors="replace")
    assert process.returncode == 0, process.stdout[-2000:]
    return names, re.findall(r"Overfull.*|Float too large.*", process.stdout)


def test_tables_fit_a_two_column_page(directory):
    names, overflows = list_two_column_overflows(directory, "a_*")
    assert (len(names), overflows) == (4, [])


@pytest.mark.usefixtures("skip_figure_export")
@pytest.mark.parametrize("scale", [0.001, 1000])
def test_breakdown_tables_fit_a_two_column_page(tmp_path, scale):
    """Every part has a loss with a wide interval, and every optional column has a value."""
    parts = {
        make_cell(size, shared_cores=size > 1): {
            part: scale * make_times(1 + index) * np.repeat([1, 1 + size * index / 40], 5)
            for index, part in enumerate(PARTS)
        }
        for size in (1, 2, 4, 16)
    }

    def get_fields(cell, run):
        fit = {"start_ms": 0, "gc_s": scale, "python_s": scale, "network_bytes": 12 * 10**9}
        fit |= {f"{part}_s": times[run] for part, times in parts[cell].items()}
        return {"breakdown": {"fit": fit, "predict": fit}, "predict_s": sum(parts[cell].values())[run]}

    write_report([write_breakdown_results(tmp_path, parts, get_fields)], tmp_path)
    names, overflows = list_two_column_overflows(tmp_path, "*")
    assert {"a_table_breakdown_spark-tuned", "a_table_lost-efficiency_spark-tuned"} <= set(names)
    assert overflows == []


@pytest.mark.usefixtures("skip_figure_export")
def test_tables_with_long_names_and_swept_settings_fit_a_two_column_page(tmp_path):
    case_name = "Random forest on the Salinas-A scene, without the water absorption bands"
    named = write_named_results(tmp_path / "named", case_name, "MLlib with native BLAS & cached input")
    write_report([named, write_script_results(tmp_path / "script")], tmp_path, plotted_cases=["a"])
    names, overflows = list_two_column_overflows(tmp_path, "*")
    assert {"cases_table_set-1", "a_table_speed-up_spark-script-set-2"} <= set(names)
    assert overflows == []


def test_every_table_and_figure_compiles(directory):
    parts = [rf"\input{{report/{path.name}}}\clearpage" for path in sorted(directory.glob("report/*.tex"))]
    parts += [
        rf"\noindent\includegraphics{{report/{path.name}}}\par" for path in directory.glob("report/*.pdf")
    ]
    parts += [escape_latex(chr(code)) + " " for code in [*range(0x250), *range(0x1E00, 0x2130)]]
    preamble = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    (directory / "paper.tex").write_text("\n".join([preamble, *parts, r"\end{document}"]))
    command = [
        find_executable("pdflatex"),
        "-halt-on-error",
        "-interaction=nonstopmode",
        "-no-shell-escape",
        "paper",
    ]
    process = subprocess.run(command, cwd=directory, capture_output=True, text=True, errors="replace")
    assert process.returncode == 0, process.stdout[-2000:]
    assert "Missing character" not in (directory / "paper.log").read_text(errors="replace")
    [table] = directory.glob("report/img*_table_spark-tuned-set-1.tex")
    for expected in (
        "Synthetic data",
        r"2+!\# & 9 & 4.004 $\pm$ 0.042",
        "+ Nodes share cores",
        "! The data did not fit",
        "rebuilt",
        r"Set 1: Noted: \textless{}img",
    ):
        assert expected in table.read_text()
