"""The tables that show where the time of a cluster engine went."""

from collections.abc import Iterator
from math import isnan

import pandas as pd

from harness.analysis.flags import format_cell_flags
from harness.formatting import count_decimals
from harness.report.columns import MISSING, Column, format_fixed, format_percentages
from harness.report.model import CaseGroup, Curve
from harness.report.table_layout import ReportTable
from harness.report.tables import create_case_table
from harness.timeline import PARTS


def build_breakdown_tables(case: CaseGroup) -> Iterator[ReportTable]:
    """Yield the table of the parts' times, and that of their losses, for each cluster engine of `case`."""
    for curve in case.breakdown_curves:
        rows = curve.breakdown.sort_values("phase", kind="stable")
        yield _build_time_table(case, curve, rows)
        if rows["loss"].notna().any():
            yield _build_loss_table(case, curve, rows.dropna(subset="loss"))


def _build_time_table(case: CaseGroup, curve: Curve, rows: pd.DataFrame) -> ReportTable:
    decimals = count_decimals(rows["total_s"].min())

    def format_times(columns_by_heading: dict[str, str]) -> dict[str, Column]:
        return {
            heading: format_fixed(list(rows[column]), decimals)
            for heading, column in columns_by_heading.items()
            if rows[column].notna().any()
        }

    traffic = {"MB": format_fixed(list(rows["network_bytes"] / 1e6), 1)}
    groups = [
        ("", _build_key_columns(rows)),
        ("", format_times({"Load": "load_mean", "Total": "total_s"})),
        ("Part", format_times({part.capitalize(): f"{part}_s" for part in PARTS})),
        ("Alongside", format_times({"GC": "gc_s", "Python": "python_s"}) | traffic),
    ]
    caption = (
        f"{case.describe_curve(curve)}: where the time went, in seconds per task slot. GC and Python time "
        "overlap the parts. MB is the network traffic of the busiest node."
    )
    name = case.build_file_name("table", "breakdown", curve.name)
    return create_case_table(name, caption, groups, [curve])


def _build_loss_table(case: CaseGroup, curve: Curve, rows: pd.DataFrame) -> ReportTable:
    def format_points(value: float, high: float) -> str:
        half_width = "" if isnan(high) else f"±{100 * (high - value):.1f}"
        return f"{round(100 * value, 1) + 0:.1f}{half_width}"  # adding 0 removes the sign of -0.0

    parts = {
        part.capitalize(): list(map(format_points, rows[f"{part}_loss"], rows[f"{part}_loss_ci_high"]))
        for part in PARTS
    }
    groups = [
        ("", _build_key_columns(rows)),
        ("", {"Lost": format_percentages(list(rows["loss"]))}),
        ("Percentage points", parts),
        ("", {"Bottleneck": [bottleneck or MISSING for bottleneck in rows["bottleneck"]]}),
    ]
    caption = (
        f"{case.describe_curve(curve)}: the efficiency lost relative to {curve.series.base.cell.size_name}, "
        "by part, with 95% intervals where there are two rounds or more."
    )
    name = case.build_file_name("table", "lost efficiency", curve.name)
    return create_case_table(name, caption, groups, [curve])


def _build_key_columns(rows: pd.DataFrame) -> dict[str, Column]:
    records = rows.to_dict("records")
    return {
        "Phase": [row["phase"] for row in records],
        "Nodes": [f"{row['nodes']}{format_cell_flags(row)}" for row in records],
    }
