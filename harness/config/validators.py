"""Validation of a case's `spark` settings and of a plan's `requirements`."""

import re
from typing import Annotated, Any
from urllib.parse import urlsplit

from packaging.requirements import InvalidRequirement, Requirement
from pydantic import AfterValidator, BeforeValidator

EXECUTOR_MEMORY_KEY = "spark.executor.memory"
MIN_EXECUTOR_HEAP_MB = 450
MB_PER_UNIT = {"k": 2**-10, "m": 1, "g": 2**10, "t": 2**20}

PACKAGE_SUFFIXES = (".whl", ".tar.gz", ".tgz", ".zip")
REQUIREMENTS_FILE_SUFFIXES = (".txt", ".in")

# Narrower than the pattern that redacts logs: a false positive here would reject a valid setting.
SECRET_NAME = r"secret|password|passwd|token$|credentials?$|(access|account|api|private).?key"
SECRET_REASON = "it holds a secret, and a plan is published with its results"
CORES_REASON = "it decides which cores a cell gets"

# Patterns for the start of a key after "spark.", with the reason why a plan cannot set that key.
RESERVED_KEYS = {
    r"master|submit\.deployMode|cores\.max|task\.(cpus|resource)|dynamicAllocation|excludeOnFailure"
    r"|executorEnv\.\w*(_THREADS|_CPU_COUNT)$|remote$"
    r"|executor\.(cores|instances|resource)|scheduler\.m..Registered": CORES_REASON,
    r"task\.maxFailures|stage\.max|speculation|locality\.wait\.process": (
        "retried, speculative or relocated tasks would hide a fault from the timings"
    ),
    r"eventLog|scheduler\.listenerbus": "the harness validates every run against the event log",
    r"authenticate|pyspark\.(driver\.)?python|python\.(daemon|worker\.(reuse|module)|use\.daemon)"
    r"|executorEnv\.PYTHONPATH": "the harness depends on it",
    rf"(?i:.*({SECRET_NAME}|\.sas\.))": SECRET_REASON,
}
RESERVED_VALUES = {
    r"-XX:ActiveProcessorCount": CORES_REASON,
    rf"(?i:://[^/\s:]*:[^/\s]*@|({SECRET_NAME})[\w.]*=|token=|[?&]sig=)": SECRET_REASON,
}


def wrap_string(value: Any) -> Any:
    """Return a string as a one-item list, and any other value unchanged."""
    return [value] if isinstance(value, str) else value


def parse_executor_heap_mb(settings: dict[str, str]) -> int | None:
    """Return the executor heap size in `settings`, or None if it is not set. Raises ValueError."""
    if EXECUTOR_MEMORY_KEY not in settings:
        return None
    value = settings[EXECUTOR_MEMORY_KEY]
    if match := re.fullmatch(r"(\d{1,12})([kmgt])b?", value.strip().lower()):
        heap_mb = int(int(match[1]) * MB_PER_UNIT[match[2]])
        if heap_mb >= MIN_EXECUTOR_HEAP_MB:
            return heap_mb
    raise ValueError(
        f"{EXECUTOR_MEMORY_KEY}={value} is not valid: write an integer with its unit, as in 1500m, "
        f"of at least {MIN_EXECUTOR_HEAP_MB}m"
    )


def _parse_spark_settings(raw_settings: Any) -> Any:
    """Validate each setting, and convert its value to Spark's string form."""
    if not isinstance(raw_settings, dict):
        return raw_settings  # pydantic reports the wrong type
    settings = {}
    for key, value in raw_settings.items():
        _validate_spark_setting(key, value)
        settings[key] = str(value).lower() if isinstance(value, bool) else str(value)
    parse_executor_heap_mb(settings)
    return settings


def _validate_spark_setting(key: Any, value: Any) -> None:
    """The messages omit `value`, which may be a secret."""
    if not re.fullmatch(r"spark\.[\w.-]+", str(key)) or not isinstance(value, str | int | float):
        raise ValueError(
            f"write each setting by its full name and with one value, as in {EXECUTOR_MEMORY_KEY}: 1g"
        )
    for pattern, reason in RESERVED_KEYS.items():
        if re.match(pattern, key.removeprefix("spark.")):
            raise ValueError(f"{key} cannot be set: {reason}. Remove it from `spark`")
    for pattern, reason in RESERVED_VALUES.items():
        if re.search(pattern, str(value)):
            raise ValueError(f"{key} cannot have this value: {reason}. Remove it from `spark`")


def is_path_requirement(text: str) -> bool:
    """Return whether an entry of `requirements` names a local package or a requirements file."""
    if text.startswith((".", "/", "~")):
        return True
    if text.startswith("-") or re.search("[:@]", text):
        return False
    return "/" in text or text.endswith((*PACKAGE_SUFFIXES, *REQUIREMENTS_FILE_SUFFIXES))


def validate_requirement(text: str) -> str:
    """Return a path or a valid specifier without surrounding spaces. Raises ValueError for other text."""
    text = text.strip()
    if is_path_requirement(text):
        return text
    try:
        url = urlsplit(Requirement(text).url or "")
    except InvalidRequirement:
        raise ValueError(
            "write a pip requirement specifier, as in xgboost==3.0.2 or NAME @ URL, "
            "or a path, as in ./mypackage or requirements.txt"
        ) from None
    if url.username:
        raise ValueError("its URL must not contain credentials")
    if url.scheme == "file":
        raise ValueError("write a local package as its path, not as a URL")
    return text


SparkSettings = Annotated[dict[str, str], BeforeValidator(_parse_spark_settings)]
Requirements = Annotated[
    list[Annotated[str, AfterValidator(validate_requirement)]], BeforeValidator(wrap_string)
]
