"""A loaded result set, with its figures and its display in Jupyter."""

from collections.abc import Mapping
from dataclasses import fields
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING

from harness.analysis import tables
from harness.api.messages import reword_flags
from harness.api.notebook import enable_figure_display, format_html_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Results(tables.Results):
    """A result set: the DataFrames `runs`, `nodes`, `summary`, `scaling` and `breakdown`, the dictionary
    `manifest`, the report's `figures`, and its directory `path`. docs/results.md describes the columns.
    """

    @cached_property
    def figures(self) -> Mapping[str, "Figure"]:
        """Each figure of the report, by the stem of its file. Changing one does not affect the report."""
        from harness.report import build_figures

        enable_figure_display()
        return build_figures(self)

    def __repr__(self) -> str:
        counted_runs = self.summary["runs"].sum()
        return f"<Results of {counted_runs} of {self.summary['planned'].sum()} runs in {str(self.path)!r}>"

    def _repr_html_(self) -> str:
        """Return the table that `bench run` prints, with its flags and remarks."""
        from harness.analysis.summary_text import format_summary

        summary = format_summary(self)
        notes = map(reword_flags, summary.notes)
        return format_html_table(summary.headers, summary.rows, summary.text_headers, notes)


def load_results(directory: str | PathLike[str]) -> Results:
    """Load the result set in `directory`, whether its sweep is complete, running or was killed.

    Raise FileNotFoundError if `directory` has no manifest, and CorruptResultsError if it is damaged.
    """
    loaded = tables.read_results(directory)
    return Results(**{field.name: getattr(loaded, field.name) for field in fields(loaded)})
