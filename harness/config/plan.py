"""The schema of a plan file: the cases, sizes, run count and seed of a sweep.

Manifests store a plan under the same keys, so renaming a field requires an alias.
"""

import re
from collections import Counter
from collections.abc import Mapping
from importlib.resources import files
from math import ceil
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, field_validator

from harness.config.overviews import Overview, Published
from harness.config.validators import Requirements, SparkSettings, wrap_string
from harness.config.yaml_loader import MAX_FILE_BYTES, parse_yaml, translate_validation_errors
from harness.schedule import Warmups
from workloads.data.dataset import Kind
from workloads.data.locations import resolve_path
from workloads.data.selection import Selection
from workloads.errors import InputError, format_suggestion
from workloads.validation import UserModel, parse_ranges

BUILTIN_PLANS_DIRECTORY = Path(str(files("harness") / "plans"))
MAX_SIZE = 1024
MAX_CASES = 1000
MAX_OVERVIEWS = 20
MAX_NAME_LENGTH = 60
MAX_DISPLAY_NAME_LENGTH = 2 * MAX_NAME_LENGTH  # of a case, including the values that its grid appends
MAX_CLASS_NAMES = 1000
MAX_NOTE_LENGTH = 200
MAX_EXPLICIT_WARMUPS = 100
RUNS_PER_ROUND = 5

PERCENTAGE = re.compile(r"\s*(\d{1,9}(?:[.,]\d*)?|[.,]\d+|\d(?:\.\d+)?e-\d+)\s*(%?)\s*")
DIRECTORY_NAME = re.compile(rf"(?!\.)[^/\\\x00-\x1f\x7f-\x9f]{{1,{MAX_NAME_LENGTH}}}")


def parse_sizes(value: object) -> list[int]:
    """Parse node or core counts such as `1-4,8` into a sorted list. Raises ValueError."""
    return parse_ranges(value, MAX_SIZE)


def parse_percentage(value: object) -> float:
    """Parse text such as `2%`, or a number below 1, into a fraction. Raises ValueError."""
    if match := PERCENTAGE.fullmatch(str(value)):
        number = float(match[1].replace(",", "."))
        if match[2]:
            return number / 100
        if number < 1:
            return number
    raise ValueError("write a percentage with its sign, as in 2%, or a fraction, as in 0.02")


def parse_warmups(value: object) -> Warmups:
    """Parse `auto` or a warm-up count. Raises ValueError."""
    text = str(value).strip().lower()
    if text == "auto":
        return "auto"
    if not re.fullmatch(r"[0-9]{1,3}(\.0*)?", text) or not 1 <= float(text) <= MAX_EXPLICIT_WARMUPS:
        raise ValueError(f"write auto, or an integer from 1 to {MAX_EXPLICIT_WARMUPS}")
    return int(float(text))


def _normalize_display_name(text: str) -> str:
    """Collapse whitespace, as a page or a figure would, so that names which look equal are equal."""
    name = " ".join(text.split())
    if not name or re.search(r"[\x00-\x1f\x7f-\x9f]", name):
        raise ValueError("a display name must not be empty or contain control characters")
    return name


def _normalize_class_names(names: dict[str, str]) -> dict[str, str]:
    """Return `names` with each label in plain decimal form."""
    for label in names:
        if not re.fullmatch(r"\s*-?[0-9]{1,19}\s*", label):
            raise ValueError(f"the label '{label}' is not an integer. Write, for example, {{1: Corn}}")
    labels = [str(int(label)) for label in names]
    for noun, values in (("label", labels), ("name", names.values())):
        for value, count in Counter(values).items():
            if count > 1:
                raise ValueError(f"the {noun} '{value}' is used {count} times")
    return dict(zip(labels, names.values(), strict=True))


Proportion = Annotated[float, BeforeValidator(parse_percentage), Field(ge=1e-4, lt=1)]
Sizes = Annotated[list[int], BeforeValidator(parse_sizes)]
DisplayName = Annotated[str, Field(max_length=MAX_NAME_LENGTH), AfterValidator(_normalize_display_name)]
CaseDisplayName = Annotated[
    str, Field(max_length=MAX_DISPLAY_NAME_LENGTH), AfterValidator(_normalize_display_name)
]
ClassNames = Annotated[
    dict[str, DisplayName], Field(max_length=MAX_CLASS_NAMES), AfterValidator(_normalize_class_names)
]


class CasePlan(Selection):
    """One entry of a plan's `cases`: a workload with its data, engines and parameters."""

    name: str | None = None  # default: see `title`
    workload: str
    data: str | None = None  # None for a workload that takes no data
    labels: str | None = None
    kind: Kind | None = None
    engines: list[str] | None = Field(None, min_length=1)  # default: all of the workload's engines
    cores: Sizes | None = None  # default: the plan's `cores`
    params: dict[str, Any] = {}
    grid: dict[str, Annotated[list[Any], Field(min_length=1, max_length=MAX_CASES)]] | None = None
    spark: SparkSettings | None = None
    warmups: Annotated[Warmups, BeforeValidator(parse_warmups)] = "auto"
    published: Published | None = None
    stand_in: dict[str, Any] | None = None  # the keys that --stand-in overrides
    stands_in_for: str | None = None  # the original `data`, once --stand-in has replaced it
    display_name: CaseDisplayName | None = None  # for the report
    class_names: ClassNames | None = None  # by label

    @property
    def title(self) -> str:
        """`name`, or by default the workload's name."""
        return self.name or Path(self.workload).stem.lstrip(".")[:MAX_NAME_LENGTH]

    @field_validator("name")
    @classmethod
    def _validate_name(cls, name: str | None) -> str | None:
        if name is not None and not DIRECTORY_NAME.fullmatch(name):
            raise ValueError(
                f"it is used as a directory name: use 1 to {MAX_NAME_LENGTH} characters, "
                "with no slash and no leading dot"
            )
        return name

    @field_validator("engines", mode="before")
    @classmethod
    def _accept_single_engine(cls, engines: Any) -> Any:
        return wrap_string(engines)

    @field_validator("params", mode="before")
    @classmethod
    def _accept_null_params(cls, params: Any) -> Any:
        return {} if params is None else params


class Plan(UserModel):
    """The content of a plan file."""

    model_config = ConfigDict(serialize_by_alias=True)

    nodes: Sizes = [1, 2, 3, 4]
    cores: Sizes = [1]
    runs: int = Field(50, ge=1, le=10_000)
    rounds: int | None = Field(None, ge=1)  # see `get_round_count`
    precision: Proportion | None = None  # target for each mean fit time; `runs` is then the maximum
    scaling: Literal["strong", "weak"] = "strong"
    seed: int = Field(0, ge=0, lt=2**63)
    timeout: float = Field(4 * 3600, gt=0, le=14 * 24 * 3600)  # seconds for one fit and predict
    worker_timeout_s: float = Field(300, ge=0, le=24 * 3600, alias="patience")  # wait for a lost worker
    shared_cache: str | None = Field(None, pattern="^/")  # for `cluster:` data; default: beside the data
    requirements: Requirements | None = None
    note: str | None = Field(None, max_length=MAX_NOTE_LENGTH)  # shown with every table and chart
    engine_names: dict[str, DisplayName] | None = None  # display names, by engine
    cases: list[CasePlan] = Field(min_length=1, max_length=MAX_CASES)
    overviews: list[Overview] | None = Field(None, max_length=MAX_OVERVIEWS)

    def get_round_count(self, min_default: int = 1) -> int:
        """Return `rounds`, or by default one per RUNS_PER_ROUND runs and at least `min_default`."""
        return min(self.runs, self.rounds or max(min_default, ceil(self.runs / RUNS_PER_ROUND)))


def find_plan(name_or_path: str) -> Path:
    """Return the path of a plan file or of a built-in plan. Raises InputError if there is neither."""
    path = resolve_path(name_or_path, Path())
    if path.is_file():
        return path
    builtin_plans = {file.stem: file for file in sorted(BUILTIN_PLANS_DIRECTORY.glob("*.yaml"))}
    if name_or_path in builtin_plans:
        return builtin_plans[name_or_path]
    sibling_files = sorted(path.parent.glob("*.y*ml"))[:10]
    choices = [*builtin_plans, *(str(Path(name_or_path).parent / file.name) for file in sibling_files)]
    suggestion = format_suggestion(name_or_path, choices)
    raise InputError(f"plan: '{name_or_path}' is neither a file nor a built-in plan. {suggestion}")


def read_plan(path: Path) -> Plan:
    """Read and validate a plan file. Raises InputError, which lists the invalid keys."""
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path}: a plan is a YAML file of at most 1 MB. To run on data, pass it as --data.")
    content = parse_yaml(path.read_bytes(), str(path))
    if not isinstance(content, dict):
        raise InputError(f"{path}: a plan is a YAML mapping with a list of `cases`.")
    with translate_validation_errors(f"{path}: ", Plan):
        return Plan.model_validate(content)


def parse_plan(content: Mapping[str, Any]) -> Plan:
    """Validate a plan that is given as a mapping. Raises InputError, which lists the invalid keys."""
    with translate_validation_errors("plan: ", Plan):
        return Plan.model_validate(content)
