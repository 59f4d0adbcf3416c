"""The tables that `bench run` prints on stdout."""

from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from harness.analysis.cost import compute_cost
from harness.analysis.flags import format_legend
from harness.analysis.summary_text import TEXT_HEADERS, CellFields, format_cell_columns, format_summary
from harness.analysis.swept_settings import SettingsByCase, find_swept_settings
from harness.cli.console import format_table
from harness.formatting import format_count
from harness.planning.estimate import SweepEstimate
from harness.planning.sweep import Sweep

if TYPE_CHECKING:
    from harness.analysis.tables import Results


def print_cells(sweep: Sweep) -> None:
    """Print the planned cells, for a dry run."""
    cases = {case.name: case for case in sweep.cases}
    swept_settings = _find_swept_settings(sweep)
    cells = []
    rows = []
    for cell in sweep.cells:
        case = cases[cell.case]
        fields = vars(cell) | {"synthetic": case.data_info.synthetic, "stand_in": case.stands_in_for}
        cells.append(fields)
        row = format_cell_columns(fields, swept_settings) | {"runs": str(sweep.plan.runs)}
        row.setdefault("data", case.data_info.name)
        rows.append(row)
    _print_table(rows, cells)
    print(f"{_format_sweep_size(sweep)}, in {format_count(len(sweep.round_ends), 'round')}")


def print_results(results: "Results", directory: Path) -> None:
    """Print each cell's times and speed-ups, the main remarks, and the run counts."""
    summary = format_summary(results)
    right_aligned = set(summary.headers) - summary.text_headers
    print(format_table(summary.headers, summary.rows, right_aligned))
    print("\n".join(summary.notes), f"Results: {directory}")


def print_estimate(estimate: SweepEstimate) -> None:
    """Print the pilot runs, and the projected wall time, node-hours and cost."""
    swept_settings = _find_swept_settings(estimate.sweep)
    pilots = [vars(projection.pilot) for projection in estimate.projections]
    time_fields = [name for name in ("fit_s", "predict_s", "work_s") if any(pilot[name] for pilot in pilots)]
    rows = []
    for projection, pilot in zip(estimate.projections, pilots, strict=True):
        row = format_cell_columns(pilot, swept_settings)
        for name in time_fields:
            row[f"{name.removesuffix('_s')} (s)"] = "-" if pilot[name] is None else f"{pilot[name]:.3g}"
        row["all its cells"] = _format_range(_format_duration, projection.min_s, projection.max_s)
        rows.append(row)
    _print_table(rows, pilots)

    low = compute_cost(estimate.min_s, estimate.manifest)
    high = compute_cost(estimate.max_s, estimate.manifest)

    def format_node_hours(node_count: int) -> str:
        return _format_range("{:.2f}".format, low.hours * node_count, high.hours * node_count)

    wall_time = _format_range(_format_duration, estimate.min_s, estimate.max_s)
    print(f"Wall time:   {wall_time} for {_format_sweep_size(estimate.sweep)}")
    print(
        f"Node-hours:  {format_node_hours(high.workers)} on {format_count(high.workers, 'worker')}; "
        f"{format_node_hours(high.workers + 1)} with the master"
    )
    if low.money is not None and high.money is not None:
        print(
            f"Cost:        {_format_range('{:,.2f}'.format, low.money, high.money)} {high.currency}".rstrip()
        )
    if _format_duration(estimate.min_s) != _format_duration(estimate.max_s):
        print(
            "The lower bound assumes linear speed-up at the larger sizes, and the upper bound assumes none."
        )


def _find_swept_settings(sweep: Sweep) -> SettingsByCase:
    datasets = {case.name: vars(case.data_info) for case in sweep.cases}
    return find_swept_settings([case.model_dump() for case in sweep.plan.cases], datasets)


def _print_table(rows: Sequence[Mapping[str, str]], cells: Sequence[CellFields]) -> None:
    headers = list(rows[0])
    print(format_table(headers, [list(row.values()) for row in rows], set(headers) - TEXT_HEADERS))
    for line in format_legend(cells):
        print(line)


def _format_sweep_size(sweep: Sweep) -> str:
    runs = format_count(sweep.plan.runs, "run")
    if sweep.plan.precision:
        runs = f"up to {runs}"
    return f"{format_count(len(sweep.cells), 'cell')} x {runs}"


def _format_range(format_value: Callable[[float], str], low: float, high: float) -> str:
    low_text = format_value(low)
    high_text = format_value(high)
    return low_text if low_text == high_text else f"{low_text} to {high_text}"


def _format_duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))
