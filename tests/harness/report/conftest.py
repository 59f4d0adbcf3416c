import pytest
from typer.testing import CliRunner

from harness.cli import app


@pytest.fixture
def run_report(tmp_path, monkeypatch):
    """Return a function that runs `bench report` in an empty directory."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    return lambda *arguments: CliRunner().invoke(
        app, ["report", *map(str, arguments)], catch_exceptions=False
    )


@pytest.fixture
def skip_figure_export(monkeypatch):
    """Draw the figures, but skip their layout and export, which take most of the time."""
    monkeypatch.setattr("harness.report.figures.add_footer", lambda *_: None)
    monkeypatch.setattr("harness.report.builder.export_figure", lambda _: {"png": b"", "pdf": b""})
