"""Prints this host's hardware and software as JSON, for the `hosts` section of a manifest.

Usage: `python -m infra.system.host_facts [PACKAGE_DIRECTORY]...`
"""

import json
import os
import platform
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import psutil
import scipy.linalg  # noqa: F401  (loads the BLAS libraries of SciPy and NumPy for threadpool_info)
from threadpoolctl import threadpool_info

from infra.prerequisites import find_java_home, read_java_properties
from infra.system.pip_install import get_package_versions

REPORTED_PACKAGES = ("pyspark", "numpy", "scipy", "numba", "scikit-learn", "pyarrow")


def collect_host_facts(*package_directories: str) -> dict[str, object]:
    """Return this host's facts, including the versions of all packages in `package_directories`."""
    package_versions = {name: version(name) for name in REPORTED_PACKAGES}
    return {
        "system": platform.platform(),
        "cpu": _read_cpu_model(),
        "physical_cores": psutil.cpu_count(logical=False),
        "logical_cores": psutil.cpu_count(),
        "memory_mb": psutil.virtual_memory().total // 2**20,
        "python": platform.python_version(),
        "java": _read_java_version(),
        "packages": package_versions | get_package_versions(package_directories),
        "blas": [
            {key: library.get(key) for key in ("internal_api", "version", "architecture")}
            for library in sorted(threadpool_info(), key=lambda library: library["filepath"])
        ],
        "environment": {name: value for name, value in os.environ.items() if name.startswith("OPENBLAS_")},
    }


def _read_cpu_model() -> str:
    if sys.platform == "darwin":
        return subprocess.check_output(["sysctl", "-n", "machdep.cpu.brand_string"], text=True).strip()
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(models, platform.machine())  # /proc/cpuinfo has no model name on Arm


def _read_java_version() -> str | None:
    java_home = find_java_home()
    if java_home is None:
        return None
    return read_java_properties(str(java_home / "bin" / "java"))["java.runtime.version"]


if __name__ == "__main__":
    print(json.dumps(collect_host_facts(*sys.argv[1:])))
