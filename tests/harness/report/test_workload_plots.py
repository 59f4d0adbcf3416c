"""The workloads' plots, on outputs that are small enough to verify by hand."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from harness.report.figure_export import apply_style
from harness.report.figure_text import add_footer
from workloads.calibrate.plots import draw_overhead
from workloads.custom_plots import draw_class_map, draw_outputs
from workloads.kmeans.plots import draw_cluster_map, draw_confusion_matrix
from workloads.plotting import MAX_CLASS_COLOURS, PlotInput, build_class_palette
from workloads.span.plots import draw_span_map
from workloads.svd_denoise.plots import draw_error_by_rank, draw_mean_images


@pytest.fixture
def output_directory(tmp_path):
    (tmp_path / "tuned").mkdir()
    return tmp_path / "tuned"


def get_laid_out_axes(plot):
    with apply_style():
        add_footer(plot.figure, [])
    return plot.figure.axes


def get_image_arrays(plot):
    return [image.get_array().tolist() for axes in get_laid_out_axes(plot) for image in axes.images]


def test_clusters_get_the_colour_of_their_class(output_directory):
    np.save(output_directory.parent / "truth.npy", [[0, 5, 5], [9, 9, 5]])
    np.save(output_directory / "labels.npy", [[1, 2, 2], [0, 0, 0]] * 2)  # of two copies
    (output_directory / "confusion.csv").write_text("class,cluster_0,cluster_1,cluster_2\n5,2,0,4\n9,4,0,0\n")
    plot_input = PlotInput(output_directory, {"k": 3}, {"kind": "scene", "shape": [2, 3, 7]}, pd.DataFrame())
    assert get_image_arrays(draw_cluster_map(plot_input)) == [
        [[None, 0, 0], [1, 1, 0]],
        [[None, 0, 0], [1, 1, 1]],
        [[2, 0, 0], [1, 1, 1]],
    ]
    matrix = draw_confusion_matrix(plot_input).figure.axes[0]
    assert matrix.images[0].get_array().round().tolist() == [[67, 33, 0], [0, 100, 0]]
    assert [label.get_text() for label in matrix.get_xticklabels()] == ["2", "0", "1"]
    assert [label.get_text() for label in matrix.get_yticklabels()] == ["5", "9"]


def get_legend_colours(plot):
    [legend] = plot.figure.legends
    return {
        text.get_text(): tuple(handle.get_facecolor())
        for text, handle in zip(legend.get_texts(), legend.legend_handles, strict=True)
    }


def get_pixel_colour(axes, row, column):
    [image] = axes.images
    return tuple(image.to_rgba(image.get_array())[row, column])


def test_legend_names_the_colours_of_the_cluster_map(output_directory):
    np.save(output_directory.parent / "truth.npy", [[5, 9, 9]])
    np.save(output_directory / "labels.npy", [[29, 0, 1]])
    counts = np.zeros((2, 30), int)
    counts[0, 29] = counts[1, 0] = 1
    pd.DataFrame(counts, pd.Index([5, 9], name="class")).to_csv(output_directory / "confusion.csv")
    data = {"kind": "scene", "shape": [1, 3, 7]}
    plot = draw_cluster_map(PlotInput(output_directory, {"k": 30}, data, pd.DataFrame(), {"9": "Corn"}))
    colours = get_legend_colours(plot)
    truth, result, _ = plot.figure.axes
    assert list(colours) == ["5", "Corn"]
    assert get_pixel_colour(truth, 0, 0) == get_pixel_colour(result, 0, 0) == colours["5"]
    assert get_pixel_colour(truth, 0, 1) == get_pixel_colour(result, 0, 1) == colours["Corn"]
    assert get_pixel_colour(result, 0, 2) not in colours.values()


def test_class_colours_are_distinct_from_each_other_and_from_white():
    colours = np.vstack([build_class_palette(64), [1, 1, 1]])
    distances = np.linalg.norm(colours[:, None] - colours, axis=2)[np.triu_indices(65, 1)]
    assert distances.min() > 0.15
    assert len(np.unique(build_class_palette(1000), axis=0)) == MAX_CLASS_COLOURS
    assert (build_class_palette(20) == colours[:20]).all()


def test_custom_prediction_is_drawn_beside_the_truth_and_a_mask_is_not(output_directory):
    np.save(output_directory.parent / "truth.npy", [[0, 1, 1], [9, 9, 9]])
    np.save(output_directory / "predicted.npy", [[9.0, 1, np.nan], [9, 9, 1]])
    np.save(output_directory / "mask.npy", [[0, 0, 1], [1, 1, 0]])
    plot_input = PlotInput(output_directory, {}, {}, pd.DataFrame(), {"1": "Corn", "9": "Oats"})
    plot = draw_class_map(plot_input)
    assert get_image_arrays(plot) == [[[None, 0, 0], [1, 1, 1]], [[1, 0, None], [1, 1, 0]]]
    assert list(get_legend_colours(plot)) == ["Corn", "Oats"]
    assert draw_outputs(plot_input).figure.axes[0].get_title() == "mask"


def test_custom_labels_that_are_not_classes_get_no_class_names(output_directory):
    np.save(output_directory.parent / "truth.npy", [[1, 1, 2, 2]])
    np.save(output_directory / "labels.npy", [[2, 2, 0, -1]])
    plot_input = PlotInput(output_directory, {}, {}, pd.DataFrame(), {"2": "Corn"})
    plot = draw_class_map(plot_input)
    assert (get_image_arrays(plot), list(get_legend_colours(plot))) == ([[[1, 1, 0, None]]], ["0", "2"])
    assert draw_outputs(plot_input) is None


def test_scene_without_labels_has_only_a_cluster_map(output_directory):
    np.save(output_directory / "labels.npy", [[1, 29]])
    plot_input = PlotInput(output_directory, {"k": 30}, {"kind": "scene", "shape": [1, 2, 7]}, pd.DataFrame())
    assert (get_image_arrays(draw_cluster_map(plot_input)), draw_confusion_matrix(plot_input)) == (
        [[[1, 29]]],
        None,
    )


def test_excluded_pixels_have_no_colour(output_directory):
    np.save(output_directory / "labels.npy", [[1, -1, 0]])
    plot_input = PlotInput(output_directory, {"k": 2}, {"kind": "scene", "shape": [1, 3, 7]}, pd.DataFrame())
    assert get_image_arrays(draw_cluster_map(plot_input)) == [[[1, None, 0]]]
    np.save(output_directory.parent / "truth.npy", [[5, 0, 0]])
    (output_directory / "confusion.csv").write_text("class,cluster_0,cluster_1\n5,0,1\n")
    assert get_image_arrays(draw_cluster_map(plot_input))[2] == [[0, None, 1]]


def test_ranks_share_a_grey_scale(output_directory):
    for name, value in {"mean_rank2": 1, "mean_rank10": 2, "mean": 3}.items():
        np.save(output_directory / f"{name}.npy", [[value, 2 * value]])
    cells = pd.DataFrame([{"error_rank2_mean": 7, "error_rank10_mean": 4}])
    plot_input = PlotInput(output_directory, {"ranks": [2, 10]}, {}, cells)
    images_by_title = {
        axes.get_title(): axes.images[0] for axes in get_laid_out_axes(draw_mean_images(plot_input))[:3]
    }
    assert {title: image.get_array()[0, 0] for title, image in images_by_title.items()} == {
        "Rank 2": 1,
        "Rank 10": 2,
        "Plain mean": 3,
    }
    assert {image.get_clim() for image in images_by_title.values()} == {(1, 6)}
    assert draw_error_by_rank(plot_input).figure.axes[0].lines[0].get_xydata().tolist() == [[2, 7], [10, 4]]


def test_top_pixels_are_marked_at_their_column_and_row(output_directory):
    np.save(output_directory / "span.npy", [[0, 0, 9.5], [8, 0, 0]])
    (output_directory / "top_pixels.csv").write_text("row,column,span\n0,2,9.5\n1,0,8.0\n")
    plot = draw_span_map(PlotInput(output_directory, {}, {}, pd.DataFrame()))
    assert get_laid_out_axes(plot)[0].lines[0].get_xydata().tolist() == [[2, 0], [0, 1]]
    assert plot.caption.endswith("1. (0, 2): 9.5; 2. (1, 0): 8.")


def test_overhead_is_fit_time_minus_ideal_time(output_directory):
    cells = pd.DataFrame({"nodes": [1, 2], "fit_mean": [5.25, 3.5], "ideal_fit_s_mean": [5, 3]})
    [axes] = get_laid_out_axes(
        draw_overhead(
            PlotInput(output_directory, {}, {}, cells.assign(fit_ci_low=np.nan, fit_ci_high=np.nan))
        )
    )
    assert [(bar.get_y(), bar.get_height()) for bar in axes.containers[1]] == [(5, 0.25), (3, 0.5)]


def test_planning_does_not_import_matplotlib():
    code = "import sys, harness.cli.run, harness.execution.recovery; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
