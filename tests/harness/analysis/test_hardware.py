"""Warnings about slow workers and mixed hardware, on synthetic manifests."""

from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest

from harness.analysis.hardware import (
    METRICS,
    find_hardware_differences,
    has_mixed_hardware,
    is_measurably_slower,
)
from harness.results.manifest import Manifest, read_manifest
from harness.schedule import Cell
from tests.harness.simulated import make_cell, make_manifest_dict

NAMES = ["node-1", "node-2", "node-3", "node-4"]
NOISE = [1.0, 1.02, 0.98, 1.01, 0.99, 1.0]


def make_fingerprint(phase, speeds=(), job="a", cluster_build=1):
    """`speeds` replaces the matrix product samples of some workers."""
    workers = {
        name: {"host": name, "machine": f"{name}-id", "cores": 2, "is_dedicated_baseline": False}
        | {metric.key: [100 * factor for factor in NOISE] for metric in METRICS}
        for name in NAMES
    }
    for name, samples in dict(speeds).items():
        workers[name]["matmul_gflops"] = list(samples)
    at = "T1" if phase == "before" else "T2"
    return {
        "phase": phase,
        "job": job,
        "at": at,
        "cluster_build": cluster_build,
        "workers": workers,
        "errors": [],
    }


def make_hosts():
    return {name: {"cpu": "EPYC", "machine": f"{name}-id"} for name in ["master", "baseline", *NAMES]}


def make_manifest(*fingerprints):
    """Return a manifest as plain data, which a test may modify."""
    manifest = make_manifest_dict([make_cell(len(NAMES))], run_count=1)
    manifest["cluster"]["workers"] = [{"name": name, "host": name} for name in NAMES]
    manifest["cluster"]["baseline"] = {"name": "baseline", "host": "baseline"}
    return manifest | {"hosts": make_hosts(), "fingerprints": list(fingerprints)}


def scale_samples(speed):
    return [speed * factor for factor in NOISE]


def get_texts(manifest):
    return [remark.text for remark in find_hardware_differences(Manifest(**manifest))]


def test_a_worker_that_is_slower_in_both_fingerprints_is_named_once():
    speeds = {"node-3": scale_samples(75)}
    manifest = make_manifest(make_fingerprint("before", speeds), make_fingerprint("after", speeds))
    [remark] = find_hardware_differences(Manifest(**manifest))
    assert (remark.case, remark.kind) == (None, "slow-worker")
    assert remark.text == (
        "node-3 was slower than the other workers before and after the sweep: "
        "matrix product by 25% (75.0 against 100 GFLOP/s)."
    )
    assert not has_mixed_hardware(Manifest(**manifest))


@pytest.mark.parametrize(
    "samples",
    [scale_samples(93), [70, 70, 70, 70, 105, 105], [100, 100, 30, 30, 100, 100], [50, 50], []],
    ids=["small difference", "overlapping samples", "outliers", "too few samples", "no samples"],
)
def test_a_difference_that_is_not_measurable_is_not_reported(samples):
    assert get_texts(make_manifest(make_fingerprint("before", {"node-1": samples}))) == []


def test_noise_of_5_percent_gives_few_false_positives_and_hides_no_25_percent_slowdown():
    rng = np.random.default_rng(0)

    def simulate_warnings(first_speed):
        speeds = dict.fromkeys(NAMES, 100) | {"node-1": first_speed}
        fingerprints = [
            make_fingerprint(phase, {name: speeds[name] * rng.lognormal(0, 0.05, 6) for name in NAMES})
            for phase in ("before", "after")
        ]
        return " ".join(get_texts(make_manifest(*fingerprints)))

    assert sum(bool(simulate_warnings(100)) for _ in range(500)) <= 15
    assert all("node-1 was slower" in simulate_warnings(75) for _ in range(500))


def test_noise_of_30_percent_between_two_workers_gives_few_false_positives():
    pairs = np.random.default_rng(0).lognormal(0, 0.3, (2000, 2, 6)).tolist()
    assert sum(is_measurably_slower(samples, reference, METRICS[0]) for samples, reference in pairs) <= 20


def test_a_change_of_all_workers_is_reported_without_naming_one_as_slower():
    after = make_fingerprint("after", dict.fromkeys(NAMES, scale_samples(80)))
    [text] = get_texts(make_manifest(make_fingerprint("before"), after))
    assert "before the sweep (T1) and after it (T2)" in text
    assert text.count("matrix product fell by 20% (from 100 to 80.0 GFLOP/s)") == 4


def test_a_worker_that_recovers_is_slow_only_before():
    before = make_fingerprint("before", {"node-2": scale_samples(50)})
    slow, changed = get_texts(make_manifest(before, make_fingerprint("after")))
    assert slow.startswith("node-2 was slower than the other workers before the sweep")
    assert changed.endswith("node-2: matrix product rose by 100% (from 50.0 to 100 GFLOP/s).")


def test_after_is_compared_with_before_of_the_same_job():
    interrupted = make_fingerprint("before", dict.fromkeys(NAMES, scale_samples(50)))
    resumed = [make_fingerprint(phase, job="b") for phase in ("before", "after")]
    assert get_texts(make_manifest(interrupted, *resumed)) == []


@pytest.mark.parametrize("change", [{"machine": "replacement"}, {"is_dedicated_baseline": True}])
def test_a_replaced_machine_or_a_dedicated_baseline_is_not_compared_with_the_workers(change):
    fingerprint = make_fingerprint("after", {"node-1": scale_samples(50)})
    fingerprint["workers"]["node-1"] |= change
    assert get_texts(make_manifest(fingerprint)) == []


@pytest.mark.parametrize(("key", "label"), [("cpu", "CPU model"), ("zone", "availability zone")])
def test_workers_with_another_cpu_or_zone_are_named(key, label):
    manifest = make_manifest()
    for name in NAMES:
        manifest["hosts"][name][key] = "B" if name == "node-2" else "A"
    [remark] = find_hardware_differences(Manifest(**manifest))
    assert remark.kind == "mixed-hardware"
    assert f"differ in {label}: A (node-1, node-3, node-4); B (node-2)." in remark.text
    assert has_mixed_hardware(Manifest(**manifest))


def test_only_machines_that_run_tasks_count_as_mixed_hardware():
    manifest = make_manifest()
    manifest["hosts"]["master"]["cpu"] = "Xeon"
    manifest["hosts"]["baseline"]["cpu"] = "Xeon"
    manifest["hosts"]["node-1"]["zone"] = "the only known zone"
    assert not has_mixed_hardware(Manifest(**manifest))
    manifest["cells"].append(asdict(Cell("a", "tuned", 1, 2, False)))
    assert "Xeon (baseline)" in get_texts(manifest)[0]


@pytest.mark.parametrize(("rotation", "expected"), [(len(NAMES), True), (len(NAMES) - 1, False)])
def test_the_workers_that_count_are_those_in_the_rotation(rotation, expected):
    manifest = make_manifest() | {"cells": [asdict(Cell("a", "tuned", 1, 2, False, rotation=rotation))]}
    manifest["hosts"][NAMES[-1]]["cpu"] = "Xeon"
    assert has_mixed_hardware(Manifest(**manifest)) == expected


def test_a_rebuilt_cluster_is_checked_too():
    manifest = make_manifest(make_fingerprint("before", {"node-1": scale_samples(50)}, cluster_build=2))
    manifest["rebuilds"] = [{"hosts": make_hosts()}]
    manifest["rebuilds"][0]["hosts"]["node-4"]["cpu"] = "Xeon"
    mixed, slow = get_texts(manifest)
    assert mixed.startswith("The workers of cluster build 2 differ in CPU model")
    assert slow.startswith("node-1 of cluster build 2 was slower")


def test_a_manifest_without_fingerprints_has_no_warnings():
    manifest = read_manifest(Path(__file__).parents[3] / "results/reference").to_dict()
    manifest.pop("fingerprints", None)
    assert get_texts(manifest) == []
