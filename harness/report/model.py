"""The result sets of a report, grouped by case. Each set keeps its own curves: runs are never pooled."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from harness.analysis.flags import CASE_FLAGS, FLAGS
from harness.analysis.grouping import group_by_inputs
from harness.analysis.series import CELL_KEY_COLUMNS, Point, Series, Timer
from harness.analysis.tables import Results
from harness.report.escaping import build_file_name
from harness.results import OUTPUTS_DIRECTORY
from harness.results.manifest import CaseRecord, Manifest
from harness.results.portable import make_portable_manifest
from workloads.plotting import Plot, PlotInput

SummaryRow = dict[Any, Any]

TIMER_ORDER: tuple[Timer, ...] = ("fit", "work", "predict")
WORK_NOTE = "A script's fit time is its whole command. Its work time excludes Spark's start-up and shutdown."


@dataclass(frozen=True, eq=False)
class LabelledResults:
    """A result set with its label in the report, such as `set 2`."""

    results: Results
    label: str  # empty if the report has only one result set

    @cached_property
    def manifest(self) -> Manifest:
        """The manifest without the paths of the author's machine."""
        return make_portable_manifest(self.results.parsed_manifest, self.results.path)

    @property
    def directory_name(self) -> str:
        return self.results.path.resolve().name

    def get_case_label(self, case: str) -> str:
        """Return the display name of `case`."""
        return self.manifest.plan.get_case(case).display_name or case

    def append_label(self, name: str) -> str:
        """Return `name` followed by the label, if there is one."""
        return f"{name}, {self.label}" if self.label else name


@dataclass(frozen=True, eq=False)
class Curve:
    """A series of one result set, with its rows of the summary."""

    source: LabelledResults
    series: Series
    rows: dict[Point, SummaryRow]
    style_index: int  # selects the same colour and marker in every figure

    @property
    def name(self) -> str:
        """The plain name, for file names."""
        return self.source.append_label(self.series.engine)

    @property
    def label(self) -> str:
        """The display name."""
        return self.source.append_label(self.series.engine_name)

    @property
    def timers(self) -> list[Timer]:
        """The timers that have a measurement."""
        return [timer for timer in TIMER_ORDER if timer in self.series.timers and self.list_points(timer)]

    @property
    def size_unit(self) -> str:
        return "nodes" if self.series.base.cell.on_cluster else "cores"

    @property
    def case_plan(self) -> CaseRecord:
        return self.source.manifest.plan.get_case(self.series.case)

    @property
    def swept_settings(self) -> dict[str, Any]:
        """The case's values of the settings that differ between the cases of its result set."""
        return self.source.results.swept_settings[self.series.case]

    @property
    def measured_rows(self) -> dict[Point, SummaryRow]:
        """The rows of the points that have a counted run."""
        return {point: self.rows[point] for point in self.series.measured_points}

    @property
    def breakdown(self) -> pd.DataFrame:
        """The curve's rows of the breakdown table, each with its cell's `load_mean`."""
        results = self.source.results
        table = results.breakdown
        rows = table[(table["case"] == self.series.case) & (table["engine"] == self.series.engine)]
        return rows.merge(results.summary[[*CELL_KEY_COLUMNS, "load_mean"]], on=CELL_KEY_COLUMNS)

    def list_points(self, timer: Timer) -> list[Point]:
        """Return the points that have a measurement of `timer`."""
        return [point for point in self.series.points if point.samples[timer]]

    def build_plot_input(self) -> PlotInput:
        """Return what the workload's own plot functions take."""
        case = self.series.case
        output_directory = self.source.results.path / OUTPUTS_DIRECTORY / case / self.series.engine
        data = self.source.manifest.data[case].to_dict()
        cells = pd.DataFrame(list(self.measured_rows.values()))
        runs = self.source.results.runs
        recorded_names = [name for name in runs.columns if f"{name}_std" in cells]  # a timer's has a suffix
        class_names = self.case_plan.class_names or {}
        return PlotInput(output_directory, self.case_plan.params, data, cells, class_names, recorded_names)


@dataclass(frozen=True)
class CaseGroup:
    """The curves of a case that have the same data and parameters, and so may share a figure."""

    curves: list[Curve]
    suffix: str = ""  # distinguishes the groups of one case

    @property
    def name(self) -> str:
        """The plain name, for file names."""
        return self.case_plan.name + self.suffix

    @property
    def label(self) -> str:
        """The display name."""
        return self.curves[0].source.get_case_label(self.case_plan.name) + self.suffix

    @property
    def case_plan(self) -> CaseRecord:
        return self.curves[0].case_plan

    @property
    def measured_curves(self) -> list[Curve]:
        """The curves that have a counted run."""
        return [curve for curve in self.curves if curve.series.measured_points]

    @property
    def breakdown_curves(self) -> list[Curve]:
        """The curves of cluster engines that have a breakdown."""
        return [curve for curve in self.curves if curve.size_unit == "nodes" and len(curve.breakdown)]

    def describe_curve(self, curve: Curve) -> str:
        """Return the subject of a figure or table of `curve`, such as `kmeans on spark-tuned`."""
        return f"{self.label} on {curve.label}"

    @property
    def curves_by_source(self) -> dict[LabelledResults, list[Curve]]:
        sources = dict.fromkeys(curve.source for curve in self.curves)
        return {source: [curve for curve in self.curves if curve.source is source] for source in sources}

    def build_file_name(self, *parts: str) -> str:
        """Return the name, without a suffix, of one of this case's figure or table files."""
        return build_file_name(self.name, *parts)


@dataclass(frozen=True)
class FigureSpec:
    """A figure that has not been drawn yet. `draw` returns None if the figure does not apply."""

    section: str
    file_name: str  # without a suffix
    subject: str  # the first part of its title, which only the page shows
    curves: Sequence[Curve]  # whose flags become its notes
    draw: Callable[[], Plot | None]
    notes: Sequence[str] = ()
    reads_files: bool = False  # only then can `draw` return None, or fail for lack of outputs or logs

    def list_notes(self) -> list[str]:
        """Return all notes that are printed in the figure."""
        return [*self.notes, *build_notes(self.curves)]


def label_results(result_sets: Sequence[Results]) -> list[LabelledResults]:
    """Label `result_sets` as `set 1`, `set 2` and so on. A single set gets no label."""
    if len(result_sets) == 1:
        return [LabelledResults(result_sets[0], "")]
    return [LabelledResults(results, f"set {number}") for number, results in enumerate(result_sets, start=1)]


def group_cases(sources: Sequence[LabelledResults]) -> list[CaseGroup]:
    """Group the curves of `sources` by case name, and split each case where the inputs differ."""
    curves_by_case: dict[str, list[Curve]] = {}
    for curve in _build_curves(sources):
        curves_by_case.setdefault(curve.series.case, []).append(curve)
    groups_by_case = {
        case: group_by_inputs(curves, case, lambda curve: curve.source.results.parsed_manifest)
        for case, curves in curves_by_case.items()
    }
    return [
        CaseGroup(group, "" if len(groups) == 1 else f" (as in {group[0].source.label})")
        for groups in groups_by_case.values()
        for group in groups
    ]


def list_curves_by_source(cases: Sequence[CaseGroup]) -> list[list[Curve]]:
    """Return the curves of each result set."""
    curves_by_source: dict[LabelledResults, list[Curve]] = {}
    for case in cases:
        for curve in case.curves:
            curves_by_source.setdefault(curve.source, []).append(curve)
    return list(curves_by_source.values())


def _build_curves(sources: Sequence[LabelledResults]) -> Iterator[Curve]:
    style_indices: dict[str, int] = {}
    for source in sources:
        rows = iter(source.results.summary.to_dict("records"))  # in the order of the series' points
        for series in source.results.series:
            style_index = style_indices.setdefault(source.append_label(series.engine), len(style_indices))
            yield Curve(source, series, {point: next(rows) for point in series.points}, style_index)


def build_notes(
    curves: Sequence[Curve], *, has_symbols: bool = False, has_mixed_case_flags: bool = False
) -> list[str]:
    """Return the notes that must accompany any figure or table of `curves`.

    With `has_symbols`, a note explains a flag's symbol; without, it lists the flagged cells. A flag of a case
    needs neither, unless `has_mixed_case_flags` says that only some of the curves have it.
    """
    notes = []
    for name, flag in FLAGS.items():
        flagged_cells = [text for curve in curves if (text := _format_flagged_cells(curve, name))]
        if not flagged_cells:
            continue
        sentence = flag.description[0].upper() + flag.description[1:]
        if name in CASE_FLAGS and not has_mixed_case_flags:
            notes.append(f"{sentence}.")
        elif has_symbols:
            notes.append(f"{flag.symbol} {sentence}.")
        else:
            notes.append(f"{sentence} ({'; '.join(dict.fromkeys(flagged_cells))}).")
    rows = [row for curve in curves for row in curve.rows.values()]
    completed_count = sum(row["runs"] for row in rows)
    planned_count = sum(row["planned"] for row in rows)
    if completed_count < planned_count:
        notes.append(f"Incomplete: {completed_count:,} of {planned_count:,} planned runs completed.")
    if any(curve.series.is_weak_scaling for curve in curves):
        notes.append("Weak scaling: size n has n copies of the data.")
    sources = dict.fromkeys(curve.source for curve in curves)
    for source in sources:
        if note := source.manifest.plan.note:
            notes.append(f"{source.label.capitalize()}: {note}" if source.label else note)
    return notes + [
        f"{source.label.capitalize()}: {source.directory_name}" for source in sources if source.label
    ]


def list_timers(curves: Sequence[Curve]) -> list[Timer]:
    """Return the timers that any of `curves` has."""
    return [timer for timer in TIMER_ORDER if any(timer in curve.timers for curve in curves)]


def list_timer_notes(timers: Iterable[str]) -> list[str]:
    """Return the notes that explain `timers`."""
    return [WORK_NOTE] if "work" in timers else []


def _format_flagged_cells(curve: Curve, flag_name: str) -> str | None:
    cells = [point.cell for point, row in curve.rows.items() if row[flag_name]]
    if not cells:
        return None
    sizes = [*(str(cell.size) for cell in cells[:-1]), cells[-1].size_name]
    return f"{curve.label} on {', '.join(sizes)}"
