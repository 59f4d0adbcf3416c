"""Building a report's page and files in memory."""

from base64 import b64encode
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path, PurePath
from typing import Any

from jinja2 import Environment, FunctionLoader, StrictUndefined, select_autoescape

from harness.analysis.bottlenecks import describe_bottlenecks
from harness.analysis.conclusions import describe_scaling
from harness.analysis.diagnostics import collect_warnings
from harness.analysis.flags import describe_check_status
from harness.analysis.manifest_diff import diff_manifests
from harness.analysis.remarks import Remark
from harness.analysis.tables import Results
from harness.analysis.trace import TraceError
from harness.formatting import format_count, format_number
from harness.paths import strip_directories
from harness.report import contents, forecast, provenance
from harness.report.effective_settings import build_settings_sections
from harness.report.escaping import escape_latex, escape_markdown
from harness.report.figure_export import apply_style, export_figure
from harness.report.figures import draw_figure, list_figure_specs
from harness.report.model import (
    FigureSpec,
    LabelledResults,
    group_cases,
    label_results,
    list_curves_by_source,
)
from harness.report.overviews import create_overview_renderers
from harness.report.table_layout import ReportTable, format_latex_cell
from harness.report.tables import build_cost_table, build_sweep_table
from harness.results.directory import UNFETCHED_FILE
from harness.results.report_files import REPORT_DIRECTORY
from workloads.plotting import PlotSet, find_plot_set

MAX_PLOTTED_CASES = 8  # each case adds a second or two to the end of every sweep
MAX_FAILURE_CAUSES = 20

TEMPLATES = Environment(
    loader=FunctionLoader(lambda name: (files(__package__) / "templates" / name).read_text("utf-8")),
    autoescape=select_autoescape(["html.j2"]),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
TEMPLATES.filters |= {
    "latex": escape_latex,
    "latex_cell": format_latex_cell,
    "file_name": lambda path: PurePath(path).name,
    "without_directories": strip_directories,
    "markdown": escape_markdown,
    "number": format_number,
    "count": format_count,
}


@dataclass(frozen=True)
class RenderedFigure:
    """A figure as the page embeds it."""

    name: str  # of its files, without a suffix
    title: str
    caption: str
    notes: list[str]
    png_base64: str


@dataclass
class Report:
    """A report's page, its files by name, and a message for each part that could not be produced."""

    page: bytes = b""
    files: dict[str, bytes] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    figures_by_section: dict[str, list[RenderedFigure]] = field(default_factory=lambda: defaultdict(list))

    def add_figure(self, spec: FigureSpec) -> None:
        """Draw and export a figure. A failure is added to `problems`, and does not affect other figures."""
        try:
            with apply_style():
                plot = draw_figure(spec)
                if not plot:
                    return
                content_by_suffix = export_figure(plot.figure)
        except Exception as error:
            self.problems.append(f"{spec.subject}: {spec.file_name} was not drawn: {_describe_error(error)}.")
            return
        self.files |= {f"{spec.file_name}.{suffix}": content for suffix, content in content_by_suffix.items()}
        png_base64 = b64encode(content_by_suffix["png"]).decode()
        self.figures_by_section[spec.section].append(
            RenderedFigure(spec.file_name, plot.title, plot.caption, spec.list_notes(), png_base64)
        )

    def add_table(self, table: ReportTable) -> ReportTable:
        """Add the Markdown and LaTeX files of `table`, and return it."""
        for suffix in ("md", "tex"):
            self.files[f"{table.name}.{suffix}"] = _render_template(f"table.{suffix}.j2", table=table)
        return table


def build_report(
    result_sets: Sequence[Results], plotted_cases: Collection[str] = (), output_directory: Path | None = None
) -> Report:
    """Build the report of `result_sets`. Only `plotted_cases`, or else the first few, get figures.

    The paths in its copies of the plans are valid if it is written to `output_directory`.
    """
    report = Report()
    sources = label_results(result_sets)
    cases = group_cases(sources)
    cases_with_figures = [case for case in cases if case.case_plan.name in plotted_cases] or cases[
        :MAX_PLOTTED_CASES
    ]
    overview_tables = []
    case_tables: list[ReportTable] = []
    for curves in list_curves_by_source(cases):
        for renderer in create_overview_renderers(curves):
            overview_tables.append(report.add_table(renderer.build_table()))
            report.problems += renderer.list_problems()
        if sweep_table := build_sweep_table(curves):
            overview_tables.append(report.add_table(sweep_table))
    for case in cases:
        workload = case.case_plan.workload
        plot_set = find_plot_set(workload)
        if plot_set is None:
            report.problems.append(
                f"{case.label}: the workload {workload} is not installed, so only its times are shown."
            )
        case_tables += map(report.add_table, contents.build_tables(case, plot_set or PlotSet()))
    for spec in list_figure_specs(cases, cases_with_figures):
        report.add_figure(spec)
    for source in sources:
        report.files[provenance.get_plan_file_name(source)] = provenance.dump_report_plan(
            source, output_directory
        )
    report.page = _render_template(
        "report.html.j2",
        sources=list(map(_build_source_context, sources)),
        differences={
            source.label: diff_manifests(result_sets[0].parsed_manifest, source.results.parsed_manifest)
            for source in sources[1:]
        },
        timers={timer for results in result_sets for timer in results.timers},
        overview_section=contents.OVERVIEW_SECTION,
        chart_sections=[
            contents.BREAKDOWN_SECTION,
            contents.TIME_SECTION,
            contents.SPEEDUP_SECTION,
            contents.ENGINE_SECTION,
            contents.RUN_ORDER_SECTION,
        ],
        workload_section=contents.WORKLOAD_SECTION,
        figures=report.figures_by_section,
        unplotted_count=len(cases) - len(cases_with_figures),
        problems=report.problems,
        overview_tables=overview_tables,
        case_tables=case_tables,
        cost_tables=[report.add_table(build_cost_table(case)) for case in cases if case.measured_curves],
        forecast_section=contents.FORECAST_SECTION,
        forecast_tables=[
            report.add_table(forecast.build_forecast_table(case, forecasts))
            for case in cases
            if (forecasts := forecast.forecast_case(case))
        ],
        forecast_rejections=[text for case in cases for text in forecast.describe_rejections(case)],
        directory=REPORT_DIRECTORY,
    )
    return report


def _build_source_context(source: LabelledResults) -> dict[str, Any]:
    """Return the template's variables for one result set."""
    results = source.results
    failed_runs = results.runs[results.runs["status"] != "ok"]
    cause_counts = failed_runs.value_counts(["case", "engine", "status", "cause"], dropna=False)
    return {
        "label": source.label,
        "directory_name": source.directory_name,
        "manifest": source.manifest,
        "case_labels": {case.name: source.get_case_label(case.name) for case in source.manifest.plan.cases},
        "engine_labels": {series.engine: series.engine_name for series in results.series},
        "completed_count": int(results.summary["runs"].sum()),
        "planned_count": int(results.summary["planned"].sum()),
        "check_status": describe_check_status(results.summary.to_dict("records")),
        "has_remote_job": (results.path / UNFETCHED_FILE).exists(),
        "conclusions": _group_texts_by_case(
            [*describe_bottlenecks(results), *describe_scaling(results.series)]
        ),
        "warnings": _group_texts_by_case(collect_warnings(results)),
        "causes": cause_counts.head(MAX_FAILURE_CAUSES).reset_index().fillna("").to_dict("records"),
        "omitted_cause_count": max(0, len(cause_counts) - MAX_FAILURE_CAUSES),
        "spent": results.spent,
        "facts": provenance.collect_facts(source.manifest),
        "fingerprints": provenance.build_fingerprint_tables(source.manifest),
        "settings": build_settings_sections(source.manifest),
        "command": provenance.format_rerun_command(source),
        "external_inputs": provenance.describe_external_inputs(source),
    }


def _describe_error(error: Exception) -> str:
    if isinstance(error, FileNotFoundError):
        return "the result set lacks the outputs that it shows"
    return strip_directories(str(error) if isinstance(error, TraceError) else repr(error))


def _group_texts_by_case(remarks: Iterable[Remark]) -> dict[str | None, list[str]]:
    texts = defaultdict(list)
    for remark in remarks:
        texts[remark.case].append(strip_directories(remark.text))
    return texts


def _render_template(name: str, **variables: object) -> bytes:
    return TEMPLATES.get_template(name).render(variables).encode(errors="replace")
