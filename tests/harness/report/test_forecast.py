"""The forecast in the report, and the figure of cost against time."""

import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from harness.analysis.deadline import choose_clusters
from harness.analysis.forecast import forecast_results, list_allowed_sizes
from harness.cli import app
from harness.report.deadline import draw_cost_by_time
from harness.report.forecast import build_forecast_table, draw_forecast, forecast_case
from tests.harness.report.result_sets import get_single_case, make_times
from tests.harness.simulated import make_cell, write_results

PRICE = {"worker": 3.6, "baseline": 3.6, "cluster": 18, "currency": "EUR"}


def write_amdahl_results(directory, sizes=(1, 2, 4), **options):
    fit_times = {make_cell(size, shared_cores=size > 2): make_times(40 + 240 / size) for size in sizes}
    return write_results(directory, fit_times, cluster={"price": PRICE}, **options)


def find_artists(plot, gid):
    return plot.figure.findobj(lambda artist: artist.get_gid() == gid)


def test_band_starts_where_the_measured_sizes_end(tmp_path):
    plot = draw_forecast(forecast_case(get_single_case(write_amdahl_results(tmp_path))))
    [measured] = find_artists(plot, "spark-tuned")
    [line] = find_artists(plot, "forecast")
    [band] = find_artists(plot, "forecast range")
    assert list(measured.get_xdata()) == [1, 2, 4]
    assert list(line.get_ydata()) == pytest.approx([40 + 240 / size for size in range(4, 9)])
    assert (line.get_marker(), line.get_linestyle()) == ("None", "--")
    assert set(band.get_paths()[0].vertices[:, 0]) == {4, 5, 6, 7, 8}


def test_table_has_a_few_unmeasured_sizes_with_their_flags(tmp_path):
    case = get_single_case(write_amdahl_results(tmp_path, (2, 6, 12)))
    table = build_forecast_table(case, forecast_case(case))
    assert [row[1] for row in table.rows] == ["15 nodes+", "18 nodes+", "21 nodes+", "24 nodes+"]
    assert (table.rows[-1][2], table.rows[-1][-1]) == ("50.0", "1.200 EUR")
    assert table.notes[0].startswith("Hold-out error of spark-tuned at 12 nodes")
    assert table.notes[1].startswith("+ Nodes share cores")


@pytest.mark.parametrize(
    ("sizes", "is_spilled", "expected_texts"),
    [
        ((1, 2, 4), False, ["<h2>Forecast", "a_fit_forecast.pdf", "a_table_forecast.tex"]),
        ((1, 2, 4), True, ["<h2>Forecast", "has no forecast: the data spilled"]),
        ((1, 2), False, []),
    ],
)
def test_page_has_the_forecast_or_the_rejection(
    run_report, skip_figure_export, sizes, is_spilled, expected_texts
):
    write_amdahl_results(Path("out"), sizes, override_fields=lambda *_: {"spilled": is_spilled})
    run_report("out")
    page = Path("out/report.html").read_text()
    texts = [
        "<h2>Forecast",
        "a_fit_forecast.pdf",
        "a_table_forecast.tex",
        "has no forecast: the data spilled",
    ]
    assert [text for text in texts if text in page] == expected_texts


def test_cost_figure_marks_the_deadline_and_the_cheapest_cluster(tmp_path):
    results = write_amdahl_results(tmp_path)
    forecasts, _ = forecast_results([results], list_allowed_sizes)
    [choice] = choose_clusters(forecasts, 120)
    plot = draw_cost_by_time(choice, {get_single_case(results).curves[0]: forecasts})
    assert find_artists(plot, "deadline")[0].get_xdata()[0] == 120
    assert list(find_artists(plot, "cheapest")[0].get_xydata()[0]) == pytest.approx([100, 0.5])
    assert [line.get_markerfacecolor() for line in find_artists(plot, "extrapolated")] == ["white"] * 4
    assert [line.get_markerfacecolor() == "white" for line in find_artists(plot, "measured")] == [False] * 3


def test_deadline_writes_the_figure_or_rejects_the_directory(tmp_path, monkeypatch, skip_figure_export):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    write_amdahl_results(Path("out"))
    arguments = ["forecast", "out", "--deadline", "2m", "--json"]
    figure_paths = json.loads(CliRunner().invoke(app, arguments).stdout)["figures"]
    assert sorted(map(Path, figure_paths)) == sorted(Path().glob("forecast-*/*"))
    assert Path(figure_paths[0]).name == "a_cost-by-time_spark-tuned.png"
    result = CliRunner().invoke(app, [*arguments, "--out", "out/runs.jsonl"])
    assert (result.exit_code, "Name another directory with --out" in result.stderr) == (2, True)
