"""The values in the figures and tables, against known results."""

import numpy as np
import pytest
from pytest import approx  # noqa: PT013

from harness.report import charts, tables
from harness.report.columns import MISSING
from harness.report.contents import list_figures
from harness.report.escaping import escape_latex, escape_markdown, to_slug
from harness.report.figure_export import apply_style, export_figure
from harness.report.figure_text import add_footer
from harness.report.model import build_notes, group_cases, label_results
from tests.harness.report.result_sets import (
    PAPER_TIMES_S,
    SPECIAL_CHARACTERS,
    get_single_case,
    make_times,
    write_paper_results,
    write_special_character_results,
)
from tests.harness.simulated import make_cell, write_results
from workloads.plotting import PlotSet


def get_line_data(plot, gid):
    return [line.get_xydata() for line in plot.figure.axes[0].lines if line.get_gid() == gid]


def get_error_bars(plot):
    return np.array(plot.figure.axes[0].collections[0].get_segments())


def test_time_chart_shows_every_run_and_the_interval(tmp_path):
    plot = charts.draw_time_by_size(get_single_case(write_paper_results(tmp_path)).curves, "predict")
    means = np.array(list(PAPER_TIMES_S.values())) / 10
    assert get_line_data(plot, "spark-tuned")[0] == approx(np.column_stack([[1, 2, 3, 4], means]))
    assert np.array(get_line_data(plot, "runs"))[:, :, 1] == approx(
        np.array([make_times(mean) for mean in means])
    )
    assert get_error_bars(plot)[:, :, 1] == approx(np.outer(means, [0.87294, 1.12706]), rel=1e-4)


def test_speedups_of_the_paper_are_plotted_and_tabulated(tmp_path):
    case = get_single_case(write_paper_results(tmp_path))
    [points] = get_line_data(charts.draw_speedup_by_size(case.curves, "fit"), "spark-tuned")
    assert points[:, 1] == approx([1, 1.76, 2.74, 3.50], abs=0.005)
    assert [row[:5] for row in tables.build_speedup_table(case, *case.curves).rows] == [
        ("1", "336.01 ± 3.54", "1.00", "base", "100%"),
        ("2", "191.14 ± 2.01", "1.76", "1.76 to 1.76", "88%"),
        ("3", "122.80 ± 1.29", "2.74", "2.74 to 2.74", "91%"),
        ("4", "95.98 ± 1.01", "3.50", "3.50 to 3.50", "88%"),
    ]


def test_speedup_interval_is_asymmetric(tmp_path):
    case = get_single_case(write_results(tmp_path, {make_cell(1): make_times(8), make_cell(2): [4] * 10}))
    bounds = 2 * np.exp([-0.12706, 0.12706])
    assert get_error_bars(charts.draw_speedup_by_size(case.curves, "fit"))[1, :, 1] == approx(
        bounds, rel=1e-4
    )
    assert tables.build_speedup_table(case, *case.curves).rows[1][3] == "1.76 to 2.27"


def test_caption_says_when_speedup_is_not_the_ratio_of_the_means(tmp_path):
    def fail_one_run(cell, run):
        return {"status": "failed"} if run == cell.nodes else {}

    case = get_single_case(
        write_results(
            tmp_path, {make_cell(1): [8, 2, 4], make_cell(2): [4, 1, 2]}, override_fields=fail_one_run
        )
    )
    table = tables.build_speedup_table(case, *case.curves)
    assert [row[1:3] for row in table.rows] == [("6.000 ± 2.828", "1.00"), ("2.500 ± 2.121", "2.00")]
    assert table.caption.endswith("is not the ratio of these means.")


def test_ideal_and_amdahl_curves_start_at_the_base_size(tmp_path):
    case = get_single_case(
        write_results(tmp_path, {make_cell(size): make_times(2 + 16 / size) for size in (2, 4, 8)})
    )
    plot = charts.draw_speedup_by_size(case.curves, "fit")
    assert get_line_data(plot, "ideal")[0].tolist() == [[2, 1], [4, 2], [8, 4]]
    assert get_line_data(plot, "amdahl")[0][[0, -1]] == approx(np.array([[2, 1], [8, 2.5]]))
    assert plot.figure.axes[0].get_ylabel() == "Fit speed-up\n(vs. 2 nodes)"


@pytest.mark.parametrize(("sizes", "scale"), [((1, 2, 4, 16), "log"), ((1, 2, 4, 8), "linear")])
def test_geometric_sizes_get_a_log_scale(tmp_path, sizes, scale):
    curves = get_single_case(write_results(tmp_path, {make_cell(size): [16 / size] for size in sizes})).curves
    [axes] = charts.draw_speedup_by_size(curves, "fit").figure.axes
    assert (axes.get_xscale(), axes.get_yscale()) == (scale, scale)
    assert ("log" in axes.get_ylabel()) == (scale == "log")
    assert charts.draw_time_by_size(curves, "fit").figure.axes[0].get_xscale() == scale


def test_inadequate_amdahl_fit_is_not_plotted(tmp_path):
    case = get_single_case(
        write_results(tmp_path, {make_cell(n): make_times(s) for n, s in {1: 8, 2: 2, 3: 9}.items()})
    )
    assert get_line_data(charts.draw_speedup_by_size(case.curves, "fit"), "amdahl") == []


def test_weak_scaling_speedup_is_in_throughput(tmp_path):
    cells = {make_cell(1): make_times(4), make_cell(2, copies=2): make_times(5)}
    curves = get_single_case(write_results(tmp_path, cells, plan={"scaling": "weak"})).curves
    plot = charts.draw_speedup_by_size(curves, "fit")
    assert get_line_data(plot, "spark-tuned")[0][:, 1] == approx([1, 1.6])
    assert (plot.title, build_notes(curves)[0][:12]) == ("fit speed-up, weak scaling", "Weak scaling")


def test_timing_table_has_the_layout_of_the_paper(tmp_path):
    case = get_single_case(
        write_paper_results(
            tmp_path, override_fields=lambda cell, run: {"recorded": {"oa": 0.4 + run % 2 / 10}}
        )
    )
    plot_set = PlotSet(select_scores=lambda _: {"oa": "Accuracy", "unrecorded": "Absent"})
    table = tables.build_timing_table(case, *case.curves, plot_set)
    assert table.headings == ["Nodes", "Runs", "Fit (s)", "Predict (s)", "Accuracy"]
    assert table.rows[0] == ("1", "10", "336.01 ± 3.54", "33.601 ± 0.354", "0.4500 ± 0.0527")


def test_engine_comparison_separates_nodes_and_cores(tmp_path):
    cells = {
        make_cell(2): make_times(8),
        make_cell(4): make_times(5),
        make_cell(1, "tuned"): make_times(3),
        make_cell(2, "tuned"): make_times(2),
    }
    case = get_single_case(write_results(tmp_path, cells))
    [table] = tables.build_engine_tables(case)
    assert [heading for heading, _ in table.groups] == ["", "spark-tuned (nodes)", "tuned (cores)"]
    assert [row[:2] + row[3:4] for row in table.rows] == [
        ("1", MISSING, "3.000 ± 0.032"),
        ("2", "8.000 ± 0.084", "2.000 ± 0.021"),
        ("4", "5.000 ± 0.053", MISSING),
    ]
    axes = charts.draw_engine_comparison(case.curves, "fit").figure.axes[0]
    assert [
        (name.get_text(), bar.lines[0].get_xdata()[0])
        for name, bar in zip(axes.get_yticklabels(), axes.containers, strict=True)
    ] == [
        ("spark-tuned\n2 nodes of 2 cores", approx(8)),
        ("spark-tuned\n4 nodes of 2 cores", approx(5)),
        ("tuned\n1 core", approx(3)),
        ("tuned\n2 cores", approx(2)),
    ]
    multi_curve_names = [spec.file_name for spec in list_figures(case, PlotSet()) if len(spec.curves) > 1]
    assert multi_curve_names == ["a_fit_engines", "a_predict_engines", "a_run-order"]


def test_cost_table_is_per_run(tmp_path):
    price = {"cluster": 9, "worker": 0.5, "baseline": 1, "currency": "EUR"}
    case = get_single_case(
        write_results(tmp_path, {make_cell(2): make_times(3600)}, cluster={"price": price})
    )
    assert tables.build_cost_table(case).rows == [("spark-tuned", "2 nodes", "2.20", "1.10 EUR")]


def test_warmups_and_failures_appear_only_in_the_run_order_chart(tmp_path):
    rows = {0: {"warmup": True, "run": -1}, 2: {"status": "wrong"}, 3: {"attempt": 2}}
    results = write_results(
        tmp_path, {make_cell(1): [9, 2, 7, 4]}, override_fields=lambda cell, run: rows.get(run, {})
    )
    case = get_single_case(results)
    plot = charts.draw_run_order(case.curves)
    assert get_line_data(plot, "warm-up")[0].tolist() == [[1, 9]]
    assert get_line_data(plot, "timed")[0].tolist() == [[2, 2], [4, 4]]
    assert get_line_data(plot, "failed, wrong or timed out")[0][:, 0] == [3]
    assert get_line_data(plot, "ok after a retry")[0][:, 0] == [4]
    assert get_line_data(charts.draw_engine_comparison(case.curves, "fit"), "runs")[0][:, 0].tolist() == [
        2,
        4,
    ]


def test_slow_warmup_gives_a_log_scale(tmp_path):
    def get_y_scale(warmup_s):
        results = write_results(
            tmp_path, {make_cell(1): [warmup_s, 1, 1.2]}, override_fields=lambda _, run: {"warmup": not run}
        )
        return charts.draw_run_order(get_single_case(results).curves).figure.axes[0].get_yscale()

    assert (get_y_scale(2), get_y_scale(9)) == ("linear", "log")


def test_result_sets_are_not_pooled_and_different_inputs_are_separated(tmp_path):
    other_plan = {"cases": [{"name": "a", "workload": "span", "params": {"top": 3}, "warmups": 1}]}
    result_sets = [
        write_results(tmp_path / str(s), {make_cell(1): make_times(s)}, plan=other_plan if s == 4 else {})
        for s in (2, 4, 6)
    ]
    same_inputs, different_inputs = group_cases(label_results(result_sets))
    [table] = tables.build_engine_tables(same_inputs)
    assert (table.rows, table.notes) == (
        [("1", "2.000 ± 0.021", "0.2000 ± 0.0021", "6.000 ± 0.063", "0.6000 ± 0.0063")],
        ["Set 1: 2", "Set 3: 6"],
    )
    assert (different_inputs.name, len(different_inputs.curves)) == ("a (as in set 2)", 1)


@pytest.mark.filterwarnings("error")  # such as for a missing glyph
def test_figure_includes_its_notes_and_escapes_special_characters(tmp_path):
    curves = get_single_case(write_special_character_results(tmp_path)).curves
    with apply_style():
        figure = charts.draw_time_by_size(curves, "fit").figure
        add_footer(figure, build_notes(curves))
        pdf = export_figure(figure)["pdf"]
    [notes] = (text.get_text().replace("\n", " ") for text in figure.texts)
    escaped_name = SPECIAL_CHARACTERS.replace("日本", "[U+65E5][U+672C]").replace("$", r"\$")
    for expected in ("Synthetic", "would scale (spark-tuned on 2 nodes)", "from disk", "rebuilt", "18 of 20"):
        assert expected in notes
    assert f"Noted: {escaped_name}" in notes
    assert b"/FontFile2" in pdf
    assert b"/Type3" not in pdf


def test_special_characters_are_escaped():
    assert escape_markdown("a|b *c* <i>\n[x](y)") == r"a\|b \*c\* \<i\> \[x\](y)"
    assert escape_latex(r"5% \é_日--") == r"5\% \textbackslash{}\'{e}\_{[}U+65E5{]}-{}-"
    assert escape_latex("\N{GREEK SMALL LETTER KAPPA}\N{RIGHT SINGLE QUOTATION MARK}s") == r"$\kappa$'s"
    slugs = [to_slug(name) for name in ("a-b", "a b", "A-b", "../a/b", "日", "本")]
    assert len(set(slugs)) == 6
    assert all(slug.replace("-", "").isalnum() and slug.isascii() and slug == slug.lower() for slug in slugs)
