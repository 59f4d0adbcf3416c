"""Finding the modules and packages beside a user's Python file that it imports, without executing it."""

import ast
import re
import site
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, lru_cache
from importlib import machinery, metadata
from importlib.machinery import FileFinder, ModuleSpec, PathFinder
from pathlib import Path

from workloads.contract import WorkloadFile
from workloads.custom.file_tree import is_hidden_or_bytecode, walk_files
from workloads.errors import InputError

MAX_SOURCE_BYTES = 20 * 2**20
MAX_SOURCE_FILES = 2000
PACKAGES = ("harness", "infra", "workloads")  # those of sparksweep itself
IMPORT_FUNCTIONS = ("import_module", "__import__")
TARGET_PATTERN = re.compile(r"(\w+(?:\.\w+)*):\w+")  # module:class, as in an EngineSpec


def read_sources(path: Path) -> WorkloadFile:
    """Read the file at `path` and, transitively, the code beside it that it imports.

    A package is read whole, with its data files. Raises InputError if the code is too large or unreadable,
    or if a module's name is reserved.
    """
    path = path.absolute()
    return WorkloadFile(path, _SourceCollector(path).collect_sources())


def find_local_spec(directory: Path, name: str) -> ModuleSpec | None:
    """Find the module `name` below `directory`. A directory without `__init__.py` has no `origin`."""
    finder = FileFinder(  # a new one, because it caches the directory's listing
        str(directory.joinpath(*name.split(".")[:-1])),
        (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
        (machinery.SourceFileLoader, machinery.SOURCE_SUFFIXES),
    )
    return finder.find_spec(name)


def list_module_names(file: WorkloadFile) -> set[str]:
    """Return the names of the top-level modules and packages that `file` imports from its directory."""
    return {re.split(r"[./]", name)[0] for name in file.sources if name != file.path.name}


@cache
def get_dependency_versions() -> dict[str, str]:
    """Return the installed versions of sparksweep and its transitive dependencies, by package name."""
    from packaging.requirements import Requirement  # not installed on the nodes, which import this module

    versions = {}
    pending = ["sparksweep"]
    while pending:
        with suppress(metadata.PackageNotFoundError):
            package = metadata.distribution(pending.pop())
            if package.name not in versions:
                versions[package.name] = package.version
                entries = map(Requirement, package.requires or [])
                pending += [entry.name for entry in entries if not entry.marker or entry.marker.evaluate()]
    return versions


class _SourceCollector:
    """Follows the imports of the file at `path`."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._directory = path.parent
        self._sources: dict[str, bytes] = {}
        self._total_bytes = 0
        self._pending_modules: list[str] = []

    def collect_sources(self) -> dict[str, bytes]:
        self._add_file(self._path)
        visited = set()
        while self._pending_modules:
            name = self._pending_modules.pop()
            if name not in visited:
                visited.add(name)
                self._add_module(name)
        return dict(sorted(self._sources.items()))

    def _add_module(self, name: str) -> None:
        """Add the outermost module or regular package in the dotted `name`, if it is local."""
        top_name, *inner_names = name.split(".")
        spec = find_local_spec(self._directory, top_name) if top_name.isidentifier() else None
        if spec is None or (top_name in PACKAGES and self._is_project_checkout()):
            return
        # Python prefers any module on its path to a directory without `__init__.py`.
        if spec.origin is None and (_is_reserved(top_name) or _is_installed(top_name)):
            return
        while spec and spec.origin is None and inner_names:
            spec = find_local_spec(self._directory, f"{spec.name}.{inner_names.pop(0)}")
        if spec is None or spec.origin is None:
            return
        path = Path(spec.origin).parent if spec.submodule_search_locations else Path(spec.origin)
        if path == self._path:  # it runs under another name, so xgboost.py can import xgboost
            return
        if _is_reserved(top_name):
            raise InputError(
                f"{path} would replace the module '{top_name}', which Python or sparksweep needs. Rename it."
            )
        for file in walk_files(path, is_hidden_or_bytecode):
            self._add_file(file)

    def _add_file(self, path: Path) -> None:
        relative_path = path.relative_to(self._directory)
        if relative_path.as_posix() in self._sources:
            return
        try:
            self._total_bytes += path.stat().st_size
            if self._total_bytes > MAX_SOURCE_BYTES or len(self._sources) >= MAX_SOURCE_FILES:
                raise InputError(
                    f"With {path}, {self._path.name} and the code that it imports exceed "
                    f"{MAX_SOURCE_BYTES // 2**20} MB or {MAX_SOURCE_FILES:,} files. Move data out of the "
                    "package and name it in a parameter, or list the package under `requirements`."
                )
            source = self._sources[relative_path.as_posix()] = path.read_bytes()
        except OSError as error:
            raise InputError(f"{path} cannot be read: {error.strerror}.") from None
        if path.suffix == ".py" or path == self._path:
            self._pending_modules += _list_imports(source, relative_path.parent.parts)

    def _is_project_checkout(self) -> bool:
        return (self._directory / "workloads" / "contract.py").is_file()


@lru_cache(maxsize=MAX_SOURCE_FILES)  # planning loads a workload several times
def _list_imports(source: bytes, package: tuple[str, ...]) -> list[str]:
    """Return the absolute dotted names that may be modules which `source` imports."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):  # it is reported with its location if the module is ever imported
        return []
    return [name for node in ast.walk(tree) for name in _iter_imported_names(node, package)]


def _iter_imported_names(node: ast.AST, package: tuple[str, ...]) -> Iterator[str]:
    match node:
        case ast.Import(names=aliases):
            yield from (alias.name for alias in aliases)
        case ast.ImportFrom(module=module, names=aliases, level=level) if level <= len(package):
            parents = package[: len(package) - level + 1] if level else ()
            yield from (".".join(filter(None, [*parents, module, alias.name])) for alias in aliases)
        case ast.Call(
            func=ast.Name(id=function) | ast.Attribute(attr=function), args=[ast.Constant(str(name)), *_]
        ) if function in IMPORT_FUNCTIONS:
            yield name
        case ast.Constant(str(text)) if target := TARGET_PATTERN.fullmatch(text):
            yield target[1]


def _is_reserved(name: str) -> bool:
    """Return whether the harness may import the top-level module `name`, in the user's own processes."""
    if name in sys.stdlib_module_names or name in PACKAGES:
        return True
    return _is_installed(name) and name in _list_dependency_modules()


def _is_installed(name: str) -> bool:
    spec = PathFinder.find_spec(name, [*site.getsitepackages(), site.getusersitepackages()])
    return spec is not None and spec.origin is not None


@cache
def _list_dependency_modules() -> set[str]:
    """Return the top-level modules of sparksweep's dependencies. It reads every package's file list."""
    owners_by_module = metadata.packages_distributions()
    return {name for name, owners in owners_by_module.items() if get_dependency_versions().keys() & owners}
