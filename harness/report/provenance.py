"""The provenance section: how a result set was produced, and how to reproduce it."""

import os
import shlex
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from statistics import median
from typing import Any

from ruamel.yaml import YAML

from harness.analysis.hardware import METRICS
from harness.formatting import format_number, truncate_list
from harness.paths import strip_directories
from harness.report.model import LabelledResults
from harness.results import INPUTS_FILE
from harness.results.inputs import Inputs, read_inputs
from harness.results.manifest import SELECTION_KEYS, CaseRecord, Manifest, StoredModel
from harness.results.report_files import REPORT_DIRECTORY

MAX_VALUE_LENGTH = 600  # a parameter may be as long as a list of centres
MAX_LISTED_INPUTS = 10


@dataclass(frozen=True)
class FingerprintTable:
    """One fingerprint of the workers, formatted for the report."""

    heading: str
    columns: list[str]
    rows: list[list[str]]
    errors: list[str]


def get_plan_file_name(source: LabelledResults) -> str:
    """Return the name of the report's copy of the plan, such as plan.yaml or plan-set-2.yaml."""
    return "-".join(["plan", *source.label.split()]) + ".yaml"


def dump_report_plan(source: LabelledResults, output_directory: Path | None = None) -> bytes:
    """Return the plan for a report in `output_directory`, which by default is the result set itself."""
    result_directory = source.results.path.resolve()
    plan_directory = (output_directory or result_directory).resolve() / REPORT_DIRECTORY
    prefix = f"{os.path.relpath(result_directory, plan_directory)}/"
    return dump_plan(source.results.parsed_manifest, read_inputs(result_directory), prefix)


def dump_plan(manifest: Manifest, inputs: Inputs | None = None, prefix: str = "") -> bytes:
    """Return the resolved plan as YAML that `bench run` accepts.

    The paths of `inputs` are relative to the result set, and are preceded by `prefix`.
    """
    plan = (inputs or Inputs()).relocate_plan(manifest.plan.to_dict(), prefix)
    for case in plan["cases"]:
        if original_data := case.get("stands_in_for"):
            case["stands_in_for"] = strip_directories(original_data)
    yaml = YAML(typ="safe", pure=True)
    yaml.representer.sort_base_mapping_type_on_output = False
    buffer = BytesIO()
    yaml.dump(plan, buffer)
    return buffer.getvalue()


def describe_external_inputs(source: LabelledResults) -> list[str]:
    """Return sentences on the files that the plan needs, and that the result set has no copy of."""
    directory = source.results.path
    inputs = read_inputs(directory)
    if inputs is None:
        return [
            "This result set has no copies of its inputs, so the plan needs any files at their old paths."
        ]
    records = inputs.select_records(source.results.parsed_manifest.plan.to_dict())
    sentences = [
        f"Download {name} first, with `bench data fetch`."
        for name in dict.fromkeys(record.location.partition(":")[0] for record in records if record.is_named)
    ]
    external_records = [record for record in records if not (record.is_named or record.is_inside(directory))]
    if external_records:
        names = truncate_list([record.portable_location for record in external_records], MAX_LISTED_INPUTS)
        sentences.append(
            f"The result set has no copy of {', '.join(names)}. If the files are no longer where the sweep "
            f"read them, copy or link them to those paths. {INPUTS_FILE} has their SHA-256."
        )
    return sentences


def format_rerun_command(source: LabelledResults) -> str:
    """Return the shell command that repeats the sweep, from the directory of the page."""
    plan_path = f"{REPORT_DIRECTORY}/{get_plan_file_name(source)}"
    return shlex.join(["bench", "run", plan_path, "--cluster", source.manifest.cluster.name])


def collect_facts(manifest: Manifest) -> dict[str, dict[str, str]]:
    """Return the formatted facts about the sweep, the cluster, the hosts and the cases, by heading."""
    settings = {
        key: value for key, value in manifest.plan.to_dict().items() if key not in ("cases", "overviews")
    }
    sections = {
        "Sweep": _select_keys(manifest, "name", "id", "started_at") | manifest.versions.to_dict() | settings,
        "Cluster": _select_keys(manifest.cluster, "name", "provider", "price") | manifest.cluster.shape,
        **dict(_group_hosts(manifest)),
        **{f"Case {case.name}": _collect_case_facts(manifest, case) for case in manifest.plan.cases},
    }
    if not manifest.effective_settings:
        sections["Spark settings"] = manifest.cluster.spark
    return {
        heading: {
            key.replace("_", " "): _truncate_value(strip_directories(text))
            for key, value in facts.items()
            if (text := _format_value(value))
        }
        for heading, facts in sections.items()
        if facts
    }


def build_fingerprint_tables(manifest: Manifest) -> list[FingerprintTable]:
    """Return a table for each fingerprint, with one row per worker and one column per measured metric."""
    tables = []
    for fingerprint in manifest.fingerprints:
        workers = fingerprint.workers
        metrics = [
            metric for metric in METRICS if any(worker.get_samples(metric.key) for worker in workers.values())
        ]
        heading = f"Worker fingerprints {fingerprint.phase} the sweep, at {fingerprint.at}"
        if manifest.rebuilds:
            heading += f" (cluster build {fingerprint.cluster_build})"
        columns = ["worker", "cores", *(f"{metric.label} ({metric.unit})" for metric in metrics)]
        rows = [
            [
                name,
                str(worker.cores),
                *(_format_samples(worker.get_samples(metric.key)) for metric in metrics),
            ]
            for name, worker in workers.items()
        ]
        tables.append(FingerprintTable(heading, columns, rows, fingerprint.errors))
    return tables


def _collect_case_facts(manifest: Manifest, case: CaseRecord) -> dict[str, Any]:
    dataset = manifest.data[case.name]
    facts = _select_keys(case, "workload", "params", "spark", "warmups", *SELECTION_KEYS)
    for name, checksum in _get_custom_file_checksums(manifest, case.name).items():
        facts[f"checksum of {name}"] = checksum
    facts["data"] = dataset.name
    if case.data is not None:
        facts |= _select_keys(
            dataset, "kind", "shape", "used_shape", "dtype", "synthetic", "checksum", "credit"
        )
        facts["cleaning"] = " ".join(dataset.notes)
    return facts


def _get_custom_file_checksums(manifest: Manifest, case: str) -> dict[str, str]:
    """Return the checksums of a case's own code, and of the files that its parameters name."""
    prefix = f"{case}: "
    workload_files = {
        key.removeprefix(prefix): checksum
        for key, checksum in manifest.timed_code.items()
        if key.startswith(prefix)
    }
    return workload_files | {
        Path(path).name: checksum for path, checksum in manifest.files.get(case, {}).items()
    }


def _group_hosts(manifest: Manifest) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield a heading and the facts for each group of identical hosts in each cluster build."""
    for build_number, hosts in manifest.get_hosts_by_build().items():
        suffix = f" (cluster build {build_number})" if manifest.rebuilds else ""
        groups = defaultdict(list)
        for name, facts in hosts.items():
            common_facts = {
                key: value for key, value in facts.items() if key not in ("machine", "hypervisor")
            }
            groups[repr(common_facts)].append((name, common_facts))
        for group in groups.values():
            yield f"Host {', '.join(name for name, _ in group)}{suffix}", group[0][1]


def _select_keys(model: StoredModel, *keys: str) -> dict[str, Any]:
    content = model.to_dict()
    return {key: content[key] for key in keys if key in content}


def _format_value(value: object) -> str:
    if isinstance(value, dict):
        return "; ".join(f"{key}: {_format_value(item)}" for key, item in value.items())
    if isinstance(value, list):
        return ", ".join(
            f"({_format_value(item)})" if isinstance(item, dict | list) else _format_value(item)
            for item in value
        )
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "" if value is None else str(value)


def _truncate_value(text: str) -> str:
    if len(text) <= MAX_VALUE_LENGTH:
        return text
    return f"{text[:MAX_VALUE_LENGTH]}... (see the manifest for the full value)"


def _format_samples(samples: list[float]) -> str:
    if not samples:
        return "-"
    return (
        f"{format_number(median(samples))} ({format_number(min(samples))} to {format_number(max(samples))})"
    )
