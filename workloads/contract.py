"""The interface between the harness and a workload: `Workload`, `Params`, `Engine` and `Judge`.

A workload's `__init__.py` defines its `WORKLOAD`, which names its engines and judge without importing
them, so that a plan can be validated without loading Spark or numba.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import sha256
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar, get_args

from pydantic import ConfigDict

from workloads.data.dataset import Array, Dataset, DatasetInfo, Kind, View
from workloads.requirements import CellSize, ResourceRequirements, estimate_default_requirements
from workloads.validation import UserModel

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

    from workloads.parallel.base import Team

# The result of `fit` or `predict`: NumPy arrays, numbers and strings. Lazy values are rejected.
Values = dict[str, Any]

Table = dict[str, Array]  # columns by name

# The output with an integer label for each item, on the data's grid. If the data is a georeferenced scene,
# the harness also exports it as a GeoTIFF.
LABEL_MAP_FILE = "labels.npy"

# PySpark classes that hold a reference to the driver's JVM, and so cannot be pickled into a task.
DRIVER_ONLY_CLASSES = {
    "SparkContext",
    "SparkSession",
    "RDD",
    "DataFrame",
    "Transformer",
    "Estimator",
    "JavaWrapper",
}


class Params(UserModel):
    """A workload's parameters, as pydantic fields. Subclasses may override the validation hooks."""

    # Parameters are sent to the cluster by field name, and validated there with the defaults filled in.
    model_config = ConfigDict(validate_default=True, validate_by_name=True)

    def resolve(self, data: DatasetInfo, base_directory: Path) -> Self:
        """Return the parameters with data-dependent defaults set and files under `base_directory` read.

        Raises InputError if the parameters are incompatible with the data's shape.
        """
        return self

    def select_default_engines(self, engines: list[str]) -> list[str]:
        """Return those of the workload's `engines` that run when a case names none."""
        return engines

    def validate_engines(self, engines: list[str]) -> None:
        """Raise InputError if one of `engines` does not support these parameters."""

    def validate_data(self, data: Dataset) -> None:
        """Raise InputError if the prepared data has values that would give an incorrect answer."""

    def to_columns(self) -> dict[str, Any]:
        """Return the parameter columns of a result row. Paths are reduced to their file names."""
        return self.map_paths(lambda path: Path(path.name)).model_dump(mode="json")

    def map_paths(self, transform: Callable[[Path], Path]) -> Self:
        """Return a copy with `transform` applied to every `Path`, including those in lists, tuples and dicts.

        These paths name the files that are uploaded to every host.
        """

        def transform_value(value: object) -> object:
            if isinstance(value, list | tuple) and type(value) in (list, tuple):
                return type(value)(map(transform_value, value))
            if isinstance(value, dict):
                return {key: transform_value(item) for key, item in value.items()}
            return transform(value) if isinstance(value, Path) else value

        changes = {}
        for name, value in self:
            transformed = transform_value(value)
            if transformed != value:
                changes[name] = transformed
        return self.model_copy(update=changes)


P = TypeVar("P", bound=Params)
T = TypeVar("T", bound="Team")


def _is_driver_only(value: object) -> bool:
    """Compare class names instead of calling `isinstance`, because PySpark is slow to import."""
    return any(
        base.__name__ in DRIVER_ONLY_CLASSES and base.__module__.startswith("pyspark.")
        for base in type(value).__mro__
    )


class Engine(ABC, Generic[P, T]):
    """One implementation of a workload. It is loaded once, and must keep no state between runs."""

    def __init__(self, team: T, params: P) -> None:
        self.team = team
        self.data = team.data
        self.params = params

    def __getstate__(self) -> dict[str, Any]:
        """Omit the team and Spark's driver-side objects, so that a task can refer to its engine."""
        return {
            name: value for name, value in vars(self).items() if name != "team" and not _is_driver_only(value)
        }

    @cached_property
    def spark(self) -> "SparkSession":
        """The application's session. Only a cluster engine has one."""
        return self.team.get_spark_session()

    @cached_property
    def dataframe(self) -> "DataFrame":
        """The items, with the columns `index`, `features` and, if the data has labels, `label`.

        It is cached inside the timer of `load` if any method of the engine refers to it.
        """
        return self.team.cache_dataframe()

    def load(self) -> None:
        """Prepare whatever depends only on the data. Timed."""
        self.team.preload_data()

    @abstractmethod
    def fit(self, seed: int) -> Values:
        """Return the model. Timed."""

    def predict(self, model: Values) -> Values:
        """Return the result of applying `model` to every item, in item order. Timed.

        An engine that does not override this has no predict phase.
        """
        raise NotImplementedError(f"{type(self).__name__} has no predict phase")

    def get_evidence(self) -> Values:
        """Return further values about the last fit, for the judge. Not timed."""
        return {}

    def get_settings(self) -> dict[str, Any]:
        """Return what the engine chose or substituted for a parameter, for each result row. Not timed."""
        return {}


def has_predict(engine_class: type[Engine[Any, Any]]) -> bool:
    """Return whether a run of `engine_class` has a predict phase after its fit."""
    return engine_class.predict is not Engine.predict


class Wrong(Exception):  # noqa: N818  (the name is public API)
    """An answer failed its check. The message describes the mismatch."""


@dataclass(frozen=True)
class Findings:
    """What a judge records about a correct answer."""

    recorded: dict[str, Any]  # columns of the run's row
    # By file name: `.npy` for an array, `.csv` for a table.
    outputs: Mapping[str, Array | Table] = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)  # too large for a row: stored in the journal

    def __post_init__(self) -> None:
        if not all(isinstance(part, Mapping) for part in (self.recorded, self.outputs, self.details)):
            raise TypeError("Findings takes dicts, as in Findings({'score': 0.9}, {'map.npy': array})")


class Judge(ABC, Generic[P]):
    """Checks answers outside the timers. It must share no code with an engine."""

    def __init__(self, data: Dataset, params: P) -> None:
        self.data = data
        self.params = params

    def oracle(self) -> dict[str, Array]:
        """Return the reference values that do not depend on a run's seed. Called once for a case."""
        return {}

    @abstractmethod
    def check(self, answer: Values, oracle: Mapping[str, Array]) -> Findings | None:
        """Raise `Wrong` unless `answer` (the evidence, model and prediction merged) is correct."""


def require_array(answer: Values, name: str, shape: tuple[int, ...]) -> Array:
    """Return `answer[name]`. Raises `Wrong` if it is missing or does not have `shape`."""
    array: Array | None = answer.get(name)
    if array is None or getattr(array, "shape", None) != shape:
        raise Wrong(f"'{name}' should be an array of shape {shape}, not {getattr(array, 'shape', array)}")
    return array


@dataclass(frozen=True)
class EngineSpec:
    """Describes an engine to the harness without importing it."""

    target: str  # module:class
    on_cluster: bool = True  # if False, it runs on the threads of one worker
    max_value: float = inf  # the largest magnitude in the data that its arithmetic supports
    # The second argument is an instance of the workload's `Params` subclass.
    estimate_requirements: Callable[[DatasetInfo, Any, CellSize], ResourceRequirements] = (
        estimate_default_requirements
    )
    is_script: bool = False  # if True, `target` is a function that returns the arguments of `spark-submit`
    all_python: bool = False  # its tasks compute nothing in Spark's JVM
    uses_partitions: bool = False  # it reads `SparkTeam.partitions()`, so its work depends on their count
    # For a custom workload, the loader sets these two from the engine's class.
    has_predict: bool = True
    uses_dataframe: bool = False  # it reads `Engine.dataframe`


@dataclass(frozen=True)
class WorkloadFile:
    """A user's Python file and the local code that it imports, as they were when they were read."""

    path: Path
    sources: Mapping[str, bytes]  # by POSIX path relative to the directory of `path`, which is included

    @property
    def source(self) -> bytes:
        return self.sources[self.path.name]

    @cached_property
    def checksum(self) -> str:
        """A SHA-256 over all contents, and over the names of the imported files."""
        digest = sha256(self.source)
        for name in sorted(self.sources.keys() - {self.path.name}):
            digest.update(f"{name!r} {sha256(self.sources[name]).hexdigest()}".encode())
        return digest.hexdigest()

    @property
    def module_name(self) -> str:
        return f"own_{self.checksum[:16]}"


@dataclass(frozen=True)
class Workload:
    """Declares a workload's input, parameters, engines and judge."""

    kind: Kind | None = "scene"  # how a bare 3-D array is interpreted; None if the workload takes no data
    view: View = "rows"
    params: type[Params] = Params
    engines: Mapping[str, EngineSpec] = field(default_factory=dict)
    judge: str | None = None  # module:class. Without a judge, runs are marked unchecked
    estimate_judge_bytes: Callable[[DatasetInfo, Any], int] = lambda data, params: 0  # minimum memory
    file: WorkloadFile | None = None  # set for a custom workload
    # The built-in workloads whose packages it imports. Their files count towards its code checksum.
    depends_on: tuple[str, ...] = ()
    is_data_optional: bool = False  # a case may omit `data`, which makes its `kind` None
    # Each returns the user's Python file that a case's parameters name for that purpose, or None.
    get_script_path: Callable[[Any], Path | None] = lambda params: None
    get_judge_path: Callable[[Any], Path | None] = lambda params: None

    def __post_init__(self) -> None:
        if self.kind not in (*get_args(Kind), None) or self.view not in get_args(View):
            raise ValueError(
                f"kind must be one of {get_args(Kind)} or None, and view one of {get_args(View)}, "
                f"but kind={self.kind!r} and view={self.view!r}"
            )
        if not issubclass(self.params, Params):
            raise TypeError(f"params must be a subclass of Params, not {self.params!r}")
        for name, engine in self.engines.items():
            if not isinstance(engine, EngineSpec):
                raise TypeError(f"engines[{name!r}] must be an EngineSpec, not {engine!r}")
