"""Attachments: the files and directories that a case's parameters name. They are uploaded to every host."""

from hashlib import sha256
from pathlib import Path

from harness.runner.job import CLUSTER_PATH_PREFIX
from workloads.contract import Params
from workloads.custom.file_tree import walk_files
from workloads.data.cache import compute_checksum
from workloads.data.locations import resolve_location
from workloads.errors import InputError

MAX_ATTACHMENT_FILES = 100_000


def resolve_param_paths(params: Params, base_directory: Path) -> Params:
    """Return `params` with absolute local paths. Raise InputError if one is missing or cannot be uploaded."""

    def resolve_param_path(path: Path) -> Path:
        if str(path).startswith(f"{CLUSTER_PATH_PREFIX}/"):
            return path
        resolved = resolve_location(str(path), base_directory)[0]
        list_attachment_files(resolved)  # for its validation
        return resolved

    return params.map_paths(resolve_param_path)


def list_attachments(params: Params) -> list[Path]:
    """Return the local paths in `params`."""
    return [path for path in _list_paths(params) if not str(path).startswith(CLUSTER_PATH_PREFIX)]


def list_shared_paths(params: Params) -> list[Path]:
    """Return the paths in `params` that are on the cluster's shared storage."""
    return [path for path in _list_paths(params) if str(path).startswith(CLUSTER_PATH_PREFIX)]


def list_attachment_files(attachment: Path) -> dict[Path, Path]:
    """Return the files of `attachment`, keyed and sorted by their paths relative to its parent.

    Raise InputError if it has no files, too many, an unreadable one, or one with an unsupported name.
    """
    files = {}
    for file in walk_files(attachment):
        files[file.relative_to(attachment.parent)] = file
        if len(files) > MAX_ATTACHMENT_FILES:
            raise InputError(
                f"{attachment} contains over {MAX_ATTACHMENT_FILES:,} files. Put it on shared storage."
            )
    if not files:
        raise InputError(f"{attachment} contains no files.")
    return dict(sorted(files.items()))


def compute_attachment_checksum(attachment: Path) -> str:
    """Return a SHA-256 over the names and contents of the files of `attachment`."""
    files = list_attachment_files(attachment)
    listing = "".join(f"{compute_checksum(file)} {name}\n" for name, file in files.items())
    return sha256(listing.encode(errors="surrogateescape")).hexdigest()


def _list_paths(params: Params) -> list[Path]:
    paths: list[Path] = []

    def record_path(path: Path) -> Path:
        paths.append(path)
        return path

    params.map_paths(record_path)
    return paths
