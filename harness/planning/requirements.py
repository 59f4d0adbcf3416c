"""Resolving a plan's `requirements` into specifiers and the absolute paths of local packages."""

import codecs
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from harness.config.validators import PACKAGE_SUFFIXES, is_path_requirement, validate_requirement
from harness.config.yaml_loader import MAX_FILE_BYTES
from workloads.data.locations import path_exists, resolve_path
from workloads.errors import InputError

PROJECT_FILES = ("pyproject.toml", "setup.py")
# sparksweep is uploaded to the nodes, not installed, so pip would look for it in the index.
OWN_REQUIREMENT_PATTERN = re.compile(r"sparksweep\s*($|[\[(<>=!~;@])", re.IGNORECASE)
COMMENT_PATTERN = re.compile(r"(^|\s)#.*")
PATH_OPTION_PATTERN = re.compile(r"(?:-[re]\s*|--(?:requirement|editable)[=\s]\s*)([\"']?)(.+)\1")
OPTION_PATTERN = re.compile(r"(?:^|\s)(--[\w-]+|-\w)")


def resolve_requirements(requirements: Sequence[str], base_directory: Path) -> list[str]:
    """Return `requirements` with each requirements file expanded, and absolute paths for local packages.

    Raise InputError for a missing path or an unsupported entry.
    """
    expander = _RequirementExpander()
    for index, text in enumerate(requirements):
        expander.add_entry(text.strip(), base_directory, f"requirements[{index}]")
    return list(dict.fromkeys(expander.requirements))


def list_local_packages(requirements: Sequence[str] | None) -> list[Path]:
    """Return the directories, wheels and sdists among resolved `requirements`."""
    return [Path(text) for text in requirements or [] if is_path_requirement(text)]


class _RequirementExpander:
    """Collects resolved entries. `origin` locates an entry in messages, which never quote a URL."""

    def __init__(self) -> None:
        self.requirements: list[str] = []
        self._visited_files: set[Path] = set()

    def add_entry(self, text: str, base_directory: Path, origin: str) -> None:
        if OWN_REQUIREMENT_PATTERN.match(text):
            return
        try:
            validate_requirement(text)
        except ValueError as error:
            raise InputError(f"{origin}: {error}.") from None
        if is_path_requirement(text):
            self._add_path(resolve_path(text, base_directory), origin)
        elif _is_project_directory(base_directory / text):
            raise InputError(
                f"{origin}: '{text}' is also a local package. Write ./{text} to install that, "
                f"or {text}>=0 for the package of this name in the index."
            )
        else:
            self.requirements.append(text)

    def _add_path(self, path: Path, origin: str) -> None:
        if not path_exists(path):
            hint = (
                " A local package cannot have extras or a marker." if re.search(r"[\[;]", path.name) else ""
            )
            raise InputError(f"{origin}: '{path}' was not found.{hint}")
        if path.is_dir():
            if not _is_project_directory(path):
                raise InputError(
                    f"{origin}: {path} has no {' or '.join(PROJECT_FILES)}. "
                    "A package beside the workload file is uploaded without being listed."
                )
            self.requirements.append(str(path.resolve()))
        elif path.name.endswith(PACKAGE_SUFFIXES):
            self.requirements.append(str(path.parent.resolve() / path.name))
        elif path.name in PROJECT_FILES:
            raise InputError(f"{origin}: name the directory that holds {path.name}, not the file.")
        elif path.resolve() not in self._visited_files:
            self._visited_files.add(path.resolve())
            self._add_requirements_file(path)

    def _add_requirements_file(self, path: Path) -> None:
        for line_number, line in _iter_logical_lines(_read_text(path)):
            origin = f"{path}, line {line_number}"
            if (option := PATH_OPTION_PATTERN.fullmatch(line)) and "://" not in line:
                self._add_path(resolve_path(option[2], path.parent), origin)
            elif option := OPTION_PATTERN.search(line):
                raise InputError(
                    f"{origin}: {option[1]} is not supported here. A line can hold a specifier, a path, "
                    "-e PATH or -r FILE. To choose an index, set `mirror.pypi` in the cluster file."
                )
            else:
                self.add_entry(line, path.parent, origin)


def _is_project_directory(path: Path) -> bool:
    return any(path_exists(path / name) for name in PROJECT_FILES)


def _read_text(path: Path) -> str:
    try:
        if not path.is_file() or path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path} is not a requirements file of at most 1 MB.")
        content = path.read_bytes()
        # `pip freeze >` writes UTF-16 in PowerShell.
        is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        return content.decode("utf-16" if is_utf16 else "utf-8-sig", errors="replace")
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None


def _iter_logical_lines(text: str) -> Iterator[tuple[int, str]]:
    """Yield each non-empty line with the number of its last physical line. Comments are removed."""
    logical_line = ""
    for line_number, line in enumerate([*text.splitlines(), ""], start=1):
        line = COMMENT_PATTERN.sub("", line)
        logical_line += line.removesuffix("\\")
        if not line.endswith("\\"):
            if logical_line.strip():
                yield line_number, logical_line.strip()
            logical_line = ""
