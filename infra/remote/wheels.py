"""`packages: push`: downloading Spark and Python packages on this machine for the nodes' platform."""

import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlsplit

from packaging.requirements import Requirement

from infra.cluster import Cluster
from infra.errors import ClusterError, get_last_lines
from infra.remote import paths
from infra.remote.preflight import HostFacts
from infra.system.files import get_cache_directory
from infra.system.pip_install import build_cached_directory

PINS_DIRECTORY = paths.PLAYBOOK_DIRECTORY / "roles/software/files"
DOWNLOAD_TIMEOUT_S = 3600
MIN_GLIBC_MINOR = 17  # manylinux2014


def download_node_packages(facts: HostFacts, index_url: str | None) -> list[Path]:
    """Download the pinned Python packages and Spark for a node with `facts`. Return the cached files."""
    wheel_arguments = ["--no-deps", *_build_platform_options(facts), *list_node_requirements(facts)]
    spark_pin = (PINS_DIRECTORY / "spark.txt").read_text()
    return [
        *_download_packages(wheel_arguments, "", index_url),
        *_download_packages(["--no-deps", "-rpins.txt"], spark_pin, index_url),
    ]


def download_requirements(facts: HostFacts, index_url: str | None, requirements: Sequence[str]) -> list[Path]:
    """Download `requirements` and their dependencies, constrained to the nodes' pinned versions.

    Local wheels are omitted from the result: their names do not identify their content.
    """
    arguments = [*_build_platform_options(facts), "-cpins.txt", *requirements]
    files = _download_packages(arguments, "\n".join(list_node_requirements(facts)), index_url)
    local_names = {Path(text).name for text in requirements if text.startswith("/")}
    return [file for file in files if file.name not in local_names]


def list_node_requirements(facts: HostFacts) -> list[str]:
    """Return the pins whose environment markers match a node. pip would evaluate them for this machine."""
    environment = {
        "sys_platform": "linux",
        "platform_system": "Linux",
        "platform_machine": facts.architecture,
        "python_version": facts.python_version.rpartition(".")[0],
        "python_full_version": facts.python_version,
    }
    pins = map(Requirement, (PINS_DIRECTORY / "requirements.txt").read_text().splitlines())
    applicable_pins = (pin for pin in pins if not pin.marker or pin.marker.evaluate(environment))
    return [f"{pin.name}{pin.specifier}" for pin in applicable_pins]


def build_index_options(index_url: str | None) -> list[str]:
    """Return the pip options that select `index_url`, or none for the default index."""
    if not index_url:
        return []
    options = [f"--index-url={index_url}"]
    if index_url.startswith("http:"):  # pip ignores a plain HTTP index unless it is trusted
        options.append(f"--trusted-host={urlsplit(index_url).netloc}")
    return options


def upload_packages(cluster: Cluster, files: Sequence[Path], *, to_all_hosts: bool) -> list[str]:
    """Upload package `files` to the master or to all hosts, and return the pip options that find them."""
    sources_by_target = {paths.PACKAGES_DIRECTORY / path.name: path for path in files}
    if to_all_hosts:
        cluster.upload_to_all(sources_by_target)
    else:
        cluster.master.upload_files(sources_by_target)
    return ["--no-index", f"--find-links={paths.PACKAGES_DIRECTORY}"]


def _build_platform_options(facts: HostFacts) -> list[str]:
    glibc_minors = range(int(facts.glibc_version.split(".")[1]), MIN_GLIBC_MINOR - 1, -1)
    platforms = [*(f"manylinux_2_{minor}" for minor in glibc_minors), "manylinux2014"]
    return [
        f"--python-version={facts.python_version.rpartition('.')[0]}",
        *(f"--platform={platform}_{facts.architecture}" for platform in platforms),
        "--only-binary=:all:",
    ]


def _download_packages(arguments: list[str], pins: str, index_url: str | None) -> list[Path]:
    """Run `pip download`, unless its result is cached. `arguments` can refer to `pins` as pins.txt."""

    def download_into(target: Path) -> None:
        target.with_name("pins.txt").write_text(pins)
        _run_pip(["download", f"--dest={target}", *build_index_options(index_url), *arguments], target.parent)

    cache_key = repr((arguments, pins))
    directory = build_cached_directory(get_cache_directory() / "packages", cache_key, download_into)
    return sorted(directory.iterdir())


def _run_pip(arguments: list[str], working_directory: Path) -> None:
    options = ["--quiet", "--no-input", "--disable-pip-version-check"]
    command = [sys.executable, "-m", "pip", *options, *arguments]
    try:
        subprocess.run(
            command, cwd=working_directory, capture_output=True, timeout=DOWNLOAD_TIMEOUT_S, check=True
        )
    except (subprocess.CalledProcessError, subprocess.TimeoutExpired) as error:
        stderr = get_last_lines((error.stderr or b"").decode(errors="replace"))
        raise ClusterError(f"Downloading the nodes' packages to this machine failed:\n{stderr}") from None
