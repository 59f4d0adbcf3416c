"""Installs a plan's requirements into a separate directory, leaving the shared environment unchanged.

Usage: `python -m infra.system.pip_install HOME REQUIREMENTS_JSON [PIP_OPTION]...`. It prints the directory.
"""

import json
import os
import site
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from hashlib import sha256
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

from infra.errors import PreconditionError

# The timers and the built-in engines depend on these, so a requirement must not change their versions.
PINNED_PACKAGES = {
    "llvmlite",
    "numba",
    "numpy",
    "pandas",
    "psutil",
    "py4j",
    "pyarrow",
    "pydantic",
    "pyspark",
    "scikit-learn",
    "scipy",
    "threadpoolctl",
}


def get_package_versions(directories: Sequence[str]) -> dict[str, str]:
    """Return the versions of the packages installed in `directories`, by lower-case name."""
    packages = distributions(path=list(directories))
    return dict(sorted((package.name.lower(), package.version) for package in packages))


def build_cached_directory(parent: Path, cache_key: str, populate: Callable[[Path], None]) -> Path:
    """Return the subdirectory of `parent` for `cache_key`, and create it atomically if it is missing.

    `populate` receives an empty directory to fill, and may write temporary files to that one's parent.
    """
    directory = parent / sha256(cache_key.encode()).hexdigest()[:16]
    if directory.exists():
        return directory
    parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=parent, prefix=".") as temp_directory:
        staging_directory = Path(temp_directory, "packages")
        staging_directory.mkdir()
        populate(staging_directory)
        with suppress(OSError):  # a concurrent command may have created it first
            staging_directory.rename(directory)
    return directory


def install_requirements(home: Path, requirements: Sequence[str], options: Sequence[str] = ()) -> Path:
    """Return a cached directory under `home` with the `requirements` that this environment does not have.

    An absolute path is a wheel, whose path must change with its content. `options` are passed to pip.
    Raises `PreconditionError` if pip fails.
    """
    installed = get_package_versions(site.getsitepackages())

    def install_into(target: Path) -> None:
        constraints_path = target.with_name("constraints.txt")
        pins = (f"{name}=={installed[name]}\n" for name in PINNED_PACKAGES & set(installed))
        constraints_path.write_text("".join(pins))
        # Resolve first: with --target alone, pip would install a second NumPy that shadows the first.
        report_path = target.with_name("report.json")
        resolve_options = ["--dry-run", f"--report={report_path}", f"--constraint={constraints_path}"]
        run_pip("install", *options, *resolve_options, *requirements)
        report = json.loads(report_path.read_bytes())
        # pip omits a wheel if this environment has the same version, but its content may differ.
        missing = [text for text in requirements if text.startswith("/")]
        missing += [_format_pinned_requirement(entry) for entry in report["install"] if not _is_local(entry)]
        if missing:
            run_pip("install", *options, "--no-deps", "--no-compile", f"--target={target}", *missing)

    cache_key = json.dumps([sorted(requirements), sys.version, installed])
    return build_cached_directory(home / "requirements", cache_key, install_into)


def _is_local(entry: dict[str, Any]) -> bool:
    return bool(
        entry["requested"] and entry["is_direct"] and entry["download_info"]["url"].startswith("file:")
    )


def _format_pinned_requirement(entry: dict[str, Any]) -> str:
    """Return a requirement that selects exactly the package in an `entry` of pip's installation report."""
    name = entry["metadata"]["name"]
    source = entry["download_info"]
    if vcs_info := source.get("vcs_info"):
        fragment = f"#subdirectory={source['subdirectory']}" if "subdirectory" in source else ""
        return f"{name} @ {vcs_info['vcs']}+{source['url']}@{vcs_info['commit_id']}{fragment}"
    if entry["is_direct"]:
        return f"{name} @ {source['url']}"
    return f"{name}=={entry['metadata']['version']}"


def run_pip(command: str, *arguments: str) -> None:
    """Run `pip install` or `pip wheel`. Raises `PreconditionError`, with pip's last lines, if it fails."""
    options = ["--no-input", "--no-cache-dir", "--disable-pip-version-check", "--progress-bar=off"]
    result = subprocess.run(
        [sys.executable, "-I", "-m", "pip", command, *options, *arguments],
        env={name: value for name, value in os.environ.items() if name != "PYTHONPATH"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )
    if result.returncode:
        output = result.stdout.splitlines()
        lines = [line for line in output if line.strip() and "already satisfied" not in line]
        raise PreconditionError("\n".join([f"requirements: pip {command} failed:", *lines[-15:]]))


if __name__ == "__main__":
    try:
        print(install_requirements(Path(sys.argv[1]), json.loads(sys.argv[2]), sys.argv[3:]))
    except PreconditionError as error:
        sys.exit(str(error))
