"""Data locations: a name, path or glob pattern, optionally followed by `:key=value,key=value`."""

import glob
import os
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache
from pathlib import Path

from workloads.errors import InputError, format_suggestion


@dataclass(frozen=True)
class IntegerOption:
    """The default and inclusive range of a generator's option."""

    default: int
    minimum: int
    maximum: int


SEED_OPTION = IntegerOption(default=0, minimum=0, maximum=2**64 - 1)


def parse_options(text: str, valid_keys: Collection[str], source_name: str) -> dict[str, str]:
    """Parse `key=value,key=value`. Raises InputError for an unknown, empty or repeated option."""
    options: dict[str, str] = {}
    for entry in filter(str.strip, text.split(",")):
        key, _, value = map(str.strip, entry.partition("="))
        if not valid_keys:
            raise InputError(f"{source_name} takes no options, but was given '{text}'.")
        if key not in valid_keys:
            raise InputError(f"{source_name} has no option '{key}'. {format_suggestion(key, valid_keys)}")
        if not value:
            raise InputError(f"{source_name}: option '{key}' needs a value, as in {key}=VALUE.")
        if key in options:
            raise InputError(f"{source_name}: option '{key}' is given twice.")
        options[key] = value
    return options


def parse_integer_options(
    text: str, options: Mapping[str, IntegerOption], source_name: str
) -> dict[str, int]:
    """Return a value for each of `options`, in order. Raises InputError if one is invalid."""
    specified = parse_options(text, options, source_name)
    values = {}
    for key, option in options.items():
        value_text = specified.get(key, str(option.default))
        try:
            values[key] = int(value_text)
        except ValueError:
            raise InputError(f"{source_name}: {key} must be an integer, not '{value_text}'.") from None
        if not option.minimum <= values[key] <= option.maximum:
            raise InputError(
                f"{source_name}: {key} must be from {option.minimum} to {option.maximum:,}, not {value_text}."
            )
    return values


def format_location(name: str, options: Mapping[str, object]) -> str:
    """Return `name:key=value,key=value`, or `name` if there are no options."""
    text = ",".join(f"{key}={value}" for key, value in options.items())
    return f"{name}:{text}" if text else name


def resolve_path(text: str, base: Path) -> Path:
    """Expand `~` in `text`, and join a relative path to `base`."""
    # `Path.expanduser` raises on a name such as ~scene.npy.
    return base / os.path.expanduser(text)  # noqa: PTH111


def path_exists(path: Path) -> bool:
    """Like `Path.exists`, but return False for an overlong name or a permission error instead of raising."""
    return os.path.exists(path)  # noqa: PTH110


def expand_glob(pattern: Path) -> tuple[Path, list[str]]:
    """Return the deepest existing directory of an absolute pattern, and the sorted matches relative to it.

    Wildcard characters in the name of that directory are literal.
    """
    directory, relative_pattern = _split_existing_prefix(pattern)
    # Unlike `Path.glob`, this skips hidden files, and lets a final ** match files.
    matches = glob.glob(str(relative_pattern), root_dir=directory, recursive=True)  # noqa: PTH207

    @cache
    def resolve_parent(parent: str) -> str:
        return os.path.relpath((directory / parent).resolve(), directory.resolve())

    # A symlink to a directory, such as a RELION job alias, would match its files a second time.
    unique_matches: dict[tuple[str, str], str] = {}
    for match in sorted(match.rstrip("/") for match in matches):
        parent, name = os.path.split(match)
        real_parent = resolve_parent(parent)
        if parent == real_parent or (real_parent, name) not in unique_matches:
            unique_matches[real_parent, name] = match
    return directory, sorted(unique_matches.values())


def resolve_location(spec: str, base: Path, names: Iterable[str] = ()) -> tuple[Path, str]:
    """Split `spec` into an absolute path or pattern and the text of its options.

    Raises InputError if nothing matches, suggesting the closest file name or one of `names`.
    """
    if not spec.strip():
        raise InputError("A data or labels path is empty.")
    prefix, _, suffix = spec.rpartition(":")
    # A colon may be part of the file name, so the complete spec is tried first.
    candidates = [
        (resolve_path(text, base), options) for text, options in ((spec, ""), (prefix, suffix)) if text
    ]
    for path, options in candidates:
        if path_exists(path):
            # A symlink to a file is not resolved, because its own extension selects the format.
            return path.resolve() if path.is_dir() else path.parent.resolve() / path.name, options
    for path, options in candidates:
        directory, pattern = _split_existing_prefix(path.absolute())
        if _is_pattern(pattern) and expand_glob(directory / pattern)[1]:
            return directory.resolve() / pattern, options
    raise InputError(_describe_missing_path(prefix if prefix and "=" in suffix else spec, base, list(names)))


def _split_existing_prefix(path: Path) -> tuple[Path, Path]:
    """Return the nearest existing parent, and `path` relative to it."""
    directory = next(parent for parent in path.parents if path_exists(parent))
    return directory, path.relative_to(directory)


def _is_pattern(path: Path) -> bool:
    return any(wildcard in str(path) for wildcard in "*?[")


def _describe_missing_path(text: str, base: Path, names: list[str]) -> str:
    directory, missing_path = _split_existing_prefix(resolve_path(text, base).absolute())
    missing_name, *remaining_parts = missing_path.parts
    try:
        siblings = sorted(entry.name for entry in directory.iterdir())
    except OSError as error:
        return f"'{text}' cannot be looked up in {directory}: {error.strerror}."
    if missing_name in siblings:
        return f"'{text}' was not found: {directory / missing_name} is a broken symbolic link."
    if _is_pattern(Path(missing_name)):
        return f"'{text}' was not found: nothing in {directory} matches '{missing_path}'."
    suggestions = {name.lower(): str(directory.joinpath(name, *remaining_parts)) for name in siblings}
    if not remaining_parts:
        suggestions |= {name: name for name in names}
    closest = get_close_matches(missing_name.lower(), suggestions, n=1, cutoff=0.5)
    hint = f" Did you mean '{suggestions[closest[0]]}'?" if closest else ""
    choices = f" The named data sets are: {', '.join(names)}." if names else ""
    return f"'{text}' was not found: {directory} holds no '{missing_name}'.{hint}{choices}"
