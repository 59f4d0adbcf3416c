import numpy as np
import pandas as pd
import pytest

from harness.runner.checking import save_outputs
from tests.workloads.engine_driver import WorkloadCase
from tests.workloads.reduce.shapes import make_sheet
from workloads.plotting import PlotInput
from workloads.reduce.plots import PLOT_SET


@pytest.mark.parametrize(
    ("kind", "grid", "dimensions", "titles"),
    [
        ("scene", (10, 15), 3, ["embedded classes", "axis maps", "accuracy by class"]),
        ("table", (150,), 1, ["accuracy by class"]),
    ],
)
def test_plots_can_be_drawn_from_the_saved_outputs(make_dataset, tmp_path, kind, grid, dimensions, titles):
    labels = np.arange(150).reshape(grid) % 3
    data = make_dataset(make_sheet(150).reshape(*grid, 8), labels=labels, kind=kind, view="rows")
    case = WorkloadCase("reduce", data, dimensions=dimensions)
    findings = case.check(case.compute_answer())
    save_outputs(findings, tmp_path / "tuned")
    np.save(tmp_path / "truth.npy", labels)
    inputs = PlotInput(tmp_path / "tuned", dict(case.params), vars(data), pd.DataFrame())
    plots = [plot for draw in PLOT_SET.plots.values() if (plot := draw(inputs))]
    assert [plot.title for plot in plots] == titles
    assert PLOT_SET.select_scores(inputs).keys() <= findings.recorded.keys()
