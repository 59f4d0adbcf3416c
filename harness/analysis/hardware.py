"""Differences between workers, from the manifest's host facts and fingerprints."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import median

from harness.analysis.remarks import Remark
from harness.formatting import format_number, format_percent
from harness.results.manifest import Fingerprint, Manifest, WorkerFingerprint, WorkerRecord
from harness.schedule import get_cluster_size
from harness.stats.anomalies import is_significantly_lower

HOST_FACTS = {"cpu": "CPU model", "zone": "availability zone"}


@dataclass(frozen=True)
class Metric:
    """One micro-benchmark of a worker's fingerprint."""

    key: str  # of the list of samples in a worker's fingerprint; higher is faster
    label: str
    unit: str
    min_slowdown: float  # a smaller relative difference between medians is never reported
    is_stable: bool = True  # whether it is comparable between the start and the end of a sweep


METRICS = (
    Metric("matmul_gflops", "matrix product", "GFLOP/s", 0.10),
    Metric("memory_gb_per_s", "memory copy", "GB/s", 0.25),
    # Before a sweep, the disk may still be writing the data that was just copied to it.
    Metric("disk_mb_per_s", "disk write", "MB/s", 0.50, is_stable=False),
    Metric("network_mb_per_s", "network", "MB/s", 0.50),
)


def find_hardware_differences(manifest: Manifest) -> list[Remark]:
    """Return warnings about mixed hardware, slow workers and changes of speed during the sweep."""
    mixed = [Remark(None, "mixed-hardware", text) for text in _describe_mixed_hardware(manifest)]
    texts = [*_describe_slow_workers(manifest), *_describe_speed_changes(manifest)]
    return mixed + [Remark(None, "slow-worker", text) for text in texts]


def has_mixed_hardware(manifest: Manifest) -> bool:
    """Whether the workers of any cluster build differ in CPU model or availability zone."""
    return any(_describe_mixed_hardware(manifest))


def is_measurably_slower(samples: Sequence[float], reference: Sequence[float], metric: Metric) -> bool:
    """Whether the median of `samples` is significantly below `reference`, by `metric.min_slowdown`."""
    if not samples or not reference or median(samples) > (1 - metric.min_slowdown) * median(reference):
        return False
    return is_significantly_lower(samples, reference)


def _describe_mixed_hardware(manifest: Manifest) -> Iterator[str]:
    workers = _get_used_workers(manifest)
    for build_number, hosts in manifest.get_hosts_by_build().items():
        for key, label in HOST_FACTS.items():
            names_by_value = defaultdict(list)
            for worker in workers:
                if value := hosts.get(worker.host, {}).get(key):
                    names_by_value[value].append(worker.name)
            if len(names_by_value) > 1:
                groups = "; ".join(f"{value} ({', '.join(names)})" for value, names in names_by_value.items())
                yield (
                    f"The workers{_format_build(manifest, build_number)} differ in {label}: {groups}. "
                    "Times depend on which workers a run used."
                )


def _get_used_workers(manifest: Manifest) -> list[WorkerRecord]:
    size = get_cluster_size(manifest.get_cells())
    workers = manifest.cluster.workers[: size["nodes"]]
    baseline = manifest.cluster.baseline
    if baseline and baseline not in workers and size["baseline_cores"]:
        workers.append(baseline)
    return workers


def _describe_slow_workers(manifest: Manifest) -> Iterator[str]:
    """Yield one text for each worker, with each metric's largest slowdown in any fingerprint."""
    slowdowns: dict[tuple[str, int], dict[Metric, list[tuple[float, str]]]] = defaultdict(dict)
    phases: dict[tuple[str, int], dict[str, None]] = defaultdict(dict)
    for fingerprint in manifest.fingerprints:
        # A dedicated baseline worker has another size, and locally it shares the nodes' cores.
        workers = {
            name: worker
            for name, worker in _get_valid_workers(manifest, fingerprint).items()
            if not worker.is_dedicated_baseline
        }
        for name, worker in workers.items():
            peers = [peer for peer_name, peer in workers.items() if peer_name != name]
            for metric in METRICS:
                samples = worker.get_samples(metric.key)
                reference = [sample for peer in peers for sample in peer.get_samples(metric.key)]
                if is_measurably_slower(samples, reference, metric):
                    key = (name, fingerprint.cluster_build)
                    slowdown = 1 - median(samples) / median(reference)
                    rates = f"{format_number(median(samples))} against {format_number(median(reference))}"
                    text = f"{metric.label} by {format_percent(slowdown)} ({rates} {metric.unit})"
                    slowdowns[key].setdefault(metric, []).append((slowdown, text))
                    phases[key][fingerprint.phase] = None
    for (name, build_number), by_metric in slowdowns.items():
        details = ", ".join(max(by_metric[metric])[1] for metric in METRICS if metric in by_metric)
        yield (
            f"{name}{_format_build(manifest, build_number)} was slower than the other workers "
            f"{' and '.join(phases[name, build_number])} the sweep: {details}."
        )


def _describe_speed_changes(manifest: Manifest) -> Iterator[str]:
    """Compare each `after` fingerprint with the `before` fingerprint of the same job."""
    fingerprints = manifest.fingerprints
    before_by_job = {entry.job: entry for entry in fingerprints if entry.phase == "before"}
    for after in fingerprints:
        before = before_by_job.get(after.job)
        if after.phase != "after" or not before:
            continue
        workers_before = _get_valid_workers(manifest, before)
        changes = [
            f"{name}: {', '.join(texts)}"
            for name, worker in _get_valid_workers(manifest, after).items()
            if name in workers_before
            and (texts := list(_describe_metric_changes(workers_before[name], worker)))
        ]
        if changes:
            yield (
                f"Worker speed changed between the fingerprints before the sweep ({before.at}) "
                f"and after it ({after.at}). {'; '.join(changes)}."
            )


def _describe_metric_changes(before: WorkerFingerprint, after: WorkerFingerprint) -> Iterator[str]:
    for metric in METRICS:
        old = before.get_samples(metric.key)
        new = after.get_samples(metric.key)
        has_fallen = is_measurably_slower(new, old, metric)
        if metric.is_stable and (has_fallen or is_measurably_slower(old, new, metric)):
            direction = "fell" if has_fallen else "rose"
            rates = f"from {format_number(median(old))} to {format_number(median(new))} {metric.unit}"
            change = format_percent(abs(median(new) / median(old) - 1))
            yield f"{metric.label} {direction} by {change} ({rates})"


def _get_valid_workers(manifest: Manifest, fingerprint: Fingerprint) -> dict[str, WorkerFingerprint]:
    """Exclude machines that made no runs, such as one that was replaced before the results were fetched."""
    hosts = manifest.get_hosts_by_build().get(fingerprint.cluster_build, {})
    return {
        name: worker
        for name, worker in fingerprint.workers.items()
        if worker.machine == hosts.get(worker.host, {}).get("machine")
    }


def _format_build(manifest: Manifest, build_number: int) -> str:
    return f" of cluster build {build_number}" if manifest.rebuilds else ""
