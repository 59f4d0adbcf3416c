"""`bench data info`."""

import json
from collections import Counter
from dataclasses import asdict
from math import isfinite
from typing import Any, cast

import numpy as np

from harness.planning.request import parse_selection
from infra.system.files import get_cache_directory
from workloads.data.cleaning import Cleaner
from workloads.data.dataset import Kind
from workloads.data.lazy_array import format_shape
from workloads.data.readers import LIBSVM
from workloads.data.selection import format_setting
from workloads.data.sources import AXES, Source, open_source
from workloads.data.value_statistics import ValueStatistics

COMMON_NODATA_VALUES = (-999, -9999, -32767, -32768, float(np.finfo(np.float32).min))
MAX_LISTED_CLASSES = 30  # in the text output


def print_data_info(
    location: str, labels: str | None, kind: str | None, selection: dict[str, Any], *, as_json: bool
) -> None:
    """Read the data at `location`, and print its description as text or as JSON."""
    source = open_source(
        location,
        labels=labels,
        kind=cast(Kind | None, kind),
        default_kind="scene",
        home=get_cache_directory(),
        selection=parse_selection(selection),
    )
    summary = summarise_source(source)
    if not kind and (summary["format"], summary["kind"]) == ("NumPy", "scene"):
        summary["notes"].append(
            "It is read as a scene. If it is images x rows x columns, pass --kind images."
        )
    if as_json:
        print(json.dumps(summary))
        return
    for label, text in _format_fields(summary).items():
        if text:
            print(f"{label:<10}{text}")
    for note in summary["notes"]:
        print(f"note: {note}")


def summarise_source(source: Source) -> dict[str, Any]:
    """Read all of `source`, and return the object that --json prints."""
    cleaner = Cleaner(source, "rows")
    data_info = cleaner.describe_dataset()
    values = source.values
    stored_shape = values.shape
    statistics = ValueStatistics()
    statistics.update(values)
    # CSV and Parquet store the labels as one more column.
    if source.kind == "table" and values.labels and source.files[0].format is not LIBSVM:
        statistics.update(values.labels)
        stored_shape = (stored_shape[0], stored_shape[1] + 1)
    if source.kind == "images" and stored_shape[0] == 1 and source.files and source.files[0].path.is_file():
        stored_shape = stored_shape[1:]  # a single image
    source.require_unchanged()
    return {
        "name": data_info.name,
        "format": source.files[0].format.name if source.files and not source.dataset_name else None,
        "kind": data_info.kind,
        "shape": stored_shape,
        "dtype": values.dtype.name,
        "min": _to_json_number(statistics.minimum),
        "max": _to_json_number(statistics.maximum),
        "sum": _to_json_number(statistics.total),
        "not_finite": statistics.non_finite_count,
        "nodata": values.nodata,
        "used_shape": data_info.used_shape,
        "left_out": [asdict(exclusion) for exclusion in data_info.left_out],
        "class_counts": _count_classes(cleaner),
        "georef": data_info.georef and asdict(data_info.georef),
        "synthetic": data_info.synthetic,
        "credit": data_info.credit,
        "notes": [*data_info.notes, *_collect_warnings(source, statistics)],
    }


def _to_json_number(number: float) -> float | None:
    return number if isfinite(number) else None


def _count_classes(cleaner: Cleaner) -> dict[int, int] | None:
    counts: Counter[int] = Counter()
    for labels in cleaner.iter_kept_labels():
        classes, class_sizes = np.unique(labels, return_counts=True)
        counts.update(dict(zip(classes.tolist(), class_sizes.tolist(), strict=True)))
    return dict(sorted(counts.items())) or None


def _collect_warnings(source: Source, statistics: ValueStatistics) -> list[str]:
    warnings = []
    minimum = statistics.minimum
    resembles_nodata = minimum in COMMON_NODATA_VALUES and minimum not in source.values.nodata
    if source.selection.is_nodata_exhaustive and resembles_nodata:
        warnings.append(f"{minimum if abs(minimum) > 2**31 else int(minimum)} counts as data.")
    if source.kind == "images" and statistics.non_finite_count and source.selection.fill is None:
        warnings.append(
            f"Images with NaN or infinity are rejected without {format_setting('fill', 'VALUE')}."
        )
    return warnings


def _format_fields(summary: dict[str, Any]) -> dict[str, str]:
    """Return the lines of the text output, by label. Those with an empty value are not printed."""
    axes = " x ".join(f"{axis}s" for axis in AXES[summary["kind"]][-len(summary["shape"]) :])
    missing_values = [str(value) for value in summary["nodata"]]
    if summary["not_finite"]:
        missing_values.append(f"{summary['not_finite']:,} NaN or infinite")
    return {
        "name": f"{summary['name']} (synthetic)" if summary["synthetic"] else summary["name"],
        "format": summary["format"],
        "kind": summary["kind"],
        "shape": f"{format_shape(summary['shape'])} ({axes})",
        "dtype": summary["dtype"],
        **{key: str(summary[key]) for key in ("min", "max", "sum")},
        "no-data": ", ".join(missing_values),
        "used": f"{format_shape(summary['used_shape'])} (items x features)",
        "classes": _format_class_counts(summary["class_counts"] or {}),
        "georef": summary["georef"]
        and _format_georef(summary["georef"]["crs"], summary["georef"]["transform"]),
        "credit": summary["credit"],
    }


def _format_class_counts(counts: dict[int, int]) -> str:
    entries = [f"{label}: {count:,}" for label, count in counts.items()][:MAX_LISTED_CLASSES]
    if len(counts) > MAX_LISTED_CLASSES:
        entries.append(f"{len(counts):,} in all")
    return "; ".join(entries)


def _format_georef(crs_wkt: str, transform: tuple[float, ...]) -> str:
    crs_name = crs_wkt.split('"')[1] if crs_wkt else "an unknown coordinate system"
    return f"upper left corner at {transform[2]:.10g}, {transform[5]:.10g} in {crs_name}"
