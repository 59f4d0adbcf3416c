"""The figures as live matplotlib objects, and the properties that all of them share."""

import re
import subprocess
import sys
from io import BytesIO
from pathlib import Path

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text

from harness import load_results
from harness.analysis.deadline import choose_clusters
from harness.analysis.forecast import forecast_results, list_allowed_sizes
from harness.report import build_figures, charts
from harness.report.breakdown_charts import draw_timeline
from harness.report.builder import build_report
from harness.report.deadline import draw_cost_by_time
from harness.report.figure_export import apply_style, export_figure
from harness.report.figure_text import add_footer
from tests.docs.manual import ROOT, find_code_blocks
from tests.harness.report.result_sets import (
    SPECIAL_CHARACTERS,
    get_single_case,
    make_times,
    write_named_results,
    write_paper_results,
    write_script_results,
)
from tests.harness.report.test_breakdown import results as traced_results  # noqa: F401
from tests.harness.simulated import make_cell, write_results
from workloads.plotting import PlotInput, find_plot_set
from workloads.registry import WORKLOAD_NAMES

REFERENCE = ROOT / "results/reference"


def list_axes_without_unit(figure):
    """An axis needs no unit if its ticks are names, or if it has none."""
    return [
        axis.get_label_text()
        for axes in figure.axes
        for axis in (axes.xaxis, axes.yaxis)
        if (ticks := [label.get_text() for label in axis.get_ticklabels()])
        and all(re.fullmatch(r"\W?[\d.]+(e.\d+|[kMG])?", tick) for tick in ticks)
        and not re.search(r"\w\s\(.+\)$", axis.get_label_text())
    ]


def get_arrowheads(figure):
    lines = figure.findobj(lambda artist: artist.get_gid() == "arrowhead")
    return sorted(tuple(point) for line in lines for point in line.get_xydata().tolist())


@pytest.mark.usefixtures("skip_figure_export")
def test_keys_are_the_stems_of_the_exported_files(tmp_path):
    results = write_paper_results(tmp_path)  # lacks the outputs for its workload's plot
    figures = build_figures(results)
    assert {f"{name}.pdf" for name in figures} == {
        name for name in build_report([results]).files if name.endswith(".pdf")
    }
    assert "a_span-map" not in figures
    with pytest.raises(KeyError, match="a_fit_time_nodes"):
        figures["a_span-map"]


def test_figure_is_drawn_once_and_only_on_use(tmp_path, monkeypatch):
    calls = []
    draw = charts.draw_time_by_size
    monkeypatch.setattr(charts, "draw_time_by_size", lambda *args: calls.append(args[1]) or draw(*args))
    figures = build_figures(write_paper_results(tmp_path))
    assert ("a_fit_time_nodes" in list(figures), calls) == (True, [])
    assert figures["a_fit_time_nodes"] is figures["a_fit_time_nodes"]
    assert calls == ["fit"]


def test_drawing_and_saving_do_not_import_pyplot_or_change_rc_params(tmp_path):
    write_paper_results(tmp_path)
    code = f"""
import sys, matplotlib, harness, harness.report
matplotlib.rcParams["font.size"] = 20
before = dict(dict.items(matplotlib.rcParams))
figure = harness.report.build_figures(harness.load_results({str(tmp_path)!r}))["a_fit_time_nodes"]
assert figure._repr_png_().startswith(b"\\x89PNG")
assert figure.axes[0].xaxis.label.get_fontsize() == 9
assert dict(dict.items(matplotlib.rcParams)) == before
assert "matplotlib.pyplot" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.filterwarnings("error")
def test_restyled_figure_keeps_its_fonts_and_is_laid_out_again(tmp_path):
    figure = build_figures(write_paper_results(tmp_path, plan={"note": "Slow host."}))["a_fit_time_nodes"]
    [axes] = figure.axes
    [notes] = figure.texts
    assert (notes.get_text(), axes.get_title()) == ("Slow host.", "")
    figure.set_size_inches(5, 2.5)
    notes.set_fontsize(14)
    axes.set(title="Title", yscale="log", xticks=np.arange(1, 4.1, 0.25))
    pdf = BytesIO()
    with mpl.rc_context({"font.family": "monospace"}):
        figure.savefig(pdf, format="pdf")
    assert all(b"STIX" in name for name in re.findall(rb"/BaseFont (\S+)", pdf.getvalue()))
    assert (b"/FontFile2" in pdf.getvalue(), b"/Type3" in pdf.getvalue()) == (True, False)
    figure.draw_without_rendering()
    boxes = [artist.get_tightbbox() for artist in (notes, *figure.legends, axes)]
    edges = [0, *(round(y) for box in boxes for y in box.intervaly), figure.bbox.height]
    assert edges == sorted(edges)


@pytest.mark.filterwarnings("error")  # such as for a missing glyph
def test_display_names_are_escaped_in_legends_and_tick_labels(tmp_path):
    figures = build_figures(write_named_results(tmp_path, engine_name=SPECIAL_CHARACTERS))
    for suffix in ("fit_time_nodes", "fit_engines"):
        figure = figures[next(name for name in figures if name.endswith(suffix))]
        figure.draw_without_rendering()  # fails if $x^$ is parsed as a formula
        texts = "".join(text.get_text() for text in figure.findobj(Text))
        assert (r"\$x^\$" in texts, "[U+65E5]" in texts, "spark-tuned" in texts) == (True, True, False)


def test_interval_beyond_the_axis_ends_in_an_arrowhead(tmp_path):
    # The intervals are 8 ± 1.02, 6 ± 3.81 and 4 ± 12.7, and the axis ends at 1.15 * 8.08.
    times = {make_cell(1): make_times(8), make_cell(2): np.repeat([5.7, 6.3], 5)}
    figures = build_figures(write_results(tmp_path, times | {make_cell(3): np.repeat([3, 5], 5)}))
    figure = figures["a_fit_time_nodes"]
    np.testing.assert_allclose(get_arrowheads(figure), [(2, 9.292), (3, 0), (3, 9.292)])
    figure.axes[0].set_ylim(-20, 12)
    assert get_arrowheads(figure) == [(3, 12)]
    figure.axes[0].set_xlim(0, 2.5)
    assert get_arrowheads(figure) == []


def test_horizontal_interval_ends_in_an_arrowhead_that_the_caption_explains(tmp_path):
    results = write_results(
        tmp_path, {make_cell(1): np.repeat([3, 5], 5)}, one_phase_engines={"a": ["spark-tuned"]}
    )
    np.testing.assert_allclose(get_arrowheads(build_figures(results)["a_fit_engines"]), [(0, 0), (5.75, 0)])
    page = build_report([results]).page.decode()
    assert page.count("An arrowhead marks") == 1
    assert "<figcaption><b>a: fit time by engine.</b>" in page


def test_time_is_drawn_against_a_swept_data_size(tmp_path):
    figure = build_figures(write_named_results(tmp_path))["span-by-size_overview_fit"]
    [axes] = figure.axes
    assert axes.get_xlabel() == "Data size (pixels, log scale)"
    assert figure.legends[0].get_texts()[0].get_text() == "spark.sql.shuffle.partitions=8 (Ours on 4 nodes)"
    np.testing.assert_allclose(axes.containers[0].lines[0].get_xydata(), [[1000, 0.33], [100000, 25.08]])
    assert "vary" not in figure.texts[0].get_text()


def test_every_axis_of_the_standard_figures_has_a_unit(tmp_path, traced_results):  # noqa: F811
    figures = {"timeline": draw_timeline(get_single_case(traced_results).curves[0]).figure}
    for results in (write_named_results(tmp_path / "named"), write_script_results(tmp_path / "script")):
        all_figures = build_figures(results)
        names_by_kind = {name.partition("_")[2]: name for name in all_figures}
        figures |= {name: all_figures[name] for name in names_by_kind.values()}
    forecasts, _ = forecast_results([results], list_allowed_sizes)
    [choice] = choose_clusters(forecasts, 15)
    figures["deadline"] = draw_cost_by_time(choice, {get_single_case(results).curves[0]: forecasts}).figure
    for kind in ("overview", "breakdown", "forecast", "speed-up", "work_time", "engines", "run-order"):
        assert any(kind in name for name in figures)
    assert {name: labels for name in figures if (labels := list_axes_without_unit(figures[name]))} == {}


def test_default_axes_of_an_overview_have_the_workloads_units(tmp_path):
    cases = [{"name": f"k{k}", "workload": "kmeans", "params": {"k": k}, "warmups": 1} for k in (2, 3)]
    overview = {"name": "o", "cases": ["k2", "k3"], "across": "k", "show": ["fit", "hungarian_oa"]}
    results = write_results(
        tmp_path,
        {make_cell(1, case=case["name"]): [1, 2] for case in cases},
        override_fields=lambda *_: {"recorded": {"hungarian_oa": 0.5}},
        plan={"cases": cases, "overviews": [overview]},
    )
    figures = build_figures(results)
    [time_axes], [score_axes] = (figures[f"o_overview_{name}"].axes for name in ("fit", "hungarian-oa"))
    assert (time_axes.get_xlabel(), time_axes.get_ylabel()) == ("k (clusters)", "Fit time (s)")
    assert score_axes.get_ylabel() == "hungarian_oa (fraction)"


def write_all_outputs(directory):
    """Return a PlotInput with small versions of the outputs that any workload plots."""
    directory.mkdir()
    truth = np.arange(48).reshape(6, 8) // 12
    values = np.random.default_rng(0).random((6, 8, 3))
    np.save(directory.parent / "truth.npy", truth)
    arrays = {"labels": truth, "embedding": values}
    arrays |= dict.fromkeys(["span", "mean", "mean_rank1", "mean_rank2"], values[..., 0])
    arrays |= dict.fromkeys(["bucket_means", "cluster_means"], values.T)
    for name, array in arrays.items():
        np.save(directory / f"{name}.npy", array)
    tables = {
        "confusion": "class,cluster_0,cluster_1,cluster_2,cluster_3\n1,0,12,0,0\n2,0,0,12,0\n3,0,0,0,12",
        "top_pixels": "row,column,span\n0,2,9.5",
        "class_accuracy": "class,accuracy,test_items\n1,0.5,4\n2,1,4\n3,0.75,4",
        **dict.fromkeys(["bucket_sizes", "cluster_sizes"], "images\n3\n4\n5"),
    }
    for name, text in tables.items():
        (directory / f"{name}.csv").write_text(text)
    columns = ["nodes", "fit_mean", "fit_ci_low", "fit_ci_high", "ideal_fit_s_mean"]
    cells = pd.DataFrame([[1, 5, 4, 6, 4]], columns=columns).assign(error_rank1_mean=2, error_rank2_mean=1)
    params = {"k": 4, "ranks": [1, 2], "rank": 1, "dimensions": 3, "threshold": "mean"}
    return PlotInput(directory, params, {"kind": "scene", "shape": [6, 8, 3]}, cells)


@pytest.mark.parametrize("workload", [*WORKLOAD_NAMES, "custom.py"])
def test_every_axis_of_a_workloads_figures_has_a_unit(tmp_path, workload):
    plot_input = write_all_outputs(tmp_path / "tuned")
    plots = find_plot_set(workload).plots
    assert plots
    for name, draw in plots.items():
        assert (name, list_axes_without_unit(draw(plot_input).figure)) == (name, [])


def test_titles_of_image_panels_are_inside_the_figure(tmp_path):
    with apply_style():
        figure = find_plot_set("lsh").plots["bucket_means"](write_all_outputs(tmp_path / "tuned")).figure
        add_footer(figure, [])
        export_figure(figure)
    assert figure.axes[0].get_aspect() == 1
    assert figure.axes[0].title.get_window_extent(figure.canvas.get_renderer()).y1 <= figure.bbox.height


def test_manuals_example_restyles_a_reference_figure(tmp_path, monkeypatch):
    (tmp_path / "results").symlink_to(REFERENCE.parent)
    monkeypatch.chdir(tmp_path)
    [example] = find_code_blocks((ROOT / "docs/report.md").read_text(), "python")
    exec(example, {})
    assert b"/MediaBox [ 0 0 360 252 ]" in Path("kmeans.pdf").read_bytes()


def test_axis_without_a_unit_is_detected():
    figure = build_figures(load_results(REFERENCE))["kmeans_confusion-matrix"]
    assert list_axes_without_unit(figure) == []
    figure.axes[1].set_ylabel("Share")
    assert list_axes_without_unit(figure) == ["Share"]
