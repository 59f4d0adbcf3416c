"""Importing users' code on the user's machine, where one process may load many files and many versions.

Their helper modules can have the same names as each other, or as modules that a notebook has imported. So
each file's modules are in `sys.modules` only while its `ModuleScope` is active. On the cluster, a process
runs one case, and imports from an ordinary directory.
"""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType

from workloads.contract import WorkloadFile
from workloads.custom.sources import find_local_spec, list_module_names


@dataclass(frozen=True)
class InstalledPackages:
    """The directory in which a plan's requirements are installed on this machine."""

    directory: Path
    local_modules: frozenset[str]  # the top-level modules of local packages, which change between plans


class ModuleScope:
    """The modules of one version of a user's file. It is also their finder in `sys.meta_path`."""

    def __init__(self, file: WorkloadFile, packages: InstalledPackages | None) -> None:
        self.file = file
        self.packages = packages
        self.sources_by_path = {str(file.path.parent / name): source for name, source in file.sources.items()}
        self._helper_names = list_module_names(file)
        self._private_names = self._helper_names | (packages.local_modules if packages else set())
        self._inactive_modules: dict[str, ModuleType] = {}
        self._main_module: ModuleType | None = None

    def import_file(self) -> ModuleType:
        """Return the file's module, which is executed once. Its name is unique, so it stays importable."""
        file = self.file
        module = sys.modules[file.module_name] = self._main_module or ModuleType(file.module_name)
        if self._main_module is None:
            module.__file__ = str(file.path)
            with self.activate():
                exec(compile(file.source, file.path, "exec"), vars(module))
            self._main_module = module
        return module

    @contextmanager
    def activate(self) -> Iterator[None]:
        """Make the file's modules importable inside the block, in place of any others with their names.

        The calling program's own modules are hidden, because the cluster will not have them.
        """
        if self in sys.meta_path:
            yield
            return
        caller_directories = _list_caller_directories()
        hidden_modules = _pop_modules(self._private_names | _list_modules_from(caller_directories))
        sys.modules.update(self._inactive_modules)
        sys.meta_path.insert(0, self)
        original_path = sys.path.copy()
        sys.path[:] = [entry for entry in sys.path if str(Path(entry).absolute()) not in caller_directories]
        if self.packages:
            sys.path.insert(0, str(self.packages.directory))
        try:
            yield
        finally:
            sys.path[:] = original_path
            sys.meta_path.remove(self)
            self._inactive_modules = _pop_modules(self._private_names)
            sys.modules.update(hidden_modules)

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        """Implements `importlib.abc.MetaPathFinder`."""
        if name.partition(".")[0] not in self._helper_names:
            return None
        spec = find_local_spec(self.file.path.parent, name)
        if spec and spec.origin in self.sources_by_path and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _SnapshotLoader(name, spec.origin, self.sources_by_path[spec.origin])
        return spec


def _list_caller_directories() -> set[str]:
    """Return the directories that Python puts on the path of a notebook or a script."""
    directories = {Path.cwd()}
    main = sys.modules["__main__"]
    if main.__spec__ is None and (script := getattr(main, "__file__", None)):  # `python -m` sets the spec
        directories.add(Path(script).resolve().parent)
    directories.discard(Path(__file__).resolve().parents[2])  # sparksweep itself stays importable
    return set(map(str, directories))


def _list_modules_from(directories: set[str]) -> set[str]:
    """Return the top-level names of the modules that were imported with `directories` on the path."""
    names = set()
    for name, module in list(sys.modules.items()):
        # `vars` does not trigger the import of a lazy module.
        spec = vars(module).get("__spec__") if type(module) is ModuleType else None
        if spec and spec.origin and name != "__main__":
            stem = name.replace(".", "/")
            if spec.origin.removesuffix(f"/{stem}.py").removesuffix(f"/{stem}/__init__.py") in directories:
                names.add(name.partition(".")[0])
    return names


def _pop_modules(top_level_names: set[str]) -> dict[str, ModuleType]:
    names = [name for name in list(sys.modules) if name.partition(".")[0] in top_level_names]
    return {name: sys.modules.pop(name) for name in names}


class _SnapshotLoader(SourceFileLoader):
    """Executes the checksummed source. Cached bytecode would miss an edit of the same size in one second."""

    def __init__(self, name: str, path: str, source: bytes) -> None:
        super().__init__(name, path)
        self._source = source

    def get_code(self, fullname: str) -> CodeType:
        return compile(self._source, self.path, "exec")


_scopes: dict[Path, ModuleScope] = {}  # of the version of each file that was loaded last
_packages_by_path: dict[Path, InstalledPackages | None] = {}


def set_packages(path: Path, packages: InstalledPackages | None) -> None:
    """Choose the `packages` that the file at `path` can import when it is next loaded."""
    _packages_by_path[path] = packages


def update_scope(file: WorkloadFile) -> ModuleScope:
    """Return the scope of `file`. It is a new one if the sources or the packages have changed."""
    packages = _packages_by_path.get(file.path)
    scope = _scopes.get(file.path)
    if scope is None or scope.file != file or scope.packages != packages:
        scope = _scopes[file.path] = ModuleScope(file, packages)
    return scope


def get_scope(path: Path) -> ModuleScope | None:
    """Return the scope of the file at `path`, or None if it has not been loaded."""
    return _scopes.get(path)
