"""Digits, display names, swept settings and timers in the tables and on the page."""

import re
from math import inf, nan

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.report import tables
from harness.report.builder import Report, build_report
from harness.report.columns import MISSING, format_mean_and_std, format_percentages, format_with_ranges
from harness.report.contents import list_figures
from harness.report.table_layout import ReportTable, format_latex_cell, group_separately
from tests.harness.report.result_sets import (
    get_single_case,
    make_times,
    write_named_results,
    write_script_results,
)
from tests.harness.simulated import make_cell, write_breakdown_results, write_results
from workloads.plotting import PlotSet, find_plot_set

pytestmark = pytest.mark.usefixtures("skip_figure_export")


def get_texts(report):
    """Return the page and the tables, by file name."""
    texts = {
        name: content.decode() for name, content in report.files.items() if name.endswith((".md", ".tex"))
    }
    return texts | {"page": report.page.decode()}


def test_columns_match_a_hand_calculation():
    assert format_mean_and_std([120, 9.5, 3, nan], [11, 0.25, nan, nan]) == [
        "120.000 ± 11.000",
        "9.500 ± 0.250",
        "3.000",
        MISSING,
    ]
    assert format_mean_and_std([2.5e10], [1e8]) == ["2.500e+10 ± 1.000e+08"]
    assert format_with_ranges([1, 12.5, 3], [nan, 9, 0], [nan, 101, inf], 2) == (
        ["1.00", "12.50", "3.00"],
        [MISSING, "9.00 to 101.00", "0.00 to inf"],
    )
    assert format_percentages([1, 0.05, -1e-9, nan]) == ["100.0%", "5.0%", "0.0%", MISSING]


@given(st.lists(st.tuples(st.floats(1e-4, 1e6), st.floats(0, 1e6)), min_size=1, max_size=5))
def test_column_has_one_number_of_decimals_and_four_digits_of_each_mean(pairs):
    means, deviations = zip(*pairs, strict=True)
    cells = [text.split(" ± ") for text in format_mean_and_std(means, deviations)]
    assert len({len(number.partition(".")[2]) for cell in cells for number in cell}) == 1
    assert [float(mean) for mean, _ in cells] == pytest.approx(means, rel=5.01e-4)


def test_plus_minus_signs_are_aligned():
    table = ReportTable("t", "", [("", {"Fit": ["120.0 ± 11.0", "9.5 ± 0.2"]})], [])
    assert [format_latex_cell(text) for [text] in table.aligned_rows] == [
        r"120.0 $\pm$ 11.0",
        r"9.5 $\pm$ 0.2\hphantom{0}",
    ]


def test_wide_table_is_split_into_panels_that_repeat_the_key():
    columns = {name: ["0" * 30] for name in "abcd"}
    table = ReportTable("t", "", [("", {"Nodes": ["1"]}), *group_separately(columns)], [])
    assert [panel.headings for panel in table.panels] == [["Nodes", "a", "b", "c"], ["Nodes", "d"]]


def test_long_table_continues_in_further_floats_with_its_notes():
    report = Report()
    report.add_table(ReportTable("t", "", [("", {"Row": list(map(str, range(100)))})], ["Synthetic data."]))
    latex = report.files["t.tex"].decode()
    assert re.findall(r"^(\d+) \\\\$", latex, re.MULTILINE) == list(map(str, range(100)))
    assert [latex.count(text) for text in (r"\begin{table}", "Synthetic data.", r"\label")] == [3, 3, 1]


@pytest.mark.parametrize("recorded_kappa", [{"hungarian_kappa": 2 / 7}, {}])
def test_clustering_table_has_oa_aa_and_kappa_even_if_kappa_was_not_recorded(tmp_path, recorded_kappa):
    fields = {
        "recorded": {"hungarian_oa": 7 / 12, "hungarian_aa": 13 / 18} | recorded_kappa,
        "details": {"confusion": [[5, 4], [3, 0]]},
    }
    case = get_single_case(write_results(tmp_path, {make_cell(1): [1, 1]}, override_fields=lambda *_: fields))
    table = tables.build_timing_table(case, *case.curves, find_plot_set("kmeans"))
    assert table.headings[-3:] == ["OA", "AA", "Kappa"]
    assert table.rows[0][-3:] == ("0.5833 ± 0.0000", "0.7222 ± 0.0000", "0.2857 ± 0.0000")
    assert "one-to-one matching" in table.notes[0]


@pytest.fixture
def named_texts(tmp_path):
    results = write_named_results(tmp_path, "A&B <i>", "100%_ours")
    return get_texts(build_report([results], plotted_cases=["first=1000-p=8"]))


def test_display_names_replace_the_plain_names_except_in_file_names(named_texts):
    page = named_texts.pop("page").partition("<h2>Provenance")[0]
    for text in [re.sub(r'href="[^"]*"', "", page), *named_texts.values()]:
        assert not re.search(r"tuned|first=\d+-p", re.sub(r"\\label\{.*", "", text))
    assert "<h3>A&amp;B &lt;i&gt; 0 <span" in page
    assert "<li>100%_ours: the fit on 4 nodes" in page
    assert "<li>100%_ours: Of the" in page
    assert "A&amp;B &lt;i&gt; 0, Baseline: 1 run, failed" in page
    latex = next(text for name, text in named_texts.items() if name.endswith("_table_spark-tuned.tex"))
    assert r"\caption{A\&B \textless{}i\textgreater{} 0 on 100\%\_ours:" in latex


def test_swept_settings_are_columns_of_every_table(named_texts):
    markdown_tables = {name: text for name, text in named_texts.items() if name.endswith(".md")}
    assert len(markdown_tables) > 20
    assert [
        name for name, text in markdown_tables.items() if "| spark.sql.shuffle.partitions |" not in text
    ] == []
    assert (
        r"| A\&B \<i\> 3 | 100%\_ours | 4 nodes | 100000 | 100000 | 200 | 27.0000 ± 0.2846 |"
        in markdown_tables["cases_table.md"]
    )


def test_report_shows_no_local_directory(tmp_path):
    common = {
        "spark.driver.extraClassPath": "/home/jane/venv/jars/*:/opt/jane/a.jar",
        "driver_jvm_options": ["-XX:SharedArchiveFile=/scratch/jane/java/a.jsa"],
    }
    case = {"name": "a", "workload": "/home/jane/my study/job.py", "params": {}, "warmups": 1}
    failure = {"status": "failed", "cause": "FileNotFoundError: '/mnt/jane/x.csv'"}
    results = write_results(
        tmp_path,
        {make_cell(1): [1, 1]},
        override_fields=lambda _, run: failure if run else {},
        plan={"cases": [case], "note": "See /home/jane/my study/notes.txt"},
        caveats=["/srv/jane/cache is shared."],
        effective_settings={"a": {"spark-tuned": {"common": common, "by_size": []}}},
    )
    texts = get_texts(build_report([results]))
    assert [line for text in texts.values() for line in text.splitlines() if "jane" in line] == []
    assert all(name in texts["page"] for name in ("job.py on", "a.jsa", "x.csv", "cache is shared"))


def test_one_phase_job_has_no_predict_anywhere(tmp_path):
    parts = {
        make_cell(size): {"driver": make_times(1), "compute": make_times(8 / size)} for size in (1, 2, 4)
    }

    def get_fields(cell, run):
        fit = {"start_ms": 0} | {f"{part}_s": times[run] for part, times in parts[cell].items()}
        return {"predict_s": None, "breakdown": {"fit": fit}}

    report = build_report(
        [write_breakdown_results(tmp_path, parts, get_fields, one_phase_engines={"a": ["spark-tuned"]})]
    )
    assert {"a_fit_time_nodes.pdf", "a_breakdown_spark-tuned.pdf"} <= report.files.keys()
    assert "predict" not in " ".join([*report.files, *get_texts(report).values()]).lower()


def test_two_phase_engine_keeps_its_predict_beside_a_one_phase_engine(tmp_path):
    results = write_results(
        tmp_path,
        {make_cell(size, engine): [8 / size] for engine in ("spark-a", "spark-b") for size in (1, 2)},
        override_fields=lambda cell, _: {"predict_s": None} if cell.engine == "spark-a" else {},
        one_phase_engines={"a": ["spark-a"]},
    )
    case = get_single_case(results)
    [table] = tables.build_engine_tables(case)
    assert table.headings == ["Nodes", "Fit", "Fit", "Predict"]
    engines = {
        spec.file_name: [curve.name for curve in spec.curves] for spec in list_figures(case, PlotSet())
    }
    assert (engines["a_fit_time_nodes"], engines["a_predict_time_nodes"]) == (
        ["spark-a", "spark-b"],
        ["spark-b"],
    )


def test_script_has_its_work_time_beside_the_total(tmp_path):
    report = build_report([write_script_results(tmp_path)])
    texts = get_texts(report)
    assert report.problems == []
    assert "| Nodes | Runs | Fit (s) | Work (s) | rows |" in texts["a_table_spark-script.md"]
    assert "| 4 | 10 | 12.00 ± 0.02 | 2.000 ± 0.021 | 12.00 ± 0.00 |" in texts["a_table_spark-script.md"]
    assert re.search(r"\| 4 \| .* \| 1\.50 \| .* \| 4\.00 \|", texts["a_table_speed-up_spark-script.md"])
    assert "excludes Spark's start-up" in texts["a_table_spark-script.md"]
    assert {"a_work_time_nodes.pdf", "a_work_speed-up-over-1-node.pdf"} <= report.files.keys()
