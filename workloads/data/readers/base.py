"""The `Format` declaration, and the error handling and validation that all readers share."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from workloads.data.dataset import Kind
from workloads.data.lazy_array import LazyArray, format_shape
from workloads.errors import InputError


@dataclass(frozen=True)
class Format:
    """A file format, and how to call its reader."""

    name: str
    suffixes: tuple[str, ...]  # lower case, possibly compound (.tar.gz); the longest match is used
    open: Callable[..., LazyArray]  # takes the path, and the values of `options` as keyword arguments
    options: tuple[str, ...] = ()
    fixed_kind: Kind | None = None  # the only kind that the format can hold
    default_kind: Kind | None = None  # of a 3-D array, if the user gives no kind
    list_files: Callable[[Path], list[Path]] = lambda path: [path]  # every file that `open` reads
    # If true, `open` also takes `cache`: a directory, not yet created, for data that has no random access.
    # It is specific to the files' current signatures and the options. Other processes may be using it.
    takes_cache: bool = False
    takes_kind: bool = False  # if true, `open` also takes `kind`: the user's `--kind`, or None


@contextmanager
def translate_read_errors(path: Path, format_name: str) -> Iterator[None]:
    """Convert any exception raised while reading `path` into an `InputError` that names the file."""
    try:
        yield
    except InputError:
        raise
    except (PermissionError, FileNotFoundError) as error:
        raise InputError(f"{error.filename or path} cannot be read: {error.strerror}.") from error
    except MemoryError as error:
        raise InputError(f"{path} is damaged, or too large to read as {format_name} in memory.") from error
    except Exception as error:  # parsers raise exceptions of any type on corrupt input
        raise InputError(
            f"{path} cannot be read as {format_name}: it is truncated, damaged or in another format "
            f"({error})."
        ) from error


def validate_file_size(
    origin: object,
    actual_bytes: int,
    expected_bytes: int,
    shape: tuple[int, ...],
    max_padding_bytes: int = 0,
    hint: str = "",
) -> None:
    """Raise `InputError` if a raw file's size contradicts its header. Such files have no other redundancy."""
    if expected_bytes <= actual_bytes <= expected_bytes + max_padding_bytes:
        return
    problem = "would be read only in part" if actual_bytes > expected_bytes else "is truncated or damaged"
    raise InputError(
        f"{origin} {problem}: its header describes {format_shape(shape)} values in {expected_bytes:,} bytes, "
        f"but it has {actual_bytes:,}. {hint}".rstrip()
    )


def parse_size(path: Path, text: str) -> tuple[int, int]:
    """Parse the option `size=ROWSxCOLUMNS` of `path`, or raise `InputError`."""
    match = re.fullmatch(r"(\d+) *[xX] *(\d+)", text)
    if not match:
        raise InputError(f"{path}: size must be rows by columns, as in size=420x420, not '{text}'.")
    return int(match[1]), int(match[2])
