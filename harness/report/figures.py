"""Drawing the report's figures, for export or as live matplotlib objects."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from matplotlib.figure import Figure

from harness.analysis.tables import Results
from harness.analysis.trace import TraceError
from harness.report import contents
from harness.report.arrowheads import mark_clipped_intervals
from harness.report.figure_export import apply_style
from harness.report.figure_text import add_footer
from harness.report.model import CaseGroup, FigureSpec, group_cases, label_results, list_curves_by_source
from harness.report.overviews import create_overview_renderers
from workloads.plotting import Plot, PlotSet, find_plot_set

ARROWHEAD_CAPTION = "An arrowhead marks an interval that continues beyond the axis."


def list_figure_specs(cases: Sequence[CaseGroup], plotted_cases: Sequence[CaseGroup]) -> Iterator[FigureSpec]:
    """Yield the figures that compare `cases`, and then those of each of `plotted_cases`."""
    for curves in list_curves_by_source(cases):
        for renderer in create_overview_renderers(curves):
            yield from renderer.list_figures()
    for case in plotted_cases:
        yield from contents.list_figures(case, find_plot_set(case.case_plan.workload) or PlotSet())


def draw_figure(spec: FigureSpec) -> Plot | None:
    """Draw `spec` with its notes, in the current style. Return None if the figure does not apply."""
    plot = spec.draw()
    if not plot:
        return None
    if mark_clipped_intervals(plot.figure):
        plot = replace(plot, caption=f"{plot.caption} {ARROWHEAD_CAPTION}")
    add_footer(plot.figure, spec.list_notes())
    return replace(plot, title=f"{spec.subject}: {plot.title}")


class LazyFigures(Mapping[str, Figure]):
    """The figures of `results`, by the stem of their exported files. Each is drawn once, on first use."""

    def __init__(self, results: Results) -> None:
        self._results = results
        self._plots: dict[str, Plot | None] = {}

    def __getitem__(self, name: str) -> Figure:
        if name in self._specs and (plot := self._get_plot(name)):
            return plot.figure
        raise KeyError(f"There is no figure {name!r}. The figures are: {', '.join(self)}.")

    def __contains__(self, name: object) -> bool:
        if not isinstance(name, str) or name not in self._specs:
            return False
        return not self._specs[name].reads_files or self._get_plot(name) is not None

    def __iter__(self) -> Iterator[str]:
        return (name for name in self._specs if name in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __repr__(self) -> str:
        return f"<figures: {', '.join(self)}>"

    @cached_property
    def _specs(self) -> dict[str, FigureSpec]:
        cases = group_cases(label_results([self._results]))
        return {spec.file_name: spec for spec in list_figure_specs(cases, cases)}

    def _get_plot(self, name: str) -> Plot | None:
        if name not in self._plots:
            plot = None
            # The report also omits a figure whose outputs or logs are missing.
            with apply_style(), suppress(FileNotFoundError, TraceError):
                plot = draw_figure(self._specs[name])
            self._plots[name] = plot
        return self._plots[name]
