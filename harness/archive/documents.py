"""The files that an archive adds to a result set: its README, locked versions and data checksums."""

from collections.abc import Mapping
from importlib.metadata import version
from importlib.resources import files
from math import isnan

from jinja2 import Environment, StrictUndefined
from packaging.utils import canonicalize_name

from harness.analysis.flags import FLAGS, format_legend
from harness.analysis.series import CELL_KEY_COLUMNS, get_cell_key
from harness.analysis.tables import Results
from harness.archive.verdicts import Tolerances
from harness.archive.zip_file import format_checksums
from harness.formatting import format_count, format_number, format_ratio
from harness.report.escaping import escape_markdown
from harness.results import CLUSTER_FILE
from harness.results.inputs import Inputs, list_locations
from harness.results.manifest import Manifest
from harness.runner.job import CLUSTER_PATH_PREFIX

README_FILE = "README.md"
DATA_CHECKSUMS_FILE = "DATA.sha256"
LOCK_FILE = "requirements.lock"
CLUSTER_LOCK_FILE = "cluster-requirements.lock"


def write_documents(results: Results, inputs: Inputs) -> None:
    """Write the files into the directory of `results`, which has the inputs that are packed."""
    data_checksums = {
        path: file.sha256
        for record in inputs.records
        if not record.is_code
        for path, file in record.files_by_path.items()
    }
    texts = {
        DATA_CHECKSUMS_FILE: format_checksums(data_checksums),
        LOCK_FILE: _format_versions(inputs.packages),
        CLUSTER_LOCK_FILE: _format_versions(get_cluster_packages(results.parsed_manifest)),
    }
    for name, text in texts.items():
        if text:  # `sha256sum -c` fails on an empty file
            (results.path / name).write_text(text, "utf-8", errors="surrogateescape")
    (results.path / README_FILE).write_text(_render_readme(results, inputs), "utf-8")


def get_cluster_packages(manifest: Manifest) -> dict[str, str]:
    """Return the versions that the timed code used, by canonical name, except those of local packages.

    In a package index, a local package's name may belong to an unrelated project.
    """
    prefix = "requirements: "
    wheel_names = [key.removeprefix(prefix) for key in manifest.timed_code if key.startswith(prefix)]
    local_names = {canonicalize_name(name.partition("-")[0]) for name in wheel_names}
    packages = dict(next(iter(manifest.hosts.values()), {}).get("packages", {}))
    versions = {str(canonicalize_name(name)): version for name, version in packages.items()}
    return {name: version for name, version in versions.items() if name not in local_names}


def format_size(size_bytes: int) -> str:
    """Format a file size in decimal units, as in `1.50 MB`."""
    if size_bytes < 1000:
        return format_count(size_bytes, "byte")
    unit, factor = ("GB", 1e9) if size_bytes >= 1e9 else ("MB", 1e6) if size_bytes >= 1e6 else ("kB", 1e3)
    return f"{format_number(size_bytes / factor)} {unit}"


def describe_effort(results: Results) -> str:
    """Return the duration, node-hours and cost of the runs of `results`, as part of a sentence."""
    spent = results.spent
    duration = (
        f"{format_number(spent.hours)} hours"
        if spent.hours >= 2
        else f"{format_number(spent.hours * 60)} minutes"
    )
    workers = format_count(spent.workers, "worker")
    text = f"{duration} on {workers}, or {format_number(spent.node_hours)} node-hours"
    return (
        text
        if spent.money is None
        else f"{text}, and cost {format_number(spent.money)} {spent.currency}".rstrip()
    )


def _format_versions(versions: Mapping[str, str]) -> str:
    return "".join(f"{name}=={version}\n" for name, version in sorted(versions.items()))


def _render_readme(results: Results, inputs: Inputs) -> str:
    manifest = results.parsed_manifest
    environment = Environment(undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True)
    environment.filters |= {"markdown": lambda value: escape_markdown(str(value)), "size": format_size}
    template = environment.from_string((files(__package__) / f"{README_FILE}.j2").read_text("utf-8"))
    locations = dict.fromkeys(list_locations(manifest.plan.to_dict()))
    return template.render(
        manifest=manifest,
        version=version("sparksweep"),
        hosts=dict.fromkeys(
            tuple(facts.get(key, "unknown") for key in ("cpu", "logical_cores", "system", "python", "java"))
            for facts in manifest.hosts.values()
        ),
        max_nodes=max(cell.nodes for cell in manifest.cells),
        effort=describe_effort(results),
        run_count=int(results.summary["runs"].sum()),
        planned_count=int(results.summary["planned"].sum()),
        tolerances=Tolerances(),
        speedups=_list_speedups(results),
        legend=format_legend([{name: results.summary[name].any() for name in FLAGS}]),
        records=inputs.records,
        omitted=[record for record in inputs.records if not record.is_inside(results.path)],
        shared_locations=[text for text in locations if text.startswith(CLUSTER_PATH_PREFIX)],
        credits=dict.fromkeys(
            filter(None, (data.to_dict().get("credit") for data in manifest.data.values()))
        ),
        has_file={
            name: (results.path / name).exists()
            for name in (CLUSTER_FILE, DATA_CHECKSUMS_FILE, LOCK_FILE, CLUSTER_LOCK_FILE)
        },
    )


def _list_speedups(results: Results) -> list[list[str]]:
    """Return a row of the README's table for each measured speed-up of a fit."""
    summary = results.summary.set_index(CELL_KEY_COLUMNS).to_dict("index")
    rows = []
    for series in results.series:
        for point in series.points[1:]:
            speedup = series.estimate_speedup(point, "fit")
            if isnan(speedup.value):
                continue
            symbols = "".join(
                flag.symbol for name, flag in FLAGS.items() if summary[get_cell_key(point.cell)][name]
            )
            interval = (
                f"{format_ratio(speedup.low)} to {format_ratio(speedup.high)}"
                if speedup.has_interval
                else "-"
            )
            sizes = f"{point.cell.size_name} over {series.base.cell.size_name}"
            rows.append([series.case, series.engine, sizes, format_ratio(speedup.value) + symbols, interval])
    return rows
