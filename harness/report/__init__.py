"""The files derived from a result set: its tables, and a self-contained HTML report with figures."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from harness.results import OUTPUTS_DIRECTORY
from harness.results.directory import TABLE_NAMES, ResultDirectory
from harness.results.report_files import REPORT_PAGE, acquire_report_lock, remove_report, write_report_files
from infra.system.files import write_atomic
from workloads.contract import LABEL_MAP_FILE
from workloads.data.dataset import EXCLUDED_LABEL, Georef
from workloads.data.georef import encode_geotiff

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from harness.analysis.tables import Results


def write_tables(directory: Path) -> "Results":
    """Load the result set in `directory`, write its CSV and Parquet files, and return it."""
    from harness.analysis.tables import read_results  # pandas is slow to import

    results = read_results(directory)
    ResultDirectory(directory).write_table_files({name: getattr(results, name) for name in TABLE_NAMES})
    return results


def write_report(
    result_sets: Sequence["Results"], output_directory: Path, plotted_cases: Collection[str] = ()
) -> list[str]:
    """Write the report of `result_sets`, and return a message for each part that could not be produced.

    Only `plotted_cases` get figures; by default, the first few cases do.
    """
    from harness.report.builder import build_report  # matplotlib is slow to import

    with acquire_report_lock(output_directory):
        report = build_report(result_sets, plotted_cases, output_directory)
        write_report_files(output_directory, report.page, report.files)
    return report.problems


def build_figures(results: "Results") -> "Mapping[str, Figure]":
    """Return the report's figures of all cases, by the stem of their exported files.

    A figure is drawn on first use and then kept. pyplot does not manage it, and rcParams are not changed.
    """
    from harness.report.figures import LazyFigures  # matplotlib is slow to import

    return LazyFigures(results)


def try_write_report(results: "Results", log: Callable[[str], None]) -> Path | None:
    """Write a result set's own GeoTIFF maps and report. Return the page's path, or None on failure.

    Errors are passed to `log` and never raised, since they must not lose results or prevent a teardown.
    """
    try:
        _write_geotiff_maps(results)
    except Exception as error:
        log(f"note: The results are safe, but a labels.tif could not be written: {error!r}")
    try:
        write_report([results], results.path)
    except Exception as error:
        with suppress(OSError):
            remove_report(results.path)  # an earlier report would be mistaken for the current one
        log(f"note: The results are safe, but `bench report` must write their report again: {error!r}")
        return None
    return results.path / REPORT_PAGE


def _write_geotiff_maps(results: "Results") -> None:
    """Export each label map of a georeferenced scene. This runs locally, since the nodes have no GDAL."""
    for case, dataset in results.parsed_manifest.data.items():
        if not (dataset.georef and dataset.shape):
            continue
        row_count, column_count, _ = dataset.shape
        for path in (results.path / OUTPUTS_DIRECTORY / case).glob(f"*/{LABEL_MAP_FILE}"):
            labels = np.load(path, mmap_mode="r")[:row_count]  # weak scaling appends copies
            if labels.shape == (row_count, column_count) and np.can_cast(labels.dtype, np.int64):
                geotiff = encode_geotiff(labels, Georef(**dataset.georef), EXCLUDED_LABEL)
                write_atomic(path.with_suffix(".tif"), geotiff)
