"""Building a wheel of each local package in a plan's `requirements`, on the user's machine.

The nodes then need neither the package's build tools nor an index that has them.
"""

import re
import shutil
import zipfile
from collections.abc import Sequence
from hashlib import sha256
from importlib.metadata import distributions
from pathlib import Path

from harness.planning.requirements import OWN_REQUIREMENT_PATTERN, list_local_packages
from harness.results import JOURNAL_FILE, MANIFEST_FILE
from infra.errors import PreconditionError
from infra.system.files import get_cache_directory
from infra.system.pip_install import build_cached_directory, run_pip
from workloads.custom.file_tree import is_hidden_or_bytecode, walk_files
from workloads.data.cache import compute_checksum
from workloads.errors import InputError

WHEELS_DIRECTORY = "wheels"  # in the cache directory, and in a cluster's home
MAX_PACKAGE_BYTES = 200 * 2**20  # of a directory
MAX_PACKAGE_FILES = 10_000
BUILD_DIRECTORIES = ("build", "dist")


def build_wheels(requirements: Sequence[str] | None) -> dict[str, Path]:
    """Return a wheel for each local package in `requirements`, by entry. An edit gives it a new path."""
    return {str(path): _build_wheel(path) for path in list_local_packages(requirements)}


def list_package_files(package: Path) -> dict[Path, Path]:
    """Return the files that a local `package` is built from, keyed by their paths relative to its parent.

    Raise InputError if a directory is too large.
    """
    cache_directory = get_cache_directory()

    def is_ignored(path: Path) -> bool:
        return (
            is_hidden_or_bytecode(path)
            or path.suffix == ".egg-info"
            or (path.parent == package and path.name in BUILD_DIRECTORIES)
            or path == cache_directory
            or _is_environment_or_result_set(path)
        )

    files = {}
    total_bytes = 0
    for file in walk_files(package, is_ignored):
        files[file.relative_to(package.parent)] = file
        total_bytes += file.stat().st_size
        if file != package and (total_bytes > MAX_PACKAGE_BYTES or len(files) > MAX_PACKAGE_FILES):
            raise InputError(
                f"requirements: with {file}, {package} exceeds {MAX_PACKAGE_BYTES // 2**20} MB or "
                f"{MAX_PACKAGE_FILES:,} files. Build it with `pip wheel --no-deps`, and list the wheel."
            )
    return files


def compute_wheel_checksum(wheel: Path) -> str:
    """Return a SHA-256 over the files that `wheel` installs. Unlike the archive, they have no timestamps."""
    digest = sha256()
    with zipfile.ZipFile(wheel) as archive:
        for name in sorted(archive.namelist()):
            if ".dist-info/" not in name:  # the metadata holds the README and the builder's version
                digest.update(f"{name} {sha256(archive.read(name)).hexdigest()}\n".encode())
    return digest.hexdigest()


def list_wheel_modules(wheel: Path) -> set[str]:
    """Return the names of the top-level modules and packages in `wheel`."""
    with zipfile.ZipFile(wheel) as archive:
        names = {re.split(r"[./]", name)[0] for name in archive.namelist()}
    return set(filter(str.isidentifier, names))


def _build_wheel(package: Path) -> Path:
    files = list_package_files(package)

    def build_into(target: Path) -> None:
        # Building in a copy leaves the user's directory unchanged, and cannot pick up its stale `build`.
        copy_directory = target.with_name("source")
        for name, file in files.items():
            (copy_directory / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, copy_directory / name)
        try:
            run_pip("wheel", "--no-deps", f"--wheel-dir={target}", str(copy_directory / package.name))
        except PreconditionError as error:
            raise InputError(f"{error}\nThe package is {package}.") from None
        for distribution in distributions(path=list(map(str, target.glob("*.whl")))):
            dependencies = [text for text in distribution.requires or [] if "extra ==" not in text]
            if any(map(OWN_REQUIREMENT_PATTERN.match, dependencies)):
                raise InputError(
                    f"requirements: {package} depends on sparksweep, which is uploaded to the cluster "
                    "without pip. Remove that dependency, or make it optional."
                )

    cache_key = repr([(str(name), compute_checksum(file)) for name, file in files.items()])
    directory = build_cached_directory(get_cache_directory() / WHEELS_DIRECTORY, cache_key, build_into)
    return next(directory.glob("*.whl"))


def _is_environment_or_result_set(path: Path) -> bool:
    if not path.is_dir():
        return False
    is_result_set = (path / MANIFEST_FILE).exists() and (path / JOURNAL_FILE).exists()
    return is_result_set or (path / "pyvenv.cfg").exists() or (path / "conda-meta").exists()
