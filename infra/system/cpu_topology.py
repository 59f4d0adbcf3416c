"""Which logical CPUs share a physical core, from Linux's sysfs."""

from collections.abc import Iterable
from pathlib import Path

SYSFS_DEVICES = Path("/sys/devices")


def select_one_cpu_per_core(cpus: set[int], devices: Path = SYSFS_DEVICES) -> list[int]:
    """Return the lowest of `cpus` on each core. Efficiency cores count only if there are no others."""
    performance_cpus = cpus & _read_cpu_list(devices / "cpu_core/cpus")
    cpus_by_core: dict[int, int] = {}
    for cpu in sorted(performance_cpus or cpus):
        cpus_by_core.setdefault(get_core_id(cpu, devices), cpu)
    return list(cpus_by_core.values())


def get_core_id(cpu: int, devices: Path = SYSFS_DEVICES) -> int:
    """Return the lowest CPU number among the hardware threads of the core of `cpu`."""
    return min(list_core_threads([cpu], devices))


def list_core_threads(cpus: Iterable[int], devices: Path = SYSFS_DEVICES) -> set[int]:
    """Return `cpus` and the other hardware threads of their cores."""
    threads = set()
    for cpu in cpus:
        threads |= {cpu} | _read_cpu_list(devices / f"system/cpu/cpu{cpu}/topology/thread_siblings_list")
    return threads


def _read_cpu_list(path: Path) -> set[int]:
    """Parse a sysfs list such as "0-3,8". A missing file is an empty list."""
    ranges = [part.split("-") for part in path.read_text().split(",")] if path.exists() else []
    return {cpu for bounds in ranges for cpu in range(int(bounds[0]), int(bounds[-1]) + 1)}
