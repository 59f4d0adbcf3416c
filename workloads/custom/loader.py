"""Load a custom workload. The file's classes supply whatever its optional `WORKLOAD` does not declare."""

import ast
import inspect
import re
from collections.abc import Iterator
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from pkgutil import resolve_name
from types import CodeType, ModuleType
from typing import Any

from workloads.contract import Engine, EngineSpec, Judge, Params, Workload, WorkloadFile, has_predict
from workloads.custom.importer import update_scope
from workloads.custom.sources import list_module_names, read_sources
from workloads.errors import InputError

MAX_FILE_BYTES = 2**20
ENGINE_HINT = "Define a subclass of workloads.contract.Engine, with a method fit(self, seed)."
ENGINE_NAME_PATTERN = re.compile(r"\w[\w -]{0,39}")
CONTRACT_IMPORT_PATTERN = re.compile(rb"\b(from|import) workloads\b")
DATA_ACCESS_PATTERN = re.compile(rb"\.(data|dataframe|team(?!\.(context|size)\b))\b")


def is_custom_workload(name: str) -> bool:
    """Return whether a workload name is the path of a Python file."""
    return name.lower().endswith(".py")


def load_custom_workload(path: Path) -> Workload:
    """Execute the file at `path` and return its workload. Raises InputError if it defines no valid one.

    The file is executed again if it or a module that it imports has been edited.
    """
    if not path.is_file() or path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"workload: {path} is not a file of at most 1 MB.")
    file = read_sources(path)
    scope = update_scope(file)
    if _is_probably_script(file):
        raise InputError(
            f"{path}: it has no engine. {ENGINE_HINT} "
            f"To time an unmodified script, use the workload spark-submit with script={path.name}."
        )
    with scope.activate():
        module = scope.import_file()
        try:
            workload = build_workload(module)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        is_data_optional = not hasattr(module, "WORKLOAD") and not _may_read_data(workload, file)
    return replace(workload, file=file, is_data_optional=is_data_optional)


def load_judge_file(path: Path) -> None:
    """Execute the file at `path`. Raises InputError unless it has exactly one valid judge."""
    scope = update_scope(read_sources(path))
    if _is_probably_script(scope.file):
        raise InputError(f"judge: {path} has no subclass of workloads.contract.Judge.")
    with scope.activate():
        module = scope.import_file()
        try:
            find_judge(module)
        except InputError as error:
            raise InputError(f"judge: {path}: {error}") from None


def build_workload(module: ModuleType) -> Workload:
    """Return the module's `WORKLOAD`, completed from its classes. Raises InputError if that is invalid."""
    declared = getattr(module, "WORKLOAD", Workload())
    if not isinstance(declared, Workload):
        raise InputError("WORKLOAD must be a workloads.contract.Workload.")
    engines = _resolve_engines(module, declared)
    params = declared.params
    if params is Params and (name := _find_single_subclass(module, Params, "params")):
        params = getattr(module, name)
    return replace(declared, engines=engines, params=params, judge=_resolve_judge(module, declared))


def find_judge(module: ModuleType) -> str:
    """Return the judge of a file that needs no engine, as `module:class`. Raises InputError without one."""
    judge = _resolve_judge(module, getattr(module, "WORKLOAD", Workload()))
    if judge is None:
        raise InputError("it has no subclass of workloads.contract.Judge.")
    return judge


def _is_probably_script(file: WorkloadFile) -> bool:
    """Executing a Spark script would start Spark. A workload defines a class, or imports one."""
    if any(isinstance(statement, ast.ClassDef) for statement in ast.parse(file.source, file.path).body):
        return False
    helpers = (source for name, source in file.sources.items() if name != file.path.name)
    return b"WORKLOAD" not in file.source and not any(map(CONTRACT_IMPORT_PATTERN.search, helpers))


def _may_read_data(workload: Workload, file: WorkloadFile) -> bool:
    """Without `data`, such a workload would silently be timed on placeholder items."""
    visible_modules = {file.module_name, *list_module_names(file)}
    inherits_other_code = any(
        base not in Engine.__mro__ and base.__module__.partition(".")[0] not in visible_modules
        for engine in workload.engines.values()
        for base in resolve_name(engine.target).__mro__
    )
    sources = (source for name, source in file.sources.items() if is_custom_workload(name))
    return inherits_other_code or any(map(DATA_ACCESS_PATTERN.search, sources))


def _resolve_engines(module: ModuleType, declared: Workload) -> dict[str, EngineSpec]:
    class_names = _find_engines(module)
    discovered = {_to_kebab_case(name): EngineSpec(name) for name in class_names}
    if len(discovered) < len(class_names):
        raise InputError(
            f"two of its engines differ only in case or underscores: {', '.join(class_names)}. Rename one."
        )
    engines = {name: _resolve_engine(module, spec) for name, spec in (declared.engines or discovered).items()}
    if not engines:
        raise InputError(f"it has no engine. {ENGINE_HINT}")
    for name in engines:
        if not ENGINE_NAME_PATTERN.fullmatch(name):
            raise InputError(
                f"the engine name '{name}' is used as a directory name: "
                "use up to 40 letters, digits, spaces and hyphens."
            )
    return engines


def _resolve_engine(module: ModuleType, spec: EngineSpec) -> EngineSpec:
    target = _resolve_target(module, spec.target, Engine)
    engine = resolve_name(target)
    if not has_predict(engine):
        methods = [name for name, _ in inspect.getmembers(engine, callable) if not name.startswith("_")]
        if typos := get_close_matches("predict", set(methods) - {"predict"}, cutoff=0.85):
            raise InputError(
                f"{engine.__name__}.{typos[0]} would not be timed as a phase. Name it predict, or "
                f"_{typos[0]} if it is a helper method."
            )
    uses_dataframe = spec.on_cluster and "dataframe" in _list_referenced_names(engine)
    return replace(
        spec,
        target=target,
        has_predict=has_predict(engine),
        uses_dataframe=uses_dataframe,
        uses_partitions=spec.uses_partitions or uses_dataframe,
    )


def _list_referenced_names(engine: type) -> set[str]:
    """Return the attribute and global names in the methods and properties of `engine`."""

    def iter_names(code: CodeType) -> Iterator[str]:
        yield from code.co_names
        for constant in code.co_consts:
            if isinstance(constant, CodeType):
                yield from iter_names(constant)

    bases = [base for base in engine.__mro__ if base not in Engine.__mro__]
    members = [member for base in bases for member in vars(base).values()]
    functions = filter(inspect.isfunction, [getattr(member, "fget", member) for member in members])
    return {name for function in functions for name in iter_names(inspect.unwrap(function).__code__)}


def _resolve_judge(module: ModuleType, declared: Workload) -> str | None:
    if name := declared.judge or _find_single_subclass(module, Judge, "judge"):
        return _resolve_target(module, name, Judge)
    if any(hasattr(owner, "check") for owner in [module, *_list_subclasses(module, Engine)]):
        raise InputError(
            "its `check` would never be called. Put it in a subclass of workloads.contract.Judge."
        )
    return None


def _to_kebab_case(class_name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|_", "-", class_name).lower()


def _list_subclasses(module: ModuleType, base: type) -> dict[Any, str]:
    """Map each subclass of `base` that `module` defines, or imports from the user's code, to its name."""
    names: dict[Any, str] = {}
    for name, value in vars(module).items():
        if (
            inspect.isclass(value)
            and issubclass(value, base)
            and not value.__module__.startswith("workloads.")
        ):
            names.setdefault(value, name)
    return names


def _find_engines(module: ModuleType) -> list[str]:
    """Return the names of the module's engines, except those that start with `_` and mere base classes.

    An engine with subclasses still counts if the module defines it, and it has all of their phases.
    """
    names = _list_subclasses(module, Engine)

    def is_base_class(engine: Any) -> bool:
        subclasses = [other for other in names if engine in other.__mro__[1:]]
        is_incomplete = inspect.isabstract(engine) or has_predict(engine) < any(map(has_predict, subclasses))
        return bool(subclasses) and (is_incomplete or engine.__module__ != module.__name__)

    return [name for engine, name in names.items() if not name.startswith("_") and not is_base_class(engine)]


def _find_single_subclass(module: ModuleType, base: type, field_name: str) -> str | None:
    """Return the name of the most derived subclass. One that `module` defines beats one that it imports."""
    names = _list_subclasses(module, base)
    parents = {parent for subclass in names for parent in subclass.__mro__[1:]}
    leaves = [subclass for subclass in names if subclass not in parents]
    candidates = [subclass for subclass in leaves if subclass.__module__ == module.__name__] or leaves
    if len(candidates) > 1:
        listing = " and ".join(names[subclass] for subclass in candidates)
        raise InputError(f"it has {listing}. Choose one with WORKLOAD = Workload({field_name}=...).")
    return names[candidates[0]] if candidates else None


def _resolve_target(module: ModuleType, name: object, base: type) -> str:
    """Return `name` as `module:class`. An unqualified name refers to a class in `module`."""
    target = str(name) if ":" in str(name) else f"{module.__name__}:{name}"
    try:
        resolved = resolve_name(target)
    except (AttributeError, ImportError, ValueError):
        resolved = None
    if not (inspect.isclass(resolved) and issubclass(resolved, base)):
        raise InputError(f"WORKLOAD: {name!r} is not the name, in quotes, of a subclass of {base.__name__}.")
    missing_methods = sorted(getattr(resolved, "__abstractmethods__", ()))
    if missing_methods:
        raise InputError(f"{resolved.__name__} does not implement {' and '.join(missing_methods)}.")
    return target
