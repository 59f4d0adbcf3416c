"""Listing a user's directory for upload."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from stat import S_ISDIR, S_ISREG

from workloads.errors import InputError

UNSUPPORTED_CHARACTERS = re.compile(r"[\\\x00-\x1f]")


def walk_files(
    path: Path,
    is_ignored: Callable[[Path], bool] = lambda path: False,
    ancestors: frozenset[Path] = frozenset(),
) -> Iterator[Path]:
    """Yield the regular files at or below `path`. Raise InputError for one that cannot be uploaded.

    Symbolic links are followed: a job that got only part of its input would appear faster.
    """
    if UNSUPPORTED_CHARACTERS.search(path.name):
        raise InputError(f"{str(path)!r} has a backslash or a control character in its name. Rename it.")
    try:
        mode = path.stat().st_mode
        children = sorted(path.iterdir()) if S_ISDIR(mode) else []
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    if S_ISREG(mode):
        yield path
        return
    real_path = path.resolve()
    if real_path in ancestors:
        raise InputError(f"{path} is a symbolic link to one of its parent directories. Remove the link.")
    for child in children:
        if not is_ignored(child):
            yield from walk_files(child, is_ignored, ancestors | {real_path})


def is_hidden_or_bytecode(path: Path) -> bool:
    """Return whether `path` is not part of a package's code or data. Hidden files may hold secrets."""
    return path.name.startswith(".") or path.name == "__pycache__" or path.name.endswith((".pyc", "~"))
