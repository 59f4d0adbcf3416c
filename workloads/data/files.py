"""Opening a user's file or directory as a lazy array of real numbers."""

import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from workloads.data.cache import FileSignature, get_cache_path, get_file_signature
from workloads.data.dataset import Array, Kind
from workloads.data.lazy_array import LazyArray, Slices, format_shape
from workloads.data.locations import format_location, parse_options
from workloads.data.readers import detect_format
from workloads.data.readers.base import Format, translate_read_errors
from workloads.errors import InputError
from workloads.validation import parse_ranges

# By `dtype.kind`.
UNSUPPORTED_DTYPE_NAMES = {
    "c": "complex numbers",
    "f": "long doubles",
    "S": "strings",
    "U": "strings",
    "V": "structured or complex records",
}


@dataclass(frozen=True)
class DataFile:
    """An opened file, directory or glob pattern."""

    path: Path
    options: dict[str, str]
    format: Format
    signatures: list[FileSignature]  # taken before the first read
    values: LazyArray

    @property
    def location(self) -> str:
        return format_location(str(self.path), self.options)

    @property
    def identity(self) -> object:
        """A JSON-serializable cache key."""
        return [self.format.name, self.options, self.signatures]

    def require_unchanged(self) -> None:
        """Raise InputError if any of the files has been modified since it was opened."""
        if _get_signatures(self.path, self.format) != self.signatures:
            raise InputError(f"{self.path} changed after it was opened. Run again once it is complete.")


def open_file(
    path: Path, options_text: str = "", home: Path | None = None, kind: Kind | None = None
) -> DataFile:
    """Open `path` with the reader for its format, caching any unpacked or parsed copy under `home`.

    `kind` is the user's setting. Raises InputError if the options or the content are invalid.
    """
    file_format = detect_format(path, kind)
    options = parse_options(options_text, dict.fromkeys([*file_format.options, "keep"]), str(path))
    signatures = _get_signatures(path, file_format)
    _wait_for_clock_tick(signatures)
    arguments: dict[str, Any] = {key: value for key, value in options.items() if key in file_format.options}
    if file_format.takes_cache:
        arguments["cache"] = get_cache_path(home, "spools", [file_format.name, options, signatures])
    if file_format.takes_kind:
        arguments["kind"] = kind
    with translate_read_errors(path, file_format.name):
        array = file_format.open(path, **arguments)
    _require_real_numbers(array, path)
    # Table readers resolve `keep` themselves, because they know the column names.
    if "keep" in options and "keep" not in file_format.options:
        array = replace(array, confirmed_features=_parse_keep(options["keep"], array, path))
    return DataFile(path, options, file_format, signatures, _wrap_read_errors(array, path, file_format))


def _parse_keep(text: str, array: LazyArray, path: Path) -> tuple[int, ...]:
    feature_count = array.shape[-1] if array.shape else 0
    try:
        return tuple(number - 1 for number in parse_ranges(text.replace("+", ","), feature_count))
    except ValueError:
        raise InputError(
            f"{path}: keep takes band or column numbers from 1 to {feature_count:,}, not '{text}'."
        ) from None


def _wrap_read_errors(array: LazyArray, path: Path, file_format: Format) -> LazyArray:
    """Return a view of `array` whose later reads raise InputError instead of the library's exceptions."""

    def read(slices: Slices) -> Array:
        with translate_read_errors(path, file_format.name):
            return array.read(slices)

    labels = array.labels and _wrap_read_errors(array.labels, path, file_format)
    mask = array.mask and _wrap_read_errors(array.mask, path, file_format)
    return replace(array, read=read, labels=labels, mask=mask)


def _require_real_numbers(array: LazyArray, path: Path) -> None:
    dtype = array.dtype
    if dtype.kind not in "biuf" or dtype.itemsize > 8:
        type_name = UNSUPPORTED_DTYPE_NAMES.get(dtype.kind, "other values")
        raise InputError(
            f"{path} holds {type_name} ({dtype}). Save integers or real floats of up to 64 bits."
        )
    if 0 in array.shape:
        raise InputError(f"{path} is empty: its shape is {format_shape(array.shape)}.")


def _get_signatures(path: Path, file_format: Format) -> list[FileSignature]:
    with translate_read_errors(path, file_format.name):
        return [get_file_signature(file) for file in file_format.list_files(path)]


def _wait_for_clock_tick(signatures: list[FileSignature]) -> None:
    """Sleep until the file system's clock has advanced past the newest change.

    Two writes within one tick get the same timestamps, so the second would not invalidate the cache.
    """
    newest_ctime_ns = max((signature.ctime_ns for signature in signatures), default=0)
    has_subsecond_timestamps = newest_ctime_ns % 10**9 != 0
    tick_s = 0.02 if has_subsecond_timestamps else 2.0
    time.sleep(min(max(newest_ctime_ns / 1e9 + tick_s - time.time(), 0), tick_s))
