"""Locating and importing users' Python files, and reporting their errors by file and line."""

import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from harness.config.plan import Plan
from harness.planning.local_packages import build_wheels, list_wheel_modules
from infra.system.files import get_cache_directory
from infra.system.pip_install import install_requirements
from workloads.contract import Params
from workloads.custom.importer import InstalledPackages, get_scope, set_packages
from workloads.custom.loader import is_custom_workload, load_custom_workload
from workloads.custom.sources import find_local_spec
from workloads.data.locations import resolve_location
from workloads.errors import InputError
from workloads.registry import find_workload


def resolve_workload_path(workload: str, base_directory: Path) -> str:
    """Return the absolute path of a workload file, or a built-in workload's name unchanged."""
    if not is_custom_workload(workload):
        return workload
    try:
        return str(resolve_location(workload, base_directory)[0])
    except InputError as error:
        raise InputError(f"workload: {error}") from None


def import_workloads(plan: Plan) -> None:
    """Import the plan's workloads. Raise InputError if one is unknown or invalid."""
    for name in dict.fromkeys(case.workload for case in plan.cases):
        if is_custom_workload(name):
            import_user_file(Path(name), load_custom_workload, plan.requirements or [])
        else:
            find_workload(name)


def import_user_file(path: Path, load: Callable[[Path], object], requirements: Sequence[str]) -> None:
    """Call `load(path)`, and install `requirements` on this machine if an import needs them.

    Local packages are always installed, because this environment may have another version of them.
    """
    wheels = build_wheels(requirements)
    with _locate_errors(path):
        set_packages(path, None)
        if requirements:
            if not wheels:
                with suppress(ImportError):
                    load(path)
                    return
            entries = [str(wheels.get(text, text)) for text in requirements]
            local_modules = frozenset().union(*map(list_wheel_modules, wheels.values()))
            directory = install_requirements(get_cache_directory(), entries)
            set_packages(path, InstalledPackages(directory, local_modules))
        load(path)


def validate_json_round_trip(params: Params) -> None:
    """Raise InputError if a parameter changes when it is validated again from JSON, as on the cluster.

    Otherwise the engines would get other values than the result rows state.
    """
    remote_values = params.model_validate(params.model_dump(mode="json")).model_dump()
    for key, value in params.model_dump().items():
        if remote_values[key] != value:
            raise InputError(
                f"{key}: {value!r} would reach the cluster as {remote_values[key]!r}. Parameters are "
                "validated again on the cluster, so convert the value in the engine. They are also stored "
                "with the results, so they cannot hold secrets."
            )


@contextmanager
def translate_user_errors(workload: str) -> Iterator[None]:
    """Run a block that calls the code of `workload`, which can then import the modules beside its file.

    An exception in that code becomes an InputError with its file and line.
    """
    scope = get_scope(Path(workload))
    with _locate_errors(Path(workload)), scope.activate() if scope else nullcontext():
        yield


@contextmanager
def _locate_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        scope = get_scope(path)
        if scope is None or isinstance(error, InputError):
            raise
        frames = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
        message = str(error)
        if isinstance(error, SyntaxError):  # a null byte in the file has no file name or line
            frames.append((str(error.filename or path), error.lineno or 1))
            message = error.msg
        locations = [f"{name}, line {line}" for name, line in frames if name in scope.sources_by_path]
        if not locations:
            raise
        if isinstance(error, ModuleNotFoundError):
            message += f". {_format_import_hint(error.name or '', path)}"
        raise InputError(f"{locations[-1]}: {type(error).__name__}: {message}") from None


def _format_import_hint(module_name: str, path: Path) -> str:
    # For a local module such as `utils`, --require would install an unrelated package of that name.
    if module_name == path.stem:
        return f"{path.name} cannot be imported. Move the code that it shares into another module."
    if find_local_spec(path.parent, module_name.partition(".")[0]):
        return "Local code is found only if it exists and an import statement names it."
    return f"Put it beside {path.name}, or list its package under `requirements`, or pass --require."
