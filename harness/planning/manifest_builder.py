"""Creating a sweep's manifest, and adding to it what becomes known as the sweep runs.

A `Manifest` is immutable, so each `with_*` function returns an updated copy.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from hashlib import sha256
from importlib.metadata import version
from typing import Any

from harness.diff import diff_trees
from harness.planning.checksums import compute_attachment_checksums, compute_code_checksums
from harness.planning.sweep import Sweep
from harness.results import FORMAT_VERSION
from harness.results.manifest import FactsByHost, Manifest
from harness.runner.spark_settings import SPARK_SETTINGS
from infra.cluster import ClusterProvider, SparkTopology
from workloads.data.dataset import Dataset


def create_manifest(sweep: Sweep, provider: ClusterProvider, sweep_id: str) -> Manifest:
    """Return the initial manifest. It is complete enough to resume a sweep that never started."""
    capacity = provider.capacity
    billed_workers = max(1, sweep.cluster_size["nodes"]) if capacity.one_machine else capacity.worker_count
    return Manifest.model_validate(
        {
            "format": FORMAT_VERSION,
            "id": sweep_id,
            "name": sweep.name,
            "started_at": _get_timestamp(),
            "versions": {"sparksweep": version("sparksweep")},
            "caveats": _merge_caveats([], sweep.caveats),
            "data": {case.name: asdict(case.data_info) for case in sweep.cases},
            "cluster": {
                "name": provider.cluster_name,
                "provider": provider.provider_name,
                "shape": get_cluster_shape(sweep, provider),
                "held": billed_workers,
                "price": provider.price and asdict(provider.price),
            },
            "hosts": {},
            "rebuilds": [],
            "timed_code": compute_code_checksums(sweep.cases, sweep.plan.requirements),
            "files": compute_attachment_checksums(sweep.cases),
            **_dump_plan_fields(sweep),
        }
    )


def get_cluster_shape(sweep: Sweep, provider: ClusterProvider) -> dict[str, Any]:
    """Return the properties that another cluster must match to resume `sweep`."""
    capacity = provider.capacity
    shape: dict[str, Any] = {"provider": provider.provider_name}
    if sweep.cluster_size["nodes"]:
        shape["worker cores"] = capacity.cores_per_node
        shape["worker memory (MB)"] = capacity.worker.memory_mb
    if sweep.cluster_size["baseline_cores"]:
        shape["baseline cores"] = capacity.baseline_cores
        shape["baseline memory (MB)"] = capacity.baseline.memory_mb
    return shape


def describe_dataset(dataset: Dataset) -> dict[str, Any]:
    """Return the manifest's entry for a prepared data set."""
    entry = asdict(dataset)
    del entry["directory"]
    checksum = sha256("".join(dataset.checksums).encode()).hexdigest()
    return entry | {"grid": dataset.grid, "checksum": checksum}


def with_plan(manifest: Manifest, sweep: Sweep) -> Manifest:
    """Record the sweep's plan, cells and rounds, which a resume may have extended, and add its caveats."""
    return manifest.replace(
        caveats=_merge_caveats(manifest.caveats, sweep.caveats), **_dump_plan_fields(sweep)
    )


def with_data(manifest: Manifest, datasets: Mapping[str, Dataset]) -> Manifest:
    """Record the prepared `datasets`, which are keyed by case."""
    return manifest.replace(data={case: describe_dataset(dataset) for case, dataset in datasets.items()})


def with_cluster(
    manifest: Manifest, cluster_name: str, topology: SparkTopology, hosts: FactsByHost, code_checksum: str
) -> Manifest:
    """Record the cluster of the sweep's first runs."""
    cluster = manifest.cluster.replace(
        name=cluster_name,
        workers=[asdict(worker) for worker in topology.workers],
        baseline=topology.baseline and asdict(topology.baseline),
        pooled_memory_mb=topology.pooled_memory_mb,
        shared_hypervisors=_group_by_hypervisor(hosts),
        spark=SPARK_SETTINGS,
    )
    versions = manifest.versions.replace(code=code_checksum)
    return manifest.replace(versions=versions, cluster=cluster, hosts=hosts, rebuilds=[])


def with_rebuild(manifest: Manifest, cluster_name: str, hosts: FactsByHost, code_checksum: str) -> Manifest:
    """Record the cluster that a sweep resumes on. It is a new build if a host or its software differs."""
    manifest = manifest.replace(cluster=manifest.cluster.replace(name=cluster_name))
    latest_hosts = manifest.get_hosts_by_build()[manifest.build_count]
    common_names = [name for name in latest_hosts if name in hosts]
    changes = diff_trees(
        {name: latest_hosts[name] for name in common_names},
        {name: hosts[name] for name in common_names},
        ignored_paths=[(..., "memory_mb")],  # the kernel reports slightly different memory after each boot
    )
    if not changes:
        return manifest
    cluster_build = manifest.build_count + 1
    rebuild = {
        "cluster_build": cluster_build,
        "at": _get_timestamp(),
        "code": code_checksum,
        "hosts": hosts,
        "shared_hypervisors": _group_by_hypervisor(hosts),
    }
    changed_facts = sorted({str(change.path[1]) for change in changes})
    caveat = (
        f"Runs with cluster_build {cluster_build} were made on a rebuilt cluster of the same shape. "
        f"Its hosts differ in: {', '.join(changed_facts)}."
    )
    return manifest.replace(
        caveats=_merge_caveats(manifest.caveats, [caveat]), rebuilds=[*manifest.rebuilds, rebuild]
    )


def with_fingerprint(
    manifest: Manifest, phase: str, job_name: str, workers: Mapping[str, Any], errors: Sequence[str]
) -> Manifest:
    """Append a fingerprint. `phase` is "before" or "after" the runs of the job `job_name`."""
    fingerprint = {
        "phase": phase,
        "at": _get_timestamp(),
        "job": job_name,
        "cluster_build": manifest.build_count,
        "workers": workers,
        "errors": errors,
    }
    return manifest.replace(fingerprints=[*manifest.fingerprints, fingerprint])


def with_effective_settings(manifest: Manifest, settings: Mapping[str, Mapping[str, Any]]) -> Manifest:
    """Merge `settings`, keyed by case and engine. An engine whose logs were deleted keeps its entry."""
    previous = manifest.effective_settings
    merged = {case: {**previous.get(case, {}), **settings.get(case, {})} for case in {**previous, **settings}}
    return manifest.replace(effective_settings=merged)


def _dump_plan_fields(sweep: Sweep) -> dict[str, Any]:
    return {
        "plan": sweep.plan.model_dump(exclude_none=True),
        "plan_file": sweep.plan_file,
        "round_ends": sweep.round_ends,
        "cells": [asdict(cell) for cell in sweep.cells],
        "one_phase_engines": _list_one_phase_engines(sweep),
    }


def _list_one_phase_engines(sweep: Sweep) -> dict[str, list[str]]:
    engines_by_case = {
        case.name: [engine for engine in case.engines if not case.workload.engines[engine].has_predict]
        for case in sweep.cases
    }
    return {case: engines for case, engines in engines_by_case.items() if engines}


def _group_by_hypervisor(hosts: FactsByHost) -> list[list[str]]:
    """Return the groups of nodes that share a physical machine, if the cloud reports it."""
    names_by_hypervisor = defaultdict(list)
    for name, facts in hosts.items():
        names_by_hypervisor[facts.get("hypervisor")].append(name)
    return [names for hypervisor, names in names_by_hypervisor.items() if hypervisor and len(names) > 1]


def _merge_caveats(existing: Sequence[str], added: Sequence[str]) -> list[str]:
    return list(dict.fromkeys([*existing, *added]))


def _get_timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
